"""The trial of a GPU that has no measured rates, and `profitable` going by it."""

import json
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from replay.costs import Shapes
from replay.costs.model import Model
from replay.executor import timing
from replay.executor.abi import Reason, Way
from replay.executor.compile import KERNELS, compiled_image, image_for
from replay.executor.image import absent_image
from replay.executor.library import LoadedPlan
from replay.executor.trial import hold, store, times, verdict, ways, worker
from replay.executor.trial.hold import Findings, Limits
from replay.executor.trial.mode import Mode, mode_of
from replay.executor.trial.times import REFINE, RESIDUES, Case, Shape
from replay.gpus.devices import devices
from replay.gpus.table import BY_NAME, gpu_of
from tests.support import need, recorded, skip_without_gpu, standin
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend, DType

AMPERE = absent_image(gpu_of("sm_80"), "an A100", "auto")
AMPERE = replace(AMPERE, device=replace(AMPERE.device, multiprocessors=108))
FP32, FP64 = DType.FP32, DType.FP64


def timed(seconds_of, failed=()):
    """`AMPERE` after a trial in which each product took `seconds_of(case)`."""
    image = replace(AMPERE, failed_paths=failed)
    cases = hold._cases(ways.Ways(image), [*times.SHAPES, *times.LARGE_SHAPES])
    passed = [each for each in ("sm80", "parts", "library") if each not in failed]
    found = Findings(passed, dict.fromkeys(failed, "wrong"), {x: seconds_of(x) for x in cases})
    return verdict.tried(AMPERE, found, "")


def at_rates(native=20e12, fused=60e12, library=10e12, fp64=10e12):
    """A GPU that has these rates on every shape, after a launch."""

    def seconds_of(case):
        rate = {Way.FUSED: fused, Way.LIBRARY: library}.get(case.way, native)
        return 2e-6 + 2 * case.shape.work / (rate if case.recipe or case.dtype == FP32 else fp64)

    return seconds_of


def decided(image, *shape, dtype=FP32, recipe=REFINE):
    plan, call = LoadedPlan([recipe], [image]), Case(dtype, Shape(*shape), Way.NATIVE).record()
    return plan.profit(recipe, call), plan.path(recipe, call)[0]


def test_the_checks_reach_every_path():
    others = (absent_image(BY_NAME[name], name, "auto") for name in ("hopper", "mi300x"))
    asked = map(ways.Ways, (AMPERE, *others))
    reached = {each.path(case) for each in asked for _, case in each.to_check()}
    rows = "".join(path.read_text() for path in (KERNELS.parent / "native/gpu/paths").glob("*.c"))
    assert reached == set(re.findall(r'\.title = "(.*)"', rows))


def test_profitable_follows_the_times_of_each_class_type_and_path():
    assert decided(AMPERE, 3000, 3000, 3000) == (Reason.NO_GAIN, "sm80")
    fast = timed(at_rates())
    assert decided(fast, 3000, 3000, 3000) == (Reason.REWRITTEN, "sm80")
    assert decided(fast, 256, 256, 70_000) == (Reason.REWRITTEN, "parts")
    assert decided(timed(at_rates(fused=21e12)), 2048, 2048, 2048)[0] == Reason.SLOWER
    by_library = timed(at_rates(library=90e12))
    assert decided(by_library, 256, 256, 70_000) == (Reason.REWRITTEN, "library")
    assert "the fused kernel is not used: it was right" in by_library.note
    for fp64, reason in (10e12, Reason.SLOWER), (1e12, Reason.REWRITTEN):
        image = timed(at_rates(fp64=fp64))
        assert decided(image, 3000, 3000, 3000, dtype=FP64, recipe=RESIDUES)[0] == reason

    thin = timed(lambda x: at_rates(native=200e12 if min(x.shape[:2]) <= 128 else 20e12)(x))
    found = [decided(thin, 5000, n, 3000)[0] for n in (100, 3000)]
    assert found == [Reason.SLOWER, Reason.REWRITTEN]


