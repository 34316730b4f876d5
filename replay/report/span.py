"""The time from a run's first GEMM to its last, without the time that measuring it took."""

from dataclasses import dataclass

import numpy as np

from replay.costs.attention import attention_tiles
from tracer.specs.abi import Backend
from tracer.support.terminal import percent, seconds_text
from tracer.tools.time_share import host_span
from tracer.trace.grouping import grouped, number_rows
from tracer.trace.reader import Trace
from tracer.trace.schema import Array


@dataclass(frozen=True)
class Span:
    native_seconds: float
    plan_seconds: float
    gemm_share: float | None = None
    """Of the native span, where the plan's was estimated from that. None if both were measured."""

    @property
    def speedup(self) -> float:
        return self.native_seconds / self.plan_seconds

    def line(self) -> str:
        gain = f"{self.speedup:.2f} times as fast"
        if self.gemm_share is None:
            return (
                f"First GEMM to last, measured: {seconds_text(self.plan_seconds)} with the plan "
                f"and {seconds_text(self.native_seconds)} natively: {gain}."
            )
        return (
            f"First GEMM to last, estimated: {gain}, if GEMMs take {percent(self.gemm_share)} of "
            f"it there as they do of its {seconds_text(self.native_seconds)} here."
        )


def measured_span(native: tuple[Trace, Array], planned: tuple[Trace, Array]) -> Span | None:
    """From two runs on a GPU, each given as its trace and the executor's notes."""
    before, after = device_span(*native), device_span(*planned)
    return Span(before, after) if before > 0 and after > 0 else None


def estimated_span(native: Trace, gemm_speedup: float) -> Span | None:
    """Amdahl's law, with the share that GEMMs have in a run on this CPU."""
    seconds, share = host_span(native, ~attention_tiles(native))
    if seconds <= 0 or set(native.backends) != {Backend.CPU}:
        return None
    return Span(seconds, seconds * (1 - share + share / gemm_speedup), share)


def device_span(trace: Trace, notes: Array) -> float:
    """The longest span among the processes' devices, by their own clocks, or 0 if it is unknown.

    Sketches on two streams may overlap, and storing values holds a stream up, by unknown amounts.
    """
    calls = trace.calls
    ids = np.flatnonzero((calls["backend"] != Backend.CPU) & (calls["d_used"] != 0))
    timed = (notes["spent_ns"][ids] > 0) & (calls["duration_ns"][ids] >= 0)
    if not timed.all() or (calls["d_value"][ids] >= 0).any():
        return 0
    spans = [0]
    for own in grouped(ids, number_rows(calls["process"][ids], calls["device"][ids])):
        if len(np.unique(calls["stream"][own])) > 1:
            return 0
        began, spent = notes["began_ns"][own], notes["spent_ns"][own]
        between = slice(own[0], own[-1])
        on_cpu = calls["backend"][between] == Backend.CPU
        on_cpu &= calls["process"][between] == calls["process"][own[0]]
        sketching = (spent - calls["duration_ns"][own]).sum()
        recording = calls["overhead_ns"][between][on_cpu].sum()
        spans.append((began + spent).max() - began.min() - sketching - recording)
    return max(spans) / 1e9
