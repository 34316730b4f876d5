"""NVIDIA's compute-sanitizer finds no fault in our kernels."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT, skip_without_gpu, tool


@pytest.mark.gpu
@pytest.mark.parametrize("check", ["memcheck", "racecheck", "synccheck"])
@pytest.mark.parametrize("posed", ["", "sm_80"])
def test_the_sanitizer_is_clean(check, posed):
    skip_without_gpu()
    program = [sys.executable, ROOT / "tests/support/programs/every_kernel.py", "cuda"]
    variables = os.environ | {"GEMMTRACE_AS_GPU": posed, "GEMMTRACE_TRIAL": "check"}
    subprocess.run(program, env=variables, check=True)  # compiles, and holds the trial
    sanitizer = [tool("compute-sanitizer"), f"--tool={check}", "--error-exitcode=1"]
    sanitizer += ["--kernel-name", "kernel_substring=gt_", "--print-limit=5"]
    done = subprocess.run(
        [*sanitizer, *program], env=variables, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0 and "ran " in done.stdout, done.stdout + done.stderr
