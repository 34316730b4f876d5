"""The `replay` command. Each subcommand imports what it needs, so that `--help` is quick."""

import math
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from tracer import terminal
from tracer.commands import HELP_SETTINGS, PATH, PROGRAM_SETTINGS, max_size_option, trace_argument
from tracer.errors import GemmtraceError, unknown

pass_option = click.option(
    "--pass",
    "pipeline",
    required=True,
    metavar="FILE",
    help="A pipeline or plan: a file, or the stock refine.yaml or fp16.yaml.",
)
kernel_option = click.option(
    "--kernel",
    type=click.Choice(["auto", "library"], case_sensitive=False),
    default="auto",
    show_default=True,
    help="On a GPU: our fused kernel where there is one, or always the vendor's fp16 GEMM.",
)


class _WithProgram(click.Command):
    """Takes what follows `--` as the program, so that TRACE may be left out before it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        if args[split:] == ["--"]:
            ctx.fail("Missing the program after '--'.")
        rest = super().parse_args(ctx, args[:split])
        ctx.params["program"] = tuple(args[split + 1 :])
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- PROGRAM [ARGS]...]"]


def _check_budget(
    _context: click.Context, _option: click.Parameter, value: float | None
) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter("it must be a positive number, such as 1e-5")
    return value


@click.command(cls=_WithProgram, context_settings=HELP_SETTINGS)
@trace_argument
@pass_option
@click.option(
    "--observe",
    multiple=True,
    metavar="WHAT",
    help="A result of the program: FILE, FILE:MEMBER, stdout or stdout:REGEX. May be repeated, "
    "and replaces the pipeline's.",
)
@click.option(
    "--budget",
    type=float,
    metavar="X",
    callback=_check_budget,
    help="Exit 1 if the end-to-end error is larger.",
)
@click.option("--offline", is_flag=True, help="Use the trace's operands; do not run the program.")
@click.option(
    "--backend",
    type=click.Choice(["cpu", "rocm", "cuda"], case_sensitive=False),
    help="Where an offline replay computes. [default: cpu]",
)
@kernel_option
@click.option("--quick", is_flag=True, help="Skip the floor, and the two runs that it takes.")
@max_size_option
@click.option("--all", "every_site", is_flag=True, help="List every site.")
@click.option(
    "--json", "json_path", type=PATH, metavar="FILE", help="Write JSON too; with -, only."
)
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="PLAN",
    help="Write the plan, tied to the trace's sites, for `replay apply`.",
)
@click.version_option(package_name="gemmtrace")
def replay(
    path: Path | None, every_site: bool, json_path: Path | None, output: Path | None, **options: Any
) -> None:
    """Measure what a pipeline of passes does to a program's result.

    The recorded command is run again, or the one after `--`. With no TRACE, it is the newest in
    ./traces. To run a program with a pipeline, see `replay apply --help`.
    """
    from passes.lower import lower
    from replay import request
    from replay.summary import summarise
    from tracer import files

    chosen = request.Options(**options)
    with ExitStack() as stack:
        trace = request.open_trace(
            stack, path, required=bool(output or chosen.offline or not chosen.program)
        )
        plan = request.load(chosen, trace)
        for each in filter(None, (json_path, output)):
            files.check_not_input(
                each, Path(chosen.pipeline), *([] if trace is None else [trace.path])
            )
            files.check_writable(each)
        report = request.measure(chosen, plan, trace)
        if json_path:
            files.write_json(json_path, report.to_json())
        if files.STDOUT not in (json_path, output):
            terminal.show(summarise(report, Path(chosen.pipeline).name, every_site))
        if output and trace is not None:
            files.write_text(output, lower(plan, trace).to_yaml(trace))
    if report.refusal:
        raise GemmtraceError(report.refusal)
    sys.exit(1 if report.failures or report.within_budget is False else 0)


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
def apply(pipeline: str, path: Path | None, kernel: str, program: tuple[str, ...]) -> None:
    """Run a program with its GEMMs rewritten as a pipeline or plan says."""
    from replay import request
    from replay.apply import apply
    from tracer import launch

    plan = request.load_for_apply(pipeline, path)
    launch.exit_like(apply(launch.current_command(program), plan, fused=kernel == "auto"))


_SUBCOMMANDS = {"apply": apply}


def main() -> None:
    """A first argument that names no subcommand belongs to `replay` itself."""
    first, *rest = sys.argv[1:] or ["--help"]
    if first in _SUBCOMMANDS:
        terminal.run_command(_SUBCOMMANDS[first], rest, f"replay {first}")
    if first.isalpha() and not Path(first).exists():
        terminal.say(f"error: {unknown('command', first, _SUBCOMMANDS)}, or the file of a trace")
        sys.exit(2)
    terminal.run_command(replay, [first, *rest], "replay")
