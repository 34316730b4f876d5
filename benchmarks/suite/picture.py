"""Draws the README's picture: whole programs and squares, beside TF32."""

import io
import statistics
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.suite.catalog import PROGRAMS
from benchmarks.suite.report import Modes, figure, mean, speed_up
from benchmarks.suite.shapes import SQUARES

PAPER, INK, OURS, TF32 = "#ffffff", "#1f2328", "#0969da", "#bc6c00"
DARK = {PAPER: "#0d1117", INK: "#e6edf3", OURS: "#58a6ff", TF32: "#d29922"}
COLOURS = {"ours": OURS, "tf32": TF32}
STYLE = {
    **{"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10.5},
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "grid.color"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), INK),
    **{"axes.spines.top": False, "axes.spines.right": False, "axes.titlesize": 11.5},
}


def label(programs: dict[str, Modes], mode: str) -> str:
    ratios = [figure(m, mode, "error") / figure(m, "native", "error") for m in programs.values()]
    middle, most = (
        f"{x:,.0f}" if x >= 10 else f"{x:.1f}" for x in (statistics.median(ratios), max(ratios))
    )
    name = {"ours": "gemmtrace", "tf32": "TF32"}[mode]
    return f"{name}: {middle} times the native error in the median program, {most} in the worst"


def draw_programs(axes: Axes, programs: dict[str, Modes]) -> None:
    names = sorted(programs, key=lambda name: -speed_up(programs[name], "ours"))
    places = [-0.5, *range(1, len(names) + 1)]
    for (mode, colour), shift in zip(COLOURS.items(), (-0.21, 0.21), strict=True):
        gains = [mean(programs, mode, names), *(speed_up(programs[name], mode) for name in names)]
        ys = [place + shift for place in places]
        bars = axes.barh(ys, gains, 0.4, color=colour, label=label(programs, mode))
        texts = [f"{gains[0]:.2f}", *(f"{gain:.1f}" for gain in gains[1:])]
        axes.bar_label(bars, texts, padding=3, color=colour, fontsize=8.5)
    axes.set_yticks(places, ["Geometric mean", *(PROGRAMS[name].title for name in names)])
    axes.get_yticklabels()[0].set_fontweight("bold")
    axes.tick_params(axis="y", length=0)
    axes.axvline(1, color=INK, linestyle="--", linewidth=0.8)
    axes.margins(x=0.1)
    axes.set(ylim=(len(names) + 0.7, -1.2), xlabel="speed over native fp32 or fp64")
    axes.set_title(f"{len(names)} PyTorch programs", loc="left")


def draw_squares(axes: Axes, shapes: dict[str, Modes]) -> None:
    sizes = [int(name) for name in SQUARES]
    place = {"textcoords": "offset points", "ha": "right"}
    for mode, colour in COLOURS.items():
        gains = [speed_up(shapes[name], mode) for name in SQUARES]
        axes.plot(sizes, gains, "o-", color=colour, markersize=4)
        text = f"{gains[-1]:.1f}, error {figure(shapes[str(sizes[-1])], mode, 'error'):.1e}"
        axes.annotate(text, (sizes[-1], max(gains)), (4, 7), color=colour, **place)
    axes.axhline(1, color=INK, linestyle="--", linewidth=0.8)
    text = f"sgemm, error {figure(shapes[str(sizes[-1])], 'native', 'error'):.1e}"
    axes.annotate(text, (sizes[-1], 1), (4, -18), **place)
    axes.set_xscale("log", base=2)
    axes.set_xticks(ticks := [n for n in sizes if n.bit_count() == 1], map(str, ticks))
    axes.margins(y=0.1)
    axes.set(xlabel="n", ylabel="speed over sgemm", ylim=(0, None))
    axes.grid(axis="y", alpha=0.15)
    axes.set_title("Square fp32 products, the best case", loc="left")


def draw(found: dict[str, Any], path: Path) -> None:
    """The picture has its own background, and takes dark colours where the reader prefers them."""
    with rc_context(STYLE):
        picture = Figure(figsize=(9.6, 6.6), layout="constrained", facecolor=PAPER)
        left, right = picture.subplots(1, 2, width_ratios=(5, 4))
        draw_programs(left, found["programs"])
        draw_squares(right, found["shapes"])
        title = f"Unmodified programs on an {found['hardware']}"
        picture.legend(loc="outside upper left", frameon=False, title=title, alignment="left")
        picture.savefig(
            svg := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None}
        )
    rules = "".join(
        f'[style*="{part}: {light}"]{{{part}:{dark}!important}}'
        for light, dark in DARK.items()
        for part in ("fill", "stroke")
    )
    style = f"@media (prefers-color-scheme: dark){{{rules}}}</style>"
    path.write_text(svg.getvalue().replace("</style>", style, 1))
