"""`replay probe` on real programs, against dataflow that is known independently."""

import json
import subprocess
import sys

import numpy as np
import pytest

from replay.probing import main
from replay.probing.board import Board
from replay.probing.perturb import STRONG
from tests.support import ROOT, need, skip_without_gpu, standin, system_blas, tool
from tests.support.programs import dataflow
from tracer.graph.chains import chain_ids, leaks, sinks
from tracer.record.launch import preloading
from tracer.record.spool import Spool
from tracer.selector import parse_selector
from tracer.specs.abi import Capture
from tracer.trace.naming import site_names
from tracer.trace.reader import Trace
from tracer.trace.schema import Evidence, Input
from tracer.trace.signature import is_ours

A, B, C = Input


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path, blas = tmp_path_factory.mktemp("probed") / "probed", system_blas("libblas.so.3")
    source = ROOT / "tests/support/programs/probed.c"
    flags = ("-std=gnu11", "-pthread", blas, f"-Wl,-rpath,{blas.parent}")
    subprocess.run([tool("cc"), "-o", path, source, *flags], check=True)
    return path


def links(edges):
    return set(edges[["source", "target", "operand"]].tolist())


def probe(work, recorded, *options):
    """The trace after a probe, and the JSON with what was printed."""
    done = work.run("replay", "probe", recorded.path, "--json", "probe.json", *options)
    said = {"text": done.stdout, "stderr": done.stderr}
    return Trace(recorded.path), json.loads((work.path / "probe.json").read_text()) | said


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("mlp", 3),
        ("training_late_bias", 2),
        ("newton_schulz", 2),
        ("lu_in_place", 3),
        ("lu_temporaries", 3),
        ("transformer", 1),
        ("independent", 32),
    ],
)
def test_probing_finds_the_true_edges_and_no_other(work, name, size):
    truth = dataflow.true_edges(name, size)
    recorded = work.trace(sys.executable, dataflow.__file__, name, size)
    exact = links(recorded.edges[recorded.edges["evidence"] == Evidence.EXACT])
    assert exact <= truth
    assert links(recorded.edges) != truth or name == "lu_in_place"

    trace, report = probe(work, recorded)
    assert links(trace.edges) == truth
    assert links(trace.edges[trace.edges["evidence"] == Evidence.EXACT]) == exact
    assert trace.probed.all()
    # Through a bias update and a ReLU mask, which only a drastic perturbation flips.
    latent = {(0, 9, B), (3, 9, B)} if name == "training_late_bias" else set()
    assert links(trace.edges[~(trace.edges["gain"] > 0)]) == latent
    assert report["edges"]["retired"] == len(links(recorded.edges) - truth)
    assert report["runs"] <= (len(trace) + 4) * (1 + bool(latent))
    if name == "independent":
        assert (len(recorded.edges), len(truth), report["runs"]) == (31, 0, 9)


def test_a_metadata_trace_is_probed_in_steps_and_then_used(work, program):
    recorded = work.trace(program, "chain", capture="meta")
    result = (work.path / "result.txt").read_text()
    assert sinks(recorded).tolist() == [0, 1, 2]
    assert "at least 4" in work.refuse("replay", "probe", "--max-runs", 3)

    trace, report = probe(work, recorded, "--max-runs", 4)
    assert "at most 4 times" in report["stderr"]
    assert (report["runs"], trace.probed.tolist()) == (4, [True, False, True])
    assert "Not probed: call 1" in report["text"]
    assert f"0 ({site_names(trace.sites)[trace.calls['site'][0]]})" in report["text"]
    assert leaks(trace).tolist() == [0, 1]

    trace, report = probe(work, trace, "--select", "call: 0..1")
    assert links(trace.edges) == {(0, 1, A), (1, 2, A)}
    assert trace.edges["gain"][0] == pytest.approx(1, rel=1e-4)
    assert (sinks(trace).tolist(), chain_ids(trace).tolist()) == ([2], [0, 0, 0])
    assert sinks(trace, exact_only=True).tolist() == [0, 1, 2]
    assert parse_selector("upstream_of: {call: 2}").mask(trace)[:2].all()
    assert is_ours(trace.run)
    assert (work.path / "result.txt").read_text() == result
    assert probe(work, trace)[1]["runs"] == 0


_LOOP = """
    x, w = normal(8, 8), normal(8, 8) / 3
    for _ in range(60):
        y = np.tanh(x @ w)
        x = np.tanh(y @ w)
"""


def proven(trace):
    return links(trace.edges[trace.edges["evidence"] == Evidence.PROBED])


