"""Where two runs part, and how far apart their outputs are from then on."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

import h5py
import numpy as np

from tracer import schema, terminal
from tracer.abi import DType
from tracer.errors import GemmtraceError
from tracer.logs.limits import is_ordered, log_caveats
from tracer.matching import match
from tracer.metrics import Metrics, compare
from tracer.model import format_shape
from tracer.progress import track
from tracer.schema import Array
from tracer.text import counted
from tracer.trace import Trace

_ROWS_SHOWN = 12
_INPUTS = {"a": "A", "b": "B", "c": "C", "bias": "bias"}
_ARGUMENTS = {
    "shape": ("m", "n", "k", "batch", "trans_a", "trans_b", "fill"),
    "scalars": ("alpha", "beta"),
    "mode": ("compute_type", "reduced_math", "epilogue", "state"),
}


@dataclass(frozen=True)
class Parting:
    """The first difference. Ids are those of the second trace."""

    call: int
    kind: str
    """`path`, `shape`, `scalars`, `mode` or `values`."""
    text: str
    inputs_differ: bool | None = None
    """None if that cannot be told."""


@dataclass
class Difference:
    first: Parting | None = None
    paired: int = 0
    compared: int = 0
    """The paired calls whose outputs both traces hold."""
    uncompared: int = 0
    """The other calls that wrote an output, before any change of path."""
    errors: dict[int, Metrics] = field(default_factory=dict)
    """Of each output that differs, against the first trace's."""
    diverged_at: int | None = None
    counts: dict[str, tuple[int, int]] | None = None
    """Where calls cannot be paired: each shape that the runs have unequal numbers of."""
    notes: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return {
            "first": self.first and asdict(self.first),
            "paired": self.paired,
            "compared": self.compared,
            "uncompared": self.uncompared,
            "diverged_at": self.diverged_at,
            "calls": [{"id": call, "error": e.to_json()} for call, e in self.errors.items()],
            "counts": self.counts,
            "notes": self.notes,
        }


def diff(a: Trace, b: Trace) -> Difference:
    """How `b` differs from `a`."""
    if a.is_partial != b.is_partial:
        part, whole = (a, b) if a.is_partial else (b, a)
        raise GemmtraceError(
            f"{part.path} is an extract, and {whole.path} has a whole run: take the same calls "
            "from it with `tracer extract`, and compare the extracts"
        )
    notes = [note for trace in (a, b) for note in _lacks(trace)]
    if bool(a.run.imported_from) != bool(b.run.imported_from):
        why = "a log has no call sites to pair with a recording's"
        return Difference(counts=_unequal_counts(a, b), notes=[why, *notes])
    if not (is_ordered(a.run) and is_ordered(b.run)):
        return Difference(counts=_unequal_counts(a, b), notes=notes)

    matching = match(b, a)
    ids = np.flatnonzero(matching.partners >= 0)
    pairs = _Pairs(a, b, matching.partners[ids], ids)
    held, changed = pairs.values("d")
    writes = np.count_nonzero(b.calls["d_used"][: matching.diverged_at])
    found = Difference(
        None,
        len(ids),
        int(held.sum()),
        int(writes - held.sum()),
        {},
        matching.diverged_at,
        notes=notes,
    )
    for row in track(np.flatnonzero(changed), int(changed.sum()), "comparing outputs"):
        found.errors[int(ids[row])] = pairs.error(int(row), "d")
    found.first = pairs.first_difference()
    if len(unsure := np.flatnonzero(matching.unsure)):
        notes.append(
            f"{counted(len(unsure), 'call')} from threads or processes that share a site could "
            "not be paired by their inputs"
        )
        stray = _first_stray(a, b, unsure)
        if stray and (found.first is None or stray.call < found.first.call):
            found.first = stray
    if (at := matching.diverged_at) is not None:
        if found.first is None or at <= found.first.call:
            found.first = Parting(at, _divergence(a, b, at), matching.difference)
        else:
            notes.insert(0, f"later, {matching.difference}")
    if found.first and found.compared and found.uncompared:
        notes.append("the runs may have parted earlier, at a call whose values were not compared")
    if found.first and any(map(_is_threaded, (a, b))):
        notes.append("several threads made calls, in an order that may vary between equal runs")
    return found


