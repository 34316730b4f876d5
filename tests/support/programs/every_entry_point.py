"""Calls entry points as their rows of the table describe them, and checks the results.

Usage: every_entry_point.py LIBRARY SYMBOL..., where a GPU's library is ROCM or CUDA. It runs under
the interposer, whose symbols it calls. The real library then judges each row: a wrong role or
width gives a wrong product. With --device-scalars among the symbols, alpha and beta lie on the GPU.
"""

import ctypes
import sys
import zlib

import numpy as np

from replay.gpus.devices import bindings, blas_library, devices, open_blas
from tracer.specs.abi import Backend, DType, Operation
from tracer.specs.entry_points import ENTRY_POINTS, Api
from tracer.specs.vendors import VENDORS
from tracer.trace.schema import element_type

N, K, BATCH, ALPHA, BETA = 4, 5, 3, 2, 3
ORDER = [0, 2, 1]  # of the members in an array of pointers, so that no stride describes them


def options(entry):
    """The flags of its call. They differ from one symbol to the next, so that all are tried."""
    bits = np.random.default_rng(zlib.crc32(entry.symbol.encode())).integers(2, size=6).tolist()
    names = ("layout", "side", "unit_diagonal", "trans_a", "lower", "conjugate")
    found = {
        x: bit and (x in entry.roles or x in names[4:]) for x, bit in zip(names, bits, strict=True)
    }
    if entry.operation.is_rank_update:
        found["conjugate"] = entry.operation.is_hermitian
    found["trans_a"] *= 1 + found["conjugate"]
    return found


def sizes(entry):
    m = 3 if "m" in entry.roles else N
    return m, N, K if "k" in entry.roles else N if options(entry)["side"] else m


def operands(entry):
    """Small integers, as they lie in memory: (member, line, a number of padding and then a run)."""
    rng, flags = np.random.default_rng(0), options(entry)
    dtype = element_type(entry.dtype or DType.FP32)
    members, (m, n, k) = BATCH if "batch" in entry.roles else 1, sizes(entry)

    def draw(rows, cols):
        lines, run = (rows, cols) if flags["layout"] else (cols, rows)
        real, imaginary = rng.integers(-4, 5, (2, members, lines, run + 1))
        return (real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)

    a = (k, k) if "side" in entry.roles else (k, m) if flags["trans_a"] else (m, k)
    b = (m, n) if "side" in entry.roles else a if entry.operation.is_rank_update else (k, n)
    arrays = {"a": draw(*a), "b": draw(*b), "c": draw(m, n)}
    if entry.operation == Operation.TRSM:  # so that the solution is exact
        arrays["a"][:, range(k), range(1, k + 1)] = -2
    return arrays


def output(entry):
    return "c" if entry.takes("c") or entry.takes("d") else "b"


def logical(entry, stored):
    members = stored[ORDER if entry.indirect else slice(None), :, 1:]
    return members if options(entry)["layout"] else members.mT


def completed(entry, x):
    """The whole matrix that one triangle of `x` stands for."""
    flags, operation = options(entry), entry.operation
    beside = np.tril(x, -1) if flags["lower"] else np.triu(x, 1)
    diagonal = np.eye(x.shape[-1], dtype=x.dtype) * (1 if flags["unit_diagonal"] else x)
    if operation.is_hermitian:
        return beside + diagonal.real + beside.conj().mT
    return beside + diagonal + beside.mT * (operation.is_rank_update or operation == Operation.SYMM)


def matrices(entry):
    """op(A), op(B), C and D, as a trace is to hold them."""
    flags, operation = options(entry), entry.operation
    a, b, c = (logical(entry, x) for x in operands(entry).values())

    def op(x):
        return (x, x.mT, x.conj().mT)[flags["trans_a"]]

    def adjoint(x):
        return x.conj().mT if operation.is_hermitian else x.mT

    def times(x, y):
        return np.einsum("zik,zkj->zij", *((y, x) if flags["side"] else (x, y)))

    if operation.is_rank_update:
        b = adjoint(op(b if entry.takes("b") else a))
    a = op(completed(entry, a) if "side" in entry.roles else a)
    if operation == Operation.TRSM:  # a triangle's inverse has multiples of 2^-k here
        return a, b, None, ALPHA * times(np.round(np.linalg.inv(a) * 64) / 64, b)
    d = ALPHA * times(a, b)
    if operation == Operation.TRMM:
        return a, b, None, d
    d = (d + adjoint(d) if operation.is_rank_2k else d) + BETA * c
    return a, b, *(completed(entry, x) if "fill" in entry.roles else x for x in (c, d))


