"""Edges into operands of which a call reads one triangle, in a real recording."""

import json

import numpy as np
import pytest

from tests.support import Workspace, system_blas
from tracer.graph.chains import sinks
from tracer.graph.edges import carry
from tracer.trace.reader import Trace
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
    with Trace(trace.path) as probed:
        assert named(probed.edges[probed.edges["evidence"] == Evidence.PROBED]) == EDGES


IN_PLACE = """
    import ctypes, json
    ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
    blas, real, edges = ctypes.CDLL(None), ctypes.c_double, []
    for layout, order in ((101, "C"), (102, "F")):
        x = np.array(rng.uniform(0.5, 1, (9, 18)), order=order)
        ld, writer = max(x.strides) // 8, np.full(x.shape, -1)
        for call in range(len(edges), len(edges) + 20):
            name = rng.choice(["trsm", "trmm", "symm"])
            right, lower, transposed, unit = rng.integers(2, size=4).tolist()
            m, n = rng.integers(3, 6, 2).tolist()
            k, unit = n if right else m, unit and name != "symm"
            corners = zip(rng.integers(5, size=3), 6 * rng.permutation(3) + rng.integers(2, size=3))
            a, b, c = (
                np.s_[i : i + rows, j : j + cols]
                for (i, j), (rows, cols) in zip(corners, [(k, k), (m, n), (m, n)])
            )
            pa, pb, pc = ((ctypes.c_void_p(x[each].ctypes.data), ld) for each in (a, b, c))
            read = np.tri(k, k, -unit, bool) if lower else np.tri(k, k, -unit, bool).T
            sources = {"A": writer[a][read], "B": writer[b].ravel()}
            edges.append([(s, call, t) for t in "AB" for s in set(sources[t].tolist()) if s >= 0])
            start, function = (layout, 141 + right, 121 + lower), blas[f"cblas_d{name}"]
            if name == "symm":
                function(*start, m, n, real(0.7), *pa, *pb, real(0), *pc)
            else:
                function(*start, 111 + transposed, 131 + unit, m, n, real(0.7), *pa, *pb)
            writer[c if name == "symm" else b] = call
    print(json.dumps(sum(edges, [])))
"""


def test_calls_in_place_on_blocks_of_one_matrix_are_linked_to_each_last_writer(work):
    command = [*work.script(IN_PLACE), system_blas("libblas.so.3")]
    truth = json.loads(work.run("tracer", "run", "-o", "t.h5", *command).stdout)
    with Trace(work.path / "t.h5") as trace:
        assert len(trace) == 40 and len(truth) > 100
        assert named(trace.edges) == set(map(tuple, truth))
        assert np.mean(trace.edges["evidence"] == Evidence.EXACT) > 0.8  # one number proves nothing
