"""Has the fused kernel tried once on each kind of GPU, and keeps the verdict.

Times vary and the two paths round differently. So the first verdict stands, a failure too, and a
program is deployed on the paths that replay measured.
"""

import fcntl
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import xxhash

from replay.executor.cdna.shapes import EVERY_SHAPE, Point, ShapeClass, Timing, classes, points, won
from replay.gpus.devices import Device, devices, runtime_version
from replay.gpus.table import GPUS
from tracer.errors import GemmtraceError, unknown
from tracer.support import child, files, terminal
from tracer.support.paths import cache_folder

PATH = "cdna"
ARCHITECTURES = sorted({x for gpu in GPUS if gpu.fused_path == PATH for x in gpu.architectures})
SETTING = "GEMMTRACE_AMD_FUSED"
TRIAL_SECONDS = 300.0
_SETTINGS = ("auto", "always", "never")


@dataclass(frozen=True)
class Choice:
    shapes: tuple[ShapeClass, ...]
    """The calls that the fused kernel takes. The library's fp16 GEMM has the others."""
    reason: str
    failed: bool = False
    """Whether the trial ended badly, or could not be held."""
    timings: tuple[Timing, ...] = ()

    @property
    def verdict(self) -> str:
        return f"the fused kernel is {'used' if self.shapes else 'not used'}: {self.reason}"


def setting() -> str:
    value = os.environ.get(SETTING, "").lower() or "auto"
    if value not in _SETTINGS:
        raise GemmtraceError(unknown(f"value of {SETTING}", value, _SETTINGS))
    return value


def presumed_shapes() -> tuple[ShapeClass, ...]:
    """For a GPU that is only emulated or priced: what the kernel takes if it wins all its trial."""
    timed = tuple(shapes for shapes, _ in classes(multiprocessors=1))
    return {"auto": timed, "always": EVERY_SHAPE, "never": ()}[setting()]


def choose(device: Device, sources: str, *, again: bool = False) -> Choice:
    """The choice for an AMD GPU, with kernels of this digest. `again` holds a new trial."""
    if device.gpu.fused_path != PATH:
        return Choice(
            (), f"it is for {', '.join(ARCHITECTURES)}, and this is {device.architecture}"
        )
    if (mode := setting()) == "never":
        return Choice((), f"{SETTING} is never")
    timed = mode == "auto"
    facts = (
        device,
        runtime_version(device.backend),
        sources,
        timed and points(device.multiprocessors),
    )
    name = f"cdna-{xxhash.xxh3_128_hexdigest(repr(facts).encode())}.json"
    try:
        verdict = _verdict(cache_folder() / name, device, timed, again)
    except (OSError, GemmtraceError) as error:
        return Choice((), f"its trial could not be kept for the next run ({error})", failed=True)
    if isinstance(verdict, str):
        hint = "`replay selftest --retry` holds another"
        return Choice((), f"it failed its trial ({verdict}); {hint}", failed=True)
    if not timed:
        return Choice(EVERY_SHAPE, f"it was right in its trial, and {SETTING} is always")
    shapes, count = won(verdict, device.multiprocessors), len([*classes(device.multiprocessors)])
    reason = (
        f"it was right in its trial, and faster than the library in {len(shapes) or 'none'} of "
        f"{count} classes of shape"
    )
    return Choice(shapes, reason, timings=verdict)


def _verdict(path: Path, device: Device, timed: bool, again: bool) -> tuple[Timing, ...] | str:
    """The timings, or why the trial failed."""
    if not again and (verdict := _read(path)) is not None:
        return verdict
    # The ranks of a job start together. One holds the trial, undisturbed, and all follow it.
    with path.with_suffix(".lock").open("w") as lock:
        with suppress(OSError):  # some cluster file systems have no locks
            fcntl.flock(lock, fcntl.LOCK_EX)
        if again or _read(path) is None:
            files.write_json(path, _hold_trial(device, timed))
        if (verdict := _read(path)) is None:
            raise GemmtraceError("the cache does not return what was written")
        return verdict


def _hold_trial(device: Device, timed: bool) -> object:
    terminal.say(f"Trying the fused kernel on {device.name}. This is done once.")
    index = devices(device.backend).index(device)
    try:
        timings = child.call(f"{__package__}.trial:run", index, timed, seconds=TRIAL_SECONDS)
    except GemmtraceError as error:
        return {"failure": str(error).splitlines()[0]}
    return {"timings": timings}


def _read(path: Path) -> tuple[Timing, ...] | str | None:
    try:
        stored = json.loads(path.read_bytes())
        if "failure" in stored:
            return str(stored["failure"])
        return tuple(
            Timing(Point(*map(int, point)), int(fused), int(library))
            for point, fused, library in stored["timings"]
        )
    except (OSError, ValueError, TypeError, KeyError):
        return None
