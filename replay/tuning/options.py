"""The options that `replay blame` and `replay tune` share. Light to import."""

import math
from collections.abc import Callable
from typing import Any

import click

from replay.commands import arithmetic_option, kernel_option
from replay.sweep_options import scheduler_option
from tracer.commands import PATH, max_size_option

MAX_RUNS = 10_000


def _check_timeout(
    _context: click.Context, _option: click.Parameter, value: float | None
) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter("it must be a positive number of seconds")
    return value


_OPTIONS = (
    click.option(
        "--observe",
        multiple=True,
        metavar="WHAT",
        help="A result of the program: FILE, FILE:MEMBER, stdout or stdout:REGEX. May be repeated.",
    ),
    click.option(
        "--max-runs",
        type=click.IntRange(5, MAX_RUNS),
        default=25,
        show_default=True,
        metavar="N",
        help="Run the program at most this often, native runs included.",
    ),
    click.option(
        "--timeout",
        type=float,
        metavar="SECONDS",
        callback=_check_timeout,
        help="A run that takes longer has failed. [default: over 10 times the native run's time]",
    ),
    click.option("--fresh", is_flag=True, help="Forget the trials cached for this program."),
    arithmetic_option,
    kernel_option,
    scheduler_option,
    max_size_option,
    click.option("--all", "every_row", is_flag=True, help="List every row."),
    click.option(
        "--json", "json_path", type=PATH, metavar="FILE", help="Write JSON too; with -, only."
    ),
)


def search_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function
