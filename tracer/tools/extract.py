"""Cuts some calls out of a trace, into one that stands alone."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from tracer.errors import GemmtraceError
from tracer.record.trace_files import check_replaceable
from tracer.selector import ancestors, parse_selector
from tracer.specs import abi
from tracer.support import files, terminal
from tracer.support.text import counted
from tracer.trace.caveats import announce
from tracer.trace.model import Run
from tracer.trace.privacy import Anonymiser, anonymise_calls, anonymous_processes
from tracer.trace.reader import Trace
from tracer.trace.schema import Array
from tracer.trace.writer import write_edges, write_trace

_Name = TypeVar("_Name", bound=Hashable)
_CAVEAT = "this is an extract"


def extract_and_tell(
    trace: Trace, select: str | None, path: Path, *, upstream: bool, anonymous: bool, note: str
) -> None:
    """`tracer extract`: it also says on stderr what the new trace holds, lacks and gives away."""
    if path == files.STDOUT:
        raise GemmtraceError("a trace cannot be written to stdout: give -o a file")
    selected = parse_selector(select).mask(trace)
    extract(trace, selected, path, upstream=upstream, anonymous=anonymous, note=note)
    if upstream and not trace.probed.all():
        terminal.say(
            "calls that feed these through other code may be missing: `replay probe "
            "--every-call` on the whole trace finds them"
        )
    if path.is_file():
        announce(path)
    terminal.say(
        "it still has any operands' values, and the names of files, functions, labels and modules"
        if anonymous
        else "any folders, host names and command line are still in it: --anonymous removes them"
    )


def extract(
    trace: Trace,
    selected: Array,
    path: Path,
    *,
    upstream: bool = False,
    anonymous: bool = False,
    note: str = "",
) -> None:
    """Writes the calls of the mask `selected`, with their values, sites and edges, to `path`.

    They are numbered from 0 again, and keep their sites' ids and their occurrences. `upstream`
    adds every call that feeds them. `note` joins what each command says of the trace.
    """
    files.check_not_input(path, trace.path)
    check_replaceable(path)
    kept = selected | ancestors(trace, selected) if upstream else selected
    if not len(ids := np.flatnonzero(kept)):
        raise GemmtraceError(f"no call of {trace.path} is selected, so there is nothing to extract")
    calls = trace.calls[ids][list(trace.calls.dtype.names or ())]
    calls["id"] = np.arange(len(ids))
    rows = _renumber_values(calls)
    values = trace.values[rows]
    values["offset"] = np.cumsum(values["size"]) - values["size"]

    run, processes = _run(trace, calls), trace.processes
    anonymiser = Anonymiser(trace) if anonymous else None
    if anonymiser:
        run, processes = anonymiser.run(run), anonymous_processes(processes)
        anonymise_calls(calls)
    sites = _renumber(calls["site"], trace.sites, anonymiser.site if anonymiser else None)
    labels = _renumber(calls["label"], trace.labels, anonymiser.text if anonymiser else None, "")
    modules = _renumber(calls["module"], trace.modules, anonymiser.text if anonymiser else None, "")
    symbols = _renumber(calls["symbol"], trace.symbols)
    with files.replacing(path) as partial:
        write_trace(
            partial,
            run=replace(run, caveats=(*run.caveats, note)) if note else run,
            symbols=symbols,
            sites=sites,
            labels=labels,
            modules=modules,
            processes=processes,
            calls=calls,
            values=values,
            heap=(value.tobytes() for value in trace.value_bytes(rows)),
            extracted=(trace.original_ids[ids], trace.original_calls),
        )
        write_edges(partial, *_edges(trace, kept))


def extract_caveats(run: Run) -> list[str]:
    """What says that a trace is an extract. Empty for a whole one."""
    return [text for text in run.caveats if text.startswith(_CAVEAT)]


def _renumber(
    column: Array,
    names: Sequence[_Name],
    change: Callable[[_Name], _Name] | None = None,
    *first: _Name,
) -> list[_Name]:
    """The names that a column uses, changed, after `first`. The column then indexes those."""
    used, inverse = np.unique(column, return_inverse=True)
    rows = {name: row for row, name in enumerate(first)}
    changed = (change(names[old]) if change else names[old] for old in used)
    column[:] = np.array([rows.setdefault(name, len(rows)) for name in changed])[inverse]
    return list(rows)


def _renumber_values(calls: Array) -> Array:
    """The rows of the value index that the calls use. Their columns then index those."""
    columns = [calls[f"{operand}_value"] for operand in abi.OPERANDS]
    rows = np.unique(np.concatenate(columns))
    rows = rows[rows >= 0]
    for column in columns:
        column[:] = np.where(column >= 0, rows.searchsorted(column), -1)
    return rows


def _run(trace: Trace, calls: Array) -> Run:
    """Unsigned, so that its command is never run. It counts only the lost values of `calls`."""
    run = trace.run
    missing = sum(
        np.count_nonzero(calls[f"{x}_used"] & (calls[f"{x}_value"] < 0)) for x in abi.OPERANDS
    )
    whole = counted(trace.original_calls, "call")
    caveat = (
        f"{_CAVEAT} with all of its run's {whole}"
        if len(calls) == trace.original_calls
        else f"{_CAVEAT}: {len(calls):,} of a run's {whole}, numbered from 0 again. The others, "
        "and any error that would come from them or go on to them, are not in it"
    )
    return replace(
        run,
        signature="",
        select=run.select if missing else "",
        lost_values=min(run.lost_values, int(missing)),
        caveats=(caveat, *(text for text in run.caveats if not text.startswith(_CAVEAT))),
    )


def _edges(trace: Trace, kept: Array) -> tuple[Array, Array | None]:
    """The edges among the kept calls; and which of those still have all that a probe found."""
    sources, targets = trace.edges["source"], trace.edges["target"]
    edges, numbers = trace.edges[kept[sources] & kept[targets]], kept.cumsum() - 1
    for end in ("source", "target"):
        edges[end] = numbers[edges[end]]
    probed = trace.probed.copy()
    probed[sources[~kept[targets]]] = False
    return edges, probed[kept] if probed[kept].any() else None
