"""How much of a trial a GPU gets."""

import os
from enum import StrEnum

from replay.gpus.table import Gpu
from tracer.errors import GemmtraceError, unknown
from tracer.specs.abi import Backend


class Mode(StrEnum):
    FULL = "full"
    CHECK = "check"  # nothing is timed, so the fused kernel takes every shape if it is right
    OFF = "off"  # nothing is checked either, so it takes none


SETTING, AMD_SETTING = "GEMMTRACE_TRIAL", "GEMMTRACE_AMD_FUSED"
_VALUES = {
    SETTING: {mode.value: mode for mode in Mode},
    AMD_SETTING: {"auto": Mode.FULL, "always": Mode.CHECK, "never": Mode.OFF},
}


def mode_of(vendor: Backend, kernel: str = "auto") -> tuple[Mode, str]:
    """The mode, and the words that say what set it."""
    if kernel != "auto":
        return Mode.OFF, f"--kernel is {kernel}"
    for name in (SETTING, AMD_SETTING) if vendor == Backend.ROCM else (SETTING,):
        if value := os.environ.get(name, "").lower():
            if value not in _VALUES[name]:
                raise GemmtraceError(unknown(f"value of {name}", value, _VALUES[name]))
            return _VALUES[name][value], f"{name} is {value}"
    return Mode.FULL, ""


def needs_trial(gpu: Gpu) -> bool:
    """A row whose rates were measured is of a GPU on which our own tests have run."""
    return not gpu.fit
