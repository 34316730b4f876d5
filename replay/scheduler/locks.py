"""Locks that pass on only once a dead holder's program is stopped and its files are back.

A lock is a file in the state folder. It names its holder, who empties it on leaving, so a
name in an unlocked file is that of a process that died.
"""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO

import xxhash

from replay.undo.journal import VARIABLE
from replay.undo.recover import await_recovery, owner_name
from tracer.errors import GemmtraceError
from tracer.support import terminal
from tracer.support.paths import state_folder


@contextmanager
def lock(
    name: str,
    shared: bool = False,
    waiting: Callable[[], None] | None = None,
    across_hosts: bool = True,
) -> Iterator[None]:
    """Waits until nobody else holds the lock, or with `shared` until none holds it alone.

    `waiting` is called if that takes any time. A lock that only this host takes need not reach the
    disk, which saves about a tenth of a short tuning in a running process.
    """
    with _open(name) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_NB | (fcntl.LOCK_SH if shared else fcntl.LOCK_EX))
        except OSError:
            if waiting:
                waiting()
        if shared:
            fcntl.flock(file, fcntl.LOCK_SH)
            while os.fstat(file.fileno()).st_size:
                fcntl.flock(file, fcntl.LOCK_UN)
                _acquire(file)
                fcntl.flock(file, fcntl.LOCK_SH)  # which may let another in first
            yield
            return
        _acquire(file)
        file.write(owner_name().encode())
        if across_hosts:
            os.fsync(file.fileno())  # another host must see it even if this one goes down
        try:
            yield
        finally:
            file.truncate(0)


def lock_files(
    folder: str, shared: bool = False, waiting: Callable[[], None] | None = None
) -> AbstractContextManager[None]:
    """Locks the files of the program that runs in a folder. Those who share it change none."""
    # A replay inside a re-run would wait forever for the lock that the outer one holds.
    outer = os.environ.get(VARIABLE, "")
    return lock(f"the files of {os.path.realpath(folder)}{outer}", shared, waiting)


def _open(name: str) -> BinaryIO:
    # Every release must use this folder, or two of them would not wait for each other.
    path = state_folder() / "turns" / xxhash.xxh3_128_hexdigest(os.fsencode(name))
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        return path.open("a+b", buffering=0)
    except OSError as error:
        raise GemmtraceError(f"cannot make the lock {path}: {error.strerror}") from error


def _acquire(file: BinaryIO) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
    except OSError as error:
        raise GemmtraceError(
            f"cannot lock {file.name}: {error.strerror}. Set XDG_STATE_HOME to a folder on a file "
            "system that has flock"
        ) from error
    file.seek(0)
    if dead := file.read().decode():
        terminal.say("\n".join(await_recovery(dead)))
        file.truncate(0)
