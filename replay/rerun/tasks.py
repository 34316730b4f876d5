"""The runs of an experiment, as tasks that a scheduler may run on another machine.

The reference run leaves its trace and results in a folder that all tasks see. Each later run
compares itself with those, and returns only figures.
"""

import pickle
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import xxhash

from passes.plan import Plan
from replay.accuracy.criterion import Criterion
from replay.accuracy.outcome import Outcome
from replay.costs import nearest_target
from replay.executor.abi import Reason
from replay.executor.attached import kernels_for_any_gpu
from replay.executor.compile import image_notes
from replay.executor.emulation import IEEE, cpu_name, images_under, kernels_under
from replay.observe.results import parse_observation
from replay.rerun.calling import check_repeats
from replay.rerun.comparison import Pair
from replay.rerun.protection import Protection
from replay.rerun.run import Rerun, Rerunner
from replay.scheduler.scratch import scratch_folder
from tracer.record.callee import callee_of
from tracer.specs.abi import Backend, Capture, State
from tracer.support import terminal, toolkits
from tracer.trace.model import Command
from tracer.trace.reader import Trace

Details = TypeVar("Details")
Inspect = Callable[[Pair], Details]
"""Reads what its caller wants from a run, while the run's trace exists. It must pickle."""

_BYTES_FOR_SINKS = 256 << 20
_MISHAPS = (Reason.NO_MEMORY, Reason.NO_DEVICE, Reason.DEVICE_ERROR, Reason.UNKNOWN)


@dataclass(frozen=True)
class Setup:
    """What all the runs of an experiment have in common."""

    command: Command
    observe: tuple[str, ...]
    """The results that the end-to-end error is of. With none, it is of the graph's sinks."""
    kernel: str
    arithmetic: str
    max_size: int | None
    folder: Path
    protection: Protection
    recorded: Path | None
    """The user's trace, if it has probed edges for the reference to inherit."""
    timeout: float | None = None
    criterion: Criterion = field(default_factory=Criterion)
    """Its results are observed too, and its check is run."""
    sees_opt_in: bool = True

    @property
    def is_callable(self) -> bool:
        return bool(callee_of(self.command.argv))

    @property
    def results(self) -> tuple[str, ...]:
        """All that is read after a run."""
        required = (each.of for each in self.criterion.of_results)
        return tuple(dict.fromkeys((*self.observe, *required)))

    def pair(self, run: Rerun, reference: Rerun) -> Pair:
        return Pair(run, reference, self.timeout, self.observe, self.criterion)


class Values(NamedTuple):
    """Which values a run captures, and of which calls, as `tracer run` takes them."""

    capture: Capture
    select: str | None = None
    max_size: int | None = None
    """A limit below the user's, on values that are only a bonus."""
    sketch: bool = False
    """Whether each call is measured as it runs."""
    variables: dict[str, str] | None = None
    """For the program's environment."""


def values_for_sinks(max_size: int | None) -> Values:
    """For a reference run with no observed result, whose values show which outputs are sinks.

    Past the limit no output is known to feed another call, so each counts as a sink.
    """
    return Values(Capture.FULL, max_size=max_size or _BYTES_FOR_SINKS, sketch=True)


@dataclass(frozen=True)
class Machine:
    """Where the program's calls were computed."""

    name: str
    notes: list[str]
    """On how calls are rewritten there, or why they cannot be."""
    digest: str
    """Of the kernels."""
    target: str
    """The GPU whose estimates stand for this machine's."""


class Compared(NamedTuple, Generic[Details]):
    outcome: Outcome
    details: Details
    cacheable: bool
    """False if the machine may have caused it: the run was killed, or lacked memory or a GPU."""


