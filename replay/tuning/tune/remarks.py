"""What a tuning gained as a whole, and what makes that less sure than it looks."""

from collections.abc import Iterator

import numpy as np

from passes.recipe import Recipe, Scaling
from replay.accuracy.requirements import MOST_WORK, Check, Equal
from replay.costs import Shapes
from replay.executor.emulation import IEEE, emulation_lines, marked
from replay.report.verdict import one_draw, verdict_lines
from replay.tuning.gauge import failure, unmet
from replay.tuning.search.choose import Findings
from replay.tuning.search.history import NATIVE, Choice
from replay.tuning.trials import effort
from replay.tuning.tune.run import TF32, USUAL_RUNS, Tuning
from replay.tuning.tune.safe_path import COSTLY
from replay.tuning.tune.times import Times
from replay.tuning.tune.workload import is_double
from tracer.support.terminal import percent, seconds_text
from tracer.support.text import counted
from tracer.trace.model import names_callable

_MOSTLY = 0.5  # of the time
_LONGER = 4  # a factor of k
_TIGHT = 0.8  # of the budget
_SURPRISING = 3  # a factor between a prediction and its trial


def speed_lines(times: Times, seconds: float, subject: str) -> list[str]:
    """The gain if the GEMMs took this long. `subject` reads like "This plan makes"."""
    gemms = (
        f"{times.speedup(seconds):.2f} times as fast ({seconds_text(seconds)} instead of "
        f"{seconds_text(times.native)})"
    )
    if not times.outside:
        return [
            f"{subject} the GEMMs {gemms}. Times are {times.label}.",
            "The program would gain less, by its time outside GEMMs on that GPU, which is unknown.",
        ]
    is_callable = names_callable(times.workload.trace.run.command.argv)
    whole = "the whole callable" if is_callable else "the whole program, start-up included,"
    return [
        f"{subject} the program up to {times.span_speedup(seconds):.2f} times as fast "
        f"from its first GEMM to its last ({seconds_text(times.span(seconds))} instead of "
        f"{seconds_text(times.span(times.native))}).",
        f"The GEMMs alone are then {gemms}, and {whole} "
        f"{times.program_speedup(seconds):.2f} times. Times are {times.label}.",
    ]


def opening(tuning: Tuning) -> list[str]:
    """The verdict, and what must be known to read it."""
    experiment, choice = tuning.experiment, tuning.choice
    lines = list(verdict_lines(tuning.verdict, by_sinks=not experiment.setup.observe))
    if not choice:
        return lines
    if experiment.setup.arithmetic != IEEE:
        lines[0] += f" ({marked('on a CPU', experiment.setup.arithmetic)})"
    run = tuning.tried[choice]
    if extra := tuning.extra(choice):
        lines.append(
            f"The plan makes {run.outcome.work:.2f} times the GEMM work ({run.calls:,} calls, and "
            f"{len(experiment.trace):,} natively). Its time includes {seconds_text(extra)} for that"
            + ("." if tuning.times.outside else ", but nothing for added work outside GEMMs.")
        )
    return lines if experiment.others else [*lines, *one_draw(run.outcome)]


def _asked(tuning: Tuning) -> str:
    return (
        "the budget"
        if len(tuning.criterion.requirements) == bool(tuning.options.budget)
        else "the requirements"
    )


def gain_lines(tuning: Tuning) -> list[str]:
    larger = tuning.times.workload.larger
    lines = [*_plan_lines(tuning), *_launch_lines(tuning), *([larger.disclaimer] if larger else [])]
    return [*lines, *_guard_lines(tuning), *_fp64_lines(tuning), *_tf32_lines(tuning)]


