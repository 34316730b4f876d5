"""Removes the names of users, hosts and folders from text and from traces."""

import getpass
import re
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from posixpath import basename, dirname

import numpy as np

from tracer.trace.model import Command, Frame, Process, Run, Site
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

_HOME = re.compile(r"/(?:home|[Uu]sers)/([\w.-]+)")
# A label's names are joined by slashes too, so only what starts like a path is taken for one.
_FOLDERS = re.compile(r"""(?<![^\s/=:,'"`(\[])(?:~|\.{1,2})?(?:/[^\s/'"`]+)+/""")


def local_names(hosts: Iterable[str] = ()) -> dict[str, str]:
    """The names of this user, this host and other `hosts`, each with what stands in for it."""
    every = (socket.gethostname(), *hosts)
    found = {name: "HOST" for host in every for name in (host, host.partition(".")[0])}
    with suppress(OSError, KeyError):  # a container's user may have no name
        found[getpass.getuser()] = "USER"
    return found


def masked(text: str, names: Mapping[str, str]) -> str:
    """Replaces each name where it is a word. An underscore separates words."""
    for name in sorted(filter(None, names), key=len, reverse=True):
        if name in text:
            text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", names[name], text)
    return text


class Anonymiser:
    """Gives the parts of one trace without folders, names of users and hosts, or the command."""

    def __init__(self, trace: Trace) -> None:
        command = trace.run.command
        frames = {frame for site in trace.sites for frame in site.frames}
        paths = {path for frame in frames for path in (frame.file, frame.module)}
        paths |= {command.stdin, f"{command.cwd}/", *command.argv}
        # The trace may be another user's, whose name shows only in the paths.
        users = {name for text in (*paths, *trace.labels) for name in _HOME.findall(text)}
        self._names = dict.fromkeys(users, "USER") | local_names(p.host for p in trace.processes)
        folders = {dirname(path) for path in paths if path.startswith("/")} - {"/"}
        self._folders = sorted(folders, key=len, reverse=True)

    def text(self, text: str) -> str:
        """Free text, such as a label. A path in it keeps its last part."""
        for folder in self._folders:  # first, as these may hold spaces or end a path
            if folder in text:
                text = re.sub(rf"(?<!\w){re.escape(folder)}(?![\w.-])", "/FOLDER", text)
        return masked(_FOLDERS.sub("", text), self._names)

    def run(self, run: Run) -> Run:
        settings = {name: self.text(str(value)) for name, value in run.command.environment.items()}
        return replace(
            run,
            command=Command(("anonymous",), "", environment=settings),
            signature="",
            started="",
            process_started="",
            select=self.text(run.select),
            launcher="",
            caveats=tuple(map(self.text, run.caveats)),
        )

    def site(self, site: Site) -> Site:
        """It keeps its id, by which plans name it. Hashes of few frames could be guessed."""
        return replace(site, frames=tuple(map(self._frame, site.frames)), inner=())

    def _frame(self, frame: Frame) -> Frame:
        return replace(
            frame,
            function=self.text(frame.function),
            file=masked(basename(frame.file), self._names),
            module=masked(basename(frame.module), self._names),
        )


def anonymous_processes(processes: list[Process]) -> list[Process]:
    """Hosts and processes are numbered, so they can still be told apart."""
    hosts: dict[str, int] = {}
    return [
        Process(f"host{hosts.setdefault(each.host, len(hosts))}", row, each.rank)
        for row, each in enumerate(processes)
    ]


def anonymise_calls(calls: Array) -> None:
    """Numbers the threads and restarts the clock, which told how long the host had been up."""
    calls["thread"] = np.unique(calls["thread"], return_inverse=True)[1]
    calls["start_ns"] -= calls["start_ns"].min()
