"""What a tuning found: as text, as a plan with comments, and as JSON."""

import math
import re
import shlex
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from passes.names import recipe_name
from passes.plan import Plan, Rule
from passes.saved_sites import with_sites_of
from replay.tuning.gauge import failure
from replay.tuning.search.history import NATIVE, Choice
from replay.tuning.trials import effort_json
from replay.tuning.tune.remarks import cautions, footnotes, gain_lines, opening, speed_lines
from replay.tuning.tune.rows import plan_rows
from replay.tuning.tune.run import TF32, Tuning
from tracer.support import terminal
from tracer.support.terminal import seconds_text
from tracer.support.text import counted, printable
from tracer.trace.flops import call_flops

_AT_BEST = "At best, whatever the error, a plan could make"
_ROWS_SHOWN = 12
_WIDTH = 100
_GLUE = "\0"  # which printable text never holds


def ceiling(tuning: Tuning) -> list[str]:
    """The best that any plan could do, whatever its error."""
    times = tuning.times
    lines = speed_lines(times, times.best, _AT_BEST)
    if times.measured:
        lines.append("So far each recipe has only been timed alone.")
    else:
        del lines[1:]  # the summary says that the program gains less
    return [*lines, *([larger.disclaimer] if (larger := times.workload.larger) else [])]


def summarise(tuning: Tuning, every_row: bool) -> list[str]:
    rows = plan_rows(tuning)
    # Those that fall short of the fastest recipe are what a reader looks for.
    weighty = sorted(rows, key=lambda x: (not (x.recipe and x.reason), not x.recipe, -x.seconds))
    shown = [row for row in rows if every_row or row in weighty[:_ROWS_SHOWN]]
    mark = "" if tuning.times.measured else "est. "
    table = terminal.table(
        ("recipe", ">calls", f">{mark}natively", f">{mark}time", "source"),
        (
            (
                recipe_name(row.recipe),
                f"{row.calls:,}",
                seconds_text(row.native),
                seconds_text(row.seconds),
                row.title,
            )
            for row in shown
        ),
    )
    if hidden := len(rows) - len(shown):
        table.append(f"… and {counted(hidden, 'more row')} (--all shows them, as the plan does)")
    if tuning.experiment.setup.is_callable:
        table.append("To run with it: `with gemmtrace.applied(report.plan):`")
    elif output := tuning.options.output:
        program = tuning.experiment.setup.command.argv
        words = ("replay", "apply", "--pass", str(output), "--", *program)
        table.append(f"To run with it: {shlex.join(words)}")
    else:
        table.append("To keep it, add -o PLAN: the trials are cached.")
    best = tuning.times.speedup(tuning.times.best)
    gains = [*gain_lines(tuning), f"{_AT_BEST} the GEMMs {best:.2f} times as fast."]
    parts = (opening(tuning), gains, table if tuning.choice else [], footnotes(tuning))
    return [line for part in parts if part for line in ("", *part)][1:]


def plan_text(tuning: Tuning) -> str:
    """The plan that was run, or one that rewrites nothing, as a pipeline."""
    rows = plan_rows(tuning)
    plan = tuning.plan(tuning.choice or (NATIVE,) * len(tuning.groups))
    plan = with_sites_of(plan, tuning.experiment.trace, also=[row.site.id for row in rows])
    no_passes, *settings = replace(plan, rules=()).to_yaml().splitlines()
    verdict = [*opening(tuning), ""] if tuning.choice else []
    lines = [*_comment(*verdict, *gain_lines(tuning), "", *footnotes(tuning)), ""]
    lines.append("passes:" if plan.rules else no_passes)
    for row in (row for row in rows if row.recipe):
        saved = terminal.percent((row.native - row.seconds) / tuning.times.native)
        bought = (
            f"{seconds_text(row.seconds)} instead of {seconds_text(row.native)}, which saves "
            f"{saved} of all GEMM time. {row.reason}"
        )
        lines += _comment(f"{row.label}, {row.work}.", bought, indent="  ")
        lines += (
            Plan((Rule(row.where, row.recipe),)).to_yaml(tuning.experiment.trace).splitlines()[1:]
        )
        lines.append("")
    if native := [row for row in rows if not row.recipe]:
        if not plan.rules:
            lines.append("")
        lines.append("# These stay native, as does any site that no rule names.")
        for row in native:
            lines += _comment(
                f"- {row.title}, {row.work}, {seconds_text(row.native)}. {row.reason}"
            )
        lines.append("")
    return "\n".join([*lines, *settings, *_not_carried(tuning), ""])


