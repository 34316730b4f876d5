"""The tables of a trace as NumPy types. docs/reference/trace-format.md is their specification."""

import importlib
from enum import IntEnum
from functools import cache
from string import ascii_uppercase
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from tracer.specs import abi
from tracer.specs.abi import DType

FORMAT = "gemmtrace"
VERSION = 2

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


class Copied(IntEnum):
    """How an `exact` edge's operand holds the output's elements at another address."""

    NO = 0
    WHOLE = 1  # it has the output's bytes
    WITHIN = 2  # it is a block of the output, a transpose, or some members
    AROUND = 3  # the output is such a part of it


ENUM_TYPES: tuple[type[IntEnum], ...] = (*abi.ENUMS, Evidence, Input)
_ENUMS = {enum.__name__: enum for enum in ENUM_TYPES}


def record_dtype(fields: abi.Fields) -> np.dtype[np.void]:
    """The packed NumPy type of a record. Enum fields keep their names in HDF5."""

    def field_dtype(code: str) -> Any:
        if code in _ENUMS:
            return h5py.enum_dtype({m.name.lower(): m.value for m in _ENUMS[code]}, basetype="u1")
        return "<" + code

    return np.dtype([(name, field_dtype(code)) for name, code in fields])


CALL = record_dtype(abi.CALL)
VALUE = record_dtype(abi.VALUE)
_EDGE_FIELDS = (
    ("source", "i8"),
    ("target", "i8"),
    ("operand", "Input"),
    ("evidence", "Evidence"),
    ("copied", "u1"),  # a `Copied`
)
STORED_EDGE = record_dtype(_EDGE_FIELDS)
EDGE = record_dtype((*_EDGE_FIELDS, ("gain", "f8")))
"""`gain` is the operand's relative change over the output's, in a probe; NaN if not measured."""

ITEM_SIZES = {
    dtype: 0 if dtype == DType.UNKNOWN else int(dtype.name.lstrip(ascii_uppercase)) // 8
    for dtype in DType
}


def with_gains(stored: Array, gains: Array) -> Array:
    """Rows of `EDGE`, from rows that have at least the columns of `STORED_EDGE`."""
    edges = np.empty(len(stored), EDGE)
    for name, _ in _EDGE_FIELDS:
        edges[name] = stored[name]
    edges["gain"] = gains
    return edges


@cache
def element_type(dtype: DType) -> np.dtype[Any]:
    """The NumPy type of an operand's elements. Raises TypeError for UNKNOWN."""
    if dtype == DType.BF16:  # the import can take a second, and few traces need it
        importlib.import_module("ml_dtypes")
    return np.dtype(dtype.name.lower().replace("fp", "float").replace("bf", "bfloat"))
