"""Observed results: the files and printed numbers by which two runs of a program are compared."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from replay.observe import printed_numbers
from replay.observe.files import read_arrays
from replay.observe.members import MAX_DEPTH, chosen, leaves
from replay.observe.printed_numbers import INTEGER, NUMBER, Piece, Printed
from replay.undo.view import REAL_FILES, View
from tracer.errors import GemmtraceError
from tracer.trace.model import Command
from tracer.trace.schema import Array

_LARGEST_IN_MEMORY = 16 << 20
_NAMES_SHOWN = 8
_SAMPLED = 100
_PADDED = re.compile(rb"\.\d+0$")  # the mark of a fixed format, which JSON writers do not use
_BLOCK_BYTES = 1 << 20
RESULT = "result"
"""The name of what a callable returns. `result:MEMBER` is a part of it."""
_NOT_A_CALLABLE = (
    f". In a plan that was tuned on a callable, `{RESULT}` is what that returned: name this "
    "program's result with --observe, or in the plan's `require`"
)


class Start(NamedTuple):
    """The first bytes of a file."""

    size: int
    digest: int

    @classmethod
    def of(cls, path: Path, size: int) -> "Start":
        digest = xxhash.xxh3_64()
        with path.open("rb") as file:
            for at in range(0, size, _BLOCK_BYTES):
                digest.update(file.read(min(_BLOCK_BYTES, size - at)))
        return cls(size, digest.intdigest())

    def is_extended_by(self, path: Path) -> bool:
        return 0 < self.size < path.stat().st_size and self == Start.of(path, self.size)


@dataclass(frozen=True, eq=False)
class Result:
    """One run's value of an observation. It does not depend on the file that it was read from."""

    arrays: Mapping[str, Array]
    """Of numbers or text, by member name. A lone array, or a text's numbers, has the name ""."""
    digits: Mapping[str, Array] = field(default_factory=dict)
    """For the arrays that were printed, as `Printed.digits`."""
    printed: Printed | None = None
    source: str = "stdout"
    """Or the file, as the observation names it."""
    untracked: bool = False
    """The file was accepted for its times alone, so the undo did not see it and will leave it."""
    whole: "Callable[[], Result] | None" = None
    """If this is only the text that the run appended, reads the file's old text too."""

    @property
    def numbers(self) -> dict[str, Array]:
        return {name: x for name, x in self.arrays.items() if x.dtype.kind in "biufc"}

    @property
    def count(self) -> int:
        """Of its numbers."""
        return sum(array.size for array in self.numbers.values())

    @property
    def has_fractions(self) -> bool:
        """Whether some of its numbers are neither integers nor booleans."""
        return any(
            (self.digits[name] != INTEGER).any() if name in self.digits else x.dtype.kind in "fc"
            for name, x in self.numbers.items()
        )


@dataclass(frozen=True)
class Observation:
    name: str
    pattern: re.Pattern[str] | None = None

    def before_run(self, cwd: Path) -> Start | None:
        """What its file holds now, if it has one."""
        with suppress(OSError):
            if not self.pattern and (path := self._locate(cwd, REAL_FILES)[0]).is_file():
                return Start.of(path, path.stat().st_size)
        return None

    def collect(
        self,
        cwd: Path,
        stdout: Path,
        written: Collection[Path],
        keep: Path,
        started_ns: int | None = None,
        view: View = REAL_FILES,
        before: Start | None = None,
    ) -> Result:
        """The result of a run that has just ended, and whose files `view` still shows.

        A file must be among the real paths `written`, or else be modified after `started_ns`, the
        `time.time_ns()` of the run's start. Large arrays are mapped from new files in the folder
        `keep`, which must outlive the result. Text that is still as it was `before` the run, with
        more after it, is left out.
        """
        try:
            if self.pattern or self.name == "stdout":
                return _text(_decoded(stdout, must_be_text=not self.pattern), self.pattern)
            real, member = self._locate(cwd, view)
            untracked, path = real not in written, view.reach(real)
            if not path.is_file():
                state = "it is a folder" if path.is_dir() else f"there is no file {real}"
                advice = _NOT_A_CALLABLE if self.name.partition(":")[0] == RESULT else ""
                raise GemmtraceError(f"{state}. {_describe(written, cwd)}{advice}")
            if untracked and not _modified_since(path, started_ns):
                raise GemmtraceError(
                    "this run did not write it, so it would show no error whatever the GEMMs did. "
                    + _describe(written, cwd)
                )
            source = self.name.removesuffix("" if member is None else f":{member}")
            return replace(_file(path, member, keep, before), source=source, untracked=untracked)
        except (GemmtraceError, OSError) as error:
            raise GemmtraceError(f"cannot observe {self.name}: {error}") from error

    def _locate(self, cwd: Path, view: View) -> tuple[Path, str | None]:
        """A colon may be part of a file's name, so the longest name that exists is the file."""
        name = os.path.expanduser(self.name)  # noqa: PTH111 (Path raises for an unknown user)
        colons = [index for index, character in enumerate(name) if character == ":"]
        splits = [(name, None), *((name[:at], name[at + 1 :]) for at in reversed(colons))]
        for file, member in splits:
            with suppress(OSError):  # a regular expression may be too long for a name
                if view.reach(real := view.resolve(cwd / file)).is_file():
                    return real, member
        return view.resolve(cwd / name), None


