"""Prints the measurements, and judges them by the targets."""

import math
import statistics
from collections.abc import Iterable, Iterator
from typing import Any

from benchmarks.suite import host, shares
from benchmarks.suite.catalog import PROGRAMS
from benchmarks.suite.shapes import LARGE
from tracer.support.terminal import table

Modes = dict[str, dict[str, Any]]
Row = tuple[str, str, str, str]

MEAN, WORST, PORTABLE, ADDED_MICROSECONDS = 1.9, 0.98, 2.4, 1
SHAPES = {
    "Gram 512 × 512 × 2^20": 3.0,
    "Gram 256 × 256 × 131072": 2.0,
    "16384 × 384 × 384": 2.5,
    "131072 × 256 × 256": 2.0,
    "512": 1.2,
    "768": 1.9,
    "1024": 2.7,
}
LEVEL = 0.02
"""Means that differ by less than this share are level: they vary as much between runs."""
SAME_ACCURACY = 1.5
"""An error of at most this many times TF32's counts as TF32's accuracy."""


def figure(modes: Modes, mode: str, key: str) -> float:
    """NaN if it was not measured, so that no mean or verdict can leave it out unnoticed."""
    value = modes.get(mode, {}).get(key)
    return math.nan if value is None else value


def speed_up(modes: Modes, mode: str) -> float:
    return figure(modes, "native", "seconds") / figure(modes, mode, "seconds")


def speed_ups(programs: dict[str, Modes], mode: str, names: Iterable[str]) -> dict[str, float]:
    return {name: speed_up(programs.get(name, {}), mode) for name in names}


def mean(programs: dict[str, Modes], mode: str, names: Iterable[str] = PROGRAMS) -> float:
    return math.exp(statistics.fmean(map(math.log, speed_ups(programs, mode, names).values())))


def shown(value: float, form: str = ".2f") -> str:
    return "" if math.isnan(value) else format(value, form)


def judged(work: str, target: str, text: str, value: float, least: float) -> Row:
    if math.isnan(value + least):
        return work, target, "", "not measured"
    return work, target, text, "met" if value >= least else "missed"


def suite_rows(programs: dict[str, Modes]) -> Iterator[Row]:
    def worst(mode: str) -> tuple[float, str]:
        gains = speed_ups(programs, mode, PROGRAMS)
        name = min(gains, key=lambda name: -math.inf if math.isnan(gains[name]) else gains[name])
        return gains[name], f"{gains[name]:.3f} ({name})"

    ours, tf32 = mean(programs, "ours"), mean(programs, "tf32")
    yield judged("The suite's geometric mean", f"{MEAN}", f"{ours:.2f}", ours, MEAN)
    row = judged("  beside TF32's", shown(tf32), f"{ours:.2f}", ours, tf32)
    yield (*row[:3], "level") if abs(ours / tf32 - 1) < LEVEL else row
    (gain, text), (tf32, theirs) = worst("ours"), worst("tf32")
    text += "" if math.isnan(tf32) else f"; TF32 {theirs}"
    yield judged("The suite's worst program", f"{WORST}", text, gain, WORST)


def one_product_rows(programs: dict[str, Modes]) -> Iterator[Row]:
    names = [name for name, program in PROGRAMS.items() if program.has("one-product")]
    ours, tf32 = (mean(programs, mode, names) for mode in ("one-product", "tf32"))
    work = f"refine(0,0,0), on {len(names)} programs"
    yield judged(work, f"TF32's {shown(tf32)}", f"{ours:.2f}", ours, tf32)
    # Where TF32 does not act, its error is fp32's, and says nothing of TF32's accuracy.
    ratios = {
        name: figure(modes, "one-product", "error") / figure(modes, "tf32", "error")
        for name in names
        if figure(modes := programs.get(name, {}), "tf32", "error")
        != figure(modes, "native", "error")
    }
    name = max(ratios, key=ratios.__getitem__, default="")
    ratio = math.nan if math.isnan(sum(ratios.values())) else ratios.get(name, math.nan)
    work, target = "  its worst error over TF32's, where that acts", f"at most {SAME_ACCURACY}"
    yield judged(work, target, f"{ratio:.2f} ({name})", -ratio, -SAME_ACCURACY)