def describe(found: Difference, a: Trace, b: Trace) -> list[str]:
    lines = [f"{name}: {t.path}, {counted(len(t), 'call')}" for name, t in (("A", a), ("B", b))]
    lines.append("")
    if found.counts is not None:
        lines += _count_table(found.counts)
    elif found.first:
        lines.append(f"The runs part at call {found.first.call}, in {found.first.kind}:")
        lines.append(f"  {found.first.text}.")
        if found.diverged_at is not None:
            lines.append(f"{counted(len(b) - found.paired, 'call')} of B could not be paired.")
    else:
        lines.append(f"No difference in the path, shapes or scalars of {counted(len(b), 'call')}.")
    if found.errors:
        lines += ["", *_growth(found, b)]
    elif found.compared:
        lines.append(f"Outputs compared: {found.compared:,}, all equal bit for bit.")
    elif found.uncompared:
        lines.append("No values were compared.")
    if found.compared and found.uncompared:
        lines.append(f"Outputs NOT compared: {found.uncompared:,}. They may differ.")
    return lines + [""] * bool(found.notes) + [f"Note: {note}." for note in found.notes]


@dataclass(frozen=True)
class _Pairs:
    """Calls that correspond. A `row` indexes both lists of ids."""

    a: Trace
    b: Trace
    in_a: Array
    in_b: Array

    def column(self, name: str) -> tuple[Array, Array]:
        return self.a.calls[name][self.in_a], self.b.calls[name][self.in_b]

    def unequal(self, name: str) -> Array:
        old, new = self.column(name)
        different: Array = (old != new) & ~(np.isnan(old) | np.isnan(new))  # NaN is "unknown"
        return different

    def values(self, operand: str) -> tuple[Array, Array]:
        """For each pair, whether both traces hold the operand, and whether its bytes differ."""
        old, new = self.column(f"{operand}_value")
        held = (old >= 0) & (new >= 0)
        changed = np.zeros_like(held)
        for half in ("hash_high", "hash_low"):
            changed[held] |= self.a.values[half][old[held]] != self.b.values[half][new[held]]
        return held, changed

    def error(self, row: int, operand: str) -> Metrics:
        old, new = (
            trace.matrix(getattr(trace.call(ids[row]), operand))
            for trace, ids in ((self.a, self.in_a), (self.b, self.in_b))
        )
        return compare(new, old)

    def first_difference(self) -> Parting | None:
        unequal = {name: self.unequal(name) for names in _ARGUMENTS.values() for name in names}
        values = {x: self.values(x) for x in (*_INPUTS, "d")}
        differs = np.any([*unequal.values(), *(changed for _, changed in values.values())], axis=0)
        if not differs.any():
            return None
        row = int(differs.argmax())
        call = self.b.call(self.in_b[row])
        read = [x for x, name in _INPUTS.items() if name in call.inputs]
        changed = [x for x in read if values[x][1][row]]
        inputs_differ = bool(changed) if changed or all(values[x][0][row] for x in read) else None
        inputs = ", ".join(f"operand {_INPUTS[x]} {_by(self.error(row, x))}" for x in changed)
        cause = {
            True: f"its inputs already differed ({inputs})",
            False: "its inputs are equal bit for bit",
            None: "whether its inputs already differed is not known",
        }[inputs_differ]
        where = f"{call.shape} at {call.site.source}"
        for kind, names in _ARGUMENTS.items():
            if changes := [self._change(row, name) for name in names if unequal[name][row]]:
                text = f"{where}: {', '.join(changes)}; {cause}"
                return Parting(call.id, kind, text, inputs_differ)
        if values["d"][1][row]:
            cause = f"its output differs {_by(self.error(row, 'd'))}; {cause}"
        return Parting(call.id, "values", f"{where}: {cause}", inputs_differ)

    def _change(self, row: int, name: str) -> str:
        members = h5py.check_enum_dtype(schema.CALL[name]) or {}
        names = {code: member for member, code in members.items()}
        old, new = (column[row].item() for column in self.column(name))
        old, new = (names.get(x, x if x.imag else x.real) for x in (old, new))
        return f"{name} was {old} and is now {new}"


def _first_stray(a: Trace, b: Trace, ids: Array) -> Parting | None:
    """Of some calls of `b` that have no partner, the first whose output no call of `a` made."""
    known = a.calls["d_value"][a.calls["d_used"] != 0]
    ids = ids[b.calls["d_value"][ids] >= 0]
    if (known < 0).any():
        return None
    strays = ids[
        ~np.isin(b.values["hash_low"][b.calls["d_value"][ids]], a.values["hash_low"][known])
    ]
    if not len(strays):
        return None
    call = b.call(strays[0])
    more = f", nor those of {counted(len(strays) - 1, 'later one')}" * (len(strays) > 1)
    text = f"{call.shape} at {call.site.source}: no call of the first run gave this output{more}"
    return Parting(call.id, "values", text)


