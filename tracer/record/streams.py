"""Reads the files that one process appended to a spool (native/process/spool.h).

A file may have been cut short since, and then what is whole is read.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from tracer.specs import abi
from tracer.trace import schema
from tracer.trace.model import Frame, Process, Site
from tracer.trace.schema import Array

TIMING = schema.record_dtype(abi.TIMING)
NOTE = schema.record_dtype(abi.NOTE)
SKETCH = schema.record_dtype(abi.SKETCH)
OVERWRITTEN, CUT_OFF = -2, -3
_HEADER = schema.record_dtype(abi.STREAM_HEADER)
_PIECE_BYTES = 4 << 20


def map_cells(path: Path) -> Array:
    """The doubles of a process's sketches. A sketch's `cells_at` counts their bytes."""
    return np.memmap(path, "f8", "r", _HEADER.itemsize)


class Streams:
    def __init__(self, calls_file: Path) -> None:
        self._calls_file = calls_file
        self.cut_short = False
        """Whether a stream that was looked at holds less than its header says."""
        born, pid, host = calls_file.stem.split("-", 2)
        # native/core/process.h gives the line. A full disk may have had no room for it.
        line = self.read("process", np.dtype("u1")).tobytes().split()
        rank, offset, *ancestry = map(int, line[1:]) if len(line) > 4 else (-1, 0, 0, int(pid))
        self.process = Process(host, int(pid), rank)
        self.clock_offset_ns = offset
        """What turns its monotonic clock into the time of day, or 0."""
        self.started = ancestry[0]
        """In the clock ticks of /proc."""
        # Siblings start in the order that their parent chose, whatever the order of their GEMMs.
        lineage = list(zip(ancestry[::2], ancestry[1::2], strict=False))[::-1]
        self.order = (rank, host, lineage, int(born))

    def _path(self, stream: str) -> Path:
        return self._calls_file.with_suffix(f".{stream}")

    def header(self, stream: str) -> tuple[int, int]:
        """How many bytes it holds, and how many items it had no room for."""
        path = self._path(stream)
        found = np.fromfile(path, _HEADER, 1) if path.exists() else np.empty(0, _HEADER)
        if not len(found):
            return 0, int(path.exists())
        length, lost = found[0].item()
        if length < 0 or lost < 0:
            raise ValueError(f"{path.name} has a malformed header")
        held = min(length, path.stat().st_size - _HEADER.itemsize)
        self.cut_short |= held < length
        return held, lost

    def count(self, stream: str, dtype: np.dtype[np.generic]) -> int:
        return self.header(stream)[0] // dtype.itemsize

    def read(self, stream: str, dtype: np.dtype[np.generic]) -> Array:
        table = np.empty(self.count(stream, dtype), dtype)
        self.read_into(stream, table)
        return table

    def read_into(self, stream: str, table: Array) -> None:
        """Fills the table with the stream's first records."""
        if len(table):
            with self._path(stream).open("rb") as file:
                file.seek(_HEADER.itemsize)
                file.readinto(table.view("u1").data)

    def values(self) -> tuple[Array, Array]:
        """Those that its heap still holds; and for each value's number, its row among those.

        In place of a row is OVERWRITTEN or CUT_OFF. One more CUT_OFF stands for any later number.
        """
        values = self.read("values", schema.VALUE)
        if (values["offset"] < 0).any() or (values["size"] <= 0).any():
            raise ValueError(f"{self._path('values').name} is malformed")
        whole = values["size"] <= self.header("heap")[0] - values["offset"]
        held = whole & ~_overwritten(values)
        rows = np.where(held, np.cumsum(held) - 1, np.where(whole, OVERWRITTEN, CUT_OFF))
        return values[held], np.append(rows, CUT_OFF)

    def move_cells(self, path: Path) -> None:
        """Takes the stream of cells out of the spool, for `map_cells`."""
        if self._path("cells").exists():
            self._path("cells").rename(path)

    def sites(self) -> dict[int, Site]:
        """By where each starts in its stream, which is how calls name them."""
        fields = iter(self.read("sites", np.dtype("u1")).tobytes().split(b"\0")[:-1])
        sites, start = {}, 0
        for site_id in fields:
            count = next(fields, b"1")
            raw = list(islice(fields, 6 * int(count)))
            if len(raw) < 6 * int(count):
                break
            text = iter(field.decode(errors="replace") for field in raw)
            frames = tuple(
                Frame(function, file, int(line), module, int(offset), own == "1")
                for function, file, line, module, offset, own in zip(*[text] * 6, strict=True)
            )
            name, _, fingerprints = site_id.decode().partition(" ")
            fingerprint, *inner = fingerprints.split(" ")
            sites[start] = Site(name, frames, fingerprint, tuple(inner))
            start += sum(len(field) + 1 for field in (site_id, count, *raw))
        return sites

    def labels(self) -> dict[int, str]:
        """By where each starts in its stream. A call with no label has -1."""
        labels, start = {-1: ""}, 0
        for text in self.read("labels", np.dtype("u1")).tobytes().split(b"\0")[:-1]:
            labels[start] = text.decode(errors="replace")
            start += len(text) + 1
        return labels

    def heap(self, values: Array) -> Iterator[bytes]:
        """The bytes of some of its values, in large pieces."""
        if not len(values):
            return
        starts, stops = values["offset"], values["offset"] + values["size"]
        gaps = np.flatnonzero(starts[1:] != stops[:-1])
        with self._path("heap").open("rb") as file:
            for start, stop in zip(
                starts[np.append(0, gaps + 1)], stops[np.append(gaps, -1)], strict=True
            ):
                file.seek(_HEADER.itemsize + start)
                for at in range(start, stop, _PIECE_BYTES):
                    yield file.read(min(_PIECE_BYTES, stop - at))


def _overwritten(values: Array) -> Array:
    """The records that announce an overwriting (native/record/values.h), and what those overlap."""
    announces: Array = (values["hash_high"] == 0) & (values["hash_low"] == 0)
    if not announces.any():
        return announces
    starts, stops = values["offset"], values["offset"] + values["size"]
    # The heap is cut into pieces, each of which has the number of its last overwriting.
    cuts = np.unique([0, *starts[announces], *stops[announces]])
    firsts, ends = np.searchsorted(cuts, starts, "right") - 1, np.searchsorted(cuts, stops)
    last = np.full(len(cuts) + 1, -1)
    for number in np.flatnonzero(announces):
        last[firsts[number] : ends[number]] = number
    latest = np.maximum.reduceat(last, np.column_stack([firsts, ends]).ravel())[::2]
    return np.asarray(latest >= np.arange(len(values)))
