"""The errors of single calls, which live and offline replay share."""

from collections.abc import Mapping

import numpy as np

from passes.plan import DOUBLE
from replay.accuracy import precise, triangles
from tracer.specs.abi import Epilogue, Fill, Operation, Side, State
from tracer.trace.metrics import ZERO, Metrics, compare, widen
from tracer.trace.model import Call
from tracer.trace.reader import Trace
from tracer.trace.schema import Array


def gemm(call: Call, inputs: Mapping[str, Array]) -> Array:
    """The call's result in fp64, whatever its operation, from the matrices that it reads, by name.

    For a call that is in fp64 itself, it is worked out more precisely and rounded once.
    """
    beta = call.beta if call.beta.imag else call.beta.real
    lift = precise.extend if call.d.dtype in DOUBLE else widen
    with np.errstate(all="ignore"):
        result: Array = np.zeros(())
        if "A" in inputs:
            result = _without_c(call, widen(inputs["A"]), widen(inputs["B"]))
        if "C" in inputs:
            result = result + beta * lift(inputs["C"])
        return widen(finish(call, np.broadcast_to(result, (call.batch, call.m, call.n)), inputs))


def _without_c(call: Call, a: Array, b: Array) -> Array:
    operation, alpha = call.operation, call.alpha if call.alpha.imag else call.alpha.real
    multiply = precise.product if call.d.dtype in DOUBLE else np.matmul
    if call.side:
        a = _completed(call, a, mirrored=not operation.is_triangular)
    if operation.is_triangular:
        result = _by_triangle(call, a, b, multiply)
    else:
        result = multiply(b, a) if call.side == Side.RIGHT else multiply(a, b)
    result = result if alpha == 1 else alpha * result
    if operation.is_rank_2k:
        result = result + (result.mT.conj() if operation.is_hermitian else result.mT)
    return result


def _by_triangle(call: Call, a: Array, b: Array, multiply: triangles.Multiply) -> Array:
    """Transposes and reverses the call into one with a lower triangle on the left."""
    on_right = call.side == Side.RIGHT
    step = 1 if (call.product_fill == Fill.LOWER) != on_right else -1
    a, b = (a.mT, b.mT) if on_right else (a, b)
    a, b = np.ascontiguousarray(a[:, ::step, ::step]), np.ascontiguousarray(b[:, ::step])
    if call.operation == Operation.TRSM:
        result = triangles.solution(a, b, refined=call.d.dtype in DOUBLE)[:, ::step]
    else:
        result = triangles.product(a, b, multiply)[:, ::step]
    return result.mT if on_right else result


def _completed(call: Call, square: Array, mirrored: bool) -> Array:
    """The whole matrix for which the call takes its triangle."""
    is_hermitian, lower = call.operation.is_hermitian, np.tri(square.shape[-1], dtype=bool)
    rest = (square.mT.conj() if is_hermitian else square.mT) if mirrored else 0
    whole = np.where(lower if call.product_fill == Fill.LOWER else lower.T, square, rest)
    diagonal = np.einsum("...ii->...i", whole)
    if is_hermitian or call.unit_diagonal:
        diagonal[...] = 1 if call.unit_diagonal else diagonal.real
    return whole


def finish(call: Call, sums: Array, inputs: Mapping[str, Array]) -> Array:
    """The output that a trace would hold, given alpha·A·B + beta·C."""
    with np.errstate(all="ignore"):
        if "bias" in inputs:
            sums = sums + inputs["bias"].astype(sums.dtype)
        if call.epilogue == Epilogue.RELU:
            sums = np.maximum(sums, 0)
        elif call.epilogue == Epilogue.GELU:
            sums = sums / (1 + np.exp(-((8 / np.pi) ** 0.5) * (sums + 0.044715 * sums**3)))
    return sums if call.fill == Fill.FULL else _completed(call, sums, call.symmetric)


def entries(call: Call) -> int:
    """How many outputs the call writes."""
    return call.batch * (call.m * call.n if call.fill == Fill.FULL else call.n * (call.n + 1) // 2)


def has_values(call: Call) -> bool:
    """Whether the trace holds all that the call read and wrote, and we can compute the same."""
    held = all(operand.value >= 0 for operand in (*call.inputs.values(), call.d))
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
        else "lacks NaN or Inf that the native run had, or has one in place of the other"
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
            call.operation,
            call.side,
            call.product_fill,
            call.unit_diagonal,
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
