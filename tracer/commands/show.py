"""`tracer show` prints what a trace holds."""

from pathlib import Path

import click

from tracer.commands import by_option, json_option, present, select_option, trace_argument

SITES_SHOWN = 20


@click.command("show")
@trace_argument
@select_option
@by_option
@click.option("--all", "every_row", is_flag=True, help=f"Every row, not the top {SITES_SHOWN}.")
@click.option(
    "--depth",
    type=click.IntRange(min=1),
    metavar="N",
    help="Group labels or modules by their first N names.",
)
@json_option
def command(
    path: Path | None,
    select: str | None,
    by: str,
    every_row: bool,
    depth: int | None,
    json_path: Path | None,
) -> None:
    """Print a trace's sites, labels, modules, shapes, call counts and times."""
    from tracer.record.trace_files import open_trace
    from tracer.tools.show import show

    with open_trace(path) as trace:
        present(show(trace, select, depth, SITES_SHOWN, [json_path], by), json_path, every_row)
