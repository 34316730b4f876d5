"""The functions of `replay apply`: run a program with a plan, or print what a job needs to."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from passes.lower import lower
from passes.plan import Plan
from replay.apply import backward, staleness
from replay.apply.job_script import job_lines
from replay.executor import abi
from replay.executor.abi import Reason
from replay.executor.compile import image_notes
from replay.executor.emulation import emulation_lines, kernels_under
from replay.executor.image import Image
from replay.executor.planfile import write_plan
from replay.executor.supplier import Kernels
from replay.report.summary import guard_line, native_lines
from replay.rerun import inputs
from tracer.record import launch
from tracer.specs.abi import Backend
from tracer.support import terminal
from tracer.support.text import counted
from tracer.trace import schema, tuning
from tracer.trace.caveats import no_gemm_note

_DECIDED_BY_A_TRIAL = (Reason.SLOWER, Reason.NO_GAIN, Reason.UNTIMED, Reason.FAILED_TRIAL)


@dataclass(frozen=True)
class ApplyOptions:
    pipeline: str
    path: Path | None
    """Of the trace."""
    kernel: str
    arithmetic: str
    strict: bool = False


@dataclass(frozen=True)
class Application:
    """A plan that is about to be applied."""

    options: ApplyOptions
    plan: Plan
    """With its sites and modules counted apart."""
    notes: list[str]
    """On the rules that select no call of the trace."""

    @classmethod
    def of(cls, options: ApplyOptions) -> Self:
        """Warns of the plan's hazards."""
        plan, notes = _load(options)
        terminal.say("\n".join(staleness.warnings(staleness.hazards(plan))))
        return cls(options, staleness.in_parts(plan), notes)

    @cached_property
    def layout(self) -> np.dtype[np.void]:
        """Of its tally (native/common/tally.h)."""
        return np.dtype(
            [
                ("totals", schema.record_dtype(abi.TALLY)),
                ("reasons", "i8", (len(Reason),)),
                ("rules", "i8", (len(self.plan.rules) + len(self.plan.sought_sites),)),
                ("backward", "i8", (1 + len(self.plan.rules),)),
            ]
        )

    def summary(self, tally: np.void, kernels: Kernels, status: int) -> Iterator[str]:
        arithmetic = self.options.arithmetic
        return _summary(tally, self.plan, kernels.images, kernels.obstacles, arithmetic, status)

    def misfits(self, tally: np.void) -> list[str]:
        """What `strict` fails a run for."""
        idle = [] if tally["reasons"][Reason.REWRITTEN] else ["no call was rewritten"]
        return [*idle, *self.notes, *staleness.unmatched(self.plan, tally["rules"].tolist())]


def apply(options: ApplyOptions, program: tuple[str, ...], runner: launch.Runner) -> int:
    """Returns the program's status, or 1 if that is 0 and the run fails `strict`."""
    application, command = Application.of(options), launch.current_command(program)
    kernels = kernels_under(options.arithmetic, Backend, options.kernel)
    if tuning.tunableop_tunes(program):
        terminal.say(tuning.UNDER_A_PLAN)
    plan, layout = application.plan, application.layout
    with (
        tempfile.TemporaryDirectory(prefix="gemmtrace-") as folder,
        launch.preloading() as environment,
        kernels.supplied(),
    ):
        path = Path(folder, "tally")
        path.write_bytes(bytes(layout.itemsize))
        environment |= write_plan(Path(folder, "plan"), plan, kernels.images, kernels.address)
        with path.open("rb") as file:  # a long run may outlive the files of the temporary folder
            status = runner(command, environment | {"GEMMTRACE_TALLY": str(path)})
            tally = np.frombuffer(file.read(), layout)[0]
    terminal.say("\n".join(application.summary(tally, kernels, status)))
    if options.strict and not status and (misfits := application.misfits(tally)):
        terminal.say(f"The program succeeded, but --strict fails it: {misfits[0]}.")
        return 1
    return status


def job_env(options: ApplyOptions, folder: Path | None) -> str:
    lines = job_lines(
        _load(options)[0], folder, kernel=options.kernel, arithmetic=options.arithmetic
    )
    return "".join(f"{line}\n" for line in lines)


def _load(options: ApplyOptions) -> tuple[Plan, list[str]]:
    """The plan, and notes on the rules that select no call of the trace."""
    pipeline = options.pipeline
    if options.path is None:
        remedy = f"Give --trace TRACE, or make a plan with `replay --pass {pipeline} -o plan.yaml`"
        return inputs.read_plan(pipeline, None, remedy), []
    with ExitStack() as stack:
        trace = inputs.open_recording(stack, options.path)
        plan = inputs.read_plan(pipeline, trace)
        notes = [*staleness.lost_in(plan, trace), *inputs.unmatched_notes(plan, trace)]
        terminal.say("\n".join(staleness.warnings([*notes, *backward.missed_in(plan, trace)])))
        return lower(plan, trace), notes


def _summary(
    tally: np.void,
    plan: Plan,
    images: Sequence[Image],
    problems: dict[Backend, str],
    arithmetic: str,
    status: int,
) -> Iterator[str]:
    reasons = dict(zip(Reason, tally["reasons"].tolist(), strict=True))
    if not (calls := sum(reasons.values())):
        yield no_gemm_note(status)
        return
    yield f"{reasons[Reason.REWRITTEN]:,} of {counted(calls, 'GEMM call')} rewritten."
    if reasons[Reason.REWRITTEN]:
        yield from emulation_lines(arithmetic)
    totals = tally["totals"]
    fused, unfused = int(totals["fused"]), int(totals["unfused"])
    if (notes := image_notes(images)) and fused + unfused:  # a trial chose among the paths
        share = f"{fused:,} of {counted(fused + unfused, 'call')}"
        yield f"The fused kernel multiplied {share}, and the vendor's GEMM the rest."
    if fused + unfused or any(reasons[each] for each in _DECIDED_BY_A_TRIAL):
        yield from notes
    if totals["unread"]:
        yield (
            "Guard: it is not known how many output entries had to be recomputed at full "
            "precision, as the GPU was reset or the program ended abruptly."
        )
    else:
        yield from guard_line(
            int(min(totals["guarded"], totals["entries"])), int(totals["entries"])
        )
    yield from native_lines(reasons)
    if reasons[Reason.NO_KERNELS]:
        yield from problems.values()
    decided = tally["rules"].tolist()
    yield from staleness.warnings(staleness.unmatched(plan, decided))
    missed = backward.missed(plan, decided, tally["backward"].tolist())
    yield from staleness.warnings(dict.fromkeys(missed))
