"""The figures of each call of a live replay: from its sketches, or exactly where that is cheap."""

import numpy as np

from passes.plan import Plan
from replay.accuracy import call_errors
from replay.executor.abi import Reason
from replay.report.findings import CallResult
from replay.rerun.comparison import Pair
from replay.rerun.run import Rerun
from replay.rerun.tasks import Values, values_for_sinks
from tracer.specs.abi import Capture, DType, Fill, State
from tracer.support.progress import track
from tracer.trace.flops import call_flops
from tracer.trace.metrics import Metrics
from tracer.trace.schema import Array

# Small calls are also stored and multiplied again, for as long as that takes a second or two.
_SMALL = "m: ..512, n: ..512, k: ..8192, batch: ..16, occurrence: ..999"
_SMALL_BYTES = 64 << 20
_MOST_EXACT_CALLS, _MOST_EXACT_FLOPS = 1000, 2e10


def values_to_capture(exact: bool, observes: bool, max_size: int | None) -> Values:
    if exact:
        return Values(Capture.FULL)
    if not observes:
        return values_for_sinks(max_size)
    on_host = {"GEMMTRACE_HOST_VALUES_ONLY": "1"}
    return Values(Capture.FULL, _SMALL, _SMALL_BYTES, sketch=True, variables=on_host)


def call_results(pair: Pair, plan: Plan) -> list[CallResult]:
    run, calls, partners = pair.run, pair.run.trace.calls, pair.matching.partners
    local, native, total = _errors(pair)
    reasons, dtypes = [*Reason], [*DType]
    recipes = [rule.recipe for rule in plan.rules]
    triangle = calls["fill"] != Fill.FULL
    entries = calls["batch"] * np.where(
        triangle, calls["n"] * (calls["n"] + 1) // 2, calls["m"] * calls["n"]
    )
    columns = (
        calls["site"],
        calls["a_type"],
        run.notes["rule"],
        run.reasons,
        np.where((calls["a_used"] != 0) & (run.notes["guarded"] >= 0), entries, 0),
        # An output of trsm, trmm or syr2k passes the guard more than once.
        np.minimum(run.notes["guarded"], entries),
        np.append(pair.reference.trace.calls["duration_ns"], -1)[partners],
        calls["duration_ns"],
    )
    results, sites = [], run.trace.sites
    for call_id, row in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
        site, dtype, rule, reason, checked, guarded, native_ns, duration_ns = row
        recipe = recipes[rule] if reason == Reason.REWRITTEN else None
        was_guarded = recipe and recipe.guard and checked
        results.append(
            CallResult(
                id=call_id,
                site=sites[site],
                dtype=dtypes[dtype],
                recipe=recipe,
                reason=reasons[reason],
                local=local[call_id],
                native=native[call_id],
                total=total[call_id],
                entries=checked if was_guarded else 0,
                guarded=guarded if was_guarded else 0,
                native_ns=native_ns if native_ns >= 0 else None,
                duration_ns=duration_ns if duration_ns >= 0 else None,
            )
        )
    return results


def non_finite_failure(pair: Pair, call_id: int) -> str:
    """For a call whose NaN and Inf are not its partner's."""
    partner = pair.matching.partners[call_id]
    trace, reference = pair.run.trace, pair.reference.trace
    call, other = trace.call(call_id), reference.call(partner)
    if min(call.d.value, other.d.value) >= 0:
        has_more = call_errors.new_non_finite(trace.matrix(call.d), reference.matrix(other.d))
    else:
        has_more = (
            pair.run.notes["non_finite"][call_id] > pair.reference.notes["non_finite"][partner]
        )
    return call_errors.non_finite_failure(call, has_more)


def _errors(pair: Pair) -> tuple[list[Metrics | None], ...]:
    """The local, native and total error of each call."""
    trace, reference, partners = pair.run.trace, pair.reference.trace, pair.matching.partners
    local, natively = _sketched(pair.run), [*_sketched(pair.reference), None]
    native, total = [natively[partner] for partner in partners.tolist()], [*pair.sketched_totals]
    ids, errors = _to_measure_exactly(pair), call_errors.LocalErrors()
    for call_id in track(ids.tolist(), len(ids), "measuring each call"):
        local[call_id] = errors.of(trace, trace.call(call_id)) or local[call_id]
        if (partner := partners[call_id]) >= 0:
            native[call_id] = errors.of(reference, reference.call(partner)) or native[call_id]
        total[call_id] = pair.total(call_id)
    return local, native, total


def _sketched(run: Rerun) -> list[Metrics | None]:
    return run.sketches.local_errors() if run.sketches else [None] * len(run.trace)


def _to_measure_exactly(pair: Pair) -> Array:
    """All calls that have no sketch, and the first that were stored: above all, estimated ones."""
    calls, notes = pair.run.trace.calls, pair.run.notes
    chosen = (calls["state"] == State.DONE) & (notes["sketched"] == 0)
    if pair.run.cells:
        chosen &= (calls["d_value"] >= 0) | (calls["d_used"] == 0)
    work = call_flops(calls)
    cheap = np.flatnonzero((calls["d_value"] >= 0) & (work <= _MOST_EXACT_FLOPS))
    cheap = cheap[np.argsort(notes["samples"][cheap] == 0, kind="stable")]
    cheap = cheap[np.cumsum(work[cheap]) <= _MOST_EXACT_FLOPS]
    chosen[cheap[:_MOST_EXACT_CALLS]] = True
    return np.flatnonzero(chosen)
