"""`replay tune`."""

import sys
from pathlib import Path
from typing import Any

import click

from replay.commands import (
    INTERRUPTED,
    WithProgram,
    check_budget,
    costs_option,
    price_on_option,
    search_options,
    target_option,
)
from tracer.commands import HELP_SETTINGS, PATH, present, trace_argument
from tracer.support import terminal


@click.command(cls=WithProgram, context_settings=HELP_SETTINGS)
@trace_argument
@click.option(
    "--budget",
    type=float,
    metavar="X",
    callback=check_budget,
    help="The largest relative end-to-end error, such as 1e-5. Not needed with --require or "
    "--check.",
)
@click.option(
    "--sinks", is_flag=True, help="Judge by the last GEMMs' outputs, in place of --observe."
)
@click.option("-o", "--output", type=PATH, metavar="PLAN", help="Write the plan here.")
@click.option(
    "--pass",
    "pipeline",
    metavar="PLAN",
    help="An earlier plan to start from, with its budget and requirements. What still passes is "
    "kept.",
)
@click.option(
    "--recipes",
    "--recipe",
    multiple=True,
    metavar="RECIPES",
    help="What to choose among, as in 'bf16x3, refine(1,1,0)'. May be repeated. [default: those "
    "of --costs, else demote(fp16) and refine with p1, p2 in 0..1, and for fp64 refine and "
    "residues with 6 moduli or more]",
)
@target_option
@costs_option
@price_on_option
@search_options
def command(every_row: bool, json_path: Path | None, **options: Any) -> None:
    """Find the fastest plan that keeps a budget, requirements or a check.

    The recorded command, or the one after `--`, is run with one plan after another. With no TRACE,
    it is the newest in ./traces. Ctrl-C writes the best plan so far.
    """
    from replay.tuning.main import tune
    from replay.tuning.tune.run import TuneOptions

    chosen = TuneOptions(**options)
    try:
        result = tune(chosen, [json_path])
    except KeyboardInterrupt:
        terminal.say("no plan is written: none had passed a run yet")
        sys.exit(INTERRUPTED)
    present(result, json_path, every_row, {chosen.output: None})
    sys.exit(INTERRUPTED if result.interrupted else 1 if result.failed else 0)
