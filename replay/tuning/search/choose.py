"""Searches for the fastest choice whose error is within a budget, in few trials.

It first tries the safest choice, so that there is an answer early, and then the fastest option
everywhere. If that misses, it finds out which groups are at fault, for as long as knowing could buy
time. Then it tries the candidates that promise most. Only a choice that has been tried, and passed,
is ever returned. It aims under the budget, and spends no error where that buys next to no time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import combinations, groupby, islice

import numpy as np

from replay.tuning.search.attribution import Attribution, Subset
from replay.tuning.search.history import NATIVE, Choice, History, Trial, chosen
from replay.tuning.search.knapsack import Options, solve
from replay.tuning.search.prediction import predict
from replay.tuning.search.safest import needless, safest
from tracer.trace.schema import Array

_AIM = 0.8  # the share that a choice may use of the room between the floor and the budget
_WORTH_THE_RISK = 0.02  # the share of the fastest choice's time that is given up for safety
_KEPT_FOR_CANDIDATES = 2  # trials
_AFTER_EVEN_SPLIT = 0.25  # each even split scales what another is expected to gain by this
_FREED_WEIGHT = 0.5  # the share of the lost time that freeing the whole budget is expected to save
_HOPELESS = 2.5  # a predicted weight past which a choice could pass only by luck
_CUTS = 8  # a series may change its recipe after each of this many equal parts
# Shares of the time, that each of these must be expected to gain.
_WORTH_A_SPLIT = 0.02
_WORTH_A_RULE = 0.015
_WORTH_A_CANDIDATE = 0.004
# A candidate's chance of passing is a logistic function of its predicted weight's logarithm.
_STEEPNESS = 1.5
_FIRST_SPREAD = 0.3
_LEARNING_RATE = 0.5  # of the spread
_NEAR_BUDGET = 10  # only weights within this factor of 1 tell how exact predictions are there


class Role(IntEnum):
    """What the budget means for one part of a trial's errors."""

    ERROR = 0
    """It must be under it, by a margin if that can be had."""
    BOUND = 1
    """It may reach it."""
    WORK = 2
    """The search avoids what exceeds it, but such a choice passes, and pays with `Trial.extra`."""


@dataclass(frozen=True, eq=False)
class Problem:
    seconds: Array
    """By group and option. Infinite where the option cannot be had."""
    expected: Array
    """By group and option, the variance foreseen, on any scale. Infinite if it would fail."""
    series: Array
    """For each group. Those of one series are adjacent, in the order of their calls."""
    floors: Array
    """For each part of the result."""
    budget: float
    fixed: float = 0
    """Seconds that no choice changes. They make a gain a smaller share, and less worth a trial."""
    worth_a_trial: float = 0
    """If given, the search makes one trial for each such share of the time that it might save."""
    untuned: float = 0
    """The seconds of the GEMMs in no group."""
    roles: Array | Role = Role.ERROR
    """For each part of the result."""
    by_chance: bool = False
    """Whether a trial's error is only one draw of it. The margin is then taken twice."""
    risks: Array | float = 1
    """By option, a factor on its variance where it is judged whether its gain is worth having."""
    spent: Array | float = 0
    """For each part of the result, the error that is there with every group native."""


@dataclass(frozen=True, eq=False)
class Findings:
    passed: list[Choice]
    """The choices that passed with the margin and beat native, best first."""
    tight: list[Choice]
    """Those that lack only the margin, with the least error first."""
    aims: Array
    """For each part of the result."""
    needless: Array
    """By group and option, whether it was left out for gaining too little."""
    seconds: Array
    """The problem's, corrected by the trials' own times."""
    fastest: Choice
    """What would be best if errors did not matter."""
    subsets: list[Subset]
    """What is known of the error that `fastest` causes. Empty until that has been tried."""
    predicted: dict[Choice, Array]
    """The errors that were expected of candidates before they were tried."""
    finished: bool
    """False if the trials ran out, or have not yet ended, while more promised a gain."""
    settled: bool
    """Whether `worth_a_trial` ended the search. It then counts as finished."""
    kept: frozenset[int] = frozenset()
    """The groups that have an earlier choice's option, and were not searched (`resume.py`)."""


def search(problem: Problem, history: History) -> Findings:
    return Search(problem, history).run()