def test_a_gain_must_be_larger_the_further_a_call_is_from_what_was_timed():
    image = timed(at_rates(fused=22.5e12))
    found = [decided(image, n, n, n)[0] for n in (8192, 40_000)]
    assert found == [Reason.REWRITTEN, Reason.SLOWER]


def test_what_failed_or_was_not_timed_is_not_used():
    assert decided(timed(at_rates(), ("parts",)), 256, 256, 70_000) == (Reason.REWRITTEN, "sm80")
    assert decided(timed(at_rates(), ("sm80",)), 256, 256, 70_000) == (Reason.SLOWER, "library")
    assert decided(timed(at_rates(), ("sm80", "library")), 999, 999, 999)[0] == Reason.FAILED_TRIAL
    image = timed(lambda case: None if case.shape.batch > 1 else at_rates()(case))
    assert decided(image, 256, 256, 256, 64)[0] == Reason.UNTIMED
    assert "for 124 of 156 classes" in image.note
    model, shapes = Model(image), Shapes([256, 2048], [256, 2048], [256, 2048], [64, 1])
    assert model.seconds(shapes, REFINE) == pytest.approx([np.inf, 2e-6 + 2 * 2048**3 / 60e12])
    assert np.isfinite(model.seconds(shapes, None)).all()
    assert np.isfinite(model.seconds(Shapes(64, 64, 64, dtype=DType.FP16), None))
    assert "an A100 from the times of its trial" in model.label


def test_half_of_a_real_gpus_times_choose_well_for_the_other_half():
    rows = np.loadtxt(Path(recorded.__file__).with_name("hopper_times.txt"))
    hopper = absent_image(BY_NAME["hopper"], "an H200", "auto")
    gains, taken = rows[:, 5] / rows[:, 6], np.zeros(len(rows), bool)
    cases = [Case(FP32, Shape(*map(int, x[:4])), Way.NATIVE, None, bool(x[4])) for x in rows]
    for half in (0, 1):
        known = {}
        for case, (native, ours) in zip(cases[half::2], rows[half::2, 5:7] / 1e6, strict=True):
            known |= {case: native, case._replace(way=Way.FUSED, recipe=REFINE): ours}
        plan = LoadedPlan([REFINE], [verdict.tried(hopper, Findings(["sm90"], {}, known), "")])
        others = cases[1 - half :: 2]
        taken[1 - half :: 2] = [plan.profit(REFINE, x.record()) == Reason.REWRITTEN for x in others]
    assert np.mean(gains[taken] > 1) > 0.9
    assert taken[gains > 2].mean() > 0.9


FOUND = Findings(["library"], {"sm80": "wrong"}, {Case(FP32, Shape(1, 2, 3), Way.FUSED, REFINE): 1})


def test_ranks_hold_one_trial_between_them_even_one_that_fails(tmp_path):
    def ranks(path, outcome):
        held = mock.Mock(side_effect=lambda: time.sleep(0.5) or outcome())
        with ThreadPoolExecutor(4) as pool:
            futures = [pool.submit(store.kept, path, held, False) for _ in range(4)]
        assert held.call_count == 1
        return [each.exception() or each.result() for each in futures]

    assert ranks(tmp_path / "a.json", lambda: FOUND) == [FOUND] * 4
    failures = ranks(tmp_path / "b.json", mock.Mock(side_effect=GemmtraceError("it is busy")))
    assert [*map(str, failures)] == ["it is busy"] * 4
    assert ranks(tmp_path / "b.json", lambda: FOUND) == [FOUND] * 4, "a later job tries again"


