"""Selectors: their syntax, and what they select."""

import time
from fnmatch import fnmatchcase
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.synthetic import Recording
from tracer.errors import GemmtraceError
from tracer.selector import Selector, Source, Span, parse_selector
from tracer.selector.globs import Glob, ModuleGlob
from tracer.specs.abi import DType
from tracer.trace import schema
from tracer.trace.model import Frame, Site

quick = settings(derandomize=True, deadline=None, max_examples=100, database=None)

SOURCES = ("/w/models/mlp.py:42", "/w/models/mlp.py:50", "/w/my_mlp.py:42", "/w/solve.c:7")
LABELS = ("", "layer1/mlp", "layer12")
MODULES = ("", "h.1", "h.1.mlp", "h.12")
SITE_IDS = ("123456e78901", "000123456789", "abcdefabcdef", "0123456789ab")


def one(value):
    return (Span(value, value),)


def selected(text, trace):
    return np.flatnonzero(parse_selector(text).mask(trace)).tolist()


class Tables(SimpleNamespace):
    """The parts of a trace that selectors read, without a file."""

    is_partial = False
    run = SimpleNamespace(command=SimpleNamespace(argv=("python", "mlp.py")))
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __len__(self):
        return len(self.calls)


def tables(rows, edges=()):
    """A trace from (process, index into SOURCES, k) for each call, and (source, target) pairs."""
    calls = np.zeros(len(rows), schema.CALL)
    for i, (process, site, k) in enumerate(rows):
        call = calls[i]
        call["id"], call["process"], call["site"] = i, process, site
        call["occurrence"] = sum(row[:2] == (process, site) for row in rows[:i])
        call["m"], call["n"], call["k"], call["batch"] = i % 3, i % 4, k, 1 + i % 2
        call["label"], call["module"] = i // 2 % 3, i // 3 % 4
        call["a_type"] = DType.FP64 if i % 5 == 4 else DType.FP32
    places = [source.split(":") for source in SOURCES]
    sites = [
        Site(site_id, (Frame("main", file, int(line), own=True),))
        for site_id, (file, line) in zip(SITE_IDS, places, strict=True)
    ]
    links = np.array([(*edge, 0, 0, 0, np.nan) for edge in edges], schema.EDGE)
    return Tables(calls=calls, sites=sites, labels=LABELS, modules=MODULES, edges=links)


@st.composite
def traces(draw, processes=1):
    row = st.tuples(st.integers(0, processes - 1), st.integers(0, 3), st.integers(1, 4))
    rows = draw(st.lists(row, min_size=8, max_size=24))
    ends = st.integers(0, len(rows) - 1)
    pairs = draw(st.lists(st.tuples(ends, ends), max_size=20))
    return tables(rows, [sorted(pair) for pair in pairs if pair[0] != pair[1]])


def spans(top):
    def span(low, length, step):
        return Span(low, None if length is None else low + length, step)

    return st.builds(span, st.integers(0, top), st.none() | st.integers(0, top), st.integers(1, 3))


def several(values):
    return st.lists(values, min_size=1, max_size=3).map(tuple)


def selectors(depth=1):
    paths = st.sampled_from(["mlp.py", "models/mlp.py", "/w/my_mlp.py", "solve.c", "other.py"])
    lines = st.sampled_from([None, Span(42, 42), Span(43, None)])
    keys = {
        "call": several(spans(12)),
        "site": several(st.sampled_from([*SITE_IDS, "ffffffffffff"])),
        "source": several(st.builds(Source, paths, lines)),
        "dtype": st.sampled_from([(DType.FP32,), (DType.FP32, DType.FP64)]),
        "label": several(st.sampled_from(["layer1", "layer*", "/mlp", "mlp"]).map(Glob)),
        "module": several(st.sampled_from(["h.1", "h.1$", "*.mlp", "$"]).map(ModuleGlob)),
        "chain": several(spans(1)),
    } | {key: several(spans(3)) for key in ("occurrence", "m", "n", "k", "batch")}
    if depth:
        keys |= dict.fromkeys(("upstream_of", "downstream_of"), selectors(depth - 1))
    return st.lists(st.sampled_from(list(keys)), max_size=3).flatmap(
        lambda chosen: st.builds(Selector, **{key: keys[key] for key in chosen})
    )


def naive_glob(pattern, label):
    """Tries every way to share the label's names out among the pattern's."""

    def starts(parts, names):
        if not parts:
            return True
        if parts[0] == "**":
            return any(starts(parts[1:], names[i:]) for i in range(len(names) + 1))
        return bool(names) and fnmatchcase(names[0], parts[0]) and starts(parts[1:], names[1:])

    parts = pattern.split("/")
    return bool(label) and starts(["**", *parts] if parts[0] else parts[1:], label.split("/"))


