"""A sweep as a table, as CSV and as JSON. Each says where its times come from."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from passes.plan import DOUBLE
from replay.costs.model import VENDOR_TF32
from replay.sweep.results import Block, Row, ShapeResult, SiteResult, Sweep
from tracer.support import terminal
from tracer.support.text import as_cell, counted

SITES_SHOWN = 5
_METRICS = ("rel_fro", "max_abs", "mean_rel")
_LEGEND = (
    "rel_fro: the norm of the error over the norm of the output (Frobenius).",
    "max_abs: the largest absolute error of an entry.",
    "mean_rel: the mean of the entries' relative errors, which entries near zero make large.",
    "A * marks a recipe that no other beats in both time and rel_fro.",
)


def summarise(sweep: Sweep, every_site: bool) -> Iterator[str]:
    sites = counted(len(sweep.sites), "site")
    yield f"Sample calls of {sites} were computed by each recipe, on {sweep.hardware}."
    yield f"A time is the total for all of a site's calls, {sweep.timing}" + (
        ", after a warm-up, by device events." if sweep.measured else ". NO GPU WAS TIMED."
    )
    is_double = any(x.call.a.dtype in DOUBLE for site in sweep.sites for x in site.shapes)
    truth = "the exact product" if is_double else "fp64"
    yield (
        f"An error is the worst of one call against {truth}. It is not that of the program's "
        "result."
    )
    shown = sweep.sites if every_site else sweep.sites[:SITES_SHOWN]
    for site in shown:
        run = sum(len(shape.case.samples) for shape in site.shapes)
        yield ""
        yield (
            f"{site.label}: {counted(site.total.calls, 'call')} of {site.shape}, "
            f"{run:,} run on {site.data} data"
        )
        yield from _table(site.total, sweep.measured)
    if len(sweep.sites) > 1:
        hidden = len(sweep.sites) - len(shown)
        yield ""
        yield f"All {len(sweep.sites):,} sites" + (
            f" (--all lists the other {hidden:,})" if hidden else ""
        )
        yield from _table(sweep.total, sweep.measured)
    yield from ("", *_LEGEND)
    if any(row.recipe == VENDOR_TF32 for row in sweep.total.rows):
        yield f"{VENDOR_TF32}: the vendor's GEMM with TF32 switched on, as by PyTorch's allow_tf32."
        if not sweep.measured:
            yield "  Its error is that of rounding to TF32, even if the target GPU has none."
    if sweep.notes:
        yield from ("", *(f"Note: {note}." for note in sweep.notes))


def _table(block: Block, measured: bool) -> list[str]:
    timed = ("time", "speed-up", "TFLOP/s", "GB/s")
    heads = ["", "recipe", *(f">{'' if measured else 'est. '}{x}" for x in timed)]
    heads += [*(f">{name}" for name in _METRICS), ""]
    return terminal.table(heads, (_cells(block, row) for row in block.rows))


def _cells(block: Block, row: Row) -> list[str]:
    def rate(value: float | None) -> str:
        return "-" if value is None else f"{value:,.0f}" if value >= 99.5 else f"{value:.3g}"

    speedup, remark = block.speedup(row), row.problem
    errors = ["-"] * len(_METRICS)
    if row.error and row.error.failed:
        errors, remark = ["FAILED", "-", "-"], remark or "NaN or Inf where fp64 has none"
    elif row.error:
        errors = [f"{getattr(row.error, name):.1e}" for name in _METRICS]
    if row.guarded and not remark:
        remark = f"guard: {terminal.percent(row.guarded)} of a call's entries were recomputed"
    return [
        "*" if row.pareto else "",
        row.recipe,
        "-" if row.seconds is None else terminal.seconds_text(row.seconds),
        "-" if speedup is None else f"{speedup:.2f}",
        rate(block.tflops(row)),
        rate(block.gbps(row)),
        *errors,
        remark,
    ]


def to_json(sweep: Sweep) -> dict[str, Any]:
    return {
        "hardware": sweep.hardware,
        "arithmetic": sweep.arithmetic,
        "measured": sweep.measured,
        "timing": sweep.timing,
        "sites": [_site(site) for site in sweep.sites],
        "total": _rows(sweep.total),
        "notes": sweep.notes,
    }


def to_csv(sweep: Sweep) -> str:
    """A line for each site, shape and recipe, with the time of one call: a table of costs."""
    lines = [
        {"site": site.site.id, "source": site.site.source}
        | _shape(shape)
        | _row(shape.one, row)
        | {"site_pareto": whole.pareto, "arithmetic": sweep.arithmetic}
        | {"timing": f"measured on {shape.outcome.hardware}" if sweep.measured else sweep.timing}
        for site in sweep.sites
        for shape in site.shapes
        for row, whole in zip(shape.one.rows, site.total.rows, strict=True)
    ]
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(lines[0])
    writer.writerows([_cell(value) for value in line.values()] for line in lines)
    return out.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return as_cell(value)
    return int(value) if isinstance(value, bool) else value


def _site(site: SiteResult) -> dict[str, Any]:
    return {
        "id": site.site.id,
        "source": site.site.source,
        "calls": site.total.calls,
        "data": site.data,
        "recipes": _rows(site.total),
        "shapes": [
            _shape(shape) | {"samples": list(shape.case.samples), "recipes": _rows(shape.one)}
            for shape in site.shapes
        ],
    }


def _shape(shape: ShapeResult) -> dict[str, Any]:
    call = shape.call
    return {name: getattr(call, name) for name in ("m", "n", "k", "batch")} | {
        "dtype": call.a.dtype.name.lower(),
        "calls": shape.case.calls,
        "data": shape.outcome.data,
    }


def _rows(block: Block) -> list[dict[str, Any]]:
    return [_row(block, row) for row in block.rows]


def _row(block: Block, row: Row) -> dict[str, Any]:
    return {
        "recipe": row.recipe,
        "seconds": row.seconds,
        "speedup": block.speedup(row),
        "tflops": block.tflops(row),
        "gbps": block.gbps(row),
        **(row.error.to_json() if row.error else dict.fromkeys(_METRICS)),
        "pareto": row.pareto,
        "guarded": row.guarded,
        "cpu_seconds": row.cpu_seconds,
        "problem": row.problem,
    }