def record_reference(setup: Setup, backends: Iterable[Backend], values: Values) -> Machine:
    """`backends` are those that the program may call."""
    with ExitStack() as stack:
        rerunner = stack.enter_context(_rerunner(setup))
        rerunner.notes_lapack = True
        if setup.recorded:
            rerunner.recorded = stack.enter_context(Trace(setup.recorded))
        if values.sketch and setup.is_callable:
            rerunner.kernels = kernels_for_any_gpu(IEEE, "library")
        elif values.sketch:
            kernels = kernels_under(IEEE, backends, "library")
            rerunner.kernels = stack.enter_context(kernels.supplied())
        run = stack.enter_context(
            rerunner.run("reference", None, edges=not setup.observe, **values._asdict())
        )
        run.passes_unrun = rerunner.passes_unrun(run)
        cells = run.cells and Path(shutil.move(run.cells, setup.folder / "cells"))
        shutil.move(run.trace.path, setup.folder / "reference.h5")
        with (setup.folder / "reference.pickle").open("wb") as file:
            run.cells = cells
            members = [getattr(run, each.name) for each in fields(run)[1:]]
            _ResultPickler(file, setup.folder).dump(members)
        backends = run.trace.backends
    (setup.folder / "anchors.pickle").write_bytes(pickle.dumps(rerunner.anchors))
    with toolkits.following(rerunner.anchors):
        images, problems = images_under(setup.arithmetic, backends, setup.kernel)
    # Only a run shows whether the runtime takes the kernels.
    if rerunner.kernels.askers:
        problems = rerunner.kernels.obstacles | problems
    names = [image.device.name for image in images if image.device.backend != Backend.CPU]
    if Backend.CPU in backends or not names:
        names.insert(0, cpu_name(setup.arithmetic))
    notes = [*problems.values(), *image_notes(images)]
    digest = xxhash.xxh3_128_hexdigest(repr(images).encode())
    return Machine(" and ".join(names), notes, digest, nearest_target(images))


_open_references: dict[Path, Rerun] = {}
"""By their folders. A callable's runs are in this process, and may be as quick as opening one."""


@contextmanager
def open_reference(setup: Setup) -> Iterator[Rerun]:
    """While it is open, kernels are compiled and timed with the program's own ROCm or CUDA."""
    anchors = pickle.loads((setup.folder / "anchors.pickle").read_bytes())
    with ExitStack() as stack:
        stack.enter_context(toolkits.following(anchors))
        if not (reference := _open_references.get(setup.folder)):
            with (setup.folder / "reference.pickle").open("rb") as file:
                members = pickle.load(file)  # our own, in a folder that only this user can write
            reference = Rerun(stack.enter_context(Trace(setup.folder / "reference.h5")), *members)
            if setup.is_callable:
                _open_references[setup.folder] = reference
                stack.callback(_open_references.pop, setup.folder)
        yield reference


def run_and_compare(
    setup: Setup, values: Values, inspect: Inspect[Details], plan: Plan | None
) -> Compared[Details]:
    """Runs the program with the plan, or natively, and compares that run with the reference."""
    with open_reference(setup) as reference, _rerunner(setup) as rerunner:
        if plan or values.sketch:
            rerunner.kernels = kernels_under(
                setup.arithmetic, reference.trace.backends, setup.kernel
            )
        if setup.is_callable:  # whose calls cannot wait for a supplier in their own process
            rerunner.kernels.kernel = None
        known = set(rerunner.kernels.problems.values())
        with rerunner.kernels.supplied(), rerunner.run("trial", plan, **values._asdict()) as run:
            if not reference.cells:  # that run loaded no kernels, so its notes cannot say this
                terminal.say("\n".join(set(rerunner.kernels.problems.values()) - known))
            if setup.is_callable and plan is None:
                failure = run.stderr and f"the second raised an exception{run.stderr}"
                check_repeats(run.results, reference.results, failure)
            pair = setup.pair(run, reference)
            mishap = np.isin(run.reasons[run.trace.calls["state"] == State.DONE], _MISHAPS).any()
            killed = run.trace.run.exit_status < 0
            return Compared(pair.outcome, inspect(pair), not (mishap or killed))


@contextmanager
def _rerunner(setup: Setup) -> Iterator[Rerunner]:
    observations = [parse_observation(text) for text in setup.results]
    with scratch_folder() as folder:
        yield Rerunner(
            setup.command,
            observations,
            folder,
            setup.max_size,
            setup.protection,
            timeout=setup.timeout,
            check=setup.criterion.check,
            sees_opt_in=setup.sees_opt_in,
        )


class _ResultPickler(pickle.Pickler):
    """Moves the files that large results are mapped from into `folder`, so they stay mapped."""

    def __init__(self, file: Any, folder: Path) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._folder = folder

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, np.ndarray) and isinstance(value.base, np.memmap):
            return np.load, (shutil.move(str(value.base.filename), self._folder), "r")
        return NotImplemented
