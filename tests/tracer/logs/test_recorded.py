"""The logs in recorded/, which AMD's rocBLAS wrote of this project's own test calls.

They are from ROCm 5.5.1 (Debian 13's build) and the host code of rocBLAS 4.4.0 (commit b520bc83),
each run on a CPU over the stand-in for HIP.
"""

import re
from pathlib import Path

import numpy as np
import pytest

from tracer.specs.abi import State
from tracer.tools.export import bench_lines

RECORDED = Path(__file__).with_name("recorded")
SHAPE = ["trans_a", "trans_b", "m", "n", "k", "batch", "fill", "compute_type", "flags"]
SHAPE += [f"{x}_{name}" for x in "abcd" for name in ("type", "ld", "stride")]


def log(release, layer):
    return (RECORDED / f"{release}-{layer}.log").read_text()


@pytest.mark.parametrize(("release", "calls"), [("rocm-5.5.1", 8), ("rocblas-4.4", 142)])
def test_the_layers_give_the_same_calls_and_export_gives_rocblas_own_lines(load, release, calls):
    found = {}
    for layer in ("bench", "trace"):
        trace, messages = load(log(release, layer))
        with trace:
            assert (len(trace), trace.run.lost_calls, messages) == (calls, 0, "")
            assert (trace.calls["state"] == State.DONE).all()
            found[layer] = [*map(repr, trace.calls[[*SHAPE, "alpha", "beta"]].tolist())]
            ours, _ = bench_lines(trace, np.ones(calls, bool), each=True)
    assert found["bench"] == found["trace"]

    def options(line):
        line = line.replace("--ldc --", "--ldc 22 --").replace("i_r32", "i32_r")
        line = line.replace("--api 1 -f gemmt ", "-f gemmt ")  # which rocBLAS 4.4 does not log
        line = re.sub(r" (nan|inf) ", " 2 ", line.partition("#")[0])
        return re.sub(r"--algo 0 --solution_index 0 --flags 0|--atomics\w+", "", line).split()[1:]

    theirs = [
        line for line in log(release, "bench").splitlines() if re.search("-f (gemm|syrk)", line)
    ]
    assert [*map(options, ours)] == [*map(options, theirs)]


def test_a_profile_has_the_same_shapes_and_adds_no_call(load):
    layers = [log("rocm-5.5.1", layer) for layer in ("profile", "bench", "trace")]
    with load(layers[0])[0] as trace:
        shapes = trace.calls[SHAPE].tolist()
    assert load(*layers)[0].calls[SHAPE].tolist() == shapes
