"""Renews the tables of entry points and blind spots in docs/reference/coverage.md.

python -m tests.support.coverage_page
"""

import re
from collections import defaultdict

from tests.support import ROOT
from tracer.record.blindspots import BLIND_SPOTS
from tracer.specs.entry_points import ENTRY_POINTS, Api, EntryPoint

PAGE = ROOT / "docs/reference/coverage.md"


def _split(entry: EntryPoint) -> tuple[str, str]:
    """The spelling of its symbol, with X for the routine, and the routine, with ? for its type."""
    symbol = re.sub(r"^_Z\d+(\w+?)I.*", r"\1", entry.symbol)
    if "description" in entry.roles:
        return "`X`", f"`{symbol}`"
    prefix = re.match(r"(scipy_)?(cblas_|rocblas_|cublas)?", symbol)[0]
    routine, suffix = re.fullmatch(r"(\w+?)((?:_?64)?_?)", symbol.removeprefix(prefix)).groups()
    if symbol != entry.symbol:
        routine += "<T>"
    elif entry.dtype:
        routine = f"?{routine[1:]}"
    return f"`{prefix}X{suffix}`", f"`{routine}`" + (" (counted)" if entry.opaque else "")


def _interfaces() -> list[tuple[str, ...]]:
    """A row for each set of routines that have the same spellings."""
    spellings, routines = defaultdict(dict), defaultdict(list)
    for entry in ENTRY_POINTS:
        spelling, routine = _split(entry)
        spellings[entry.api, routine][spelling] = None
    for (api, routine), names in spellings.items():
        routines[api, ", ".join(names)].append(routine)
    return [
        (api.value, names, ", ".join(listed))
        for api in Api
        for (own, names), listed in routines.items()
        if own is api
    ]


def _with_rows(page: str, first_head: str, rows: list[tuple[str, ...]]) -> str:
    """Replaces the body of the table that has this first heading."""
    table = re.search(rf"(?m)^\| {first_head} \|.*\n.*\n((?:\|.*\n)*)", page)
    body = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return page[: table.start(1)] + body + page[table.end(1) :]


def renewed() -> str:
    routes = [(spot.route, spot.why, spot.cure or "none") for spot in BLIND_SPOTS]
    return _with_rows(_with_rows(PAGE.read_text(), "Interface", _interfaces()), "Route", routes)


if __name__ == "__main__":
    PAGE.write_text(renewed())