def test_findings_outlast_damage_and_a_killed_holder(tmp_path, monkeypatch):
    path, held = tmp_path / "trial.json", mock.Mock(return_value=FOUND)
    claim = path.with_suffix(".held")
    claim.symlink_to("another host 1")
    os.utime(claim, (0, 0), follow_symlinks=False)
    monkeypatch.setattr(store, "_ABANDONED_SECONDS", 10**6)
    for count, damage in enumerate(["", "7", '{"times": [[1, 2, 3]]}'], 1):
        if count == 2:  # by a process of this host that is gone: no id is so high
            claim.symlink_to(f"{store._process_table()} {2**23}")
        path.write_text(damage)
        assert store.kept(path, held, False) == store.kept(path, held, False) == FOUND
        assert held.call_count == count


def test_findings_are_for_one_gpu_source_and_runtime_and_need_a_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(verdict, "hold", held := mock.Mock(return_value=FOUND))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    other = replace(AMPERE, device=replace(AMPERE.device, multiprocessors=2))
    trials = (AMPERE, "a", 1), (other, "a", 1), (AMPERE, "b", 1), (AMPERE, "a", 2)
    for image, sources, version in trials * 2:
        monkeypatch.setattr(verdict, "runtime_version", mock.Mock(return_value=version))
        verdict.findings_of(image, sources, Mode.FULL)
    monkeypatch.setenv("XDG_CACHE_HOME", str(next(tmp_path.glob("*/*.json"))))
    with pytest.raises(GemmtraceError, match="no trial could be held and kept"):
        verdict.findings_of(AMPERE, "a", Mode.FULL)
    assert held.call_count == 4


def test_a_misspelt_setting_is_refused(monkeypatch):
    monkeypatch.setenv("GEMMTRACE_AMD_FUSED", "alway")
    assert mode_of(Backend.CUDA)[0] == Mode.FULL
    with pytest.raises(GemmtraceError, match="Did you mean 'always'"):
        mode_of(Backend.ROCM)


@pytest.fixture(scope="module")
def gpu(host):
    with standin.process(host) as call:
        yield call


def _image():
    return compiled_image(devices(Backend.ROCM)[0], "cdna")


def _check_fused():
    worker.check_fused(_image())


@pytest.mark.parametrize(
    ("fault", "case"),
    [
        ("transposed:gt_cdna", "refine(0,0,0) in fp32 with ragged edges"),
        ("coarse:gt_cdna_12", "with ragged edges"),
        ("skip:gt_cdna_21", "refine(1,0,0) in fp32 with a batch"),
        ("flush:gt_cdna_22", "refine(1,1,0) in fp32 with small entries"),
    ],
)
def test_a_fault_in_any_of_the_four_fused_kernels_is_found(gpu, fault, case):
    with pytest.raises(GemmtraceError, match=re.escape(case)):
        gpu(_check_fused, STANDIN_FAULT=fault)


def _in_this_process(_function, orders, journal, seconds):
    """In place of `child.call`, with one check for each path and no alarm."""
    every = ways.Ways(orders.image)
    few = {every.path(case): (check, case) for check, case in list(every.to_check())[::-1]}
    with (
        mock.patch.object(ways.Ways, "to_check", lambda _: reversed(few.values())),
        mock.patch.object(worker, "signal"),
        mock.patch.dict(os.environ),
        mock.patch.multiple(timing, FEWEST_READINGS=1, MOST_READINGS=1, MOST_IN_A_BURST=1),
    ):
        worker.run(orders, journal)


def _small_trial():
    with (
        mock.patch.multiple(
            times, SHAPES=[Shape(16, 16, 16), Shape(999, 999, 99)], LARGE_SHAPES=[]
        ),
        mock.patch.object(hold, "LIMITS", Limits(bytes=2**22)),
        mock.patch.object(hold.child, "call", _in_this_process),
    ):
        found = hold.hold(_image(), timed=True)
    return found, verdict.tried(_image(), found, "")


