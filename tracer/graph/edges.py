"""Infers which call feeds which, from addresses and contents. See docs/internals/edges.md."""

from array import array
from collections.abc import Iterator

import numpy as np

from tracer.graph.contents import Contents, comparable, read_bits, read_stored
from tracer.graph.copies import rearranged_copies, whole_copies
from tracer.graph.footprint import Footprint, Overlap, footprints, overlap
from tracer.graph.shadow import Shadow
from tracer.graph.triangles import FILLS, Triangle
from tracer.graph.views import find_view
from tracer.specs.abi import OPERANDS, Backend
from tracer.support.text import counted
from tracer.trace import schema
from tracer.trace.grouping import grouped
from tracer.trace.reader import Trace
from tracer.trace.schema import Array, Copied, Evidence, Input
from tracer.trace.table import Table

_CHUNK = 1024
"""How many calls are turned into Python objects at a time."""


def infer_edges(trace: Trace) -> Array:
    """The `exact` and `address` edges of a trace, sorted by target, operand and source."""
    contents = Contents(trace)
    spaces = _address_spaces(trace.calls)
    parts = (part for ids in spaces for part in _in_place(trace, ids, contents))
    in_place = np.concatenate([np.empty(0, schema.EDGE), *parts])
    early = ~_ordered(trace.calls, in_place)
    # A GPU call may be queued to wait for one that has not finished, so there a hint remains.
    in_place["evidence"][early] = Evidence.ADDRESS
    in_place = in_place[~early | (trace.calls["backend"][in_place["source"]] != Backend.CPU)]

    explained = np.zeros((len(trace), len(Input)), bool)
    exact = in_place[in_place["evidence"] == Evidence.EXACT]
    explained[exact["target"], exact["operand"]] = True
    copies = _copies(trace, explained, contents)

    # A copy has replaced whatever an earlier call had left at the operand's address.
    replaced = np.zeros_like(explained)
    filling = copies[copies["copied"] != Copied.AROUND]
    replaced[filling["target"], filling["operand"]] = True
    edges = np.concatenate((copies, in_place[~replaced[in_place["target"], in_place["operand"]]]))
    return np.asarray(edges[np.unique(edge_keys(edges, len(trace)), return_index=True)[1]])


def edge_keys(edges: Array, calls: int) -> Array:
    """A number for each edge, which sorts by target, operand and source."""
    keys: Array = (edges["target"] * len(Input) + edges["operand"]) * calls + edges["source"]
    return keys


def count_edges(edges: Array) -> str:
    """As in "5 edges (2 exact, 3 address)"."""
    counts = np.bincount(edges["evidence"], minlength=len(Evidence))
    order = (Evidence.EXACT, Evidence.PROBED, Evidence.ADDRESS)
    kinds = ", ".join(f"{counts[kind]:,} {kind.name.lower()}" for kind in order if counts[kind])
    return counted(len(edges), "edge") + (f" ({kinds})" if kinds else "")


def carry(trace: Trace, edge: np.void, output: Array, operand_values: Array) -> int:
    """Moves a replacement for an exact edge's source output into its target operand.

    Both arrays are in `Trace.stored` form. Shared elements are overwritten where the recorded
    operand has the bits of the recorded output; applying an operand's edges in order of source
    then leaves each element to its last writer. Returns how many numbers were overwritten. Of an
    operand that stands for a triangle, only that triangle is sure to be.
    """
    if edge["copied"]:
        return _carry_copy(trace, edge, output, operand_values)

    def footprint(name: str, call_id: int) -> Footprint:
        return Footprint(*footprints(trace, name, np.array([call_id]))[0].tolist())

    source = footprint("d", edge["source"])
    target = footprint(OPERANDS[edge["operand"]], edge["target"])
    if not _comparable(source, target):
        return 0
    if source == target:
        operand_values[...] = output.reshape(operand_values.shape)
        return operand_values.size
    shared, dtype = overlap(source, target), source.dtype
    if triangle := Triangle.of(trace.calls, OPERANDS[edge["operand"]], edge["target"]):
        shared, dtype = triangle.clip(shared), triangle.dtype
    written, read = (read_bits(trace, each.value, dtype) for each in (source, target))
    flat = operand_values.reshape(-1)
    new, old = output.reshape(-1), flat
    if dtype != source.dtype:
        new, old = (x.view(x.real.dtype) for x in (np.ascontiguousarray(new), flat))
    count = 0
    for from_source, from_target in shared.elements(written.itemsize):
        same = written[from_source] == read[from_target]
        old[from_target] = np.where(same, new[from_source], old[from_target])
        count += int(same.sum())
    if not operand_values.flags.c_contiguous:  # then `flat` may be a copy
        operand_values[...] = flat.reshape(operand_values.shape)
    return count


def _address_spaces(calls: Table) -> list[Array]:
    """The ids of the calls in each process's host memory, and in its device memory."""
    spaces = 2 * calls["process"].astype(np.int64) + (calls["backend"] != Backend.CPU)
    return grouped(np.arange(len(calls)), spaces)


