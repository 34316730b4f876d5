"""The `replay` command."""

import importlib
import pkgutil
import sys
from pathlib import Path

import click

from replay import commands
from replay.unapplied import check_unapplied
from tracer import terminal
from tracer.errors import GemmtraceError, unknown


def _listing(subcommands: dict[str, click.Command]) -> str:
    lines = (f"  {name:9} {each.get_short_help_str(66)}" for name, each in subcommands.items())
    return "\n".join(["\b\nCommands, each with its own --help:", *lines])


def main() -> None:
    """A first argument that names no subcommand belongs to `replay` itself."""
    subcommands = {
        module.name: importlib.import_module(f"{commands.__name__}.{module.name}").command
        for module in pkgutil.iter_modules(commands.__path__)
    }
    default = subcommands.pop("default")
    default.epilog = _listing(subcommands)
    first, *rest = sys.argv[1:] or ["--help"]
    try:
        if first != "apply" and "--help" not in (first, *rest):
            check_unapplied()
    except GemmtraceError as error:
        terminal.say(f"error: {error}")
        sys.exit(error.status)
    if first in subcommands:
        terminal.run_command(subcommands[first], rest, f"replay {first}")
    if first.isalpha() and not Path(first).exists():
        terminal.say(f"error: {unknown('command', first, subcommands)}, or the file of a trace")
        sys.exit(2)
    terminal.run_command(default, [first, *rest], "replay")
