"""Notes on what a trace lacks. Every command that reads or writes a trace prints them."""

import shlex
from pathlib import Path

import numpy as np

from tracer.specs.abi import OPERANDS, State
from tracer.support import terminal
from tracer.support.child import describe_status
from tracer.support.text import counted
from tracer.trace import tuning
from tracer.trace.log_limits import log_caveats
from tracer.trace.model import UNKNOWN_MODULE
from tracer.trace.reader import Trace

UNSEEN = "kinds of GEMM that cannot be traced"
NO_GEMM = (
    "no GEMM seen. If the program makes some, it may link its BLAS statically, use kernels of its "
    "own (as PyTorch does for bf16 on a CPU), or run under a launcher that drops LD_PRELOAD. "
    "`tracer doctor -- PROGRAM` looks for signs"
)
HIDDEN_CALLS = (
    "the trace is from a release that did not see routines such as symm and trsm, and the program "
    "calls some. They were left out and ran natively, whatever the plan says: record it again to "
    "include them"
)


def no_gemm_note(status: int) -> str:
    """The note for a run in which no call was seen, and which ended with this exit status."""
    if not status:
        return NO_GEMM
    return f"the program {describe_status(status)}, perhaps before its first GEMM: {NO_GEMM}"


def caveats(trace: Trace, needs_values: bool = True) -> list[str]:
    """What is missing or unusual in a trace."""
    calls, run = trace.calls, trace.run
    found = [] if len(calls) or run.lost_calls else [no_gemm_note(run.exit_status)]
    states = np.bincount(calls["state"], minlength=len(State))
    for count, text in (
        (0 if run.imported_from else run.lost_calls, "could not be recorded: the disk was full"),
        (states[State.INVALID], "had invalid arguments"),
        (states[State.FAILED], "failed in the library"),
        (states[State.OPAQUE], "could only be counted: their operands were not recorded"),
        (states[State.CAPTURED], "went into a GPU graph, whose launches were not observed"),
        (calls["reduced_math"].sum(), "ran in a reduced math mode (TF32 or xf32), not in fp32"),
        (
            calls["emulated_math"].sum(),
            "let the library emulate fp32 or fp64 with narrower products, so their native results "
            "and times may be those of its own emulation",
        ),
    ):
        if count:
            found.append(f"{counted(int(count), 'call')} {text}")
    if UNKNOWN_MODULE in trace.modules:
        count = int(np.count_nonzero(calls["module"] == trace.modules.index(UNKNOWN_MODULE)))
        found.append(
            f"the PyTorch module of {counted(count, 'call')} is unknown (`?`), so a plan that goes "
            "by module leaves such calls native"
        )
    found += run.caveats
    if tuning.IN_A_RECORDING not in run.caveats:
        found += tuning.trial_notes(calls)
    if needs_values and run.lost_values:
        found.append(
            f"{counted(run.lost_values, 'operand')} recorded as metadata only: the size limit "
            f"(--max-size) was reached or the disk was full. {_kept_note(trace)}"
        )
    if needs_values and run.select and run.capture != "meta":
        found.append(_selection_note(trace))
    if any("…" in label.split("/") for label in trace.labels if "…" in label):
        found.append("some labels are cut short at `…`: their ranges were too many or too long")
    if run.command.environment.get("NVIDIA_TF32_OVERRIDE") == "1":
        found.append("NVIDIA_TF32_OVERRIDE=1 was set, so cuBLAS may have run fp32 calls in TF32")
    return [*log_caveats(run), *found, *_blind_spot_notes(trace)]


def _blind_spot_notes(trace: Trace) -> list[str]:
    """One line for all of them, unless they may be the reason why no GEMM was seen.

    LAPACK always has its own, as it can hide most of a program's work.
    """
    spots = trace.run.blind_spots
    lapack = [spot for spot in spots if "LAPACK" in spot]
    if (others := len(spots) - len(lapack)) < 2 or not len(trace):
        return list(spots)
    path = shlex.quote(str(trace.path))
    return [
        *lapack,
        f"the program may also use {others} {UNSEEN}: `tracer doctor {path}` lists them",
    ]


def note_lines(notes: list[str]) -> list[str]:
    """Notes as the last paragraph of a report."""
    return ["", *(f"Note: {note}." for note in notes)] if notes else []


def _kept_note(trace: Trace) -> str:
    calls = trace.calls
    whole = calls["d_value"] >= 0
    for name in OPERANDS if trace.run.capture == "full" else ():
        whole &= (calls[f"{name}_used"] == 0) | (calls[f"{name}_value"] >= 0)
    return (
        f"Values were kept for {np.count_nonzero(whole):,} of {counted(len(trace), 'call')}, at "
        f"{len(np.unique(calls['site'][whole])):,} of {counted(len(trace.sites), 'site')}"
    )


def _selection_note(trace: Trace) -> str:
    held = np.count_nonzero(trace.calls["d_value"] >= 0)
    return (
        f"values were captured for {held:,} of {counted(len(trace), 'call')}, by --select "
        f"{shlex.quote(trace.run.select)}. The others have no exact edges, and no offline replay"
    )


def announce(path: Path) -> None:
    """Prints on stderr what a new trace holds, and what it lacks."""
    with Trace(path) as trace:
        what = f"{counted(len(trace), 'GEMM call')} at {counted(len(trace.sites), 'site')}"
        terminal.say(f"{what} in {path} ({terminal.size(path.stat().st_size)})")
        terminal.say("\n".join(caveats(trace)))