def parse_observation(text: str) -> Observation:
    """Takes `FILE`, `FILE:MEMBER`, `stdout` or `stdout:REGEX`."""
    if text in ("", "stdout:") or "\0" in text:
        raise GemmtraceError(
            f"cannot observe {text!r}: give FILE, FILE:MEMBER, stdout or stdout:REGEX"
        )
    if not text.startswith("stdout:"):
        return Observation(text)
    try:
        return Observation(text, _compiled(text.removeprefix("stdout:")))
    except GemmtraceError as error:
        raise GemmtraceError(f"cannot observe {text}: {error}") from error


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.MULTILINE)
    except re.error as error:
        raise GemmtraceError(f"bad regular expression: {error}") from error


def own_files(command: Command, observe: Iterable[str]) -> list[Path]:
    """A program's files that no report may replace: those that it names, and its results."""
    names = map(os.path.expanduser, (text for text in observe if not text.startswith("stdout:")))
    return command.files(*(x[: at.start()] for x in names for at in re.finditer(":|$", x)))


def _modified_since(path: Path, started_ns: int | None) -> bool:
    status = path.stat()
    # A stale file may be dated in the future, and the last undo has moved its change time.
    return started_ns is not None and min(status.st_mtime_ns, status.st_ctime_ns) >= started_ns


def _describe(written: Collection[Path], cwd: Path) -> str:
    folder = cwd.resolve()
    results = [path for path in written if "__pycache__" not in path.parts]
    near = sorted(str(path.relative_to(folder)) for path in results if path.is_relative_to(folder))
    far = sorted(str(path) for path in results if not path.is_relative_to(folder))
    return f"The run wrote {some(near + far) or 'no file'}"


def some(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _file(path: Path, member: str | None, keep: Path, before: Start | None) -> Result:
    if (members := read_arrays(path, member)) is not None:
        return Result({name: snapshot(array, keep) for name, array in members})
    text = _decoded(path, must_be_text=True)
    if document := _json(text, member):
        return document
    pattern = None if member is None else _compiled(member)
    if not (before and before.is_extended_by(path)):
        return _text(text, pattern)
    with path.open("rb") as file:
        old = printed_numbers.decode(file.read(before.size))
    first = old[: old.find("\n") + 1]
    headings = "" if pattern or NUMBER.search(first) else first
    return replace(_text(headings + text[len(old) :], pattern), whole=partial(_text, text, pattern))


def snapshot(array: Array, keep: Path) -> Array:
    """The array, which if it is large is mapped from a new file in `keep`."""
    array = np.asarray(array, order="C")
    if array.nbytes <= _LARGEST_IN_MEMORY or array.dtype.kind == "T":
        return array
    keep.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=keep, suffix=".npy", delete=False) as file:
        np.save(file, array)
    return np.asarray(np.load(file.name, mmap_mode="r"))


def _decoded(path: Path, must_be_text: bool) -> str:
    text = printed_numbers.decode(path.read_bytes())
    if must_be_text and not printed_numbers.is_text(text):
        raise GemmtraceError(
            "it is binary, and not .npy, .npz, HDF5, netCDF-4, safetensors or from torch.save"
        )
    return text


def _text(text: str, pattern: re.Pattern[str] | None) -> Result:
    if pattern and not pattern.search(text):
        last = text.rstrip().rpartition("\n")[2][-100:]
        seen = f"Its last line is {last!r}" if last else "It is empty"
        raise GemmtraceError(f"the regular expression matched nothing. {seen}")
    pieces = printed_numbers.matched_pieces(text, pattern) if pattern else [Piece(0, len(text))]
    printed = printed_numbers.read(text, pieces)
    return Result({"": printed.values}, {"": printed.digits}, printed)


def _json(text: str, member: str | None) -> Result | None:
    """None if the text is not one JSON object or list."""
    if not re.match(r"\s*[\[{]", text):
        return None
    try:
        # As bytes, a number keeps its digits and is told from a string.
        root = json.loads(text, parse_float=str.encode, parse_constant=str.encode, parse_int=_int)
    except ValueError:
        return None
    except RecursionError:
        raise GemmtraceError(f"it nests more than {MAX_DEPTH} deep") from None
    found, arrays, digits = leaves(root), {}, {}
    # The first few numbers of each member show how many digits the writer gives.
    samples = {
        name: [_mantissa(x) for x in each.values[:_SAMPLED] if isinstance(x, bytes)]
        for name, each in found.items()
    }
    longest = max(
        (len(x.replace(b".", b"").lstrip(b"-0")) for x in chain(*samples.values())), default=0
    )
    for name in chosen(list(found), member, "."):
        each = found[name]
        # A lone integer is read as in a log, where it may be a time or the id of a process.
        is_lone = each.shape == () and type(each.values[0]) is int and abs(each.values[0]) < 2**53
        if is_lone or any(isinstance(value, bytes) for value in each.values):
            arrays[name] = each.shaped(np.fromiter(map(float, each.values), float))
            lasts = (
                printed_numbers.last_digit(x.decode()) if isinstance(x, bytes) else INTEGER
                for x in each.values
            )
            digits[name] = each.shaped(np.fromiter(lasts, np.float32))
            if not any(map(_PADDED.search, samples[name])):
                digits[name] = printed_numbers.widened(arrays[name], digits[name], longest)
        else:
            arrays[name] = each.array(name)
    return Result(arrays, digits)


def _mantissa(number: bytes) -> bytes:
    return number.lower().partition(b"e")[0]


def _int(text: str) -> int | str:
    """One that 64 bits cannot hold is compared as text."""
    return int(text) if len(text) < 19 else text
