"""What GEMMs cost on a GPU: estimated for one that is not at hand, or in `measured`, timed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from replay.costs.model import Model
from replay.costs.shapes import Shapes
from replay.costs.table import CostTable, read_table
from replay.executor.compile import image_notes, images_for
from replay.executor.image import Image, absent_image
from replay.gpus.table import BY_NAME, DEFAULT_TARGET, HERE, TARGETS
from tracer.errors import GemmtraceError, unknown
from tracer.specs.abi import Backend

__all__ = ["Costs", "Shapes", "load_costs", "load_model", "nearest_target"]

Costs = Model | CostTable
"""Each has a `label` for its figures, `seconds`, `vendor_tf32` and `notes`."""


def load_costs(
    target: str = DEFAULT_TARGET, table: Path | None = None, kernel: str = "auto"
) -> Costs:
    """The user's table if there is one, else the model of the target."""
    model = load_model(target, kernel)
    return read_table(table, model) if table else model


def nearest_target(images: Sequence[Image]) -> str:
    """The target that stands for the first of these GPUs: itself, if it has rates."""
    if images and images[0].timings:
        return HERE
    named = (each.gpu.names[0] for each in images if each.gpu.rates and each.gpu.names)
    return next(named, DEFAULT_TARGET)


def load_model(target: str, kernel: str) -> Model:
    if (name := target.lower()) == HERE:
        return Model(_image_here(kernel))
    if name not in TARGETS:
        raise GemmtraceError(unknown("target", target, dict.fromkeys([*TARGETS.values(), HERE])))
    return Model(absent_image(BY_NAME[name], name, kernel))


def _image_here(kernel: str) -> Image:
    """With the times of its trial, which is held now if the GPU needs one and has had none."""
    images, problems = images_for((Backend.ROCM, Backend.CUDA), kernel)
    if not images or not images[0].rates:
        reasons = image_notes(images) or problems.values()
        raise GemmtraceError("\n".join([f"--target {HERE} needs a GPU that was timed:", *reasons]))
    return replace(images[0], code=b"")
