"""`tracer extract` cuts some calls into a small trace."""

from pathlib import Path

import click

from tracer import terminal
from tracer.commands import PATH, trace_argument
from tracer.errors import GemmtraceError


@click.command("extract")
@trace_argument
@click.option("--select", metavar="SEL", help="These calls, as in 'chain: 0'. [default: all]")
@click.option("--upstream", is_flag=True, help="And every call that feeds them.")
@click.option(
    "--anonymous", is_flag=True, help="Remove folders, user and host names, and the command line."
)
@click.option("--note", metavar="TEXT", default="", help="A remark to show with the extract.")
@click.option("-o", "--output", type=PATH, metavar="FILE", required=True, help="The new trace.")
def command(
    path: Path | None, select: str | None, upstream: bool, anonymous: bool, note: str, output: Path
) -> None:
    """Cut some calls into a small trace, to commit or to share."""
    from tracer import files
    from tracer.extract import extract
    from tracer.recorder import announce
    from tracer.selector import EVERY_CALL, parse_selector
    from tracer.trace import Trace, newest_trace

    if output == files.STDOUT:
        raise GemmtraceError("a trace cannot be written to stdout: give -o a file")
    selector = EVERY_CALL if select is None else parse_selector(select)
    with Trace(path or newest_trace()) as trace:
        selected = selector.mask(trace)
        extract(trace, selected, output, upstream=upstream, anonymous=anonymous, note=note)
        if upstream and not trace.probed.all():
            terminal.say(
                "calls that feed these through other code may be missing: `replay probe` on the "
                "whole trace finds them"
            )
    if output.is_file():
        announce(output)
    terminal.say(
        "it still has any operands' values, and the names of files, functions and labels"
        if anonymous
        else "any folders, host names and command line are still in it: --anonymous removes them"
    )
