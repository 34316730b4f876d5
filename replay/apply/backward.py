"""Warns of rules that select by label, and so miss PyTorch's backward pass.

A range around a layer is closed by the time that autograd differentiates it.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from passes.plan import Plan
from tracer.selector import Selector
from tracer.selector.globs import Glob
from tracer.trace.reader import Trace

_BACKWARD = Selector(label=(Glob("backward"),))


def missed(plan: Plan, decided: Sequence[int], backward: Sequence[int]) -> Iterator[str]:
    """`decided` is how many calls each rule decided.

    `backward` is how many backward calls no rule decided, and then how many each rule did.
    """
    recipes = [None, *(rule.recipe for rule in plan.rules)]
    for number, rule in enumerate(plan.rules, 1):
        where = rule.where
        is_by_label = where.label and not (where.site or where.source or where.within)
        if not is_by_label or backward[number] or not decided[number - 1]:
            continue
        if any(backward[i] and recipes[i] != rule.recipe for i in range(number)):
            yield (
                f"{rule.origin} selects no call of the backward pass, which runs outside the range "
                f"{Selector(label=where.label).entries()['label']}. Select by `module` to cover "
                "both passes"
            )


def missed_in(plan: Plan, trace: Trace) -> list[str]:
    """What `missed` would say after a run that makes this trace's calls."""
    if not any(rule.where.label for rule in plan.rules):
        return []
    numbers, size = plan.rule_indices(trace) + 1, len(plan.rules) + 1
    decided = np.bincount(numbers, minlength=size)[1:]
    backward = np.bincount(numbers[_BACKWARD.ids(trace)], minlength=size)
    return list(missed(plan, decided.tolist(), backward.tolist()))
