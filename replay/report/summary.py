"""A report as text that fits one screen."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from passes.plan import DOUBLE
from replay.accuracy.floor import NEAR_FLOOR, NOISE
from replay.accuracy.outcome import SINKS
from replay.accuracy.requirements import MOST_WORK
from replay.executor.abi import Reason
from replay.executor.emulation import IEEE, emulation_lines, marked
from replay.observe.differences import Kind
from replay.report.findings import CallResult, Report
from replay.report.verdict import one_draw, verdict_lines
from tracer.specs.abi import DType
from tracer.support import terminal
from tracer.support.text import counted
from tracer.trace.metrics import Metrics, worst
from tracer.trace.model import Site
from tracer.trace.naming import site_names

_ROWS_SHOWN = 10
_NAMES_SHOWN = 5
_COSTLY_GUARD = 0.01  # of the outputs. If scattered, so many spoil every tile


def summarise(report: Report, pipeline: str, every_row: bool = False) -> list[str]:
    """The verdict and the error first, then the time, the sites, and what was not rewritten."""
    parts = (
        opening(report),
        [] if _sinks_are_beside_the_point(report) else list(error_lines(report)),
        work_lines(report),
        [heading(report, pipeline), *_sites(report, every_row)],
        remarks(report),
    )
    return "\n\n".join("\n".join(part) for part in parts if part).split("\n")


def _sinks_are_beside_the_point(report: Report) -> bool:
    """Whether bounds or a check judge the program, and nothing is asked of the sinks' error."""
    criterion, outcome = report.criterion, report.outcome
    is_needed = criterion.budget or outcome.observed or outcome.failures or report.advice
    return bool(criterion.check or criterion.of_results) and not is_needed


def opening(report: Report) -> list[str]:
    """The verdict, and what must be known to read it."""
    verdict, outcome, work = report.verdict, report.outcome, report.work
    lines = list(verdict_lines(verdict, by_sinks=not outcome.observed))
    lines += (
        f"  {x}" for each in verdict.failures[len(outcome.failures) :] for x in each.split("\n")
    )
    if lines and report.arithmetic != IEEE:
        lines[0] += f" ({marked('on a CPU', report.arithmetic)})"
    if work and work.native.calls and not outcome.failures:
        calls = work.plan.calls / work.native.calls
        if max(calls, outcome.work) > MOST_WORK:
            what = (
                f"{calls:.2g} times the GEMM calls"
                if calls > MOST_WORK
                else f"{outcome.work:.2g} times the GEMM flops"
            )
            lines.append(
                f"The plan makes {what} ({work.plan.calls:,} calls, and {work.native.calls:,} "
                "natively): its error has turned into work."
            )
    if verdict.word == "met" and not report.also:
        lines += one_draw(outcome)
    return lines


def work_lines(report: Report) -> list[str]:
    return report.work.lines(bool(report.rewritten)) if report.work else []


def heading(report: Report, pipeline: str) -> str:
    counts = f"{report.rewritten:,} of {counted(len(report.calls), 'call')} rewritten"
    return f"{report.mode.capitalize()} replay of {pipeline} on {report.hardware}: {counts}."


def remarks(report: Report) -> list[str]:
    """What the figures must be read with."""
    calls = report.calls
    return [
        *_estimate_line(report),
        *emulation_lines(report.arithmetic),
        *guard_line(sum(call.guarded for call in calls), sum(call.entries for call in calls)),
        *native_lines(Counter(call.reason for call in calls)),
        *(f"Note: {note}." for note in (*report.notes, *report.stale)),
    ]


def _estimate_line(report: Report) -> list[str]:
    if not (count := sum(call.is_estimated for call in report.calls)):
        return []
    return [
        f"~: errors of {counted(count, 'call')} are estimated from sketches, mostly within 25%. "
        "--exact measures them."
    ]


