"""`tracer doctor` checks the installation, or names a program's blind spots."""

import click

from tracer import terminal
from tracer.commands import PROGRAM_SETTINGS


@click.command("doctor", context_settings=PROGRAM_SETTINGS, options_metavar="[--]")
@click.argument("program", nargs=-1, metavar="[PROGRAM [ARGS]...]")
def command(program: tuple[str, ...]) -> None:
    """Check this installation, or say what a trace of PROGRAM would miss.

    The program's files are read. It is never run.
    """
    from tracer import doctor, launch
    from tracer.errors import GemmtraceError

    if program:
        try:
            terminal.show(doctor.check_program(launch.current_command(program)))
        except launch.LaunchError as error:  # here it is bad input, and not a shell's status
            raise GemmtraceError(str(error)) from error
        return
    lines, failed = doctor.check_machine()
    terminal.show(lines)
    if failed:
        raise GemmtraceError(f"these checks failed: {', '.join(failed)}")
