"""Where two runs first differ, and how far apart their outputs are from then on."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from tracer.compare.matching import match
from tracer.errors import GemmtraceError
from tracer.specs.abi import DType
from tracer.support.progress import track
from tracer.support.text import counted
from tracer.tools.diff.pairs import FirstDifference, Pairs
from tracer.trace.grouping import number_rows
from tracer.trace.log_limits import is_ordered, log_caveats
from tracer.trace.metrics import Metrics
from tracer.trace.model import format_shape
from tracer.trace.reader import Trace
from tracer.trace.schema import Array


@dataclass
class Difference:
    first: FirstDifference | None = None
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
    notes = [note for trace in (a, b) for note in _limits(trace)]
    if bool(a.run.imported_from) != bool(b.run.imported_from):
        why = "a log has no call sites to pair with a recording's"
        return Difference(counts=_unequal_counts(a, b), notes=[why, *notes])
    if not (is_ordered(a.run) and is_ordered(b.run)):
        return Difference(counts=_unequal_counts(a, b), notes=notes)

    matching = match(b, a)
    ids = np.flatnonzero(matching.partners >= 0)
    pairs = Pairs(a, b, matching.partners[ids], ids)
    held, changed = pairs.values("d")
    writes = np.count_nonzero(b.calls["d_used"][: matching.diverged_at])
    found = Difference(
        paired=len(ids),
        compared=int(held.sum()),
        uncompared=int(writes - held.sum()),
        diverged_at=matching.diverged_at,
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
        new_output = _first_new_output(a, b, unsure)
        if new_output and (found.first is None or new_output.call < found.first.call):
            found.first = new_output
    if (at := matching.diverged_at) is not None:
        if found.first is None or at <= found.first.call:
            found.first = FirstDifference(at, _divergence(a, b, at), matching.difference)
        else:
            notes.insert(0, f"later, {matching.difference}")
    if found.first and found.compared and found.uncompared:
        notes.append("the runs may differ earlier, at a call whose values were not compared")
    if found.first and any(map(_is_threaded, (a, b))):
        notes.append("several threads made calls, in an order that may vary between equal runs")
    return found


def _first_new_output(a: Trace, b: Trace, ids: Array) -> FirstDifference | None:
    """Of some calls of `b` that have no partner, the first whose output no call of `a` made."""
    known = a.calls["d_value"][a.calls["d_used"] != 0]
    ids = ids[b.calls["d_value"][ids] >= 0]
    if (known < 0).any():
        return None
    new = ids[~np.isin(b.values["hash_low"][b.calls["d_value"][ids]], a.values["hash_low"][known])]
    if not len(new):
        return None
    call = b.call(new[0])
    more = f", nor those of {counted(len(new) - 1, 'later one')}" if len(new) > 1 else ""
    text = f"{call.shape} at {call.site.source}: no call of the first run gave this output{more}"
    return FirstDifference(call.id, "values", text)


def _divergence(a: Trace, b: Trace, at: int) -> str:
    """Whether the same code made a call of another shape, or other code ran."""
    if at >= min(len(a), len(b)):
        return "path"
    old, new = a.call(at), b.call(at)
    # The site of a logged call changes with its shape.
    same_code = old.symbol == new.symbol if a.run.imported_from else old.site.id == new.site.id
    was, now = ((x.shape, x.side, x.a.dtype, x.d.dtype) for x in (old, new))
    return "shape" if same_code and was != now else "path"


def _limits(trace: Trace) -> list[str]:
    run = trace.run
    limits = log_caveats(run)
    if not limits:
        if run.capture == "meta":
            limits.append("it holds no values; to compare them, record with --capture full")
        elif run.capture == "outputs":
            limits.append("it holds no inputs; to compare them, record with --capture full")
        if run.select and run.capture != "meta":
            limits.append(f"it holds values only for the calls of --select {run.select!r}")
        limits += run.caveats
        if run.lost_values:
            limits.append(f"{counted(run.lost_values, 'operand')} could not be stored or compared")
        if run.lost_calls:
            limits.append(f"{counted(run.lost_calls, 'call')} could not be recorded")
    return [f"{trace.path}: {text}" for text in limits]


def _is_threaded(trace: Trace) -> bool:
    processes = trace.calls["process"]
    threads = number_rows(processes, trace.calls["thread"])
    return len(np.unique(threads)) > len(np.unique(processes))


def _unequal_counts(a: Trace, b: Trace) -> dict[str, tuple[int, int]]:
    def count_shapes(trace: Trace) -> Counter[str]:
        columns = ["row_major", "a_type", "m", "n", "k", "batch", "operation"]
        rows = Counter(trace.calls[columns].tolist())
        found: Counter[str] = Counter()
        for (row_major, dtype, m, n, *rest), count in rows.items():
            shape = format_shape(n, m, *rest) if row_major else format_shape(m, n, *rest)
            found[f"{DType(dtype).name.lower()} {shape}"] += count
        return found

    old, new = count_shapes(a), count_shapes(b)
    unequal = [shape for shape in old | new if old[shape] != new[shape]]
    unequal.sort(key=lambda shape: -abs(old[shape] - new[shape]))
    return {shape: (old[shape], new[shape]) for shape in unequal}
