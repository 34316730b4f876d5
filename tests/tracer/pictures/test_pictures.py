"""What a page is made from: value ranges, implied edges and lines of source."""

import networkx as nx
import numpy as np
import pytest

from tests.support.synthetic import Recording
from tracer.pictures.captions import short_names
from tracer.pictures.implied import implied
from tracer.pictures.packing import rounded
from tracer.pictures.ranges import value_ranges
from tracer.trace import schema
from tracer.trace.model import Frame, Site
from tracer.trace.schema import Evidence


def test_value_ranges_of_every_type(tmp_path, monkeypatch):
    monkeypatch.setattr("tracer.pictures.ranges._BATCH_BYTES", 100)
    rng, recording, operands = np.random.default_rng(0), Recording(), []
    for dtype in ("f2", "f4", "f8", "c8", "c16", "i1", "i4") * 3:
        a = rng.uniform(-9, 9, (3, rng.integers(2, 6))).astype(dtype)
        a[0, 0] = 0
        if a.dtype.kind == "f":
            a[1, :2] = np.finfo(dtype).smallest_subnormal, rng.choice([np.nan, np.inf, -np.inf])
        operands.append(a * (1 + 2j) if a.dtype.kind == "c" else a)
        with np.errstate(all="ignore"):
            recording.gemm(operands[-1], np.zeros((a.shape[1], 2), dtype))
    with recording.save(tmp_path / "trace.h5") as trace:
        ranges = value_ranges(trace)
        monkeypatch.setattr("tracer.pictures.ranges.MAX_BYTES", 200)
        assert value_ranges(trace).rows["a"][[0, -1]].tolist() == [0, -2]
    for a, row in zip(operands, ranges.rows["a"], strict=True):
        parts = a.view(a.real.dtype).astype(float)
        x = parts[np.isfinite(parts)]
        found = (ranges.low, ranges.high, ranges.least, ranges.non_finite)
        expected = [x.min(), x.max(), abs(x[x != 0]).min(), parts.size - x.size]
        assert [column[row] for column in found] == expected
    assert (ranges.least[ranges.rows["b"]] == np.inf).all() and (ranges.rows["c"] == -1).all()


def test_rounded_figures_keep_six_digits_and_their_range():
    figures = np.array([0, 5e-324, 1e-300, -np.pi, np.finfo(float).max, np.inf, np.nan])
    np.testing.assert_allclose(rounded(figures), figures, rtol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_implied_edges_hide_no_dependency(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    if short := seed % 2:
        monkeypatch.setattr("tracer.pictures.implied.REACH", 6)
    ends = {(*sorted(rng.choice(30, 2, replace=False)), rng.integers(2)) for _ in range(150)}
    rows = [(*end, rng.choice([0, 1, 2, 2, 2]), 0, rng.choice([np.nan, 1, 1, 99])) for end in ends]
    edges = np.array(rows, schema.EDGE)
    proven = [row for row in rows if row[3] != Evidence.ADDRESS]
    graph = nx.DiGraph([row[:2] for row in proven])
    expected = np.array([
        row[3] == Evidence.PROBED and row[5] != 99
        and any(o[1:3] == row[1:3] and o[0] in nx.descendants(graph, row[0]) for o in proven)
        for row in rows
    ])  # fmt: skip
    found = implied(edges)
    assert found.any() and not (found & ~expected).any()
    assert short or np.array_equal(found, expected)


def test_no_two_sites_have_one_name():
    def own(line, offset):
        return Frame("main", "prog.c", line, "prog", offset, own=True)

    helper = Frame("times", "helper.c", 3, "prog", 9, own=True)
    stacks = [(own(8, 1),), (own(8, 2),), (own(9, 3),), (helper, own(9, 4)), (helper, own(10, 5))]
    sites = [Site(f"{i:012x}", stack) for i, stack in enumerate(stacks)]
    alike = [f"prog.c:{line} site {site.id}" for line, site in zip("8899", sites, strict=False)]
    assert short_names(sites) == [*alike, "prog.c:10"]
