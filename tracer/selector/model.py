"""What a selector is, which calls of a trace it picks, and how it is written."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from tracer.graph.chains import chain_ids
from tracer.selector.globs import Glob, ModuleGlob
from tracer.selector.site_index import site_index
from tracer.selector.within import Within
from tracer.specs.abi import DType, Operation
from tracer.support import yaml_text
from tracer.trace.model import Site
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

MAX_NUMBER = 2**63 - 1
_TRACE_KEYS = ("call", "chain", "upstream_of", "downstream_of")


@dataclass(frozen=True)
class Span:
    """Every `step`-th number from `low` to `high`, inclusive. A `high` of None is no bound."""

    low: int
    high: int | None
    step: int = 1

    def __contains__(self, value: int) -> bool:
        within = self.low <= value and (self.high is None or value <= self.high)
        return within and (value - self.low) % self.step == 0

    def as_range(self) -> range | None:
        """None if it has no bound."""
        high = MAX_NUMBER if self.high is None else self.high
        return range(self.low, high + 1, self.step) if high < MAX_NUMBER else None

    def __str__(self) -> str:
        if self.low == self.high and self.step == 1:
            return str(self.low)
        high = "" if self.high is None else self.high
        return f"{self.low}..{high}" + (f":{self.step}" if self.step != 1 else "")


@dataclass(frozen=True)
class Source:
    """The last components of a file's path, and some of its lines or all of them.

    Code without line information is named by its module's path, or by its frame's location, with
    the function mangled or not.
    """

    path: str
    lines: Span | None = None

    def matches(self, site: Site) -> bool:
        frame = site.source_frame
        if not frame.file:
            locations = (frame.location(), frame.location(demangle=False))
            return self.lines is None and (self.path in locations or self._ends(frame.module))
        return self._ends(frame.file) and (self.lines is None or frame.line in self.lines)

    def _ends(self, path: str) -> bool:
        return path == self.path or path.endswith("/" + self.path)

    def __str__(self) -> str:
        return self.path if self.lines is None else f"{self.path}:{self.lines}"


@dataclass(frozen=True)
class Selector:
    """The calls for which every given key holds. A key holds if any of its values does."""

    call: tuple[Span, ...] = ()
    site: tuple[str, ...] = ()
    source: tuple[Source, ...] = ()
    label: tuple[Glob, ...] = ()
    module: tuple[ModuleGlob, ...] = ()
    occurrence: tuple[Span, ...] = ()
    dtype: tuple[DType, ...] = ()
    """Of operand A."""
    m: tuple[Span, ...] = ()
    n: tuple[Span, ...] = ()
    k: tuple[Span, ...] = ()
    batch: tuple[Span, ...] = ()
    upstream_of: Selector | None = None
    """Strict ancestors, over every edge of the trace; `downstream_of` is strict descendants."""
    downstream_of: Selector | None = None
    chain: tuple[Span, ...] = ()
    within: tuple[Within, ...] = ()
    operation: tuple[Operation, ...] = ()

    @property
    def needs_trace(self) -> bool:
        """Whether it asks what a running program cannot tell about a call."""
        return bool(self.keys_needing_trace)

    @property
    def keys_needing_trace(self) -> list[str]:
        keys = [key for key in _TRACE_KEYS if getattr(self, key)]
        # Native frames get their files and lines from debug information, after the run.
        if any(not source.path.endswith(".py") for source in self.source):
            keys.append("source")
        if any(each.needs_trace for each in self.within):
            keys.append("within")
        return keys

    def mask(self, trace: Trace) -> Array:
        """For each call of the trace, whether it is selected."""
        selected = np.zeros(len(trace), bool)
        selected[self.ids(trace)] = True
        return selected

    def ids(self, trace: Trace) -> Array:
        """The selected calls, in order. With a site or a source, it looks at no other calls."""
        if self.site or self.source:
            return self.among(trace, site_index(trace).calls_at(self._site_rows(trace)))
        return self.among(trace, np.arange(len(trace)))

    def among(self, trace: Trace, ids: Array) -> Array:
        """Those of some calls for which every key holds, leaving aside `site` and `source`."""
        calls = trace.calls
        for key, names in (("label", trace.labels), ("module", trace.modules)):
            if globs := getattr(self, key):
                found, rows = np.unique(calls[key][ids], return_inverse=True)
                hits = [any(glob.matches(names[x]) for glob in globs) for x in found]
                ids = ids[np.array(hits, bool)[rows]]
        if self.within:
            ids = ids[np.isin(calls["site"][ids], site_index(trace).within(self.within))]
        if self.dtype:
            ids = ids[np.isin(calls["a_type"][ids], self.dtype)]
        if self.operation:
            ids = ids[np.isin(calls["operation"][ids], self.operation)]
        for key in ("call", "occurrence", "m", "n", "k", "batch"):
            if spans := getattr(self, key):
                ids = ids[_in_spans(calls["id" if key == "call" else key][ids], spans)]
        if self.chain:
            ids = ids[_in_spans(chain_ids(trace)[ids], self.chain)]
        if self.upstream_of:
            ids = ids[ancestors(trace, self.upstream_of.mask(trace))[ids]]
        if self.downstream_of:
            edges = trace.edges[np.argsort(trace.edges["target"])]
            seeds = self.downstream_of.mask(trace)
            ids = ids[_reached(seeds, edges["source"], edges["target"])[ids]]
        return ids

    def _site_rows(self, trace: Trace) -> set[int]:
        index = site_index(trace)
        by_id = {row for site in self.site for row in index.with_id(site)}
        by_source = {
            row
            for source in self.source
            for row in index.perhaps_at(
                source.path, source.lines.as_range() if source.lines else None
            )
            if source.matches(trace.sites[row])
        }
        return by_id & by_source if self.site and self.source else by_id | by_source

    def entries(self) -> dict[str, str]:
        """The given keys, each with its value as YAML on one line."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return {key: _write(value) for key, value in given.items() if value}

    def __str__(self) -> str:
        return "{" + ", ".join(f"{key}: {value}" for key, value in self.entries().items()) + "}"


