"""AMD's fused kernel on the stand-in's emulated MFMA, and the trial that decides where it runs."""

import functools
import itertools
import re
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from passes.demote import Demote
from passes.recipe import Format, Scaling
from passes.refine import Refine
from replay.executor import timing
from replay.executor.abi import Reason
from replay.executor.cdna import choice, shapes, trial
from replay.executor.cdna.shapes import EVERY_SHAPE, Point, ShapeClass, Timing
from replay.executor.compile import compiled_image, image_for, sources_digest
from replay.executor.executor import Executor
from replay.executor.form import Form
from replay.executor.image import absent_image
from replay.gpus.devices import Device, devices
from replay.gpus.table import BY_NAME
from tests.support import oracle, standin
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend, Fill, Operation

REFINE, UNSCALED = Refine().recipe, Refine(scaling=Scaling.NONE).recipe
OTHERS = [
    Refine(p3=1).recipe,
    Refine(2, 0, 0).recipe,
    Refine(format=Format.BF16).recipe,
    Demote().recipe,
]
NO_LIBRARY = "skip:gt_finish"  # so that only the fused kernel can give a result


@pytest.fixture(scope="module")
def gpu(host):
    with standin.process(host) as call:
        yield call


@pytest.fixture(scope="module", params=["gfx942", "gfx950"])
def either_mfma(request, gpu, host):
    """`gpu`, and then one with the wider instruction."""
    if request.param == "gfx942":
        yield gpu
        return
    with standin.process(host) as call:
        yield functools.partial(call, STANDIN_ARCH=request.param)


@functools.cache
def _executor(taken, flush):
    image = compiled_image(devices(Backend.ROCM)[0], "cdna" if taken else "", taken)
    image = replace(image, gpu=replace(image.gpu, flushes=flush))
    return Executor([*trial.RECIPES, UNSCALED, *OTHERS], Backend.ROCM, image=image)


def _multiply(recipe, a, b, c=None, alpha=1, beta=0, taken=EVERY_SHAPE, flush=False):
    a, b = (x if x.ndim == 3 else x[None] for x in (a, b))
    if c is None:
        c = np.full((max(len(a), len(b)), a.shape[1], b.shape[2]), np.nan, np.float32)
    product = _executor(taken, flush).multiply(recipe, a, b, c, alpha, beta)
    assert product.reason == (Reason.REWRITTEN if recipe else Reason.KEPT)
    return product


def _any_shapes():
    rng = np.random.default_rng(3)

    def matrices(members, rows, cols):
        stored = rng.standard_normal((members, rows * cols), np.float32)
        turned = stored.reshape(members, cols, rows).mT
        return turned if rng.random() < 0.5 else stored.reshape(members, rows, cols)

    # The first has a whole band of tiles and a part of one, in a number that 8 dies do not divide.
    sizes = [(1, 1100, 300, 5), (1, 300, 1100, 5), (1, 128, 128, 128)]
    for _ in range(16):
        m, n = rng.choice([1, 3, 51, 52, 64, 65, 127, 129, 180], 2)
        sizes.append((rng.choice([1, 3]), m, n, rng.choice([1, 31, 32, 33, 64, 65, 97])))
    for batch, m, n, k in sizes:
        a, b = matrices(rng.choice([1, batch]), m, k), matrices(rng.choice([1, batch]), k, n)
        a *= np.float32(2) ** rng.integers(-30, 30, (len(a), m, 1))
        b *= np.float32(2) ** rng.integers(-30, 30, (len(b), 1, n))
        size = np.float64(np.abs(a)) @ np.abs(b)
        c, alpha, beta = matrices(batch, m, n), rng.choice([1, -0.5]), rng.choice([0, 3])
        c *= size
        exact = alpha * np.float64(a) @ b + beta * np.float64(c)
        product = _multiply(REFINE, a, b, c if beta else c * np.nan, alpha, beta)
        error = np.abs(product.output - exact)
        assert np.all(error <= 2**-20 * (size + beta * np.abs(c))), (batch, m, n, k)
        assert product.guarded == 0


def test_any_shape_orientation_batch_and_scalars(either_mfma):
    either_mfma(_any_shapes, STANDIN_FAULT=NO_LIBRARY)


