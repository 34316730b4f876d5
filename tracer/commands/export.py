"""`tracer export` writes a trace's calls for other tools."""

from pathlib import Path

import click

from tracer import terminal
from tracer.commands import PATH, trace_argument


@click.command("export")
@trace_argument
@click.option("--select", metavar="SEL", help="Only these calls, as in 'source: mlp.py, k: 512..'.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["bench", "csv"], case_sensitive=False),
    help="[default: csv for a FILE that ends in .csv, else bench]",
)
@click.option(
    "--each", is_flag=True, help="A bench line for each call in order, not for each distinct one."
)
@click.option("-o", "--output", type=PATH, metavar="FILE", default="-", help="[default: stdout]")
def command(
    path: Path | None, select: str | None, form: str | None, each: bool, output: Path
) -> None:
    """Write a trace's calls as rocblas-bench commands or CSV."""
    from tracer import files
    from tracer.export import bench_lines, csv_text
    from tracer.extract import extract_caveats
    from tracer.logs.limits import log_caveats
    from tracer.selector import EVERY_CALL, parse_selector
    from tracer.trace import Trace, newest_trace

    selector = EVERY_CALL if select is None else parse_selector(select)
    with Trace(path or newest_trace()) as trace:
        files.check_not_input(output, trace.path)
        selected = selector.mask(trace)
        notes = [] if selected.any() else [f"no call of {trace.path} is selected"]
        if form == "csv" or (form is None and output.suffix.lower() == ".csv"):
            text = csv_text(trace, selected)
        else:
            lines, departures = bench_lines(trace, selected, each)
            text, notes = "".join(f"{line}\n" for line in lines), notes + departures
        files.write_text(output, text)
        terminal.say("\n".join(notes + log_caveats(trace.run) + extract_caveats(trace.run)))
