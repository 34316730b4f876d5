"""The `tracer` command. Each subcommand imports what it needs, so that `--help` is quick."""

import re
import sys
from pathlib import Path

import click

from tracer import terminal

PROGRAM_SETTINGS = {"allow_interspersed_args": False}
HELP_SETTINGS = {"help_option_names": ["-h", "--help"]}
PATH = click.Path(path_type=Path, readable=False, allow_dash=True)
_SITES_SHOWN = 20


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
    help="Values that each process may store in a run; past it, calls are kept as metadata. "
    "[default: 4GiB, or a third of the free disk]",
)


@click.group(context_settings=HELP_SETTINGS)
@click.version_option(package_name="gemmtrace")
def tracer() -> None:
    """Record the GEMMs of an unmodified program, and look at them.

    Where a command takes a TRACE and none is named, it is the newest in ./traces.
    """


@tracer.command(context_settings=PROGRAM_SETTINGS, options_metavar="[OPTIONS] [--]")
@click.option(
    "-o", "--output", type=PATH, metavar="TRACE", help="[default: a new file in ./traces]"
)
@click.option(
    "--capture",
    type=click.Choice(["full", "outputs", "meta"], case_sensitive=False),
    default="full",
    show_default=True,
    help="Which values to store: all operands, only outputs, or none.",
)
@max_size_option
@click.argument("program", nargs=-1, required=True, metavar="PROGRAM [ARGS]...")
def run(output: Path | None, capture: str, max_size: int | None, program: tuple[str, ...]) -> None:
    """Run a program and record its GEMMs."""
    from tracer import launch
    from tracer.abi import Capture
    from tracer.errors import GemmtraceError
    from tracer.recorder import recording
    from tracer.show import caveats
    from tracer.text import counted
    from tracer.trace import Trace

    with recording(launch.current_command(program), Capture[capture.upper()], output) as job:
        status = job.run(max_size)
        try:
            if problem := job.save():
                terminal.say(f"{problem}. Replay will need the command after `--`")
            with Trace(job.path) as trace:
                what = f"{counted(len(trace), 'GEMM call')} at {counted(len(trace.sites), 'site')}"
                terminal.say(f"{what} in {job.path} ({terminal.size(job.path.stat().st_size)})")
                terminal.say("\n".join(caveats(trace)))
        except GemmtraceError as error:  # the status stays the program's own
            terminal.say(f"error: {error}")
    launch.exit_like(status)


@tracer.command()
@click.argument("path", type=PATH, required=False, metavar="[TRACE]")
@click.option("--select", metavar="SEL", help="Only these calls, as in 'source: mlp.py, k: 512..'.")
@click.option("--all", "every_site", is_flag=True, help=f"Every site, not the top {_SITES_SHOWN}.")
@click.option(
    "--json", "json_path", type=PATH, metavar="FILE", help="Write JSON too; with -, only."
)
def show(path: Path | None, select: str | None, every_site: bool, json_path: Path | None) -> None:
    """Print a trace's sites, shapes, call counts and times."""
    from tracer import files
    from tracer.selector import EVERY_CALL, parse_selector
    from tracer.show import describe, to_json
    from tracer.trace import Trace, newest_trace

    selector = EVERY_CALL if select is None else parse_selector(select)
    with Trace(path or newest_trace()) as trace:
        selected = selector.mask(trace)
        if json_path:
            files.check_not_input(json_path, trace.path)
            files.write_json(json_path, to_json(trace, selected))
        if json_path != files.STDOUT:
            terminal.show(describe(trace, selected, None if every_site else _SITES_SHOWN))


@tracer.command()
@click.argument("path", type=PATH, required=False, metavar="[TRACE]")
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="FILE",
    default="graph.html",
    show_default=True,
    help="Its suffix is the format: .html, .svg, .dot, .graphml or .json.",
)
def graph(path: Path | None, output: Path) -> None:
    """Draw or export which GEMM feeds which."""
    from tracer.graph import summary, write_graph
    from tracer.trace import Trace, newest_trace

    with Trace(path or newest_trace()) as trace:
        write_graph(trace, output)
        terminal.show(f"{output}: {summary(trace)}".splitlines())


def main() -> None:
    terminal.run_command(tracer, sys.argv[1:], "tracer")
