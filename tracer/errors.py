"""The one exception that the commands show as a message, without a traceback."""

import difflib
from collections.abc import Iterable


class GemmtraceError(Exception):
    """Bad input or a missing prerequisite. The message names the cause."""

    status = 2
    """What a command exits with."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> str:
    """The message for a mistyped name: the nearest valid one, and all of them."""
    valid = list(choices)
    close = difflib.get_close_matches(name, valid, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"unknown {kind} {name!r}.{hint} Valid: {', '.join(valid) or 'none'}"
