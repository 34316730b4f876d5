"""A report as the page of `replay --html`: the trace's graph with the errors laid over it."""

from collections.abc import Iterable, Sequence

import numpy as np

from passes.plan import DOUBLE
from replay.report.findings import CallResult, Report
from replay.report.growth import Errors, amplifying, entering, failing, growth, jumps
from replay.report.summary import error_lines, heading, opening, remarks, work_lines
from tracer.graph.chains import sinks
from tracer.graph.loops import one_turn
from tracer.pictures.captions import short_names
from tracer.pictures.overlay import Overlay
from tracer.support.text import counted
from tracer.tools.graph import html_page
from tracer.trace.metrics import Metrics
from tracer.trace.model import UNKNOWN_MODULE
from tracer.trace.reader import Trace
from tracer.trace.schema import Array, Evidence


def error_page(report: Report, trace: Trace, pipeline: str) -> str:
    return html_page(trace, overlay(report, trace, pipeline))


def overlay(report: Report, trace: Trace, pipeline: str) -> Overlay:
    """The verdict and its caveats are the text report's own words."""
    calls = _matching(report, trace)
    errors = _errors(calls, trace, len(calls) == len(trace) == len(report.calls))
    edges, followed = _dataflow(trace, report.mode == "offline")
    notes = [*_paragraph(work_lines(report)), *remarks(report)]
    if not errors.whole:
        followed[:] = False  # a run that has left the recorded path need not keep to its edges
        notes.append(
            "Note: the graph is the recording's, and the replay's calls match it only before call "
            f"{len(calls):,}. Later errors are not drawn, nor counted in the findings."
        )
    factors = growth(errors, edges, followed)
    advice = _probe_advice(trace, followed) if errors.whole else ""
    spreading = failing(errors) or amplifying(errors, factors, report, advice)
    first, *lines = error_lines(report)
    subject, _, headline = first.rpartition("): ")
    names = [call.recipe.name if call.recipe else f"native ({call.reason.text})" for call in calls]
    names += ["unknown"] * (len(trace) - len(calls))
    recipes, recipe = np.unique(names, return_inverse=True)
    status = "met" if report.verdict.word == "met" and report.outcome.observed else ""
    return Overlay(
        heading=heading(report, pipeline),
        subject=f"{subject})",
        headline=headline,
        lines=[line.strip() for line in (*opening(report), *lines)],
        notes=notes,
        status="failed" if report.verdict.missed else status,
        marks=_marks(report),
        callouts=[entering(errors), spreading] if calls else [],
        recipes=recipes.tolist(),
        recipe=recipe,
        local=errors.local,
        native=errors.native,
        total=errors.total,
        estimated=np.isin(trace.calls["id"], [call.id for call in calls if call.is_estimated]),
        growth=factors if report.repeatable else factors * np.nan,
        jumps=jumps(errors, factors, edges, followed) if report.repeatable else {},
        cut=np.isin(trace.calls["id"], report.cuts),
        compared=len(calls),
    )


def _paragraph(lines: list[str]) -> list[str]:
    """The lines as one, in which the indented remarks have become sentences."""
    sentences = (f"{x[2].upper()}{x[3:]}." if x.startswith("  ") else x for x in lines)
    return [" ".join(sentences)] if lines else []


def _probe_advice(trace: Trace, followed: Array) -> str:
    """What a plain `replay probe` would add, if anything."""
    turn = one_turn(trace)
    if (followed | ~turn)[:-1].all():
        return ""
    part = "" if turn.all() else f" in one turn of the loop ({counted(turn.sum(), 'call')})"
    return f"`replay probe` shows it{part}"


def _dataflow(trace: Trace, offline: bool) -> tuple[Array, Array]:
    """The edges by which error travels, and the calls whose error can leave by no other."""
    evidence = trace.edges["evidence"]
    if offline:
        return trace.edges[evidence == Evidence.EXACT], np.ones(len(trace), bool)
    return trace.edges[evidence != Evidence.ADDRESS], trace.probed | (trace.calls["d_used"] == 0)


def _matching(report: Report, trace: Trace) -> Sequence[CallResult]:
    """The report's calls as far as they are the trace's, and were compared with the native run."""
    count = len(report.calls) if report.diverged_at is None else report.diverged_at
    for index, (call, site) in enumerate(zip(report.calls, trace.calls["site"], strict=False)):
        if index == count or call.site.id != trace.sites[site].id:
            return report.calls[:index]
    return report.calls[: len(trace)]


def _errors(calls: Sequence[CallResult], trace: Trace, whole: bool) -> Errors:
    def column(figures: Iterable[Metrics | None]) -> Array:
        known = [each.rel_fro if each else np.nan for each in figures]
        return np.array(known + [np.nan] * (len(trace) - len(calls)), float)

    local, native, total = (
        column(getattr(call, name) for call in calls) for name in ("local", "native", "total")
    )
    rewritten = np.isin(trace.calls["id"], [call.id for call in calls if call.recipe])
    double = np.isin(trace.calls["a_type"], DOUBLE)
    own = np.maximum(np.maximum(local, native), np.where(double, 2.0**-53, 2.0**-24))
    sink = np.isin(trace.calls["id"], sinks(trace))
    return Errors(
        trace.calls["site"],
        sink,
        rewritten,
        local,
        native,
        total,
        own,
        short_names(trace.sites),
        trace.calls["module"],
        ["" if name == UNKNOWN_MODULE else name for name in trace.modules],
        whole,
    )


def _marks(report: Report) -> dict[str, float]:
    marks = {}
    if error := report.outcome.error:
        if error.rel_fro < report.outcome.resolution:
            marks["result <"] = report.outcome.resolution
        else:
            marks["result" if report.outcome.observed else "sinks"] = error.rel_fro
    if report.floor.error:
        marks["floor"] = report.floor.error.rel_fro
    if report.criterion.budget is not None:
        marks["budget"] = report.criterion.budget
    return marks
