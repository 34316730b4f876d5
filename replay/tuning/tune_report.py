"""What a tuning found: as text, as a plan with comments, and as JSON."""

import re
import shlex
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from passes.names import recipe_name
from passes.plan import Plan, Rule
from passes.recipe import Recipe
from replay.arithmetic import IEEE, emulation_lines, marked
from replay.tuning.jobs import between_ns
from replay.tuning.lab import first_line
from replay.tuning.ledger import NATIVE
from replay.tuning.tune import Tuning
from replay.tuning.units import Stretch, stretches
from tracer import terminal
from tracer.metrics import worst
from tracer.model import Site
from tracer.naming import shapes, site_labels
from tracer.selector import Selector
from tracer.text import counted, printable

_ROWS_SHOWN = 12
_WIDTH = 100
_GLUE = "\0"  # which printable text never holds
_TELLING = 1.1  # a factor between two speed-ups
_TIGHT = 0.8  # of the budget
_ODD = 3  # a factor between a prediction and its trial


@dataclass(frozen=True)
class _Row:
    """One choice of the plan."""

    site: Site
    where: Selector
    recipe: Recipe | None
    label: str
    calls: int
    work: str
    """Its calls and their shapes, in words."""
    native: float
    seconds: float
    reason: str
    """Why it is not faster, if it could be or is native."""

    @property
    def title(self) -> str:
        """Its site, and which of that site's calls it has, unless all."""
        entries = replace(self.where, site=()).entries()
        part = ", ".join(f"{key} {value}" for key, value in entries.items())
        return f"{self.label} ({part})" if part else self.label


def ceiling(tuning: Tuning) -> list[str]:
    """The best that any plan could do, whatever its error."""
    times, other = tuning.times, _time(tuning.lab.other_ns / 1e9)
    rest = (
        f"with its {other} outside GEMMs, start-up included"
        if times.measured
        else f"if its {other} outside GEMMs, start-up included, stay as they are here"
    )
    return [
        f"At best, whatever the error, the whole program could be {_whole(tuning, times.best):.2f} "
        f"times as fast, {rest}.",
        *_without_start_up(tuning, times.best),
        f"Its GEMMs could be about {times.native / times.best:.1f} times as fast: "
        f"{_time(times.best)} instead of {_time(times.native)}. Times are {times.label}"
        f"{', with each recipe timed alone so far' * times.measured}.",
    ]


def _without_start_up(tuning: Tuning, seconds: float) -> list[str]:
    """Says nothing unless start-up hides much of the gain."""
    if (span := _span(tuning, seconds)) < _TELLING * _whole(tuning, seconds):
        return []
    return [f"From its first GEMM to its last, that is up to {span:.1f} times."]


def summary(tuning: Tuning, every_row: bool, output: Path | None) -> list[str]:
    rows = _rows(tuning)
    # Those that fall short of the fastest recipe are what a reader looks for.
    weighty = sorted(rows, key=lambda row: (not (row.recipe and row.reason), -row.seconds))
    shown = [row for row in rows if every_row or row in weighty[:_ROWS_SHOWN]]
    mark = "" if tuning.times.measured else "est. "
    table = terminal.table(
        ("recipe", ">calls", f">{mark}natively", f">{mark}time", "source"),
        (
            (
                recipe_name(row.recipe),
                f"{row.calls:,}",
                _time(row.native),
                _time(row.seconds),
                row.title,
            )
            for row in shown
        ),
    )
    if hidden := len(rows) - len(shown):
        table.append(f"… and {counted(hidden, 'more row')} (--all shows them, as the plan does)")
    if output:
        words = ("replay", "apply", "--pass", str(output), "--", *tuning.lab.trace.run.command.argv)
        table.append(f"To run with it: {shlex.join(words)}")
    else:
        table.append("To keep it, add -o PLAN: the trials are cached.")
    parts = (_verdict(tuning), table * bool(tuning.choice), _footnotes(tuning))
    return [line for part in parts if part for line in ("", *part)]


