"""A table whose columns are read when they are first used."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, overload

import numpy as np

from tracer.specs.abi import DIMENSIONS, Side
from tracer.trace.schema import Array


class Table:
    """It is indexed like a structured array. Most work needs a few of a call's sixty columns."""

    def __init__(self, dtype: np.dtype[np.void], length: int, read: Callable[[str], Array]) -> None:
        self.dtype = dtype
        self._length = length
        self._read = read
        self._columns: dict[str, Array] = {}

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, key: str | list[str]) -> Array: ...
    @overload
    def __getitem__(self, key: Any) -> Any: ...

    def __getitem__(self, key: Any) -> Any:
        """A column, several as a structured array, one row, or some rows as another table."""
        if isinstance(key, str):
            if key not in self._columns:
                self._columns[key] = self._read(key)
            return self._columns[key]
        if isinstance(key, int | np.integer):
            return self._rows[key]
        if isinstance(key, list) and key and isinstance(key[0], str):
            return self._joined(key)
        rows = np.arange(len(self))[key]
        return Table(self.dtype, len(rows), lambda name: self[name][rows])

    def named(self, column: str, names: Sequence[str]) -> list[str]:
        """Each row's name, for a column that indexes `names`."""
        return [names[index] for index in self[column].tolist()]

    @cached_property
    def _rows(self) -> Array:
        return self._joined(list(self.dtype.names or ()))

    def _joined(self, names: list[str]) -> Array:
        joined = np.empty(len(self), [(name, self.dtype[name]) for name in names])
        for name in names:
            joined[name] = self._columns[name] if name in self._columns else self._read(name)
        return joined


def operand_sizes(calls: Table, name: str, ids: Array) -> tuple[Array, Array]:
    """The rows and columns of one operand of the calls `ids`, as the product sees it."""
    rows, cols = [*(calls[size][ids] for size in DIMENSIONS[name]), np.ones_like(ids)][:2]
    if name in ("a", "b"):
        rows = np.where(
            calls["side"][ids] == Side.RIGHT, calls["k" if name == "a" else "m"][ids], rows
        )
    return rows, cols
