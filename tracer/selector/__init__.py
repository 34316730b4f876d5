"""Selectors: the one way to name calls, in pipelines and in `--select`."""

from tracer.selector.model import EVERY_CALL, MAX_NUMBER, Selector, Source, Span, ancestors
from tracer.selector.parse import parse_selector, read_selector

__all__ = [
    "EVERY_CALL",
    "MAX_NUMBER",
    "Selector",
    "Source",
    "Span",
    "ancestors",
    "parse_selector",
    "read_selector",
]