def naive_module(pattern, name):
    """Tries the module itself, and each module that holds it."""
    if name in ("", "?"):
        return pattern == (name or "$")
    parts = name.split(".")
    if pattern.endswith("$"):
        return fnmatchcase(name, pattern[:-1])
    holders = [".".join(parts[: i + 1]) for i in range(len(parts))]
    return any(fnmatchcase(each, pattern) for each in [*holders, f"{name}."])


def naive(selector, trace):
    """The selected ids, found call by call with networkx."""
    graph = nx.DiGraph([(source, target) for source, target, *_ in trace.edges.tolist()])
    chains = sorted(nx.weakly_connected_components(graph), key=min)
    graph.add_nodes_from(range(len(trace)))

    def holds(spans, value):
        return not spans or any(
            value in range(s.low, 1000 if s.high is None else s.high + 1, s.step) for s in spans
        )

    def is_at(source, frame):
        parts = source.path.split("/")
        lines = [source.lines] if source.lines else []
        return frame.file.split("/")[-len(parts) :] == parts and holds(lines, frame.line)

    found = set()
    for i, call in enumerate(trace.calls):
        site, label = trace.sites[call["site"]], trace.labels[call["label"]]
        module = trace.modules[call["module"]]
        chain = next((number for number, ids in enumerate(chains) if i in ids), -1)
        numbers = {key: int(call[key]) for key in ("occurrence", "m", "n", "k", "batch")}
        numbers |= {"call": i, "chain": chain}
        if (
            all(holds(getattr(selector, key), value) for key, value in numbers.items())
            and (not selector.label or any(naive_glob(g.text, label) for g in selector.label))
            and (not selector.module or any(naive_module(g.text, module) for g in selector.module))
            and (not selector.site or site.id in selector.site)
            and (not selector.dtype or call["a_type"] in selector.dtype)
            and (not selector.source or any(is_at(s, site.frames[0]) for s in selector.source))
        ):
            found.add(i)
    for inner, relatives in (
        (selector.upstream_of, nx.ancestors),
        (selector.downstream_of, nx.descendants),
    ):
        if inner is not None:
            found &= {j for i in naive(inner, trace) for j in relatives(graph, i)}
    return found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{}", Selector()),
        ("call: 7", Selector(call=one(7))),
        ("{k: 4096.., m: ..128}", Selector(k=(Span(4096, None),), m=(Span(0, 128),))),
        (
            "occurrence: [2..:12, 2..50:12]",
            Selector(occurrence=(Span(2, None, 12), Span(2, 50, 12))),
        ),
        ("k=4096..,batch = [1,3..9]", Selector(k=(Span(4096, None),), batch=(*one(1), Span(3, 9)))),
        ("Downstream-Of={call=7}", Selector(downstream_of=Selector(call=one(7)))),
        ("source: mlp.py:42", Selector(source=(Source("mlp.py", Span(42, 42)),))),
        ("source=./a/b.py:40..50", Selector(source=(Source("a/b.py", Span(40, 50)),))),
        ("source='x, lr=1/a.py'", Selector(source=(Source("x, lr=1/a.py"),))),
        ("source: run:1/a.py", Selector(source=(Source("run:1/a.py"),))),
        ("source: no", Selector(source=(Source("no"),))),
        ("site: [123456E78901, 000123456789]", Selector(site=SITE_IDS[:2])),
        ("dtype: [Float32, half, bf16]", Selector(dtype=(DType.FP32, DType.FP16, DType.BF16))),
    ],
)
def test_syntax(text, expected):
    assert parse_selector(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "empty. Valid keys: call, site"),
        ("sorce: a.py", "Did you mean 'source'.*upstream_of"),
        ("k: big", "k: 'big' is not a whole number or a range"),
        ("k: -1", "not a whole number"),
        ("k: 1.5", "not a whole number"),
        ("k: ..", "not a whole number"),
        ("k: [4,096]", "'096' is not a whole number"),
        ("k: 9..3", "ends before it starts"),
        ("k: 1..9:0", "step of 0"),
        ("k: 9999999999999999999", "too large"),
        ("k: []", "empty list"),
        ("k: [[1]]", "single value"),
        ("k:", "k needs a value"),
        ("k:8", "a colon and a space: `k: 8`"),
        ("k=8,16", "go in brackets"),
        ("k: 1, K: 2", "duplicate selector key 'k'"),
        ("site: 123abc", "12 hexadecimal digits"),
        ("source: mlp.py:forward", "'forward' is not a whole number"),
        ("source: models/", "names no file"),
        ("dtype: fp23", "unknown type 'fp23'.*fp32"),
        ("label: a//b", "has an empty name"),
        ("label: a\ufffd", "in its place"),
        ("upstream_of: 7", "pairs, not '7'"),
        ("{k: 1", "invalid YAML"),
        ("k: 1} {", "invalid YAML"),
        ("source: \u201ca.py\u201d", "left double quotation mark"),
        ("upstream_of: {" * 500 + "}" * 500, "nested more than 20"),
    ],
)
def test_errors_name_the_cause(text, message):
    with pytest.raises(GemmtraceError, match=message):
        parse_selector(text)


