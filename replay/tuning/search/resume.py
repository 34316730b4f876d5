"""A search that starts from an earlier choice, and keeps it where that is still good."""

from dataclasses import replace

import numpy as np

from replay.tuning.search.choose import Findings, Problem, Search
from replay.tuning.search.history import NATIVE, Choice, History, chosen, on_top_of
from tracer.trace.schema import Array


class ResumedSearch:
    """Tries `start` first. If it passes with the margin, the `settled` groups stay as they are.

    The others are then searched with what is left of the budget. Otherwise all groups are, and
    `start` only competes with what is found. If any group is settled, all that it rewrites must be.
    """

    def __init__(self, problem: Problem, history: History, start: Choice, settled: Array) -> None:
        self._problem, self._history, self._start = problem, history, start
        self._settled = settled
        self._search = Search(problem, history.continued())
        self._kept = np.zeros(len(start), bool)
        self._base: Choice = (NATIVE,) * len(start)

    def run(self) -> Findings:
        problem, start = self._problem, self._start
        if any(start):
            (trial,) = self._history.run([start])
            if self._settled.any() and (trial.errors < self._search.aims).all():
                self._kept, self._base = self._settled, start
                # To this search, native is the earlier option, and a kept group has no other.
                seconds = np.where(self._kept[:, None], np.inf, problem.seconds)
                seconds[:, NATIVE] = chosen(problem.seconds, start)
                problem = replace(problem, seconds=seconds, spent=trial.errors)
        self._search = Search(problem, self._history.continued(self._base))
        if self._history.left > 0:
            self._search.run()
        return self.findings()

    def findings(self) -> Findings:
        found, base, start = self._search.findings(), self._base, self._start
        seconds = np.where(self._kept[:, None], self._problem.seconds, found.seconds)
        passed = [on_top_of(base, each) for each in found.passed]
        tight = [on_top_of(base, each) for each in found.tight]
        trial = self._history.trials.get(start)
        if trial and start not in passed + tight:
            dropped = np.isinf(seconds) & (np.arange(seconds.shape[1]) == np.c_[list(start)])
            seconds[dropped] = self._problem.seconds[dropped]
            if self._search.passes(trial, found.aims):
                time = chosen(seconds, start).sum() + trial.extra
                faster = [each for each in passed if chosen(seconds, each).sum() < time]
                passed = list(dict.fromkeys([*faster, start, *passed]))
            elif self._search.passes(trial, self._problem.budget):
                tight.append(start)
        return replace(
            found,
            passed=passed,
            tight=tight,
            seconds=seconds,
            fastest=on_top_of(base, found.fastest),
            predicted={on_top_of(base, each): x for each, x in found.predicted.items()},
            kept=frozenset(np.flatnonzero(self._kept).tolist()),
        )
