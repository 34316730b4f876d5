"""`gemmtrace.applied`, in the test's own process unless a fresh one is the point."""

import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
import scipy.linalg

import gemmtrace
from gemmtrace import GemmtraceError, Pipeline
from tests.support import system_blas, tool
from tracer.record import launch
from tracer.trace.reader import Trace

# fp16 rounds this number to 1 + 2^-9, and bf16 to 1.
X = np.diag(np.full(8, 1 + 2**-9 + 2**-11 - 2**-12, np.float32))
IDENTITY = np.eye(8, dtype=np.float32)
RECIPES = {float(X[0, 0]): "native", 1 + 2**-9: "fp16", 1.0: "bf16"}
BF16 = Pipeline({"demote": {"format": "bf16"}})
_RECIPE = f"""
    import gemmtrace
    x, identity = np.diag(np.full(8, {float(X[0, 0])}, np.float32)), np.eye(8, dtype=np.float32)
    def recipe():
        return {RECIPES}[float((x @ identity)[0, 0])]
"""
# An emulation needs no child process to look for GPUs, which takes a second.
_APPLIED = (
    "gemmtrace.applied(gemmtrace.Pipeline({'demote': {'format': 'bf16'}}), arithmetic='hopper')"
)


def recipe(multiply=np.matmul):
    return RECIPES[float(multiply(X, IDENTITY)[0, 0])]


@pytest.fixture(scope="module")
def fp16():
    return gemmtrace.applied("fp16", quiet=True)


@pytest.fixture(scope="module")
def bf16():
    return gemmtrace.applied(BF16, quiet=True)


def test_only_calls_within_the_block_are_rewritten(capsys):
    def by_scipy(a, b):  # which keeps the function's address in a table
        return scipy.linalg.blas.sgemm(1, a, b)

    assert recipe() == recipe(by_scipy) == "native"
    with gemmtrace.applied("fp16") as counts:
        assert recipe() == recipe(by_scipy) == "fp16"
        np.ones((8, 8)) @ np.ones((8, 8))
    assert recipe() == recipe(by_scipy) == "native"
    assert (counts.calls, counts.rewritten) == (3, 2)
    assert "2 of 3 GEMM calls rewritten" in capsys.readouterr().err


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_ends_the_plan(fp16, error):
    with pytest.raises(error), fp16:
        assert recipe() == "fp16"
        signal.default_int_handler(0, None) if error is KeyboardInterrupt else int("")
    assert recipe() == "native"


def test_it_decorates_a_function_but_none_whose_body_would_run_after_the_block(fp16):
    async def serve():
        return recipe()

    assert (fp16(recipe)(), recipe()) == ("fp16", "native")
    with pytest.raises(GemmtraceError, match="cannot decorate a coroutine"):
        fp16(serve)


def test_the_innermost_plan_is_the_only_one(fp16, bf16):
    with fp16 as outer:
        with bf16 as inner:
            assert recipe() == "bf16"
            with gemmtrace.applied(Pipeline(), quiet=True):
                assert recipe() == "native"
        assert recipe() == "fp16"
    assert (outer.calls, inner.calls, recipe()) == (1, 1, "native")
    assert fp16(recipe)() == "fp16"


def test_blocks_may_end_in_any_order_and_nest_to_a_limit(fp16, bf16):
    first, second = ExitStack(), ExitStack()
    first.enter_context(fp16), second.enter_context(bf16)
    first.close()
    assert recipe() == "bf16"
    second.close()
    with ExitStack() as stack:
        for plan in [fp16, bf16] * 7 + [fp16] * 100:
            stack.enter_context(plan)
        with pytest.raises(GemmtraceError, match="at most 15 deep"):
            stack.enter_context(bf16)
        assert recipe() == "fp16"
    assert recipe() == "native"


def test_each_block_counts_occurrences_from_its_start(bf16):
    plan = gemmtrace.applied(Pipeline({"demote": {"where": {"occurrence": 1}}}), quiet=True)
    for _ in range(2):
        found = []
        with plan:
            for inner in (ExitStack(), ExitStack(), bf16, ExitStack()):
                with inner:
                    found.append(recipe())
        assert found == ["native", "fp16", "bf16", "native"]


