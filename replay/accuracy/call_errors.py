"""The errors of single calls, which live and offline replay share."""

from collections.abc import Mapping

import numpy as np

from passes.plan import DOUBLE
from replay.accuracy import precise
from tracer.specs.abi import Epilogue, Fill, State
from tracer.trace.metrics import ZERO, Metrics, compare, widen
from tracer.trace.model import Call
from tracer.trace.reader import Trace
from tracer.trace.schema import Array


def gemm(call: Call, inputs: Mapping[str, Array]) -> Array:
    """The call's result in fp64, from the matrices that it reads, by name.

    For a call that is in fp64 itself, it is worked out more precisely and rounded once.
    """
    alpha, beta = (x if x.imag else x.real for x in (call.alpha, call.beta))
    multiply, lift = (
        (precise.product, precise.extend) if call.d.dtype in DOUBLE else (np.matmul, widen)
    )
    with np.errstate(all="ignore"):
        result = multiply(widen(inputs["A"]), widen(inputs["B"])) if "A" in inputs else np.zeros(())
        if "A" in inputs and alpha != 1:
            result = alpha * result
        if "C" in inputs:
            result = result + beta * lift(inputs["C"])
        return widen(finish(call, np.broadcast_to(result, (call.batch, call.m, call.n)), inputs))


def finish(call: Call, sums: Array, inputs: Mapping[str, Array]) -> Array:
    """The output that a trace would hold, given alpha·A·B + beta·C."""
    with np.errstate(all="ignore"):
        if "bias" in inputs:
            sums = sums + inputs["bias"].astype(sums.dtype)
        if call.epilogue == Epilogue.RELU:
            sums = np.maximum(sums, 0)
        elif call.epilogue == Epilogue.GELU:
            sums = sums / (1 + np.exp(-((8 / np.pi) ** 0.5) * (sums + 0.044715 * sums**3)))
    if call.fill == Fill.FULL:
        return sums
    lower = np.tri(call.n, dtype=bool)
    return np.where(
        lower if call.fill == Fill.LOWER else lower.T, sums, sums.mT if call.symmetric else 0
    )


def entries(call: Call) -> int:
    """How many outputs the call writes."""
    return call.batch * (call.m * call.n if call.fill == Fill.FULL else call.n * (call.n + 1) // 2)


def has_values(call: Call) -> bool:
    """Whether the trace holds all that the call read and wrote, and we can compute the same."""
    held = all(operand.value >= 0 for operand in (*call.inputs.values(), call.d))
    held &= call.operation.is_one_product
    return held and call.d.members == call.batch and call.epilogue != Epilogue.OTHER


def is_empty(call: Call) -> bool:
    """Whether the call succeeded with nothing to write, and so with no error."""
    return call.state == State.DONE and 0 in (call.m, call.n, call.batch)


def new_non_finite(output: Array, reference: Array) -> bool:
    """Whether there is NaN or Inf where the reference has none."""
    return bool(np.any(np.isfinite(widen(reference)) & ~np.isfinite(widen(output))))


def non_finite_failure(call: Call, has_more: bool) -> str:
    what = (
        "has NaN or Inf where the native run had none"
        if has_more
        else "differs from the native run in its NaN and Inf"
    )
    return f"call {call.id} ({call.site.source}, {call.shape}) {what}"


def known_error(output: Array, reference: Array) -> Metrics | None:
    """None if both are all NaN or Inf, so that no error could show."""
    error = compare(output, reference)
    is_vacuous = error == ZERO and reference.size and not np.isfinite(widen(reference)).any()
    return None if is_vacuous else error


class LocalErrors:
    """Errors of recorded outputs against the fp64 product of their recorded inputs."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], Metrics | None] = {}
        self._product: tuple[tuple[object, ...], Array] = ((), np.empty(0))

    def of(self, trace: Trace, call: Call) -> Metrics | None:
        if not has_values(call):
            return ZERO if is_empty(call) else None
        # Loops repeat products, and two runs share those that the plan has not yet disturbed.
        forms = [
            (n, trace.digest(x), x.by_rows, x.conjugate, x.dtype) for n, x in call.inputs.items()
        ]
        inputs = (
            call.shape,
            call.alpha,
            call.beta,
            call.fill,
            call.symmetric,
            call.epilogue,
            *forms,
        )
        key = (inputs, trace.digest(call.d), call.d.by_rows)
        if key not in self._known:
            if self._product[0] != inputs:
                matrices = {name: trace.matrix(x) for name, x in call.inputs.items()}
                self._product = (inputs, gemm(call, matrices))
            self._known[key] = known_error(trace.matrix(call.d), self._product[1])
        return self._known[key]
