"""What is particular to Hopper's fused path. test_executor.py holds it to the common bounds."""

import re

import numpy as np
import pytest

from passes.refine import Refine
from replay.executor.executor import Executor
from replay.gpus.devices import devices
from tests.support import need, oracle, skip_without_gpu
from tracer.specs.abi import Backend

pytestmark = pytest.mark.gpu
RECIPES = [Refine(p1, p2).recipe for p1 in (1, 0) for p2 in (1, 0)]


@pytest.fixture(scope="module")
def hopper():
    skip_without_gpu()
    if devices(Backend.CUDA)[0].architecture != "sm_90":
        pytest.skip("needs a Hopper GPU")
    with Executor(RECIPES, Backend.CUDA) as executor:
        yield executor


@pytest.mark.parametrize(
    ("m", "n", "k", "batch"),
    [
        (1536, 1536, 192, 1),  # pairs of blocks, and a last wave that is cut in two
        (1663, 1409, 130, 1),  # the same for single blocks, with nothing aligned
        (256, 128, 64, 150),  # tiles of one step
        (130, 258, 1028, 2),  # two blocks split each strip
        (132, 70, 8192, 1),  # eight do
        (131, 72, 20001, 1),  # and read it twice
    ],
)
def test_every_output_of_every_schedule(hopper, m, n, k, batch):
    rng = np.random.default_rng(3)
    a, b, c = (rng.standard_normal((batch, *x), np.float32) for x in ((m, k), (k, n), (n, m)))
    a *= np.float32(2.0) ** rng.integers(-20, 20, (m, 1)).astype(np.float32)
    exact = 0.5 * np.float64(a) @ b + 3 * np.float64(c.mT)
    size = np.abs(a) @ np.abs(b) + 3 * np.abs(c.mT)
    for recipe in RECIPES:
        first = hopper.multiply(recipe, a, b, c.mT, 0.5, 3).output
        assert np.all(np.abs(first - exact) <= (2**-21 if recipe == RECIPES[0] else 2**-11) * size)
        turned = hopper.multiply(recipe, a.mT.copy().mT, b.mT.copy().mT, c.mT, 0.5, 3).output
        np.testing.assert_array_equal(turned, first)


def test_the_scratch_cap_changes_no_bit_of_a_product_in_parts(hopper, monkeypatch):
    a, b = np.random.default_rng(5).standard_normal((2, 1, 1024, 30_000), np.float32)
    operands = a, b.mT, np.zeros((1, 1024, 1024), np.float32)
    at_once = [hopper.multiply(recipe, *operands).output for recipe in RECIPES]
    monkeypatch.setenv("GEMMTRACE_MAX_SCRATCH", "100M")
    for recipe, expected in zip(RECIPES, at_once, strict=True):
        np.testing.assert_array_equal(hopper.multiply(recipe, *operands).output, expected)


@pytest.mark.usefixtures("hopper")
def test_many_parts_fit_a_cap_of_which_their_sums_take_most(work):
    need("torch")
    program = work.script("""
        import torch
        x = torch.empty(2**20, 512, device="cuda").random_(3).sub_(1)
        print(torch.equal((x.T @ x).double(), x.double().T @ x.double()))
    """)
    work.variables["GEMMTRACE_MAX_SCRATCH"] = "500M"
    done = work.apply("refine.yaml", *program)
    assert done.stdout == "True\n" and "1 of 2 GEMM calls rewritten" in done.stderr, done.stderr


def test_small_ragged_shapes(hopper):
    rng = np.random.default_rng(4)
    for _ in range(60):
        m, n, k = rng.choice([1, 2, 7, 63, 64, 65, 129, 260], 3)
        members = rng.choice([1, 3], 2)
        a, b = (
            rng.standard_normal(x, np.float32) for x in ((members[0], m, k), (members[1], k, n))
        )
        c = rng.standard_normal((members.max(), m, n), np.float32)
        a, b, c = (x.mT.copy().mT if rng.random() < 0.5 else x for x in (a, b, c))
        beta = rng.choice([0, 3])
        error = hopper.multiply(RECIPES[0], a, b, c, 1, beta).output - (
            np.float64(a) @ b + beta * np.float64(c)
        )
        assert np.all(np.abs(error) <= 2**-20 * (np.abs(a) @ np.abs(b) + beta * np.abs(c))), (
            m,
            n,
            k,
        )


@pytest.mark.parametrize("columns", [1, 32, 33, 200])
def test_few_and_many_outputs_take_the_safe_path(hopper, columns):
    a, b = oracle.operands("normal", 200, 200, 1500)
    a[77, 1:] *= np.float32(1e-12)
    b[0, :columns] = 0
    found = hopper.multiply(RECIPES[0], a[None], b[None], np.zeros((1, 200, 200), np.float32))
    assert found.guarded == columns
    assert oracle.errors(found.output[0], a, b)[1] < 2**-20


