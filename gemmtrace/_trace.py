"""`gemmtrace.Trace`."""

from __future__ import annotations

import operator
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self, overload

import numpy as np

from gemmtrace._arguments import File, options_of, selector_of
from gemmtrace._notebook import html_of
from gemmtrace._reports import Report
from replay.testing.public_call import Call
from tracer.commands.show import SITES_SHOWN
from tracer.commands.show import command as show_command
from tracer.errors import GemmtraceError
from tracer.record.trace_files import open_trace
from tracer.selector import parse_selector
from tracer.support.text import printable
from tracer.tools import show
from tracer.trace import reader
from tracer.trace.schema import Array

if TYPE_CHECKING:
    import networkx as nx

_MOST_DRAWN = 20_000  # calls; showing a trace in a notebook should be quick


class Trace(Sequence[Call]):
    """An open trace, by default the newest in ./traces: a sequence of its calls, by id.

    It prints as `tracer show` does. The file is closed once it and its calls are gone.
    """

    def __init__(self, path: File | None = None) -> None:
        self._held: reader.Trace | None = open_trace(Path(path) if path else None)
        self.path: Path = self._held.path.absolute()
        self.command: tuple[str, ...] = self._held.run.command.argv
        """The recorded program and its arguments. In a stranger's trace they may be anything."""
        self._run = self._held.run

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Lets go of the file. Calls that were already taken stay usable."""
        self._held = None

    def __len__(self) -> int:
        return len(self._opened)

    @overload
    def __getitem__(self, index: int) -> Call: ...
    @overload
    def __getitem__(self, index: slice) -> list[Call]: ...
    def __getitem__(self, index: int | slice) -> Call | list[Call]:
        ids = range(len(self))
        if isinstance(index, slice):
            return [Call(self._opened, each) for each in ids[index]]
        if not -len(ids) <= operator.index(index) < len(ids):
            raise IndexError(f"there is no call {index}: the trace has {len(ids)}")
        return Call(self._opened, ids[index])

    def select(self, selector: str) -> list[Call]:
        """The calls that a selector takes, such as `"source: mlp.py, k: 512.."`."""
        return [self[each] for each in np.flatnonzero(self._mask(selector)).tolist()]

    def show(
        self, select: str | None = None, *, by: str = "site", depth: int | None = None
    ) -> Report:
        """Sites or modules, shapes, counts and times, as `tracer show` gives them."""
        given = options_of(show_command, select=select, by=by, depth=depth)
        return Report(show.show(self._opened, most=SITES_SHOWN, **given))

    def graph(self) -> nx.MultiDiGraph[int]:
        """A new graph with a node for each call id, and the attributes of `tracer graph`'s JSON.

        An edge whose `evidence` is `address` is only a hint. `probe` settles those.
        """
        from tracer.tools.graph import build_graph

        return build_graph(self._opened)

    def write_graph(self, path: File) -> None:
        """As `tracer graph -o`: the suffix is .html, .svg, .dot, .graphml or .json."""
        from tracer.tools.graph import write_graph

        write_graph(self._opened, Path(path))

    def __repr__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _repr_html_(self) -> str:
        from tracer.pictures.diagram import diagram
        from tracer.pictures.svg import draw
        from tracer.tools.graph import summary

        if self._held is None or not 0 < len(self) <= _MOST_DRAWN:
            return html_of(self._lines())
        picture = draw(
            diagram(self._held), "Which GEMM feeds which", summary(self._held).splitlines()
        )
        return html_of(self._lines(), picture)

    def _lines(self) -> list[str]:
        if self._held is None:
            return [f"{self.path}: closed"]
        return show.describe(self._held, self._mask(None), SITES_SHOWN)

    def _mask(self, selector: str | None) -> Array:
        return parse_selector(selector_of(selector)).mask(self._opened)

    @property
    def _opened(self) -> reader.Trace:
        if self._held is None:
            raise GemmtraceError(f"the trace {self.path} is closed")
        return self._held


def path_of(given: Trace | File | None) -> Path | None:
    """The file for a command to open. Refuses a Trace whose file now holds another run."""
    if not isinstance(given, Trace | str | os.PathLike | None):
        raise GemmtraceError(
            f"a trace is a Trace, a path or None, and not a {type(given).__name__}. To measure a "
            "function or a program that has none, give None and `command=`"
        )
    if not isinstance(given, Trace):
        return None if given is None else Path(given)
    with reader.Trace(given.path) as now:
        if now.run != given._run:
            raise GemmtraceError(f"{given.path} was replaced after it was opened: open it again")
    return given.path


def refresh(given: Trace | File | None) -> None:
    """Has an open Trace show what a probe has just stored in its file."""
    if isinstance(given, Trace) and given._held is not None:
        given._held = reader.Trace(given.path)
