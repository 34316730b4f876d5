"""Makes the CPU back end add and round as a GPU's matrix unit does (native/emulation/unit.h).

The executor learns of it as it learns of a real GPU: from an image, here one for the CPU.
"""

from collections.abc import Iterable

from replay.executor.compile import images_for
from replay.executor.image import Image, absent_image
from replay.executor.supplier import Kernels
from replay.executor.trial.mode import SETTING, needs_trial
from replay.gpus.table import BY_NAME, DEFAULT_TARGET
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend

IEEE = "ieee"
_GPUS = {name: (gpu, gpu.emulation) for name, gpu in BY_NAME.items() if gpu.emulation}
_LIMIT = "is an emulation for calls to a CPU BLAS"


def emulated_images(arithmetic: str, kernel: str) -> list[Image]:
    """What makes the CPU back end compute as we do on that GPU. Nothing, for `ieee`."""
    if arithmetic == IEEE:
        return []
    return [absent_image(_GPUS[arithmetic][0], cpu_name(arithmetic), kernel)]


def images_under(
    arithmetic: str, backends: Iterable[Backend], kernel: str
) -> tuple[list[Image], dict[Backend, str]]:
    """The images for a program that calls these back ends, and why a GPU vendor has none.

    An emulation leaves GPU calls native, so that no figure mixes it with a real matrix unit.
    """
    used = list(backends)
    gpus = [each for each in used if each != Backend.CPU]
    if arithmetic == IEEE:
        return images_for(gpus, kernel)
    check_calls(arithmetic, used)
    problem = f"--arithmetic {arithmetic} {_LIMIT}, so calls to a GPU stay native"
    return emulated_images(arithmetic, kernel), dict.fromkeys(gpus[:1], problem)


def kernels_under(arithmetic: str, backends: Iterable[Backend], kernel: str) -> Kernels:
    """The same, for a run in which the program may ask for others."""
    images, problems = images_under(arithmetic, backends, kernel)
    return Kernels(images, problems, kernel if arithmetic == IEEE else None)


def check_calls(arithmetic: str, backends: Iterable[Backend]) -> None:
    """Refuses to emulate in a program that calls only these back ends, if all are GPUs."""
    if arithmetic != IEEE and (used := set(backends)) and Backend.CPU not in used:
        raise GemmtraceError(
            f"--arithmetic {arithmetic} {_LIMIT}, and this program's go to a GPU. Leave it out to "
            "use that GPU, or emulate them from a full trace with --offline"
        )


def check_backend(arithmetic: str, backend: Backend) -> None:
    """Refuses to name an emulation for work that a real GPU is to do."""
    if arithmetic != IEEE and backend != Backend.CPU:
        raise GemmtraceError(
            f"--arithmetic {arithmetic} is an emulation on the CPU, and --backend "
            f"{backend.name.lower()} computes with that GPU's own: leave out one or the other"
        )


def cpu_name(arithmetic: str) -> str:
    """The CPU back end, as a report names its hardware."""
    if arithmetic == IEEE:
        return "the CPU"
    _, unit = _GPUS[arithmetic]
    return f"the CPU, emulating {'' if unit.checked else 'a model of '}{unit.title}"


def marked(subject: str, arithmetic: str) -> str:
    """What an error is of, for a headline that may be read alone."""
    if arithmetic == IEEE:
        return subject
    _, unit = _GPUS[arithmetic]
    borrowed = f" with the rounding of {unit.title}" if unit.borrowed else ""
    return f"{subject}; {arithmetic} emulated{borrowed}"


def emulation_lines(arithmetic: str) -> list[str]:
    """What must stand beside any figure that an emulation gave. Nothing, for `ieee`."""
    if arithmetic == IEEE:
        return []
    gpu, unit = _GPUS[arithmetic]
    how = (
        f"as the matrix unit of {unit.title} does"
        if unit.checked
        else f"by a published model of the matrix unit of {unit.title}, which we have not checked "
        "on one"
    )
    sentences = [f"Emulation: rewritten calls are summed {how}."]
    if unit.borrowed:
        sentences.append(f"We know of no model of {gpu.title}, which may round differently.")
    if gpu.fused_path and needs_trial(gpu):
        sentences.append(
            f"The fused kernel is presumed to win its trial, unless --kernel or {SETTING} "
            "rules it out; the library path can err two or three times as much."
        )
    return [" ".join([*sentences, "Native calls and any measured times are this CPU's."])]


def default_target(arithmetic: str) -> str:
    """The GPU whose times are estimated under this arithmetic, unless --target names another."""
    return DEFAULT_TARGET if arithmetic == IEEE else _GPUS[arithmetic][0].names[0]