@pytest.mark.parametrize(("slow", "way"), [("gt_cdna", Way.LIBRARY), ("gt_finish", Way.FUSED)])
def test_each_way_is_timed_and_the_faster_one_is_taken(gpu, slow, way):
    found, image = gpu(_small_trial, STANDIN_FAULT=f"slow:{slow}")
    assert {*found.passed} == {"cdna", "library", "general", "residues", "direct", "dgemm"}
    assert {case.dtype for case, x in found.times.items() if x and case.recipe} == {*times.RECIPES}
    ours = {case: x for case, x in found.times.items() if case.recipe}
    assert all(bool(x) == (case.shape.m == 16) for case, x in ours.items()), "999 is too large"
    call = Case(FP32, Shape(20, 20, 20), Way.NATIVE).record()
    assert LoadedPlan([REFINE], [image]).path(REFINE, call)[1] == way


def test_a_wrong_path_is_left_out_and_the_others_are_still_timed(gpu):
    found, image = gpu(_small_trial, STANDIN_FAULT="skip:gt_residues_reduce")
    assert list(found.failed) == ["residues"]
    assert {x.recipe for x in found.times if x.dtype == FP64} == {None, REFINE}
    assert decided(image, 999, 999, 999, dtype=FP64, recipe=RESIDUES)[0] == Reason.FAILED_TRIAL


def _after_a_hang():
    """The worker that hangs is a real child, and the next is not, to save time."""
    workers = iter([hold.child.call, _in_this_process])
    with (
        mock.patch.object(hold, "LIMITS", Limits(step_seconds=0.5)),
        mock.patch.object(hold.child, "call", lambda *x, **y: next(workers)(*x, **y)),
    ):
        return hold.hold(_image(), timed=False)


def _out_of_time():
    def never_ends(_function, _orders, journal, seconds):
        journal.write_text('["step", "cdna"]\n')
        time.sleep(seconds + 0.1)
        raise GemmtraceError("it did not end")

    with (
        mock.patch.object(hold, "LIMITS", Limits(seconds=1)),
        mock.patch.object(hold.child, "call", never_ends),
    ):
        hold.hold(_image(), timed=False)


def test_a_machine_too_slow_for_the_checks_condemns_no_path(gpu):
    with pytest.raises(GemmtraceError, match="did not end"):
        gpu(_out_of_time)


def test_a_kernel_that_hangs_is_left_out(gpu):
    found = gpu(_after_a_hang, STANDIN_FAULT="hang:gt_cdna")
    assert found.failed == {"cdna": "one product did not end within 0.5 s"}
    assert "library" in found.passed


def test_a_kernel_that_crashes_harms_no_program_and_is_tried_once(work, host, client):
    settings = {"GEMMTRACE_TRIAL": "check", "STANDIN_FAULT": "crash:gt_cdna"}
    cache = work.path / "cache/gemmtrace"
    cache.mkdir(parents=True)
    for compiled in Path(os.environ["XDG_CACHE_HOME"]).glob("gemmtrace/" + "?" * 32):
        (cache / compiled.name).symlink_to(compiled)
    work.variables |= standin.environment(host) | settings | {"XDG_CACHE_HOME": cache.parent}
    standin.build_client_library("chain", work.path, host)
    program = work.script("""
        import ctypes, gemmtrace
        with gemmtrace.applied("refine"):
            ctypes.CDLL("./libchain.so").chain(2, (ctypes.c_char_p * 2)(b"", b"in.txt"))
    """)
    first = work.run(*program).stderr
    assert "Trying stand-in: checking each execution path against fp64" in first
    assert re.search("The cdna path failed.*signal 6.*memory access fault", first)
    second = work.apply("refine.yaml", client("chain", host), "out.txt").stderr
    assert "Trying" not in second
    for said in first, second:
        assert "3 of 3 GEMM calls rewritten" in said
        assert "fused kernel multiplied 0 of 3 calls" in said
        assert "on stand-in the cdna path is not used: it failed its trial" in said
    work.run(client("chain", host), "native.txt")
    block, applied, native = (np.loadtxt(work.path / f"{x}.txt") for x in ("in", "out", "native"))
    assert np.array_equal(block, applied)
    assert 0 < np.linalg.norm(applied - native) < 2e-6 * np.linalg.norm(native)


