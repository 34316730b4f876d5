"""Has each kind of GPU tried once, and gives its image what was found.

Times vary, and the paths round differently. So the first findings stand, failures too, and a
program is deployed on the paths that replay measured.
"""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import xxhash

from replay.executor.abi import Way
from replay.executor.image import Image
from replay.executor.library import LoadedPlan
from replay.executor.trial import store
from replay.executor.trial.calibrate import with_times
from replay.executor.trial.hold import Findings, hold
from replay.executor.trial.mode import Mode
from replay.executor.trial.times import RECIPES, REFINE, SHAPES, Case, Times
from replay.gpus.devices import Device, runtime_version
from tracer.errors import GemmtraceError
from tracer.specs.abi import DType
from tracer.support import terminal
from tracer.support.paths import cache_folder

RETRY = "`replay selftest --retry` holds a new trial"
_BASELINE_SETTINGS = "CUBLAS_EMULAT"  # how the names start of those that replace cuBLAS's own GEMMs


def _path(device: Device, sources: str, mode: Mode) -> Path:
    settings = sorted(x for x in os.environ.items() if x[0].startswith(_BASELINE_SETTINGS))
    version = runtime_version(device.backend)
    facts = device, device.gpu, version, settings, sources, mode, SHAPES, RECIPES
    return cache_folder() / f"trial-{xxhash.xxh3_128_hexdigest(repr(facts).encode())}.json"


def findings_of(image: Image, sources: str, mode: Mode, again: bool = False) -> Findings:
    """For kernels of this digest. `again` holds a new trial.

    Raises if none can be held, or kept for the next run.
    """

    def announced() -> Findings:
        timing = ", and timing it beside the vendor's GEMM" if mode == Mode.FULL else ""
        terminal.say(
            f"Trying {image.device.name}: checking each execution path against fp64{timing}. This "
            "takes up to a minute, and is done once."
        )
        found = hold(image, timed=mode == Mode.FULL)
        terminal.say(f"The trial took {found.seconds:.0f} s.")
        return found

    try:
        return store.kept(_path(image.device, sources, mode), announced, again)
    except (OSError, GemmtraceError) as error:
        raise GemmtraceError(f"no trial could be held and kept ({error})") from error


def tried(image: Image, found: Findings, cause: str) -> Image:
    """`cause` says what set the mode of the trial."""
    fused_path = image.fused_path if image.fused_path in found.passed else ""
    image = replace(image, fused_path=fused_path, failed_paths=tuple(found.failed))
    image = with_times(image, found.times)
    clauses = [
        f"the {path} path is not used: it failed its trial ({why}); {RETRY}"
        for path, why in found.failed.items()
    ]
    if fused_path:
        clauses.insert(0, _fused_clause(found.times, cause))
    return _noted(image, [*clauses, _profitable_clause(image, found.times)])


def untried(image: Image, cause: str) -> Image:
    """An unchecked fused kernel is never used."""
    what = "the fused kernel is not used" if image.gpu.fused_path else "no path was checked"
    image = replace(image, fused_path="")
    return _noted(image, [f"{what}: {cause}", _profitable_clause(image, {})])


def keep_times(image: Image, sources: str, measured: Iterable[tuple[Case, float]]) -> int:
    """Adds times that were measured with this image, and returns how many.

    A case with a recipe is filed under the way that the image ran it, whichever it names.
    """
    cases = list(measured)
    plan = LoadedPlan(filter(None, (x.recipe for x, _ in cases)), [replace(image, code=b"")])
    times: Times = {}
    for case, seconds in cases:
        way = plan.path(case.recipe, case.record())[1] if case.recipe else case.way
        times[case._replace(way=way)] = seconds
    store.add_times(_path(image.device, sources, Mode.FULL), times)
    return len(times)


def _noted(image: Image, clauses: list[str]) -> Image:
    lines = [*image.note.splitlines(), *(f"on {image.device.name} {each}" for each in clauses)]
    return replace(image, note="\n".join(lines))


def _fused_clause(times: Times, cause: str) -> str:
    right = "it was right in its trial"
    races = [
        (seconds, times.get(case._replace(way=Way.LIBRARY)))
        for case, seconds in times.items()
        if (case.dtype, case.way, case.recipe) == (DType.FP32, Way.FUSED, REFINE)
    ]
    if not (won := [ours <= theirs for ours, theirs in races if ours and theirs]):
        return f"the fused kernel is used: {right}{f', and {cause}' if cause else ''}"
    return (
        f"the fused kernel is {'used' if any(won) else 'not used'}: {right}, and faster than the "
        f"library in {sum(won) or 'none'} of {len(won)} classes of shape"
    )


def _profitable_clause(image: Image, times: Times) -> str:
    if not times:
        if image.rates:
            return "`profitable` goes by estimates from the data sheet, as nothing was timed"
        return "`profitable` rewrites nothing, as nothing was timed"
    classes = {(case.dtype, case.shape) for case in times}
    timed = {(case.dtype, case.shape) for case, x in times.items() if x and case.recipe}
    return (
        f"`profitable` goes by times that were measured there, for {len(timed)} of {len(classes)} "
        f"classes of shape and type{f'; {RETRY}' if timed < classes else ''}"
    )
