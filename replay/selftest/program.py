"""The sample program: `python -m replay.selftest.program BACKEND SAMPLES.json OUTPUTS.npz`.

It finds each function as the dynamic linker would for any program, so a preloaded one comes first.
"""

import ctypes
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from replay.gpus.devices import bindings, blas_library, lt_library, open_blas
from replay.selftest.samples import ALPHA, BETA, BIAS, ORDER, Sample
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend, DType
from tracer.specs.entry_points import Api
from tracer.specs.vendors import VENDORS
from tracer.trace.schema import Array, element_type

_CBLAS_CODES = (111, 112, 113), (121, 122), (141, 142), (131, 132)
_FORTRAN_CODES = (b"n", b"t", b"c"), (b"u", b"l"), (b"l", b"r"), (b"n", b"u")
_COLUMN_MAJOR, _NON_BLOCKING = 102, 1
_BLOCK_BYTES = _WORKSPACE_BYTES = 4 << 20
_ALIGNMENT = 256
_HEURISTIC_BYTES = (
    256  # room for a hipblasLtMatmulHeuristicResult_t, which starts with its algorithm
)
_LT_FP32 = {Backend.ROCM: 2, Backend.CUDA: 68}
_Pointer = ctypes.c_void_p


class _Host:
    """Makes calls on arrays where they lie."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._library = blas_library(backend)
        self._kept: list[Array] = []
        self.statuses: list[int] = []

    def place(self, array: Array, _stream: int) -> int:
        self._kept.append(array)
        return int(array.ctypes.data)

    def queue(self, sample: Sample, arrays: dict[str, Array]) -> int:
        """Starts the call. Returns the address at which `collect` will find its output."""
        values = self._values(sample, arrays)
        status = self._run(sample, values)
        self.statuses.append(0 if self.backend == Backend.CPU else status)  # a BLAS returns none
        return int(values[sample.output].value)

    def collect(self, array: Array, address: int) -> None:
        """Waits for the calls, and brings an output into its array."""

    def _run(self, sample: Sample, values: dict[str, Any]) -> int:
        roles = ("c" + role[1:] if role[0] == "d" else role for role in sample.entry.roles)
        return int(_function(self._library, sample.symbol)(*(values[role] for role in roles)))

    def _values(self, sample: Sample, arrays: dict[str, Array]) -> dict[str, Any]:
        """What to pass for each role of tracer/specs/entry_points.py. D is C."""
        entry, vendor = sample.entry, VENDORS.get(self.backend)
        numbers = dict(zip(("batch", "m", "n", "k"), sample.sizes, strict=True))
        values: dict[str, Any] = {"layout": _COLUMN_MAJOR, "solution": 0, "flags": 0}
        for name, array in arrays.items():
            address = self.place(array, sample.stream)
            values[name] = _Pointer(address)
            if entry.indirect:
                members = address + array[0].nbytes * np.array(ORDER)
                values[f"{name}_array"] = _Pointer(self.place(members, 0))
            numbers |= {
                f"{name}_ld": array.shape[2],
                f"{name}_stride": array[0].size,
                f"{name}_offset": 0,
            }
        for name, number in numbers.items():
            is_wide = entry.bits == 64 or (vendor and name.endswith(("stride", "offset")))
            integer = (ctypes.c_int64 if is_wide else ctypes.c_int32)(number)
            values[name] = ctypes.byref(integer) if entry.api is Api.FORTRAN else integer
        for name, value in (("alpha", ALPHA), ("beta", BETA)):
            scalar = np.array(value, element_type(entry.scalar_type(name) or sample.dtype))
            if sample.device_scalars:
                values[name] = _Pointer(self.place(scalar, sample.stream))
            elif entry.api is Api.CBLAS and scalar.dtype.kind == "f":
                values[name] = np.ctypeslib.as_ctypes(scalar)
            else:
                values[name] = scalar.ctypes
        codes: tuple[Any, ...] = _FORTRAN_CODES if entry.api is Api.FORTRAN else _CBLAS_CODES
        if vendor:
            codes = vendor.ops, vendor.fills, vendor.sides, vendor.diagonals
        ops, fills, sides, diagonals = codes
        values["trans_a"] = ops[sample.trans_a * (2 if entry.operation.is_hermitian else 1)]
        values["trans_b"] = ops[sample.trans_b]
        values["fill"] = values["a_fill"] = fills[not sample.upper]
        values |= {"side": sides[sample.right], "unit_diagonal": diagonals[sample.unit_diagonal]}
        if vendor:
            code = next(code for code, each in vendor.types.items() if each == sample.dtype)
            values |= {f"{name}_type": code for name in "abc"}
            values |= {
                "compute_type": vendor.computes[DType.FP32],
                "algorithm": vendor.default_algorithm,
            }
        return values


class _Gpu(_Host):
    """Operands arrive and results leave on a call's own stream, and nothing waits until the end.

    So work that is put on another stream finds NaN, or is too late.
    """

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self._gpu = bindings(backend)
        self._streams = {0: 0}
        self._handles: dict[int, _Pointer] = {}
        self._free = range(0)
        self._workspace = _Pointer(self._allocate(_WORKSPACE_BYTES))  # Lt's calls share a stream

    def place(self, array: Array, stream: int) -> int:
        address = self._upload(array)
        if not stream:
            return address
        late = self._nans_like(array)
        self._gpu("copy_async", late, address, array.nbytes, self._stream(stream))
        return late

    def queue(self, sample: Sample, arrays: dict[str, Array]) -> int:
        if not sample.stream:
            return super().queue(sample, arrays)
        kept = self._nans_like(arrays[sample.output])
        output = super().queue(sample, arrays)
        self._gpu(
            "copy_async", kept, output, arrays[sample.output].nbytes, self._stream(sample.stream)
        )
        return kept

    def collect(self, array: Array, address: int) -> None:
        while self._streams:
            self._gpu("stream_wait", self._streams.popitem()[1])
        self._gpu("download", array.ctypes.data, address, array.nbytes)

    def _allocate(self, size: int) -> int:
        """From a few large blocks, as the program has hundreds of small arrays."""
        if size > len(self._free):
            start = int(self._gpu("allocate", _BLOCK_BYTES))
            self._free = range(start, start + _BLOCK_BYTES)
        address, self._free = self._free.start, self._free[size + -size % _ALIGNMENT :]
        return address

    def _upload(self, array: Array) -> int:
        address = self._allocate(array.nbytes)
        self._gpu("upload", address, array.ctypes.data, array.nbytes)
        return address

    def _nans_like(self, array: Array) -> int:
        address = self._upload(np.full_like(array, np.nan))
        self._gpu("stream_wait", 0)  # CUDA's uploads may return before the bytes have arrived
        return address

    def _stream(self, number: int) -> int:
        if number not in self._streams:
            self._streams[number] = int(self._gpu("stream_create", _NON_BLOCKING))
        return self._streams[number]

    def _run(self, sample: Sample, values: dict[str, Any]) -> int:
        if "description" in sample.entry.roles:
            return self._run_lt(sample, values)
        if sample.stream not in self._handles:
            self._handles[sample.stream] = _Pointer()
            create = open_blas(self.backend)[1]
            _check(create.__name__, create(ctypes.byref(self._handles[sample.stream])))
        handle, names = self._handles[sample.stream], VENDORS[self.backend].blas
        stream = _Pointer(self._stream(sample.stream))
        for role, value in (("set_stream", stream), ("set_pointer_mode", sample.device_scalars)):
            _check(names[role], self._library[names[role]](handle, value))
        return super()._run(sample, values | {"handle": handle})

    def _run_lt(self, sample: Sample, values: dict[str, Any]) -> int:
        library, prefix = lt_library(self.backend), sample.symbol.removesuffix("Matmul")

        def create(kind: str, *arguments: object) -> _Pointer:
            made, name = _Pointer(), f"{prefix}{kind}Create"
            _check(name, _function(library, name)(ctypes.byref(made), *arguments))
            return made

        def layout(name: str, *sizes: int) -> tuple[_Pointer, _Pointer]:
            sizes = sizes[::-1] if getattr(sample, f"trans_{name}", False) else sizes
            rows, cols = map(ctypes.c_uint64, sizes)
            return values[name], create("MatrixLayout", 0, rows, cols, values[f"{name}_ld"])

        description = create("MatmulDesc", _LT_FP32[self.backend], 0)
        attributes: dict[str, Any] = {
            "trans_a": ctypes.c_int32(values["trans_a"]),
            "trans_b": ctypes.c_int32(values["trans_b"]),
            "epilogue": ctypes.c_uint32(sample.epilogue or 1),
            **({"bias": values["bias"]} if sample.epilogue & BIAS else {}),
        }
        setter = _function(library, f"{prefix}MatmulDescSetAttribute")
        for name, value in attributes.items():
            code = VENDORS[self.backend].lt.description[name]
            size = ctypes.c_size_t(ctypes.sizeof(value))
            _check(setter.__name__, setter(description, code, ctypes.byref(value), size))
        _, m, n, k = sample.sizes
        output = layout("c", m, n)
        handle, a, b, algorithm = create(""), layout("a", m, k), layout("b", k, n), None
        if self.backend == Backend.ROCM:  # cuBLASLt finds one itself; older hipBLASLts crash
            algorithm, count = ctypes.create_string_buffer(_HEURISTIC_BYTES), ctypes.c_int()
            problem = (handle, description, a[1], b[1], output[1], output[1])
            find = library.hipblasLtMatmulAlgoGetHeuristic
            preference = create("MatmulPreference")
            if find(*problem, preference, 1, algorithm, ctypes.byref(count)) or not count.value:
                raise GemmtraceError("hipBLASLt has no fp32 kernel for this GPU")
        status = _function(library, sample.symbol)(
            *(handle, description, values["alpha"], *a, *b),
            *(values["beta"], *output, *output, algorithm),
            self._workspace,
            ctypes.c_size_t(_WORKSPACE_BYTES),
            _Pointer(self._stream(sample.stream)),
        )
        return int(status)


def _function(library: ctypes.CDLL, symbol: str) -> Any:
    """Through the global scope, where the interposer comes first if it is loaded."""
    ctypes.CDLL(library._name, ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(None)[symbol]


def _check(function: str, status: int) -> None:
    if status:
        raise GemmtraceError(f"{function} returned status {status}")


def main(backend_name: str, listing: str, outputs: str) -> None:
    backend = Backend[backend_name]
    caller = (_Host if backend == Backend.CPU else _Gpu)(backend)
    samples = [Sample(*each) for each in json.loads(Path(listing).read_text())]
    arrays = [sample.stored(seed) for seed, sample in enumerate(samples)]
    addresses = list(map(caller.queue, samples, arrays))
    written = [each[sample.output] for sample, each in zip(samples, arrays, strict=True)]
    for array, address in zip(written, addresses, strict=True):
        caller.collect(array, address)
    np.savez(outputs, caller.statuses, *written)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except GemmtraceError as error:
        sys.exit(str(error))
