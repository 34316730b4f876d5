"""Reads a traced program's source, but only where it is certain to be what ran."""

import re
import stat
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from tracer.errors import GemmtraceError
from tracer.support.text import printable, shorten
from tracer.trace.model import Frame, Run
from tracer.trace.signature import is_ours

_SOURCE = re.compile(r"\.(pyx?|c|cc|cpp|cxx|cu|hip|h|hpp|f|for|f\d\d|rs|jl)", re.IGNORECASE)
_MAX_FILE_BYTES = 8 << 20
MAX_LINE = 200


class SourceLines:
    """Nothing is read for an anonymous trace, or for another user's, which may name any file."""

    def __init__(self, run: Run) -> None:
        self._folder = Path(run.command.cwd)
        self._files: dict[tuple[str, str], list[str]] = {}
        self.changed: set[str] = set()
        """The files that were not read because they may differ from what ran."""
        self._started = 0.0
        with suppress(GemmtraceError, ValueError):
            if run.signature and is_ours(run):
                self._started = datetime.fromisoformat(
                    run.process_started or run.started
                ).timestamp()

    def of(self, frame: Frame) -> list[str]:
        """The lines of the frame's file, or none unless that holds the frame's line."""
        if (key := (frame.file, frame.module)) not in self._files:
            self._files[key] = self._read(frame)
        lines = self._files[key]
        return lines if 0 < frame.line <= len(lines) else []

    def at(self, frame: Frame) -> str:
        """The frame's line, fit to be shown, or nothing."""
        lines = self.of(frame)
        text = " ".join(lines[frame.line - 1].split()) if lines else ""
        return printable(shorten(text, MAX_LINE))

    def _read(self, frame: Frame) -> list[str]:
        path = self._folder / frame.file
        with suppress(OSError, ValueError, RuntimeError):
            if not (self._started and _SOURCE.fullmatch(path.resolve().suffix)):
                return []
            status = path.stat()
            if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_FILE_BYTES:
                return []
            links = [each.lstat() for each in (path, *path.parents) if each.is_symlink()]
            # Compiled code is as old as its build, which may be long before the run.
            binary = self._folder / frame.module
            unbuilt = frame.module and binary.exists() and status.st_mtime > binary.stat().st_mtime
            if not unbuilt and all(each.st_ctime <= self._started for each in (status, *links)):
                lines = path.read_bytes().splitlines()
                return [line.decode("utf-8-sig", "replace") for line in lines]
            self.changed.add(frame.file)
        return []
