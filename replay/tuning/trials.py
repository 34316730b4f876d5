"""An experiment as `blame` and `tune` use it: its figures by group of calls, and cached."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xxhash

from passes.plan import Plan
from passes.recipe import Recipe
from replay.accuracy.criterion import NOTHING_REWRITTEN, Verdict
from replay.accuracy.outcome import SINKS, Outcome
from replay.costs.guard import Trips, rejected_shares
from replay.costs.warm import warm_durations
from replay.executor.abi import Reason
from replay.executor.emulation import IEEE, marked
from replay.report.span import device_span
from replay.rerun.cache import digest
from replay.rerun.comparison import Pair
from replay.rerun.experiment import Experiment, ExperimentOptions
from replay.rerun.tasks import Values
from replay.tuning import priors
from replay.tuning.groups import Group, group_of_calls
from replay.tuning.timeline import Outside, outside_gemms
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend, Capture, State
from tracer.support.text import counted
from tracer.trace.flops import call_flops
from tracer.trace.grouping import grouped
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

_WIDEST = 4  # trials made side by side cannot learn from one another
_AS_PLANNED = (Reason.REWRITTEN, Reason.NOT_SELECTED, Reason.KEPT)


@dataclass(frozen=True, kw_only=True)
class SearchOptions(ExperimentOptions):
    """The options that `blame` and `tune` share."""

    max_runs: int
    fresh: bool


class Measurement(NamedTuple):
    """What one trial showed. If the program failed, the rest is empty."""

    outcome: Outcome
    seconds: list[float]
    """For each group, the warm time of its calls on a GPU, or NaN."""
    rewritten: list[int]
    """For each group, how many of its calls were rewritten."""
    obstacle: str
    """Why calls that the plan selects ran natively, if any did."""
    flops: list[list[float]]
    """Its native flops and its rewritten ones: by the reference's site, and last at others."""
    calls: int
    trips: list[Trips]
    """For each group, how the guard treated its rewritten calls."""

    @property
    def error(self) -> float | None:
        """The relative end-to-end error, if there is a finite one."""
        error = self.outcome.error
        return error.rel_fro if error and not self.outcome.problem else None

    @property
    def judged(self) -> Outcome:
        """The outcome for a verdict, which a run that rewrote nothing cannot give."""
        if self.outcome.failures or any(self.flops[1]):
            return self.outcome
        return replace(self.outcome, incomplete=NOTHING_REWRITTEN, misfits=[NOTHING_REWRITTEN])


def multiplies(trace: Trace) -> Array:
    """For each call, whether it multiplied something."""
    calls = trace.calls
    found: Array = (calls["state"] == State.DONE) & (calls["d_used"] != 0) & (calls["a_used"] != 0)
    return found


def searchable_calls(experiment: Experiment, selected: Array) -> Array:
    """The ids of the selected calls that multiplied something, in an order to search them."""
    ids = np.flatnonzero(selected & multiplies(experiment.trace))
    return priors.along_chains(experiment.recorded, experiment.as_recorded, ids)


class Trials:
    def __init__(
        self, experiment: Experiment, groups: list[Group], recipes: list[Recipe], fresh: bool
    ) -> None:
        """Makes the experiment's repeat, whose sketches give the first guesses."""
        self.experiment, self.groups, trace = experiment, groups, experiment.trace
        self.width = min(experiment.scheduler.slots, _WIDEST)
        """How many trials to make side by side."""
        self._group_of_calls = group_of_calls(groups, len(trace))
        # Where a result is observed no two sketches are compared, so none is stored.
        summaries = Values(Capture.META, sketch=True, variables={"GEMMTRACE_SKETCHES": "0"})
        values = summaries if experiment.setup.observe else None
        repeat = experiment.repeat(partial(_read_repeat, recipes), values)
        assert experiment.repeated
        criterion, repeated = experiment.criterion, experiment.repeated
        needs_error = criterion.budget or not (criterion.of_results or criterion.check)
        if (problem := repeated.problem) and (needs_error or repeated.failures):
            raise GemmtraceError(f"two native runs cannot be compared: in the second, {problem}")
        self.outside = repeat.outside
        # Threads number their calls anew in each run, so the groups are named by what selects them.
        experiment.open_cache(
            repeat.digest, digest([(g.where, g.occurrences, g.names) for g in groups])
        )
        if fresh:
            experiment.cache.clear()
        growth = priors.sensitivities(experiment.recorded, experiment.as_recorded, len(trace))
        self.expected: Array = repeat.variances * growth[:, None]
        """By call and recipe, the squared error that it is expected to cause in the result."""
        self.underflows = repeat.underflows
        """By call and recipe, whether the operands are too small for it."""

    def measure(
        self, plans: Sequence[Plan], titles: Sequence[str], fresh: bool = False
    ) -> list[Measurement]:
        inspect = partial(_by_group, self._group_of_calls)
        runs = self.experiment.trials(plans, inspect, titles, fresh)
        return [Measurement(outcome, *details) for outcome, details in runs]

    @property
    def subject(self) -> str:
        """What the errors are of."""
        setup = self.experiment.setup
        return marked(", ".join(setup.observe) or SINKS, setup.arithmetic)

    def to_json(self) -> dict[str, Any]:
        experiment = self.experiment
        setup, floor = experiment.setup, experiment.floor
        return {
            "hardware": experiment.machine.name,
            "arithmetic": setup.arithmetic,
            "emulated": setup.arithmetic != IEEE,
            "basis": "observed" if setup.observe else "sinks",
            "observe": setup.observe,
            "floor": floor.error.to_json() if floor.error and not floor.problem else None,
            "repeatable": experiment.repeatable,
            "notes": experiment.notes,
        }