def _by(error: Metrics) -> str:
    return "in NaN, Inf or size" if error.failed else f"by {error.rel_fro:.1e}"


def _divergence(a: Trace, b: Trace, at: int) -> str:
    """Whether the same code made a call of another shape, or other code ran."""
    if at >= min(len(a), len(b)):
        return "path"
    old, new = a.call(at), b.call(at)
    # The site of a logged call changes with its shape.
    same_code = old.symbol == new.symbol if a.run.imported_from else old.site.id == new.site.id
    reshaped = (old.shape, old.a.dtype, old.d.dtype) != (new.shape, new.a.dtype, new.d.dtype)
    return "shape" if same_code and reshaped else "path"


def _lacks(trace: Trace) -> list[str]:
    run = trace.run
    lacks = log_caveats(run)
    if not lacks:
        if run.capture == "meta":
            lacks.append("it holds no values; to compare them, record with --capture full")
        elif run.capture == "outputs":
            lacks.append("it holds no inputs; to compare them, record with --capture full")
        if run.select and run.capture != "meta":
            lacks.append(f"it holds values only for the calls of --select {run.select!r}")
        lacks += run.caveats
        if run.lost_values:
            lacks.append(f"{counted(run.lost_values, 'operand')} went unstored, and uncompared")
        if run.lost_calls:
            lacks.append(f"{counted(run.lost_calls, 'call')} could not be recorded")
    return [f"{trace.path}: {text}" for text in lacks]


def _is_threaded(trace: Trace) -> bool:
    processes = trace.calls["process"].astype(np.int64)
    return len(np.unique(processes << 32 | trace.calls["thread"])) > len(np.unique(processes))


def _unequal_counts(a: Trace, b: Trace) -> dict[str, tuple[int, int]]:
    def census(trace: Trace) -> Counter[str]:
        rows = Counter(trace.calls[["row_major", "a_type", "m", "n", "k", "batch"]].tolist())
        found: Counter[str] = Counter()
        for (row_major, dtype, m, n, k, batch), count in rows.items():
            shape = format_shape(n, m, k, batch) if row_major else format_shape(m, n, k, batch)
            found[f"{DType(dtype).name.lower()} {shape}"] += count
        return found

    old, new = census(a), census(b)
    unequal = [shape for shape in old | new if old[shape] != new[shape]]
    unequal.sort(key=lambda shape: -abs(old[shape] - new[shape]))
    return {shape: (old[shape], new[shape]) for shape in unequal}


def _count_table(counts: dict[str, tuple[int, int]]) -> list[str]:
    head = "The calls cannot be paired, so only the number of each shape is compared"
    if not counts:
        return [f"{head}: all are equal."]
    rows = [(shape, f"{old:,}", f"{new:,}") for shape, (old, new) in counts.items()]
    lines = terminal.table(("column-major m×n×k", ">in A", ">in B"), rows[:_ROWS_SHOWN])
    rest = len(rows) - _ROWS_SHOWN
    return [f"{head}:", *lines] + [f"… and {counted(rest, 'more shape')}"] * (rest > 0)


def _growth(found: Difference, b: Trace) -> list[str]:
    """The first output that differs, and then the worst of each stretch of the run."""
    first, *later = found.errors
    stretches = np.array_split(later, min(len(later), _ROWS_SHOWN - 1)) if later else []
    rows = []
    for ids in ([first], *(stretch.tolist() for stretch in stretches)):
        call = b.call(max(ids, key=lambda call_id: found.errors[call_id].rel_fro))
        error = found.errors[call.id]
        figures = (f"{error.rel_fro:.1e}", f"{error.max_abs:.1e}")
        span = f"{ids[0]}..{ids[-1]}" if len(ids) > 1 else str(call.id)
        rows.append(
            (span, str(call.id), *(("NaN/Inf", "") if error.failed else figures), call.site.source)
        )
    return [
        f"Outputs that differ: {len(found.errors):,} of {found.compared:,} compared.",
        *terminal.table(("calls", ">worst", ">relative", ">largest entry", "source"), rows),
    ]