def _in_place(trace: Trace, ids: Array, contents: Contents) -> Iterator[Array]:
    """Edges from the last writers of what the calls `ids` read."""
    outputs = footprints(trace, "d", ids)
    shadow = Shadow(outputs)

    has_triangle = np.column_stack(
        [trace.calls[FILLS[x]][ids] != 0 if x in FILLS else np.zeros(len(ids), bool) for x in "abc"]
    )

    def triangle_of(reader: int, operand: int) -> Triangle | None:
        if not has_triangle.item(reader, operand):
            return None
        return Triangle.of(trace.calls, OPERANDS[operand], ids.item(reader))

    def agree(writer: int, read: Footprint, shared: Overlap, triangle: Triangle | None) -> bool:
        source = Footprint(*outputs[writer].tolist())
        dtype = triangle.dtype if triangle else read.dtype
        return _comparable(source, read) and contents.agree(source, read, shared, dtype)

    def compare(
        read: Footprint, writers: set[int], triangle: Triangle | None
    ) -> Iterator[tuple[int, bool]]:
        if read.value < 0 and not triangle:
            yield from ((writer, False) for writer in writers)
            return
        for writer, pieces in shadow.pieces(read):
            source = Footprint(*outputs[writer].tolist())
            shared = Overlap(source.locate(pieces.address), pieces.offset, pieces.length)
            shared = triangle.clip(shared) if triangle else shared
            if len(shared.length):
                yield writer, agree(writer, read, shared, triangle)

    parts = array("q")
    for first in range(0, len(ids), _CHUNK):
        chunk = ids[first : first + _CHUNK]
        calls = np.stack([footprints(trace, name, chunk) for name in "abcd"], axis=1)
        for reader, operand, read, writers in shadow.run(calls, first):
            for writer, exact in compare(read, writers, triangle_of(reader, operand)):
                parts.extend((writer, reader, operand, exact))
    sources, targets, operands, verdicts = np.frombuffer(parts, np.int64).reshape(-1, 4).T
    yield _table(ids[sources], ids[targets], operands, verdicts, Copied.NO)

    # Where the operand is one whole output, their rows in the value index decide.
    sources, targets, operands = np.frombuffer(shadow.wholes, np.int64).reshape(-1, 3).T
    written = np.full(len(ids), -1)
    written[sources] = outputs[sources, -1]
    distinctive = np.where(contents.is_trivial(ids, written), -1, written)[sources]
    values = np.column_stack([trace.calls[f"{name}_value"][ids] for name in "abc"])
    same = (distinctive >= 0) & (distinctive == values[targets, operands])
    # They cannot if it is read as a triangle, since its value then has another beside that.
    differs = (values[targets, operands] >= 0) & (values[targets, operands] != written[sources])
    for row in np.flatnonzero(differs & has_triangle[targets, operands]).tolist():
        if triangle := triangle_of(targets[row], operands[row]):
            (read,) = footprints(trace, OPERANDS[operands[row]], ids[targets[[row]]]).tolist()
            same[row] = agree(sources[row], Footprint(*read), triangle.whole(), triangle)
    yield _table(ids[sources], ids[targets], operands, same, Copied.NO)


def _copies(trace: Trace, explained: Array, contents: Contents) -> Array:
    whole = [_table(*each, True, Copied.WHOLE) for each in whole_copies(trace, explained, contents)]
    explained = explained.copy()
    for each in whole:
        explained[each["target"], each["operand"]] = True
    links = np.array(list(rearranged_copies(trace, explained)), np.int64).reshape(-1, 4)
    sources, targets, operands, how = links.T
    copies = np.concatenate((*whole, _table(sources, targets, operands, True, how)))
    return np.asarray(copies[_ordered(trace.calls, copies)])


def _carry_copy(trace: Trace, edge: np.void, output: Array, operand_values: Array) -> int:
    """It needs no footprint, so it also serves a batch whose members lie at uneven distances."""
    source, name, target = edge["source"], OPERANDS[edge["operand"]], edge["target"]
    if not comparable(trace, source, name, target):
        return 0
    if trace.calls["d_value"][source] == trace.calls[f"{name}_value"][target]:
        operand_values[...] = output.reshape(operand_values.shape)
        return operand_values.size
    written, read = read_stored(trace, "d", source), read_stored(trace, name, target)
    if edge["copied"] == Copied.WITHIN and (view := find_view(read, written)):
        operand_values[...] = view.of(output.reshape(-1)).reshape(operand_values.shape)
        return read.size
    if edge["copied"] == Copied.AROUND and (view := find_view(written, read)):
        flat = operand_values.flatten()
        view.of(flat)[...] = output.reshape(view.shape)
        operand_values[...] = flat.reshape(operand_values.shape)
        return written.size
    return 0


def _comparable(source: Footprint, target: Footprint) -> bool:
    return source.value >= 0 and target.value >= 0 and source.dtype == target.dtype


def _ordered(calls: Table, edges: Array) -> Array:
    """Whether each source can have finished before its target began.

    Capturing a GPU call's output waits for its stream. So where there are values to compare, the
    calls of one thread are in order whatever their streams, and other threads' are by the clock.
    """
    sources, targets = edges["source"], edges["target"]
    same_thread = calls["process"][sources] == calls["process"][targets]
    same_thread &= calls["thread"][sources] == calls["thread"][targets]
    finish = calls["start_ns"][sources] + calls["duration_ns"][sources]
    ordered: Array = same_thread | (finish <= calls["start_ns"][targets])
    return ordered


def _table(
    sources: Array, targets: Array, operand: Array | int, exact: Array | bool, copied: Array | int
) -> Array:
    edges = np.zeros(len(sources), schema.EDGE)
    edges["source"], edges["target"], edges["operand"] = sources, targets, operand
    edges["evidence"] = np.where(exact, Evidence.EXACT, Evidence.ADDRESS)
    edges["copied"], edges["gain"] = copied, np.nan
    return edges
