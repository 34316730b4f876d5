"""NVRTC compiles every kernel for each generation of NVIDIA's GPUs, within its shared memory."""

import io
import re

import pytest
from elftools.elf.elffile import ELFFile

from replay.executor import compile as compiling
from replay.gpus.devices import Device
from tests.support import ROOT
from tracer.specs.abi import Backend

# Its fused path, and the KiB that a block may have, from the CUDA programming guide's table of
# compute capabilities.
GPUS = {
    "sm_75": ("", 64),
    "sm_80": ("sm80", 163),
    "sm_86": ("sm80", 99),
    "sm_89": ("sm80", 99),
    "sm_90": ("sm90", 227),
    "sm_100": ("sm80", 227),
    "sm_120": ("sm80", 99),
}


def dynamic_kib(path):
    header = (compiling.KERNELS / path / "arguments.h").read_text()
    return int(re.search(r"_SHARED_BYTES = (\d+) << 10", header)[1])


def launched_by(path):
    """The kernels that the executor's C code looks for."""
    sources = "".join(x.read_text() for x in (ROOT / "replay/native/gpu").rglob("*.[ch]"))
    names = set(re.findall(r'"(gt_\w+)"', sources))
    return {x for x in names if not re.match(r"gt_(sm\d+|cdna)_", x) or x.startswith(f"gt_{path}_")}


@pytest.mark.parametrize("architecture", GPUS)
def test_the_kernels_compile_and_fit(architecture, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(compiling, "runtime_version", lambda _: 99_000)  # there is no driver to ask
    (path, most_kib), device = GPUS[architecture], Device(Backend.CUDA, "a GPU", architecture, 100)
    assert device.gpu.fused_path == path
    code = ELFFile(io.BytesIO(compiling.compiled_image(device, path).code))
    sizes = {section.name: section["sh_size"] for section in code.iter_sections()}
    names = launched_by(path)
    assert len(names) > 15
    for name in names:
        assert sizes[f".text.{name}"] > 0
        is_product = name.startswith(f"gt_{path}_") and not name.endswith(("_split", "_solve"))
        dynamic = 1024 * dynamic_kib(path) if is_product else 0
        assert sizes.get(f".nv.shared.{name}", 0) + dynamic <= 1024 * most_kib, name
