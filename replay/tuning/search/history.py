"""The trials of one search, and how many more it may make."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tracer.trace.schema import Array

NATIVE = 0
Choice = tuple[int, ...]
"""An option for each group of the program."""


@dataclass(frozen=True, eq=False)
class Trial:
    """What came of running the program with one choice."""

    errors: Array
    """The relative error of each part of the result. Infinite if the run failed."""
    failure: str = ""
    seconds: Array | None = None
    """Each group's time, where the run showed it, and otherwise NaN."""
    extra: float = 0
    """The seconds of the work that the choice added, as by further iterations."""

    @property
    def error(self) -> float:
        return float(self.errors.max(initial=0))


class History:
    """Tries each choice at most once. `run` can make `width` trials at the same time.

    `on_trials` is called whenever new trials have been added.
    """

    def __init__(
        self,
        run: Callable[[Sequence[Choice]], list[Trial]],
        allowed: int,
        width: int = 1,
        on_trials: Callable[[], None] = lambda: None,
    ) -> None:
        self._run, self._allowed, self._on_trials = run, allowed, on_trials
        self.width = width
        self.trials: dict[Choice, Trial] = {}

    @property
    def left(self) -> int:
        return self._allowed - len(self.trials)

    def limit(self, left: int) -> None:
        self._allowed = len(self.trials) + min(left, self.left)

    def continued(self, base: Choice = ()) -> "History":
        """A new history with the trials that are left. Its choices are run `on_top_of` the base."""

        def run(choices: Sequence[Choice]) -> list[Trial]:
            return self._run([on_top_of(base, each) if base else each for each in choices])

        return History(run, self.left, self.width, self._on_trials)

    def run(self, choices: Sequence[Choice]) -> list[Trial]:
        if new := [choice for choice in dict.fromkeys(choices) if choice not in self.trials]:
            self.trials.update(zip(new, self._run(new), strict=True))
            self._on_trials()
        return [self.trials[choice] for choice in choices]


def only(choice: Choice, groups: Iterable[int]) -> Choice:
    """The choice at these groups, with all others native."""
    kept = set(groups)
    return tuple(option if group in kept else NATIVE for group, option in enumerate(choice))


def on_top_of(base: Choice, choice: Choice) -> Choice:
    """The choice, with the base's option wherever it is native."""
    return tuple(option or under for option, under in zip(choice, base, strict=True))


def chosen(table: Array, choice: Choice) -> Array:
    """Each group's entry in a table by group and option."""
    picked: Array = table[np.arange(len(choice)), np.array(choice, int)]
    return picked