def _against_the_emulation():
    """The stand-in's MFMA rounds as MI200's, so the emulation is given that rule."""
    real = compiled_image(devices(Backend.ROCM)[0], "cdna", EVERY_SHAPE)
    unit = replace(BY_NAME["mi200"].emulation, depth=real.gpu.emulation.depth)
    row = replace(real.gpu, chunk=96, emulation=unit)
    emulated = replace(absent_image(row, "", "auto"), shapes=EVERY_SHAPE)
    kernel = Executor(trial.RECIPES, Backend.ROCM, image=replace(real, gpu=row))
    with mock.patch("replay.executor.executor.emulated_images", return_value=[emulated]):
        emulation = Executor(trial.RECIPES)
    shapes = [(5, 70, 19), (70, 3, 96), (40, 30, 97), (130, 131, 192), (33, 65, 330)]
    for recipe, (m, n, k) in itertools.product(trial.RECIPES, shapes):
        a, b = (np.stack([x, 1 - x]) for x in oracle.operands("normal", m, n, k))
        for c in np.zeros((2, m, n), np.float32), np.zeros((2, n, m), np.float32).mT:
            ours, theirs = (x.multiply(recipe, a, b, c).output for x in (emulation, kernel))
            np.testing.assert_array_equal(ours, theirs, err_msg=f"{recipe.name} {m} {n} {k}")
            assert oracle.errors(theirs[1], a[1], b[1])[1] < 2**-10


def _triangles():
    a = np.random.default_rng(5).standard_normal((2, 260, 20), np.float32)
    c, exact = np.full((2, 260, 260), 7, np.float32), np.float64(a) @ a.mT
    for fill, written in (Fill.LOWER, np.tri(260) > 0), (Fill.UPPER, np.tri(260).T > 0):
        form = Form(Operation.SYRK, fill)
        found = _executor(EVERY_SHAPE, False).multiply(REFINE, a, a.mT, c, form=form).output
        np.testing.assert_allclose(found, np.where(written, exact, 7), atol=2e-5)


def test_a_triangle_has_all_its_tiles(gpu):
    gpu(_triangles, STANDIN_FAULT=NO_LIBRARY)


def test_the_emulation_gives_its_bits_in_one_chunk_or_several(either_mfma):
    either_mfma(_against_the_emulation, STANDIN_FAULT=NO_LIBRARY)


@pytest.mark.parametrize("orders", [(0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0)])
def test_each_order_is_the_oracles_sum(gpu, orders):
    a, b = oracle.operands("normal", 70, 131, 90)
    found = gpu(_multiply, Refine(*orders).recipe, a, b, STANDIN_FAULT=NO_LIBRARY).output[0]
    expected = oracle.product(a, b, *orders)
    assert np.linalg.norm(found - expected) < 2e-7 * np.linalg.norm(expected)


@pytest.mark.parametrize("flush", [False, True], ids=["mi300", "mi200"])
@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_it_is_as_accurate_as_native_and_guards_as_the_library_does(gpu, family, flush):
    a, b = oracle.operands(family, 70, 67, 200)
    fused, library, native = (
        gpu(_multiply, recipe, a, b, None, 1, 0, taken, flush, STANDIN_FAULT="flush:" * flush)
        for recipe, taken in ((REFINE, EVERY_SHAPE), (REFINE, ()), (None, ()))
    )
    frobenius, largest = oracle.errors(fused.output[0], a, b)
    native_frobenius, native_largest = oracle.errors(native.output[0], a, b)
    assert frobenius <= max(2 * native_frobenius, 2**-21)
    assert largest <= max(4 * native_largest, 2**-18)
    assert fused.guarded == library.guarded


def test_unscaled_slices_are_summed_with_no_weight(gpu):
    a, b = (x + np.sign(x) for x in oracle.operands("normal", 70, 67, 90))
    found = gpu(_multiply, UNSCALED, a, b, STANDIN_FAULT=NO_LIBRARY).output[0]
    expected = oracle.product(a, b, 1, 1, 0, scaled=False)
    assert np.linalg.norm(found - expected) < 2e-7 * np.linalg.norm(expected)


def test_the_guard_takes_only_the_entries_in_doubt_and_reads_c_once(gpu):
    a, b = oracle.operands("normal", 200, 190, 40)
    a[70, :], a[70, 0] = 1e-12 * a[70, :], 1
    b[0, [3, 189]] = 0
    c = np.float32(1e-12) * oracle.operands("normal", 200, 1, 190)[0][None]
    found = gpu(_multiply, REFINE, a, b, c, 0.5, 3, STANDIN_FAULT=NO_LIBRARY)
    assert found.guarded == 2
    error = np.abs(found.output[0] - 0.5 * np.float64(a) @ b - 3 * np.float64(c[0]))
    assert np.all(error <= 2**-19 * (np.abs(a) @ np.abs(b) + 3 * np.abs(c[0])))


