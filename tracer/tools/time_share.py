"""How much of a run went to GEMMs."""

import numpy as np

from tracer.specs.abi import Backend
from tracer.trace.reader import Trace
from tracer.trace.schema import Array
from tracer.trace.table import Table


def time_share(trace: Trace, calls: Table) -> float:
    """The part of the run, less the tracer's own time, during which one of `calls` was running.

    For a parallel job it is the mean over the ranks.
    """
    ranks = np.array([process.rank for process in trace.processes], int)
    if len(set(ranks)) < 2:
        return _share(trace.run.wall_ns, trace.calls, calls)
    everything = trace.calls
    shares = [
        _share(
            trace.run.wall_ns,
            everything[ranks[everything["process"]] == rank],
            calls[ranks[calls["process"]] == rank],
        )
        for rank in set(ranks)
    ]
    return float(np.mean(shares))


def host_span(trace: Trace, counted: Array) -> tuple[float, float]:
    """The seconds from the first CPU call to the end of the last, less the tracer's own, and the
    part of those in which one of the `counted` calls was running."""
    starts, stops = _host_spans(trace.calls)
    margins = trace.calls["overhead_ns"] // 2
    busy, with_ours = _covered(starts, stops), _covered(starts - margins, stops + margins)
    span = busy + (stops + margins).max() - (starts - margins).min() - with_ours
    return float(span / 1e9), _covered(starts[counted], stops[counted]) / max(1, int(span))


def _share(wall_ns: int, everything: Table, calls: Table) -> float:
    # The tracer's time lies about half before a call and half after. It lengthens the run only
    # where no other thread is in a GEMM meanwhile.
    starts, stops = _host_spans(everything)
    margins = everything["overhead_ns"] // 2
    overhead = _covered(starts - margins, stops + margins) - _covered(starts, stops)
    # Calls on a GPU start when they are queued, so their times add up.
    on_gpu = calls["backend"] != Backend.CPU
    devices = np.unique(calls["device"][on_gpu], return_inverse=True)[1]
    gpu = np.bincount(devices, calls["duration_ns"][on_gpu].clip(min=0)).max(initial=0)
    return min(1.0, float(_covered(*_host_spans(calls)) + gpu) / max(1, wall_ns - overhead))


def _host_spans(calls: Table) -> tuple[Array, Array]:
    on_cpu = calls["backend"] == Backend.CPU
    return calls["start_ns"], calls["start_ns"] + calls["duration_ns"].clip(min=0) * on_cpu


def _covered(starts: Array, stops: Array) -> int:
    """The length of the union of some spans."""
    starts, stops = np.sort(starts, kind="stable"), np.sort(stops, kind="stable")
    return int((stops - np.maximum(starts, np.append(starts[:1], stops[:-1]))).sum())
