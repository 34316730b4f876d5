"""A ranking as text and as JSON."""

import linecache
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from passes.spans import compact
from replay.accuracy.floor import NEAR_FLOOR
from replay.accuracy.requirements import Check, Equal
from replay.executor.emulation import emulation_lines
from replay.report.verdict import verdict_lines
from replay.tuning.blame.run import NO_MODULE, Blame
from replay.tuning.gauge import USUAL_BUDGET, failure, used_in_words
from replay.tuning.search.attribution import Subset
from replay.tuning.trials import effort, effort_json
from tracer.support import terminal
from tracer.support.text import counted, shorten
from tracer.trace.metrics import FAILED, Metrics
from tracer.trace.model import Site
from tracer.trace.naming import site_names

_ROWS_SHOWN = 10
_ADDITIVE = 1.5  # a factor between the whole error and what its parts add up to


def summarise(found: Blame, pipeline: str, every_row: bool) -> list[str]:
    experiment = found.experiment
    lines = list(verdict_lines(found.verdict, by_sinks=not experiment.setup.observe))
    if found.refusal:
        return lines
    scope = f"{pipeline} at {found.site.source} alone" if found.site else pipeline
    scope += f", with `{found.command}`" if found.command else ""
    lines += [""] if lines else []
    if not found.by:
        lines += _error_lines(found, scope)
    elif found.ranking:
        lines.append(f"What each part of {scope} does to {found.by.subject}:")
    else:
        lines.append(f"Nothing is to blame: {scope} takes none of what is allowed.")
    if found.ranking:
        lines += ["", *_table(found, every_row)]
    return [
        *lines,
        "",
        f"Errors are those of {experiment.machine.name}. {effort(found.program)}",
        *emulation_lines(experiment.setup.arithmetic),
        *(f"Note: {note}." for note in _notes(found)),
    ]


def _error_lines(found: Blame, scope: str) -> Iterator[str]:
    whole, error, floor = found.whole, _whole_error(found), found.experiment.floor
    headline = "FAILED" if error.failed else f"{error.rel_fro:.1e} relative"
    if whole.obstacle and not any(whole.rewritten):
        headline += ", but NO CALL WAS REWRITTEN"
    yield f"End-to-end error ({found.trials.subject}) of {scope}: {headline}"
    yield from (f"  {line}" for line in whole.outcome.problem.splitlines())
    if floor.error and not floor.problem:
        yield f"  floor {floor.error.rel_fro:.1e}"
    if error.rel_fro and not found.ranking:
        yield (
            f"  That is indistinguishable from {floor.cause(found.dtypes)}, so nothing is to "
            "blame. --quick ranks all the same."
        )


def to_json(found: Blame) -> dict[str, Any]:
    whole, calls = found.whole, found.experiment.trace.calls
    ranks = []
    for rank, row in enumerate(found.ranking, 1):
        for index in row.groups:
            group, alone = found.groups[index], len(row.groups) == 1
            error, used = None if row.failed or row.cleared else _error(row), None
            if found.by:
                used = None if error is None else error / USUAL_BUDGET
                error = found.runs[row.trial].error if row.trial else None
            place = (
                {"module": found.modules[index]}
                if found.modules
                else {
                    "site": group.site.id,
                    "source": group.site.source,
                    "code": _code(found, group.site),
                    "occurrence": str(group.occurrences),
                }
            )
            ranks.append(
                {
                    "rank": rank,
                    **place,
                    "first_call": int(calls["id"][group.calls[0]]),
                    "calls": len(group.calls),
                    "recipe": found.recipes[index],
                    "error": error if alone else None,
                    "used": used if alone else None,
                    "share": _share(found, row) if alone else None,
                    "group": {"size": len(row.groups), "error": error},
                    "evidence": _evidence(row),
                    "failed": row.failed,
                    "failure": (row.trial and row.trial.failure) or None,
                }
            )
    return found.trials.to_json() | {
        **effort_json(found.program),
        **found.verdict.to_json(),
        "ranked_by": found.by.to_json() if found.by else None,
        "ranked_on": found.command or None,
        "end_to_end": None if found.by and whole.error is None else _whole_error(found).to_json(),
        "failure": (failure(found.experiment, whole.outcome) if found.by else whole.outcome.problem)
        or None,
        "notes": _notes(found),
        "modules" if found.modules else "calls" if found.site else "sites": ranks,
    }


