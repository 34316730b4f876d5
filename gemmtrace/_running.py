"""`record` and `apply`, which run a program once and keep what it does, and `job_env`."""

from typing import Literal

from gemmtrace._applied import applied
from gemmtrace._arguments import File, options_of
from gemmtrace._callables import Program, program_of
from gemmtrace._pipeline import Pipeline, source_of
from gemmtrace._trace import Trace, path_of
from replay.apply import main as applying
from replay.commands.apply import command as apply_command
from tracer.commands.run import command as run_command
from tracer.errors import GemmtraceError
from tracer.record import launch, recorder
from tracer.support.child import describe_status


def record(
    command: Program,
    output: File | None = None,
    *,
    capture: Literal["full", "outputs", "meta"] = "full",
    select: str | None = None,
    max_size: int | str | None = None,
    check: bool = True,
) -> Trace:
    """Runs a program and records its GEMMs into `output`, or a new file in ./traces.

    As `tracer run`. With `check`, a program that fails raises GemmtraceError; its trace is kept.
    A callable is called in this process, and then its own exception is raised.
    """
    given = options_of(
        run_command, output=output, capture=capture, select=select, max_size=max_size
    )
    program = program_of(command, required=True)
    recorded = recorder.record(program, **given, alone=True, runner=launch.run_as_child)
    if recorded.error:
        raise recorded.error
    if check and recorded.raised:
        recorded.raised.add_note(f"The calls until then are in {recorded.path}")
        raise recorded.raised
    if check and recorded.status:
        raise GemmtraceError(f"{_ending(program, recorded.status)}. Its trace is {recorded.path}")
    return Trace(recorded.path)


def apply(
    command: Program,
    pipeline: Pipeline | File,
    *,
    trace: Trace | File | None = None,
    kernel: str = "auto",
    arithmetic: str = "ieee",
    check: bool = True,
    strict: bool = False,
) -> int:
    """Runs a program with its GEMMs rewritten, and returns its status, negative for a signal.

    As `replay apply`, it says on stderr what was rewritten, and the program's files are not put
    back. With `check`, a program that fails raises GemmtraceError.
    """
    program = program_of(command, required=True)
    if callable(command):
        with applied(pipeline, trace=trace, kernel=kernel, arithmetic=arithmetic, strict=strict):
            command()
        return 0
    given = options_of(apply_command, kernel=kernel, arithmetic=arithmetic, strict=strict)
    options = applying.ApplyOptions(source_of(pipeline), path_of(trace), **given)
    status = applying.apply(options, program, launch.run_as_child)
    if check and status:
        cause = ", or the plan does not fit it" if strict and status == 1 else ""
        raise GemmtraceError(_ending(program, status) + cause)
    return status


def job_env(
    pipeline: Pipeline | File,
    *,
    trace: Trace | File | None = None,
    kernel: str = "auto",
    arithmetic: str = "ieee",
    env_folder: File | None = None,
) -> str:
    """Shell lines that apply a pipeline to the rest of a job script: `replay apply --print-env`.

    The files that they name are put in `env_folder`, or else in the user's state folder.
    """
    given = options_of(apply_command, kernel=kernel, arithmetic=arithmetic, env_folder=env_folder)
    folder = given.pop("env_folder")
    options = applying.ApplyOptions(source_of(pipeline), path_of(trace), **given)
    return applying.job_env(options, folder)


def _ending(program: tuple[str, ...], status: int) -> str:
    return f"{program[0]} {describe_status(status)}"
