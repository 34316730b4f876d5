"""Finds the sites that a selector names without looking at the others.

A plan may have a rule for each of thousands of sites.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from tracer.selector.saved_site import SavedSite
from tracer.selector.within import Within
from tracer.trace.grouping import grouped
from tracer.trace.model import Frame
from tracer.trace.reader import Trace
from tracer.trace.schema import Array


class SiteIndex:
    """Its answers are rows of `trace.sites`."""

    def __init__(self, trace: Trace) -> None:
        self._by_id: dict[str, list[int]] = defaultdict(list)
        self._by_name: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._by_key: dict[str, list[int]] = defaultdict(list)
        self._sites = trace.sites
        for row, site in enumerate(trace.sites):
            self._by_id[site.id].append(row)
            for fingerprint in (site.fingerprint, *site.inner):
                for key in fingerprint.split("-")[1:]:
                    self._by_key[key].append(row)
            frame = site.source_frame
            names = (
                [frame.file]
                if frame.file
                else [frame.module, frame.location(), frame.location(demangle=False)]
            )
            for name in set(map(_last_part, names)):
                self._by_name[name][frame.line].append(row)
        sites = trace.calls["site"]
        self._calls = {int(sites[ids[0]]): ids for ids in grouped(np.arange(len(sites)), sites)}

    def with_id(self, site_id: str) -> list[int]:
        rows = self._by_id.get(site_id, [])
        if not (isinstance(site_id, SavedSite) and site_id.key):
            return rows
        unmarked = (row for row in rows if not self._sites[row].fingerprint)
        return list(dict.fromkeys([*self._by_key.get(site_id.key, []), *unmarked]))

    def perhaps_at(self, path: str, lines: range | None) -> list[int]:
        """At least the sites whose source has this file's name and one of these lines."""
        by_line = self._by_name.get(_last_part(path), {})
        wanted = by_line if lines is None or len(lines) > len(by_line) else lines
        return [row for line in wanted for row in by_line.get(line, [])]

    def within(self, wanted: tuple[Within, ...]) -> list[int]:
        """The sites that have any of these on their stacks."""
        hits = (
            rows for frame, rows in self._by_frame.items() if any(x.matches(frame) for x in wanted)
        )
        return list(set[int]().union(*hits))

    @cached_property
    def _by_frame(self) -> dict[Frame, set[int]]:
        found: dict[Frame, set[int]] = defaultdict(set)
        for row, site in enumerate(self._sites):
            for frame in site.frames:
                found[Frame(frame.function, frame.file, module=frame.module)].add(row)
        return found

    def calls_at(self, rows: Iterable[int]) -> Array:
        """The ids of the calls at these distinct sites, in order."""
        found = [self._calls[row] for row in rows if row in self._calls]
        return np.sort(np.concatenate([np.empty(0, np.intp), *found]), kind="stable")


_indexes: WeakKeyDictionary[Trace, SiteIndex] = WeakKeyDictionary()


def site_index(trace: Trace) -> SiteIndex:
    if trace not in _indexes:
        _indexes[trace] = SiteIndex(trace)
    return _indexes[trace]


def _last_part(path: str) -> str:
    return path.rpartition("/")[2]
