"""Quotes the source that lies between two GEMMs, from their stacks alone.

After the first GEMM its functions return, up to one that leads to the second as well. That one runs
on, or round a loop, and then calls down to the second.
"""

import ast
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from textwrap import dedent

from tracer.pictures.source import MAX_LINE, SourceLines
from tracer.support.text import printable, shorten
from tracer.trace.model import Frame, Site

_NEARBY = 8
"""Where the bounds of a function are not known, this many lines beside a call stand for it."""
_MAX_LINES = 60
"""Of one excerpt. A longer one loses its middle."""
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_LOOPS = (ast.For, ast.AsyncFor, ast.While, ast.ListComp, ast.SetComp, ast.DictComp)


@dataclass(frozen=True)
class Excerpt:
    """Lines of one function, in the order in which they run."""

    file: str
    function: str
    lines: list[tuple[int, str, str]]
    """Each as its number, its text, and `from` or `to` if it leads to the first or second GEMM.

    Where the numbers fall, a loop goes round. There are none if the file has changed.
    """


def between(source: SourceLines, first: Site, second: Site) -> list[Excerpt]:
    """What may run between a call at one site and a later call at another, or at the same."""
    left, entered = ([f for f in reversed(site.frames) if f.file] for site in (first, second))
    same_site = first == second and not any(frame.is_backward for frame in first.frames)
    level, spans = _turning_point(source, left, entered, same_site)
    # Of the functions below it, those of other libraries would only bury the ones that matter.
    home = left[level].file if spans else None
    parts: list[tuple[Frame, list[range], list[tuple[Frame, str]]]] = []
    for frame in reversed(left[level + 1 :]):
        if frame.own or frame.file == home:
            rest = range(_bounds(source, frame).statement.start, _bounds(source, frame).body.stop)
            parts.append((frame, [rest], [(frame, "from")]))
    if spans:
        parts.append((left[level], spans, [(left[level], "from"), (entered[level], "to")]))
    for frame in entered[level + 1 :]:
        if frame.own or frame.file == home:
            start = range(_bounds(source, frame).body.start, _bounds(source, frame).statement.stop)
            parts.append((frame, [start], [(frame, "to")]))
    excerpts = [_excerpt(source, *part) for part in parts]
    changed = {printable(PurePosixPath(file).name) for file in source.changed}
    return [each for each in excerpts if each.lines or each.file in changed]


def _turning_point(
    source: SourceLines, left: Sequence[Frame], entered: Sequence[Frame], same_site: bool
) -> tuple[int, list[range]]:
    """The level of the function that leads from one stack to the other, and its lines that do.

    Stacks are outermost first. The level is -1 if they share no function.
    """
    shared = []
    for a, b in zip(left, entered, strict=False):
        if (a.file, a.function) != (b.file, b.function):
            break
        shared.append((a, b))
        if a.line != b.line:
            break
    if not shared:
        return -1, []
    inner, (a, b) = len(shared) - 1, shared[-1]
    start, end = _bounds(source, a), _bounds(source, b)
    if a.line < b.line:
        return inner, [range(start.statement.start, end.statement.stop)]
    if a.line == b.line and not same_site and (left == entered or not start.loops):
        return inner, [start.statement]  # as in `loss.backward()` or `f(x) + g(x)`
    for level in reversed(range(len(shared))):
        before, after = (_bounds(source, frame) for frame in shared[level])
        # Any loop round both may be the one that turned, and the outermost holds them all.
        if loop := next((each for each in before.loops if shared[level][1].line in each), None):
            rest = range(before.statement.start, loop.stop)
            return level, [rest, range(loop.start, after.statement.stop)]
    if a.line == b.line and not a.module:
        return inner, [start.statement]  # as in `a @ b @ c`
    rest = range(start.statement.start, start.body.stop)
    return inner, [rest, range(end.body.start, end.statement.stop)]


def _excerpt(
    source: SourceLines, frame: Frame, spans: list[range], marks: list[tuple[Frame, str]]
) -> Excerpt:
    lines = source.of(frame)
    numbers = [n for span in spans for n in span if 0 < n <= len(lines) and lines[n - 1].strip()]
    roles = [""] * len(numbers)
    for marked, role in marks:
        if places := [place for place, n in enumerate(numbers) if n == marked.line]:
            roles[places[0 if role == "from" else -1]] = role
    texts = dedent("\n".join(lines[n - 1].expandtabs(4).rstrip() for n in numbers)).split("\n")
    shown = [
        (n, printable(shorten(text, MAX_LINE)), role)
        for n, text, role in zip(numbers, texts, roles, strict=False)
    ]
    if (cut := len(shown) - _MAX_LINES) > 1:
        shown[_MAX_LINES // 2 : -_MAX_LINES // 2] = [(0, f"… {cut:,} lines", "")]
    return Excerpt(printable(PurePosixPath(frame.file).name), printable(frame.function_name), shown)


@dataclass(frozen=True)
class _Bounds:
    """The line numbers of what surrounds a frame's line."""

    statement: range
    body: range
    """Of its function, or of the file."""
    loops: Sequence[range]
    """In that function, outermost first."""


def _bounds(source: SourceLines, frame: Frame) -> _Bounds:
    line = frame.line
    statement = range(line, line + 1)
    tree = None if frame.module else _parse("\n".join(source.of(frame)))
    if not tree or not tree.body:
        return _Bounds(statement, range(line - _NEARBY, line + _NEARBY + 1), [])
    body = _span(tree.body[0], tree.body[-1])
    loops: list[range] = []
    for node in _around(tree, line):
        if isinstance(node, _FUNCTIONS) and frame.function != "<module>":
            body, loops = _code_of(node), []
        elif isinstance(node, _LOOPS):
            loops.append(_span(node, node))
        elif isinstance(node, ast.stmt) and not hasattr(node, "body"):
            statement = _span(node, node)
    return _Bounds(statement, body, loops)


def _code_of(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> range:
    """Its lines, but for its signature and its docstring."""
    if isinstance(function, ast.Lambda):
        return _span(function, function)
    first = function.body[1:] if ast.get_docstring(function) else []
    return _span((first or function.body)[0], function)


def _around(node: ast.AST, line: int) -> Iterator[ast.AST]:
    """The nodes that span the line, outermost first."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt | ast.expr) or line in _span(child, child):
            yield child
            yield from _around(child, line)


def _span(first: ast.stmt | ast.expr, last: ast.stmt | ast.expr) -> range:
    return range(first.lineno, (last.end_lineno or last.lineno) + 1)


@lru_cache(maxsize=16)
def _parse(text: str) -> ast.Module | None:
    """None for another language, or for a newer Python than ours."""
    with (
        suppress(SyntaxError, ValueError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return ast.parse(text)
    return None
