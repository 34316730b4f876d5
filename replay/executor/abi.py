"""The enums and records that the executor shares with Python. The build generates their header."""

from enum import IntEnum

from replay.gpus.table import Rates
from tracer.specs.abi import Fields


class Reason(IntEnum):
    """Why a call ran natively, unless it was rewritten."""

    REWRITTEN = 0
    NOT_SELECTED = 1
    KEPT = 2
    NOT_FP32 = 3
    INVALID = 4
    CAPTURING = 5
    OVERLAP = 6
    TOO_LARGE = 7
    NO_MEMORY = 8
    NO_DEVICE = 9
    NO_KERNELS = 10
    NO_DGEMM = 11
    DEVICE_ERROR = 12
    SPOILED = 13
    NO_VALUES = 14
    UNKNOWN = 15
    FORM = 16
    NO_BLAS = 17
    NO_FORMAT = 18
    SLOWER = 19
    NO_GAIN = 20
    SOLUTION = 21
    NOT_NAMED = 22
    PARTLY = 23
    NO_MODULE = 24
    FAILED_TRIAL = 25
    UNTIMED = 26

    @property
    def text(self) -> str:
        return _REASONS[self]


_REASONS = {
    Reason.REWRITTEN: "rewritten",
    Reason.NOT_SELECTED: "no pass selects them",
    Reason.NO_MODULE: "the plan goes by module, and theirs is unknown",
    Reason.KEPT: "kept native by the plan",
    Reason.NOT_FP32: "not fp32 or complex64, nor fp64 that a `dtype` selects",
    Reason.INVALID: "invalid arguments, left to the library to refuse",
    Reason.CAPTURING: (
        "made while a GPU graph was being captured, which only one product of Hopper's fused "
        "kernel can join"
    ),
    Reason.OVERLAP: "the outputs of the batch overlap",
    Reason.TOO_LARGE: "too large: a dimension near 2^31, or 2^24 tiles",
    Reason.NO_MEMORY: "no memory for the slices, or more than GEMMTRACE_MAX_SCRATCH allows",
    Reason.NO_DEVICE: "the GPU is out of reach: no current context, or a runtime that is too old",
    Reason.NO_KERNELS: "no kernels could be compiled or loaded for this GPU",
    Reason.NO_DGEMM: "the program's BLAS has no dgemm",
    Reason.DEVICE_ERROR: "the GPU or its library refused a step of the refined path",
    Reason.SPOILED: "the GPU failed after the output was written, and the program got an error",
    Reason.NO_VALUES: "the trace does not hold their operands",
    Reason.UNKNOWN: "the executor left no word of them",
    Reason.FORM: (
        "grouped, ex3, or with an Lt layout, scale, attribute or epilogue that cannot be rewritten"
    ),
    Reason.SOLUTION: "they name a rocBLAS kernel by its solution index, as TunableOp's calls do",
    Reason.NOT_NAMED: "of a routine, such as symm or trsm, that only an `operation` selects",
    Reason.PARTLY: "rewritten only in part: a later step was refused, and the library ran that one",
    Reason.NO_BLAS: "no plain GEMM, trsm or trmm of the same vendor could be loaded, for the steps",
    Reason.SLOWER: "faster natively, by the estimate of `profitable`",
    Reason.NO_GAIN: "`profitable` knows of no gain on this device, and a CPU never has one "
    "(with --arithmetic it decides as for that GPU)",
    Reason.FAILED_TRIAL: "their execution path failed its trial on this GPU",
    Reason.UNTIMED: "left by `profitable`, as nothing like them was timed on this GPU "
    "(`replay sweep --keep-times` can time them)",
    Reason.NO_FORMAT: "this GPU or its library lacks the recipe's format",
}


class Accumulate(IntEnum):
    """How the products of a recipe are summed."""

    CHUNKED = 0
    PLAIN = 1
    FP64 = 2


class Format(IntEnum):
    """The type in which the matrix unit takes a recipe's slices."""

    FP16 = 0
    BF16 = 1
    TF32 = 2
    INT8 = 3
    FP32 = 4


class Integers(IntEnum):
    """The operands whose slices are integers. A and B are bits."""

    NONE = 0
    A = 1
    B = 2
    BOTH = 3
    AUTO = 4


class Rounding(IntEnum):
    """The rule by which an emulated matrix unit adds products (native/emulation/models.c)."""

    FP32 = 0  # no matrix unit: one fused multiply-add at a time
    HOPPER = 1
    MI100 = 2
    MI200 = 3
    MI300 = 4


class Way(IntEnum):
    """What multiplies a product that a trial times."""

    NATIVE = 0
    VENDOR_TF32 = 1
    LIBRARY = 2  # the vendor's GEMM, on our slices
    FUSED = 3


class Request(IntEnum):
    """What an executor sends to the supplier of kernels, before a back end and a text."""

    KERNELS = 0  # the text is the library by which the program's installation is known
    REFUSED = 1  # it is the runtime's error


class Limit(IntEnum):
    LEAST_FLOP = 250_000_000
    """Any GPU does less work than this before a recipe's kernels could be launched."""
    RATIO_UNIT = 2**24
    """What stands for 1, in a plan's ratios of measured to estimated times."""


TALLY: Fields = (
    ("entries", "i8"),  # outputs that passed under the guard
    ("guarded", "i8"),  # those that it sent to the safe path
    ("unread", "i8"),  # GPU contexts whose share of `guarded` is missing
    ("fused", "i8"),  # calls whose slices a GPU multiplied with a kernel of ours
    ("unfused", "i8"),  # and with the vendor's library
)
"""Counters that a run's processes share. One for each reason follows, then one for each rule."""

ENUMS: tuple[type[IntEnum], ...] = (
    Reason,
    Accumulate,
    Format,
    Integers,
    Rounding,
    Way,
    Request,
    Limit,
)
RECORDS = {"tally": TALLY, "rates": tuple((name, "f8") for name in Rates._fields)}
