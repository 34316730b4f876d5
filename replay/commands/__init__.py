"""The commands of `replay`, one in each module as `command`, and the options that they share.

Each imports what it needs when it runs, so that `--help` is quick.
"""

import math

import click


class GpuChoice(click.Choice[str]):
    """Also takes other names for a choice, so that one name for a GPU serves every option."""

    def __init__(self, choices: list[str], **aliases: str) -> None:
        super().__init__(choices, case_sensitive=False)
        self._aliases = aliases

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return super().convert(self._aliases.get(value.lower(), value), param, ctx)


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
    type=GpuChoice(
        ["ieee", "hopper", "mi100", "mi200", "mi300"],
        h100="hopper",
        h200="hopper",
        mi250x="mi200",
        mi300x="mi300",
    ),
    default="ieee",
    show_default=True,
    help="On a CPU: emulate how this GPU's matrix unit adds and rounds. AMD's are models.",
)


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


def check_budget(
    _context: click.Context, _option: click.Parameter, value: float | None
) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter("it must be a positive number, such as 1e-5")
    return value
