"""The subcommands of `tracer`, one in each module as `command`, and what they share.

A command here is only options and printing. Its work is one function, which the Python API calls
too, and which is imported only when the command runs, so that `--help` is quick.
"""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

import click

from tracer.errors import GemmtraceError
from tracer.support import files, terminal
from tracer.support.command_result import CommandResult, Show

PROGRAM_SETTINGS = {"allow_interspersed_args": False}
HELP_SETTINGS = {"help_option_names": ["-h", "--help"]}
PATH = click.Path(path_type=Path, readable=False, allow_dash=True)


def parse_size(_context: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([kmgt]?)(i?)b?", text.strip().lower())):
        raise click.BadParameter(f"{text!r} is not a size such as 500M, 2G or 1.5GiB")
    scale: int = (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
    return min(int(float(match[1]) * scale), 2**62)


max_size_option = click.option(
    "--max-size",
    metavar="SIZE",
    callback=parse_size,
    help="Values that a run may store, in all its processes; past it, calls are kept as metadata. "
    "[default: 4GiB, or a third of the free disk]",
)

json_option = click.option(
    "--json", "json_path", type=PATH, metavar="FILE", help="Write JSON too; with -, only."
)
by_option = click.option(
    "--by",
    type=click.Choice(["site", "module"]),
    default="site",
    help="A row for each site, or for each PyTorch module.",
)
select_option = click.option(
    "--select", metavar="SEL", help="Only these calls, as in 'source: mlp.py, k: 512..'."
)
trace_argument = click.argument("path", type=PATH, required=False, metavar="[TRACE]")


def printer(*outputs: Path | None) -> Show:
    """Prints on stdout, or on stderr if one of the outputs takes stdout."""
    return terminal.say_each if files.STDOUT in outputs else terminal.show


def present(
    result: CommandResult,
    json_path: Path | None,
    every_row: bool = False,
    texts: Mapping[Path | None, Callable[[], str] | None] | None = None,
) -> None:
    """Writes the JSON and other `texts`, prints unless one took stdout, and raises any error.

    A text of None has been written already.
    """
    texts = texts or {}
    # Files come first, since a reader such as `head` may close stdout and so end us.
    try:
        if json_path:
            files.write_json(json_path, result.document())
        for path, text in texts.items():
            if path and text:
                files.write_text(path, text())
    finally:
        if files.STDOUT not in (json_path, *texts):
            terminal.show(result.lines(every_row))
    if result.error:
        raise GemmtraceError(result.error)
