"""The data of an HTML page: a little JSON, and columns of numbers."""

import math
from dataclasses import asdict
from functools import cache
from typing import Any

import numpy as np

from tracer.graph.chains import sinks
from tracer.pictures.captions import distinguishing_frames, short_names
from tracer.pictures.implied import HIGH_GAIN, implied
from tracer.pictures.overlay import Overlay
from tracer.pictures.packing import rounded
from tracer.pictures.passage import between
from tracer.pictures.ranges import value_ranges
from tracer.pictures.source import SourceLines
from tracer.specs import abi
from tracer.support.text import printable
from tracer.trace.caveats import UNSEEN, caveats
from tracer.trace.model import UNKNOWN_MODULE, Frame, Site
from tracer.trace.naming import via_texts
from tracer.trace.reader import Trace
from tracer.trace.schema import ENUM_TYPES, Array

MAX_CALLS = 2_000_000
"""A browser cannot be relied on to hold more."""

_COLUMNS = (
    *("site", "occurrence", "label", "symbol", "backend", "state", "process", "thread"),
    *("module", "operation", "side", "fill", "a_fill", "unit_diagonal"),
    *("m", "n", "k", "batch", "trans_a", "trans_b", "row_major", "epilogue", "duration_ns"),
    *(f"{x}_{name}" for x in abi.OPERANDS for name in ("type", "used", "address", "ld", "stride")),
)
_ERRORS = ("local", "native", "total", "growth")
_FLAGS = ("recipe", "cut", "estimated")


def describe(
    trace: Trace, title: str, summary: list[str], overlay: Overlay | None
) -> dict[str, Any]:
    """The part that is JSON. Its text is safe to show, but is not markup."""
    notes = overlay.notes if overlay else [f"Note: {note}." for note in caveats(trace)]
    if len(trace) > MAX_CALLS:
        notes = [f"Only the first {MAX_CALLS:,} calls are on this page.", *notes]
    # The page lists the blind spots in a card of its own, in place of the notes on them.
    spots = trace.run.blind_spots
    on_spots = [note for note in notes if any(text in note for text in (UNSEEN, *spots))]
    source = SourceLines(trace.run)
    return {
        "title": printable(title),
        "summary": summary,
        "notes": [printable(note) for note in notes if note not in on_spots],
        "blindSpots": [printable(f"Note: {spot}.") for spot in spots] if on_spots else [],
        "highGain": HIGH_GAIN,
        "unknownModule": UNKNOWN_MODULE,
        "names": {
            "module": [printable(module) for module in trace.modules],
            "symbol": [printable(symbol) for symbol in trace.symbols],
            "label": [printable(label) for label in trace.labels],
            **{enum.__name__: [member.name.lower() for member in enum] for enum in ENUM_TYPES},
        },
        **_sites(trace, source),
        "errors": overlay and _errors(overlay) | {"jumps": _jumps(trace, overlay, source)},
    }


def columns(trace: Trace, overlay: Overlay | None) -> dict[str, Array]:
    """The numbers, named TABLE.COLUMN. Edges are in the order of their targets."""
    calls, ranges = trace.calls, value_ranges(trace)
    by_call = {name: calls[name] for name in _COLUMNS}
    for name in ("alpha", "beta"):
        by_call[f"{name}_re"] = rounded(calls[name].real)
        by_call[f"{name}_im"] = rounded(calls[name].imag)
    by_call |= {f"{name}_range": rows for name, rows in ranges.rows.items()}
    since_first = calls["start_ns"] - calls["start_ns"][:1].sum()
    by_call["start_ns"] = np.full(len(trace), -1) if trace.run.imported_from else since_first
    by_call["sink"] = np.isin(calls["id"], sinks(trace))
    by_call["probed"] = trace.probed
    if overlay:
        by_call |= {name: rounded(getattr(overlay, name)) for name in _ERRORS}
        by_call |= {name: getattr(overlay, name) for name in _FLAGS}

    edges = trace.edges[trace.edges["target"] < MAX_CALLS]
    edges = edges[edges["target"].argsort(kind="stable")]
    by_edge = {name: edges[name] for name in ("source", "target", "operand", "evidence", "copied")}
    by_edge |= {"gain": rounded(edges["gain"]), "implied": implied(edges)}
    return {
        **{f"calls.{name}": column[:MAX_CALLS] for name, column in by_call.items()},
        **{f"edges.{name}": column for name, column in by_edge.items()},
        **{f"ranges.{name}": rounded(getattr(ranges, name)) for name in ("low", "high", "least")},
        "ranges.non_finite": ranges.non_finite,
    }


def _sites(trace: Trace, source: SourceLines) -> dict[str, Any]:
    """Stacks share most of their frames, so they index one list."""
    numbers: dict[Frame, int] = {}
    quoted: set[Frame] = set()

    def site_json(site: Site, via: str, name: str, frame: Frame | None) -> dict[str, Any]:
        quoted.update((frame or site.source_frame, site.source_frame))
        return {
            "id": site.id,
            "source": printable(site.source),
            "via": printable(via),
            "name": printable(name),
            "code": source.at(frame or site.source_frame),
            "stack": [numbers.setdefault(each, len(numbers)) for each in site.frames],
        }

    texts = (each(trace.sites) for each in (via_texts, short_names, distinguishing_frames))
    sites = list(map(site_json, trace.sites, *texts))
    frames = [
        {
            "location": printable(str(frame)),
            "function": printable(frame.function_name) if frame.file else "",
            "path": printable(frame.file or frame.module),
            "line": frame.line,
            "own": frame.own,
            "native": not frame.file and not frame.is_backward,
            "code": source.at(frame) if frame in quoted else "",
        }
        for frame in numbers
    ]
    return {"sites": sites, "frames": frames}


def _jumps(trace: Trace, overlay: Overlay, source: SourceLines) -> list[dict[str, Any]]:
    @cache
    def passage(*sites: int) -> list[dict[str, Any]]:
        return [asdict(each) for each in between(source, *(trace.sites[x] for x in sites))]

    site = trace.calls["site"]
    return [
        {"from": first, "to": call, "passage": passage(site[first], site[call])}
        for call, first in overlay.jumps.items()
        if call < MAX_CALLS
    ]


def _errors(overlay: Overlay) -> dict[str, Any]:
    def shown(value: Any) -> Any:
        if isinstance(value, list):
            return [shown(each) for each in value]
        if isinstance(value, dict):
            return {name: shown(each) for name, each in value.items()}
        return printable(value) if isinstance(value, str) else value

    words = ("heading", "subject", "headline", "lines", "status", "recipes", "compared")
    return {
        **{name: shown(getattr(overlay, name)) for name in words},
        "marks": {name: level for name, level in overlay.marks.items() if math.isfinite(level)},
        "callouts": [shown(asdict(callout)) for callout in overlay.callouts],
    }
