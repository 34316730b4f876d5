"""Divides a program's calls into groups, each of which gets one recipe, and choices into rules."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, groupby, product
from typing import Any

import numpy as np

from passes.plan import DOUBLE
from replay.tuning.search.history import Choice
from tracer.compare.matching import pools
from tracer.selector import EVERY_CALL, Selector, Span
from tracer.selector.by_name import Named, by_label, by_module, either, module_patterns
from tracer.selector.globs import ModuleGlob
from tracer.specs.abi import DType, Operation
from tracer.trace.grouping import grouped, grouped_in_order
from tracer.trace.model import Site
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

_DIMENSIONS = ("m", "n", "k", "batch")
_MOST_SHAPES = 6  # classes of shape at one site
_ALIKE = 1.3  # dimensions within this factor are not worth telling apart


@dataclass(frozen=True, eq=False)
class Group:
    """Calls of one site and one class of shapes: successive ones, or those with certain names."""

    site: Site
    where: Selector
    """Selects its whole series: the site or its modules, and any class of shapes."""
    series: int
    """Shared by the groups that differ only in their occurrences or their names."""
    occurrences: Span
    calls: Array
    names: Selector = EVERY_CALL
    """The modules or labels that set it apart in its series, if its occurrences do not."""


@dataclass(frozen=True)
class Stretch:
    """Groups of one site with one option, which one rule selects."""

    where: Selector
    option: int
    groups: tuple[int, ...]


def divide(
    trace: Trace,
    order: Array,
    pieces: int,
    by_shape: bool,
    by_name: bool = False,
    without_sites: bool = False,
    by_kind: bool = False,
) -> list[Group]:
    """Groups of the calls whose ids are in `order`, with at most `pieces` for a site and shape.

    Sites come as their first calls do in `order`. With `by_name`, a site is cut by its modules or
    labels if it has any, since those hold however often the program loops. Otherwise it is cut by
    occurrence, unless threads share it: its occurrences are then other calls in each run.

    With `without_sites` too, calls that have a module are selected by that alone, wherever they are
    made. They all count as being at the site of the module's first call.

    With `by_kind`, a group has one precision, and its selector names the types and operations that
    a rule must name to rewrite it.
    """
    shared, patterns = pools(trace)[1], module_patterns(trace.modules)
    groups: list[Group] = []
    scopes = _scopes(trace, order, patterns if by_name and without_sites else {})
    for site, scope, ids in _kinds(trace, scopes) if by_kind else scopes:
        classes = _shape_classes(trace, ids) if by_shape else [(Selector(), ids)]
        found = (by_module(trace, ids, patterns) or by_label(trace, ids)) if by_name else []
        named = _bundled(found, pieces)
        for shapes, members in classes:
            where = replace(scope, m=shapes.m, n=shapes.n, k=shapes.k, batch=shapes.batch)
            series = groups[-1].series + 1 if groups else 0
            for names, calls in named:
                if len(both := np.intersect1d(members, calls)):
                    seen = trace.calls["occurrence"][both]
                    span = Span(int(seen.min()), int(seen.max()))
                    groups.append(Group(site, where, series, span, both, names))
            if named:
                continue
            occurrences = trace.calls["occurrence"][members]
            distinct = np.unique(occurrences)
            count = 1 if shared[ids].any() else min(pieces, len(distinct))
            for part in np.array_split(distinct, count):
                span = Span(int(part[0]), int(part[-1]))
                within = (occurrences >= span.low) & (occurrences <= part[-1])
                groups.append(Group(site, where, series, span, members[within]))
    return groups


def _scopes(
    trace: Trace, order: Array, patterns: dict[str, ModuleGlob]
) -> Iterator[tuple[Site, Selector, Array]]:
    """Each site with a selector and its calls. Modules with `patterns` are selected by those."""
    sites, modules = trace.calls["site"][order], trace.calls["module"][order]
    rows, firsts, inverse = np.unique(modules, return_index=True, return_inverse=True)
    names = [trace.modules[row] for row in rows]
    is_named = np.array([bool(name) for name in names], bool)[inverse]
    is_named &= all(name in patterns for name in names)
    homes, with_names = np.where(is_named, sites[firsts][inverse], sites), set(sites[is_named])
    for places in grouped_in_order(np.arange(len(order)), 2 * homes + is_named):
        site = trace.sites[homes[places[0]]]
        own = tuple(patterns.get(names[i]) for i in dict.fromkeys(inverse[places].tolist()))
        scope = Selector(
            site=() if is_named[places[0]] else (site.id,),
            module=tuple(filter(None, own)) if homes[places[0]] in with_names else (),
        )
        yield site, scope, np.sort(order[places])


def _kinds(
    trace: Trace, scopes: Iterator[tuple[Site, Selector, Array]]
) -> Iterator[tuple[Site, Selector, Array]]:
    """Splits each scope by precision. Where it has both, each names its types, to keep apart."""
    calls = trace.calls
    for site, scope, ids in scopes:
        is_double = np.isin(calls["a_type"][ids], DOUBLE)
        for own in grouped(ids, is_double):
            dtypes = tuple(map(DType, np.unique(calls["a_type"][own])))
            operations = tuple(map(Operation, np.unique(calls["operation"][own])))
            kind = replace(
                scope,
                dtype=dtypes if is_double.any() else (),
                operation=operations if calls["opt_in"][own].any() else (),
            )
            yield site, kind, own


def _bundled(named: Named, pieces: int) -> Named:
    """Joins neighbours, so that there are at most `pieces`."""
    parts = np.array_split(np.arange(len(named)), min(pieces, len(named))) if named else []
    return [
        (either([named[i][0] for i in part]), np.concatenate([named[i][1] for i in part]))
        for part in parts
    ]


def _shape_classes(trace: Trace, ids: Array) -> list[tuple[Selector, Array]]:
    """Boxes of dimensions that do not overlap, so that no shape can fall to another's rule."""
    sizes = np.column_stack([trace.calls[name][ids] for name in _DIMENSIONS])
    logs = np.log(np.maximum(sizes, 1))
    boxes, cut = [np.arange(len(ids))], set()
    while len(boxes) < _MOST_SHAPES:
        widths = np.array([np.ptp(logs[box], axis=0) for box in boxes])
        if widths.max() < np.log(_ALIKE):
            break
        index, axis = map(int, np.unravel_index(widths.argmax(), widths.shape))
        along = logs[boxes[index], axis]
        low = along < along.min() + widths[index, axis] / 2
        boxes[index : index + 1] = boxes[index][low], boxes[index][~low]
        cut.add(axis)

    def selector(box: Array) -> Selector:
        low, high = sizes[box].min(axis=0).tolist(), sizes[box].max(axis=0).tolist()
        m, n, k, batch = ((Span(low[i], high[i]),) if i in cut else () for i in range(len(low)))
        return Selector(m=m, n=n, k=k, batch=batch)

    return [(selector(box), ids[box]) for box in boxes]


