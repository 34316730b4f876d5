"""Makes any calls to rocBLAS, valid or not: rocblas_calls.py CALLS.json RESULTS.json

A call is a symbol, and the arguments that differ from `DEFAULTS`, by their roles in
tracer/specs/entry_points.py. A matrix is the name of a buffer, and None is a null pointer.
Its result is its status, and a checksum of all the buffers, which is null if none has changed.
"""

import ctypes
import json
import sys
import zlib
from pathlib import Path

import numpy as np

from replay.gpus.devices import bindings, blas_library
from tracer.specs.abi import Backend, DType
from tracer.specs.entry_points import ENTRY_POINTS
from tracer.specs.vendors import ROCM
from tracer.trace.schema import element_type

N, T, C, UPPER, LOWER = 111, 112, 113, 121, 122
STORED, UNIT, LEFT, RIGHT = 131, 132, 141, 142
F16, F32, F64, C32, C64, I8, I32, BF16 = 150, 151, 152, 154, 155, 160, 162, 168
DEFAULTS = {
    **{"handle": True, "device_scalars": False, "size_query": False},
    **{"trans_a": N, "trans_b": N, "fill": UPPER, "m": 4, "n": 3, "k": 2, "batch": 2},
    **{"side": LEFT, "a_fill": UPPER, "unit_diagonal": STORED},
    **{"alpha": 2, "beta": 3, "compute_type": F32, "algorithm": 0, "solution": 0, "flags": 0},
    **{"a": "a", "b": "b", "c": "c", "d": "c"},
    **{
        f"{x}_{name}": v for x in "abcd" for name, v in {"type": F32, "ld": 5, "stride": 30}.items()
    },
    **{f"{x}_offset": 0 for x in "abc"},
}
ENTRIES = {entry.symbol: entry for entry in ENTRY_POINTS}
_BUFFER_BYTES, _MEMBER_BYTES = 8192, 1024


class Caller:
    def __init__(self):
        self.gpu, self.library = bindings(Backend.ROCM), blas_library(Backend.ROCM)
        ctypes.CDLL(self.library._name, ctypes.RTLD_GLOBAL)
        self.handle = ctypes.c_void_p()
        assert self.library.rocblas_create_handle(ctypes.byref(self.handle)) == 0
        # Numbers that are finite in every type, as each half is a small fp16.
        halves = np.random.default_rng(0).integers(1, 9, 2 * _BUFFER_BYTES).astype(np.float16)
        self.initial = (halves / 4).view(np.uint8)
        self.buffers = self.place(self.initial)
        # From the middle, to allow a negative stride.
        self.matrices = {
            x: self.buffers + _BUFFER_BYTES * (i * 2 + 1) // 2 for i, x in enumerate("abcd")
        }
        self.arrays = {
            name: self.place(start + _MEMBER_BYTES * np.array([0, 2, 1]))
            for name, start in self.matrices.items()
        }
        self.scalars = self.place(np.zeros(32, np.uint8))

    def place(self, array, address=None):
        address = address or int(self.gpu("allocate", array.nbytes))
        self.gpu("upload", address, array.ctypes.data, array.nbytes)
        return address

    def argument(self, entry, role, given):
        value = given[role.removesuffix("_array")]
        if role == "handle":
            return self.handle if value else None
        if value is None:
            return None
        if role in ("alpha", "beta"):
            dtype = entry.dtype or ROCM.types.get(given["compute_type"], DType.FP64)
            scalar = np.array([value] * 2, element_type(dtype))
            if not given["device_scalars"]:
                return scalar.ctypes
            return ctypes.c_void_p(self.place(scalar[:1], self.scalars + 16 * (role == "beta")))
        if isinstance(value, str):
            return ctypes.c_void_p((self.arrays if entry.indirect else self.matrices)[value])
        is_size = role in ("m", "n", "k", "batch") or role.endswith("_ld")
        is_wide = role.endswith(("_stride", "_offset")) or (is_size and entry.bits == 64)
        return (ctypes.c_int64 if is_wide else ctypes.c_int32)(value)

    def call(self, symbol, changes):
        entry, given, library = ENTRIES[symbol], DEFAULTS | changes, self.library
        roles = entry.roles
        if entry.in_place_beside and hasattr(library, entry.in_place_beside):
            roles = [role for role in roles if role.partition("_")[0] != "d"]
        arguments = [self.argument(entry, role, given) for role in roles]
        assert library.rocblas_set_pointer_mode(self.handle, given["device_scalars"]) == 0
        if given["size_query"]:
            assert library.rocblas_start_device_memory_size_query(self.handle) == 0
        # A preloaded function comes first, as it would for a program that is linked to rocBLAS.
        status = ctypes.CDLL(None)[symbol](*arguments)
        if given["size_query"]:
            size = ctypes.byref(ctypes.c_size_t())
            assert library.rocblas_stop_device_memory_size_query(self.handle, size) == 0
        now = np.empty_like(self.initial)
        self.gpu("download", now.ctypes.data, self.buffers, now.nbytes)
        if np.array_equal(now, self.initial):
            return status, None
        self.place(self.initial, self.buffers)
        return status, zlib.crc32(now)


def command(work, calls):
    work.write("calls.json", json.dumps(calls))
    return sys.executable, __file__, "calls.json", "results.json"


def results(work):
    return [tuple(each) for each in json.loads((work.path / "results.json").read_text())]


if __name__ == "__main__":
    caller = Caller()
    found = [caller.call(*each) for each in json.loads(Path(sys.argv[1]).read_text())]
    Path(sys.argv[2]).write_text(json.dumps(found))
