"""A trace's dependency graph: as a networkx object, as a file, and in a few words."""

from __future__ import annotations

import json
import math
import shlex
from collections.abc import Callable
from pathlib import Path

import networkx as nx
import numpy as np

from tracer.errors import GemmtraceError, unknown
from tracer.graph.chains import chain_ids, sinks
from tracer.graph.edges import count_edges
from tracer.graph.loops import one_turn
from tracer.pictures.diagram import diagram
from tracer.pictures.overlay import Overlay
from tracer.pictures.page import page
from tracer.pictures.svg import draw
from tracer.specs.abi import DType, Operation
from tracer.support import files
from tracer.support.text import counted, printable
from tracer.trace.log_limits import edge_caveat
from tracer.trace.model import format_shape
from tracer.trace.naming import site_names
from tracer.trace.reader import Trace
from tracer.trace.schema import Evidence, Input

_NUMBERS = ("process", "occurrence", "m", "n", "k", "batch")
_UNPROBED = ', probed=false, style="rounded,dashed"'


def build_graph(trace: Trace) -> nx.MultiDiGraph[int]:
    """A node for each call id, and an edge for each row of `trace.edges`, keyed by its number.

    A duration or a gain that is not known is None.
    """
    calls = trace.calls
    columns = {
        "site": calls.named("site", [site.id for site in trace.sites]),
        "source": calls.named("site", [printable(site.source) for site in trace.sites]),
        "symbol": calls.named("symbol", [printable(symbol) for symbol in trace.symbols]),
        "operation": calls.named("operation", [each.name.lower() for each in Operation]),
        "dtype": calls.named("a_type", [dtype.name.lower() for dtype in DType]),
        **{name: calls[name].tolist() for name in _NUMBERS},
        "duration_ns": [None if ns < 0 else ns for ns in calls["duration_ns"].tolist()],
        "chain": chain_ids(trace).tolist(),
        "sink": np.isin(calls["id"], sinks(trace)).tolist(),
        "probed": trace.probed.tolist(),
    }
    graph: nx.MultiDiGraph[int] = nx.MultiDiGraph()
    for call_id, row in enumerate(zip(*columns.values(), strict=True)):
        graph.add_node(call_id, **dict(zip(columns, row, strict=True)))
    edges = trace.edges[["source", "target", "operand", "evidence", "copied", "gain"]]
    for key, (source, target, operand, evidence, copied, gain) in enumerate(edges.tolist()):
        graph.add_edge(
            source,
            target,
            key,
            operand=Input(operand).name,
            evidence=Evidence(evidence).name.lower(),
            copied=bool(copied),
            gain=gain if math.isfinite(gain) else None,
        )
    return graph


def write_graph(trace: Trace, path: Path) -> None:
    """Writes the graph in the format that the path's suffix names."""
    suffix = path.suffix.lower()
    if suffix not in _FORMATS:
        raise GemmtraceError(f"cannot write {path}: {unknown('graph format', suffix, _FORMATS)}")
    files.check_outputs([path], *trace.own_files())
    files.write_text(path, _FORMATS[suffix](trace))


def summary(trace: Trace) -> str:
    """A few lines: what the graph holds, and what its trace could not show."""
    counts = np.bincount(trace.edges["evidence"], minlength=len(Evidence))
    chains = counted(int(chain_ids(trace).max(initial=-1)) + 1, "chain")
    lines = [f"{counted(len(trace), 'call')}, {count_edges(trace.edges)}, {chains}"]
    if trace.is_partial:
        whole = counted(trace.original_calls, "call")
        lines.append(f"An extract from {whole}: edges to and from the others are not shown.")
    if probed := np.count_nonzero(trace.probed):
        rest = "" if probed == len(trace) else " The others may feed more than is shown."
        lines.append(f"{probed:,} of {counted(len(trace), 'call')} probed.{rest}")
    elif trace.run.imported_from:
        lines.append(edge_caveat(trace.run))
    elif trace.run.capture != "full":
        lines.append("Inputs were not captured: exact edges need `tracer run --capture full`.")
    elif trace.run.lost_values or trace.run.select:
        lines.append("Some values were not captured, so exact edges may be missing.")
    elif len(trace) > 1 and not counts[Evidence.EXACT] + counts[Evidence.PROBED]:
        lines.append("No output reached another GEMM unchanged; other work may lie between them.")
    if counts[Evidence.ADDRESS]:
        lines.append(
            "An address edge means only that a call reads memory that an earlier one wrote. It may "
            "be an update in place, or just a reused buffer, which makes its chain false too."
        )
    was_probed = probed or counts[Evidence.PROBED]
    if len(trace) > 1 and not (was_probed or trace.run.imported_from or trace.is_extract):
        turn = int(one_turn(trace).sum())
        part = f", from one turn of the loop ({counted(turn, 'call')})" if turn < len(trace) else ""
        lines.append(f"`replay probe` finds the edges that pass through other code{part}.")
    return "\n".join(lines)


def html_page(trace: Trace, overlay: Overlay | None = None) -> str:
    """The interactive page, coloured by error if there is an overlay."""
    return page(trace, _title(trace), summary(trace).splitlines(), overlay)


def _json(trace: Trace) -> str:
    return json.dumps(nx.node_link_data(build_graph(trace), edges="edges")) + "\n"


def _graphml(trace: Trace) -> str:
    graph = build_graph(trace)
    # GraphML has no null: what is not known is left out.
    for attributes in (*graph.nodes.values(), *graph.edges.values()):
        for name in [name for name, value in attributes.items() if value is None]:
            del attributes[name]
    return "\n".join(nx.generate_graphml(graph)) + "\n"


def _dot(trace: Trace) -> str:
    graph, was_probed = build_graph(trace), trace.probed.any()
    lines = ["digraph gemms {", "  node [shape=box, style=rounded, fontname=monospace];"]
    labels = map(printable, site_names(trace.sites))
    names = dict(zip((site.id for site in trace.sites), labels, strict=True))
    for call_id, call in graph.nodes(data=True):
        # Graphviz expands both backslash escapes and HTML entities in a label.
        name = names[call["site"]].replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        operation = Operation[call["operation"].upper()]
        shape = format_shape(call["m"], call["n"], call["k"], call["batch"], operation)
        attributes = f'label="call {call_id}\\n{name}\\n{shape}"'
        if was_probed:
            attributes += ", probed=true" if call["probed"] else _UNPROBED
        lines.append(f"  {call_id} [{attributes}];")
    for source, target, edge in graph.edges(data=True):
        style = "dashed" if edge["evidence"] == "address" else "solid"
        attributes = f"label={edge['operand']}, evidence={edge['evidence']}, style={style}"
        if edge["gain"] is not None:
            attributes += f', gain="{edge["gain"]:.6g}"'
        lines.append(f"  {source} -> {target} [{attributes}];")
    return "\n".join([*lines, "}\n"])


def _title(trace: Trace) -> str:
    program, *arguments = map(str, trace.run.command.argv or [trace.path])
    return f"GEMMs of {shlex.join([Path(program).name, *arguments])}"


def _svg(trace: Trace) -> str:
    return draw(diagram(trace), _title(trace), summary(trace).splitlines())


_FORMATS: dict[str, Callable[[Trace], str]] = {
    ".html": html_page,
    ".svg": _svg,
    ".dot": _dot,
    ".graphml": _graphml,
    ".json": _json,
}