def test_it_takes_the_listed_shapes_and_its_own_recipes_and_no_others(gpu):
    def is_fused(recipe, batch, m, n, k, taken):
        a, b = np.ones((batch, m, k), np.float32), np.ones((k, n), np.float32)
        product = gpu(_multiply, recipe, a, b, None, 1, 0, taken, STANDIN_FAULT=NO_LIBRARY)
        return bool(np.all(product.output == k))

    listed = (ShapeClass(range(3, 4), edge=range(4, 8), tiles=range(2, 4), k=range(10, 20)),)
    inside = [(2, 4, 4, 10), (3, 7, 9, 19), (1, 129, 4, 10)]
    outside = [
        (1, 4, 4, 10),
        (4, 4, 4, 10),
        (2, 9, 3, 10),
        (2, 8, 8, 10),
        (2, 4, 4, 9),
        (2, 4, 4, 20),
    ]
    assert [each for each in inside + outside if is_fused(REFINE, *each, listed)] == inside
    assert not is_fused(Refine(1, 0, 0).recipe, *inside[0], listed)
    assert not any(is_fused(recipe, *inside[0], EVERY_SHAPE) for recipe in OTHERS)


@pytest.mark.parametrize("multiprocessors", [1, 4, 110, 304])
def test_a_call_is_in_one_class_at_most_and_none_is_past_the_timed_k(multiprocessors):
    classes = [each for each, _ in shapes.classes(multiprocessors)]
    edges, tiles = (63, 64, 127, 128, 9999), (1, 2, 27, 76, 304, 1216, 10**6)
    for call in itertools.product((1, 2, 3), edges, tiles, (1, 512, 513, 4096, 16384, 16385)):
        point = Point(*call)
        timed = point.k <= (16384 if point.edge >= 128 else 512 if point.edge >= 64 else 0)
        assert sum(each.holds(point) for each in classes) == timed


def test_a_class_is_won_only_by_a_clear_win_at_all_its_corners():
    def taken(loss, fused_ns):
        timings = [Timing(each, 50, 100) for each in shapes.points(304) if each != loss]
        won = shapes.won(timings + [Timing(loss, fused_ns, 100)] * bool(fused_ns), 304)
        calls = [(3, 500, tiles, k) for tiles in (5, 100, 400, 5000) for k in (300, 3000, 9000)]
        return "".join("+" if any(x.holds(Point(*call)) for x in won) else "-" for call in calls)

    assert taken(Point(3, 128, 304, 512), 94) == "+++" * 4
    assert taken(Point(3, 128, 304, 512), 96) == "+++" "--+" "--+" "+++"  # fmt: skip
    assert taken(Point(3, 128, 1, 16384), None) == "++-" + "+++" * 3
    assert taken(Point(2, 128, 304, 512), 200) == "+++" * 4


def _check():
    trial.Paths(0).check()


@pytest.mark.parametrize(
    ("fault", "case"),
    [
        ("transposed:gt_cdna", "refine(0,0,0) with ragged edges"),
        ("coarse:gt_cdna_12", "with ragged edges"),
        ("skip:gt_cdna_21", "with a batch"),
        ("flush:gt_cdna_22", "refine(1,1,0) with small entries"),
    ],
)
def test_the_trial_finds_a_fault_in_any_of_the_four_kernels(gpu, fault, case):
    with pytest.raises(GemmtraceError, match=re.escape(f"{case} differ from the library's")):
        gpu(_check, STANDIN_FAULT=fault)


def _choose(again=False):
    """With few and small points, and so in this process."""

    def call(_function, *arguments, seconds):
        return trial.run(*arguments)

    device = replace(devices(Backend.ROCM)[0], multiprocessors=1)
    with (
        mock.patch.object(shapes, "DEPTHS", {64: (8, 16)}),
        mock.patch.object(choice.child, "call", call),
        mock.patch.object(choice, "devices", lambda _: [device]),
        mock.patch.object(trial, "devices", lambda _: [device]),
        mock.patch.multiple(timing, FEWEST_READINGS=1, MOST_READINGS=1, MOST_IN_A_BURST=1),
        mock.patch.object(trial.Paths, "check"),
    ):
        return choice.choose(device, "some source", again=again)