def test_a_long_loop_is_probed_in_its_first_turn_unless_more_is_asked(work):
    trace, report = probe(work, work.trace(*work.script(_LOOP)))
    assert proven(trace) == {(0, 1, A), (1, 2, A)}
    assert (report["selected"], np.flatnonzero(trace.probed).tolist()) == (2, [0, 1])
    assert "118 calls in later turns of the loop (--every-call" in report["text"]
    assert probe(work, trace)[1]["runs"] == 0
    assert "only one" in work.refuse("replay", "probe", "--every-call", "--select", "call: 0")
    trace, report = probe(work, trace, "--every-call", "--max-runs", 3)
    assert report["selected"] == 120 and (2, 3, A) in proven(trace)


def test_more_calls_than_one_probe_takes_are_probed_in_several(work, program, monkeypatch):
    monkeypatch.setattr(main, "MAX_SOURCES", 1)
    monkeypatch.chdir(work.path)
    path = work.trace(program, "chain").path
    options = main.ProbeOptions(path, (str(program), "chain"), None, None, None, None)
    assert [main.probe(options).document()["probed"] for _ in range(3)] == [1, 2, 3]
    with Trace(path) as trace:
        assert links(trace.edges) == {(0, 1, A), (1, 2, A)}


def test_the_start_of_a_run_is_watched_if_the_rest_does_not_fit(work):
    recorded = work.trace(*work.script(_LOOP), capture="meta")
    matrix = 8 * 8 * 4
    assert "did not fit" in work.refuse("replay", "probe", "--max-size", 2 * matrix)
    trace, report = probe(work, recorded, "--max-size", 41 * matrix)  # w, and two for each call
    assert proven(trace) == {(0, 1, A), (1, 2, A)}
    assert not trace.probed.any()
    assert "only the run's first 20 calls were watched" in report["text"]
    assert "could not be pinned" not in report["text"]


def test_triangles_padding_and_complex_numbers(work, program):
    trace, _ = probe(work, work.trace(program, "forms"))
    assert links(trace.edges) == {(0, 1, A), (0, 1, B), (1, 2, C)}
    assert trace.edges["gain"][0] == pytest.approx(1, rel=1e-9)


@pytest.mark.parametrize(
    ("reaction", "reason"),
    [("abort", "exited with status 3"), ("retry", "another path"), ("hang", "ran out of time")],
)
def test_a_call_that_derails_the_program_is_left_unprobed(work, program, reaction, reason):
    recorded = work.trace(program, reaction)
    trace, report = probe(work, recorded, "--select", "call: 0", "--timeout", 3)
    assert not trace.probed.any()
    assert reason in report["unprobed"][0]["reason"]
    assert reason in report["text"]
    # The gentle perturbation passes the program's check.
    assert links(trace.edges) == {(0, 1, A)}


def test_a_program_may_fail_once_it_has_made_all_its_calls(work, program):
    trace, report = probe(work, work.trace(program, "verify"))
    assert links(trace.edges) == {(0, 1, A), (1, 2, A)}
    assert trace.probed.all()
    assert "In 1 run the program made every recorded call and then failed" in report["text"]


@pytest.mark.parametrize("mode", ["threads", "processes"])
def test_workers_are_told_apart_by_what_they_read(work, program, mode):
    recorded = work.trace(program, mode)
    fed = 3 * recorded.stored(recorded.call(0).d)
    first, second = (1, 2) if np.array_equal(recorded.stored(recorded.call(1).a), fed) else (2, 1)
    trace, _ = probe(work, recorded)
    assert links(trace.edges) == {(0, first, A), (second, 3, A)}
    assert trace.probed.all()


def test_workers_that_read_the_same_get_no_edges(work, program):
    trace, report = probe(work, work.trace(program, "twins"))
    assert (len(trace.edges), trace.probed.tolist()) == (0, [False, False, False, True])
    assert "cannot be told from one on another thread" in report["text"]


def test_a_program_that_does_not_repeat_is_refused(work, program):
    recorded = work.trace(program, "unseeded")
    before = recorded.path.read_bytes()
    said = work.refuse("replay", "probe")
    assert "not repeatable: operand A of call 2" in said
    assert "unseeded" in said
    assert "took another path" in work.refuse("replay", "probe", "--", program, "forms")
    assert "matches no call" in work.refuse("replay", "probe", "--select", "call: 9")
    assert recorded.path.read_bytes() == before


