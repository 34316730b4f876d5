"""benchmarks/suite, whose figures the README shows. Nothing here is timed."""

import json
import sys
from xml.etree import ElementTree

import pytest

from benchmarks.suite import host, report, shapes, shares, whole
from benchmarks.suite.__main__ import main
from benchmarks.suite.catalog import MODES, PROGRAMS
from benchmarks.suite.workers import Worker

# Takes a second in every step, and cannot prepare the program that its argument names.
FAILING_WORKER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if request == ["prepare", sys.argv[1]]:
        sys.exit("out of memory")
    answers = {"prepare": [3, 4.5], "reference": [3, 4], "time": 1}
    print(json.dumps(answers.get(request[0])), flush=True)
"""


def test_each_program_has_fp32_or_fp64_error_against_its_reference():
    pytest.importorskip("torch")
    from benchmarks.suite.worker import Session

    session = Session("native", "cpu")
    for name, program in PROGRAMS.items():
        exact = None if program.fp64 else session.reference(name)
        error = whole.error_of(session.prepare(name), exact)
        assert 1e-17 < error < 1e-15 if program.fp64 else 1e-8 < error < 1e-5, name


def test_a_failure_costs_one_program_in_one_mode():
    suite = whole.Suite(["gram", "qr"], ["native", "tf32"], "cpu")
    for (mode, *_), worker in suite.workers.items():
        worker.command = [sys.executable, "-c", FAILING_WORKER, "gram" if mode == "tf32" else ""]
    list(suite.run(1, []))
    suite.close()
    assert report.failures({"programs": suite.results}) == {"gram (tf32)": "out of memory"}
    measured = {"seconds": 1, "rounds": [1], "error": 0.1}
    assert suite.results["qr"] == {"native": measured, "tf32": measured}
    assert suite.results["gram"]["native"] == measured


def test_a_worker_with_a_pipeline_runs_under_it():
    source = "import os; input(); print(int('GEMMTRACE_PLAN' in os.environ))"
    worker = Worker([sys.executable, "-c", source], PROGRAMS["vit"].pipeline("one-product"))
    assert worker.ask() == 1
    worker.close()


def test_shares_count_overlapping_kernels_once():
    kernels = [
        (0, 20, "gt_sm90_split", "aten::mm"),
        (10, 60, "gt_sm90_22", "aten::mm"),
        (60, 70, "sm80_xmma_gemm_cf32cf32", "aten::cudnn_convolution"),
        (100, 120, "sm80_xmma_gemm_f32f32", "aten::linalg_inv_ex"),
        (240, 250, "fmha_cutlassF_f32_aligned", "aten::_efficient_attention_forward"),
    ]
    found = shares.summarise(kernels, 2, 100e-9)["shares"]
    expected = {"splitting": 0.1, "products": 0.2, "convolutions": 0.05, "native BLAS": 0.1}
    expected |= {"attention": 0.05, "solver": 0, "other": 0, "idle": 0.5}
    assert found == pytest.approx(expected)
    assert shares.summarise(kernels, 2, 1)["shares"]["idle"] == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("added", "verdict"),
    [((0.1, 0.3, 0.2), "met"), ((-1, 1, 0), "unclear"), ((2.1, 2.3, 2.2), "missed")],
)
def test_the_hosts_time_is_judged_by_its_whole_interval(added, verdict):
    pairs = [[5 + i, 5 + i + each] for i, each in enumerate(added)]
    assert report.added_row("From C", pairs, 1)[3] == verdict
    assert host.added([[0, 1], [0, 2], [0, 3]]) == pytest.approx((2, 2.484), abs=1e-3)


def test_saved_measurements_are_judged_and_drawn_only_if_whole(tmp_path, monkeypatch, capsys):
    def modes(ours):
        seconds = dict.fromkeys((*MODES, "portable"), 1) | {"ours": 1 / ours}
        return {mode: {"seconds": each, "error": 1e-6} for mode, each in seconds.items()}

    def load():
        (tmp_path / "speed.json").write_text(json.dumps(found))
        assert main() == 0
        return " ".join(capsys.readouterr().out.split())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["suite", "--load", "speed.json"])
    programs = {name: modes(8 if i % 2 else 0.5) for i, name in enumerate(PROGRAMS)}
    found = {"hardware": "NVIDIA", "programs": programs}
    found["shapes"] = dict.fromkeys(shapes.CASES, modes(2.6))
    text = load()
    assert "geometric mean 1.9 2.00 met" in text
    assert "worst program 0.98 0.500 (vit); TF32 1.000 (vit) missed" in text
    assert "384 2.5 2.60 met" in text
    assert "Square of 1024 2.7 2.60 missed" in text
    assert {"2.00", "Tall QR"} <= set(ElementTree.parse("speed.svg").getroot().itertext())

    assert "beside TF32's 1.00 2.00 met" in text
    for each in programs.values():
        each["tf32"]["seconds"] = 1.01 * each["ours"]["seconds"]
    assert "beside TF32's 1.98 2.00 level" in load()

    del programs["vit"]
    (tmp_path / "speed.svg").unlink()
    assert "geometric mean 1.9 not measured" in load()
    assert not (tmp_path / "speed.svg").exists()
