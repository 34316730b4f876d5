"""The commands of `replay`, one in each module as `command`, and the options that they share.

A command here is only options and printing. Its work is one function, in the `main.py` of its
folder, which the Python API calls too. That is imported only when the command runs, so that
`--help` is quick.
"""

import math
from collections.abc import Callable
from typing import Any

import click

from replay.gpus.table import DEFAULT_TARGET, EMULATIONS, HERE, TARGETS
from tracer.commands import PATH, json_option, max_size_option
from tracer.errors import GemmtraceError

MAX_RUNS = 10_000
INTERRUPTED = 130
"""The exit status after Ctrl-C."""


class GpuChoice(click.Choice[str]):
    """Also takes other names for a choice, so that one name for a GPU serves every option."""

    def __init__(self, aliases: dict[str, str]) -> None:
        super().__init__(list(dict.fromkeys(aliases.values())), case_sensitive=False)
        self._aliases = aliases

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return super().convert(self._aliases.get(value.lower(), value), param, ctx)


class WithProgram(click.Command):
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


def positive(wording: str) -> Callable[[click.Context, click.Parameter, Any], float | None]:
    """An option's callback that refuses NaN and Inf too. `wording` ends its message."""

    def check(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
        if value is not None and not 0 < value < math.inf:
            raise click.BadParameter(f"it must be a positive number{wording}")
        return value

    return check


check_budget = positive(", such as 1e-5")
check_timeout = positive(" of seconds")

pass_option = click.option(
    "--pass",
    "pipeline",
    required=True,
    metavar="FILE",
    help="A pipeline or plan: a file, or a stock one such as refine.yaml or fp16.yaml.",
)
kernel_option = click.option(
    "--kernel",
    type=click.Choice(["auto", "library"], case_sensitive=False),
    default="auto",
    show_default=True,
    help="On a GPU: our fused kernel where there is one, or always the vendor's fp16 GEMM.",
)
arithmetic_option = click.option(
    "--arithmetic",
    type=GpuChoice({"ieee": "ieee"} | EMULATIONS),
    default="ieee",
    show_default=True,
    help="On a CPU: emulate how this GPU's matrix unit adds and rounds. AMD's are models.",
)
target_option = click.option(
    "--target",
    type=GpuChoice(TARGETS | {HERE: HERE}),
    help="The GPU whose times are estimated, when the work runs on a CPU; `here` is this "
    "machine's. "
    f"[default: that of --arithmetic, else {DEFAULT_TARGET}]",
)
costs_option = click.option(
    "--costs",
    "costs_path",
    type=PATH,
    metavar="CSV",
    help="Estimate times from this table, such as a sweep's from your GPU, and not for --target.",
)
price_on_option = click.option(
    "--price-on",
    type=PATH,
    metavar="TRACE",
    help="Take shapes and counts for the times from this trace of a larger run, matched by site.",
)
all_option = click.option("--all", "every_row", is_flag=True, help="List every site.")
scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run on the workers of this Dask scheduler. [default: here, one after another]",
)


def _read_requirements(
    _: click.Context, __: click.Parameter, given: tuple[tuple[str, str], ...]
) -> tuple[object, ...]:
    if not given:
        return ()
    from passes.require import parse_require

    try:
        return tuple(parse_require(what, rule) for what, rule in given)
    except GemmtraceError as error:
        raise click.BadParameter(str(error)) from None


def _check_commands(_: click.Context, __: click.Parameter, given: Any) -> Any:
    """An empty command would accept every run."""
    texts = [given] if isinstance(given, str) else given or []
    if any(not text.strip() or "\0" in text for text in texts):
        raise click.BadParameter("the command is empty, or has a NUL character")
    return given


strict_option = click.option(
    "--strict",
    is_flag=True,
    help="Fail if a rule meets no call, nothing is rewritten, or the plan adds over 10% to the "
    "GEMM work.",
)
_REQUIREMENT_OPTIONS = (
    click.option(
        "--require",
        nargs=2,
        multiple=True,
        metavar="WHAT RULE",
        callback=_read_requirements,
        help="Give a result its own rule: abs=1e-6, rel=1e-4, equal, max=native+1 or min=0.9. "
        "May be repeated.",
    ),
    click.option(
        "--check",
        metavar="CMD",
        callback=_check_commands,
        help="A shell command that judges each run, by its files or by its stdout as input. "
        "Status 0 accepts.",
    ),
    click.option(
        "--also",
        multiple=True,
        metavar="CMD",
        callback=_check_commands,
        help="A shell command that runs the program on other inputs, where the plan must pass too. "
        "May be repeated.",
    ),
    strict_option,
)


def requirement_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options that `ExperimentOptions` names `require`, `check`, `also` and `strict`."""
    for option in reversed(_REQUIREMENT_OPTIONS):
        function = option(function)
    return function


_SEARCH_OPTIONS = (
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
        help="Run the program, and each --also command, at most this often, native runs included.",
    ),
    click.option(
        "--timeout",
        type=float,
        metavar="SECONDS",
        callback=check_timeout,
        help="A run that takes longer has failed. [default: over 10 times the native run's time]",
    ),
    click.option("--fresh", is_flag=True, help="Forget the trials cached for this program."),
    arithmetic_option,
    kernel_option,
    scheduler_option,
    max_size_option,
    click.option("--all", "every_row", is_flag=True, help="List every row."),
    json_option,
)


def search_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options that `blame` and `tune` share."""
    for option in reversed((*_REQUIREMENT_OPTIONS, *_SEARCH_OPTIONS)):
        function = option(function)
    return function
