"""Writes the HDF5 file of a trace."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, astuple
from operator import attrgetter
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tracer.support.progress import track
from tracer.trace import schema
from tracer.trace.grouping import batches
from tracer.trace.model import Process, Run, Site
from tracer.trace.schema import Array

_CHUNK_BYTES = 1 << 20
_FRAME_COLUMNS = dict(function="S", file="S", line="i8", module="S", offset="u8", own="u1")  # noqa: C408
_FRAME_ROW = attrgetter(*_FRAME_COLUMNS)


def write_trace(
    path: Path,
    *,
    run: Run,
    symbols: Sequence[str],
    sites: Sequence[Site],
    calls: Array,
    values: Array,
    heap: Iterable[bytes],
    labels: Sequence[str] = ("",),
    modules: Sequence[str] = ("",),
    processes: Sequence[Process] = (),
    extracted: tuple[Array, int] | None = None,
) -> None:
    """Writes a trace with no edges. The pieces of `heap`, joined, are what `values` indexes.

    For an extract, `extracted` is its calls' ids in the whole run, and how many that had.
    """
    site_rows, first = [], 0
    for site in sites:
        site_rows.append((site.id, site.source, first, len(site.frames)))
        first += len(site.frames)
    frame_rows = [_FRAME_ROW(frame) for site in sites for frame in site.frames]
    with _opened(path, "w") as (file, disk):
        file.attrs["format"] = np.bytes_(schema.FORMAT)
        file.attrs["version"] = schema.VERSION
        _write_table(file, "run", _run_table(run))
        if extracted:
            _write_table(file, "original_ids", extracted[0].astype("i8"))
            file.attrs["original_calls"] = extracted[1]
        process_rows = [astuple(process) for process in processes]
        _write_table(file, "processes", _with_text(process_rows, host="S", pid="i8", rank="i8"))
        for table, names in (("symbols", symbols), ("labels", labels), ("modules", modules)):
            _write_table(file, table, _with_text([(name,) for name in names], name="S")["name"])
        _write_table(
            file, "sites", _with_text(site_rows, id="S", source="S", first="i8", count="i8")
        )
        joined = [(" ".join((site.fingerprint, *site.inner)),) for site in sites]
        fingerprints = _with_text(joined, name="S")
        _write_table(file, "fingerprints", fingerprints["name"])
        _write_table(file, "frames", _with_text(frame_rows, **_FRAME_COLUMNS))
        group = file.create_group("calls", track_order=True)
        for name in calls.dtype.names or ():
            _write_table(group, name, _narrowed(np.ascontiguousarray(calls[name])))
        _write_table(file, "edges", np.empty(0, schema.STORED_EDGE))
        _write_table(file, "value_index", values)
        dataset = file.create_dataset("value_heap", (int(values["size"].sum()),), "u1")
        offset = 0
        pieces = map(b"".join, batches(heap, _CHUNK_BYTES))  # each write has a high fixed cost
        for piece in track(pieces, len(dataset), "writing the trace", len):
            dataset[offset : offset + len(piece)] = np.frombuffer(piece, "u1")
            offset += len(piece)
            if disk.failure:
                break


def write_edges(path: Path, edges: Array, probed: Array | None = None) -> None:
    """Replaces the edges of a trace, in place. `probed` says of each call whether it was."""
    stored = edges[list(schema.STORED_EDGE.names or ())].astype(schema.STORED_EDGE)
    _replace_tables(
        path,
        edges=stored,
        edge_gains=None if np.isnan(edges["gain"]).all() else np.ascontiguousarray(edges["gain"]),
        probed=None if probed is None else probed.astype("u1"),
    )


def write_run(path: Path, run: Run) -> None:
    """Replaces the record of a trace's run, in place."""
    _replace_tables(path, run=_run_table(run))


class _ErrorHoldingFile(io.FileIO):
    """Hides a failed write from HDF5, which cannot close a file after one, and may crash."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        whole = rest = memoryview(data).cast("B")
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error.with_traceback(None)
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0


@contextmanager
def _opened(path: Path, mode: str) -> Iterator[tuple[Any, _ErrorHoldingFile]]:
    """Raises the first failed write, as an OSError, once the file is closed."""
    with _ErrorHoldingFile(path, "w+" if mode == "w" else mode) as disk:
        try:
            # The 1.10 layout has a checksum on every piece of HDF5's own metadata.
            with h5py.File(disk, mode, libver=("v110", "v110")) as file:
                yield file, disk
        finally:
            if disk.failure:
                raise disk.failure


def _run_table(run: Run) -> Array:
    return np.array([json.dumps(asdict(run)).encode()])


def _replace_tables(path: Path, **tables: Array | None) -> None:
    """None removes a table."""
    with _opened(path, "r+") as (file, _):
        for name, table in tables.items():
            if name in file:
                del file[name]
            if table is not None:
                _write_table(file, name, table)


def _narrowed(column: Array) -> Array:
    """Integers in the fewest bytes that hold them, which are the quickest to read."""
    if column.dtype.kind != "i" or not len(column):
        return column
    return column.astype(np.min_scalar_type(min(int(column.min()), ~int(column.max()), -1)))


def _write_table(file: Any, name: str, table: Array) -> None:
    if not len(table):
        file.create_dataset(name, data=table)
        return
    rows = min(len(table), max(1, _CHUNK_BYTES // table.itemsize))
    file.create_dataset(
        name, data=table, chunks=(rows,), compression=1, shuffle=True, fletcher32=True
    )


def _with_text(rows: Sequence[tuple[Any, ...]], **columns: str) -> Array:
    """A table whose "S" columns are UTF-8 of fixed width, which HDF5 can checksum."""
    encoded = [
        tuple(x.encode(errors="replace") if isinstance(x, str) else x for x in row) for row in rows
    ]

    def column_type(index: int, code: str) -> Any:
        if code != "S":
            return code
        return h5py.string_dtype("utf-8", max([1, *(len(row[index]) for row in encoded)]))

    dtype = [(name, column_type(i, code)) for i, (name, code) in enumerate(columns.items())]
    return np.array(encoded, dtype)