def plan_text(tuning: Tuning) -> str:
    """The plan that was run, or one that rewrites nothing, as a pipeline."""
    rows = _rows(tuning)
    plan = tuning.plan(tuning.choice or (NATIVE,) * len(tuning.units))
    no_passes, *settings = replace(plan, rules=()).to_yaml().splitlines()
    lines = [*_comment(*_verdict(tuning), "", *_footnotes(tuning)), ""]
    lines.append("passes:" if plan.rules else no_passes)
    for row in (row for row in rows if row.recipe):
        saved = terminal.percent((row.native - row.seconds) / tuning.times.native)
        bought = (
            f"{_time(row.seconds)} instead of {_time(row.native)}, which saves {saved} of all "
            f"GEMM time. {row.reason}"
        )
        lines += _comment(f"{row.label}, {row.work}.", bought, indent="  ")
        lines += Plan((Rule(row.where, row.recipe),)).to_yaml(tuning.lab.trace).splitlines()[1:]
        lines.append("")
    if native := [row for row in rows if not row.recipe]:
        lines += [""] * (not plan.rules)
        lines.append("# These stay native, as does any site that this plan does not name.")
        for row in native:
            lines += _comment(f"- {row.title}, {row.work}, {_time(row.native)}. {row.reason}")
        lines.append("")
    return "\n".join([*lines, *settings, ""])


def to_json(tuning: Tuning) -> dict[str, Any]:
    times, choice, findings = tuning.times, tuning.choice, tuning.findings
    seconds = tuning.seconds(choice) if choice else times.native
    best = min(times.best, seconds)
    return tuning.lab.to_json() | {
        "budget": tuning.budget,
        "refusal": tuning.refusal or None,
        "beats_native": choice is not None,
        "end_to_end": worst(tuning.trials[choice].parts.values()).to_json() if choice else None,
        "finished": bool(findings and findings.finished),
        "notes": [*tuning.lab.notes, *_cautions(tuning)],
        "time": {
            "measured": times.measured,
            "label": times.label,
            "native_seconds": times.native,
            "plan_seconds": seconds,
            "best_seconds": best,
            "other_seconds": tuning.lab.other_ns / 1e9,
            "gemm_speedup": times.native / seconds,
            "program_speedup": _whole(tuning, seconds),
            "span_speedup": _span(tuning, seconds),
            "best_program_speedup": _whole(tuning, best),
        },
        "choices": [
            {
                "site": row.site.id,
                "source": row.site.source,
                "where": str(row.where),
                "recipe": recipe_name(row.recipe),
                "calls": row.calls,
                "native_seconds": row.native,
                "seconds": row.seconds,
                "reason": row.reason,
            }
            for row in _rows(tuning)
        ],
        "trials": [
            {
                "recipes": tuning.title(each),
                "seconds": tuning.seconds(each),
                "error": None if run.failure else tuning.error(each),
                "failure": run.failure or None,
            }
            for each, run in tuning.trials.items()
        ],
        "plan": None if tuning.refusal else plan_text(tuning),
    }


def _verdict(tuning: Tuning) -> list[str]:
    lab, times, choice = tuning.lab, tuning.times, tuning.choice
    assert lab.floor
    within = f"within the budget {tuning.budget:g} ({marked(lab.subject, lab.options.arithmetic)})"
    if not choice:
        names = ", ".join(recipe.name for recipe in times.known(tuning.recipes))
        if not tuning.trials and times.best < times.native:
            cause = "every faster recipe gives NaN or Inf on these operands"
        elif not tuning.trials:
            cause = f"no recipe is faster at these sizes, among {names}"
        elif any(tuning.error(each) <= tuning.budget for each in tuning.trials):
            cause = f"no plan that was tried is both faster and {within}"
        else:
            cause = f"none of {counted(len(tuning.trials), 'trial')} was {within}"
        so_far = "" if tuning.findings and tuning.findings.finished else " so far"
        return [f"Nothing beats native{so_far}: {cause}. Times are {times.label}."]
    seconds = tuning.seconds(choice)
    runs = "two live runs it erred by at most" if lab.varies else "a live run it erred by"
    return [
        f"This plan makes the GEMMs {times.native / seconds:.2f} times as fast ({_time(seconds)} "
        f"instead of {_time(times.native)}), and the whole program "
        f"{_whole(tuning, seconds):.2f} times. Times are {times.label}.",
        *_without_start_up(tuning, seconds),
        f"In {runs} {tuning.error(choice):.2e}, {within}. The floor is {lab.floor.rel_fro:.1e}.",
    ]