def _launch_lines(tuning: Tuning) -> Iterator[str]:
    """A program that was written for a CPU may have many small calls, which hide the gain."""
    times, choice = tuning.times, tuning.choice
    if times.launches is None or not _MOSTLY < (small := times.launches.sum()) / times.native < 1:
        return
    seconds = tuning.seconds(choice) if choice else times.best
    saved, others = times.native - seconds, times.native - small
    if not 0 < saved < others:
        return
    yield (
        f"{percent(small / times.native)} of the native time is "
        f"{counted(np.count_nonzero(times.launches), 'small call')}, each priced as a launch on "
        f"the GPU. Without their {seconds_text(small)}, the gain would be "
        f"{'' if choice else 'at best '}{others / (others - saved):.2f} times."
    )


def _guard_lines(tuning: Tuning) -> Iterator[str]:
    """What the safe path costs the plan, or would have cost the trial in which it took longest."""
    safe_path, choice = tuning.safe_path, tuning.choice
    if choice and safe_path.seconds(choice) > COSTLY * tuning.seconds(choice):
        yield (
            f"Its time includes an estimated {seconds_text(safe_path.seconds(choice))} for the "
            "guard's safe path."
        )
    worst = max(tuning.tried, key=safe_path.seconds, default=None)
    if worst and worst != choice and safe_path.seconds(worst) > COSTLY * tuning.times.native:
        yield (
            f"The guard trips on this program's data: with {tuning.title(worst)}, its safe path "
            f"would take an estimated {seconds_text(safe_path.seconds(worst))}."
        )


def _fp64_lines(tuning: Tuning) -> Iterator[str]:
    """Says so where the GPU's own fp64 units beat the recipe that is as accurate."""
    if (full := Recipe.residues()) not in tuning.recipes:
        return
    times, workload = tuning.times, tuning.times.workload
    double, small = is_double(workload.trace), Shapes.of(workload.trace.calls).launch_bound
    tuned = [group for group, ids in enumerate(workload.calls) if double[ids].any()]
    large = [group for group in tuned if not small[workload.calls[group]].all()]
    native, planned = times.seconds[large][:, [NATIVE, 1 + tuning.recipes.index(full)]].T
    if large and np.isfinite(planned).all() and (planned >= native).all():
        yield (
            "At full fp64 accuracy the answer is native: on these calls the GPU's fp64 units beat "
            f"{full.name}, which would take {planned.sum() / native.sum():.2f} times as long."
        )
    elif tuned and not (large or workload.larger or tuning.tried):
        yield "These calls are too small to gain. If your real runs are larger, use --price-on."


def _tf32_lines(tuning: Tuning) -> list[str]:
    """The time is that of the vendor's own TF32, and the error that of our recipe in its place."""
    if not (run := tuning.tf32):
        return []
    times = tuning.times
    if not np.isfinite(times.tf32):
        speed = "The table of costs has no time for the vendor's TF32 switch."
    else:
        span = ""
        if times.outside:
            gain = times.span_speedup(times.tf32)
            span = f", and the program up to {gain:.2f} times from its first GEMM to its last"
        speed = (
            f"The vendor's TF32 switch would make the GEMMs {times.speedup(times.tf32):.2f} times "
            f"as fast ({seconds_text(times.tf32)}, "
            f"{'each shape timed alone' if times.measured else 'estimated'}){span}."
        )
    verdict, asked = tuning.tf32_verdict, _asked(tuning)
    if problem := failure(tuning.experiment, run.outcome):
        result = f"failed: {problem.splitlines()[0]}"
    elif tuning.options.budget:
        judged = f", within {asked}" if verdict.met else ""
        if missed := next((x for x in verdict.judgements if x.holds is False), None):
            judged = f", which misses {asked}"
            judged = f", and misses {asked} with `{missed.command}`" if missed.command else judged
        result = f"erred by {run.error:.2e}{judged}"
    elif first := next((each for each in verdict.judgements if not each.holds), None):
        result = f"does not pass, as {unmet(first)}"
    else:
        result = f"met {asked}"
    if verdict.met and tuning.tf32_untried:
        result += f", but was not tried on `{tuning.tf32_untried[0]}`"
    partly = f" Some ran natively: {run.obstacle}." if run.obstacle else ""
    if (work := run.outcome.work) > MOST_WORK:
        partly += f" It made {work:.2f} times the GEMM work, which that time leaves out."
    return [f"{speed} A run with {TF32.name} in its place {result}.{partly}"]