def test_a_slow_or_failing_control_run_is_not_called_unrepeatable(work, program):
    work.trace(program, "chain")
    said = work.refuse("replay", "probe", "--timeout", 0.05, "--", "sleep", 5)
    assert "in a control run, the program ran out of time (0.05 s)" in said
    assert "unseeded" not in said
    said = work.refuse("replay", "probe", "--", "sh", "-c", "echo no input file >&2; exit 4")
    assert "in a control run, the program exited with status 4\n" in said
    assert said.endswith(" no input file\n")
    assert "unseeded" not in said


def test_a_trace_given_as_the_file_to_write_is_kept(work, program):
    before = work.trace(program, "chain").path.read_bytes()
    (other := work.path / "other.h5").write_bytes(before)
    for command in (["probe", "--json"], ["--pass", "fp16", "--html"]):
        assert "it is a trace" in work.refuse("replay", *command, other)
    assert other.read_bytes() == before


def test_a_stranger_s_command_is_not_run_and_never_becomes_ours(work, program):
    recorded = work.trace(program, "chain")
    work.variables["XDG_STATE_HOME"] = work.path / "another user"
    assert "give the command after `--`" in work.refuse("replay", "probe")
    trace, _ = probe(work, recorded, "--", program, "chain")
    assert trace.probed.all()
    assert trace.run == recorded.run
    assert "give the command after `--`" in work.refuse("replay", "probe")


@pytest.fixture(
    scope="module",
    params=["host", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("forwarder", "cuda"))],
)
def vendor(request):
    """The stand-in's folder, or None for cuBLAS."""
    return skip_without_gpu() if request.param == "cuda" else request.getfixturevalue(request.param)


def client(work, vendor, name):
    if not vendor:
        return standin.build_cuda_client(name, work.path)
    work.variables |= standin.environment(vendor)
    return standin.build_client(name, work.path, vendor)


def test_pinned_outputs_pass_the_program_s_own_checks(work, vendor):
    """Only a call with a second output is run, so the rest is what the probe put there."""
    program = client(work, vendor, "cases")
    offered = work.run(program, "--list").stdout.split()
    for case in {"pointer-batch", "triangles", "lt-aux"}.intersection(offered):
        trace = work.trace(program, case)
        (board := Board(trace, work.path / "board")).write((), STRONG)
        spool = Spool(work.path / case)
        spool.folder.mkdir()
        with preloading() as environment:
            environment |= work.variables | board.variables | spool.environment(Capture.META)
            subprocess.run([program, case], env=environment, check=True)
        reading = board.read()
        assert board.pinned.all()
        assert (reading.made.all(), reading.strays, reading.changes.any()) == (True, 0, False)


def test_a_gpu_program_is_probed(work, vendor):
    trace, _ = probe(work, work.trace(client(work, vendor, "probed")))
    assert links(trace.edges) == {(0, 1, A), (1, 3, C), (0, 3, B)}
    assert trace.probed.all()
    assert trace.edges["evidence"].tolist() == [Evidence.PROBED, Evidence.EXACT, Evidence.PROBED]


def test_a_solve_in_place_on_a_gpu_has_the_same_edges_before_and_after_a_probe(work, vendor):
    truth = {(0, 2, A), (1, 2, B), (0, 3, A), (2, 3, B), (3, 4, A), (2, 4, B)}
    trace = work.trace(client(work, vendor, "solved"))
    assert (links(trace.edges), set(trace.edges["evidence"])) == (truth, {Evidence.EXACT})
    trace, _ = probe(work, trace)
    assert links(trace.edges) == truth and trace.probed.all()
    assert (trace.edges["gain"] > 0).all()


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_pytorch_on_a_gpu_is_probed(work, dtype):
    skip_without_gpu()
    need("torch")
    program = work.script(
        f"""
        import torch
        torch.manual_seed(0)
        torch.set_default_device("cuda"), torch.set_default_dtype(torch.{dtype})
        first, second = torch.nn.Linear(64, 64), torch.nn.Linear(64, 64)
        with torch.no_grad():
            h = first(torch.randn(32, 64)).relu()
            heads = h.view(32, 4, 16).transpose(0, 1)
            scores = torch.bmm(heads, torch.randn(4, 16, 64)).softmax(-1)
            second.bias += h.sum(0)
            print(second(scores.sum(0)).sum().item())
        """
    )
    trace, _ = probe(work, work.trace(*program))
    # cuBLAS is given the transposed product, so the activations are its B.
    assert links(trace.edges) == {(0, 1, B), (1, 2, B), (0, 2, C)}
    assert trace.probed.all()
