"""What `tracer show` says of a trace, as text and as JSON."""

import math
import shlex
from typing import Any

import numpy as np

from tracer.errors import GemmtraceError
from tracer.selector import parse_selector
from tracer.specs.abi import OPERANDS, DType, Op, Operation, Side, State
from tracer.support import files, terminal
from tracer.support.child import describe_status
from tracer.support.command_result import CommandResult, Outputs
from tracer.support.text import counted
from tracer.tools.time_share import time_share
from tracer.trace.caveats import caveats, note_lines
from tracer.trace.flops import call_flops
from tracer.trace.model import RECORDER_STOPPED, UNKNOWN_MODULE
from tracer.trace.naming import shapes, site_names
from tracer.trace.reader import Trace
from tracer.trace.schema import Array
from tracer.trace.table import Table

_SHORT_NS = 2000
_SEPARATORS = {"label": "/", "module": "."}


def show(
    trace: Trace,
    select: str | None,
    depth: int | None,
    most: int,
    outputs: Outputs = (),
    by: str = "site",
) -> CommandResult:
    """The function of `tracer show`. Its result can be read while the trace is open."""
    selected = parse_selector(select).mask(trace)
    if by == "module" and not any(trace.modules):
        raise GemmtraceError(f"no call of {trace.path} has a PyTorch module's name")
    files.check_outputs(outputs, *trace.own_files())
    return CommandResult(
        lambda every_row: describe(trace, selected, None if every_row else most, depth, by),
        lambda: to_json(trace, selected, depth),
    )


def describe(
    trace: Trace, selected: Array, most: int | None, depth: int | None = None, by: str = "site"
) -> list[str]:
    """The run, then the `most` costly sites and labels among the selected calls, or modules.

    Labels and modules are grouped by their first `depth` names, or by all of them.
    """
    calls, run = trace.calls if selected.all() else trace.calls[selected], trace.run
    status = f", {describe_status(run.exit_status)}" if run.exit_status else ""
    lines = [f"{trace.path}: {shlex.join(run.command.argv)} (capture {run.capture}{status})"]
    if len(calls) and run.imported_from:
        lines += _logged_site_table(trace, calls, most)
    elif len(calls) and by == "module":
        lines += [_totals(trace, calls), *_name_table(trace, calls, "module", most, depth)]
    elif len(calls):
        lines += [_totals(trace, calls), "", *_site_table(trace, calls, most)]
        lines += _name_table(trace, calls, "label", most, depth)
        modules = {trace.modules[row] for row in np.unique(calls["module"])} - {"", UNKNOWN_MODULE}
        if modules:
            lines += ["", f"--by module lists {counted(len(modules), 'PyTorch module')}."]
    elif len(trace):
        lines.append(f"None of its {counted(len(trace), 'call')} is selected.")
    notes = caveats(trace)
    untimed = np.count_nonzero((calls["duration_ns"] < 0) & (calls["d_used"] != 0))
    if untimed and not run.imported_from:
        notes.append(f"{counted(untimed, 'GPU call')} could not be timed")
    notes += _start_up_notes(trace, calls)
    if len(calls) >= 1000 and 0 < calls["duration_ns"].mean() < _SHORT_NS:
        notes.append(
            "these calls are so short that reading the clock distorts their times and shares"
        )
    return lines + note_lines(notes)


def _start_up_notes(trace: Trace, calls: Table) -> list[str]:
    """Names a first call that is far slower than later ones like it, and distorts the shares."""
    times = calls["duration_ns"]
    if not len(calls) or times[slowest := int(times.argmax())] < times.clip(min=0).sum() / 10:
        return []
    same = [calls[x] == calls[x][slowest] for x in ("site", "m", "n", "k", "batch")]
    alike = np.flatnonzero(np.all(same, axis=0))
    if alike[0] != slowest or len(alike) < 2:
        return []
    usual = np.median(times[alike[1:]])
    if times[slowest] < 20 * max(1, usual):
        return []
    return [
        f"call {calls['id'][slowest]} ({trace.sites[calls['site'][slowest]].source}) took "
        f"{terminal.duration(times[slowest])}, and later ones like it "
        f"{terminal.duration(usual)}: its share is mostly start-up"
    ]


