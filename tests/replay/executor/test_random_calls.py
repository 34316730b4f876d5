"""Seeded calls of random shapes, layouts and data, on every execution path of a GPU."""

import numpy as np
import pytest

from passes.names import parse_recipe
from passes.refine import Refine
from replay.executor.abi import Reason
from replay.executor.executor import Executor
from tests.replay.executor.test_recipes import TYPES, distance, normal
from tests.support import need, oracle, skip_without_gpu, targets
from tracer.specs.abi import Backend

# With the most that an output may err, over |A|·|B|.
BOUNDS = {
    "refine(1,1,0)": 2**-18,
    "refine(0,1,0)": 2**-10,
    "refine(1,0,0)": 2**-10,
    "refine(0,0,0)": 2**-9,
    "residues": 2**-22,
}
EDGES = [1, 3, 64, 65, 127, 128, 130, 256, 300, 513]


@pytest.fixture(scope="module", params=["gpu-fused", "gpu-portable", "gpu-library"])
def target(request):
    with targets.Target.opened(request) as target:
        yield target


def draw_shape(rng):
    """Small and ragged, or with a long k, or with many tiles."""
    kind = rng.integers(4)
    if kind == 0:
        return *rng.integers(100, 400, 2), rng.integers(12_000, 30_000), (1, 1)
    if kind == 1:
        return rng.integers(1500, 2500), rng.integers(1500, 2500), rng.integers(1, 300), (1, 1)
    return *rng.choice(EDGES, 3), rng.choice([1, 1, 5], 2)


@pytest.mark.gpu
@pytest.mark.parametrize("name", BOUNDS)
def test_every_output_is_within_its_bound_and_the_same_twice(target, name):
    rng, recipe = np.random.default_rng(len(name)), parse_recipe(name)
    for index in range(14):
        m, n, k, members = draw_shape(rng)
        dtype = np.float32 if index % 4 else TYPES[rng.integers(4)]
        family = rng.choice(list(oracle.FAMILIES))
        a, b = oracle.operands(family, m, n, k, seed=index)
        a, b = (
            (x * normal(dtype, count, 1, 1)).astype(dtype)
            for x, count in zip((a, b), members, strict=True)
        )
        c = normal(dtype, max(members), m, n)
        a, b, c = (x.mT.copy().mT if rng.random() < 0.5 else x for x in (a, b, c))
        beta = rng.choice([0, 3])
        found, again = (target.multiply(recipe, a, b, c, 0.5, beta) for _ in range(2))
        case = (m, n, k, members, dtype, family)
        assert found.reason == Reason.REWRITTEN, case
        np.testing.assert_array_equal(found.output, again.output, str(case))
        a, b, c = (x.astype(np.result_type(x, np.float64)) for x in (a, b, c))
        size = 0.5 * abs(a) @ abs(b) + beta * abs(c)
        excess = abs(found.output - (0.5 * a @ b + beta * c)) / (BOUNDS[name] * size + 1e-37)
        assert excess.max() <= 1 + np.iscomplexobj(a), case


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "dtype", "shape"),
    [
        ("refine(1,1,0)", np.float32, (130, 100, 20_001)),  # in parts
        ("refine(0,0,0)", np.float32, (1790, 2040, 200)),  # with wide tiles
        ("refine(1,1,0)", np.complex64, (130, 70, 300)),
        ("refine(1,1,0)", np.float64, (130, 70, 300)),
    ],
)
def test_hoppers_other_orders_are_emulated_bit_for_bit(name, dtype, shape):
    skip_without_gpu()
    (m, n, k), recipe = shape, parse_recipe(name)
    operands = normal(dtype, 1, m, k), normal(dtype, 1, k, n), normal(dtype, 1, m, n), 0.3, -1.7
    with Executor([recipe], Backend.CUDA) as gpu, Executor([recipe], arithmetic="hopper") as cpu:
        np.testing.assert_array_equal(*(x.multiply(recipe, *operands).output for x in (gpu, cpu)))


def test_an_emulated_hopper_cuts_a_long_k_and_guards_each_part():
    a, b = normal(np.float32, 1, 70, 41_000), normal(np.float32, 1, 41_000, 70)
    a[0, 5, 1:], b[0, 0] = a[0, 5, 1:] * np.float32(1e-12), 0  # only its first part is in doubt
    c, recipe = normal(np.float32, 1, 70, 70), Refine().recipe
    with Executor([recipe], arithmetic="hopper") as emulated:
        found = emulated.multiply(recipe, a, b, c, 2, 0)
    exact = 2 * np.float64(a) @ b
    assert distance(found.output, exact) < 2e-7 and distance(found.output[0, 5], exact[0, 5]) < 2e-7
    assert 0 < found.guarded < 5  # the mean over the parts, of which one has 70


@pytest.mark.gpu
@pytest.mark.parametrize("posed", ["", "sm_80"])
def test_gram_matrices_and_triangles_of_an_unmodified_program(work, posed):
    skip_without_gpu()
    need("cupy")
    program = work.script("""
        import cupy, cupy.cublas
        rng = np.random.default_rng(0)
        for n, k in ((300, 70_001), (512, 9000), (1300, 500), (2048, 300)):
            x = rng.standard_normal((n, k)) + 1j * rng.standard_normal((n, k))
            for x in (np.float32(x.real), np.complex64(x)):
                exact = np.complex128(x) @ np.complex128(x).T
                for order in "CF":
                    y = cupy.asarray(x, order=order)
                    upper, lower = (cupy.cublas.syrk("N", y, lower=z).get() for z in (False, True))
                    for found in ((y @ y.T).get(), np.triu(upper) + np.tril(lower, -1)):
                        print(np.linalg.norm(found - exact) / np.linalg.norm(exact))
    """)
    work.variables |= {"GEMMTRACE_AS_GPU": posed, "GEMMTRACE_TRIAL": "check"}
    done = work.apply("refine.yaml", *program)
    assert "48 of 56 GEMM calls rewritten" in done.stderr
    assert max(map(float, done.stdout.split())) < 1e-6