def test_threads_share_a_plan_and_cannot_have_two(fp16, bf16):
    entered, leave = threading.Event(), threading.Event()

    def stay():
        with fp16:
            entered.set()
            assert leave.wait(100)
            return recipe()

    with ThreadPoolExecutor(1) as pool:
        try:
            with fp16:
                assert pool.submit(recipe).result() == "fp16"
                staying = pool.submit(stay)
                assert entered.wait(100)
            with pytest.raises(GemmtraceError, match="another thread is applying a plan"), bf16:
                pass
            with pytest.raises(GemmtraceError, match="another thread is applying a plan"):
                gemmtrace.record(recipe, os.devnull)
        finally:
            leave.set()
        assert staying.result() == "fp16"
    assert recipe() == "native"


def test_plans_may_change_while_other_threads_multiply(here, fp16, bf16):
    done = threading.Event()

    def multiply():
        seen = set()
        while not done.wait(1e-4):  # without a pause, they would starve the main thread of the GIL
            seen.add(recipe())
        return seen

    with ThreadPoolExecutor(2) as pool:
        workers = [pool.submit(multiply) for _ in range(2)]
        try:
            for turn in range(20):
                with fp16, bf16:
                    assert recipe() == "bf16"
                if turn % 10 == 0:
                    assert gemmtrace.record(recipe).select("within: test_applied.py:recipe")
        finally:
            done.set()
    assert all(worker.result() <= {"native", "fp16", "bf16"} for worker in workers)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_the_plan_until_it_leaves_the_block(fp16):
    with fp16 as counts:
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        inside = recipe()
    if not child:
        os._exit((inside, recipe()) != ("fp16", "native"))
    assert (inside, counts.rewritten) == ("fp16", 2)


def test_strict_fails_a_block_that_the_plan_does_not_fit():
    plan = gemmtrace.applied(Pipeline("demote", {"refine": {"where": {"k": 9}}}), strict=True)
    with pytest.raises(GemmtraceError, match=r"does not fit this block: .* matched nothing"), plan:
        recipe()
    assert recipe() == "native"


def test_nothing_is_measured_under_a_plan(here, fp16):
    with fp16:
        with pytest.raises(GemmtraceError, match="Leave the block"):
            gemmtrace.replay(None, "refine", command=lambda: X @ X)
        (call,) = gemmtrace.record(recipe)
        assert (RECIPES[float(call.d[0, 0])], recipe()) == ("native", "fp16")


_PLUG_IN = """
    void sgemm_(), dgemm_batch_() __attribute__((weak));
    float product(float x) {
        float one = 1, zero = 0, result;
        int n = 1;
        sgemm_("N", "N", &n, &n, &n, &one, &x, &n, &one, &n, &zero, &result, &n, 1, 1);
        return dgemm_batch_ ? -1 : result;
    }
"""


def test_each_library_keeps_its_own_blas_however_and_whenever_it_was_bound(work):
    blas = system_blas("libblas.so.3")
    work.write("plug.c", _PLUG_IN)
    work.write("other.c", "void sgemm_(void) { __builtin_trap(); }")
    work.run(tool("cc"), "-shared", "-fPIC", "-o", "other.so", "other.c")
    for name, flag in (
        ("early", "-Wl,-z,now,-z,relro"),
        ("lazy", "-Wl,-z,lazy"),
        ("late", "-fno-plt"),
    ):
        flags = ("-shared", "-fPIC", flag, "-o", f"{name}.so", f"-Wl,-rpath,{blas.parent}")
        work.run(tool("cc"), "-std=gnu11", *flags, "plug.c", blas)
    program = work.script(f"""{_RECIPE}
    import ctypes, _ctypes
    libc = ctypes.CDLL(None)
    libc.dlopen.restype = ctypes.c_void_p
    def load(name):
        handle = libc.dlopen(f"./{{name}}.so".encode(), os.RTLD_LAZY)
        product = ctypes.CDLL(name, handle=handle).product
        product.restype, product.argtypes = ctypes.c_float, [ctypes.c_float]
        return lambda: {RECIPES}[product(x[0, 0])]
    early, lazy = load("early"), load("lazy")
    with gemmtrace.region("outer"), {_APPLIED}:
        late = load("late")
        print(early(), lazy(), late(), gemmtrace.record(early)[0].label)
    print(early(), lazy(), late(), hasattr(libc, "sgemm_"))
    """)
    assert work.run(*program).stdout == "bf16 bf16 bf16 outer\nnative native native False\n"
    program = work.script(f"""{_RECIPE}
    import ctypes
    product = ctypes.CDLL("./early.so").product
    product.restype, product.argtypes = ctypes.c_float, [ctypes.c_float]
    ctypes.CDLL("./other.so", os.RTLD_GLOBAL)
    print(gemmtrace.record(lambda: product(3))[0].d, product(5))
    """)
    assert work.run(*program).stdout == "[[3.]] 5.0\n"


