"""`gemmtrace.Call`: a recorded call as the Python API and the pytest plugin hand it to users."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from replay.accuracy import call_errors
from tracer.errors import GemmtraceError
from tracer.specs.abi import Epilogue, Fill, State
from tracer.support.text import printable
from tracer.trace.metrics import compare
from tracer.trace.model import Operand
from tracer.trace.reader import Trace

# Only a call with no product lacks these.
# With `| None`, a type checker would refuse `call.a @ call.b`.
_RarelyNone = NDArray[Any] | Any


class Call:
    """One recorded GEMM: `d = alpha * a @ b + beta * c + bias`, and then any epilogue.

    Operands are as the product sees them, with transposes applied. Each is 2-D if `batch` is 1, and
    else 3-D, with one member if the batch shares it. One that the call does not use is None. Each
    use reads a new array from the trace, and raises GemmtraceError if it was not captured.
    """

    def __init__(self, trace: Trace, call_id: int) -> None:
        self._trace, self._call = trace, (call := trace.call(call_id))
        self.id: int = call.id
        """It counts from 0, in start order."""
        self.site: str = call.site.id
        self.source: str = call.site.source
        """The innermost line of the user's own, such as `mlp.py:42`."""
        self.occurrence: int = call.occurrence
        self.label: str = call.label
        self.module: str = call.module
        """The name of its PyTorch module, such as `encoder.layer.3.output.dense`, or empty."""
        self.symbol: str = call.symbol
        self.dtype: str = call.a.dtype.name.lower()
        """Of `a`, as a selector names it: `fp32`."""
        self.m: int = call.m
        self.n: int = call.n
        self.k: int = call.k
        self.batch: int = call.batch
        self.alpha: complex = call.alpha if call.alpha.imag else call.alpha.real
        self.beta: complex = call.beta if call.beta.imag else call.beta.real
        """Both are floats, unless they have an imaginary part."""
        self.epilogue: str = call.epilogue.name.lower()
        """`none`, `relu`, `gelu` or `other`."""
        self.fill: str = call.fill.name.lower()
        """What it writes of `d`: `full`, or the `upper` or `lower` triangle, as syrk does."""
        self.operation: str = call.operation.name.lower()
        """As a selector names it. Only gemm, gemmt, syrk and herk compute the formula above."""
        self.side: str = call.side.name.lower()
        """Where the square `a` of symm, hemm, trmm and trsm stands: `left`, `right` or `none`."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and (self._trace, self.id) == (other._trace, other.id)

    def __hash__(self) -> int:
        return hash((self._trace, self.id))

    def __repr__(self) -> str:
        return printable(f"<call {self.id} at {self.source}: {self._call.shape} {self.dtype}>")

    @property
    def a(self) -> _RarelyNone:
        return self._array("a", self._call.a)

    @property
    def b(self) -> _RarelyNone:
        return self._array("b", self._call.b)

    @property
    def c(self) -> NDArray[Any] | None:
        """What the output held before the call."""
        return self._array("c", self._call.c)

    @property
    def bias(self) -> NDArray[Any] | None:
        """A column, which broadcasts against `d`."""
        return self._array("bias", self._call.bias)

    @property
    def d(self) -> _RarelyNone:
        """The output that the program got."""
        return self._array("d", self._call.d)

    def reference(self) -> NDArray[Any]:
        """What `d` should be, computed in fp64 from the recorded inputs."""
        self._check_done()
        if self._call.epilogue == Epilogue.OTHER:
            raise GemmtraceError(f"{self._name} has an epilogue that cannot be computed")
        inputs = {name: self._matrix(name.lower(), x) for name, x in self._call.inputs.items()}
        return self._unbatched(np.array(call_errors.gemm(self._call, inputs)))

    def error(self, result: ArrayLike) -> float:
        """The relative Frobenius error of `result` against `reference()`, where the call writes.

        It is infinite for another shape, or for NaN or Inf that the reference does not have.
        """
        found, wanted = np.asarray(result), self.reference()
        if self._call.fill != Fill.FULL and found.shape == wanted.shape:
            triangle = np.tril if self._call.fill == Fill.LOWER else np.triu
            found, wanted = triangle(found), triangle(wanted)
        return compare(found, wanted).rel_fro

    @property
    def _name(self) -> str:
        return printable(f"call {self.id} ({self.source}) of {self._trace.path}")

    def _check_done(self) -> None:
        if (state := self._call.state) != State.DONE:
            raise GemmtraceError(f"{self._name} has no operands: its state is {state.name.lower()}")

    def _array(self, name: str, operand: Operand) -> NDArray[Any] | None:
        self._check_done()
        return self._unbatched(self._matrix(name, operand)) if operand.used else None

    def _matrix(self, name: str, operand: Operand) -> NDArray[Any]:
        if operand.value < 0:
            raise GemmtraceError(
                f"`{name}` of {self._name} was not captured: record with capture full, with a "
                "selector that takes this call and a size limit that holds it"
            )
        return self._trace.matrix(operand)

    def _unbatched(self, array: NDArray[Any]) -> NDArray[Any]:
        return array[0] if self.batch == 1 else array
