"""Puts the paths in a journal back as they were. If it is interrupted, it can be run again."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from replay.undo.journal import Journal, Original, copy_content, is_real, same_content, status_of
from replay.undo.survey import IGNORE, names_matching


@dataclass
class Outcome:
    problems: list[str] = field(default_factory=list)
    """Originals that are not back, and where their content is kept."""
    leftovers: list[str] = field(default_factory=list)
    """What the re-run added and is still there."""
    copies: list[str] = field(default_factory=list)
    """What is back, and has a copy kept because someone else may have written it."""

    @property
    def notes(self) -> list[str]:
        return self.leftovers + self.copies


def restore(journal: Journal, alive_ns: int | None = None) -> Outcome:
    """Restores what it can, and keeps the backups of the rest outside the journal.

    `alive_ns` is when the re-run was last known to be going on, for a journal found later. What has
    changed since then may be the user's work, and is not touched.
    """
    return _Restoration(journal, alive_ns).run()


class _Restoration:
    def __init__(self, journal: Journal, alive_ns: int | None) -> None:
        self._journal = journal
        self._alive_ns = alive_ns
        self._outcome = Outcome()
        self._ignored = names_matching("")
        self._skipped: set[Path] = set()
        self._homes: dict[str, Path] = {}  # for each original inode, a name that it has now

    def run(self) -> Outcome:
        originals = self._journal.originals()
        self._each(self._survey, originals)
        self._each(self._keep_others_work, originals)
        self._each(self._clear, reversed(originals))
        self._each(self._rebuild, (original for original in originals if original.mode))
        self._each(_restore_metadata, (item for item in reversed(originals) if item.mode))
        return self._outcome

    def _each(self, step: Callable[[Original], None], originals: Iterable[Original]) -> None:
        for original in originals:
            if original.path not in self._skipped:
                try:
                    step(original)
                except OSError as error:
                    self._give_up(original, error.strerror or str(error))

    def _survey(self, original: Original) -> None:
        """Decides what may be touched, before the restoration itself moves any change time."""
        status = status_of(original.path)
        in_place = original.is_in_place(status)
        link, copy = self._journal.link_to(original), self._journal.copy_of(original)
        if self._is_recent(status) or (link and copy and self._is_recent(link.stat())):
            if in_place and (not copy or same_content(copy, original.path)):
                self._skipped.add(original.path)
            else:
                self._give_up(original, "it has changed since the re-run was last seen alive")
        elif stat.S_ISREG(original.mode):
            if home := original.path if in_place else link:
                self._homes[original.inode] = home
            elif not copy:
                self._give_up(original, "something outside the re-run replaced or removed it")
        if status and stat.S_ISDIR(status.st_mode) and original.path not in self._skipped:
            _grant(original.path, os.R_OK | os.W_OK | os.X_OK)

    def _is_recent(self, status: os.stat_result | None) -> bool:
        return bool(status and self._alive_ns is not None and status.st_ctime_ns > self._alive_ns)

    def _keep_others_work(self, original: Original) -> None:
        path, status, journal = original.path, status_of(original.path), self._journal
        backup = journal.copy_of(original) or journal.link_to(original)
        if not (status and stat.S_ISREG(status.st_mode)) or any(
            map(self._ignored.match, path.parts)
        ):
            return
        versions = journal.kept.with_name("overwritten") / path.relative_to("/")
        started = time.localtime(journal.owner.stat().st_mtime)
        kept = versions / f"{time.strftime('%Y%m%d-%H%M%S', started)}-{journal.folder.name}"
        if not kept.exists():  # else an interrupted restoration has kept it
            if not journal.may_be_others(original, status):
                return
            _grant(path, os.R_OK)
            if same_content(backup, path) if backup else original.is_in_place(status):
                return
            versions.mkdir(parents=True, exist_ok=True)
            copy_content(path, draft := journal.folder / "drafts" / "kept")
            draft.rename(kept)
        undone = "put back" if original.mode else "removed, since a re-run made it"
        self._outcome.copies.append(
            f"{path} is {undone}, but someone else may have written to it too. What it held after "
            f"each such run is kept in {versions}, unless {IGNORE} names it"
        )

    def _clear(self, original: Original) -> None:
        status = status_of(original.path)
        if status is None or original.is_in_place(status):
            return
        if stat.S_ISDIR(status.st_mode):
            original.path.rmdir()
        else:
            original.path.unlink()

    def _rebuild(self, original: Original) -> None:
        path = original.path
        if not is_real(path.parent):
            raise OSError(errno.ENOTDIR, "a folder above it has become a symlink")
        if stat.S_ISDIR(original.mode):
            path.mkdir(mode=0o700, exist_ok=True)
        elif stat.S_ISREG(original.mode):
            self._rebuild_file(original)
        elif status_of(path):
            return
        elif stat.S_ISLNK(original.mode):
            path.symlink_to(original.target)
        else:
            os.mknod(path, original.mode)  # a FIFO or a socket

    def _rebuild_file(self, original: Original) -> None:
        path = original.path
        if not path.exists():
            if home := self._homes.get(original.inode):
                path.hardlink_to(home)
            else:
                path.touch(mode=0o600, exist_ok=False)
                self._homes[original.inode] = path
        if copy := self._journal.copy_of(original):
            _grant(path, os.R_OK)
            # Zeros that were written over a hole are the same content, in more space.
            if path.stat().st_mtime_ns != original.times_ns[1] or not same_content(copy, path):
                _grant(path, os.W_OK)
                copy_content(copy, path)

    def _give_up(self, original: Original, reason: str) -> None:
        self._skipped.add(original.path)
        if not original.mode:
            self._outcome.leftovers.append(f"a re-run made {original.path}, which stays: {reason}")
            return
        message = f"{original.path} was not put back: {reason}"
        if backup := self._journal.copy_of(original) or self._journal.link_to(original):
            message += (
                f". What it held before the re-run is in {self._keep_backup(original, backup)}"
            )
        elif original.target:
            message += f". It was a symlink to {original.target}"
        self._outcome.problems.append(message)

    def _keep_backup(self, original: Original, backup: Path) -> Path:
        kept = self._journal.kept / original.path.relative_to("/")
        kept.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            kept.hardlink_to(backup)
        return kept


def _restore_metadata(original: Original) -> None:
    path = original.path
    status = path.lstat()
    # Only root may give a file away, and only its owner may set its times.
    if (status.st_uid, status.st_gid) != original.owner:
        with suppress(PermissionError):
            os.chown(path, *original.owner, follow_symlinks=False)
    if not stat.S_ISLNK(original.mode):
        _restore_attributes(path, original.attributes)
    if not stat.S_ISLNK(original.mode) and path.lstat().st_mode != original.mode:
        path.chmod(stat.S_IMODE(original.mode))
    if status.st_mtime_ns != original.times_ns[1]:
        with suppress(PermissionError):
            os.utime(path, ns=original.times_ns, follow_symlinks=False)


def _restore_attributes(path: Path, wanted: dict[str, bytes]) -> None:
    """As far as the file system has them, and lets this user set them."""
    present = {}
    with suppress(OSError):
        present = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    for name in {name for name, _ in present.items() ^ wanted.items()}:
        _grant(path, os.W_OK)
        with suppress(OSError):
            if name in wanted:
                os.setxattr(path, name, wanted[name])
            else:
                os.removexattr(path, name)


def _grant(path: Path, access: int) -> None:
    """Gives the owner an access that the re-run may have taken away."""
    if not os.access(path, access):
        with suppress(PermissionError):  # someone else's, which may do as it is
            path.chmod(stat.S_IMODE(path.stat().st_mode) | access << 6)