def _footnotes(tuning: Tuning) -> list[str]:
    lab = tuning.lab
    lines = []
    if tuning.trials:
        lines = [f"Errors are those of {lab.machine.name}, on this run's inputs."]
        if not lab.gpus and lab.options.arithmetic == IEEE:
            lines[0] += (
                " Its sums are IEEE's, and a GPU's matrix unit rounds otherwise: --arithmetic "
                "emulates that."
            )
        lines += emulation_lines(lab.options.arithmetic)
    return [*lines, lab.effort, *(f"Note: {note}." for note in (*_cautions(tuning), *lab.notes))]


def _cautions(tuning: Tuning) -> Iterator[str]:
    """What makes the result less sure than it looks."""
    findings, choice = tuning.findings, tuning.choice
    if not findings:
        return
    if not findings.finished:
        yield "the runs ran out, and a faster plan may exist: a larger --max-runs goes on from here"
    if failures := [run.failure for run in tuning.trials.values() if run.failure]:
        trials = counted(len(tuning.trials), "trial")
        yield f"{len(failures)} of {trials} failed. In the first, {first_line(failures[0])}"
    if obstacle := next((run.obstacle for run in tuning.trials.values() if run.obstacle), None):
        yield f"calls that a trial selected ran natively, and so gained nothing: {obstacle}"
    if not choice:
        return
    run, error = tuning.trials[choice], tuning.error(choice)
    if tuning.lab.resolution > error / 10:
        yield f"the printed digits may hide an error under {tuning.lab.resolution:.0e}"
    elif not error:
        yield "the result did not change at all: check that it depends on the GEMMs"
    if tuning.seconds(choice) < tuning.times.best * (1 - 1e-9):
        yield (
            f"the plan's calls ran faster in the program than alone, which is why it beats the "
            f"{_time(tuning.times.best)} first foreseen as the best"
        )
    if error > _TIGHT * tuning.budget:
        yield f"the plan uses {error / tuning.budget:.0%} of the budget: other inputs may miss it"
    if tuning.lab.varies:
        yield "the program differs from run to run with no plan, so another run may miss the budget"
    # Predictions that are far under the budget were never meant to be exact.
    surprises = [
        abs(
            np.log(max(tuning.error(each), tuning.budget / _ODD) / max(guess, tuning.budget / _ODD))
        )
        for each, guess in findings.predicted.items()
        if not tuning.trials[each].failure
    ]
    if max(surprises, default=0) > np.log(_ODD * 0.9):
        yield (
            "this program's errors do not add up from call to call as expected, so a plan may pass "
            "by luck: check it on other inputs"
        )
    if run.other_path:
        yield f"with the plan the program takes another path, which times ignore: {run.other_path}"
    if any(row.where.occurrence for row in _rows(tuning) if row.recipe):
        yield "rules with `occurrence` count a site's calls, so they suit only runs that loop alike"


