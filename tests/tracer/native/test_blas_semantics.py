"""What a CPU GEMM reads and writes, when traced and when rewritten."""

import re
import sys
from collections import Counter

import numpy as np
import pytest

from tests.support import system_blas
from tests.support.programs import __path__ as programs
from tracer.specs.abi import Operation, State
from tracer.trace.reader import Trace


def command(case):
    return [sys.executable, f"{programs[0]}/blas_cases.py", case]


@pytest.mark.parametrize(
    ("case", "calls"),
    [
        ("beta_zero", 2),
        ("alpha_zero", 3),
        ("k_zero", 2),
        ("padding", 8),
        ("interleaved", 2),
        ("overflow", 2),
    ],
)
def test_the_answer_is_right_when_rewritten(work, case, calls):
    assert (
        f"{calls} of {calls} GEMM calls rewritten"
        in work.apply("refine.yaml", *command(case)).stderr
    )


@pytest.mark.parametrize("case", ["beta_zero", "alpha_zero", "k_zero", "interleaved"])
def test_what_is_not_read_gives_no_edge(work, case):
    trace = work.trace(*command(case), system_blas("libblas.so.3"))
    assert len(trace) > 1
    assert not len(trace.edges)
    report = work.replay("refine.yaml", "--offline")
    assert (report["rewritten"], report["end_to_end"]["rel_fro"]) == (len(trace), 0)


def test_padding_is_not_captured(work):
    trace = work.trace(*command("padding"))
    assert len(trace) == 8
    for call in trace:
        assert trace.matrix(call.a).tolist() == trace.matrix(call.c).tolist() == [[[1, 2], [3, 4]]]
        assert trace.matrix(call.b).tolist() == [[[5, 6], [7, 8]]]
        assert trace.matrix(call.d).tolist() == [[[20, 24], [46, 54]]]


def test_invalid_calls_reach_the_librarys_own_handler(work):
    assert work.trace(*command("invalid")).calls["state"].tolist() == [State.INVALID] * 2
    done = work.apply("refine.yaml", *command("invalid"))
    assert (done.stdout + done.stderr).count("illegal value") == 2
    assert "2 calls: invalid arguments" in done.stderr


@pytest.mark.parametrize(("program", "data"), [("xblat3s", "sblat3.in"), ("xscblat3", "sin3")])
def test_the_reference_test_suite_passes(work, program, data):
    work.variables["LD_LIBRARY_PATH"] = str(system_blas(program).parent)

    def summary(*prefix):
        with system_blas(data).open() as stdin:
            done = work.run(*prefix, system_blas(program), stdin=stdin)
        outputs = list(work.path.glob("*.out"))
        text = done.stdout + "".join(path.read_text() for path in outputs)
        for path in outputs:
            path.unlink()
        return text, done.stderr

    native, _ = summary()
    assert re.search("sgemm +PASSED THE TESTS OF ERROR-EXITS", native, re.IGNORECASE)
    made = Counter()
    for name, calls in re.findall(r"s([a-z2]+) +passed the .*\( *(\d+) calls", native.lower()):
        made[name] += int(calls)
    assert len(made) == 6
    valid = made["gemm"] + made["syrk"]

    assert summary("tracer", "run", "-o", "trace.h5")[0] == native
    trace = Trace(work.path / "trace.h5")
    states = trace.calls["state"]
    done = trace.calls["operation"][states == State.DONE]
    assert Counter(Operation(code).name.lower() for code in done.tolist()) == made

    text, said = summary("replay", "apply", "--pass", "refine.yaml")
    assert text == native
    assert f"{valid:,} of {len(states):,} GEMM calls rewritten" in said
    if program == "xblat3s":
        of_sgemm = states[trace.calls["symbol"] == trace.symbols.index("sgemm_")]
        assert (len(of_sgemm), np.count_nonzero(of_sgemm == State.INVALID)) == (17_524, 28)
