"""`replay apply`."""

from pathlib import Path

import click

from replay.commands import kernel_option, pass_option
from tracer.commands import HELP_SETTINGS, PATH, PROGRAM_SETTINGS


@click.command(context_settings=HELP_SETTINGS | PROGRAM_SETTINGS, options_metavar="[OPTIONS] [--]")
@pass_option
@click.option(
    "--trace",
    "path",
    type=PATH,
    metavar="TRACE",
    help="Tie the pipeline to this trace's sites. Selectors such as `call` need it.",
)
@kernel_option
@click.argument("program", nargs=-1, required=True, metavar="PROGRAM [ARGS]...")
def command(pipeline: str, path: Path | None, kernel: str, program: tuple[str, ...]) -> None:
    """Run a program with its GEMMs rewritten as a pipeline or plan says."""
    from replay import request
    from replay.apply import apply
    from tracer import launch

    plan = request.load_for_apply(pipeline, path)
    launch.exit_like(apply(launch.current_command(program), plan, fused=kernel == "auto"))
