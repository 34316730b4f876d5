"""Makes a re-run lose nothing: what it does to files is journalled, and then undone."""

from __future__ import annotations

import fcntl
import os
import socket
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

import replay
from replay.undo_journal import Journal, Original, same_content, status_of
from replay.undo_restore import restore
from replay.undo_stop import stop
from tracer.errors import GemmtraceError
from tracer.paths import native_library, state_folder

_SYSTEM_FOLDERS = (Path("/dev"), Path("/proc"), Path("/sys"))
_view: list[Path] = []


class ViewError(Exception):
    """A private view of the files cannot be had, or may have changed what a re-run did."""


def confine(view: Path, temporary: Path) -> None:
    """Says that this process has these two folders to itself. Its re-runs may change no other."""
    _view[:] = view, temporary


class Undo:
    """The context of one re-run, which must have `library` preloaded and `environment` set.

    Leaving it kills what is left of the re-run and restores the files, except under `exclude`. It
    then raises GemmtraceError if a backup could not be made or put back.
    """

    def __init__(self, exclude: Sequence[Path] = ()) -> None:
        self.library = native_library(replay, "libgemmtrace_undo.so")
        self.environment: dict[str, str] = {}
        self.messages: list[str] = []
        """For the user: what `recover` said on entry, and what the re-run left behind."""
        # The library skips a path that is spelled like one of these without a system call.
        self._exclude = {form for path in exclude for form in (path.absolute(), path.resolve())}
        self._groups: list[int] = []
        self.status = 0
        """How the program ended. It is for the caller to set."""

    def __enter__(self) -> Self:
        if not _view:
            self.messages += recover()
        with ExitStack() as stack:
            with _journals() as root:
                self._journal = Journal(Path(tempfile.mkdtemp(prefix=owner_name(), dir=root)))
                fcntl.flock(stack.enter_context(self._journal.owner.open("w")), fcntl.LOCK_EX)
                self._journal.create([*_SYSTEM_FOLDERS, root, *self._exclude], _view)
            self._watchdog = stack.enter_context(_start_watchdog(self._journal))
            assert self._watchdog.stdout
            if not self._watchdog.stdout.readline():
                raise GemmtraceError("cannot start the watchdog that protects files in a re-run")
            self._resources = stack.pop_all()
        self.environment["GEMMTRACE_UNDO"] = str(self._journal.folder)
        return self

    def watch(self, pgid: int) -> None:
        """Names the re-run's process group, which must be one of its own."""
        if pgid <= 1 or pgid == os.getpgrp():
            raise ValueError(f"process group {pgid} is not the re-run's own")
        self._groups.append(pgid)
        assert self._watchdog.stdin
        with suppress(BrokenPipeError):  # without a watchdog there is still `recover`
            self._watchdog.stdin.write(b"%d\n" % pgid)

    def written(self) -> list[Path]:
        """The real paths of the regular files that the re-run made, wrote or renamed into place."""
        return [item.path for item in self._journal.originals() if self._was_written(item)]

    def _was_written(self, original: Original) -> bool:
        try:
            status = status_of(original.path)
            if status is None or not stat.S_ISREG(status.st_mode):
                return False
            if not original.is_in_place(status):
                return True
            # To open a file for writing is not yet to write it.
            copy = self._journal.copy_of(original)
            touched = status.st_mtime_ns != original.times_ns[1]
            return copy is not None and (touched or not same_content(copy, original.path))
        except PermissionError:
            return False

    def __exit__(self, *_: object) -> None:
        # If this is interrupted, releasing the resources has the watchdog finish the job.
        with self._resources:
            stop(self._journal, self._groups, after=self._watchdog.pid)
            failure = self._journal.failure()
            outcome = restore(self._journal)
            self._journal.discard()
        self.messages += outcome.leftovers
        problems = outcome.problems
        if _view and failure:
            raise ViewError(f"the program changes {failure[0]}, which is outside it")
        if _view and (problems or self.status):
            raise ViewError(problems[0] if problems else "the program failed in it")
        if failure:
            path, error = failure
            problems.append(
                f"the re-run was not allowed to change {path}, because no backup of it could be "
                f"made: {os.strerror(error)}. Backups go to {state_folder()}, which "
                "XDG_STATE_HOME moves"
            )
        if problems:
            raise GemmtraceError("\n".join(problems))


def recover() -> list[str]:
    """Undoes the re-runs whose owner and watchdog both died, and returns messages for the user."""
    messages = []
    with _journals() as root:
        for folder in filter(Path.is_dir, root.iterdir()):
            with suppress(FileNotFoundError, BlockingIOError):  # just finished, or still in use
                messages += _recover(Journal(folder))
        for report in root.glob("*.report"):
            messages += os.fsdecode(report.read_bytes()).split("\0")
            report.unlink()
    return messages


def owner_name() -> str:
    """How the names of this process's journals begin."""
    return f"{_host_prefix()}{os.getpid()}-"


def settle(dead_owner: str) -> list[str]:
    """Returns, as `recover` does, once the files of a dead process's re-runs are back.

    Raises if they are not, which is when its watchdog died too, on another machine.
    """
    with _journals() as root:
        folders = [x for x in root.iterdir() if x.name.startswith(dead_owner) and x.is_dir()]
    for folder in folders:
        with suppress(FileNotFoundError), Journal(folder).owner.open("r+") as owner:
            fcntl.flock(owner, fcntl.LOCK_EX)  # a dying process lets go of its locks one by one
    messages = recover()
    for folder in filter(Path.exists, folders):
        host = dead_owner.partition("@")[0]
        raise GemmtraceError(
            f"a re-run on {host} was cut short, and its files are not back: run replay there to "
            f"undo it. If that machine is gone, check the program's files and remove {folder}"
        )
    return messages


def _recover(journal: Journal) -> list[str]:
    with journal.owner.open("a") as owner:
        fcntl.flock(owner, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with journal.watchdog.open("a") as watchdog:
            fcntl.flock(watchdog, fcntl.LOCK_EX)  # waits for one that is restoring
            alive_ns = os.fstat(watchdog.fileno()).st_mtime_ns
        if not journal.folder.exists():
            return []
        if not journal.folder.name.startswith(_host_prefix()):
            return [
                f"{journal.folder} holds a re-run on another machine: run replay there to undo it"
            ]
        stop(journal)
        messages = []
        if not journal.view.exists() and (count := len(journal.originals())):
            outcome = restore(journal, alive_ns)
            undone = count - len(outcome.problems) - len(outcome.leftovers)
            messages.append(f"an earlier re-run was cut short: put back {undone} of {count} paths")
            messages += outcome.problems + outcome.leftovers
        journal.discard()
        return messages


@contextmanager
def _journals() -> Iterator[Path]:
    """The folder of all journals, locked so that one being made is not taken for abandoned."""
    root = state_folder().resolve() / "undo"
    try:
        root.mkdir(mode=0o700, exist_ok=True)
        with (root / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield root
    except OSError as error:
        raise GemmtraceError(
            f"cannot keep a re-run's backups in {root}: {error.strerror}. "
            "Set XDG_STATE_HOME to a writable folder with free space"
        ) from error


def _host_prefix() -> str:
    """Machines may share a home folder, while the same path means another file on each."""
    return f"{socket.gethostname()}@"


def _start_watchdog(journal: Journal) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-S", Path(__file__).with_name("undo_watchdog.py"), journal.folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        cwd="/",
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)},
        start_new_session=True,
    )
