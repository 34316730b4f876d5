"""`tracer diff`: `diff` finds how two runs differ, and `describe` puts that in words."""

from tracer.diff.difference import diff
from tracer.diff.text import describe

__all__ = ["describe", "diff"]
