"""`replay selftest`."""

import sys
from pathlib import Path

import click

from tracer.commands import HELP_SETTINGS, PATH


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
@click.option("--retry", is_flag=True, help="Give AMD's fused kernel a new trial, and keep that.")
@click.option(
    "--json", "json_path", type=PATH, metavar="FILE", help="Write JSON too; with -, only."
)
def command(
    backends: tuple[str, ...],
    names: tuple[str, ...],
    timeout: int,
    retry: bool,
    json_path: Path | None,
) -> None:
    """Verify tracing and rewriting on this machine's CPU and GPUs.

    The report names no user, host or folder. Exits 1 if a check fails.
    """
    from replay.cdna.choice import setting
    from replay.selftest import checks, privacy, report, system
    from tracer import files, terminal
    from tracer.abi import Backend
    from tracer.errors import GemmtraceError, unknown

    chosen = [Backend[name.upper()] for name in dict.fromkeys(backends or ("cpu", "rocm", "cuda"))]
    valid = [check.name for check in checks.CHECKS if set(check.backends) & set(chosen)]
    options = checks.Options([name.lower() for name in names], timeout, retry)
    for name in options.names:
        if name not in valid:
            raise GemmtraceError(unknown("check", name, valid))
    setting()
    if json_path:
        files.check_writable(json_path)
    show = terminal.show if json_path != files.STDOUT else lambda _lines: None
    about = {key: privacy.anonymous(value) for key, value in system.about().items()}
    show(report.heading(about))
    results: list[checks.Result] = []
    for backend in chosen:
        for index, result in enumerate(checks.run(backend, options, required=bool(backends))):
            show([*["", backend.name.lower()] * (index == 0), *report.lines(result)])
            results.append(result)
    show(["", *report.ending(results)])
    if json_path:
        files.write_json(json_path, report.document(about, results))
    sys.exit(1 if report.failures(results) else 0)