def to_json(trace: Trace, selected: Array, depth: int | None = None) -> dict[str, Any]:
    calls = trace.calls[selected]
    numbers = ("process", "occurrence", "m", "n", "k", "batch", "status", "thread", "stream")
    columns: dict[str, list[Any]] = {
        "id": calls["id"].tolist(),
        "original_id": trace.original_ids[selected].tolist(),
        "site": calls.named("site", [site.id for site in trace.sites]),
        "label": calls.named("label", trace.labels),
        "module": calls.named("module", trace.modules),
        "symbol": calls.named("symbol", trace.symbols),
        "operation": calls.named("operation", [each.name.lower() for each in Operation]),
        "side": calls.named("side", [each.name.lower() for each in Side]),
        **{name: calls[name].tolist() for name in numbers},
        "dtype": calls.named("a_type", [dtype.name.lower() for dtype in DType]),
        "state": calls.named("state", [state.name.lower() for state in State]),
        **{name: calls.named(name, [op.name for op in Op]) for name in ("trans_a", "trans_b")},
        **{name: [*map(_scalar, calls[name].tolist())] for name in ("alpha", "beta")},
        **{f"{x}_address": calls[f"{x}_address"].tolist() for x in OPERANDS},
        "flops": [*map(int, call_flops(calls).tolist())],
        "duration_ns": [time if time >= 0 else None for time in calls["duration_ns"].tolist()],
    }
    if trace.run.imported_from:
        columns |= {name: [None] * len(calls) for name in ("status", "thread", "stream")}
    counts, times, flops = _by_site(trace, calls)
    knows_run_time = not (
        trace.run.imported_from or trace.is_partial or RECORDER_STOPPED in trace.run.caveats
    )
    return {
        "command": trace.run.command.argv,
        "exit_status": None if trace.run.imported_from else trace.run.exit_status,
        "capture": trace.run.capture,
        "select": trace.run.select or None,
        "gemm_share": time_share(trace, calls) if knows_run_time else None,
        "extract": trace.is_extract,
        "original_calls": trace.original_calls,
        "notes": caveats(trace),
        "blind_spots": trace.run.blind_spots,
        "calls": [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ],
        "sites": [
            {
                "id": site.id,
                "source": site.source,
                "calls": int(count),
                "flops": int(work),
                "duration_ns": None if trace.run.imported_from else int(time),
                "stack": [str(frame) for frame in site.frames],
            }
            for site, count, time, work in zip(trace.sites, counts, times, flops, strict=True)
            if count
        ],
        **{
            f"{key}s": [
                {key: name, "calls": count, "duration_ns": time}
                for name, count, time in _by_name(trace, calls, key, depth)
            ]
            for key in _SEPARATORS
        },
    }


def _scalar(value: complex) -> float | list[float] | None:
    if not (math.isfinite(value.real) and math.isfinite(value.imag)):
        return None
    return [value.real, value.imag] if value.imag else value.real


def _by_site(trace: Trace, calls: Table) -> tuple[Array, Array, Array]:
    """Each site's number of calls, their time and their flops."""
    sites = len(trace.sites)
    times = np.bincount(calls["site"], calls["duration_ns"].clip(min=0), sites)
    flops = np.bincount(calls["site"], call_flops(calls), sites)
    return np.bincount(calls["site"], minlength=sites), times, flops


def _by_name(
    trace: Trace, calls: Table, key: str, depth: int | None, most: int | None = None
) -> list[tuple[str, int, int]]:
    """The `most` costly labels or modules, cut to `depth` names, with their calls and times."""
    names, rows = trace.labels if key == "label" else trace.modules, calls[key]
    if depth:
        groups: dict[str, int] = {}
        cut = (_SEPARATORS[key].join(name.split(_SEPARATORS[key])[:depth]) for name in names)
        rows = np.array([groups.setdefault(name, len(groups)) for name in cut], int)[rows]
        names = list(groups)
    counts, times = np.bincount(rows), np.bincount(rows, calls["duration_ns"].clip(min=0))
    ranked = np.argsort(-times, kind="stable")
    return [(names[i], int(counts[i]), int(times[i])) for i in ranked[counts[ranked] > 0][:most]]