@pytest.mark.parametrize("recipe", [RECIPES[0], RECIPES[-1]], ids=["narrow", "wide"])
def test_what_the_guard_held_in_an_earlier_call_is_forgotten(hopper, recipe):
    """Each block has several tiles, of which few are in doubt, and the last wave is cut in two."""
    m, n, k = 2304, 4090, 100
    a, b = np.random.default_rng(6).uniform(1, 2, (2, 1, n, k)).astype(np.float32)
    a, b, c = a[:, :m], b.mT, np.zeros((1, m, n), np.float32)
    expected = hopper.multiply(recipe, a, b, c).output
    assert hopper.multiply(recipe, a * np.nan, b, c).guarded == m * n
    rows, columns = [5, 2200, 2303], [130, 4089]
    a[0, rows, 7] = b[0, 9, columns] = expected[0, rows] = expected[0, :, columns] = np.inf
    found = hopper.multiply(recipe, a, b, c)
    assert found.guarded == np.isinf(expected).sum()
    np.testing.assert_array_equal(found.output, expected)


def test_graphs_are_rewritten_and_keep_their_scratch(hopper, work):
    need("torch")
    program = work.script("""
        import torch
        x, w = torch.randn(2, 2048, 2048, device="cuda")
        bias, large = torch.randn(2048, device="cuda"), torch.randn(4096, 4096, device="cuda")
        def captured():
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                y = torch.nn.functional.linear(x[:1024], w, bias) @ torch.cat([w, x], 1)
            return graph, y, torch.cuda.Stream()
        torch.nn.functional.linear(x[:8], w, bias) @ w[:, :8]  # makes the handles
        graphs = [captured(), captured()]
        for _ in range(3):
            x.normal_()
            torch.cuda.synchronize()
            for graph, _, stream in graphs:
                with torch.cuda.stream(stream):
                    graph.replay()
            large @ large
            torch.cuda.synchronize()
            exact = (x[:1024].double() @ w.double().T + bias) @ torch.cat([w, x], 1).double()
            for _, y, _ in graphs:
                print(float((y - exact).norm() / exact.norm()))
    """)
    done = work.apply("fast.yaml", *program)
    assert "7 of 15 GEMM calls rewritten" in done.stderr
    assert max(map(float, done.stdout.split())) < 4e-7  # sgemm errs by 1e-6
    report = work.replay("fast.yaml", "--quick", "--", *program)
    assert report["rewritten"] == 7


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize("posed", ["", "sm_80"])
def test_sizes_past_32_bits_and_a_mirrored_epilogue(work, posed):
    """Entries of ±1 multiply exactly, so the sums of D's rows and columns check every output.

    It takes 40 GB of the GPU's memory.
    """
    need("torch")
    program = work.script("""
        import torch
        def signs(*shape, dtype=torch.float32):
            return torch.empty(shape, dtype=dtype, device="cuda").random_(2).mul_(2).sub_(1)
        def is_right(batch, m, n, k, dtype):
            a, b = signs(batch, m, k, dtype=dtype), signs(batch, k, n, dtype=dtype)
            d = a @ b
            rows = torch.equal(d.sum(2), (a * b.sum(2)[:, None]).sum(2))
            return rows and torch.equal(d.sum(1), (a.sum(1)[:, :, None] * b).sum(1))
        for dtype in (torch.float32, torch.float64):
            shapes = [(1, 47_000, 47_001, 64), (70_000, 8, 8, 40)]
            for shape in shapes + [(1, 128, 128, 17_000_001)] * (dtype == torch.float32):
                print(shape, dtype, is_right(*shape, dtype))
                torch.cuda.empty_cache()
        x, bias = signs(200, 9000), torch.arange(200.0, device="cuda")
        x[3, 8000] = torch.inf
        exact = (torch.stack([(x * row).sum(1) for row in x]) + bias).relu()
        print("mirrored", torch.equal(torch._addmm_activation(bias, x, x.T), exact))
    """)
    work.variables |= {"GEMMTRACE_AS_GPU": posed, "GEMMTRACE_TRIAL": "check"}
    work.variables["GEMMTRACE_MAX_SCRATCH"] = "10G"
    done = work.apply(work.pipeline("refine", "residues: {where: {dtype: fp64}}"), *program)
    assert done.stdout.count("True") == 6, done.stdout
    assert re.search(r"\b(\d+) of \1 GEMM calls rewritten", done.stderr), done.stderr
