"""The kernels compile for AMD's GPUs, which these tests cannot run them on."""

import re
import shutil

import pytest

from replay.images import kernel_source
from tests.support import ROOT, require

KERNELS = re.findall(r"__launch_bounds__\([\w, ]+\)\s+(gt_\w+)", kernel_source(False))


@pytest.mark.parametrize("architecture", ["gfx908", "gfx90a", "gfx942"])
def test_the_kernels_compile_without_spills(work, architecture):
    clang = shutil.which("clang-19")
    require(clang, "clang-19")
    work.write(
        "kernels.hip", (ROOT / "tests" / "amdgcn_prelude.hpp").read_text() + kernel_source(False)
    )
    flags = [
        "-x",
        "hip",
        f"--offload-arch={architecture}",
        "--cuda-device-only",
        "-nogpulib",
        "-nogpuinc",
    ]
    options = ["-std=c++17", "-O3", "-Wall", "-Werror", "-S", "-o", "-"]
    assembly = work.run(clang, *flags, *options, "kernels.hip").stdout
    assert sorted(re.findall(r"\.amdhsa_kernel (\w+)", assembly)) == sorted(KERNELS)
    assert "v_cvt_f16_f32" in assembly
    assert set(re.findall(r"\.private_segment_fixed_size: +(\d+)", assembly)) == {"0"}
    # The conversion keeps subnormals, or the residual would not make up for a flushed slice.
    assert set(re.findall(r"\.amdhsa_float_denorm_mode_\w+ (\d)", assembly)) == {"3"}