def group_of_calls(groups: Sequence[Group], size: int) -> Array:
    """For each call of the trace, its group or -1."""
    found = np.full(size, -1)
    for index, group in enumerate(groups):
        found[group.calls] = index
    return found


def stretches(groups: Sequence[Group], choice: Choice) -> Iterator[Stretch]:
    """The fewest and plainest selectors that give the choice. No two select the same call.

    Sites come in the order of their first calls, and before selectors that name none.
    A site with one option is selected whole, so that its rule holds for other inputs. Where a site
    is split, the names and occurrences that were not seen are left out, and so stay native. So are
    such shapes, unless the site has names.
    """
    by_site = groupby(range(len(groups)), key=lambda group: _any_shape(groups[group].where))
    sites = [(site, tuple(members)) for site, members in by_site]
    sites.sort(key=lambda each: (not each[0].site, min(groups[x].calls[0] for x in each[1])))
    for site, at_site in sites:
        if len({choice[group] for group in at_site}) == 1:
            yield Stretch(site, choice[at_site[0]], at_site)
            continue
        if groups[at_site[0]].names != EVERY_CALL:
            yield from _named_stretches(groups, choice, at_site)
            continue
        for _, series in groupby(at_site, key=lambda group: groups[group].series):
            runs = [tuple(run) for _, run in groupby(series, key=choice.__getitem__)]
            for run in runs:
                first, last = groups[run[0]], groups[run[-1]]
                span = Span(first.occurrences.low, last.occurrences.high)
                where = replace(first.where, occurrence=(span,) if len(runs) > 1 else ())
                yield Stretch(where, choice[run[0]], run)


