"""The spool: the folder that the interposer appends to, and how it becomes a trace."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tracer.record.debuginfo import with_source_lines
from tracer.record.streams import CUT_OFF, NOTE, OVERWRITTEN, SKETCH, TIMING, Streams
from tracer.specs import abi
from tracer.specs.abi import Capture
from tracer.specs.entry_points import ENTRY_POINTS
from tracer.trace import schema
from tracer.trace.model import Run, Site
from tracer.trace.schema import Array
from tracer.trace.writer import write_trace

DEFAULT_MAX_SIZE = 4 << 30
SYMBOLS = tuple(entry.symbol for entry in ENTRY_POINTS)
"""What the calls in a spool of this build index."""
_COLUMN_BYTES = 64
_NOTES = schema.record_dtype((*abi.NOTE, *(x for x in abi.SKETCH if x[0] != "call")))


@dataclass(frozen=True)
class Spool:
    folder: Path

    def default_max_size(self) -> int:
        """The spool and the trace are on the disk together for a moment."""
        return min(DEFAULT_MAX_SIZE, shutil.disk_usage(self.folder).free // 3)

    def environment(self, capture: Capture, max_size: int | None = None) -> dict[str, str]:
        """What makes the interposer record here. All processes share `max_size` bytes of values."""
        if max_size is None:
            max_size = self.default_max_size()
        return {
            "GEMMTRACE_SPOOL": str(self.folder.absolute()),
            "GEMMTRACE_CAPTURE": str(capture.value),
            "GEMMTRACE_LIMIT": str(max_size),
        }

    def processes(self) -> list[Streams]:
        """By rank, then each before its children, and those in the order they were started."""
        return sorted(map(Streams, self.folder.rglob("*.calls")), key=lambda each: each.order)

    def assemble(self, path: Path, run: Run, symbols: tuple[str, ...] = SYMBOLS) -> Array:
        """Writes a trace with no edges. Returns the executor's note on each of its calls.

        A note's `call` is -1 if there is none. It has the fields of any sketch too.
        Raises ValueError if the spool is damaged.
        """
        processes = self.processes()
        # Calls are counted first: a process that outlives the program goes on appending.
        counts = [process.count("calls", schema.CALL) for process in processes]
        stored = [process.values() for process in processes]
        index, rows, kept = _merge_values([values for values, _ in stored])
        calls, notes = np.empty(sum(counts), schema.CALL), np.zeros(sum(counts), _NOTES)
        notes["call"] = -1
        sites: dict[str, Site] = {}
        site_rows: dict[str, int] = {}
        label_rows, module_rows = {"": 0}, {"": 0}
        shifts, end, missing, overwritten = _clock_shifts(processes), 0, 0, 0
        for number, (process, count) in enumerate(zip(processes, counts, strict=True)):
            part = slice(end, end := end + count)
            own, own_sites = calls[part], process.sites()
            _read_calls(process, own, notes[part])
            own["process"] = number
            own["start_ns"] += shifts[process.process.host]
            sites = {site.id: site for site in own_sites.values()} | sites
            own["site"] = _renumber(
                site_rows, {at: s.id for at, s in own_sites.items()}, own["site"]
            )
            texts = process.labels()  # the names of modules are in the same stream
            for column, known in (("label", label_rows), ("module", module_rows)):
                used_texts = {
                    at: texts[at] for at in np.unique(own[column]).tolist() if at in texts
                }
                own[column] = _renumber(known, used_texts, own[column]).clip(min=0)
            for name in abi.OPERANDS:
                # -1 picks the -1 at the end.
                numbers = own[f"{name}_value"].clip(-1, len(stored[number][1]) - 1)
                found = np.append(stored[number][1], -1)[numbers]
                missing += int(np.count_nonzero(found == CUT_OFF))
                overwritten += int(np.count_nonzero(found == OVERWRITTEN))
                own[f"{name}_value"] = np.append(rows[number], -1)[found.clip(min=-1)]
        order = np.argsort(calls["start_ns"], kind="stable")
        order = order[(calls["site"] >= 0)[order]]
        calls = _take(calls, order)
        calls["id"] = np.arange(len(calls))
        used, calls["symbol"] = np.unique(calls["symbol"], return_inverse=True)
        if len(used) and not 0 <= used[0] <= used[-1] < len(symbols):
            raise ValueError("a call names no known function")
        run = replace(
            run,
            lost_calls=sum(process.header("calls")[1] for process in processes),
            lost_values=overwritten + sum(process.header("values")[1] for process in processes),
        )
        if missing or len(calls) < end or any(process.cut_short for process in processes):
            cut = "the spool was cut short, so some calls or values are missing"
            run = replace(run, caveats=(*run.caveats, cut))
        if not run.wall_ns and len(calls):
            ends = calls["start_ns"] + calls["duration_ns"].clip(min=0)
            run = replace(run, wall_ns=int(ends.max() - calls["start_ns"][0]))
        write_trace(
            path,
            run=run,
            symbols=[symbols[entry] for entry in used],
            sites=with_source_lines([sites[site_id] for site_id in site_rows]),
            labels=list(label_rows),
            modules=list(module_rows),
            processes=[each.process for each in processes],
            calls=calls,
            values=index,
            heap=(piece for p, some in zip(processes, kept, strict=True) for piece in p.heap(some)),
        )
        return notes[order]


def _read_calls(process: Streams, calls: Array, notes: Array) -> None:
    """Fills in the process's first calls, with their device times, and the notes on them."""
    process.read_into("calls", calls)
    tables = map(process.read, ("timings", "notes", "sketches"), (TIMING, NOTE, SKETCH))
    timings, said, sketches = (x[(x["call"] >= 0) & (x["call"] < len(calls))] for x in tables)
    calls["duration_ns"][timings["call"]] = timings["duration_ns"]
    for table, fields in ((said, abi.NOTE), (sketches, abi.SKETCH)):
        for name, _ in fields:
            notes[name][table["call"]] = table[name]
    counted = sketches[sketches["guarded_on_gpu"] >= 0]
    notes["guarded"][counted["call"]] = counted["guarded_on_gpu"]


def _clock_shifts(processes: list[Streams]) -> dict[str, int]:
    """What turns each host's monotonic clock into the first host's, by way of the time of day.

    A host has one shift, so a step in its time of day cannot reorder its calls.
    """
    offsets: dict[str, int] = {}
    for each in processes:
        offsets[each.process.host] = offsets.get(each.process.host) or each.clock_offset_ns
    base = next(filter(None, offsets.values()), 0)
    return {host: offset and offset - base for host, offset in offsets.items()}


def _take(calls: Array, order: Array) -> Array:
    """`calls[order]` in place, a few columns at a time, as a second table could be gigabytes."""
    if not np.array_equal(order, np.arange(len(calls))):
        raw = calls.view("u1").reshape(len(calls), calls.itemsize)
        for at in range(0, calls.itemsize, _COLUMN_BYTES):
            raw[: len(order), at : at + _COLUMN_BYTES] = raw[order, at : at + _COLUMN_BYTES]
    return calls[: len(order)]


def _renumber(rows: dict[str, int], names: dict[int, str], starts: Array) -> Array:
    """Gives new names the next rows, and returns the row of the name at each of `starts`, or -1."""
    found = np.array([*(rows.setdefault(name, len(rows)) for name in names.values()), -1], np.int32)
    known = np.array([*names, np.iinfo(np.int64).max])
    at = np.searchsorted(known, starts)
    return np.where(known[at] == starts, found[at], -1)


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
