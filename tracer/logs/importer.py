"""Makes a metadata trace of the logs of one run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import xxhash

from tracer.errors import GemmtraceError
from tracer.graph.edges import infer_edges
from tracer.logs.gemm import Gemm
from tracer.logs.lines import STDIN
from tracer.logs.model import Layer, Source
from tracer.logs.reader import Entry, Reader, check_total
from tracer.record.trace_files import check_regular, check_replaceable, new_trace_path
from tracer.specs.abi import OPERANDS
from tracer.support import files, terminal
from tracer.support.text import counted
from tracer.trace import schema
from tracer.trace.log_limits import origin
from tracer.trace.model import Command, Frame, Run, Site
from tracer.trace.reader import Trace
from tracer.trace.schema import Array
from tracer.trace.writer import write_edges, write_trace

_NO_GEMM = (
    "no rocBLAS GEMM found, and none of hipBLASLt or TunableOp. Run the program with "
    "ROCBLAS_LAYER=1 HIPBLASLT_LOG_MASK=2 and keep its output"
)


def trace_from_logs(logs: Sequence[Path], output: Path | None) -> Path:
    """Imports into `output`, or a new file in ./traces. Says on stderr which lines gave nothing."""
    if output:
        check_regular(output)
    output = output or new_trace_path(logs[0].name.strip("-") or "stdin")
    terminal.say("\n".join(import_logs(logs, output)))
    return output


def import_logs(logs: Sequence[Path], output: Path) -> list[str]:
    """Writes the trace. Returns what the user should hear of the logs' lines."""
    files.check_not_input(output, *logs)
    check_replaceable(output)
    reader = Reader()
    for index, path in enumerate(logs):
        if path.resolve() in (other.resolve() for other in logs[:index]):
            raise GemmtraceError(f"{path} is named twice, which would count its calls twice")
        reader.read(path)
    if not reader.entries:
        headline = "no GEMM line could be read" if reader.lost else _NO_GEMM
        headlines = [] if reader.other_logs else [headline]
        raise GemmtraceError("\n".join([*headlines, *reader.messages()]))
    entries = list(_each_call_once(reader.entries))
    check_total(sum(entry.calls for entry in entries), entries[-1])
    messages = reader.messages()
    if sum(entry.calls for entry in entries) < sum(entry.calls for entry in reader.entries):
        messages.append("the layers were taken for one run's: a call in several is counted once")
    command = Command(tuple(map(str, logs)), "")
    run = Run(
        command, "", "meta", "", 0, 0, reader.lost, imported_from=_origin(entries), sees_opt_in=True
    )
    _write(output, replace(run, caveats=_passed_on(entries)), entries)
    return messages


def _origin(entries: list[Entry]) -> str:
    found = {(x.record.source, x.record.layer, x.record.calls is not None) for x in entries}
    kinds: dict[str, list[str]] = {}
    for source, layer, is_summed in product(Source, Layer, (False, True)):
        if (source, layer, is_summed) in found:
            prefix = "counted " if is_summed and layer <= Layer.BENCH else ""
            kinds.setdefault(source.value, []).append(prefix + layer.name.lower())
    return origin(kinds)


def _each_call_once(entries: list[Entry]) -> Iterator[Entry]:
    """Drops from each layer as many calls of a problem as a better layer of its library has.

    TunableOp's rows stand for calls of either library.
    """
    problems = {gemm: gemm.problem for gemm in {entry.record.gemm for entry in entries}}
    counts: defaultdict[tuple[Source, Layer], Counter[object]] = defaultdict(Counter)
    for entry in entries:
        counts[entry.record.source, entry.record.layer][problems[entry.record.gemm]] += entry.calls
    seen = {kind: Counter[object]() for kind in counts}
    for (source, layer), (other, better) in product(counts, counts):
        if better < layer and source in (other, Source.TUNABLEOP):
            seen[source, layer] |= counts[other, better]
    for entry in entries:
        known, problem = seen[entry.record.source, entry.record.layer], problems[entry.record.gemm]
        repeated = min(known[problem], entry.calls)
        known[problem] -= repeated
        if repeated < entry.calls:
            yield entry._replace(calls=entry.calls - repeated) if repeated else entry


def _passed_on(entries: list[Entry]) -> tuple[str, ...]:
    """A note on the calls that both libraries may have logged. No line says who made its call."""
    gemms: Counter[tuple[Source, Gemm]] = Counter()
    for entry in entries:
        gemms[entry.record.source, entry.record.gemm] += entry.calls
    counts = {source: Counter[object]() for source in Source}
    for (source, gemm), calls in gemms.items():
        counts[source][gemm.problem] += calls
    if not (both := (counts[Source.ROCBLAS] & counts[Source.HIPBLASLT]).total()):
        return ()
    return (
        f"{counted(both, 'call')} may be counted twice: both libraries logged the same shape, as "
        "they do when rocBLAS passes a call on to hipBLASLt. ROCBLAS_USE_HIPBLASLT=0 stops that",
    )


def _write(path: Path, run: Run, entries: list[Entry]) -> None:
    firsts: dict[Gemm, Entry] = {}
    for entry in entries:
        firsts.setdefault(entry.record.gemm, entry)
    symbols: dict[str, int] = {}
    site_rows: dict[str, int] = {}
    sites: list[Site] = []
    templates = np.zeros(len(firsts), schema.CALL)
    for row, (gemm, first) in zip(templates, firsts.items(), strict=True):
        site_id = xxhash.xxh3_64_hexdigest(repr((gemm.symbol, gemm.problem)).encode())[:12]
        if site_id not in site_rows:
            name = "stdin" if first.path == STDIN else str(first.path)
            site_rows[site_id] = len(sites)
            sites.append(Site(site_id, (Frame(gemm.symbol, name, first.line),)))
        row["site"] = site_rows[site_id]
        row["symbol"] = symbols.setdefault(gemm.symbol, len(symbols))
        for name, value in gemm.columns.items():
            row[name] = value
    for name in ("device", "duration_ns", *(f"{x}_value" for x in OPERANDS)):
        templates[name] = -1

    rows = {gemm: row for row, gemm in enumerate(firsts)}
    of_entry = np.arange(len(entries)).repeat([entry.calls for entry in entries])
    calls = templates[np.array([rows[entry.record.gemm] for entry in entries])[of_entry]]
    calls["id"] = np.arange(len(calls))
    calls["process"] = _processes(entries)[of_entry]
    calls["occurrence"] = _occurrences(calls["process"].astype(np.int64) << 32 | calls["site"])
    addresses = np.array([entry.record.addresses for entry in entries], np.uint64)
    for x, column in zip("abcd", addresses.T, strict=True):
        calls[f"{x}_address"] = column[of_entry]
    with files.replacing(path) as partial:
        write_trace(
            partial,
            run=run,
            symbols=list(symbols),
            sites=sites,
            calls=calls,
            values=np.empty(0, schema.VALUE),
            heap=(),
        )
        if addresses.any():
            with Trace(partial) as trace:
                edges = infer_edges(trace)
            write_edges(partial, edges)


def _processes(entries: list[Entry]) -> Array:
    """Each rank of each file is a process. The nth file of one layer goes with another's nth."""
    file_numbers: list[dict[Path, int]] = [{} for _ in Layer]
    keys = []
    for entry in entries:
        known = file_numbers[entry.record.layer]
        keys.append((known.setdefault(entry.path, len(known)), len(entry.rank), entry.rank))
    numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
    return np.array([numbers[key] for key in keys])


def _occurrences(keys: Array) -> Array:
    """For each key, how many equal ones come before it."""
    order = keys.argsort(kind="stable")
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return counts
