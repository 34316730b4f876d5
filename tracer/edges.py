"""Infers which call feeds which, from addresses and contents. docs/graph.md gives the rules."""

from array import array
from collections.abc import Iterator

import numpy as np

from tracer import schema
from tracer.abi import OPERANDS, Backend
from tracer.contents import Contents, read_bits
from tracer.footprint import Footprint, Overlap, footprints, overlap
from tracer.schema import Array, Evidence, Input
from tracer.shadow import Shadow
from tracer.table import Table
from tracer.trace import Trace

_CHUNK = 1024
"""How many calls are turned into Python objects at a time."""


def infer_edges(trace: Trace) -> Array:
    """The `exact` and `address` edges of a trace, sorted by target, operand and source."""
    contents = Contents(trace)
    found = array("q")
    for ids in _address_spaces(trace.calls):
        for edge in _in_place(trace, ids, contents):
            found.extend(edge)
    in_place = _table(*np.frombuffer(found, np.int64).reshape(-1, 4).T, copied=False)
    in_place = in_place[_ordered(trace.calls, in_place["source"], in_place["target"])]

    explained = np.zeros((len(trace), len(Input)), bool)
    exact = in_place[in_place["evidence"] == Evidence.EXACT]
    explained[exact["target"], exact["operand"]] = True
    copies = np.concatenate(list(_copies(trace, explained, contents)))

    # A copy has replaced whatever an earlier call had left at the operand's address.
    replaced = np.zeros_like(explained)
    replaced[copies["target"], copies["operand"]] = True
    edges = np.concatenate((in_place[~replaced[in_place["target"], in_place["operand"]]], copies))
    order = np.lexsort((edges["source"], edges["operand"], edges["target"]))
    return np.asarray(edges[order], schema.EDGE)


def carry(trace: Trace, edge: np.void, output: Array, operand_values: Array) -> int:
    """Moves a replacement for an exact edge's source output into its target operand.

    Both arrays are in `Trace.stored` form. Shared elements are overwritten where the recorded
    operand has the bits of the recorded output; applying an operand's edges in order of source
    then leaves each element to its last writer. Returns how many elements were overwritten.
    """

    def footprint(name: str, call_id: int) -> Footprint:
        return Footprint(*footprints(trace, name, np.array([call_id]))[0].tolist())

    source = footprint("d", edge["source"])
    target = footprint(OPERANDS[edge["operand"]], edge["target"])
    if not _comparable(source, target):
        return 0
    if source == target or (edge["copied"] and source.value == target.value):
        operand_values[...] = output.reshape(operand_values.shape)
        return operand_values.size
    written, read = read_bits(trace, source), read_bits(trace, target)
    new, flat = output.reshape(-1), operand_values.reshape(-1)
    count = 0
    for from_source, from_target in overlap(source, target).elements(written.itemsize):
        same = written[from_source] == read[from_target]
        flat[from_target] = np.where(same, new[from_source], flat[from_target])
        count += int(same.sum())
    if not operand_values.flags.c_contiguous:  # then `flat` may be a copy
        operand_values[...] = flat.reshape(operand_values.shape)
    return count


def _address_spaces(calls: Table) -> list[Array]:
    """The ids of the calls in each process's host memory, and in its device memory."""
    spaces = 2 * calls["process"].astype(np.int64) + (calls["backend"] != Backend.CPU)
    order = spaces.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(spaces[order])) + 1)


def _in_place(trace: Trace, ids: Array, contents: Contents) -> Iterator[tuple[int, int, int, bool]]:
    """(source, target, operand, is exact) for each last writer of what the calls `ids` read."""
    outputs = footprints(trace, "d", ids)
    shadow = Shadow(outputs)

    def compare(read: Footprint, writers: set[int]) -> Iterator[tuple[int, bool]]:
        if read.value < 0:
            yield from ((writer, False) for writer in writers)
            return
        for writer, pieces in shadow.pieces(read):
            source = Footprint(*outputs[writer].tolist())
            shared = Overlap(source.locate(pieces.address), pieces.offset, pieces.length)
            yield writer, _comparable(source, read) and contents.agree(source, read, shared)

    for first in range(0, len(ids), _CHUNK):
        chunk = ids[first : first + _CHUNK]
        calls = np.stack([footprints(trace, name, chunk) for name in "abcd"], axis=1)
        for reader, operand, read, writers in shadow.run(calls, first):
            writer, target = min(writers), ids.item(reader)
            *place, dtype, value = outputs[writer].tolist()
            if len(writers) == 1 and read[:-1] == [*place, dtype]:
                # The operand is one whole output, so their rows in the value index decide.
                source = ids.item(writer)
                exact = read[-1] == value >= 0 and not contents.is_stock(source, dtype, value)
                yield source, target, operand, exact
            else:
                for writer, exact in compare(Footprint(*read), writers):
                    yield ids.item(writer), target, operand, exact


def _copies(trace: Trace, explained: Array, contents: Contents) -> Iterator[Array]:
    """Edges to the operands, not yet `explained`, that can only be a copy of one call's output."""
    calls, never = trace.calls, len(trace)

    def holders(name: str) -> Array:
        return np.flatnonzero((calls[f"{name}_used"] != 0) & (calls[f"{name}_value"] >= 0))

    def first_holder(name: str, ids: Array) -> Array:
        first = np.full(len(trace.values), never)
        np.minimum.at(first, calls[f"{name}_value"][ids], ids)
        return first

    producers = holders("d")
    producer = first_holder("d", producers)
    rival = first_holder("d", producers[producer[calls["d_value"][producers]] != producers])
    first_read = np.minimum.reduce([first_holder(name, holders(name)) for name in "abc"])

    for operand, name in enumerate("abc"):
        targets = holders(name)
        values = calls[f"{name}_value"][targets]
        likely = (producer[values] < first_read[values]) & (targets <= rival[values])
        likely &= ~explained[targets, operand]
        sources, targets = producer[values][likely], targets[likely]
        keep = _ordered(calls, sources, targets)
        outputs = footprints(trace, "d", sources)
        keep &= (outputs[:, -2:] == footprints(trace, name, targets)[:, -2:]).all(axis=1)
        for row in np.flatnonzero(keep):
            output = Footprint._make(outputs[row].tolist())
            keep[row] = output.value >= 0 and contents.is_distinctive(output)
        yield _table(sources[keep], targets[keep], operand, True, copied=True)


def _comparable(source: Footprint, target: Footprint) -> bool:
    return source.value >= 0 and target.value >= 0 and source.dtype == target.dtype


def _ordered(calls: Table, sources: Array, targets: Array) -> Array:
    """Whether each source can have finished before its target began.

    A device call's host times say nothing of when it ran, so there the order of issue decides.
    """
    same_thread = np.logical_and.reduce(
        [calls[field][sources] == calls[field][targets] for field in ("process", "thread")]
    )
    finish = calls["start_ns"][sources] + calls["duration_ns"][sources]
    on_device = calls["backend"][sources] != Backend.CPU
    ordered: Array = same_thread | on_device | (finish <= calls["start_ns"][targets])
    return ordered


def _table(
    sources: Array, targets: Array, operand: Array | int, exact: Array | bool, *, copied: bool
) -> Array:
    edges = np.zeros(len(sources), schema.EDGE)
    edges["source"], edges["target"], edges["operand"] = sources, targets, operand
    edges["evidence"] = np.where(exact, Evidence.EXACT, Evidence.ADDRESS)
    edges["copied"], edges["gain"] = copied, np.nan
    return edges
