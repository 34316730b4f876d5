"""The subcommands of `tracer`, one in each module as `command`, and the options that they share.

Each imports what it needs when it runs, so that `--help` is quick.
"""

import re
from pathlib import Path

import click

PROGRAM_SETTINGS = {"allow_interspersed_args": False}
HELP_SETTINGS = {"help_option_names": ["-h", "--help"]}
PATH = click.Path(path_type=Path, readable=False, allow_dash=True)


def parse_size(_context: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([kmgt]?)(i?)b?", text.strip().lower())):
        raise click.BadParameter(f"{text!r} is not a size such as 500M, 2G or 1.5GiB")
    unit: int = (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
    return min(int(float(match[1]) * unit), 2**62)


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
trace_argument = click.argument("path", type=PATH, required=False, metavar="[TRACE]")
