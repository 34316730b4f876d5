"""Ends a re-run. Run as a program, it does so when the process that started the re-run dies.

The program takes the journal's folder as its argument and process groups on stdin, one a line. It
prints a line when it is ready, and takes the end of stdin for its owner's death.
"""

import fcntl
import os
import select
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from replay.undo_journal import Journal
from replay.undo_restore import restore

_STARTED = 19  # among the fields of /proc/PID/stat that follow the name
_HEARTBEAT_SECONDS = 0.05
_PATIENCE_SECONDS = 30  # a process stuck in a driver may never die


def stop(journal: Journal, groups: Collection[int] = (), after: int | None = None) -> None:
    """Kills the groups and every other process that uses the journal, and waits for their end.

    None of them started before the process `after`, which spares reading older ones' mappings.
    """
    journal.close()
    since = 0
    with suppress(OSError):
        since = int(_status(Path(f"/proc/{after}"))[_STARTED])
    marker = os.fsencode(f"/{journal.folder.name}/{journal.control.name}")
    members: set[int] = set()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        members = {
            pid
            for pid, group in _living_processes(since).items()
            if pid in members or group in groups or _maps(pid, marker)
        }
        if not members:
            return
        for pid in members:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)


def _living_processes(since: int) -> dict[int, int]:
    """The group of each process that can still write: a zombie can while it has other threads."""
    groups = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            fields = _status(process)
            state, group, threads = fields[0], int(fields[2]), int(fields[17])
            if (state not in b"ZX" or threads > 1) and int(fields[_STARTED]) >= since:
                groups[int(process.name)] = group
    return groups


def _status(process: Path) -> list[bytes]:
    return (process / "stat").read_bytes().rpartition(b")")[2].split()


def _maps(pid: int, marker: bytes) -> bool:
    try:
        return marker in Path(f"/proc/{pid}/maps").read_bytes()
    except OSError:
        return False


def _await_death(journal: Journal) -> list[int]:
    """Returns the groups that the owner named. Until then it leaves proof that the run goes on."""
    received = b""
    while True:
        with suppress(OSError):
            os.utime(journal.watchdog)
        if select.select([sys.stdin], [], [], _HEARTBEAT_SECONDS)[0]:
            if not (data := os.read(sys.stdin.fileno(), 4096)):
                return [int(group) for group in received.split()]
            received += data


def main(journal: Journal) -> None:
    # A batch system sends these to every process of a job, and the owner dies of them.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    with journal.watchdog.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        print("ready", flush=True)
        groups = _await_death(journal)
        if (journal.folder / "names").exists():
            stop(journal, groups, after=os.getpid())
            outcome = restore(journal)
            if messages := outcome.problems + outcome.leftovers:
                journal.report.write_bytes(os.fsencode("\0".join(messages)))
        journal.discard()


if __name__ == "__main__":
    main(Journal(Path(sys.argv[1])))
