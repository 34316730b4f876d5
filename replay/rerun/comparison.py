"""Compares one re-run with the reference run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from replay.accuracy import call_errors
from replay.accuracy.criterion import Criterion
from replay.accuracy.outcome import Outcome, Parts, sink_name, worst_by_name
from replay.accuracy.requirements import Check, Observed, ruled
from replay.observe.compare import Comparison, compare_results
from replay.observe.results import Result, some
from replay.rerun.run import Rerun
from tracer.compare.matching import Matching, match
from tracer.errors import GemmtraceError
from tracer.graph.chains import sinks
from tracer.support.child import describe_status
from tracer.trace.flops import call_flops
from tracer.trace.metrics import FAILED, ZERO, Metrics, compare
from tracer.trace.model import names_callable


class Pair:
    """A re-run beside the reference run."""

    def __init__(
        self,
        run: Rerun,
        reference: Rerun,
        timeout: float | None,
        observe: tuple[str, ...],
        criterion: Criterion,
    ) -> None:
        """`observe` names the results that the end-to-end error is of."""
        self.run, self.reference, self._timeout = run, reference, timeout
        self._observe, self._criterion = observe, criterion
        ours, theirs = run.sketches, reference.sketches
        inputs = (ours, theirs) if ours and theirs else None
        self.matching: Matching = match(run.trace, reference.trace, inputs)
        self._totals: dict[int, Metrics | None] = {}

    @cached_property
    def sketched_totals(self) -> list[Metrics | None]:
        """For each call, what the two runs' sketches show of `total`."""
        ours, theirs = self.run.sketches, self.reference.sketches
        if not ours or not theirs:
            return [None] * len(self.run.trace)
        return ours.total_errors(theirs, self.matching.partners)

    def total(self, call_id: int) -> Metrics | None:
        """The error of one call's output against the reference's."""
        if call_id not in self._totals:
            self._totals[call_id] = self._total(call_id)
        return self._totals[call_id]

    def _total(self, call_id: int) -> Metrics | None:
        ours, theirs = self.run.trace, self.reference.trace
        if (partner := self.matching.partners[call_id]) < 0:
            return None
        call, other = ours.call(call_id), theirs.call(partner)
        if call.d.value < 0 or other.d.value < 0:
            return ZERO if call_errors.is_empty(call) else self.sketched_totals[call_id]
        if ours.digest(call.d) == theirs.digest(other.d):
            return ZERO
        return compare(ours.matrix(call.d), theirs.matrix(other.d))

    @cached_property
    def outcome(self) -> Outcome:
        found = compare_runs(self.run, self.reference, self._observe, self._criterion)
        failures = found.failures
        status, expected = (each.trace.run.exit_status for each in (self.run, self.reference))
        if self.run.timed_out:
            failures.insert(
                0, f"the program had not ended after {self._timeout:.0f} s (--timeout allows more)"
            )
        elif status and names_callable(self.run.trace.run.command.argv):
            failures[:] = [f"the callable raised {self.run.stderr.strip()}"]
        elif status != expected:
            failures.insert(
                0,
                f"the program {describe_status(status)}, and natively it "
                f"{describe_status(expected)}{self.run.stderr}",
            )
        if finding := found.findings.get(title := Check(self._criterion.check or "").title):
            found.findings[title] = replace(finding, doubt=self._old_files_checked())
        parts: Parts | None = {"the program": FAILED}
        if not failures:
            parts = found.parts if self._observe else self._sinks()
        ours, theirs = (call_flops(each.trace.calls).sum() for each in (self.run, self.reference))
        work = float(ours / theirs) if theirs else 1.0
        return replace(found, parts=parts, other_path=self.matching.difference, work=work)

    def _old_files_checked(self) -> str:
        """Why a check that passes may have judged what was there before this run, if it may."""
        cwd = self.reference.trace.run.command.cwd
        unwritten = sorted(self.reference.written.keys() - self.run.written.keys())
        if old := [x for x in unwritten if "__pycache__" not in x and Path(cwd, x).is_file()]:
            return (
                f"the native run wrote {some(old)} and this run did not, so the check may have "
                "read an old file. Move that away, and try again"
            )
        if self.reference.passes_unrun:
            return (
                f"the program appends to {some(self.reference.appended)}, and the check passes "
                "on the old lines alone. Move that file away, and try again"
            )
        return ""

    def _sinks(self) -> Parts | None:
        if self.matching.diverged_at is not None or self.reference.trace.run.lost_calls:
            return None
        ids = np.flatnonzero(np.isin(self.matching.positions, sinks(self.reference.trace)))
        trace = self.run.trace
        names = [sink_name(trace.sites[site]) for site in trace.calls["site"][ids]]
        totals = [total for call_id in ids.tolist() if (total := self.total(call_id))]
        return worst_by_name(zip(names, totals, strict=True)) if len(totals) == len(ids) else None

    def differ_from_the_start(self, first_rewritten: int) -> bool:
        """Whether the first rewritten call already had other inputs than in the reference."""
        if (partner := self.matching.partners[first_rewritten]) < 0:
            return False
        note, other = self.run.notes[first_rewritten], self.reference.notes[partner]
        if note["sketched"] and other["sketched"]:
            return bool(note["input_hash"] != other["input_hash"])
        ours, theirs = self.run.trace, self.reference.trace
        operands = zip(
            ours.call(first_rewritten).inputs.values(),
            theirs.call(partner).inputs.values(),
            strict=False,
        )
        return any(
            min(x.value, y.value) >= 0 and ours.digest(x) != theirs.digest(y) for x, y in operands
        )


class _Seen(NamedTuple):
    results: Mapping[str, Result | GemmtraceError]
    checked: tuple[int, str] | None


def _beside(run: Observed, other: Observed) -> Observed:
    """A file that only one of two runs extended was written anew, and so all of it counts."""
    results = dict(run.results)
    for name, ours in run.results.items():
        theirs = other.results[name]
        if (
            isinstance(ours, Result)
            and ours.whole
            and not (isinstance(theirs, Result) and theirs.whole)
        ):
            results[name] = replace(ours.whole(), source=ours.source)
    return _Seen(results, run.checked)


def compare_runs(
    run: Observed, reference: Observed, observe: Sequence[str], criterion: Criterion
) -> Outcome:
    """The outcome as far as the results show it. `observe` are those of the end-to-end error."""
    run, reference = _beside(run, reference), _beside(reference, run)
    asked, observed, problems = criterion.requirements, {}, {}
    # With no budget to leave them out of, the ids that a requirement judges count in the error.
    left_out = ruled(asked, reference) if criterion.budget else []
    for name, result in run.results.items():
        native = reference.results[name]
        assert isinstance(native, Result)
        if isinstance(result, GemmtraceError):
            problems[name] = str(result.__cause__ or result)
        if name in observe:
            observed[name] = (
                compare_results(result, native, name, left_out)
                if isinstance(result, Result)
                else Comparison(FAILED, problems[name])
            )
            problems[name] = observed[name].problem
    parts = {
        f"{name} ({part})" if part else name: error
        for name, each in observed.items()
        for part, error in each.parts.items()
    }
    failures = [f"{name}: {problem}" for name, problem in problems.items() if problem]
    measured = ((each.title, each.measure(run, reference, asked)) for each in asked)
    findings = {title: finding for title, finding in measured if finding}
    return Outcome(parts, observed, failures, findings=findings)