def test_a_slow_kernel_is_left_out_and_the_verdict_stands_until_it_is_retried(gpu):
    def choose(slow, again=False):
        return gpu(_choose, again, STANDIN_FAULT=f"slow:{slow}", GEMMTRACE_AMD_FUSED="auto")

    slow = choose("gt_cdna")
    assert (slow.shapes, slow.failed) == ((), False)
    assert "not used" in slow.verdict
    assert "faster than the library in none of 6" in slow.verdict
    assert {each.point.k for each in slow.timings} == {8}, "a hopeless k is not made longer"
    assert choose("gt_finish") == slow
    fast = choose("gt_finish", again=True)
    assert len(fast.shapes) == 6
    assert choose("gt_cdna") == fast


def _choose_for_real(seconds):
    with mock.patch.object(choice, "TRIAL_SECONDS", seconds):
        device = devices(Backend.ROCM)[0]
        compiled_image(device, "cdna", EVERY_SHAPE)
        try:
            return choice.choose(device, sources_digest(), again=True), image_for(
                device, kernel="auto"
            )
        finally:
            for path in choice.cache_folder().glob("cdna-*.json"):
                path.unlink()


@pytest.mark.parametrize(
    ("fault", "seconds", "cause"),
    [
        ("crash", 200, "killed by signal 6.*memory access fault"),
        ("hang", 2, "did not end within 2"),
    ],
)
def test_a_kernel_that_crashes_or_hangs_leaves_the_library_path(gpu, fault, seconds, cause):
    variables = {"STANDIN_FAULT": f"{fault}:gt_cdna", "GEMMTRACE_AMD_FUSED": "auto"}
    chosen, image = gpu(_choose_for_real, seconds, **variables)
    assert (chosen.failed, chosen.shapes, image.shapes) == (True, (), ())
    assert re.search(f"not used: it failed its trial.*{cause}", image.note)


MI300 = Device(Backend.ROCM, "MI300", "gfx942:xnack-", 304)


@pytest.fixture
def trials(monkeypatch, tmp_path):
    """In place of the trial's process, one that wins everywhere."""
    timings = [Timing(each, 1, 2) for each in shapes.points(304)]
    call = mock.Mock(return_value=timings)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv(choice.SETTING, raising=False)
    monkeypatch.setattr(choice.child, "call", call)
    monkeypatch.setattr(choice, "devices", lambda _: [MI300])
    monkeypatch.setattr(choice, "runtime_version", lambda _: 1)
    return call


def test_a_verdict_is_for_one_source_and_runtime_and_survives_damage(trials, monkeypatch, tmp_path):
    first = choice.choose(MI300, "source")
    assert first.shapes
    assert (choice.choose(MI300, "source"), trials.call_count) == (first, 1)
    (path,) = tmp_path.glob("gemmtrace/cdna-*.json")
    for count, damage in enumerate(["", "7", '{"timings": [[1, 2, 3]]}'], 2):
        path.write_text(damage)
        assert (choice.choose(MI300, "source"), trials.call_count) == (first, count)
    choice.choose(MI300, "another source")
    monkeypatch.setattr(choice, "runtime_version", lambda _: 2)
    choice.choose(MI300, "source")
    assert trials.call_count == 6


def test_no_trial_is_held_whose_verdict_cannot_be_kept_or_used(trials, monkeypatch, tmp_path):
    assert "this is gfx1100" in choice.choose(replace(MI300, architecture="gfx1100"), "").verdict
    (tmp_path / "gemmtrace").write_text("not a folder")
    assert "not used: its trial could not be kept" in choice.choose(MI300, "").verdict
    monkeypatch.setenv(choice.SETTING, "Never")
    assert "is never" in choice.choose(MI300, "").verdict
    monkeypatch.setenv(choice.SETTING, "alway")
    with pytest.raises(GemmtraceError, match="Did you mean 'always'"):
        choice.choose(MI300, "")
    assert not trials.called


def test_apply_says_which_path_it_took_and_why(work, host, client):
    work.variables |= standin.environment(host) | {choice.SETTING: "always"}
    chain = client("chain", host)
    said = work.apply("refine.yaml", chain, "out.txt").stderr
    assert "fused kernel multiplied 3 of 3 calls" in said
    assert "on stand-in the fused kernel is used: it was right in its trial" in said
    work.variables["STANDIN_FAULT"] = "crash:gt_cdna"
    said = work.apply("refine.yaml", "--kernel", "library", chain, "out.txt").stderr
    assert "multiplied 0 of 3 calls" in said
    assert "not used: --kernel is library" in said
