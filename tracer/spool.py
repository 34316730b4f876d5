"""The spool: the folder that the interposer appends to, and how it becomes a trace."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from tracer import abi, schema
from tracer.abi import Capture
from tracer.debuginfo import with_source_lines
from tracer.entry_points import ENTRY_POINTS
from tracer.model import Frame, Run, Site
from tracer.schema import Array
from tracer.writer import write_trace

DEFAULT_LIMIT = 4 << 30
_HEADER = schema.record_dtype(abi.STREAM_HEADER)
_TIMING = schema.record_dtype(abi.TIMING)
_NOTE = schema.record_dtype(abi.NOTE)
_PIECE_BYTES = 16 << 20


@dataclass(frozen=True)
class _Process:
    """The streams of one process (native/spool.h)."""

    stem: Path

    def header(self, stream: str) -> tuple[int, int]:
        """Its length in bytes, and how many items it had no room for."""
        path = self.stem.with_suffix(f".{stream}")
        found = np.fromfile(path, _HEADER, 1) if path.exists() else np.empty(0, _HEADER)
        return (int(found[0]["length"]), int(found[0]["lost"])) if len(found) else (0, 0)

    def read(self, stream: str, dtype: np.dtype[np.generic]) -> Array:
        if not (count := self.header(stream)[0] // dtype.itemsize):
            return np.empty(0, dtype)
        return np.fromfile(
            self.stem.with_suffix(f".{stream}"), dtype, count, offset=_HEADER.itemsize
        )

    def calls(self) -> tuple[Array, Array]:
        """The calls with their device times, and a note for each, whose `call` is -1 if absent."""
        calls = self.read("calls", schema.CALL)
        # A process that outlives the program may have gone on since.
        timings, said = (
            table[table["call"] < len(calls)]
            for table in (self.read("timings", _TIMING), self.read("notes", _NOTE))
        )
        calls["duration_ns"][timings["call"]] = timings["duration_ns"]
        notes = np.zeros(len(calls), _NOTE)
        notes["call"] = -1
        notes[said["call"]] = said
        return calls, notes

    def sites(self) -> dict[int, Site]:
        """By where each starts in its stream, which is how calls name them."""
        fields = iter(self.read("sites", np.dtype("u1")).tobytes().split(b"\0")[:-1])
        sites, start = {}, 0
        for site_id in fields:
            count = next(fields)
            raw = list(islice(fields, 6 * int(count)))
            text = iter(field.decode(errors="replace") for field in raw)
            frames = tuple(
                Frame(function, file, int(line), module, int(offset), own == "1")
                for function, file, line, module, offset, own in zip(*[text] * 6, strict=True)
            )
            sites[start] = Site(site_id.decode(), frames)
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
        with self.stem.with_suffix(".heap").open("rb") as file:
            for start, stop in zip(
                starts[np.append(0, gaps + 1)], stops[np.append(gaps, -1)], strict=True
            ):
                file.seek(_HEADER.itemsize + start)
                for at in range(start, stop, _PIECE_BYTES):
                    yield file.read(min(_PIECE_BYTES, stop - at))


@dataclass(frozen=True)
class Spool:
    folder: Path

    def environment(self, capture: Capture, limit: int | None = None) -> dict[str, str]:
        """What makes the interposer record here. Each process stores `limit` bytes of values."""
        if limit is None:  # the spool and the trace are on the disk together for a moment
            limit = min(DEFAULT_LIMIT, shutil.disk_usage(self.folder).free // 3)
        return {
            "GEMMTRACE_SPOOL": str(self.folder.absolute()),
            "GEMMTRACE_CAPTURE": str(capture.value),
            "GEMMTRACE_LIMIT": str(limit),
        }

    def assemble(self, path: Path, run: Run) -> Array:
        """Writes a trace with no edges. Returns the executor's note on each of its calls."""
        # A name starts with the time of the process's first call.
        stems = {file.with_suffix("") for file in self.folder.glob("*.calls")}
        processes = [_Process(s) for s in sorted(stems, key=lambda s: int(s.name.split("-")[0]))]
        tables = [process.calls() for process in processes]
        values = [process.read("values", schema.VALUE) for process in processes]
        index, rows, kept = _merge_values(values)
        sites: dict[str, Site] = {}
        site_rows: dict[str, int] = {}
        label_rows = {"": 0}
        for number, (process, (calls, _)) in enumerate(zip(processes, tables, strict=True)):
            calls["process"] = number
            own = process.sites()
            sites = {site.id: site for site in own.values()} | sites
            calls["site"] = _renumber(site_rows, {at: s.id for at, s in own.items()}, calls["site"])
            calls["label"] = _renumber(label_rows, process.labels(), calls["label"])
            for name in abi.OPERANDS:  # -1 picks the -1 at the end
                calls[f"{name}_value"] = np.append(rows[number], -1)[calls[f"{name}_value"]]
        calls = np.concatenate([np.empty(0, schema.CALL), *(calls for calls, _ in tables)])
        notes = np.concatenate([np.empty(0, _NOTE), *(notes for _, notes in tables)])
        order = np.argsort(calls["start_ns"], kind="stable")
        calls = calls[order].astype(schema.CALL, copy=False)
        calls["id"] = np.arange(len(calls))
        used, calls["symbol"] = np.unique(calls["symbol"], return_inverse=True)
        write_trace(
            path,
            run=replace(
                run,
                lost_calls=sum(process.header("calls")[1] for process in processes),
                lost_values=sum(process.header("values")[1] for process in processes),
            ),
            symbols=[ENTRY_POINTS[entry].symbol for entry in used],
            sites=with_source_lines([sites[site_id] for site_id in site_rows]),
            labels=list(label_rows),
            calls=calls,
            values=index,
            heap=(piece for p, some in zip(processes, kept, strict=True) for piece in p.heap(some)),
        )
        return notes[order]


def _renumber(rows: dict[str, int], names: dict[int, str], starts: Array) -> Array:
    """Gives new names the next rows, and returns the row of the name at each of `starts`."""
    found = np.array([rows.setdefault(name, len(rows)) for name in names.values()], np.int32)
    return found[np.searchsorted(list(names), starts)]


def _merge_values(tables: list[Array]) -> tuple[Array, list[Array], list[Array]]:
    """One index with each value once; and for each process, its values' rows and those it adds."""
    values = np.concatenate([np.empty(0, schema.VALUE), *tables])
    hashes = np.stack([values["hash_high"], values["hash_low"]], axis=1).view("V16").ravel()
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    is_first = np.zeros(len(values), bool)
    is_first[firsts] = True
    rows = (np.cumsum(is_first) - 1)[firsts[inverse]]
    index = values[is_first]
    index["offset"] = np.cumsum(index["size"]) - index["size"]
    ends = np.cumsum([len(table) for table in tables], dtype=int)
    parts = [slice(end - len(table), end) for end, table in zip(ends, tables, strict=True)]
    return index, [rows[part] for part in parts], [values[part][is_first[part]] for part in parts]