def _plan_lines(tuning: Tuning) -> list[str]:
    experiment, times, choice = tuning.experiment, tuning.times, tuning.choice
    within = f"within {_asked(tuning)}"
    if within.endswith("budget"):
        within += f" {tuning.options.budget:g} ({tuning.trials.subject})"
    if not choice:
        so_far = "" if tuning.findings and tuning.findings.finished else " so far"
        return [
            f"Nothing beats native{so_far}: {_why_none(tuning, within)}. Times are {times.label}."
        ]
    lines = speed_lines(times, tuning.seconds(choice), "This plan makes")
    twice = not experiment.repeatable and choice in tuning.confirmed
    if (floor := experiment.floor.error) and tuning.options.budget:
        runs = "two live runs it erred by at most" if twice else "a live run it erred by"
        error = tuning.tried[choice].error
        lines.append(f"In {runs} {error:.2e}, {within}. The floor is {floor.rel_fro:.1e}.")
    elif twice:
        lines.append("It passed two live runs, and the verdict gives the worse.")
    return lines


def _why_none(tuning: Tuning, within: str) -> str:
    times = tuning.times
    if not tuning.tried and tuning.findings and tuning.findings.needless.any():
        saved = percent(1 - times.best / times.native)
        return f"no plan could save over {saved} of the GEMMs' time, which is not worth an error"
    if not tuning.tried and times.best < times.native:
        return "every faster recipe gives NaN or Inf on these operands"
    if not tuning.tried:
        names = ", ".join(recipe.name for recipe in times.known(tuning.recipes))
        return f"no recipe is faster at these sizes, among {names}"
    if any(tuning.judge(each).met for each in tuning.tried):
        cause = f"no plan that was tried is both faster and {within}"
        missed = [each for each in tuning.tried if not tuning.judge(each).met]
        if nearest := min(missed, key=lambda each: tuning.figures(each).error, default=None):
            first = next((x for x in tuning.judge(nearest).judgements if not x.holds), None)
            cause += f". With {tuning.title(nearest)}, {unmet(first)}" if first else ""
        return cause
    cause = f"none of {counted(len(tuning.tried), 'trial')} was {within}"
    judgements = tuning.judge(next(iter(tuning.tried))).judgements
    if first := next((each for each in judgements if not each.holds), None):
        cause += f". In the first, {unmet(first)}"
    return cause


def footnotes(tuning: Tuning) -> list[str]:
    experiment = tuning.experiment
    lines = []
    if tuning.tried:
        lines = [f"Errors are those of {experiment.machine.name}, on this run's inputs."]
        recipes = [tuning.recipes[option - 1] for option in set(tuning.choice or ()) if option]
        if recipes and all(recipe.moduli for recipe in recipes):
            lines[0] += " The sums of residues are exact, and the same on any GPU."
        elif not experiment.gpus and experiment.setup.arithmetic == IEEE:
            lines[0] += (
                " Its sums are IEEE's, and a GPU's matrix unit rounds otherwise: --arithmetic "
                "emulates that."
            )
        lines += emulation_lines(experiment.setup.arithmetic)
    notes = (*cautions(tuning), *experiment.notes)
    return [*lines, effort(experiment), *(f"Note: {note}." for note in notes)]


