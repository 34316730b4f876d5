"""Reads the arrays in a binary result file. Nothing is unpickled, and no other file is opened."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from replay.observe import torch_files
from replay.observe.members import chosen, element_type, leaves
from tracer.errors import GemmtraceError
from tracer.trace.schema import Array

_PICKLED = "it is pickled, and loading a pickle could run code. Save numeric arrays instead"
_DAMAGE = (OSError, ValueError, TypeError, LookupError, EOFError, zipfile.BadZipFile, zlib.error)
_ONLY_A_DIMENSION = b"This is a netCDF dimension but not a netCDF variable"

Members = Iterator[tuple[str, Array]]


def read_arrays(path: Path, member: str | None) -> Members | None:
    """The file's arrays by name, read one at a time, or None if it may be text."""
    with path.open("rb") as file:
        head = file.read(9)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):  # the second is an empty archive
        return plain(_archive(path, member))
    if head.startswith(b"\x89HDF") or h5py.is_hdf5(path):  # the signature may follow a user block
        return plain(_hdf5(path, member))
    if head[4:] == b"\0\0\0\0{":
        return plain(_safetensors(path, member))
    if re.match(rb"\x80[\x02-\x05]", head):
        raise GemmtraceError(_PICKLED)
    if re.match(rb"CDF[\x01\x02\x05]", head):
        raise GemmtraceError("it is classic netCDF. Write netCDF-4, or convert by `nccopy -k nc4`")
    if not head.startswith(np.lib.format.MAGIC_PREFIX):
        return None
    if member is not None:
        raise GemmtraceError("an .npy file has no members")
    return plain(_npy(path))


def plain(members: Members) -> Members:
    """Splits records into their fields, and gives all that is not numbers as text."""
    try:
        for name, array in members:
            if fields := array.dtype.names:
                yield from plain((f"{name}[{field}]", array[field]) for field in fields)
            elif array.dtype.type.__module__ == "ml_dtypes":
                yield name, array.astype(np.float32)
            elif array.dtype.kind in "biufcU":
                yield name, array
            elif array.dtype.kind == "V" and array.dtype.itemsize <= 2:
                raise GemmtraceError(
                    f"{name or 'it'} has no type, as when bfloat16 or float8 is saved. Save it as "
                    "float32"
                )
            else:
                texts = [_text(each) for each in array.flat]
                yield name, np.array(texts, np.dtypes.StringDType()).reshape(array.shape)
    except _DAMAGE as error:
        raise GemmtraceError(f"it is damaged or incomplete: {error}") from error


def _text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _npy(path: Path) -> Members:
    """A program may save several arrays to one open file."""
    with path.open("rb") as file:
        count = 0
        while file.peek(1):
            count += 1
            yield f"array {count}" if count > 1 else "", _read_npy(file, _PICKLED)


def _archive(path: Path, member: str | None) -> Members:
    with zipfile.ZipFile(path) as archive:
        files = archive.namelist()
        if pickled := next((x for x in files if re.fullmatch(r"[^/]+/data\.pkl", x)), None):
            found = leaves(torch_files.load(archive, pickled))
            for name in chosen(list(found), member, "."):
                yield name, found[name].array(name or "it")
            return
        names = [name.removesuffix(".npy") for name in files if name.endswith(".npy")]
        if files and not names:
            raise GemmtraceError("it is a zip archive or a spreadsheet, and not .npz")
        for name in chosen(names, member, "/"):
            with archive.open(f"{name}.npy") as file:
                advice = f"its member {name!r} is pickled. Choose a numeric one: {path.name}:MEMBER"
                yield name, _read_npy(file, advice)


def _read_npy(file: IO[bytes], if_pickled: str) -> Array:
    try:
        array: Array = np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle=False" in str(error):
            raise GemmtraceError(if_pickled) from error
        raise
    return array


def _safetensors(path: Path, member: str | None) -> Members:
    with path.open("rb") as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        tensors = json.loads(file.read(min(start, path.stat().st_size) - 8))
        tensors.pop("__metadata__", None)
        for name in chosen(sorted(tensors), member, "."):
            first, end = tensors[name]["data_offsets"]
            if not 0 <= first <= end <= path.stat().st_size - start:
                raise ValueError(f"{name} lies past its end")
            file.seek(start + first)
            array = np.frombuffer(file.read(end - first), element_type(tensors[name]["dtype"]))
            yield name, array.reshape(tensors[name]["shape"])


def _hdf5(path: Path, member: str | None) -> Members:
    with h5py.File(path, "r", locking=False) as file:
        names: list[str] = []
        file.visit(lambda name: names.append(f"/{name}"))  # follows no soft or external link
        datasets = [name for name in names if _is_variable(file[name])]
        is_netcdf = "_NCProperties" in file.attrs
        for name in chosen(datasets, member and f"/{member.lstrip('/')}", "/"):
            yield name, _unpacked(_read_dataset(file[name]), file[name], is_netcdf)


def _is_variable(node: Any) -> bool:
    if not isinstance(node, h5py.Dataset) or node.shape is None:
        return False
    title = node.attrs.get("NAME")
    return not (isinstance(title, bytes) and title.startswith(_ONLY_A_DIMENSION))


def _read_dataset(dataset: Any) -> Array:
    if dataset.is_virtual or dataset.external:
        raise GemmtraceError(
            f"{dataset.name} keeps its data in other files. Observe those, or choose another member"
        )
    array = np.asarray(dataset[()])
    ragged = isinstance(h5py.check_vlen_dtype(dataset.dtype), np.dtype)
    if ragged and array.dtype == object and array.size:
        return np.concatenate(list(array.flat))
    return array


def _unpacked(array: Array, dataset: Any, is_netcdf: bool) -> Array:
    """A netCDF variable in its own units, with NaN for its fill values."""
    given = dataset.attrs
    is_packed = array.dtype.kind in "iu" and ("scale_factor" in given or "add_offset" in given)
    if not (array.dtype.kind == "f" or is_packed):
        return array
    fills = [np.ravel(given[name]) for name in ("_FillValue", "missing_value") if name in given]
    if is_netcdf and dataset.fillvalue:  # the default, which no attribute states
        fills.append(np.ravel(dataset.fillvalue))
    missing = np.isin(array, np.concatenate(fills).astype(array.dtype)) if fills else False
    if is_packed:
        scale, offset = given.get("scale_factor", 1), given.get("add_offset", 0)
        array = np.asarray(array * float(np.ravel(scale)[0]) + float(np.ravel(offset)[0]))
    np.copyto(array, np.nan, where=missing)
    return array
