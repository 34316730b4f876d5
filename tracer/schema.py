"""The tables of a trace as NumPy types. docs/trace-format.md is their specification."""

from enum import IntEnum
from typing import Any

import h5py
import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tracer import abi
from tracer.abi import DType

FORMAT = "gemmtrace"
VERSION = 1

Array = NDArray[Any]


class Evidence(IntEnum):
    """Why an edge is believed."""

    ADDRESS = 0
    EXACT = 1
    PROBED = 2


class Input(IntEnum):
    """The operand at which an edge ends."""

    A = 0
    B = 1
    C = 2


_ENUM_TYPES: tuple[type[IntEnum], ...] = (*abi.ENUMS, Evidence, Input)
_ENUMS = {enum.__name__: enum for enum in _ENUM_TYPES}


def record_dtype(fields: abi.Fields) -> np.dtype[np.void]:
    """The packed NumPy type of a record. Enum fields keep their names in HDF5."""

    def field_dtype(code: str) -> Any:
        if code in _ENUMS:
            return h5py.enum_dtype({m.name.lower(): m.value for m in _ENUMS[code]}, basetype="u1")
        return "<" + code

    return np.dtype([(name, field_dtype(code)) for name, code in fields])


CALL = record_dtype(abi.CALL)
VALUE = record_dtype(abi.VALUE)
EDGE = record_dtype(
    (
        ("source", "i8"),
        ("target", "i8"),
        ("operand", "Input"),
        ("evidence", "Evidence"),
        # 1 where the operand is a whole copy of the output, at another address.
        ("copied", "u1"),
    )
)

ELEMENTS: dict[DType, np.dtype[Any]] = {
    DType.FP16: np.dtype(np.float16),
    DType.BF16: np.dtype(ml_dtypes.bfloat16),
    DType.FP32: np.dtype(np.float32),
    DType.FP64: np.dtype(np.float64),
    DType.COMPLEX64: np.dtype(np.complex64),
    DType.COMPLEX128: np.dtype(np.complex128),
    DType.INT8: np.dtype(np.int8),
    DType.INT32: np.dtype(np.int32),
}
