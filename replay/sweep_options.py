"""The options of the commands that weigh time: where it is estimated for, and who does the work."""

import click

from replay.commands import GpuChoice
from tracer.commands import PATH

target_option = click.option(
    "--target",
    type=GpuChoice(
        ["hopper", "mi100", "mi250x", "mi300x"], h200="hopper", mi200="mi250x", mi300="mi300x"
    ),
    default="hopper",
    show_default=True,
    help="The GPU whose times are estimated, when the work runs on a CPU.",
)
costs_option = click.option(
    "--costs",
    "costs_path",
    type=PATH,
    metavar="CSV",
    help="Estimate times from this table, such as a sweep's from your GPU, and not for --target.",
)
scheduler_option = click.option(
    "--scheduler",
    "address",
    metavar="ADDRESS",
    help="Run on the workers of this Dask scheduler. [default: here, one after another]",
)