def guard_line(guarded: int, entries: int) -> list[str]:
    if not entries:
        return []
    share = f" ({terminal.percent(guarded / entries)})" if guarded else ""
    lines = [
        f"Guard: {guarded:,} of {entries:,} output entries{share} failed the run-time check of "
        "accuracy and had to be recomputed at full precision."
    ]
    if guarded > _COSTLY_GUARD * entries:
        lines.append(
            "Warning: that much recomputing can make these calls slower than native. Outputs that "
            "are zero by symmetry or sparsity cause it. `replay tune` counts its time, and tries "
            "recipes without the guard."
        )
    return lines


def native_lines(reasons: Mapping[Reason, int]) -> list[str]:
    return [
        f"Not rewritten: {counted(count, 'call')}: {reason.text}."
        for reason, count in sorted(reasons.items())
        if count and reason != Reason.REWRITTEN
    ]


def error_lines(report: Report) -> Iterator[str]:
    """The end-to-end error on one line, and then indented lines that qualify it."""
    outcome, error = report.outcome, report.outcome.error
    subject = "observed results" if outcome.observed else SINKS
    if report.partial:
        subject = f"an extract's {subject}"
    if len(outcome.observed) == 1:
        subject = next(iter(outcome.observed))
    yield f"End-to-end error ({marked(subject, report.arithmetic)}): {_headline(report)}"
    yield from (f"  {line}" for failure in outcome.failures for line in failure.split("\n"))
    if report.advice:
        yield f"  {report.advice}"
    if not report.rewritten and not outcome.failures:
        return
    if error and error.max_abs and not error.failed and not outcome.counted:
        yield (
            f"  largest absolute error {error.max_abs:.1e}, mean relative error "
            f"{error.mean_rel:.1e}"
        )
    for name, each in outcome.observed.items():
        if each.problem or (len(outcome.observed) == 1 and (outcome.counted or not each.where)):
            continue
        if text := each.counted.get(each.where):
            yield f"  {name}: " + (f"in {each.where}, {text}" if each.where else text)
        else:
            yield f"  {name}: {figure(each.metrics)}" + (
                f", worst in {each.where}" if each.where else ""
            )
    yield from _differences(report)
    if error and not error.failed:
        if error.rel_fro and outcome.resolution_note:
            yield f"  {outcome.resolution_note}"
        yield from _floor(report)
    # Beside a floor that rounding sets, a smaller variation is not worth a warning.
    if report.floor.from_variation or not (report.floor.error or report.repeatable):
        yield (
            "  the program differs from run to run with no plan: leave its timings out, or seed it"
        )
    yield from (f"  {doubt}" for doubt in report.doubts)
    if report.changed:
        more = len(report.changed) - _NAMES_SHOWN
        names = ", ".join(report.changed[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
        yield f"  outputs that changed, as candidates for --observe: {names}"


def _headline(report: Report) -> str:
    error = report.outcome.error
    if error is None:
        remedy = ", or name a result with --observe" if report.mode == "live" else ""
        return f"not measured. See the notes{remedy}"
    if error.failed:
        return "FAILED"
    if not report.rewritten:
        return f"{figure(error)}, but NO CALL WAS REWRITTEN"
    if report.outcome.counted:
        return report.outcome.counted
    if not error.rel_fro and report.outcome.differences:
        return "0 in its numbers, but its text differs"
    if not error.rel_fro:
        digits = f"under about {report.outcome.resolution:.0e}, as far as the printed digits show"
        return digits if report.outcome.resolution else "0, the same as natively"
    text = f"{figure(error)} relative" + (", over a chain that is cut" if report.cuts else "")
    if not report.near_floor:
        return text
    cause = report.floor.cause(report.dtypes)
    if report.floor.error and report.floor.error.rel_fro >= NOISE:
        return f"{text}, but {cause} alone is as large, so nothing can be concluded"
    return f"{text}, indistinguishable from {cause}"


def _floor(report: Report) -> Iterator[str]:
    if not (overall := report.floor.error):
        yield "  no floor was measured, so mere rounding may account for this"
    elif report.floor.problem:
        yield f"  no floor: {report.floor.problem.splitlines()[0]}"
    else:
        yield f"  floor {figure(overall)}: how far it moves {report.floor.meaning}"
        for name, error, floor in report.floor.exceeded(report.outcome, report.dtypes)[:1]:
            if floor.rel_fro * NEAR_FLOOR < overall.rel_fro and not report.outcome.counted:
                yield f"  {name} errs by {figure(error)}, and its own floor is {figure(floor)}"


def _differences(report: Report) -> Iterator[str]:
    """The first of each kind that the error does not measure, and that has not been told yet."""
    told = [*filter(None, (x.reason for x in report.verdict.judgements))]
    told += (
        each.counted[each.where]
        for each in report.outcome.observed.values()
        if each.where in each.counted
    )
    found, caused = report.outcome.differences, report.differences
    for kind in Kind:
        own = [each for each in (found if kind == Kind.LEVELS else caused) if each.kind == kind]
        if own and not any(each in own[0].text or own[0].text in each for each in told):
            more = f", and {len(own) - 1:,} more such" if own[1:] else ""
            yield f"  {own[0].text}{more}"
    if varying := sum(x.kind == Kind.TEXT for x in found) - sum(
        x.kind == Kind.TEXT for x in caused
    ):
        yield f"  left out: {counted(varying, 'word')} on which two native runs disagree too"


def _sites(report: Report, every_row: bool) -> Iterator[str]:
    groups: dict[tuple[str, str], list[CallResult]] = defaultdict(list)
    sites: dict[str, Site] = {}
    for call in report.calls:
        sites[call.site.id] = call.site
        groups[call.site.id, _recipe(call)].append(call)
    if not groups:
        return
    labels = dict(zip(sites, site_names(list(sites.values())), strict=True))

    def concern(key: tuple[str, str]) -> tuple[bool, float]:
        return groups[key][0].recipe is not None, max(
            c.local.rel_fro if c.local else 0 for c in groups[key]
        )

    shown = set(sorted(groups, key=concern)[None if every_row else -_ROWS_SHOWN :])
    heads = ("recipe", ">calls", ">local", ">native", ">total", ">time", ">native time", "source")
    rows = [
        (
            recipe,
            f"{len(calls):,}",
            _worst(call.local for call in calls),
            _worst(call.native for call in calls),
            _worst(call.total for call in calls),
            _median(call.duration_ns for call in calls),
            _median(call.native_ns for call in calls),
            labels[site],
        )
        for (site, recipe), calls in groups.items()
        if (site, recipe) in shown
    ]
    yield from terminal.table(heads, rows)
    if hidden := len(groups) - len(shown):
        yield (
            f"… and {counted(hidden, 'more row')}, native or with less local error (--all shows "
            "them)"
        )
    truth = "the exact product" if any(call.dtype in DOUBLE for call in report.calls) else "fp64"
    yield f"local: a site's worst error against {truth}. native: the same with no plan."
    yield "total: its worst error against the native run, so with what it inherits."
    cpu = " A CPU shows accuracy, never a speed-up." if "the CPU" in report.hardware else ""
    yield f"time, native time: its median call, with the plan and with none.{cpu}"


def _recipe(call: CallResult) -> str:
    if call.recipe:
        return call.recipe.name
    return "native" if call.dtype == DType.FP32 else f"native {call.dtype.name.lower()}"


def figure(metrics: Metrics) -> str:
    if metrics.failed:
        return "NaN/Inf"
    text = f"{metrics.rel_fro:.1e}" if metrics.rel_fro else "0"
    return f"~{text}" if metrics.estimated else text


def _worst(errors: Iterable[Metrics | None]) -> str:
    known = list(filter(None, errors))
    return figure(worst(known)) if known else "-"


def _median(times: Iterable[int | None]) -> str:
    known = [time for time in times if time is not None]
    return terminal.duration(statistics.median(known)) if known else "-"