def effort(program: Experiment) -> str:
    reused = (
        f", and {counted(program.cached, 'result')} came from the cache" if program.cached else ""
    )
    others = (f" `{command}` was run {x.runs} times." for command, x in program.others.items())
    return f"The program was run {program.runs} times{reused}.{''.join(others)}"


def effort_json(program: Experiment) -> dict[str, Any]:
    also = {command: other.runs for command, other in program.others.items()}
    return {"runs": program.runs, "also_runs": also, "cached": program.cached}


def without_a_plan(program: Experiment) -> Verdict:
    """The verdict on the second native run of the program, and of each command that has had one.

    What is unknown in it is so for every plan.
    """
    assert program.repeated
    verdict = program.judge(program.repeated)
    for command, other in program.others.items():
        if other.repeated:
            verdict = verdict.also(command, other.judge(other.repeated))
    return verdict


def measure_other(other: Experiment, command: str, plan: Plan) -> Measurement:
    """Runs a plan on an `--also` command, whose calls are in no group."""
    inspect = partial(_by_group, np.full(len(other.trace), -1))
    ((outcome, details),) = other.trials([plan], inspect, [f"of `{command}`"])
    return Measurement(outcome, *details)


class _Repeat(NamedTuple):
    variances: Array
    """The squared local error that is expected, by call of the reference and recipe."""
    underflows: Array
    digest: str
    """Of all the calls' inputs."""
    outside: Outside
    """The reference's, but with the span that the sketches saw, and the quicker start-up."""


def _read_repeat(recipes: list[Recipe], pair: Pair) -> _Repeat:
    trace, reference = pair.run.trace, pair.reference.trace
    notes = np.zeros(len(reference) + 1, pair.run.notes.dtype)  # the last is for unmatched calls
    notes[pair.matching.positions] = pair.run.notes
    outside = outside_gemms(reference)
    span = max(outside.span, device_span(trace, pair.run.notes) - outside.gemms)
    colder_by = max(0, reference.run.wall_ns - trace.run.wall_ns) / 1e9
    return _Repeat(
        *priors.local_variances(reference.calls, notes[:-1], recipes),
        xxhash.xxh3_128_hexdigest(np.sort(notes["input_hash"]).tobytes()),
        outside._replace(span=span, program=max(span, outside.program - colder_by)),
    )


def _by_group(
    groups: Array, pair: Pair
) -> tuple[list[float], list[int], str, list[list[float]], int, list[Trips]]:
    """The rest of a `Measurement`. `groups` holds the group of each reference call, or -1."""
    if pair.outcome.failures:
        return [], [], "", [], 0, []
    run, count = pair.run, groups.max(initial=-1) + 1
    own = np.append(groups, -1)[pair.matching.positions]
    rewritten = own[(own >= 0) & (run.reasons == Reason.REWRITTEN)]
    refused = run.reasons[(own >= 0) & ~np.isin(run.reasons, _AS_PLANNED)]
    seconds = np.full(count, np.nan)
    if not pair.outcome.other_path and np.any(run.trace.calls["backend"] != Backend.CPU):
        times = warm_durations(run.trace, run.notes["rule"])
        seconds = np.bincount(own[own >= 0], times[own >= 0], count)
    obstacle = f"{counted(len(refused), 'call')}: {Reason(refused[0]).text}" if len(refused) else ""
    counts = np.bincount(rewritten, minlength=count).tolist()
    flops, trips = _flops_by_site(pair), _trips(pair, own, count)
    return seconds.tolist(), counts, obstacle, flops, len(run.trace), trips


def _trips(pair: Pair, own: Array, count: int) -> list[Trips]:
    """`own` holds the group of each call. One in none, as in a further iteration, is left out."""
    run, found = pair.run, [Trips()] * count
    shares = rejected_shares(run.trace.calls, run.notes["guarded"])
    flops = call_flops(run.trace.calls)
    ids = np.flatnonzero((own >= 0) & (run.reasons == Reason.REWRITTEN))
    for members in grouped(ids, own[ids]):
        found[own[members[0]]] = Trips.of(shares[members], flops[members])
    return found


def _flops_by_site(pair: Pair) -> list[list[float]]:
    """It needs no matching of calls, so it also holds for a run that takes another path."""
    known = {site.id: row for row, site in enumerate(pair.reference.trace.sites)}
    trace, flops = pair.run.trace, np.zeros((2, len(known) + 1))
    rows = np.array([known.get(site.id, len(known)) for site in trace.sites], int)
    is_rewritten = (pair.run.reasons == Reason.REWRITTEN).astype(int)
    np.add.at(flops, (is_rewritten, rows[trace.calls["site"]]), call_flops(trace.calls))
    found: list[list[float]] = flops.tolist()
    return found
