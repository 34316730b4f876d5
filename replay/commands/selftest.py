"""`replay selftest`."""

import sys
from pathlib import Path
from typing import Any

import click

from tracer.commands import HELP_SETTINGS, json_option
from tracer.support import files, terminal


@click.command(context_settings=HELP_SETTINGS)
@click.option(
    "--backend",
    "backends",
    type=click.Choice(["cpu", "rocm", "cuda"], case_sensitive=False),
    multiple=True,
    help="A back end that must work. May be repeated. [default: all that are present]",
)
@click.option(
    "--check",
    "names",
    multiple=True,
    metavar="NAME",
    help="Run only this check, named as in the report. May be repeated.",
)
@click.option(
    "--timeout",
    type=click.IntRange(1, 86_400),
    default=180,
    show_default=True,
    metavar="SECONDS",
    help="When a check counts as hung.",
)
@click.option("--retry", is_flag=True, help="Check and time the GPU's paths anew, and keep that.")
@json_option
def command(json_path: Path | None, **options: Any) -> None:
    """Verify tracing and rewriting on this machine's CPU and GPUs.

    The report names no user, host or folder. Exits 1 if a check fails.
    """
    from replay.selftest.main import selftest

    show = (lambda _: None) if json_path == files.STDOUT else terminal.show
    document = selftest(**options, show=show, outputs=[json_path])
    if json_path:
        files.write_json(json_path, document)
    sys.exit(0 if document["passed"] else 1)
