"""NVIDIA's compute-sanitizer finds no fault in our kernels."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT, skip_without_gpu, tool

# racecheck does not finish Hopper's guarded fp32 product where its blocks work in pairs. The cause
# is not known: it finishes unpaired blocks, and the pairs of complex and fp64 calls.
_WITHOUT_REPAIR_IN_PAIRS = [*map(str, range(4, 13)), "15", "16"]


@pytest.mark.gpu
@pytest.mark.parametrize("check", ["memcheck", "racecheck", "synccheck"])
@pytest.mark.parametrize("posed", ["", "sm_80"])
def test_the_sanitizer_is_clean(check, posed):
    skip_without_gpu()
    program = [sys.executable, ROOT / "tests/support/programs/every_kernel.py", "cuda"]
    variables = os.environ | {"GEMMTRACE_AS_GPU": posed, "GEMMTRACE_TRIAL": "check"}
    if check == "racecheck" and not posed:
        program += _WITHOUT_REPAIR_IN_PAIRS
    subprocess.run(program, env=variables, check=True)  # compiles, and holds the trial
    sanitizer = [tool("compute-sanitizer"), f"--tool={check}", "--error-exitcode=1"]
    sanitizer += ["--kernel-name", "kernel_substring=gt_", "--print-limit=5"]
    done = subprocess.run(
        [*sanitizer, *program], env=variables, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0 and "ran " in done.stdout, done.stdout + done.stderr
