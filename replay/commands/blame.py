"""`replay blame`."""

import sys
from pathlib import Path
from typing import Any

import click

from replay.commands import WithProgram, pass_option, search_options
from tracer.commands import HELP_SETTINGS, by_option, present, trace_argument


@click.command(cls=WithProgram, context_settings=HELP_SETTINGS)
@trace_argument
@pass_option
@click.option("--site", metavar="SITE", help="Rank the calls of this site: its id, or FILE:LINE.")
@by_option
@click.option(
    "--depth", type=click.IntRange(min=1), metavar="N", help="Group modules by their first N names."
)
@click.option("--quick", is_flag=True, help="Skip the floor, and the run that it takes.")
@search_options
def command(every_row: bool, json_path: Path | None, **options: Any) -> None:
    """Rank sites or modules by the end-to-end error that each causes, or by a missed requirement.

    The recorded command, or the one after `--`, is run with the pipeline at some sites only. With
    no TRACE, it is the newest in ./traces.
    """
    from replay.tuning.blame.run import BlameOptions
    from replay.tuning.main import blame

    result = blame(BlameOptions(**options), [json_path])
    present(result, json_path, every_row)
    sys.exit(1 if result.failed else 0)
