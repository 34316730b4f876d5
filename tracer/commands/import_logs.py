"""`tracer import` makes a trace of rocBLAS's logs."""

from pathlib import Path

import click

from tracer import terminal
from tracer.commands import PATH


@click.command("import")
@click.argument("logs", type=PATH, nargs=-1, required=True, metavar="LOG...")
@click.option(
    "-o", "--output", type=PATH, metavar="TRACE", help="[default: a new file in ./traces]"
)
def command(logs: tuple[Path, ...], output: Path | None) -> None:
    """Make a metadata trace of ROCBLAS_LAYER logs.

    The logs are those of one run, of any layers, and may hold other output. A LOG of - is stdin.
    """
    from tracer.errors import GemmtraceError
    from tracer.files import STDOUT
    from tracer.logs.importer import import_logs
    from tracer.recorder import new_trace_path
    from tracer.show import caveats
    from tracer.text import counted
    from tracer.trace import Trace

    if output and (output == STDOUT or (output.exists() and not output.is_file())):
        raise GemmtraceError(f"cannot write {output}: a trace must be a regular file")
    output = output or new_trace_path(logs[0].name.strip("-") or "stdin")
    terminal.say("\n".join(import_logs(logs, output)))
    with Trace(output) as trace:
        calls, edges = counted(len(trace), "GEMM call"), counted(len(trace.edges), "address edge")
        notes = (f"Note: {note}." for note in caveats(trace))
        terminal.show([f"{output}: {calls}, {edges}", *notes])