class Search:
    """`findings` may be asked at any time: between trials, or after one has raised."""

    def __init__(self, problem: Problem, history: History) -> None:
        self.problem, self.history = problem, history
        self.expected = np.maximum(problem.expected, 1e-60)
        self.seconds = np.where(np.isfinite(self.expected), problem.seconds, np.inf)
        # Native is first and has no error, so it wins a tie.
        self.expected[:, NATIVE] = 0
        first = safest(self.seconds, self.expected)
        self.least_gain = _WORTH_THE_RISK * (self.seconds.min(axis=1).sum() + problem.untuned)
        """The seconds that a risk must buy: over safer options, and over the safest choice."""
        feared = self.expected * problem.risks
        self.needless = needless(self.seconds, feared, problem.series, self.least_gain)
        self.seconds[self.needless] = np.inf
        self.first: Choice = tuple(np.where(chosen(self.needless, first), NATIVE, first).tolist())
        self.fastest: Choice = tuple(np.lexsort((self.expected, self.seconds))[:, 0].tolist())
        # The floor is the distance between two roundings, of which a trial shares one half.
        self.background = np.maximum(problem.floors**2 / 2, problem.spent**2)
        room = (problem.budget - problem.floors) * _AIM ** (1 + problem.by_chance)
        self.aims = np.where(problem.roles == Role.ERROR, problem.floors + room, problem.budget)
        self.capacity = self.aims**2 - self.background
        self.predicted: dict[Choice, Array] = {}
        self.spread = _FIRST_SPREAD
        """How far a trial's weight strays from its prediction, as a logarithm."""
        self.attribution: Attribution | None = None
        self.finished = self.settled = False

    def run(self) -> Findings:
        if any(self.first):
            self.history.run([self.first])
        if not any(self.fastest):
            self.finished = True
        elif self.history.left > 0 or self.fastest in self.history.trials:
            expected = chosen(self.expected, self.fastest)
            self.attribution = Attribution(
                self.history, self.fastest, expected, self.problem.series, self.background
            )
            limited = self._limit_trials()
            bisected = self._bisect(self.attribution)
            exhausted = self._try_candidates(self.attribution) and bisected
            self.finished, self.settled = exhausted or limited, limited and not exhausted
        return self.findings()

    def findings(self) -> Findings:
        self._correct_times()
        subsets = self.attribution.subsets if self.attribution else []
        state = self.predicted, self.finished, self.settled
        passed, trials = self._passed(self.aims), self.history.trials
        tight = [each for each in self._passed(self.problem.budget) if each not in passed]
        tight.sort(key=lambda each: np.max(trials[each].errors / self.aims))
        return Findings(
            passed, tight, self.aims, self.needless, self.seconds, self.fastest, subsets, *state
        )

    def _limit_trials(self) -> bool:
        """Leaves only the trials that the fastest choice's gain would pay for. True if fewer."""
        self._correct_times()
        # With no margin to be had so far, a tight choice is still what the trials must improve on.
        best = self._to_beat(self.aims if self._passed(self.aims) else self.problem.budget)
        price = self.problem.worth_a_trial * (best + self.problem.fixed)
        at_stake = max(0, best - self._cost(self.fastest))
        if limited := at_stake < price * self.history.left:
            self.history.limit(int(at_stake / price))
        return limited

    def _to_beat(self, limits: Array | float) -> float:
        """Added work that is within its budget is left out, as no candidate can foresee it."""
        passed, trials = self._passed(limits), self.history.trials
        times = (self._score(c) - (trials[c].extra if self._on_aim(c) else 0) for c in passed)
        return min(times, default=float(self.seconds[:, NATIVE].sum()))

    def _on_aim(self, choice: Choice) -> bool:
        return bool((self.history.trials[choice].errors <= self.aims).all())

    def _time(self, choice: Choice) -> float:
        return self._cost(choice) + self.history.trials[choice].extra

    def _score(self, choice: Choice) -> float:
        """Its time, with a head start for the safest choice."""
        return self._time(choice) - (self.least_gain if choice == self.first else 0)

    def _cost(self, choice: Choice) -> float:
        return float(chosen(self.seconds, choice).sum())

    def passes(self, trial: Trial, limits: Array | float) -> bool:
        return bool(((trial.errors <= limits) | (self.problem.roles == Role.WORK)).all())

    def _passed(self, limits: Array | float) -> list[Choice]:
        native = self.seconds[:, NATIVE].sum()
        passed = [c for c, trial in self.history.trials.items() if self.passes(trial, limits)]
        return sorted((c for c in passed if self._time(c) < native), key=self._score)

    def _correct_times(self) -> None:
        times: dict[tuple[int, int], list[float]] = {}
        for choice, trial in self.history.trials.items():
            if trial.seconds is not None:
                for group in np.flatnonzero(~np.isnan(trial.seconds)).tolist():
                    times.setdefault((group, choice[group]), []).append(trial.seconds[group])
        for entry, seen in times.items():
            self.seconds[entry] = sum(seen) / len(seen)

    def _learn(self, attribution: Attribution) -> Array:
        """Corrects the times by the trials so far, and returns the weights that they predict."""
        self._correct_times()
        return predict(attribution, self.history.trials, self.expected, self.capacity)

    def _bisect(self, attribution: Attribution) -> bool:
        """Spends trials on which groups are at fault, while that pays. False if they run out."""
        while not self._on_aim(self.fastest):
            cleared = [subset for subset in attribution.subsets if subset.cleared]
            spare = self.history.left - _KEPT_FOR_CANDIDATES - bool(cleared)
            splits = self._worth_splitting(attribution)
            if splits and spare > 0:
                attribution.split(splits[: min(spare, self.history.width)])
            elif cleared and spare >= 0:
                attribution.merge(cleared)
            else:
                return not (splits or cleared)
        return True

    def _worth_splitting(self, attribution: Attribution) -> list[Subset]:
        """The subsets that cost much time, or take much of the budget from others, most first."""
        weights = self._learn(attribution)
        solutions, choices = self._solve(attribution, weights, 1)
        best = tuple(choices[solutions.costs.argmin()].tolist())
        lost = np.maximum(chosen(self.seconds, best) - chosen(self.seconds, self.fastest), 0)
        used = chosen(weights, best)
        gains = {}
        for subset in (each for each in attribution.subsets if not each.cleared):
            groups = list(subset.groups)
            pieces, even_splits = attribution.count_series(groups), subset.even_splits
            if pieces == 1:
                pieces = min(len(groups), 2)
                even_splits = attribution.even_splits_in_series
            stake = lost[groups].sum() + _FREED_WEIGHT * used[groups].sum(axis=0).max() * lost.sum()
            # If one piece is at fault, the others need not be slow.
            gains[subset] = stake * (1 - 1 / pieces) * _AFTER_EVEN_SPLIT**even_splits
        enough = _WORTH_A_SPLIT * (self._cost(best) + self.problem.fixed)
        return sorted((s for s in gains if gains[s] > enough), key=lambda s: -gains[s])

    def _try_candidates(self, attribution: Attribution) -> bool:
        """Tries the most promising choices until there are none. False if the trials run out."""
        while candidates := dict(islice(self._candidates(attribution), self.history.width)):
            if self.history.left <= 0:
                return False
            self._try(attribution, candidates)
        return True

    def _try(self, attribution: Attribution, candidates: dict[Choice, Array]) -> None:
        batch = list(candidates)[: self.history.left]
        for choice, trial in zip(batch, self.history.run(batch), strict=True):
            weight = candidates[choice]
            self.predicted[choice] = np.sqrt(weight * self.capacity + self.background)
            seen = (attribution.variance(trial) / self.capacity).max()
            seen, foreseen = np.clip([seen, weight.max()], 1 / _NEAR_BUDGET, _NEAR_BUDGET)
            change = np.log(seen / foreseen) ** 2 - self.spread**2
            self.spread = float(np.sqrt(self.spread**2 + _LEARNING_RATE * change))

    def _candidates(self, attribution: Attribution) -> Iterator[tuple[Choice, Array]]:
        """Untried choices with their weights, by their gain times their chance of passing."""
        solutions, choices = self._solve(attribution, self._learn(attribution), _HOPELESS)
        to_beat = self._to_beat(self.aims)
        with np.errstate(over="ignore"):
            chances = 1 / (1 + solutions.weights.max(axis=1) ** (_STEEPNESS / self.spread))
        gains = (to_beat - solutions.costs) * chances
        count = np.count_nonzero(gains > _WORTH_A_CANDIDATE * (to_beat + self.problem.fixed))
        for index in np.argsort(-gains, kind="stable")[:count]:
            if (choice := tuple(choices[index].tolist())) not in self.history.trials and any(
                choice
            ):
                yield choice, solutions.weights[index]

    def _solve(
        self, attribution: Attribution, weights: Array, limit: float
    ) -> tuple[Options, Array]:
        """Choices with a predicted weight under the limit. An extra rule adds to their cost."""
        items = list(self._items(attribution))
        menus = [self._menu(groups, weights) for groups in items]
        rule = _WORTH_A_RULE * self._cost(self.fastest)
        options = [
            Options(
                self.seconds[groups, menu].sum(axis=1) + rule * (menu[:, 0] != menu[:, -1]),
                weights[groups, menu].sum(axis=1),
            )
            for groups, menu in zip(items, menus, strict=True)
        ]
        solutions, picks = solve(options, limit)
        choices = np.full((len(picks), len(self.fastest)), NATIVE)
        for groups, menu, pick in zip(items, menus, picks.T, strict=True):
            choices[:, groups] = menu[pick]
        always_native = self.seconds[np.array(self.fastest) == NATIVE, NATIVE].sum()
        return Options(solutions.costs + always_native, solutions.weights), choices

    def _items(self, attribution: Attribution) -> Iterator[Array]:
        """The groups that are decided together: those of one series within one subset."""
        for subset in sorted(attribution.subsets, key=lambda subset: subset.groups):
            for _, groups in groupby(subset.groups, key=lambda group: self.problem.series[group]):
                yield np.array(list(groups))

    def _menu(self, groups: Array, weights: Array) -> Array:
        """Rows of options for an item: one throughout, or a faster one first and then a safer."""
        seconds, weight = self.seconds[groups].sum(axis=0), weights[groups].sum(axis=0).max(axis=1)
        faster = [o for o in np.argsort(seconds).tolist() if seconds[o] < seconds[NATIVE]]
        options = [*faster, NATIVE]
        rows = [[option] * len(groups) for option in options]
        ever_safer = [
            o for i, o in enumerate(options) if weight[o] < weight[options[:i]].min(initial=np.inf)
        ]
        cuts = sorted({len(groups) * step // _CUTS for step in range(1, _CUTS)} - {0})
        for fast, safe in combinations(ever_safer, 2):
            rows += ([fast] * cut + [safe] * (len(groups) - cut) for cut in cuts)
        return np.array(rows)
