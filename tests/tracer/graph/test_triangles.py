"""Edges into operands of which a call reads one triangle, in a real recording."""

import numpy as np
import pytest

from tests.support import Workspace
from tracer.graph.chains import sinks
from tracer.graph.edges import carry
from tracer.trace.schema import Evidence, Input

PROGRAM = """
    from scipy.linalg import blas
    kept = []
    def new(rows=6, cols=6):
        kept.append(np.asfortranarray(normal(rows, cols) + 1j * normal(rows, cols)))
        return kept[-1]
    def product(out):
        return blas.cgemm(1, new(out.shape[0], 3), new(3, out.shape[1]), c=out, overwrite_c=True)

    a = product(new())                                              # 0
    x = blas.ctrsm(1, a, new(4, 6), side=1, lower=1, diag=1)        # 1
    y = blas.chemm(1, a, x, side=1, lower=1)                        # 2
    blas.cher2k(1, y, new(4, 6), 1, a, trans=2, overwrite_c=True)   # 3
    kept += [x, y, blas.chemm(1, a, new())]                         # 4

    a = new()
    product(a[:, :1])                                               # 5
    product(a[:, 1:])                                               # 6
    kept.append(blas.ctrmm(1, a, new(), diag=1))                    # 7, which reads none of 5
    kept.append(blas.ctrmm(1, a, new(), diag=1, lower=1))           # 8
"""
EDGES = {(0, 1, "A"), (0, 2, "A"), (1, 2, "B"), (0, 3, "C"), (2, 3, "A"), (3, 4, "A")}
EDGES |= {(6, 7, "A"), (5, 8, "A"), (6, 8, "A")}


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("triangles"))
    return work.trace(*work.script(PROGRAM))


def named(edges):
    return {(s, t, Input(x).name) for s, t, x in edges[["source", "target", "operand"]].tolist()}


def test_only_the_triangle_that_is_read_has_edges_and_they_are_exact(trace):
    assert named(trace.edges) == EDGES
    assert set(trace.edges["evidence"]) == {Evidence.EXACT}


def test_an_output_is_a_sink_until_both_triangles_and_the_diagonal_are_read(trace):
    assert sinks(trace).tolist() == [0, 4, 5, 6, 7, 8]


def test_a_change_is_carried_into_the_triangle_and_a_hermitian_diagonal(trace):
    (edge,) = trace.edges[(trace.edges["source"] == 0) & (trace.edges["target"] == 2)]
    output, operand = 2 * trace.stored(trace.call(0).d), trace.stored(trace.call(2).a)
    before = operand.copy()
    carry(trace, edge, output, operand)
    np.testing.assert_array_equal(np.tril(operand.mT), 2 * np.tril(before.mT))


def test_a_probe_finds_the_same_edges(work):
    trace = work.trace(*work.script(PROGRAM), capture="meta")
    assert named(trace.edges) == EDGES
    work.run("replay", "probe", "--every-call", trace.path)
    with type(trace)(trace.path) as probed:
        assert named(probed.edges[probed.edges["evidence"] == Evidence.PROBED]) == EDGES
