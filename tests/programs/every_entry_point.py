"""Calls each entry point of one API as its row of the table describes it, and checks the result.

Usage: every_entry_point.py API [LIBRARY...]. It runs under the interposer, whose symbols it calls.
The real library then judges the row: a wrong role or width gives a wrong product.
"""

import ctypes
import sys

import numpy as np

from replay.devices import bindings, devices, open_blas
from tracer.abi import Backend, DType
from tracer.entry_points import ENTRY_POINTS, Api
from tracer.schema import element_type
from tracer.vendors import VENDORS

M, N, K, BATCH, ALPHA, BETA = 3, 4, 5, 2, 2, 3


def operands(entry):
    """Small integers, as (member, column, row) with a row of padding. A is stored transposed."""
    rng = np.random.default_rng(0)
    dtype = element_type(entry.dtype or DType.FP32)
    members = BATCH if "batch" in entry.roles else 1

    def draw(rows, cols):
        real, imaginary = rng.integers(-4, 5, (2, members, cols, rows + 1))
        return (real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)

    return {"a": draw(K, M), "b": draw(K, N), "c": draw(M, N)}


def matrices(entry):
    """op(A), B, C, and the right D."""
    a, b, c = (x[:, :, :-1].mT for x in operands(entry).values())
    return a.mT, b, c, ALPHA * a.mT @ b + BETA * c


def arguments(entry, addresses, handle):
    dtype, vendor = entry.dtype or DType.FP32, VENDORS.get(entry.api.backend)
    integer = ctypes.c_int64 if entry.bits == 64 else ctypes.c_int32
    sizes = {"m": M, "n": N, "k": K, "batch": BATCH}
    found = {"handle": handle, "layout": 102, "solution": 0, "flags": 0}
    for name, array in operands(entry).items():
        sizes[f"{name}_ld"] = array.shape[2]
        found[name] = ctypes.c_void_p(addresses[name])
        found[f"{name}_stride"] = ctypes.c_int64(array[0].size)
    for name, value in (("alpha", ALPHA), ("beta", BETA)):
        scalar = np.array(value, element_type(dtype))
        by_value = entry.api is Api.CBLAS and scalar.dtype.kind == "f"
        found[name] = np.ctypeslib.as_ctypes(scalar) if by_value else scalar.ctypes
    for name, value in sizes.items():
        found[name] = ctypes.byref(integer(value)) if entry.api is Api.FORTRAN else integer(value)
    ops = vendor.ops if vendor else (b"n", b"t") if entry.api is Api.FORTRAN else (111, 112)
    found["trans_b"], found["trans_a"] = ops[:2]
    if vendor:
        code = next(code for code, each in vendor.types.items() if each == dtype)
        found |= {f"{name}_type": code for name in "abc"}
        found |= {"compute_type": vendor.fp32_compute, "algorithm": vendor.default_algorithm}
    return [found["c" + role[1:] if role[0] == "d" else role] for role in entry.roles]


def main(api, *libraries):
    for library in libraries:
        ctypes.CDLL(library)
    handle = ctypes.c_void_p()
    gpu = api.backend != Backend.CPU and devices(api.backend) and bindings(api.backend)
    if gpu:
        assert open_blas(api.backend)[1](ctypes.byref(handle)) == 0
    for entry in (entry for entry in ENTRY_POINTS if entry.api is api):
        arrays = operands(entry)
        addresses = {name: array.ctypes.data for name, array in arrays.items()}
        for name, array in arrays.items() if gpu else ():
            addresses[name] = int(gpu("allocate", array.nbytes))
            gpu("upload", addresses[name], array.ctypes.data, array.nbytes)
        status = ctypes.CDLL(None)[entry.symbol](*arguments(entry, addresses, handle))
        if gpu:
            assert status == 0, (entry.symbol, status)
            gpu("download", arrays["c"].ctypes.data, addresses["c"], arrays["c"].nbytes)
        np.testing.assert_array_equal(arrays["c"][:, :, :-1].mT, matrices(entry)[3], entry.symbol)


if __name__ == "__main__":
    main(Api[sys.argv[1]], *sys.argv[2:])
