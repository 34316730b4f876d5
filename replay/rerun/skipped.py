"""Finds a stage of the recorded program that re-runs skip, as when it has cached its result."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path

from replay.observe.results import some
from tracer.support.text import counted
from tracer.trace.naming import site_names
from tracer.trace.reader import Trace

_MOST_FILES = 20_000  # that are looked at
_LATE_SECONDS = 2  # a run's start is recorded to the second


def skipped_stage(
    reference: Trace, recorded: Trace, rewritten: Collection[str], may_be_unrelated: bool
) -> str:
    """Why the reference run cannot stand for the recorded one, if it cannot.

    `rewritten` are the files that the reference wrote. A trace that `may_be_unrelated` to the
    command counts only if files that it made are still there.
    """
    ours, theirs = reference.run.command, recorded.run.command
    running = {site.id for site in reference.sites}
    missing = [site for site in recorded.sites if site.id not in running]
    # An edit gives sites new ids, but leaves as many. Ranks on other hosts are noted elsewhere.
    if (
        (ours.argv, ours.cwd) != (theirs.argv, theirs.cwd)
        or len(running) >= len(recorded.sites)
        or recorded.run.ranks > 1
    ):
        return ""
    made = sorted(set(_made_by(recorded)) - set(rewritten))
    if may_be_unrelated and not made:
        return ""
    remedy = (
        f"The recording made {some(made)}: if the program reads that back, remove it"
        if made
        else "If the program keeps a cache, empty it"
    )
    return (
        f"re-runs skip {counted(len(missing), 'recorded site')} ({some(site_names(missing))}), so "
        f"the plan was not tried there. {remedy}. If the program has changed, record it again"
    )


def _made_by(recorded: Trace) -> Iterator[str]:
    """The files in the program's folder that were last written while it was being recorded."""
    run = recorded.run
    start = int(datetime.fromisoformat(run.started).timestamp())  # a file's time may be as coarse
    end = start + run.wall_ns / 1e9 + _LATE_SECONDS
    known = {path.resolve() for path in (recorded.path, *run.command.files())}
    for path in islice(_files(Path(run.command.cwd)), _MOST_FILES):
        with suppress(OSError):
            is_trace = path.suffix == ".h5" and path.parent.name == "traces"
            if (
                start <= path.stat().st_mtime <= end
                and not is_trace
                and path.resolve() not in known
            ):
                yield str(path.relative_to(run.command.cwd))


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [x for x in folders if x not in ("__pycache__", "site-packages", ".git")]
        yield from (Path(parent, name) for name in names)
