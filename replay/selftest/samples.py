"""The calls that the sample program makes: their operands, and their results in fp64."""

from typing import NamedTuple

import numpy as np

from tracer.specs.abi import DType, Operation
from tracer.specs.entry_points import ENTRY_POINTS, EntryPoint
from tracer.trace.schema import Array, element_type

# More than one tile of the fused kernels, and multiples of 8, as some Lt epilogues require.
M, N, K, PADDING = 136, 72, 40, 8
OPT_IN_M, OPT_IN_N = 40, 24  # those entry points are many
ALPHA, BETA = 0.5, 3.0
ORDER = [0, 2, 1]  # of the members in an array of pointers, so that no stride describes them
RELU, BIAS, GELU = 2, 4, 32  # the bits of an Lt epilogue, for both vendors

_ENTRIES = {entry.symbol: entry for entry in ENTRY_POINTS}


class Sample(NamedTuple):
    """One call. Its place in the program's list is the seed of its operands."""

    symbol: str
    trans_a: bool = False
    trans_b: bool = False
    upper: bool = False
    stream: int = 0
    """0 for the default stream; the others do not wait for it."""
    device_scalars: bool = False
    epilogue: int = 0
    right: bool = False
    unit_diagonal: bool = False
    """These two, like `trans_a` and `upper`, mean nothing to an entry point that lacks them."""

    @property
    def entry(self) -> EntryPoint:
        return _ENTRIES[self.symbol]

    @property
    def dtype(self) -> DType:
        return DType.FP32 if self.entry.dtype is None else self.entry.dtype

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        """The batch, m, n and k."""
        roles = self.entry.roles
        m, n = (OPT_IN_M, OPT_IN_N) if self.entry.opt_in else (M, N)
        k = K if "side" not in roles else n if self.right else m
        return len(ORDER) if "batch" in roles else 1, m, m if "fill" in roles else n, k

    @property
    def output(self) -> str:
        """The array that the call overwrites."""
        return "c" if self.entry.takes("c") or self.entry.takes("d") else "b"

    @property
    def transposes(self) -> tuple[bool, bool]:
        """Whether A and B are stored transposed. A rank update has one flag for both."""
        if "side" in self.entry.roles:
            return self.trans_a and "trans_a" in self.entry.roles, False
        return (
            self.trans_a,
            not self.trans_a if self.entry.operation.is_rank_update else self.trans_b,
        )

    def stored(self, seed: int) -> dict[str, Array]:
        """Column-major arrays, as (member, column, padded row)."""
        rng, dtype = np.random.default_rng(seed), element_type(self.dtype)
        batch, m, n, k = self.sizes

        def draw(rows: int, cols: int, transposed: bool = False) -> Array:
            shape = (rows, cols + PADDING) if transposed else (cols, rows + PADDING)
            real, imaginary = rng.standard_normal((2, batch, *shape))
            drawn: Array = (real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)
            return drawn

        if "side" in self.entry.roles:
            a, b = draw(k, k) / k, draw(m, n)
            a[:, range(k), range(k)] += 2  # so that a solution is well conditioned
        else:
            a, b = draw(m, k, self.transposes[0]), draw(k, n, self.transposes[1])
        return {"a": a, "b": b, "c": draw(m, n), "bias": draw(m, 1)}

    def matrix(self, stored: Array, transposed: bool = False) -> Array:
        """op(X) as (member, row, column), in the order of the batch."""
        members = stored[ORDER if self.entry.indirect else slice(None), :, :-PADDING]
        return members if transposed else members.mT

    def factors(self, seed: int) -> tuple[Array, Array]:
        """op(A) and op(B), as a trace holds them."""
        stored = self.stored(seed)
        a, b = (self.matrix(stored[x]) for x in ("a", "b" if self.entry.takes("b") else "a"))
        if "side" in self.entry.roles:
            a = self._completed(a)
        trans_a, trans_b = self.transposes
        return self._adjoint(a) if trans_a else a, self._adjoint(b) if trans_b else b

    def _adjoint(self, x: Array) -> Array:
        return x.conj().mT if self.entry.operation.is_hermitian else x.mT

    def _completed(self, a: Array) -> Array:
        """The whole matrix that one triangle of A stands for."""
        beside = np.triu(a, 1) if self.upper else np.tril(a, -1)
        identity = np.eye(a.shape[-1], dtype=a.dtype)
        if self.entry.operation.is_triangular:
            return np.asarray(beside + (identity if self.unit_diagonal else identity * a))
        diagonal = identity * (a.real if self.entry.operation.is_hermitian else a)
        return np.asarray(beside + diagonal + self._adjoint(beside))

    def _exact(self, a: Array, b: Array, c: Array) -> tuple[Array, Array]:
        """The result, and the size of the terms that it sums."""
        operation = self.entry.operation
        a = np.linalg.inv(a) if operation == Operation.TRSM else a
        a, b = (b, a) if self.right and "side" in self.entry.roles else (a, b)
        exact, size = ALPHA * a @ b, ALPHA * np.abs(a) @ np.abs(b)
        if operation.is_rank_2k:
            exact, size = exact + self._adjoint(exact), size + size.mT
        if operation.is_triangular:
            return exact, size
        exact, size = exact + BETA * c, size + BETA * np.abs(c)
        if operation.is_rank_update and operation.is_hermitian:
            exact = np.where(np.eye(c.shape[-1], dtype=bool), exact.real, exact)
        return exact, size

    def written(self) -> Array:
        """Which entries of a member of D the call may change."""
        every = np.ones(self.sizes[1:3], bool)
        if "fill" not in self.entry.roles:
            return every
        return np.triu(every) if self.upper else np.tril(every)

    def fault(self, seed: int, output: Array) -> str | None:
        """What is wrong with the output as the call left it, if anything."""
        stored = self.stored(seed)
        wide = np.result_type(stored["c"], np.float64)
        a, b, c = (x.astype(wide) for x in (*self.factors(seed), self.matrix(stored["c"])))
        bias = self.matrix(stored["bias"]) if self.epilogue & BIAS else 0
        exact, size = self._exact(a, b, c)
        exact = exact + bias
        bound = 16 * float(np.finfo(output.dtype).eps) * (size + np.abs(bias))
        if self.epilogue & RELU:
            exact = np.maximum(exact, 0)
        if self.epilogue & GELU:
            bound = 2 * bound + 2**-10 * np.abs(exact)  # a GPU's own tanh is approximate
            exact *= (1 + np.tanh(np.sqrt(2 / np.pi) * (exact + 0.044715 * exact**3))) / 2
        found, written = self.matrix(output), self.written()
        if wrong := np.count_nonzero(~(np.abs(found - exact) <= bound) & written):
            return f"{wrong:,} of {len(found) * written.sum():,} results are wrong"
        same_padding = np.array_equal(output[..., -PADDING:], stored[self.output][..., -PADDING:])
        if not same_padding or np.any((found != c) & ~written):
            return "it changed memory beside its results"
        return None

    def __str__(self) -> str:
        traits = [
            "NT"[self.trans_a] + "NT"[self.trans_b],
            ("right" if self.right else "left") if "side" in self.entry.roles else "",
            f"stream {self.stream}" if self.stream else "",
            "device scalars" if self.device_scalars else "",
            f"epilogue {self.epilogue}" if self.epilogue else "",
        ]
        return f"{self.symbol} ({', '.join(filter(None, traits))})"
