"""Errors to draw over a trace's graph, as plain data. A replay fills them in."""

from dataclasses import dataclass

from tracer.trace.schema import Array


@dataclass(frozen=True)
class Callout:
    """One finding, in words, and where to point."""

    kind: str
    """`enters`, `amplified` or `failed`."""
    heading: str
    headline: str
    lines: list[str]
    call: int | None = None
    flag: str = ""
    """A word or two to pin on the call or, if there is none, on the result."""


@dataclass(frozen=True)
class Overlay:
    """Arrays have a row for each call. An error is NaN if unknown, and Inf for a failure."""

    heading: str
    """What was replayed, and on what."""
    subject: str
    """What the end-to-end error is of."""
    headline: str
    lines: list[str]
    notes: list[str]
    status: str
    """`failed`, `met` or empty."""
    marks: dict[str, float]
    """Levels to mark beside the plot: those known of the result, its floor and the budget."""
    callouts: list[Callout]
    recipes: list[str]
    recipe: Array
    """Indexes `recipes`."""
    local: Array
    native: Array
    total: Array
    estimated: Array
    """Whether any of those three comes from a sketch."""
    growth: Array
    """How many times a call's total error is, at least, the largest that can have reached it."""
    jumps: dict[int, int]
    """The calls that amplify error, strongest first, each with the call that it came from."""
    cut: Array
    compared: int
    """No call from this one on was compared."""