def _not_carried(tuning: Tuning) -> Iterator[str]:
    """The options that a pipeline cannot hold, as a comment."""
    options = tuning.options
    words = ["--check", options.check] if options.check else []
    words += (word for command in options.also for word in ("--also", command))
    words += ["--strict"] if options.strict else []
    if words:
        yield "# A plan cannot carry these options. To judge it as `tune` did, give `replay`:"
        yield f"#   {printable(shlex.join(words))}"


def to_json(tuning: Tuning) -> dict[str, Any]:
    times, choice, findings = tuning.times, tuning.choice, tuning.findings
    seconds = tuning.seconds(choice) if choice else times.native
    best, error = min(times.best, seconds), tuning.tried[choice].outcome.error if choice else None
    larger = times.workload.larger
    return tuning.trials.to_json() | {
        **effort_json(tuning.experiment),
        **tuning.verdict.to_json(),
        "budget": tuning.options.budget,
        "refusal": tuning.refusal or None,
        "beats_native": choice is not None,
        "end_to_end": error.to_json() if error else None,
        "finished": bool(findings and findings.finished),
        "interrupted": tuning.interrupted,
        "priced_on": larger.to_json() if larger else None,
        "tf32": _tf32_json(tuning),
        "work": _work_json(tuning),
        "notes": [*tuning.experiment.notes, *cautions(tuning)],
        "time": {
            "measured": times.measured,
            "label": times.label,
            "native_seconds": times.native,
            "plan_seconds": seconds,
            "extra_seconds": tuning.extra(choice) if choice else 0.0,
            "safe_path_seconds": tuning.safe_path.seconds(choice) if choice else 0.0,
            "best_seconds": best,
            "other_seconds": (times.outside or tuning.trials.outside).program,
            "gemms_only": not times.outside,
            "native_span_seconds": times.span(times.native) if times.outside else None,
            "plan_span_seconds": times.span(seconds) if times.outside else None,
            "gemm_speedup": times.speedup(seconds),
            "program_speedup": times.program_speedup(seconds),
            "span_speedup": times.span_speedup(seconds),
            "best_program_speedup": times.program_speedup(best),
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
            for row in plan_rows(tuning)
        ],
        "trials": [
            {
                "recipes": tuning.title(each),
                "seconds": tuning.seconds(each),
                "error": run.error,
                "failure": failure(tuning.experiment, run.outcome) or None,
                "verdict": _word(tuning, each),
                "also": list(tuning.further.runs.get(each, ())),
                "work": run.outcome.work,
            }
            for each, run in tuning.tried.items()
        ],
        "plan": None if tuning.refusal else plan_text(tuning),
    }


def _word(tuning: Tuning, choice: Choice) -> str | None:
    """None if it has met all so far, but has not been tried on every command."""
    verdict = tuning.judge(choice)
    return None if verdict.met and tuning.further.unrun(choice) else verdict.word


def _work_json(tuning: Tuning) -> dict[str, dict[str, int]]:
    trace = tuning.experiment.trace
    native = planned = {"calls": len(trace), "flops": int(call_flops(trace.calls).sum())}
    if tuning.choice:
        run = tuning.tried[tuning.choice]
        planned = {"calls": run.calls, "flops": int(sum(map(sum, run.flops)))}
    return {"native": native, "plan": planned}


def _tf32_json(tuning: Tuning) -> dict[str, Any] | None:
    if not tuning.tf32:
        return None
    outcome, times = tuning.tf32.outcome, tuning.times
    timed = math.isfinite(times.tf32)
    return {
        "recipe": TF32.name,
        "error": tuning.tf32.error,
        "failure": failure(tuning.experiment, outcome) or None,
        "within_budget": tuning.tf32_verdict.met and not tuning.tf32_untried,
        "work": outcome.work,
        "seconds": times.tf32 if timed else None,
        "gemm_speedup": times.speedup(times.tf32) if timed else None,
        "span_speedup": times.span_speedup(times.tf32) if timed else None,
    }


def _comment(*paragraphs: str, indent: str = "") -> Iterator[str]:
    """No text from the program can end a comment, and "3 ms" is never split over two lines."""
    for text in paragraphs:
        lines = textwrap.wrap(
            re.sub(r"(?<=\d) (?=[mµ]?s\b)", _GLUE, printable(text)),
            _WIDTH - len(indent) - 2,
            subsequent_indent="  " if text.startswith("- ") else "",
            break_long_words=False,
            break_on_hyphens=False,
        )
        yield from (f"{indent}# {line}".replace(_GLUE, " ").rstrip() for line in lines or [""])
