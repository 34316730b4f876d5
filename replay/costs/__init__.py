"""What GEMMs cost on a GPU: estimated for one that is not at hand, or in `measured`, timed."""

from collections.abc import Sequence
from pathlib import Path

from replay.costs.model import Model
from replay.costs.shapes import Shapes
from replay.costs.table import CostTable, read_table
from replay.executor.image import Image, absent_image
from replay.gpus.table import BY_NAME, DEFAULT_TARGET, TARGETS
from tracer.errors import GemmtraceError, unknown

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
    named = (each.gpu.names[0] for each in images if each.gpu.rates and each.gpu.names)
    return next(named, DEFAULT_TARGET)


def load_model(target: str, kernel: str) -> Model:
    if (name := target.lower()) not in TARGETS:
        raise GemmtraceError(unknown("target", target, dict.fromkeys(TARGETS.values())))
    return Model(absent_image(BY_NAME[name], name, kernel))