@pytest.fixture
def trace(tmp_path):
    """0 → 1 → 3 ← 2, 4 alone, 5 → 6."""
    recording = Recording(values=False)
    for site, k in [(0, 2), (1, 4), (2, 8), (0, 4), (3, 2), (0, 8), (0, 16)]:
        dtype = np.float64 if site == 3 else np.float32
        recording.gemm(np.ones((1, k), dtype), np.ones((k, 3), dtype), source=SOURCES[site])
    edges = [(5, 6, 0, 1, 0), (1, 3, 0, 0, 0), (2, 3, 1, 1, 0), (0, 1, 0, 1, 0)]
    with recording.save(tmp_path / "trace.h5", edges) as trace:
        yield trace


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{}", [0, 1, 2, 3, 4, 5, 6]),
        ("call: [1..:3, 0]", [0, 1, 4]),
        ("call: 99", []),
        ("k: 4..8, m: 1, n: 3, batch: 1", [1, 2, 3, 5]),
        ("dtype: double", [4]),
        ("source: mlp.py", [0, 1, 3, 5, 6]),
        ("source: models/mlp.py:43..", [1]),
        ("source: lp.py", []),
        ("source: /models/mlp.py", []),
        ("source: [/w/my_mlp.py, solve.c:7]", [2, 4]),
        ("source: mlp.py:42, occurrence: 1..:2", [3, 6]),
        ("upstream_of: {call: 3}", [0, 1, 2]),
        ("downstream_of: {call: 0}", [1, 3]),
        ("downstream_of: {call: 0..1}", [1, 3]),
        ("upstream_of: {downstream_of: {call: 2}}, k: 4..", [1, 2]),
        ("chain: 1", [5, 6]),
        ("chain: 0..", [0, 1, 2, 3, 5, 6]),
    ],
)
def test_selection(trace, text, expected):
    assert selected(text, trace) == expected


@pytest.mark.parametrize("function", ["", "ns::solve<float, 2>(int) [clone]"])
def test_code_without_lines_is_selected_as_it_is_shown(function):
    trace = tables([(0, 0, 1), (0, 1, 1)])
    frame = Frame(function, module="/opt/libfoo.so.1", offset=0x1A2B, own=True)
    trace.sites[1] = Site(SITE_IDS[1], (frame,))
    assert selected(f"source: '{trace.sites[1].source}'", trace) == [1]
    assert selected("source: libfoo.so.1", trace) == [1]
    assert selected("source: libfoo.so.1+0x1a2c", trace) == []


def test_a_trace_with_no_calls():
    text = "k: 1, dtype: fp32, source: a.py, chain: 0, upstream_of: {}, downstream_of: {}"
    assert selected(text, tables([])) == []


def test_what_needs_a_trace():
    for text in ("call=1", "chain=0", "upstream_of={}", "downstream_of={}", "source=[a.py, b.c]"):
        assert parse_selector(text).needs_trace
    local = "site=abcdefabcdef, source=a.py:1, occurrence=1, dtype=fp32, m=1, n=1, k=1, batch=1"
    assert not parse_selector(local).needs_trace


@quick
@given(selectors(), traces())
def test_agrees_with_a_naive_evaluator(selector, trace):
    assert set(np.flatnonzero(selector.mask(trace))) == naive(selector, trace)


@quick
@given(selectors(), st.text(st.characters(codec="utf-8", exclude_characters="\0:/"), min_size=1))
def test_text_round_trips(selector, path):
    assert parse_selector(str(selector)) == selector
    odd = Selector(source=(Source(path + ".py", Span(1, 1)),))
    assert parse_selector(str(odd)) == odd


def test_many_spans_over_many_calls():
    trace = tables([])
    trace.calls = np.zeros(200_000, schema.CALL)
    trace.calls["id"] = np.arange(len(trace))
    squares = [i * i for i in range(20_000)]
    started = time.process_time()
    mask = Selector(call=tuple(Span(i, i) for i in squares)).mask(trace)
    assert time.process_time() - started < 3
    assert np.flatnonzero(mask).tolist() == [i for i in squares if i < len(trace)]
