"""What a call asks of the driver under fast.yaml, with a CUDA that only counts what it is asked."""

from dataclasses import replace

import pytest

from passes.pipeline import load_plan
from replay.executor.image import absent_image
from replay.executor.planfile import write_plan
from replay.gpus.table import BY_NAME
from tests.support import ROOT
from tests.support.standin.idle_cuda import build
from tracer.record import launch
from tracer.specs.abi import Backend

# A call is "SHAPE MODE", and the program prints how many kernels it launched, and how often it
# asked about its stream or waited for it.
_PROGRAM = """
    #include <stdio.h>
    int cublasSgemm_v2(), cublasGemmEx(), counted();
    int main(int count, char **arguments) {
        for (int i = 1; i < count; i++) {
            long m, n, k;
            char mode;
            sscanf(arguments[i], "%ld %ld %ld %c", &m, &n, &k, &mode);
            int handle[] = {mode == 't' ? 3 : 0, mode == 'd'};
            float one = 1, zero = 0, *a = (float *)(1L << 40), *b = a + m * k, *c = b + k * n;
            if (mode == 'h')
                cublasGemmEx(handle, 0, 0, m, n, k, &one, a, 2L, m, b, 2L, k, &zero, c, 2L, m, 68L,
                             -1L);
            else
                cublasSgemm_v2(handle, 0, 0, m, n, k, &one, a, m, b, k, &zero, c, m);
            printf("%d %d\\n", counted(0, 0), counted(1, 0));
        }
    }
"""
_DRIVER = {
    "counted": "(int i, int more) { static int n[2]; int x = n[i]; n[i] = more ? x + 1 : 0; "
    "return x; }",
    "cuMemAlloc_v2": "(long *memory) { *memory = 1L << 44; return 0; }",
    "cuMemcpyDtoHAsync_v2": "(int *to, int *from, long n) { *to = n > 4 ? 0 : *from; return 0; }",
    "cuLaunchKernelEx": "() { int counted(int, int); counted(0, 1); return 0; }",
    "cuStreamIsCapturing": "() { int counted(int, int); counted(1, 1); return 0; }",
    "cuStreamSynchronize": "() { int counted(int, int); counted(1, 1); return 0; }",
    "cublasGetPointerMode_v2": "(int *handle, int *mode) { *mode = handle[1]; return 0; }",
}
LARGE, THIN, SMALL = "4096 4096 4096", "8192 16 8192", "64 64 64"
PLAIN, TF32, DEVICE_SCALARS, HALF = "p", "t", "d", "h"


@pytest.fixture
def calls(work):
    """Runs the calls after one that loads the kernels, and says what became of each."""
    libraries = build(work.path / "cuda", **_DRIVER)
    program = work.compile(_PROGRAM, "-std=gnu11", *libraries, f"-Wl,-rpath,{work.path}/cuda")
    image = absent_image(BY_NAME["hopper"], "", "auto")
    image = replace(image, device=replace(image.device, backend=Backend.CUDA), code=b"none")
    plan = write_plan(work.path / "plan", load_plan(str(ROOT / "passes/fast.yaml")), [image])

    def run(*cases):
        with launch.preloading() as environment:
            work.variables |= plan | {"LD_PRELOAD": environment["LD_PRELOAD"]}
            done = work.run(program, *(" ".join(case) for case in [(LARGE, PLAIN), *cases]))
        counts = [[*map(int, line.split())] for line in done.stdout.splitlines()[1:]]
        return ["rewritten" if ran else "asked" if asked else "native" for ran, asked in counts]

    return run


def test_a_call_that_stays_native_asks_nothing_of_its_stream(calls):
    cases = [(SMALL, PLAIN), (THIN, PLAIN), (THIN, PLAIN), (THIN, DEVICE_SCALARS), (LARGE, HALF)]
    assert calls(*cases) == ["native"] * 5


def test_one_shape_is_decided_apart_in_each_mode(calls):
    cases = [(LARGE, TF32), (LARGE, PLAIN), (THIN, PLAIN), (LARGE, DEVICE_SCALARS)]
    assert calls(*cases, *cases) == ["native", "rewritten", "native", "rewritten"] * 2