def _sweep_and_keep(path):
    """Estimates for one shape before and after a sweep of it, and the sweep's own times."""
    import gemmtrace

    found = Findings(
        ["cdna"], {}, dict.fromkeys(hold._cases(ways.Ways(_image()), times.SHAPES), 1.0)
    )
    with mock.patch.object(verdict, "hold", return_value=found):
        reports = [
            gemmtrace.sweep(path, "refine", **options).to_json()
            for options in ({"target": "here"}, {"keep_times": True}, {"target": "here"})
        ]
    return reports


def test_a_sweeps_times_feed_the_estimates_for_this_gpu(gpu, work):
    trace = work.trace(*work.script("normal(40, 30) @ normal(30, 20)"))
    settings = {"GEMMTRACE_TRIAL": "full", "STANDIN_FAULT": "slow:gt_cdna"}
    reports = gpu(_sweep_and_keep, trace.path, CUDA_VISIBLE_DEVICES="", **settings)
    before, measured, after = ([row["seconds"] for row in each["total"]] for each in reports)
    assert after == pytest.approx(measured, rel=1e-4) and before[0] > 100 * measured[0]
    assert "kept 2 times" in reports[1]["notes"][-1]
    assert reports[2]["timing"] == "estimated for stand-in from the times of its trial"
    command = "replay", "sweep", trace.path, "--keep-times"
    assert "measures on a GPU" in work.refuse(*command, "--target", "hopper")


@pytest.mark.gpu
def test_a_gpu_that_poses_as_ampere_is_tried_once_and_then_gains(work, monkeypatch):
    skip_without_gpu()
    need("torch")
    monkeypatch.setenv("GEMMTRACE_AS_GPU", "sm_80")
    program = work.script("""
        import torch
        for m, n, k in (4096, 4096, 4096), (8, 8192, 8192):
            a, b = torch.randn(m, k, device="cuda"), torch.randn(k, n, device="cuda")
            exact = a.double() @ b.double()
            assert ((a @ b) - exact).norm() < 2e-6 * exact.norm()
    """)
    ranks = [work.start("replay", "apply", "--pass", "fast.yaml", *program) for _ in range(2)]
    said = [each.communicate()[1] for each in ranks]
    print(*said, sep="\n")
    assert [each.returncode for each in ranks] == [0, 0]
    assert sum("Trying" in each for each in said) <= 1
    for each in said:
        assert "1 of 4 GEMM calls rewritten" in each
        assert "fused kernel multiplied 1 of 1 call" in each
    kept = Path(os.environ["XDG_CACHE_HOME"]).glob("gemmtrace/trial-*.json")
    trials = [json.loads(path.read_text()) for path in kept]
    (found,) = (each for each in trials if each["times"] and "cdna" not in each["passed"])
    assert found["failed"] == {} and found["seconds"] < 60
    assert {"sm80", "parts", "library", "cast", "general", "residues"} <= {*found["passed"]}
    assert image_for(devices(Backend.CUDA)[0], "auto").timings


def test_a_batch_of_few_tiles_and_a_long_k_is_not_taken_for_a_full_gpu():
    """On an H200 posing as sm_80, the first two ran at under 0.4 of sgemm's speed."""
    rates = BY_NAME["hopper"].rates._replace(fp16=430e12)  # what `mma.sync` reaches there
    device = replace(AMPERE.device, multiprocessors=132)
    image = replace(AMPERE, device=device, gpu=replace(AMPERE.gpu, rates=rates))
    assert (
        decided(image, 320, 128, 3416, 4)[0] == decided(image, 192, 88, 3368, 4)[0] == Reason.SLOWER
    )
    assert decided(image, 4096, 4096, 4096)[0] == Reason.REWRITTEN
    call = Case(FP32, Shape(320, 128, 3416, 4), Way.NATIVE).record()[None]
    one_tile = 3416 / 32 * 0.93e-6  # a block takes that long for each panel
    assert 1 < LoadedPlan([REFINE], [image]).seconds(REFINE, call)[0] / one_tile < 2