def _name_table(
    trace: Trace, calls: Table, key: str, most: int | None, depth: int | None
) -> list[str]:
    """After a blank line. There is none for labels if no call has one."""
    found = _by_name(trace, calls, key, depth, most)
    if key == "label" and not any(label for label, _, _ in found):
        return []
    total = max(1, trace.calls["duration_ns"].clip(min=0).sum())
    rows = [
        (f"{count:,}", terminal.duration(time), terminal.percent(time / total), label or "(none)")
        for label, count, time in found
    ]
    lines = ["", *terminal.table((">calls", ">time", ">share", key), rows)]
    if rest := len(calls) - sum(count for _, count, _ in found):
        lines.append(
            f"… and {counted(rest, 'call')} with other {key}s (--all shows them, --depth groups "
            "them)"
        )
    return lines


def _count_text(calls: Table) -> str:
    """As in "12 GEMM calls at 3 sites in 2 processes"."""
    sites, processes = np.count_nonzero(np.bincount(calls["site"])), np.unique(calls["process"])
    text = f"{counted(len(calls), 'GEMM call')} at {counted(sites, 'site')}"
    return f"{text} in {len(processes)} processes" if len(processes) > 1 else text


def _totals(trace: Trace, calls: Table) -> str:
    whose = "an average rank's" if len({each.rank for each in trace.processes}) > 1 else "the"
    took = f"{_count_text(calls)} took {terminal.duration(calls['duration_ns'].clip(min=0).sum())}"
    if trace.is_partial:  # the tracer's time in the other calls is not known
        return f"{took}. Shares are of this extract, and not of the run."
    if RECORDER_STOPPED in trace.run.caveats:
        return f"{took}. How long the run took is not known."
    share = terminal.percent(time_share(trace, calls))
    share = share.replace("<", "under ") if share.startswith("<") else f"about {share}"
    return f"{took}: {share} of {whose} run, without the tracer's own time."


def _site_table(trace: Trace, calls: Table, most: int | None) -> list[str]:
    counts, times, flops = _by_site(trace, calls)
    total = max(1, trace.calls["duration_ns"].clip(min=0).sum())
    ranked = [site for site in np.argsort(-times, kind="stable") if counts[site]]
    labels = site_names(trace.sites, functions=True)
    rows = []
    for site in ranked[:most]:
        mine = calls[calls["site"] == site]
        types = "/".join(DType(code).name.lower() for code in np.unique(mine["a_type"]))
        time, share = terminal.duration(times[site]), terminal.percent(times[site] / total)
        rows.append(
            (
                trace.sites[site].id,
                f"{counts[site]:,}",
                time,
                share,
                _flops_cell(flops[site]),
                types,
                shapes(mine),
                labels[site],
            )
        )
    heads = ("site", ">calls", ">time", ">share", ">flops", "type", "m×n×k", "source")
    lines = terminal.table(heads, rows)
    if rest := ranked[len(rows) :]:
        share = terminal.percent(times[rest].sum() / total)
        lines.append(
            f"… and {counted(len(rest), 'more site')} with {share} of the time (--all shows them)"
        )
    return lines


def _flops_cell(flops: float) -> str:
    return terminal.flops_text(flops).removesuffix("flop").rstrip()


def _logged_site_table(trace: Trace, calls: Table, most: int | None) -> list[str]:
    """A log has no times, so this gives the totals and the `most` sites with most flops."""
    sites, firsts, counts = np.unique(calls["site"], return_index=True, return_counts=True)
    work = np.bincount(calls["site"], call_flops(calls))[sites]
    rows = []
    for index in np.lexsort((-counts, -work))[:most]:
        row = calls[firsts[index]]
        call = trace.call(row["id"])
        ops = Op(row["trans_a"]).name + Op(row["trans_b"]).name
        ops = ops[: 1 if call.side or call.symmetric else 2]  # the other is no argument
        source = call.site.source + (" (invalid)" if call.state == State.INVALID else "")
        about = (call.a.dtype.name.lower(), ops, call.shape, call.symbol, source)
        rows.append((call.site.id, f"{counts[index]:,}", _flops_cell(work[index]), *about))
    heads = ("site", ">calls", ">flops", "type", "op", "m×n×k", "function", "source")
    lines = [f"{_count_text(calls)}, by falling flops.", "", *terminal.table(heads, rows)]
    if rest := len(sites) - len(rows):
        lines.append(f"… and {counted(rest, 'more site')} (--all shows them)")
    return lines
