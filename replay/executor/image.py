"""What the native executor is told of one kind of GPU: its row of the table, and its kernels."""

from dataclasses import dataclass
from typing import NamedTuple

from passes.recipe import Format
from replay.executor.abi import Way
from replay.executor.trial.mode import Mode, mode_of, needs_trial
from replay.gpus.devices import Device
from replay.gpus.table import Gpu, Rates
from tracer.specs.abi import Backend, DType

_GROW_WITH_SIZE = ("fp64", "fp32", "tf32", "fp16", "bf16", "int8", "bytes")


class Series(NamedTuple):
    """`gt_series_key` in native/common/timings.h."""

    way: Way
    dtype: DType
    format: Format | None
    is_residues: bool


class Timing(NamedTuple):
    """What `read_timing` in native/common/timings.c reads."""

    m: int
    n: int
    k: int
    batch: int
    products: int
    ratio: float
    """Of the measured time to the estimate, or 0 if the class could not be timed."""
    loses: bool
    """Whether the library's way was faster."""


@dataclass(frozen=True)
class Image:
    """`gt_image` in native/common/plan.h."""

    device: Device
    """The CPU, where the GPU is only emulated or priced."""
    gpu: Gpu
    code: bytes = b""
    fused_path: str = ""
    """The GPU's own execution path, if it is to be used."""
    failed_paths: tuple[str, ...] = ()
    """The titles of the paths that failed its trial."""
    timings: tuple[tuple[Series, tuple[Timing, ...]], ...] = ()
    """What that trial measured."""
    note: str = ""
    """What it decided, and why."""
    toolkit: str = ""
    """Part of the path of the anchor (support/toolkits.py) of a program that this code is for."""

    @property
    def vendor(self) -> Backend:
        return self.gpu.vendor if self.device.backend == Backend.CPU else self.device.backend

    @property
    def rates(self) -> Rates | None:
        """The row's, for a device of this size."""
        rates, fit = self.gpu.rates, self.gpu.fit
        if not rates or not fit:
            return rates
        size = self.device.multiprocessors / fit.multiprocessors
        return rates._replace(**{name: size * getattr(rates, name) for name in _GROW_WITH_SIZE})


def absent_image(gpu: Gpu, name: str, kernel: str) -> Image:
    """For a GPU that is not at hand. With no trial, its fused kernel is presumed to win."""
    multiprocessors = gpu.fit.multiprocessors if gpu.fit else 1
    device = Device(Backend.CPU, name, gpu.architectures[0], multiprocessors)
    is_off = kernel != "auto" or (needs_trial(gpu) and mode_of(gpu.vendor)[0] == Mode.OFF)
    return Image(device, gpu, fused_path="" if is_off else gpu.fused_path)
