"""Sorts calls by their modules or labels, and gives the selector that picks each kind."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np

from tracer.selector.globs import Glob, ModuleGlob
from tracer.selector.model import Selector
from tracer.trace.grouping import grouped_in_order
from tracer.trace.model import UNKNOWN_MODULE
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

_MOST_LABELS = 256  # more are the steps of a loop, which a range of occurrences says better

Named = list[tuple[Selector, Array]]
"""Selectors that share out some calls, each with the ids of its own, in order of the first."""


def module_patterns(names: Collection[str]) -> dict[str, ModuleGlob]:
    """For each name that has one, the plainest pattern that picks it and none of the others."""
    holders = {name[:end] for name in names for end, char in enumerate(name) if char == "."}
    patterns = {}
    for name in names:
        if name != UNKNOWN_MODULE and "*" not in name:
            is_plain = name and not name.endswith("$") and name not in holders
            with suppress(ValueError):
                patterns[name] = ModuleGlob(name if is_plain else f"{name}$")
    return patterns


def by_module(trace: Trace, ids: Array, patterns: dict[str, ModuleGlob]) -> Named:
    """Empty unless some of the calls have a module, and each has one of the `patterns`."""
    modules = trace.calls["module"]
    found = {trace.modules[modules[each[0]]]: each for each in grouped_in_order(ids, modules[ids])}
    if not any(found) or not found.keys() <= patterns.keys():
        return []
    return [(Selector(module=(patterns[name],)), each) for name, each in found.items()]


def by_label(trace: Trace, ids: Array) -> Named:
    """By the innermost range that tells the calls apart, as `layer3` does in `request7/layer3`.

    Empty if none does.
    """
    rows, inverse = np.unique(trace.calls["label"][ids], return_inverse=True)
    labels = [trace.labels[row].split("/") for row in rows]
    for depth in range(1, min(map(len, labels)) + 1):
        codes = {name: code for code, name in enumerate(dict.fromkeys(x[-depth] for x in labels))}
        # A pattern matches anywhere in a label, so each label must hold its own name and no other.
        is_clear = all(len(codes.keys() & set(label)) == 1 for label in labels)
        if is_clear and 1 < len(codes) <= _MOST_LABELS and not any("*" in x for x in codes):
            with suppress(ValueError):
                globs = [*map(Glob, codes)]
                keys = np.array([codes[label[-depth]] for label in labels])[inverse]
                return [
                    (Selector(label=(globs[keys[places[0]]],)), ids[places])
                    for places in grouped_in_order(np.arange(len(ids)), keys)
                ]
    return []


def either(selectors: Sequence[Selector]) -> Selector:
    """One selector for the modules, or the labels, of several."""
    return Selector(
        module=tuple(glob for each in selectors for glob in each.module),
        label=tuple(glob for each in selectors for glob in each.label),
    )
