"""The flops of calls, against a count of the multiply-adds that a plain loop would make."""

import json

import numpy as np

from tests.support.synthetic import Recording
from tracer.specs.abi import DType, Fill, Operation, State
from tracer.trace.flops import call_flops
from tracer.trace.schema import CALL


def test_show_counts_complex_batches_triangles_and_idle_calls(work):
    recording, real, complex_ = Recording(), np.ones((5, 7), "f4"), np.ones((5, 7), "c16")
    recording.gemm(real, real.T[:, :3], source="prog.py:1")
    recording.gemm(complex_, complex_.T, source="prog.py:2")
    recording.gemm(np.ones((400, 5, 7), "f4"), np.ones((400, 7, 2), "f4"), source="prog.py:3")
    recording.gemm(real, real.T, source="prog.py:4", fill=Fill.LOWER)
    recording.gemm(real, real.T, source="prog.py:4", alpha=0)
    recording.gemm(real, real.T, source="prog.py:4", state=State.INVALID)
    recording.save(work.path / "t.h5").close()
    triangle = 2 * 7 * int(np.tril(np.ones((5, 5))).sum())
    expected = [2 * 5 * 3 * 7, 8 * 5 * 5 * 7, 2 * 400 * 5 * 2 * 7, triangle]

    shown = json.loads(work.run("tracer", "show", "t.h5", "--json", "-").stdout)
    assert [call["flops"] for call in shown["calls"]] == [*expected, 0, 0]
    assert [site["flops"] for site in shown["sites"]] == expected
    lines = work.run("tracer", "show", "t.h5").stdout.splitlines()
    end = next(line for line in lines if line.startswith("site")).index("flops") + 5
    cells = {
        line.split("prog.py:")[1][0]: line[end - 6 : end].strip()
        for line in lines
        if "prog.py:" in line
    }
    assert cells == {"1": "210", "2": "1.40 k", "3": "56.0 k", "4": "210"}


def test_the_other_operations_count_their_multiplications():
    """With two flops for each multiplication. Where A has a side, it is of order k."""
    m, n = 6, 10
    rows = [  # the operation, m, n, k, its triangle, and the multiplications
        (Operation.SYMM, m, n, m, Fill.FULL, m * m * n),
        (Operation.HEMM, m, n, n, Fill.FULL, m * n * n),
        (Operation.TRMM, m, n, m, Fill.FULL, n * m * (m + 1) / 2),
        (Operation.TRSM, m, n, n, Fill.FULL, m * n * (n + 1) / 2),
        (Operation.HERK, n, n, m, Fill.UPPER, m * n * (n + 1) / 2),
        (Operation.SYR2K, n, n, m, Fill.LOWER, m * n * (n + 1)),
    ]
    calls = np.zeros(len(rows), CALL)
    calls[["operation", "m", "n", "k", "fill"]] = [row[:-1] for row in rows]
    calls[["batch", "alpha", "a_type"]] = 1, 1, DType.FP64
    assert call_flops(calls).tolist() == [2 * row[-1] for row in rows]
