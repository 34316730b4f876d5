"""The enums and records that C and Python share. The build generates `abi.h` from this module.

Enum values are stored in traces: append members, never renumber them. The build imports this
module, so it uses the standard library alone.
"""

from enum import IntEnum


class Backend(IntEnum):
    """Where a call's operands live."""

    CPU = 0
    ROCM = 1
    CUDA = 2


class DType(IntEnum):
    """The type of an operand's elements, or of a call's arithmetic."""

    UNKNOWN = 0
    FP16 = 1
    BF16 = 2
    FP32 = 3
    FP64 = 4
    COMPLEX64 = 5
    COMPLEX128 = 6
    INT8 = 7
    INT32 = 8


class Operation(IntEnum):
    """Which routine of level 3 BLAS a call is."""

    GEMM = 0
    GEMMT = 1
    SYRK = 2
    HERK = 3
    SYR2K = 4
    HER2K = 5
    SYMM = 6
    HEMM = 7
    TRMM = 8
    TRSM = 9

    @property
    def is_rank_update(self) -> bool:
        """Whether D is symmetric or Hermitian."""
        return Operation.SYRK <= self <= Operation.HER2K

    @property
    def is_rank_2k(self) -> bool:
        return self in (Operation.SYR2K, Operation.HER2K)

    @property
    def is_hermitian(self) -> bool:
        return self in (Operation.HERK, Operation.HER2K, Operation.HEMM)

    @property
    def is_triangular(self) -> bool:
        """Whether A is."""
        return self in (Operation.TRMM, Operation.TRSM)


class Side(IntEnum):
    """On which side of B the square matrix A stands, in symm, hemm, trmm and trsm."""

    NONE = 0
    LEFT = 1
    RIGHT = 2


class Op(IntEnum):
    """What is applied to a stored operand: nothing, a transpose or a conjugate transpose."""

    N = 0
    T = 1
    C = 2
    INVALID = 3


class State(IntEnum):
    """What became of a call."""

    DONE = 0
    INVALID = 1  # its arguments break the library's rules
    FAILED = 2  # the library returned an error
    CAPTURED = 3  # added to a GPU graph, whose launches are not observed
    OPAQUE = 4  # counted and named, but of a form whose operands are not followed


class Fill(IntEnum):
    """Which part of a matrix a call touches."""

    FULL = 0
    UPPER = 1
    LOWER = 2

    @property
    def transposed(self) -> "Fill":
        return Fill(-self % 3)


class Epilogue(IntEnum):
    """What is applied to the result, after any bias."""

    NONE = 0
    RELU = 1
    GELU = 2  # in its tanh form
    OTHER = 3  # one that we cannot compute


class Capture(IntEnum):
    """Which values a trace holds."""

    META = 0
    OUTPUTS = 1
    FULL = 2


Fields = tuple[tuple[str, str], ...]
"""A packed little-endian record: (name, NumPy type code or enum name) for each field."""

DIMENSIONS = {"a": "mk", "b": "kn", "c": "mn", "d": "mn", "bias": "m"}
"""The sizes of each operand, as the product sees it. With a `Side`, A is k×k and B is m×n."""
OPERANDS = tuple(DIMENSIONS)

LATER_CALL_FIELDS: Fields = (
    ("emulated_math", "u1"),
    ("algorithm", "i4"),
    ("solution", "i4"),
    ("flags", "i4"),
    ("module", "i4"),
    ("operation", "Operation"),
    ("opt_in", "u1"),
    ("side", "Side"),
    ("a_fill", "Fill"),
    ("unit_diagonal", "u1"),
)
"""The columns that older traces lack, and in which they read as zeros, but for `operation`."""

CALL: Fields = (
    ("id", "i8"),
    ("process", "i4"),
    ("site", "i4"),
    ("occurrence", "i8"),
    ("label", "i4"),
    ("symbol", "i4"),
    ("backend", "Backend"),
    ("state", "State"),
    ("status", "i4"),
    ("row_major", "u1"),
    ("trans_a", "Op"),
    ("trans_b", "Op"),
    ("m", "i8"),
    ("n", "i8"),
    ("k", "i8"),
    ("batch", "i8"),
    ("alpha", "c16"),
    ("beta", "c16"),
    ("compute_type", "DType"),
    ("reduced_math", "u1"),
    ("fill", "Fill"),
    ("symmetric", "u1"),
    ("epilogue", "Epilogue"),
    *(
        (f"{operand}_{name}", code)
        for operand in OPERANDS
        for name, code in (
            ("type", "DType"),
            ("used", "u1"),
            ("address", "u8"),
            ("ld", "i8"),
            ("stride", "i8"),
            ("value", "i8"),
        )
    ),
    ("thread", "i4"),
    ("device", "i4"),
    ("stream", "u8"),
    ("start_ns", "i8"),
    ("duration_ns", "i8"),
    ("overhead_ns", "i8"),
    *LATER_CALL_FIELDS,
)
VALUE: Fields = (("hash_high", "u8"), ("hash_low", "u8"), ("offset", "i8"), ("size", "i8"))
TIMING: Fields = (("call", "i8"), ("duration_ns", "i8"))
NOTE: Fields = (("call", "i8"), ("rule", "i4"), ("reason", "i4"), ("guarded", "i8"))
"""What the executor, if one is loaded, says of a call. The tracer only passes it on."""
SKETCH: Fields = (
    ("call", "i8"),
    ("guarded_on_gpu", "i8"),  # the note's `guarded`, if that was not waited for; else -1
    ("began_ns", "i8"),  # by a GPU's clock, since the first sketch of its context
    ("spent_ns", "i8"),  # on the call and its sketch together; 0 if that was not timed
    ("rel_fro", "f8"),  # these three are its local error; NaN if that is unknown
    ("max_abs", "f8"),
    ("mean_rel", "f8"),
    ("norm", "f8"),  # of its output's finite entries
    ("output_hash", "u8"),  # of those too
    ("input_hash", "u8"),
    ("a_norm", "f4"),  # of the finite entries of A, counted for each member of a batch
    ("b_norm", "f4"),
    ("a_largest", "f4"),  # their largest magnitude, rounded down
    ("b_largest", "f4"),
    ("non_finite", "i8"),  # the count of its output's other entries
    ("pattern", "u8"),  # a hash of their kinds and places
    ("cells_at", "i8"),  # where its output's sketch starts in the stream of cells, or -1
    ("cells", "i4"),
    ("samples", "i4"),  # which follow the cells; 0 if each cell is one entry
    ("wide", "u1"),  # whether each number has a second double, for its low bits
    ("is_complex", "u1"),
    ("sketched", "u1"),
)
"""What the executor measured of a call, where it was asked to (replay/native/sketch)."""
STREAM_HEADER: Fields = (("length", "i8"), ("lost", "i8"))

ENUMS: tuple[type[IntEnum], ...] = (
    Backend,
    DType,
    Operation,
    Side,
    Op,
    State,
    Fill,
    Epilogue,
    Capture,
)
RECORDS = {
    "call": CALL,
    "value": VALUE,
    "timing": TIMING,
    "note": NOTE,
    "sketch": SKETCH,
    "stream_header": STREAM_HEADER,
}
