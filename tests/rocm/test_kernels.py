"""What AMD's compiler makes of our kernels: registers, LDS, spills, and the fused kernel's loop.

The hipRTC of ROCm 6.3.3 compiles them as it would for a user. It does not know gfx950, for which
clang does, with a prelude in place of ROCm's headers. Nothing here runs a kernel.
"""

import functools
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import yaml

from replay.executor.compile import KERNELS, kernel_source
from replay.gpus.table import GPUS, gpu_of
from tests.support import packages, tool

CDNA = sorted({x for gpu in GPUS if gpu.fused_path == "cdna" for x in gpu.architectures})
ARCHITECTURES = (*CDNA, "gfx1100", "gfx1201")
FUSED = {"gt_cdna_11": 1, "gt_cdna_12": 2, "gt_cdna_21": 2, "gt_cdna_22": 3}  # and their products

_WITH_HIPRTC = """
import sys
from replay.executor.compile import compiled_image
from replay.gpus.devices import Device
from tracer.specs.abi import Backend
device = Device(Backend.ROCM, "a GPU", sys.argv[1], 228)
sys.stdout.buffer.write(compiled_image(device, device.gpu.fused_path).code)
"""


def with_hiprtc(architecture):
    rocm = packages.unpacked(packages.conda_forge, "hip-runtime-amd=6.3.3")
    variables = os.environ | {"ROCM_PATH": str(rocm), "LD_LIBRARY_PATH": str(rocm / "lib")}
    command = [sys.executable, "-c", _WITH_HIPRTC, architecture]
    return subprocess.check_output(command, env=variables)


def with_clang(architecture):
    command = [tool("clang-22"), "-x", "hip", f"--offload-arch={architecture}"]
    command += ["--cuda-device-only", "--no-gpu-bundle-output", "-nogpulib", "-nogpuinc"]
    command += ["-mcode-object-version=5"]
    command += ["-std=c++17", "-O3", f"-I{KERNELS}", "-DDIES=8"]
    command += ["-Wall", "-Werror", "-Wno-pass-failed"]  # a request to unroll is only a hint
    command += ["-include", Path(__file__).with_name("amdgcn_prelude.hpp"), "-o", "-", "-"]
    tool("ld.lld-22")
    return subprocess.check_output(command, input=kernel_source("cdna").encode())


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """`compiled(architecture)` is the path of its code object."""

    @functools.cache
    def path_of(architecture):
        path = tmp_path_factory.mktemp(architecture) / "kernels.co"
        path.write_bytes((with_clang if architecture == "gfx950" else with_hiprtc)(architecture))
        return path

    return path_of


@functools.cache
def llvm(program, *arguments):
    return subprocess.check_output([tool(f"llvm-{program}-22"), *arguments], text=True)


def kernels_of(code_object):
    """Each kernel's metadata, by its name."""
    notes = llvm("readelf", "--notes", code_object)
    metadata = yaml.safe_load(notes[notes.index("---") : notes.rindex("...")])
    return {kernel[".name"]: kernel for kernel in metadata["amdhsa.kernels"]}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_kernel_compiles_without_spilling_to_memory(compiled, architecture):
    common = "".join(path.read_text() for path in KERNELS.glob("common/*.cu"))
    portable = re.findall(r"__launch_bounds__\([\w, ]+\)\s+(gt_\w+)", common)
    kernels = kernels_of(compiled(architecture))
    assert sorted(kernels) == sorted([*portable, *(FUSED if architecture in CDNA else ())])
    for name, kernel in kernels.items():
        assert kernel[".private_segment_fixed_size"] == kernel[".vgpr_spill_count"] == 0, name
        assert kernel[".max_flat_workgroup_size"] == 256, name
        # The others may keep a few scalars in the lanes of a vector register.
        assert name not in FUSED or kernel[".sgpr_spill_count"] == 0


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_two_blocks_fit_a_compute_unit(compiled, architecture):
    """Of 64 KiB of LDS and 512 registers a lane. MI100 has half of those, and fits fewer."""
    kernels = kernels_of(compiled(architecture))
    lds = {name: kernel[".group_segment_fixed_size"] for name, kernel in kernels.items()}
    # The safe path in fp64 pads two steps of both factors, which are 32 KiB by themselves.
    assert max(lds.pop("gt_general_repair"), lds.pop("gt_residues_repair")) <= 33 << 10
    assert max(lds.values()) <= 32 << 10, lds
    assert max(kernel[".vgpr_count"] for kernel in kernels.values()) <= 256
    # This one follows every guarded product, and most of its blocks end at once. Three fit.
    assert lds["gt_direct"] <= 21 << 10 and kernels["gt_direct"][".vgpr_count"] <= 168


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_subnormals_are_kept(compiled, architecture):
    """Otherwise the residual would not make up for a flushed slice."""
    path = compiled(architecture)
    descriptors = re.findall(r"(\w+) R \w+\.kd", llvm("nm", "--dynamic", path))
    # Bits 16 to 19 of COMPUTE_PGM_RSRC1, which is 48 bytes into a kernel's descriptor.
    modes = [path.read_bytes()[int(address, 16) + 50] & 0xF for address in descriptors]
    assert modes == [0xF] * len(kernels_of(path))


@pytest.mark.parametrize("architecture", CDNA)
@pytest.mark.parametrize(("kernel", "products"), FUSED.items())
def test_the_fused_loop_is_mfmas_and_the_widest_accesses(compiled, architecture, kernel, products):
    code = llvm("objdump", "--disassemble", "--symbolize-operands", compiled(architecture))
    blocks = re.split(r"<L\d+>:", code.split(f"<{kernel}>:")[1].split("<gt_")[0])
    (loop,) = (block.split("s_cbranch")[0] for block in blocks if "v_mfma" in block)
    used = Counter(re.findall(r"^\t(\w+)", loop.replace("_f16", "f16"), re.MULTILINE))
    depth = gpu_of(architecture).emulation.depth
    # A wavefront has 16 parts, and a panel is 32 deep.
    assert used[f"v_mfma_f32_16x16x{depth}f16"] == products * 16 * 32 // depth
    accesses = {x for x in used if re.match("(ds|global|flat|buffer|scratch)_", x)}
    assert accesses == {"global_load_dwordx4", "ds_write_b128", "ds_read_b128"}
    assert used["v_add_f32_e32"] == 64, "packed additions cannot run beside an MFMA"
    if architecture != "gfx908":  # whose barriers wait for every load, and whose sums must move
        assert "vmcnt(0)" not in loop, "it waits for the panel that it has only just asked for"
        assert sum(n for x, n in used.items() if re.match("v_(mov|accvgpr)", x)) < 8