def cautions(tuning: Tuning) -> Iterator[str]:
    """What makes the result less sure than it looks."""
    findings, choice = tuning.findings, tuning.choice
    if not findings:
        return
    if tuning.earlier and tuning.start:
        trace = tuning.experiment.trace
        yield from tuning.earlier.notes(trace, tuning.groups, tuning.start[0], findings)
    if tuning.interrupted:
        resumes = "" if tuning.experiment.setup.is_callable else ": the same command resumes"
        yield f"tuning was interrupted, and this is the best plan so far{resumes}"
    elif not findings.finished:
        resumes = "" if tuning.experiment.setup.is_callable else ": a larger one goes on from here"
        yield f"--max-runs was reached, and a faster plan may exist{resumes}"
    elif findings.settled:
        times = tuning.times
        now = times.span(tuning.seconds(choice) if choice else times.native)
        least = tuning.seconds(findings.fastest) - tuning.extra(findings.fastest)
        stake = max(0, 1 - times.span(least) / now)
        yield (
            f"the search ended early, as no plan could save over {percent(stake)} more of the time "
            f"from the first GEMM to the last. To search on, give --max-runs over {USUAL_RUNS}"
        )
    problems = (failure(tuning.experiment, run.outcome) for run in tuning.tried.values())
    if failures := [*filter(None, problems)]:
        trials = counted(len(tuning.tried), "trial")
        yield f"{len(failures)} of {trials} failed. In the first, {failures[0].splitlines()[0]}"
    if obstacle := next((run.obstacle for run in tuning.tried.values() if run.obstacle), None):
        yield f"calls that a trial selected ran natively, and so gained nothing: {obstacle}"
    yield from _passed_over(tuning, findings)
    if not choice:
        return
    run = tuning.tried[choice]
    outcome, budget = run.outcome, tuning.options.budget
    if choice in tuning.cached - tuning.confirmed:
        yield "the plan passed in an earlier search, and was not run again: check it with `replay`"
    if budget and outcome.resolution_note:
        yield outcome.resolution_note
    elif budget and not run.error:
        yield "the result did not change at all: check that it depends on the GEMMs"
    if tuning.seconds(choice) < tuning.times.best * (1 - 1e-9):
        yield (
            f"the plan's calls ran faster in the program than alone, which is why it beats the "
            f"{seconds_text(tuning.times.best)} first foreseen as the best"
        )
    if (used := _used(tuning, choice)) > _TIGHT:
        yield f"the plan uses {used:.0%} of {_allowance(tuning)}: other inputs may miss it"
    yield from _pass_or_fail(tuning, findings, choice)
    if not tuning.repeatable:
        yield (
            "the program differs from run to run with no plan, so another run may miss "
            + _asked(tuning)
        )
        if choice not in tuning.confirmed:
            yield "the plan has passed only once: the runs ended before it could be confirmed"
    if _most_surprise(tuning, findings) > np.log(_SURPRISING * 0.9):
        yield (
            "this program's errors do not add up from call to call as expected, so a plan may pass "
            "by luck: check it on other inputs"
        )
    if outcome.other_path:
        yield f"with the plan the program takes another path: {outcome.other_path}"
    for command, other in tuning.further.runs.get(choice, {}).items():
        there, here = (sum(x.flops[1]) / sum(map(sum, x.flops)) for x in (other, run))
        if there < here / 2:
            yield (
                f"with `{command}` the plan rewrites only {percent(there)} of the flops, against "
                f"{percent(here)} here"
            )
        if other.outcome.work > MOST_WORK:
            yield f"with `{command}` the plan makes {other.outcome.work:.2f} times the GEMM work"
    rules = tuning.plan(choice).rules
    if any(not rule.where.site for rule in rules):
        yield (
            "rules that name modules and no site hold wherever the model is called from. They also "
            "take its backward pass, and any other model in the process that has these names"
        )
    yield from _longer_sums(tuning, choice)
    scaled = (x.recipe for x in rules if x.recipe and x.recipe.scaling == Scaling.ROWS)
    if unguarded := next((recipe for recipe in scaled if not recipe.guard), None):
        yield (
            f"{unguarded.name} runs without the guard, so an output that is far smaller than its "
            "row and column may lose its digits, and Inf may become NaN"
        )
    named = {site for rule in rules for site in rule.where.site}
    sites = tuning.experiment.trace.sites
    if unmarked := [site for site in sites if site.id in named and not site.fingerprint]:
        again = "Restart Python and tune again"
        yield (
            f"the plan knows {counted(len(unmarked), 'site')}, such as {unmarked[0].source}, only "
            "by where the lines lie, as a file on the stack was written after the process started. "
            + (again if tuning.experiment.setup.is_callable else "An edit will make them native")
        )
    if any(rule.where.occurrence for rule in rules):
        yield "rules with `occurrence` count a site's calls, so they suit only runs that loop alike"


