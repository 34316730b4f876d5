"""Reads a trace. A trace may be damaged or come from a stranger, so all of it is checked."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
import xxhash

from tracer.errors import GemmtraceError
from tracer.specs import abi
from tracer.trace import schema
from tracer.trace.datasets import has_member, open_member, open_table
from tracer.trace.model import FINGERPRINT, Call, Frame, Operand, Process, Site, run_from_json
from tracer.trace.schema import Array
from tracer.trace.table import Table, operand_sizes

_BLOCK_BYTES = 1 << 20


class Trace:
    """An open trace: `calls` and `edges` are tables, and iterating gives each `Call` in order."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            problem = "is not a file" if self.path.exists() else "does not exist"
            raise GemmtraceError(f"the trace {self.path} {problem}")
        with self._reading():
            if not h5py.is_hdf5(self.path):
                raise GemmtraceError(f"{self.path} is not a trace: it is not an HDF5 file")
            self._file = h5py.File(self.path, "r", locking=False)
            try:
                self._load()
            except BaseException:
                self.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self.calls)

    def __iter__(self) -> Iterator[Call]:
        return map(self.call, range(len(self)))

    def call(self, call_id: int) -> Call:
        row = dict(zip(_CALL_FIELDS, self.calls[call_id].item(), strict=True))
        site, label = self.sites[row["site"]], self.labels[row["label"]]
        symbol, module = self.symbols[row["symbol"]], self.modules[row["module"]]
        return Call.from_row(row, site, label, symbol, module)

    def without_opt_in(self) -> Self:
        """Its calls as gemmtrace 0.1 would have seen and numbered them, with no edges."""
        kept, view = self.calls[self.calls["opt_in"] == 0], copy.copy(self)
        ids = np.arange(len(kept))
        view.calls = Table(schema.CALL, len(ids), lambda name: ids if name == "id" else kept[name])
        view.edges, view.original_calls = self.edges[:0], self.original_calls - len(self) + len(ids)
        return view

    def own_files(self) -> list[Path]:
        """Itself, and the files that its command names. No report may replace them."""
        return [self.path, *self.run.command.files()]

    @property
    def backends(self) -> list[abi.Backend]:
        """Those that its calls went to."""
        return [abi.Backend(code) for code in np.unique(self.calls["backend"])]

    @property
    def is_partial(self) -> bool:
        """Whether it is an extract that leaves out some calls of its run."""
        return len(self) < self.original_calls

    @property
    def heap_offset(self) -> int:
        """Where in the file the values start, for code that maps it."""
        offset = self._heap.id.get_offset() if len(self._heap) else 0
        if offset is None or self._heap.dtype != np.uint8:
            raise GemmtraceError(
                f"the values of {self.path} were repacked, and cannot be mapped: undo that with "
                "`h5repack -l value_heap:CONTI`"
            )
        return int(offset)

    def digest(self, operand: Operand) -> int:
        """The hash of a captured operand's bytes, by which traces can be compared."""
        high, low, _, _ = self.values[operand.value].item()
        return int(high << 64 | low)

    def stored(self, operand: Operand) -> Array:
        """A captured operand as it lay in memory, without padding: (members, lines, run)."""
        if operand.value < 0:
            raise GemmtraceError(f"{self.path} does not hold the values of this operand")
        _, _, offset, size = self.values[operand.value].item()
        with self._reading():
            data = self._heap[offset : offset + size]
            if xxhash.xxh3_128_intdigest(data) != self.digest(operand):
                raise ValueError(f"value {operand.value} does not match its checksum")
            elements: Array = data.view(schema.element_type(operand.dtype))
            return elements.reshape(operand.members, operand.lines, operand.run)

    def value_bytes(self, rows: Array) -> Iterator[Array]:
        """The checked bytes of some rows of `values`. Neighbours in the heap are read together."""
        start, block = 0, np.empty(0, np.uint8)
        end = (self.values["offset"][rows] + self.values["size"][rows]).max(initial=0)
        with self._reading():
            for row, (high, low, at, size) in zip(rows, self.values[rows].tolist(), strict=True):
                if not start <= at <= start + len(block) - size:
                    start, block = at, self._heap[at : min(at + max(size, _BLOCK_BYTES), end)]
                data = block[at - start : at - start + size]
                if xxhash.xxh3_128_intdigest(data.data) != high << 64 | low:
                    raise ValueError(f"value {row} does not match its checksum")
                yield data

    def matrix(self, operand: Operand) -> Array:
        """A captured operand as the product sees it: (members, rows, cols)."""
        return as_matrix(operand, self.stored(operand))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            raise GemmtraceError(f"cannot read {self.path}: permission denied") from error
        except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
            raise GemmtraceError(f"the trace {self.path} is damaged: {error}") from error

    def _load(self) -> None:
        attributes = self._file.attrs
        if "format" not in attributes or attributes["format"] != schema.FORMAT.encode():
            raise GemmtraceError(f"{self.path} is an HDF5 file, but not a gemmtrace trace")
        if (version := int(attributes["version"])) > schema.VERSION:
            raise GemmtraceError(
                f"{self.path} has format version {version}, and this gemmtrace reads up to "
                f"{schema.VERSION}: upgrade gemmtrace"
            )
        self.run = run_from_json(json.loads(self._dataset("run")[0]))
        self.symbols: list[str] = [name.decode() for name in self._dataset("symbols")[:]]
        self.labels: list[str] = [name.decode() for name in self._dataset("labels")[:]]
        modules = self._dataset("modules")[:] if "modules" in self._file else [b""]
        self.modules: list[str] = [name.decode() for name in modules]
        """The names of PyTorch modules, which `calls["module"]` indexes."""
        self.sites = self._sites()
        self.processes = self._processes()
        self.calls = self._calls()
        edges = self._table("edges", schema.STORED_EDGE)
        self.edges = schema.with_gains(edges, self._optional("edge_gains", len(edges), np.nan))
        self.probed: Array = self._optional("probed", len(self.calls), np.uint8(0)) != 0
        """For each call, whether a probe has found every edge that leaves it."""
        self.is_extract = "original_ids" in self._file
        self.original_calls = int(attributes["original_calls"]) if self.is_extract else len(self)
        self.original_ids = self.calls["id"]
        """Each call's id in the whole run, which made `original_calls` of them."""
        if self.is_extract:
            self.original_ids = self._optional("original_ids", len(self), np.int64(0))
        self.values = self._table("value_index", schema.VALUE)
        self._heap = self._dataset("value_heap")
        self._check_references()

    def _calls(self) -> Table:
        group = open_member(self._file.id, "calls")
        absent = {name for name, _ in abi.LATER_CALL_FIELDS if not has_member(group, name)}
        columns = {x: open_table(group, x, "calls/") for x in _CALL_FIELDS if x not in absent}
        shape = columns["id"].shape
        for name, column in columns.items():
            if column.shape != shape or not np.can_cast(column.dtype, schema.CALL[name]):
                raise ValueError(f"the column {name!r} has the wrong length or type")

        def read(name: str) -> Array:
            if name == "operation" and name in absent:
                found = np.array([*map(_older_operation, self.symbols), 0], schema.CALL[name])
                return found.take(read("symbol"), mode="clip")
            if name in absent:
                return np.zeros(shape, schema.CALL[name])
            with self._reading():
                stored = np.empty(shape, columns[name].dtype)
                columns[name].read(h5py.h5s.ALL, h5py.h5s.ALL, stored)
                return np.asarray(stored, schema.CALL[name])

        return Table(schema.CALL, shape[0], read)

    def _dataset(self, name: str) -> Any:
        return h5py.Dataset(open_table(self._file.id, name), readonly=True)

    def _table(self, name: str, dtype: np.dtype[np.void]) -> Array:
        dataset = self._dataset(name)
        if dataset.dtype != dtype:
            raise ValueError(f"the table {name!r} has the wrong columns")
        table: Array = dataset[:]
        return table

    def _optional(self, name: str, length: int, default: Any) -> Array:
        """A column that only some traces have."""
        if name not in self._file:
            return np.full(length, default)
        column = self._table(name, np.asarray(default).dtype)
        if len(column) != length:
            raise ValueError(f"the table {name!r} has the wrong length")
        return column

    def _processes(self) -> list[Process]:
        """What `calls["process"]` indexes. It is empty where that is not known, as in an import."""
        rows = self._dataset("processes")[:].tolist() if "processes" in self._file else []
        return [Process(host.decode(), int(pid), int(rank)) for host, pid, rank in rows]

    def _sites(self) -> list[Site]:
        frames = [
            Frame(function.decode(), file.decode(), line, module.decode(), offset, bool(own))
            for function, file, line, module, offset, own in self._dataset("frames")[:].tolist()
        ]
        sites: list[Site] = []
        rows = self._dataset("sites")[:].tolist()
        fingerprints = [""] * len(rows)
        if "fingerprints" in self._file:
            fingerprints = [text.decode() for text in self._dataset("fingerprints")[:]]
        for (site_id, _source, first, count), joined in zip(rows, fingerprints, strict=True):
            fingerprint, *inner = joined.split(" ")
            is_valid = all(map(FINGERPRINT.fullmatch, joined.split())) and all(inner)
            in_range = 0 <= first <= first + count <= len(frames)
            if not (in_range and is_valid and re.fullmatch(b"[0-9a-f]{12}", site_id)):
                raise ValueError(f"site {len(sites)} is malformed")
            stack = tuple(frames[first : first + count])
            sites.append(Site(site_id.decode(), stack, fingerprint, tuple(inner)))
        return sites

    def _check_references(self) -> None:
        calls, edges, values = self.calls, self.edges, self.values
        if not np.array_equal(calls["id"], np.arange(len(calls))):
            raise ValueError("its calls are not numbered from 0")
        if (np.diff(self.original_ids, prepend=-1, append=self.original_calls) <= 0).any():
            raise ValueError("the original ids of its calls are out of order or out of range")
        _check_range(calls, "site", 0, len(self.sites))
        if self.processes:
            _check_range(calls, "process", 0, len(self.processes))
        _check_range(calls, "label", 0, len(self.labels))
        _check_range(calls, "module", 0, len(self.modules))
        _check_range(calls, "symbol", 0, len(self.symbols))
        for name in abi.OPERANDS:
            _check_range(calls, f"{name}_value", -1, len(values))
        _check_range(edges, "target", 0, len(calls))
        _check_range(edges, "source", 0, edges["target"])
        _check_range(edges, "copied", 0, len(schema.Copied))
        _check_range(edges, "gain", 0, np.inf)
        _check_range(values, "offset", 0, len(self._heap) + 1)
        _check_range(values, "size", 0, len(self._heap) - values["offset"] + 1)
        for table in (calls, edges):
            for name in table.dtype.names or ():
                if members := h5py.check_enum_dtype(table.dtype[name]):
                    _check_range(table, name, 0, len(members))
        self._check_sizes()

    def _check_sizes(self) -> None:
        item_sizes = np.array(list(schema.ITEM_SIZES.values()), float)  # which cannot wrap around
        for name in abi.OPERANDS:
            columns = [f"{name}_{x}" for x in ("type", "stride", "value")]
            if not len(ids := np.flatnonzero(self.calls[columns[2]] >= 0)):
                continue
            held = {column: self.calls[column][ids] for column in ("batch", *columns)}
            sizes = item_sizes[held[columns[0]]] * np.where(held[columns[1]], held["batch"], 1)
            for size in operand_sizes(self.calls, name, ids):
                sizes *= size
            wrong = (sizes != self.values["size"][held[f"{name}_value"]]) | (sizes <= 0)
            if wrong.any():
                raise ValueError(f"the sizes of call {ids[wrong][0]} do not add up")


_CALL_FIELDS = tuple(name for name, _ in abi.CALL)


def _older_operation(symbol: str) -> abi.Operation:
    """The operation of a call in a trace that has no such column."""
    named = (x for x in (abi.Operation.GEMMT, abi.Operation.SYRK) if x.name.lower() in symbol)
    return next(named, abi.Operation.GEMM)


def as_matrix(operand: Operand, stored: Array) -> Array:
    """Turns (members, lines, run), as an operand is stored, into op(X): (members, rows, cols)."""
    matrix = stored if operand.by_rows else stored.transpose(0, 2, 1)
    return matrix.conj() if operand.conjugate and matrix.dtype.kind == "c" else matrix


def _check_range(table: Array | Table, column: str, low: int, high: float | Array) -> None:
    numbers = table[column]
    bad = np.flatnonzero((numbers < low) | (numbers >= high))
    if bad.size:
        raise ValueError(f"{column!r} is out of range in row {bad[0]} of its table")
