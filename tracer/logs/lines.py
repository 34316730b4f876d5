"""Reads a log's lines as people save them: in any Unicode encoding, coloured or compressed."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tracer.errors import GemmtraceError

STDIN = Path("-")

_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
# Open MPI's --tag-output; MPICH's -l and torchrun's --tee; srun's --label.
_RANK = re.compile(r"\[\d+,(\d+)\]<std\w+>:|\[(?:rank|default)?(\d+)\][: ]| *(\d+): ")
_OTHER_FORMATS = {
    b"\x89HDF": "an HDF5 file, perhaps a trace already",
    b"PK\x03\x04": "a zip archive or a spreadsheet",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
}


def read_lines(path: Path, expected: str = "a rocBLAS log") -> Iterator[tuple[int, str]]:
    """Each line with its end but no colour codes, and its number as an editor counts."""
    try:
        with ExitStack() as stack:
            raw: Any = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
            if raw.peek(2).startswith(b"\x1f\x8b"):
                raw = stack.enter_context(gzip.open(raw))
            head = raw.peek(8)[:8]
            for magic, what in _OTHER_FORMATS.items():
                if head.startswith(magic):
                    raise GemmtraceError(f"{path} is not {expected}: it is {what}")
            text = io.TextIOWrapper(raw, _encoding(head), "replace", newline="\n")
            for number, line in enumerate(text, 1):
                # A progress bar ends its lines with a bare CR.
                for part in re.split(r"(?<=\r)(?=[^\r\n])", line) if "\r" in line else (line,):
                    yield number, _COLOUR.sub("", part) if "\x1b" in part else part
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise GemmtraceError(f"cannot read {path}: {reason}") from error


def split_rank(line: str) -> tuple[str, str]:
    """The rank that a launcher put before the line, or "", and the rest."""
    match = _RANK.match(line)
    return (match[match.lastindex or 0], line[match.end() :]) if match else ("", line)


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    zeros = "".join("x" if byte else "0" for byte in head[:4])
    return {"x0x0": "utf-16-le", "0x0x": "utf-16-be"}.get(zeros, "utf-8-sig")
