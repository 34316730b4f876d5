"""Sorts rows into groups, and small values into batches."""

from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

import numpy as np

from tracer.trace.schema import Array

_Piece = TypeVar("_Piece", bound=Sized)


def number_rows(*columns: Array) -> Array:
    """A small number for each row, the same for equal rows."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if (column != column[:1]).any():
            codes = np.unique(column, return_inverse=True)[1]
            numbers = np.unique(numbers * len(codes) + codes, return_inverse=True)[1]
    return numbers


def grouped(items: Array, keys: Array) -> list[Array]:
    """The items that share each key, by rising key, and in their own order within a group."""
    order = np.argsort(keys, kind="stable")
    return np.split(items[order], np.flatnonzero(np.diff(keys[order])) + 1) if len(items) else []


def grouped_in_order(items: Array, keys: Array) -> list[Array]:
    """The groups of `grouped`, sorted by their first items instead of their keys."""
    return sorted(grouped(items, keys), key=lambda group: group[0])


def batches(pieces: Iterable[_Piece], length: int) -> Iterator[list[_Piece]]:
    """Consecutive pieces that together have at least this length, and then the rest."""
    batch, total = [], 0
    for piece in pieces:
        batch.append(piece)
        if (total := total + len(piece)) >= length:
            yield batch
            batch, total = [], 0
    if total:
        yield batch
