"""All that we know of each kind of GPU, as one row. `--help` imports this, so it is light."""

from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from tracer.specs.abi import Backend

_EVERY_FORMAT = ("fp32", "fp16", "int8", "bf16", "tf32")
_BUT_TF32 = ("fp32", "fp16", "int8", "bf16")


class Rates(NamedTuple):
    """What the execution paths estimate their times from (native/gpu/cost.h).

    `python -m benchmarks.costs` fits them to the GPU at hand. The overheads default to an H200's.
    """

    fp64: float
    """Operations in a second, which the vendor's GEMM approaches on a long product."""
    fp32: float
    tf32: float
    """0 where the vendor's GEMM lacks it."""
    fp16: float
    bf16: float
    int8: float
    bytes: float
    """That the memory moves in a second."""
    cache: float = 0
    """The bytes of sums that stay in its cache from one GEMM to the next."""
    launch: float = 3e-6
    """The host's seconds to queue one of our kernels."""
    library_call: float = 10e-6
    """The host's seconds to queue one of the vendor's GEMMs."""
    latency: float = 4e-6
    """The device's seconds to start any kernel."""
    ramp: float = 6e-6
    """A GEMM whose arithmetic takes t at the full rate loses √(t · ramp) in reaching that rate."""


class Fit(NamedTuple):
    """How rates that were measured fit a GPU's real times."""

    multiprocessors: int
    """Of the GPU that was timed. Rates are scaled for one with more or fewer."""
    median_error: float
    """Of an estimate, on shapes that were not fitted."""
    error_of_most: float
    """Which nine estimates in ten stay under."""


@dataclass(frozen=True)
class Emulation:
    """How the CPU adds products as a GPU's matrix unit does (docs/reference/emulation.md)."""

    name: str
    """Of the unit, which several rows may share."""
    title: str
    rounding: str
    """A member of `abi.Rounding`."""
    groups: dict[str, int]
    """By format, how many products join the accumulator at once."""
    checked: bool = False
    """Whether it has been compared with the hardware."""
    depth: int = 16
    """The k of one fp16 instruction, which sets the order of the sums in AMD's fused kernel."""
    borrowed: bool = False
    """Whether the GPU has no model of its own, and `title` names an earlier one."""


@dataclass(frozen=True)
class Gpu:
    vendor: Backend
    architectures: tuple[str, ...]
    """Patterns, of names as the vendor's compiler has them."""
    chunk: int
    """How much of k its matrix unit may sum at once, and stay as accurate as sgemm. NVIDIA's round
    toward zero, so their error grows with k. AMD's round to nearest: it grows with √k."""
    formats: tuple[str, ...] = _EVERY_FORMAT
    """Those that the vendor's GEMM takes on it."""
    flushes: bool = False
    """Whether its matrix unit takes fp16 subnormals for zero."""
    fused_path: str = ""
    """The execution path that has kernels of our own for it (native/gpu/paths.c)."""
    fused_suffix: str = ""
    """What the compiler wants after the architecture, to allow that path's instructions."""
    die_size: int = 0
    """The multiprocessors that share an L2 cache, where there are several caches."""
    product: str = ""
    """What a device's name must contain, where GPUs of one architecture differ in their rates."""
    names: tuple[str, ...] = ()
    """The first is for `--target`. Any of them does for `--target` and `--arithmetic`."""
    title: str = ""
    rates: Rates | None = None
    """For estimates without the GPU. On one, a trial's times replace those of a data sheet."""
    fit: Fit | None = None
    """Set if the rates were measured. Without it, a GPU gets a trial (executor/trial)."""
    emulation: Emulation | None = field(default=None, compare=False)

    @property
    def arithmetic(self) -> str:
        """Its usual name for `--arithmetic`, or "" if it has no emulation.

        That choice also brings a row's rates and paths, so the unit's name serves only a row that
        has it among its own `names`, or has none.
        """
        if not self.emulation:
            return ""
        unit = self.emulation.name
        return unit if unit in self.names or not self.names else self.names[0]


_MI300 = Gpu(
    Backend.ROCM,
    ("gfx942",),
    chunk=2048,
    fused_path="cdna",
    die_size=38,
    names=("mi300x", "mi300"),
    title="AMD MI300X",
    rates=Rates(163.4e12, 163.4e12, 653.7e12, 1307.4e12, 1307.4e12, 2614.9e12, bytes=5.3e12),
    emulation=Emulation("mi300", "AMD MI300", "mi300", {"fp16": 8, "bf16": 8, "tf32": 4}),
)

