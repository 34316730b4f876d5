"""Offline replay: recomputes a trace's calls from their recorded operands, along `exact` edges."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from passes.plan import Plan
from passes.recipe import FLOOR, Recipe
from replay import measure
from replay.abi import Reason
from replay.executor import Executor, Product
from replay.report import CallResult, Report
from tracer.abi import Backend, DType, Epilogue, State
from tracer.chains import sinks
from tracer.edges import carry
from tracer.errors import GemmtraceError
from tracer.metrics import FAILED, ZERO, Metrics, compare, worst
from tracer.model import Call, Operand
from tracer.progress import track
from tracer.schema import Array, Evidence, Input, element_type
from tracer.show import caveats
from tracer.text import counted
from tracer.trace import Trace, as_matrix

_STATES = {
    State.INVALID: Reason.INVALID,
    State.FAILED: Reason.INVALID,
    State.CAPTURED: Reason.CAPTURING,
    State.OPAQUE: Reason.FORM,
}


@dataclass(frozen=True)
class _Step:
    call: Call
    inputs: dict[str, Array]
    product: Product | None
    """None where the recorded output stands: a native call whose inputs are unchanged."""


def replay_offline(
    trace: Trace,
    plan: Plan,
    *,
    backend: Backend = Backend.CPU,
    quick: bool = False,
    fused: bool = True,
) -> Report:
    if trace.run.capture != "full":
        raise GemmtraceError(
            f"{trace.path} was recorded with --capture {trace.run.capture}, and offline replay "
            "needs a full trace. Record it again, or give the command after `--` for a live replay"
        )
    chosen = [plan.rules[rule] if rule >= 0 else None for rule in plan.rule_indices(trace).tolist()]
    reasons = [
        Reason.NOT_SELECTED if not rule else _obstacle(call) if rule.recipe else Reason.KEPT
        for call, rule in zip(trace, chosen, strict=True)
    ]
    recipes = [
        rule.recipe if rule and reason == Reason.REWRITTEN else None
        for rule, reason in zip(chosen, reasons, strict=True)
    ]
    ends = sinks(trace).tolist()
    with Executor([FLOOR, *filter(None, recipes)], backend, fused) as executor:
        report = Report("offline", "sinks", executor.description, [], notes=caveats(trace))
        errors = measure.LocalErrors()
        for step in _propagate(trace, executor, recipes):
            call = step.call
            result = _call_result(trace, executor, errors, step, recipes[call.id], reasons[call.id])
            report.calls.append(result)
            if step.product and result.total and result.total.failed and not report.failures:
                report.failures.append(
                    measure.non_finite_failure(call, step.product.output, trace.matrix(call.d))
                )
        totals = [report.calls[call_id].total for call_id in ends]
        if None not in totals and not trace.run.lost_calls:
            report.end_to_end = worst(filter(None, totals))
            report.floor = None if quick else _floor(trace, executor, set(ends))
    if report.failures:
        report.end_to_end = FAILED
    report.cuts = _cuts(trace, report.calls, ends)
    report.notes += _notes(trace, report, backend)
    return report


def _obstacle(call: Call) -> Reason:
    """What the executor would say of the call, as far as the trace shows it."""
    if call.state in _STATES:
        return _STATES[call.state]
    if not _is_fp32(call):
        return Reason.NOT_FP32
    if call.epilogue == Epilogue.OTHER:
        return Reason.FORM
    if measure.is_empty(call):
        return Reason.REWRITTEN
    if call.d.members != call.batch:
        return Reason.OVERLAP
    return Reason.REWRITTEN if measure.has_values(call) else Reason.NO_VALUES


def _is_fp32(call: Call) -> bool:
    return all(
        x.dtype == DType.FP32 for x in (call.a, call.b, call.c, call.d, *call.inputs.values())
    )


def _propagate(
    trace: Trace, executor: Executor, recipes: Sequence[Recipe | None]
) -> Iterator[_Step]:
    """Runs each call on what its producers now give. An output is freed at its last use."""
    exact = trace.edges[trace.edges["evidence"] == Evidence.EXACT]
    incoming: dict[int, list[np.void]] = defaultdict(list)
    last_use: dict[int, int] = {}
    for edge in np.sort(exact, order=["target", "source"]):
        incoming[int(edge["target"])].append(edge)
        last_use[int(edge["source"])] = int(edge["target"])
    outputs: dict[int, Array] = {}
    for call, recipe in track(zip(trace, recipes, strict=True), len(trace), "replaying"):
        edges = [edge for edge in incoming.pop(call.id, ()) if int(edge["source"]) in outputs]
        inputs, product = {}, None
        if (recipe or edges) and measure.has_values(call):
            stored = {name: trace.stored(operand) for name, operand in call.inputs.items()}
            for edge in edges:
                if (name := Input(edge["operand"]).name) in stored:
                    carry(trace, edge, outputs[int(edge["source"])], stored[name])
            inputs = {name: as_matrix(call.inputs[name], values) for name, values in stored.items()}
            product = _compute(executor, call, recipe, inputs)
            if call.id in last_use:
                output = product.output
                outputs[call.id] = np.ascontiguousarray(output if call.d.by_rows else output.mT)
        for source in {int(edge["source"]) for edge in edges}:
            if last_use[source] == call.id:
                del outputs[source]
        yield _Step(call, inputs, product)


def _compute(
    executor: Executor, call: Call, recipe: Recipe | None, inputs: dict[str, Array]
) -> Product:
    if not _is_fp32(call):  # NumPy stands in for the native call
        with np.errstate(all="ignore"):
            output = measure.gemm(call, inputs).astype(element_type(call.d.dtype))
        return Product(output, Reason.KEPT, 0, -1)
    k = call.k if "A" in inputs else 0
    a = inputs.get("A", np.empty((1, call.m, k), np.float32))
    b = inputs.get("B", np.empty((1, k, call.n), np.float32))
    c = _blank(call.d)
    if "C" in inputs:
        c[...] = inputs["C"]
    product = executor.multiply(recipe, a, b, c, call.alpha.real, call.beta.real)
    guarded = min(product.guarded, measure.entries(call))
    return replace(product, output=measure.finish(call, product.output, inputs), guarded=guarded)


def _blank(operand: Operand) -> Array:
    return as_matrix(operand, np.zeros((operand.members, operand.lines, operand.run), np.float32))


def _call_result(
    trace: Trace,
    executor: Executor,
    errors: measure.LocalErrors,
    step: _Step,
    recipe: Recipe | None,
    reason: Reason,
) -> CallResult:
    call, product = step.call, step.product
    native = errors.of(trace, call)
    if not product:
        return CallResult(call.id, call.site, recipe, reason, native, native, native and ZERO)
    if recipe and product.reason != Reason.REWRITTEN:
        recipe, reason = None, product.reason
    return CallResult(
        id=call.id,
        site=call.site,
        recipe=recipe,
        reason=reason,
        local=compare(product.output, measure.gemm(call, step.inputs)),
        native=native,
        total=compare(product.output, trace.matrix(call.d)),
        entries=measure.entries(call) if recipe and recipe.guard and call.a.used else 0,
        guarded=product.guarded,
        # The recorded time is another machine's, perhaps.
        native_ns=_compute(executor, call, None, step.inputs).duration_ns if recipe else None,
        duration_ns=product.duration_ns if recipe else None,
    )


def _floor(trace: Trace, executor: Executor, ends: set[int]) -> Metrics:
    recipes = [FLOOR if _obstacle(call) == Reason.REWRITTEN else None for call in trace]
    return worst(
        compare(step.product.output, trace.matrix(step.call.d))
        for step in _propagate(trace, executor, recipes)
        if step.product and step.call.id in ends
    )


def _cuts(trace: Trace, calls: list[CallResult], ends: list[int]) -> list[int]:
    """The changed outputs that may reach a later call by a way that the trace does not show."""
    last = np.flatnonzero(trace.calls["d_used"]).max(initial=0)
    hinted = trace.edges["source"][trace.edges["evidence"] != Evidence.EXACT]
    return [i for i in sorted({*ends, *hinted.tolist()}) if i < last and calls[i].total != ZERO]


def _notes(trace: Trace, report: Report, backend: Backend) -> Iterator[str]:
    if report.cuts:
        first = trace.call(report.cuts[0])
        yield (
            f"the chain is cut after call {first.id} ({first.site.source})"
            + (f" and {counted(len(report.cuts) - 1, 'other')}" if report.cuts[1:] else "")
            + ": error that flows on through other code is not carried, so the program's own may "
            "be far larger. A live replay measures it"
        )
    if others := set(map(Backend, np.unique(trace.calls["backend"]))) - {backend}:
        name = min(others).name.lower()
        yield (
            f"calls recorded on {name} were recomputed with the arithmetic of {report.hardware}, "
            f"whose rounding differs. --backend {name} uses their own"
        )
