"""The kernels for a plan that is applied in this very process, before its GPUs are known."""

from functools import cache
from pathlib import Path

from replay.executor.compile import images_for
from replay.executor.emulation import IEEE, images_under
from replay.executor.image import Image
from replay.executor.supplier import Kernels
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend
from tracer.support import child, terminal, toolkits

_GPUS = (Backend.ROCM, Backend.CUDA)
_SECONDS = 1800  # to compile for both vendors, and for a GPU's trial

_Found = tuple[list[Image], dict[Backend, str]]


def kernels_for_any_gpu(arithmetic: str, kernel: str) -> Kernels:
    """They are made in a child, so that we start no GPU runtime beside or before the program's.

    No more are supplied later: a call that waited for a thread of ours might be holding the GIL.
    """
    if arithmetic != IEEE:
        return Kernels(*images_under(arithmetic, Backend, kernel))
    anchors = toolkits.anchors_among(toolkits.mapped_files())
    try:
        images, problems = _in_child(kernel, tuple(anchors))
    except GemmtraceError as error:
        images, problems = [], dict.fromkeys(_GPUS, f"cannot compile the kernels: {error}")
    return Kernels(images, dict(problems))


@cache
def _in_child(kernel: str, anchors: tuple[Path, ...]) -> _Found:
    found: _Found = child.call(
        f"{__name__}:_compile", kernel, anchors, seconds=_SECONDS, relay=terminal.say
    )
    return found


def _compile(kernel: str, anchors: tuple[Path, ...]) -> _Found:
    with toolkits.following(anchors):
        return images_for(_GPUS, kernel)
