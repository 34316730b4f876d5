"""`replay sweep`."""

from pathlib import Path
from typing import Any

import click

from replay.commands import (
    all_option,
    arithmetic_option,
    costs_option,
    kernel_option,
    scheduler_option,
    target_option,
)
from tracer.commands import HELP_SETTINGS, PATH, json_option, present, select_option, trace_argument


@click.command(context_settings=HELP_SETTINGS)
@trace_argument
@select_option
@click.option(
    "--recipes",
    "--recipe",
    multiple=True,
    metavar="RECIPES",
    help="What to compare with native, as in 'bf16x3, refine(2,2,0)'. May be repeated. "
    "[default: vendor-tf32 and refine(p1,p2,p3) for each p in 0 and 1, and for fp64 refine and "
    "residues with 6 moduli or more]",
)
@click.option(
    "--backend",
    type=click.Choice(["cpu", "rocm", "cuda"], case_sensitive=False),
    help="Where to compute. [default: a GPU if there is one, unless an estimate or an emulation "
    "is asked for]",
)
@kernel_option
@arithmetic_option
@target_option
@costs_option
@click.option(
    "--shapes",
    type=click.IntRange(min=1),
    default=8,
    show_default=True,
    metavar="N",
    help="The most shapes to run for one site.",
)
@click.option(
    "--samples",
    type=click.IntRange(min=1),
    default=3,
    show_default=True,
    metavar="N",
    help="The most calls to run for one shape.",
)
@click.option(
    "--keep-times",
    is_flag=True,
    help="Add the measured times to those of the GPU's trial, which `profitable` goes by.",
)
@scheduler_option
@all_option
@click.option(
    "-o", "--csv", "csv_path", type=PATH, metavar="FILE", help="Write CSV too; with -, only."
)
@json_option
def command(every_row: bool, csv_path: Path | None, json_path: Path | None, **options: Any) -> None:
    """Compare recipes' times and errors, site by site.

    It runs calls on their recorded operands, and never the program. With no TRACE, it is the
    newest in ./traces.
    """
    from replay.sweep.main import SweepOptions, sweep

    result = sweep(SweepOptions(**options), [csv_path, json_path])
    present(result, json_path, every_row, {csv_path: result.csv})