_INTERRUPTED = """
    #include <setjmp.h>
    static jmp_buf back;
    void sgemm_();
    void interrupt(void) { longjmp(back, 1); }
    int is_interrupted(void) {
        float one = 1, result;
        int n = 1;
        if (setjmp(back)) return 1;
        sgemm_("N", "N", &n, &n, &n, &one, &one, &n, &one, &n, &one, &result, &n, 1, 1);
        return 0;
    }
"""


def test_a_block_ends_after_a_longjmp_out_of_a_gemm(work):
    work.write("blas.c", "void interrupt(void); void sgemm_(void) { interrupt(); }")
    work.write("caller.c", _INTERRUPTED)
    work.run(tool("cc"), "-shared", "-fPIC", "-o", "blas.so", "blas.c")
    work.run(
        tool("cc"), "-std=gnu11", "-shared", "-fPIC", "-o", "caller.so", "caller.c", "./blas.so"
    )
    program = work.script(f"""{_RECIPE}
    import ctypes, signal
    signal.alarm(10)
    caller, only_8 = ctypes.CDLL("./caller.so"), dict(format="bf16", where=dict(k=8))
    plan = gemmtrace.applied(gemmtrace.Pipeline(dict(demote=only_8)), arithmetic="hopper")
    with plan:
        print(caller.is_interrupted())
    with plan:
        print(recipe())
    """)
    assert work.run(*program).stdout == "1\nbf16\n"


_UNDER_A_COMMAND = f"""{_RECIPE}
    before = recipe()
    with {_APPLIED}:
        inside = recipe()
    (call,) = gemmtrace.record(recipe, "inner.h5")
    print(before, inside, {RECIPES}[float(call.d[0, 0])], recipe())
"""


def test_under_tracer_run_the_trace_goes_on_and_says_what_happened(work):
    done = work.run("tracer", "run", "-o", "outer.h5", "--", *work.script(_UNDER_A_COMMAND))
    assert done.stdout == "native bf16 native native\n"
    with Trace(work.path / "outer.h5") as trace:
        found = [RECIPES[float(trace.matrix(call.d)[0, 0, 0])] for call in trace]
        assert found == ["native", "bf16", "native"]
        applied, measured = trace.run.caveats
    assert "applies a plan of its own" in applied and "left out" in measured


def test_under_replay_apply_the_outer_plan_resumes(work):
    done = work.apply("fp16", "--", *work.script(_UNDER_A_COMMAND))
    assert done.stdout == "fp16 bf16 native fp16\n"
    assert "2 of 2 GEMM calls rewritten" in done.stderr


def test_a_preloaded_copy_serves_only_if_it_is_the_same(work):
    copy = shutil.copy(launch.interposer(), work.path)
    work.variables["LD_PRELOAD"] = copy
    program = work.script(f"{_RECIPE}\n    print({_APPLIED}(recipe)())")
    assert work.run(*program).stdout == "bf16\n"
    with (work.path / "libgemmtrace.so").open("ab") as file:
        file.write(b"another release")
    assert f"{copy}, which is of another gemmtrace" in work.run(*program, status=1).stderr