def _longer_sums(tuning: Tuning, choice: Choice) -> Iterator[str]:
    """A fixed number of moduli holds a row's norm, so each entry gets fewer bits as k grows."""
    small, workload = tuning.experiment.trace.calls["k"], tuning.times.workload
    ratios = [
        int(workload.trace.calls["k"][ids].max(initial=0)) / int(small[group.calls].max())
        for option, group, ids in zip(choice, tuning.groups, workload.calls, strict=True)
        if option and tuning.recipes[option - 1].moduli not in (None, "auto")
    ]
    if (ratio := max(ratios, default=0)) >= _LONGER:
        yield (
            f"the larger run's k is up to {ratio:.0f} times this run's, so with the same moduli a "
            f"call errs up to {ratio**0.5:.0f} times as much there. One more modulus divides that "
            "by about 15"
        )


def _used(tuning: Tuning, choice: Choice) -> float:
    return tuning.gauge.error(tuning.figures(choice).errors) / tuning.gauge.budget


def _allowance(tuning: Tuning) -> str:
    return "the budget" if _asked(tuning) == "the budget" else "the error that is allowed"


def _passed_over(tuning: Tuning, findings: Findings) -> Iterator[str]:
    """The plans that met the criterion and look faster than the one that was chosen."""
    now = tuning.seconds(tuning.choice) if tuning.choice else tuning.times.native
    met = [each for each in tuning.tried if tuning.judge(each).met]
    if faster := [each for each in met if each in findings.tight and tuning.seconds(each) < now]:
        best = min(faster, key=tuning.seconds)
        yield (
            f"a plan that makes the GEMMs {tuning.times.speedup(tuning.seconds(best)):.2f} times "
            f"as fast used {_used(tuning, best):.0%} of {_allowance(tuning)}, and was passed over "
            "to keep a margin"
        )
    if slowed := [x for x in met if tuning.seconds(x) - tuning.extra(x) < now < tuning.seconds(x)]:
        work = tuning.tried[slowed[0]].outcome.work
        yield (
            f"a plan with {tuning.title(slowed[0])} was within {_asked(tuning)}, but slower: its "
            f"error turned into {work:.2f} times the GEMM work"
        )


def _pass_or_fail(tuning: Tuning, findings: Findings, choice: Choice) -> Iterator[str]:
    """A rule with no allowance cannot show how near a plan came to missing it."""
    rules = [each for each in tuning.criterion.requirements if isinstance(each, Equal | Check)]
    is_safest = choice == next(iter(tuning.tried)) != findings.fastest
    if rules and (tuning.earlier or not is_safest):
        yield (
            f"{rules[0].subject} only passes or fails, so the plan's margin under it is unknown, "
            "and other inputs may miss it: try "
            f"{'more' if tuning.options.also else 'some'} with --also CMD"
        )


def _most_surprise(tuning: Tuning, findings: Findings) -> float:
    """The largest factor between a trial's error and its prediction, as a logarithm."""
    gauge = tuning.gauge
    least = gauge.budget / _SURPRISING  # predictions far under the budget are not meant to be exact
    factors = [
        max(gauge.error(seen.errors), least) / max(gauge.error(guess), least)
        for each, guess in findings.predicted.items()
        if not (seen := tuning.figures(each)).failure
    ]
    return float(np.abs(np.log(factors)).max(initial=0))
