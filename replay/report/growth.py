"""Where along a run error enters and where it grows, from the errors of its calls."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from replay.accuracy.floor import NEAR_FLOOR
from replay.report.findings import Report
from tracer.pictures.overlay import Callout
from tracer.support.text import counted
from tracer.trace.schema import Array

AMPLIFIES = 4
"""A few errors of one size can add up to less than this many times one of them."""
BUILDS_UP = 10
MAX_JUMPS = 50


@dataclass(frozen=True)
class Errors:
    """Arrays with a row for each call. An error is NaN if unknown, and Inf for a failure."""

    site: Array
    sink: Array
    rewritten: Array
    local: Array
    native: Array
    total: Array
    own: Array
    """The most that the call itself adds to `total`: its error in either run, or one rounding."""
    places: list[str]
    """The name of each site."""
    module: Array
    modules: list[str]
    """The name of each PyTorch module, or nothing."""
    whole: bool
    """Whether these are all the calls of the replay."""

    def site_name(self, call: int) -> str:
        return self.places[int(self.site[call])]

    def place(self, call: int) -> str:
        """Its module, which tells layers apart, or else its site."""
        return self.modules[int(self.module[call])] or self.site_name(call)


def growth(errors: Errors, edges: Array, followed: Array) -> Array:
    """Each call's total error over the largest that is its own or may have reached it.

    `followed` marks the calls whose outgoing edges are all among `edges`. Any other may feed every
    later call. So this is a lower bound, and a missing edge never makes an amplifier.
    """
    total = errors.total
    reaching = np.zeros(len(total))
    reaching[1:] = np.maximum.accumulate(np.where(followed, 0, total))[:-1]
    with np.errstate(invalid="ignore"):
        np.maximum.at(reaching, edges["target"], total[edges["source"]])
        factors: Array = total / np.maximum(reaching, errors.own)
    factors[~np.isfinite(factors) | np.isinf(reaching)] = np.nan
    return factors


def jumps(errors: Errors, factors: Array, edges: Array, followed: Array) -> dict[int, int]:
    """The calls that amplify most, each with the last call that may bring it much error."""
    found = {}
    strongest = np.argsort(-factors, kind="stable")[:MAX_JUMPS]
    for call in strongest[factors[strongest] >= AMPLIFIES].tolist():
        brought = np.where(followed[:call], 0, errors.total[:call])
        into = edges[edges["target"] == call]
        gains = np.where(np.isfinite(into["gain"]), into["gain"], 1)
        np.maximum.at(brought, into["source"], errors.total[into["source"]] * gains)
        if (most := brought.max(initial=0)) > 0:
            found[call] = int(np.flatnonzero(brought >= most / AMPLIFIES)[-1])
    return found


def entering(errors: Errors) -> Callout:
    """The sites whose rewritten calls err most on their own inputs."""

    def callout(headline: str, *lines: str, call: int | None = None, flag: str = "") -> Callout:
        return Callout("enters", "Where error enters", headline, [*lines], call, flag)

    local = np.where(errors.rewritten, errors.local, np.nan)
    if not errors.rewritten.any():
        return callout("Nowhere", "None of these calls was rewritten.")
    # Inputs that have already failed say nothing of the recipe.
    local[np.flatnonzero(np.isinf(errors.total)).min(initial=len(local)) + 1 :] = np.nan
    if np.isnan(local).all():
        return callout("Unknown", "No rewritten call has a local error to show.")
    with np.errstate(invalid="ignore"):
        excess = np.where(local <= NEAR_FLOOR * _by_site(errors, errors.native), np.nan, local)
    if np.isnan(excess).all():
        return callout(
            "At the level of native rounding",
            f"No rewritten site errs over {NEAR_FLOOR} times as much as it does natively.",
        )
    call = int(np.nanargmax(excess))
    large = excess >= excess[call] / AMPLIFIES
    did = "makes NaN or Inf" if np.isinf(local[call]) else f"errs by {_figure(local[call])}"
    figures = f"call {call} {did} on its own inputs; natively, {_figure(errors.native[call])}."
    if (alike := len(np.unique(errors.site[large]))) > 1:
        # The largest of equals is chance, and may come after the error has done its harm.
        first = int(np.argmax(np.isin(errors.site, errors.site[large]) & (excess > 0)))
        return callout(
            f"At {alike:,} sites alike",
            f"First at call {first}. Most at {errors.place(call)}: {figures}",
            "`replay blame` finds which sites matter.",
            call=first,
            flag="first enters",
        )
    first = int(np.argmax(large))
    lines = [f"Here {figures}" if first == call else f"From call {first} on. At worst, {figures}"]
    if (others := _largest(local[errors.site != errors.site[call]])) >= 0:
        lines.append(f"Other rewritten sites: {_figure(others)} at most.")
    return callout(errors.site_name(call), *lines, call=first, flag="enters")


def amplifying(errors: Errors, factors: Array, report: Report, probe_advice: str) -> Callout:
    """The strongest of a jump at one call, a build-up over many, and a jump after the last."""

    def callout(headline: str, *lines: str, call: int | None = None, flag: str = "") -> Callout:
        heading = "Where it is amplified" + (", within cut chains" if report.cuts else "")
        return Callout("amplified", heading, headline, [*lines], call, flag)

    if not report.repeatable:
        return callout("Unknown", "Total errors include the variation between runs.")
    if np.isnan(factors).all():
        return callout("Unknown", "No call's error can be set against those before it.")
    limits = []
    if unjudged := np.count_nonzero(np.isnan(factors)):
        limits.append(f"{counted(unjudged, 'call')} could not be judged.")
    if report.cuts:
        limits.append("What other code does to the error is not seen offline.")
    found = sorted(_findings(errors, factors, report), key=lambda each: -each.strength)
    if not found:
        if probe_advice:
            limits.append(f"A large error may hide a smaller one's growth: {probe_advice}.")
        line = f"No call errs {AMPLIFIES} times as much as those that may feed it."
        return callout("Nowhere that can be seen", line, *limits)
    first, lines = found[0], [each.line for each in found]
    if first.call is not None and (result := _result(report)) < errors.total[first.call] / 10:
        lines.append(f"Little of it reaches the result, which errs by {_figure(result)} at most.")
    elif report.near_floor:
        lines.append("The end-to-end error is still near its floor.")
    return callout(first.headline, *lines, *limits, call=first.call, flag=first.flag)


def failing(errors: Errors) -> Callout | None:
    """The first call whose NaN and Inf are not those of the native run."""
    if not len(failed := np.flatnonzero(np.isinf(errors.total))):
        return None
    call, heading = int(failed[0]), "Where NaN or Inf first differs"
    line = f"Call {call} is the first of {counted(len(failed), 'call')} to fail."
    return Callout("failed", heading, errors.place(call), [line], call, "NaN/Inf")


@dataclass(frozen=True)
class _Finding:
    strength: float
    headline: str
    line: str
    call: int | None = None
    flag: str = ""


def _findings(errors: Errors, factors: Array, report: Report) -> Iterator[_Finding]:
    total, call = errors.total, int(np.nanargmax(factors))
    if (jump := float(factors[call])) >= AMPLIFIES:
        line = (
            f"Call {call} errs by {_figure(total[call])}, {_times(jump)} times as much as any that "
            "may feed it. The cause is that GEMM, or the code before it."
        )
        jumps = np.flatnonzero(factors >= AMPLIFIES)
        if len(others := jumps[jumps != call]):
            line += f" It also jumps at call {others[0]}"
            line += f" and {len(others) - 1:,} more." if len(others) > 1 else "."
        headline = f"×{_times(jump)} at {errors.place(call)}"
        yield _Finding(jump, headline, line, call, f"amplified ×{_times(jump)}")

    with np.errstate(invalid="ignore"):
        overall = np.where(np.isnan(factors), np.nan, total / np.maximum.accumulate(errors.own))
    if (built := _largest(overall)) >= BUILDS_UP * max(jump, 1):
        peak = int(np.nanargmax(overall))
        line = (
            f"Over many calls it builds up to {_figure(total[peak])} at call {peak} "
            f"({errors.place(peak)}), {_times(built)} times what any one call adds."
        )
        headline = f"×{_times(built)}, step by step"
        yield _Finding(built / max(jump, 1), headline, line, peak, f"built up ×{_times(built)}")

    error, sizes = report.outcome.error, np.maximum(total, errors.own)
    # A printed result can differ by its last digit after any change at all.
    is_clear = error and not error.failed and error.rel_fro > 10 * report.outcome.resolution
    if error and is_clear and report.outcome.observed and errors.whole:
        after = error.rel_fro / (sizes[errors.sink] if errors.sink.any() else sizes).max()
        if after >= AMPLIFIES:
            cause = "the code that follows"
            if error.rel_fro < AMPLIFIES * sizes.max():
                cause += ", or an earlier output that it reads"
            line = (
                f"The result errs {_times(after)} times as much as the last GEMM of any chain. The "
                f"cause is {cause}."
            )
            headline = f"×{_times(after)} after the GEMMs"
            yield _Finding(after, headline, line, None, f"amplified ×{_times(after)}")


def _result(report: Report) -> float:
    """A bound on the error of the program's result, or NaN."""
    error = report.outcome.error
    return (
        max(error.rel_fro, report.outcome.resolution)
        if error and report.outcome.observed
        else np.nan
    )


def _by_site(errors: Errors, figures: Array) -> Array:
    """For each call, the largest known figure of its site."""
    most = np.full(len(errors.places), np.nan)
    np.fmax.at(most, errors.site, figures)
    return most[errors.site]


def _largest(figures: Array) -> float:
    return float(np.fmax.reduce(figures, initial=np.nan))


def _figure(error: float) -> str:
    if np.isnan(error):
        return "unknown"
    return "NaN/Inf" if np.isinf(error) else f"{error:.1e}" if error else "0"


def _times(factor: float) -> str:
    return f"{float(f'{factor:.2g}'):,g}" if factor < 1e5 else f"{factor:.1e}"
