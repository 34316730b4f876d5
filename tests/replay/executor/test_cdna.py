"""AMD's fused kernel on the stand-in's emulated MFMA."""

import functools
import itertools
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from passes.demote import Demote
from passes.recipe import Format, Scaling
from passes.refine import Refine
from replay.executor.abi import Reason
from replay.executor.compile import compiled_image
from replay.executor.executor import Executor
from replay.executor.form import Form
from replay.executor.image import absent_image
from replay.executor.trial.checks import ORDERS
from replay.gpus.devices import devices
from replay.gpus.table import BY_NAME
from tests.support import oracle, standin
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
def _executor(fused, flush):
    image = compiled_image(devices(Backend.ROCM)[0], "cdna" if fused else "")
    image = replace(image, gpu=replace(image.gpu, flushes=flush))
    return Executor([*ORDERS, UNSCALED, *OTHERS], Backend.ROCM, image=image)


def _multiply(recipe, a, b, c=None, alpha=1, beta=0, fused=True, flush=False):
    a, b = (x if x.ndim == 3 else x[None] for x in (a, b))
    if c is None:
        c = np.full((max(len(a), len(b)), a.shape[1], b.shape[2]), np.nan, np.float32)
    product = _executor(fused, flush).multiply(recipe, a, b, c, alpha, beta)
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
    real = compiled_image(devices(Backend.ROCM)[0], "cdna")
    unit = replace(BY_NAME["mi200"].emulation, depth=real.gpu.emulation.depth)
    row = replace(real.gpu, chunk=96, emulation=unit)
    emulated = replace(absent_image(row, "", "auto"), fused_path="cdna")
    kernel = Executor(ORDERS, Backend.ROCM, image=replace(real, gpu=row))
    with mock.patch("replay.executor.executor.emulated_images", return_value=[emulated]):
        emulation = Executor(ORDERS)
    shapes = [(5, 70, 19), (70, 3, 96), (40, 30, 97), (130, 131, 192), (33, 65, 330)]
    for recipe, (m, n, k) in itertools.product(ORDERS, shapes):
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
        found = _executor(True, False).multiply(REFINE, a, a.mT, c, form=form).output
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
        gpu(_multiply, recipe, a, b, None, 1, 0, fused, flush, STANDIN_FAULT="flush:" * flush)
        for recipe, fused in ((REFINE, True), (REFINE, False), (None, False))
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


def test_it_takes_its_own_recipes_and_no_others(gpu):
    a, b = np.ones((2, 4, 10), np.float32), np.ones((10, 4), np.float32)
    for recipe in REFINE, *OTHERS:
        product = gpu(_multiply, recipe, a, b, STANDIN_FAULT=NO_LIBRARY)
        assert np.all(product.output == 10) == (recipe == REFINE)
