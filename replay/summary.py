"""A report as text that fits one screen."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from replay.abi import Reason
from replay.report import CallResult, Report
from tracer import terminal
from tracer.metrics import Metrics
from tracer.model import Site
from tracer.naming import site_labels
from tracer.text import counted

_ROWS_SHOWN = 10
_NAMES_SHOWN = 5


def summarise(report: Report, pipeline: str, every_site: bool = False) -> list[str]:
    """End-to-end error first, then the sites, then what was not rewritten and why."""
    calls = report.calls
    counts = f"{report.rewritten:,} of {counted(len(calls), 'call')} rewritten"
    reasons = Counter(call.reason for call in calls)
    guard = guard_line(sum(call.guarded for call in calls), sum(call.entries for call in calls))
    parts = (
        list(_verdict(report)),
        [
            f"{report.mode.capitalize()} replay of {pipeline} on {report.hardware}: {counts}.",
            *_sites(report, every_site),
        ],
        [*guard, *native_lines(reasons), *(f"Note: {note}." for note in report.notes)],
    )
    return "\n\n".join("\n".join(part) for part in parts if part).split("\n")


def guard_line(guarded: int, entries: int) -> list[str]:
    if not entries:
        return []
    share = f" ({terminal.percent(guarded / entries)})" if guarded else ""
    return [f"Guard: {guarded:,} of {entries:,} output entries{share} took the safe fp32 path."]


def native_lines(reasons: Mapping[Reason, int]) -> list[str]:
    return [
        f"Not rewritten: {counted(count, 'call')}: {reason.text}."
        for reason, count in sorted(reasons.items())
        if count and reason != Reason.REWRITTEN
    ]


def _verdict(report: Report) -> Iterator[str]:
    error = report.end_to_end
    subject = "observed results" if report.observed else "GEMM outputs, not the program's result"
    if len(report.observed) == 1:
        subject = next(iter(report.observed))
    yield f"End-to-end error ({subject}): {_headline(report)}"
    yield from (f"  {line}" for failure in report.failures for line in failure.split("\n"))
    if error and error.rel_fro and not error.failed:
        yield (
            f"  largest absolute error {error.max_abs:.1e}, mean relative error "
            f"{error.mean_rel:.1e}"
        )
    for name, each in report.observed.items():
        if not each.problem and (len(report.observed) > 1 or each.where):
            yield f"  {name}: {_figure(each.metrics)}" + (
                f", worst in {each.where}" if each.where else ""
            )
    if error and not error.failed:
        if report.resolution > error.rel_fro / 10:
            yield f"  the printed digits may hide an error under {report.resolution:.0e}"
        yield from _floor(report)
    if report.within_budget is not None:
        yield f"  budget {report.budget:g}: {'met' if report.within_budget else 'MISSED'}"
    if report.changed:
        more = len(report.changed) - _NAMES_SHOWN
        names = ", ".join(report.changed[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
        yield f"  outputs that changed, as candidates for --observe: {names}"


def _headline(report: Report) -> str:
    error = report.end_to_end
    if error is None:
        return "not measured. See the notes" + ", or name a result with --observe" * (
            report.mode == "live"
        )
    if error.failed:
        return "FAILED"
    if not report.rewritten:
        return f"{_figure(error)}, but NO CALL WAS REWRITTEN"
    if not error.rel_fro:
        return "0, the same as natively"
    text = f"{_figure(error)} relative" + (", over a chain that is cut" if report.cuts else "")
    if report.near_floor:
        text += (
            ", indistinguishable from "
            f"{'the variation between runs' if report.varies else 'fp32 rounding'}"
        )
    return text


def _floor(report: Report) -> Iterator[str]:
    if not report.floor:
        return
    if report.floor.failed:
        yield "  no floor: native runs, or runs rounded differently, do not give comparable results"
    else:
        cause = (
            "between two native runs"
            if report.varies
            else "when the GEMMs are only rounded differently"
        )
        yield f"  floor {_figure(report.floor)}: how far it moves {cause}"


def _sites(report: Report, every_site: bool) -> Iterator[str]:
    groups: dict[tuple[str, str], list[CallResult]] = defaultdict(list)
    sites: dict[str, Site] = {}
    for call in report.calls:
        sites[call.site.id] = call.site
        groups[call.site.id, call.recipe.name if call.recipe else "native"].append(call)
    if not groups:
        return
    labels = dict(zip(sites, site_labels(list(sites.values())), strict=True))

    def concern(key: tuple[str, str]) -> tuple[bool, float]:
        return key[1] != "native", max(c.local.rel_fro if c.local else 0 for c in groups[key])

    shown = set(sorted(groups, key=concern)[None if every_site else -_ROWS_SHOWN :])
    heads = ("recipe", ">calls", ">local", ">(native)", ">total", ">time", ">(native)", "source")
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
    cpu = " A CPU shows accuracy, never a speed-up." if "the CPU" in report.hardware else ""
    yield f"Errors are a site's worst, times its median call.{cpu}"


def _figure(metrics: Metrics) -> str:
    return "NaN/Inf" if metrics.failed else f"{metrics.rel_fro:.1e}" if metrics.rel_fro else "0"


def _worst(errors: Iterable[Metrics | None]) -> str:
    known = list(filter(None, errors))
    return _figure(max(known, key=lambda metrics: metrics.rel_fro)) if known else "-"


def _median(times: Iterable[int | None]) -> str:
    known = [time for time in times if time is not None]
    return terminal.duration(statistics.median(known)) if known else "-"
