"""Offline replay: recomputes a trace's calls from their recorded operands, along `exact` edges."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from passes.plan import DOUBLE, SINGLE, Plan, Rule, floor_plan
from passes.recipe import FLOOR, Recipe
from replay.accuracy import call_errors
from replay.accuracy.floor import Floor
from replay.accuracy.outcome import Outcome, Parts, sink_name, worst_by_name
from replay.executor.abi import Reason
from replay.executor.emulation import IEEE
from replay.executor.executor import Executor, Product
from replay.executor.form import Form
from replay.report.findings import CallResult, Report
from replay.report.work import offline_work
from tracer.errors import GemmtraceError
from tracer.graph.chains import leaks, sinks
from tracer.graph.edges import carry
from tracer.specs.abi import Backend, DType, Epilogue, State
from tracer.support.progress import track
from tracer.support.text import counted
from tracer.trace.caveats import caveats
from tracer.trace.metrics import ZERO, compare
from tracer.trace.model import Call
from tracer.trace.reader import Trace, as_matrix
from tracer.trace.schema import Array, Evidence, Input, element_type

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
    kernel: str = "auto",
    arithmetic: str = IEEE,
) -> Report:
    if trace.run.capture != "full":
        raise GemmtraceError(
            f"{trace.path} was recorded with --capture {trace.run.capture}, and offline replay "
            "needs a full trace. Record it again, or give the command after `--` for a live replay"
        )
    offered = filter(None, (rule.recipe for rule in plan.rules))
    ends = sinks(trace, exact_only=True).tolist()
    with Executor([FLOOR, *offered], backend, kernel, arithmetic) as executor:
        recipes, reasons = _choices(trace, plan, executor)
        notes = [*caveats(trace), *executor.notes]
        report = Report("offline", executor.description, [], Outcome(), notes=notes)
        errors, failures, parts = call_errors.LocalErrors(), list[str](), None
        for step in _propagate(trace, executor, recipes):
            call = step.call
            result = _call_result(trace, executor, errors, step, recipes[call.id], reasons[call.id])
            report.calls.append(result)
            if step.product and result.total and result.total.failed and not failures:
                has_more = call_errors.new_non_finite(step.product.output, trace.matrix(call.d))
                failures.append(call_errors.non_finite_failure(call, has_more))
        ending = [report.calls[call_id] for call_id in ends]
        # A sink that is all NaN or Inf shows no error, and so must not be the only one.
        shown = [x for x in ending if x.total or not call_errors.has_values(trace.call(x.id))]
        if all(x.total for x in shown) and (shown or not ending) and not trace.run.lost_calls:
            parts = worst_by_name((sink_name(c.site), c.total) for c in ending if c.total)
            if not quick:
                rounded = Outcome(_rounded_differently(trace, plan, executor, set(ends)))
                report.floor = Floor.of(rounded, repeated=Outcome({}))
    report.cuts = [i for i in leaks(trace).tolist() if report.calls[i].total != ZERO]
    ran = [call.recipe for call in report.calls]
    durations = None if backend == Backend.CPU else _durations(report.calls)
    guarded = [call.guarded for call in report.calls]
    report.work = offline_work(trace, ran, guarded, durations, report.hardware, arithmetic, kernel)
    report.partial = trace.is_partial
    report.outcome = Outcome(parts, failures=failures, incomplete=_incomplete(report))
    report.notes += _notes(trace, report, backend)
    return report


def _choices(
    trace: Trace, plan: Plan, executor: Executor
) -> tuple[list[Recipe | None], list[Reason]]:
    """For each call, the recipe that it can take, and the reason."""
    chosen: list[Rule | None] = [*plan.rules, None]
    recipes, reasons = [], []
    for call, index in zip(trace, plan.rule_indices(trace).tolist(), strict=True):
        rule = chosen[index]
        reason = Reason.KEPT if rule else Reason.NOT_SELECTED
        if rule and rule.recipe:
            is_named = not call.opt_in or rule.where.operation
            reason = obstacle(call, rule.dtypes) if is_named else Reason.NOT_NAMED
            if (
                rule.only_if_faster
                and reason == Reason.REWRITTEN
                and not call_errors.is_empty(call)
            ):
                reason = executor.plan.profit(rule.recipe, np.array(trace.calls[call.id]))
        recipes.append(rule.recipe if rule and reason == Reason.REWRITTEN else None)
        reasons.append(reason)
    return recipes, reasons


def obstacle(call: Call, dtypes: Collection[DType] = SINGLE) -> Reason:
    """What the executor would say of the call under a rule for `dtypes`, as the trace shows it."""
    if call.state in _STATES:
        return _STATES[call.state]
    if not _is_one_of(call, dtypes):
        return Reason.NOT_FP32
    is_complex = element_type(call.d.dtype).kind == "c"
    if call.epilogue == Epilogue.OTHER or (is_complex and (call.epilogue or call.bias.used)):
        return Reason.FORM
    if call_errors.is_empty(call):
        return Reason.REWRITTEN
    if call.d.members != call.batch:
        return Reason.OVERLAP
    return Reason.REWRITTEN if call_errors.has_values(call) else Reason.NO_VALUES


def _is_one_of(call: Call, dtypes: Collection[DType]) -> bool:
    """Whether all its operands have one type, which is among these."""
    found = {x.dtype for x in (call.a, call.b, call.c, call.d, *call.inputs.values())}
    return len(found) == 1 and call.d.dtype in dtypes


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
        if (recipe or edges) and call_errors.has_values(call):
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
    if not _is_one_of(call, SINGLE + DOUBLE):  # NumPy stands in for the native call
        with np.errstate(all="ignore"):
            output = call_errors.gemm(call, inputs).astype(element_type(call.d.dtype))
        return Product(output, Reason.KEPT, 0, -1)
    a, b, c = operands(call, inputs)
    product = executor.multiply(recipe, a, b, c, call.alpha, call.beta, form=Form.of(call))
    guarded = min(product.guarded, call_errors.entries(call))
    return replace(
        product, output=call_errors.finish(call, product.output, inputs), guarded=guarded
    )


def operands(call: Call, inputs: Mapping[str, Array]) -> tuple[Array, Array, Array]:
    """A, B and C as an executor takes them, from the matrices that the call reads, by name."""
    dtype = element_type(call.d.dtype)
    unread = [(call.m, 0), (0, call.n)]
    if call.side:  # whose k cannot be 0
        unread = [(call.k, call.k), (call.m, call.n)]
    a, b = (
        inputs.get(name, np.zeros((1, *shape), dtype))
        for name, shape in zip("AB", unread, strict=True)
    )
    # Runs of one element are padded, so that the strides still show the call's layout.
    padded = np.zeros((call.d.members, call.d.lines, max(2, call.d.run)), dtype)
    c = as_matrix(call.d, padded[..., : call.d.run])
    if "C" in inputs:
        c[...] = inputs["C"]
    return a, b, c


def _call_result(
    trace: Trace,
    executor: Executor,
    errors: call_errors.LocalErrors,
    step: _Step,
    recipe: Recipe | None,
    reason: Reason,
) -> CallResult:
    call, product = step.call, step.product
    native = errors.of(trace, call)
    if not product:
        total = ZERO if call.d.value >= 0 else native
        return CallResult(call.id, call.site, call.a.dtype, recipe, reason, native, native, total)
    if recipe and product.reason != Reason.REWRITTEN:
        recipe, reason = None, product.reason
    exact, recorded = call_errors.gemm(call, step.inputs), trace.matrix(call.d)
    return CallResult(
        id=call.id,
        site=call.site,
        dtype=call.a.dtype,
        recipe=recipe,
        reason=reason,
        local=call_errors.known_error(product.output, exact),
        native=native,
        total=call_errors.known_error(product.output, recorded),
        entries=call_errors.entries(call) if recipe and recipe.guard and call.a.used else 0,
        guarded=product.guarded,
        # The recorded time is another machine's, perhaps.
        native_ns=_compute(executor, call, None, step.inputs).duration_ns if recipe else None,
        duration_ns=product.duration_ns if recipe else None,
    )


def _durations(calls: Sequence[CallResult]) -> tuple[Array, Array]:
    """Natively and with the plan; -1 for a call that was not timed."""
    native = np.array([call.native_ns or -1 for call in calls], np.int64)
    return native, np.array([call.duration_ns or -1 for call in calls], np.int64)


def _incomplete(report: Report) -> str:
    if report.partial:
        return "an extract lacks the error of the calls that it leaves out"
    return "offline replay could not follow the error to the end" if report.cuts else ""


def _rounded_differently(trace: Trace, plan: Plan, executor: Executor, ends: set[int]) -> Parts:
    recipes, _ = _choices(trace, floor_plan(plan), executor)
    return worst_by_name(
        (sink_name(step.call.site), compare(step.product.output, trace.matrix(step.call.d)))
        for step in _propagate(trace, executor, recipes)
        if step.product and step.call.id in ends
    )


def _notes(trace: Trace, report: Report, backend: Backend) -> Iterator[str]:
    if report.cuts:
        first = trace.call(report.cuts[0])
        yield (
            f"the chain is cut after call {first.id} ({first.site.source})"
            + (f" and {counted(len(report.cuts) - 1, 'other')}" if report.cuts[1:] else "")
            + ": error that flows on through other code is not carried, so the program's own may "
            "be far larger. A live replay measures it"
        )
    if others := set(trace.backends) - {backend}:
        name = min(others).name.lower()
        yield (
            f"calls recorded on {name} were recomputed with the arithmetic of {report.hardware}, "
            f"whose rounding differs. --backend {name} uses their own"
        )