def arguments(entry, addresses, place, handle, device_scalars=False):
    dtype, vendor = entry.dtype or DType.FP32, VENDORS.get(entry.api.backend)
    arrays, listed = operands(entry), "groups" in entry.roles
    numbers = dict(zip("mnk", sizes(entry), strict=True)) | {"batch": BATCH, "groups": 1}
    flags = options(entry)
    found = {"handle": handle, "layout": 102 - flags["layout"], "solution": 0, "flags": 0}
    for name, array in arrays.items():
        first = addresses[name] + array.itemsize * ("a_offset" not in entry.roles)
        pointers = np.array([first + member * array[0].nbytes for member in ORDER])
        found |= {name: ctypes.c_void_p(first), f"{name}_array": ctypes.c_void_p(place(pointers))}
        numbers |= {
            f"{name}_ld": array.shape[2],
            f"{name}_stride": array[0].size,
            f"{name}_offset": 1,
        }
    for name, value in (("alpha", ALPHA), ("beta", BETA)):
        scalar = np.array(value, element_type(entry.scalar_type(name) or dtype))
        by_value = entry.api is Api.CBLAS and scalar.dtype.kind == "f" and not listed
        found[name] = np.ctypeslib.as_ctypes(scalar) if by_value else scalar.ctypes
        if device_scalars:
            found[name] = ctypes.c_void_p(place(scalar))
    for name, value in numbers.items():
        is_wide = entry.bits == 64 or (vendor and name.endswith(("stride", "offset")))
        number = (ctypes.c_int64 if is_wide else ctypes.c_int32)(value)
        by_address = entry.api is Api.FORTRAN or (listed and name != "groups")
        found[name] = ctypes.byref(number) if by_address else number
    for name, choice, letters, first, kind in (
        ("trans_a", flags["trans_a"], "ntc", 111, "ops"),
        ("trans_b", 0, "ntc", 111, "ops"),
        ("fill", flags["lower"], "ul", 121, "fills"),
        ("a_fill", flags["lower"], "ul", 121, "fills"),
        ("unit_diagonal", flags["unit_diagonal"], "nu", 131, "diagonals"),
        ("side", flags["side"], "lr", 141, "sides"),
    ):
        code = getattr(vendor, kind)[choice] if vendor else first + choice
        in_c = ctypes.byref(ctypes.c_int(code)) if listed else code
        found[name] = letters[choice].encode() if entry.api is Api.FORTRAN else in_c
    if vendor:
        code = next(code for code, each in vendor.types.items() if each == dtype)
        found |= {f"{name}_type": code for name in "abc"}
        found |= {
            "compute_type": vendor.computes[DType.FP32],
            "algorithm": vendor.default_algorithm,
        }
    return [found["c" + role[1:] if role[0] == "d" else role] for role in entry.roles]


def main(library, *symbols):
    handle, gpu, kept, allocated = ctypes.c_void_p(), None, [], []
    device_scalars = "--device-scalars" in symbols
    if library in Backend.__members__:
        devices(Backend[library])
        gpu = bindings(Backend[library])
        assert open_blas(Backend[library])[1](ctypes.byref(handle)) == 0
        blas, names = blas_library(Backend[library]), VENDORS[Backend[library]].blas
        if device_scalars:
            assert blas[names["set_pointer_mode"]](handle, 1) == 0
        library = blas._name
    ctypes.CDLL(library, ctypes.RTLD_GLOBAL)

    def place(array):
        kept.append(array)
        if not gpu:
            return array.ctypes.data
        allocated.append(address := int(gpu("allocate", array.nbytes)))
        gpu("upload", address, array.ctypes.data, array.nbytes)
        return address

    for entry in (entry for entry in ENTRY_POINTS if entry.symbol in symbols):
        arrays = operands(entry)
        addresses = {name: place(array) for name, array in arrays.items()}
        written = arrays[output(entry)]
        before = logical(entry, written).copy()
        given = arguments(entry, addresses, place, handle, device_scalars)
        status = ctypes.CDLL(None)[entry.symbol](*given)
        if gpu:
            assert status == 0, (entry.symbol, status)
            gpu("download", written.ctypes.data, addresses[output(entry)], written.nbytes)
        while allocated:  # each slows every synchronisation of the stand-in
            gpu("release", allocated.pop())
        expected = matrices(entry)[-1]
        if "fill" in entry.roles:
            lower = np.tri(N, dtype=bool)
            expected = np.where(lower if options(entry)["lower"] else lower.T, expected, before)
        np.testing.assert_array_equal(logical(entry, written), expected, entry.symbol)


if __name__ == "__main__":
    main(*sys.argv[1:])