def _rows(tuning: Tuning) -> list[_Row]:
    if not tuning.findings:
        return []
    units, table = tuning.units, tuning.findings.seconds
    sites = list(dict.fromkeys(unit.site for unit in units))
    labels = dict(zip(sites, site_labels(sites), strict=True))
    rows = []
    for stretch in stretches(units, tuning.choice or (NATIVE,) * len(units)):
        members = list(stretch.units)
        site, ids = units[members[0]].site, np.concatenate([units[i].calls for i in members])
        rows.append(
            _Row(
                site,
                stretch.where,
                tuning.recipes[stretch.option - 1] if stretch.option else None,
                labels[site],
                len(ids),
                f"{counted(len(ids), 'call')} of {shapes(tuning.lab.trace.calls[ids])}",
                float(table[members, NATIVE].sum()),
                float(table[members, stretch.option].sum()),
                _reason(tuning, stretch),
            )
        )
    return rows


def _reason(tuning: Tuning, stretch: Stretch) -> str:
    """What the fastest recipe would have saved here, and what is known of its error."""
    assert tuning.findings
    members = list(stretch.units)
    known = tuning.findings.seconds[members]
    seconds = np.where(np.isinf(known), tuning.times.seconds[members], known).sum(axis=0)
    if seconds[fastest := int(seconds.argmin())] >= seconds[stretch.option]:
        if stretch.option:
            return ""
        if tuning.times.seconds[members].sum(axis=0).argmin() != NATIVE:
            return "What looked faster gained nothing when it was run."
        return "No recipe is faster here."
    if fastest == NATIVE:
        return "It gains nothing, but is part of the plan that was run."
    if np.isinf(tuning.expected[members, fastest]).any():
        return f"{tuning.recipes[fastest - 1].name} gives NaN or Inf on its operands."
    tried = {tuning.findings.fastest[unit] for unit in members}
    option = tried.pop() if len(tried) == 1 else NATIVE
    if option == NATIVE or seconds[option] >= seconds[stretch.option]:
        return ""
    gain = _time(seconds[stretch.option] - seconds[option])
    return (
        f"{tuning.recipes[option - 1].name} would save {gain} more; {_evidence(tuning, members)}."
    )


def _evidence(tuning: Tuning, members: list[int]) -> str:
    assert tuning.findings
    groups = [group for group in tuning.findings.groups if set(group.units) & set(members)]
    beyond = {unit for group in groups for unit in group.units} - set(members)
    others = counted(sum(len(tuning.units[unit].calls) for unit in beyond), "other call")
    where = f"on these and {others}" if beyond else "on these calls alone"
    if failed := next((group for group in groups if group.failed), None):
        cause = f": {failed.trial.failure}" if failed.trial else ", as inferred from other runs"
        return f"{where} it fails{cause}"
    if any(group.cleared for group in groups):
        return "its error here was not measured"
    if len(groups) == 1 and groups[0].trial:
        return f"{where} it erred by {groups[0].trial.error:.1e}"
    error = np.sqrt(np.sum([group.energy for group in groups], axis=0).max())
    return f"{where} it errs by about {error:.0e}, as inferred from other runs"


def _whole(tuning: Tuning, seconds: float) -> float:
    """The program's speed-up if its GEMMs took this long."""
    other = tuning.lab.other_ns / 1e9
    return (other + tuning.times.native) / (other + seconds)


def _span(tuning: Tuning, seconds: float) -> float:
    """The same from its first GEMM to its last. Work that a GPU had queued may lower it."""
    other = between_ns(tuning.lab.trace) / 1e9
    return (other + tuning.times.native) / (other + seconds)


def _time(seconds: float) -> str:
    return terminal.duration(seconds * 1e9)


def _comment(*paragraphs: str, indent: str = "") -> Iterator[str]:
    """No text from the program can end a comment, and no time is parted from its unit."""
    for text in paragraphs:
        lines = textwrap.wrap(
            re.sub(r"(?<=\d) (?=[mµ]?s\b)", _GLUE, printable(text)),
            _WIDTH - len(indent) - 2,
            subsequent_indent="  " * text.startswith("- "),
            break_long_words=False,
            break_on_hyphens=False,
        )
        yield from (f"{indent}# {line}".replace(_GLUE, " ").rstrip() for line in lines or [""])