def _any_shape(where: Selector) -> Selector:
    return replace(where, m=(), n=(), k=(), batch=())


def _named_stretches(
    groups: Sequence[Group], choice: Choice, at_site: Sequence[int]
) -> Iterator[Stretch]:
    """A name says what a call is for, so its rules reach to batch sizes that were not seen."""
    by_names: dict[Selector, list[int]] = defaultdict(list)
    for group in at_site:
        by_names[groups[group].names].append(group)
    alike: dict[tuple[Selector, int], list[int]] = defaultdict(list)
    for members in by_names.values():
        widened = _widened([(groups[group].where, choice[group]) for group in members])
        for group, where in zip(members, widened, strict=True):
            alike[where, choice[group]].append(group)
    # If the site is split by shape alone, the names would only make its rules longer.
    named = [list(dict.fromkeys(groups[group].names for group in each)) for each in alike.values()]
    needs_names = any(len(names) < len(by_names) for names in named)
    for ((where, option), members), names in zip(alike.items(), named, strict=True):
        chosen = either(names) if needs_names else where
        narrowed = replace(where, module=chosen.module or where.module, label=chosen.label)
        yield Stretch(narrowed, option, tuple(members))


def _widened(boxes: Sequence[tuple[Selector, int]]) -> list[Selector]:
    """For boxes of dimensions, each with an option, boxes that also hold other sizes.

    With one option there are no bounds. Otherwise an option takes the sizes between its boxes, and
    the largest sizes have no upper bound, unless two options would then overlap.
    """
    hulls = {option: _any_shape(box) for box, option in boxes}
    keys = [key for key in _DIMENSIONS if getattr(boxes[0][0], key) and len(hulls) > 1]
    for key, option in product(keys, hulls):
        spans = [getattr(box, key)[0] for box, each in boxes if each == option]
        low, high = min(span.low for span in spans), max(span.high for span in spans)
        is_largest = all(getattr(box, key)[0].high <= high for box, _ in boxes)
        bounds: dict[str, Any] = {key: (Span(low, None if is_largest else high),)}
        hulls[option] = replace(hulls[option], **bounds)
    for one, other in combinations(hulls.values(), 2):
        pairs = [(getattr(one, key)[0], getattr(other, key)[0]) for key in keys]
        if all(first.low in second or second.low in first for first, second in pairs):
            return [box for box, _ in boxes]
    return [hulls[option] for _, option in boxes]


def modules_as_groups(trace: Trace, order: Array, depth: int | None) -> dict[str, Group]:
    """A group for each module, or for each name of `depth` parts, with its calls at every site.

    Its `site` is that of its first call. Calls that no pattern can select are left out.
    """
    modules, patterns = trace.calls["module"], module_patterns(trace.modules)
    found: dict[str, list[tuple[ModuleGlob, Array]]] = defaultdict(list)
    for places in grouped_in_order(np.arange(len(order)), modules[order]):
        name = trace.modules[modules[order[places[0]]]]
        if glob := patterns.get(name):
            found[".".join(name.split(".")[:depth])].append((glob, order[places]))
    groups: dict[str, Group] = {}
    for name, parts in found.items():
        calls = np.sort(np.concatenate([ids for _, ids in parts]))
        site, names = trace.call(calls[0]).site, Selector(module=tuple(glob for glob, _ in parts))
        groups[name] = Group(site, EVERY_CALL, len(groups), Span(0, None), calls, names)
    return groups
