"""The table of GPUs, and that one row is all that a new GPU needs."""

import sys

import pytest

from passes.refine import Refine
from replay.costs import Shapes
from replay.executor.abi import Reason
from replay.executor.compile import KERNELS
from replay.executor.image import absent_image
from replay.executor.library import LoadedPlan
from replay.gpus.devices import Device
from replay.gpus.table import EMULATIONS, GPUS, Gpu, Rates, gpu_of
from tests.support import ROOT
from tracer.specs.abi import Backend


@pytest.mark.parametrize(
    ("architecture", "lacks", "flushes", "fused_path"),
    [
        ("sm_52", {"int8", "bf16", "tf32"}, False, ""),
        ("sm_60", {"int8", "bf16", "tf32"}, False, ""),
        ("sm_61", {"bf16", "tf32"}, False, ""),
        ("sm_75", {"bf16", "tf32"}, False, ""),
        ("sm_80", set(), False, "sm80"),
        ("sm_90", set(), False, "sm90"),
        ("sm_120", set(), False, "sm80"),
        ("gfx908:xnack-", {"tf32"}, False, "cdna"),
        ("gfx90a:sramecc+:xnack-", {"tf32"}, True, "cdna"),
        ("gfx940", set(), False, ""),
        ("gfx942:sramecc+:xnack-", set(), False, "cdna"),
        ("gfx950:sramecc+:xnack-", {"tf32"}, False, "cdna"),
        ("gfx1100", {"tf32"}, True, ""),
    ],
)
def test_an_architecture_finds_its_row(architecture, lacks, flushes, fused_path):
    gpu = gpu_of(architecture)
    assert {"fp32", "tf32", "fp16", "bf16", "int8"} - {*gpu.formats} == lacks
    assert (gpu.flushes, gpu.fused_path) == (flushes, fused_path)


@pytest.mark.parametrize(
    ("architecture", "name", "target", "compute_units", "gigahertz", "fp16_in_a_cycle"),
    [
        ("gfx942", "AMD Instinct MI300A Accelerator", "mi300a", 228, 2.1, 2048),
        ("gfx942", "AMD Instinct MI300X", "mi300x", 304, 2.1, 2048),
        ("gfx942", "AMD Radeon Graphics", "mi300x", 304, 2.1, 2048),
        ("gfx942", "AMD Instinct MI325X", "mi325x", 304, 2.1, 2048),
        ("gfx950", "AMD Instinct MI350X", "mi350x", 256, 2.2, 4096),
        ("gfx950", "", "mi350x", 256, 2.2, 4096),
        ("gfx950", "AMD Instinct MI355X", "mi355x", 256, 2.4, 4096),
    ],
)
def test_a_device_finds_the_rates_of_its_size_and_clock(
    architecture, name, target, compute_units, gigahertz, fp16_in_a_cycle
):
    gpu, cycles = Device(Backend.ROCM, name, architecture, 1).gpu, compute_units * gigahertz * 1e9
    assert (gpu.names[0], compute_units % gpu.die_size) == (target, 0)
    expected = [x * cycles for x in (256, fp16_in_a_cycle, 2 * fp16_in_a_cycle)]
    assert [gpu.rates.fp32, gpu.rates.fp16, gpu.rates.int8] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("gpu", GPUS, ids=lambda gpu: gpu.product or gpu.architectures[0])
def test_a_row_agrees_with_itself(gpu):
    assert gpu_of(gpu.architectures[0], gpu.product) is gpu, "an earlier row hides it"
    assert not gpu.fused_path or list(KERNELS.glob(f"{gpu.fused_path}/*.cu"))
    if gpu.rates:
        assert gpu.title and all(getattr(gpu.rates, name) > 0 for name in gpu.formats)
    if gpu.emulation:
        assert gpu_by_name(gpu.arithmetic).emulation == gpu.emulation
        assert gpu.arithmetic in gpu.names or not gpu.names
        assert set(gpu.emulation.groups) == {*gpu.formats} - {"fp32", "int8"}


def test_the_rows_read_the_same_in_every_process(work):
    """The key of a search's cache holds their text."""
    texts = set()
    for work.variables["PYTHONHASHSEED"] in "123":
        texts.add(
            work.run(sys.executable, "-c", "import replay.gpus.table as t; print(t.GPUS)").stdout
        )
    assert texts == {f"{GPUS}\n"}


def gpu_by_name(name):
    (gpu,) = (each for each in GPUS if name in each.names)
    return gpu


def test_profitable_needs_rates_and_no_emulation():
    recipe, call = Refine().recipe, Shapes(8192, 8192, 8192).records()
    rates = Rates(1e14, 1e14, 0, 2e15, 2e15, 4e15, bytes=8e12)
    for known, reason in ((rates, Reason.REWRITTEN), (None, Reason.NO_GAIN)):
        image = absent_image(Gpu(Backend.ROCM, ("gfx1",), 2048, rates=known), "new", "auto")
        assert LoadedPlan([recipe], [image]).profit(recipe, call) == reason


def test_the_released_names_of_arithmetic_stay():
    assert {"hopper", "mi100", "mi200", "mi300"} <= set(EMULATIONS.values())


_ROW = """GPUS = (
    Gpu(Backend.ROCM, ("gfx1",), 2048, names=("mi9",), title="AMD MI9",
        rates=Rates(1e14, 1e14, 1e15, 2e15, 2e15, 4e15, bytes=8e12), emulation={}),"""
_OWN_UNIT = 'Emulation("mi9", "AMD MI9", "mi300", {"fp16": 8, "bf16": 8, "tf32": 4})'
_WITH_THE_ROW = """
import sys, types, replay.gpus
table = sys.modules["replay.gpus.table"] = types.ModuleType("replay.gpus.table")
exec(open("table.py").read(), vars(table))
from replay.cli import main
main()
"""


@pytest.mark.parametrize(("emulation", "unit"), [(_OWN_UNIT, "MI9"), ("_MI300.emulation", "MI300")])
def test_a_new_row_is_a_choice_of_the_commands(work, emulation, unit):
    table = (ROOT / "replay/gpus/table.py").read_text()
    work.write("table.py", table.replace("\nGPUS = (", "\n" + _ROW.format(emulation)))
    work.trace(*work.script("normal(40, 40) @ normal(40, 40)"))
    arguments = "sweep", "--arithmetic", "mi9", "--recipes", "refine"
    said = work.run(sys.executable, "-c", _WITH_THE_ROW, *arguments).stdout
    assert f"emulating a model of AMD {unit}" in said
    assert "estimated for AMD MI9 from its data sheet" in " ".join(said.split())