EVERY_CALL = Selector()


def ancestors(trace: Trace, seeds: Array) -> Array:
    """For each call, whether edges lead from it to a call of the mask `seeds`."""
    edges = trace.edges[np.argsort(trace.edges["target"])[::-1]]
    return _reached(seeds, edges["target"], edges["source"])


def _in_spans(values: Array, spans: tuple[Span, ...]) -> Array:
    # A lowered plan may list thousands of spans. In sorted values each visits only its own.
    ordered = np.sort(values).astype(np.int64, copy=False)
    hit = np.zeros(len(ordered), bool)
    for span in spans:
        start = ordered.searchsorted(span.low)
        stop = None if span.high is None else ordered.searchsorted(span.high, "right")
        hit[start:stop] |= (ordered[start:stop] - span.low) % span.step == 0
    return hit[ordered.searchsorted(values)]


def _reached(seeds: Array, tails: Array, heads: Array) -> Array:
    """The calls one or more edges away from a seed. Edges into a call precede those out of it."""
    is_seed, reached = seeds.tobytes(), bytearray(len(seeds))
    for tail, head in zip(tails.tolist(), heads.tolist(), strict=True):
        if is_seed[tail] or reached[tail]:
            reached[head] = True
    return np.frombuffer(reached, bool)


def _write(value: object) -> str:
    match value:
        case (only,):
            return _write(only)
        case tuple():
            return "[" + ", ".join(map(_write, value)) + "]"
        case DType() | Operation():
            return value.name.lower()
        case str() | Source() | Within() | Glob() | ModuleGlob():
            return yaml_text.quote(str(value))
    return str(value)