_MI350 = Gpu(
    Backend.ROCM,
    ("gfx950",),
    chunk=2048,
    formats=_BUT_TF32,
    fused_path="cdna",
    die_size=32,
    names=("mi350x", "mi350"),
    title="AMD MI350X",
    # Its matrix unit has no TF32. A program that asks for it gets three bf16 products.
    rates=Rates(72.1e12, 144.2e12, 2306.9e12 / 3, 2306.9e12, 2306.9e12, 4613.7e12, bytes=8e12),
    emulation=Emulation(
        "mi350", "AMD MI300", "mi300", {"fp16": 8, "bf16": 8}, depth=32, borrowed=True
    ),
)

GPUS = (
    Gpu(
        Backend.CUDA,
        ("sm_90",),
        chunk=64,
        fused_path="sm90",
        fused_suffix="a",
        names=("hopper", "h200", "h100"),
        title="NVIDIA H200",
        rates=Rates(62e12, 51.5e12, 330e12, 970e12, 900e12, 1820e12, bytes=3.1e12, cache=40e6),
        fit=Fit(multiprocessors=132, median_error=0.12, error_of_most=0.42),
        emulation=Emulation(
            "hopper", "NVIDIA Hopper", "hopper", {"fp16": 16, "bf16": 16, "tf32": 8}, checked=True
        ),
    ),
    Gpu(
        Backend.ROCM,
        ("gfx908",),
        chunk=2048,
        formats=_BUT_TF32,
        fused_path="cdna",
        names=("mi100",),
        title="AMD MI100",
        rates=Rates(11.5e12, 46.1e12, 0, 184.6e12, 92.3e12, 184.6e12, bytes=1.23e12),
        emulation=Emulation("mi100", "AMD MI100", "mi100", {"fp16": 4, "bf16": 2}),
    ),
    Gpu(
        Backend.ROCM,
        ("gfx90a",),
        chunk=2048,
        formats=_BUT_TF32,
        flushes=True,
        fused_path="cdna",
        names=("mi250x", "mi200"),
        title="one die of AMD MI250X",  # a program sees each of its two dies as a GPU
        rates=Rates(47.85e12, 47.85e12, 0, 191.5e12, 191.5e12, 191.5e12, bytes=1.6e12),
        emulation=Emulation("mi200", "AMD MI200", "mi200", {"fp16": 4, "bf16": 4}),
    ),
    replace(
        _MI300,
        product="MI300A",
        names=("mi300a",),
        title="AMD MI300A",
        rates=Rates(122.6e12, 122.6e12, 490.3e12, 980.6e12, 980.6e12, 1961.2e12, bytes=5.3e12),
    ),
    replace(
        _MI300,
        product="MI325",
        names=("mi325x",),
        title="AMD MI325X",
        rates=Rates(163.4e12, 163.4e12, 653.7e12, 1307.4e12, 1307.4e12, 2614.9e12, bytes=6e12),
    ),
    _MI300,
    replace(_MI300, architectures=("gfx94?",), fused_path="", names=()),  # its early steppings
    replace(
        _MI350,
        product="MI355",
        names=("mi355x",),
        title="AMD MI355X",
        rates=Rates(78.6e12, 157.3e12, 2516.6e12 / 3, 2516.6e12, 2516.6e12, 5033.2e12, bytes=8e12),
    ),
    _MI350,
    # GPUs of which we know only what is safe. Each vendor's last row takes all that are left.
    Gpu(Backend.CUDA, ("sm_5?", "sm_3?", "sm_60"), chunk=64, formats=("fp32", "fp16")),
    Gpu(Backend.CUDA, ("sm_7?", "sm_6?"), chunk=64, formats=("fp32", "fp16", "int8")),
    Gpu(Backend.CUDA, ("sm_*",), chunk=64, fused_path="sm80"),
    Gpu(Backend.ROCM, ("*",), chunk=2048, formats=_BUT_TF32, flushes=True),
)
"""A device has the first row that matches it."""

DEFAULT_TARGET = "hopper"
HERE = "here"
"""The `--target` that names this machine's GPU."""
BY_NAME = {name: gpu for gpu in GPUS for name in gpu.names}
TARGETS = {name: gpu.names[0] for name, gpu in BY_NAME.items() if gpu.rates}
"""For each name that `--target` takes, the usual one."""
EMULATIONS = {name: gpu.arithmetic for name, gpu in BY_NAME.items() if gpu.emulation}
"""The same for `--arithmetic`."""


def gpu_of(architecture: str, device_name: str = "") -> Gpu:
    """The row for an architecture such as `sm_90` or `gfx942:sramecc+:xnack-`."""
    bare = architecture.partition(":")[0]
    return next(
        gpu
        for gpu in GPUS
        if gpu.product in device_name and any(fnmatchcase(bare, x) for x in gpu.architectures)
    )