def shape_rows(shapes: dict[str, Modes], mode: str, targets: dict[str, float]) -> Iterator[Row]:
    for name, target in targets.items():
        gain = speed_up(shapes.get(name, {}), mode)
        work = f"Square of {name}" if name.isdigit() else name
        work += ", portable path" if mode == "portable" else ""
        yield judged(work, f"{target}", f"{gain:.2f}", gain, target)


def added_row(work: str, pairs: host.Pairs | None, most: float) -> Row:
    """Judges the microseconds that the second of each pair takes longer than the first."""
    target = f"at most +{most} µs"
    if not pairs:
        return work, target, "", "not measured"
    added, spread = host.added(pairs)
    verdict = "met" if added + spread <= most else "unclear"
    verdict = "missed" if added - spread > most else verdict
    return work, target, f"{added:+.2f} ± {spread:.2f} µs ({len(pairs)} pairs)", verdict


def target_lines(found: dict[str, Any]) -> list[str]:
    programs, shapes = found.get("programs", {}), found.get("shapes", {})
    rows = [
        *suite_rows(programs),
        *shape_rows(shapes, "ours", SHAPES),
        *(
            added_row(
                f"Square of {n}, beside release 0.1.0", (found.get("release") or {}).get(n), 0
            )
            for n in LARGE
        ),
        *(
            added_row(
                f"A call left native, from {caller}",
                found.get(part, {}).get(str(host.LEFT_NATIVE)),
                ADDED_MICROSECONDS,
            )
            for caller, part in (("C", "host-c"), ("PyTorch", "host-pytorch"))
        ),
        *one_product_rows(programs),
        *shape_rows(shapes, "portable", dict.fromkeys(LARGE, PORTABLE)),
    ]
    return table(("speed over native", "target", "measured", "verdict"), rows)


def speed_lines(what: str, results: dict[str, Modes], last: str) -> list[str]:
    others = ("tf32", "ours", last)
    rows = [
        (
            name,
            shown(1e3 * figure(modes, "native", "seconds"), ".4g"),
            *(shown(speed_up(modes, mode)) for mode in others),
            *(shown(figure(modes, mode, "error"), ".1e") for mode in ("native", *others)),
        )
        for name, modes in results.items()
    ]
    heads = [f">{mode}" for mode in others]
    return table((what, ">native ms", *heads, ">error: native", *heads), rows)


def share_lines(programs: dict[str, Modes], mode: str) -> list[str]:
    kinds = ("products", "splitting", "native BLAS", *shares.UNSEEN, "idle")
    rows = [
        (name, *(f"{each[kind]:.0%}" for kind in kinds), f"{shares.unseen(each):.0%}")
        for name, modes in programs.items()
        if (each := modes.get(mode, {}).get("shares"))
    ]
    heads = (f"time of {mode}", *(f">{kind}" for kind in kinds), ">in no BLAS call")
    return table(heads, rows) if rows else []


def host_lines(found: dict[str, Any]) -> list[str]:
    rows = [
        (
            *(part, n, *(f"{statistics.mean(each):.2f}" for each in zip(*pairs, strict=True))),
            "{:+.2f} ± {:.2f}".format(*host.added(pairs)),
        )
        for part in ("host-c", "host-pytorch")
        for n, pairs in found.get(part, {}).items()
    ]
    return table(("host µs a call", "n", ">native", ">ours", ">added"), rows) if rows else []


def failures(found: dict[str, Any]) -> dict[str, str]:
    return found.get("failures", {}) | {
        f"{name} ({mode})": result["failure"]
        for name, modes in found.get("programs", {}).items()
        for mode, result in modes.items()
        if "failure" in result
    }


def text(found: dict[str, Any]) -> str:
    programs, shapes = found.get("programs", {}), found.get("shapes", {})
    blocks = [
        [f"{what} failed: {why[-300:]}" for what, why in failures(found).items()],
        speed_lines("program", programs, "one-product") if programs else [],
        *(share_lines(programs, mode) for mode in ("native", "tf32", "ours", "one-product")),
        speed_lines("shape", shapes, "portable") if shapes else [],
        host_lines(found),
        [f"On {found['hardware']}:", *target_lines(found)],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)