def _table(found: Blame, every_row: bool) -> Iterator[str]:
    sites = list(dict.fromkeys(group.site for group in found.groups))
    labels = dict(zip(sites, site_names(sites), strict=True))
    ranking = found.ranking if every_row else found.ranking[:_ROWS_SHOWN]
    rows = []
    for row in ranking:
        groups = [found.groups[index] for index in row.groups]
        ids, site = np.concatenate([group.calls for group in groups]), groups[0].site
        if found.modules:
            place, *others = (found.modules[index] or NO_MODULE for index in row.groups)
            if others:
                rest = ", ".join(others) if every_row else counted(len(others), "other module")
                place += f", together with {rest}"
        elif found.site:
            spans = compact(found.experiment.trace.calls["occurrence"][ids])
            place = shorten(", ".join(map(str, spans)), 200 if every_row else 48)
            label = found.experiment.trace.call(ids[0]).label
            if label and len(ids) == 1:
                place += f"  {shorten(label)}"
        elif len(groups) == 1:
            place = f"{labels[site]}  {shorten(_code(found, site), 60)}"
        else:
            names = ", ".join(dict.fromkeys(group.site.source for group in groups))
            place = f"{len(groups)} sites together: {names if every_row else shorten(names)}"
        share = _share(found, row)
        recipes = {found.recipes[index] for index in row.groups}
        rows.append(
            (
                _figure(found, row),
                "-" if share is None else terminal.percent(share),
                f"{len(ids):,}",
                recipes.pop() if len(recipes) == 1 else "several",
                *([] if found.site or found.modules else [site.id if len(groups) == 1 else ""]),
                place,
            )
        )
    last = ("module",) if found.modules else ("occurrence",) if found.site else ("site", "source")
    yield from terminal.table((">alone", ">share", ">calls", "recipe", *last), rows)
    if hidden := len(found.ranking) - len(ranking):
        yield f"… and {counted(hidden, 'more row')}, with less error (--all shows them)"
    meaning = "the error" if not found.by else "the multiple of its allowance that is taken"
    if isinstance(found.by, Equal | Check):
        meaning = "what it finds"
    yield f"alone: {meaning} with only these calls rewritten. share: of the sum of its squares."
    floor = found.experiment.floor
    noise = NEAR_FLOOR * floor.error.rel_fro if floor.error and not floor.problem else 0
    if not found.by and any(0 < _error(row) <= noise for row in ranking):
        yield f"Under {noise:.0e} an error is mere rounding, in no real order."
    if any(not row.trial for row in ranking):
        yield "~: not run alone, but inferred from other runs. ?: too small to infer."


def _notes(found: Blame) -> list[str]:
    return list(dict.fromkeys((*_cautions(found), *found.program.notes, *found.experiment.notes)))


def _cautions(found: Blame) -> Iterator[str]:
    whole, ranking = found.whole, found.ranking
    if whole.obstacle:
        yield f"the plan selects calls that ran natively: {whole.obstacle}"
    outcome, error = whole.outcome, _whole_error(found).rel_fro
    fails = any(trial.failure for trial, run in found.runs.items() if run is whole)
    if outcome.other_path and (found.by or not outcome.problem):
        yield f"with the plan the program takes another path: {outcome.other_path}"
    if not found.experiment.repeatable:
        yield "the program differs from run to run with no plan, and that is in every figure"
    if outcome.resolution_note and not found.by:
        yield outcome.resolution_note
    if failed := next((row.trial for row in ranking if row.trial and row.trial.failure), None):
        yield f"in the first row that failed, {failed.failure}"
    elif ranking and fails and not any(row.failed for row in ranking):
        yield "no part of the plan fails alone: the failure takes several together"
    elif found.by:
        missed = any(x.requirement == found.by and not x.holds for x in found.verdict.judgements)
        if missed and ranking and all(_error(row) <= USUAL_BUDGET for row in ranking):
            yield "no part of the plan misses it alone: that takes several together"
    elif ranking and not fails:
        total = np.sqrt(np.sum([row.variance for row in ranking], axis=0).max())
        if not error / _ADDITIVE < total < error * _ADDITIVE:
            yield (
                f"alone, these errors would add up to {total:.1e}, and not {error:.1e}. They "
                "cancel, compound or saturate, so the shares are only a guide"
            )
    if any(len(row.groups) > 1 and (_share(found, row) or 0) > 0.05 for row in ranking):
        resumes = "" if found.experiment.setup.is_callable else ": a larger one goes on from here"
        yield f"--max-runs was reached before all were told apart{resumes}"


def _whole_error(found: Blame) -> Metrics:
    outcome = found.whole.outcome
    return outcome.error if outcome.error and not outcome.problem else FAILED


def _error(row: Subset) -> float:
    return row.trial.error if row.trial else float(np.sqrt(row.variance.max()))


def _evidence(row: Subset) -> str:
    return "measured" if row.trial else "unresolved" if row.cleared else "inferred"


def _figure(found: Blame, row: Subset) -> str:
    if row.cleared:
        return "?"
    if found.by and not row.failed:
        return ("" if row.trial else "~") + used_in_words(found.by, _error(row) / USUAL_BUDGET)
    if row.trial:
        return "FAILS" if row.failed else f"{_error(row):.1e}"
    return "~FAILS" if row.failed else f"~{_error(row):.0e}"


def _share(found: Blame, row: Subset) -> float | None:
    """Among the rows that do not fail."""
    total = sum(_error(each) ** 2 for each in found.ranking if not each.failed)
    return None if row.failed or row.cleared or not total else _error(row) ** 2 / total


def _code(found: Blame, site: Site) -> str:
    """The line's text. The site is that of our own re-run, so no stranger chose its path."""
    frame = site.source_frame
    path = str(Path(found.experiment.trace.run.command.cwd, frame.file))
    linecache.checkcache(path)  # a notebook's process outlives edits
    return linecache.getline(path, frame.line).strip() if frame.file else ""
