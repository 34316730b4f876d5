"""`replay sweep --keep-times`: adds the times of a program's shapes to the GPU's trial."""

from collections.abc import Iterator

from replay.executor.abi import Way
from replay.executor.compile import image_for, image_notes, sources_digest
from replay.executor.form import GEMM, Form
from replay.executor.image import Image
from replay.executor.trial import verdict
from replay.executor.trial.mode import needs_trial
from replay.executor.trial.times import RECIPES, Case, Shape
from replay.gpus.devices import devices
from replay.sweep.bench import VENDOR, Setting
from replay.sweep.results import Sweep
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend
from tracer.support.text import counted


def timed_image(setting: Setting) -> Image:
    """That of the sweep's GPU. Raises unless it has a trial's times, to which more can be added."""
    if setting.backend == Backend.CPU:
        raise GemmtraceError("--keep-times needs a sweep that measures on a GPU, and not estimates")
    device = devices(setting.backend)[0]
    if not needs_trial(device.gpu):
        raise GemmtraceError(
            f"--keep-times adds to a trial's times, and {device.name} has a fitted model instead"
        )
    if not (image := image_for(device, setting.kernel)).timings:
        problem = "--keep-times adds to a trial's times, and there are none:"
        raise GemmtraceError("\n".join([problem, *image_notes([image])]))
    return image


def keep_times(found: Sweep, setting: Setting, image: Image) -> str:
    """Returns a note on what was kept."""
    count = verdict.keep_times(image, sources_digest(), _measured(found, setting))
    return (
        f"kept {counted(count, 'time')} for `profitable` on {image.device.name}: those of plain "
        "GEMMs that tripped no guard, natively and by the recipes that a trial times"
    )


def _measured(found: Sweep, setting: Setting) -> Iterator[tuple[Case, float]]:
    for result in (shape for site in found.sites for shape in site.shapes):
        call = result.call
        if Form.of(call) != GEMM or call.a.dtype not in RECIPES:
            continue
        shape = Shape(call.m, call.n, call.k, call.batch)
        native = Case(call.a.dtype, shape, Way.NATIVE, reads_c=bool(call.c.used))
        for candidate, row in zip(setting.candidates, result.outcome.rows, strict=True):
            if not row.seconds or row.guarded:
                continue
            if candidate is VENDOR:
                yield native._replace(way=Way.VENDOR_TF32), row.seconds
            elif not candidate or candidate in RECIPES[native.dtype]:
                yield native._replace(recipe=candidate), row.seconds
