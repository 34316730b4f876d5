"""The tiles of PyTorch's fused attention on a CPU, which on a GPU are no GEMM calls at all."""

from itertools import takewhile
from pathlib import PurePosixPath

import numpy as np

from tracer.support.terminal import percent
from tracer.support.text import counted
from tracer.trace.flops import call_flops
from tracer.trace.model import Frame, Site
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

_KERNEL = "_scaled_dot_product_flash_attention_cpu"  # and its `_backward`
_THREAD_POOLS = ("libgomp", "libomp", "libiomp")


def attention_tiles(trace: Trace) -> Array:
    """For each call, whether it is one.

    A worker thread's stack ends in the OpenMP runtime, short of the kernel's name. It is known by
    the frames that it shares with the thread that started the loop.
    """
    loops = {
        _within_loop(site)
        for site in trace.sites
        if any(_KERNEL in frame.function for frame in site.frames)
    }
    is_tile = np.array([_within_loop(site) in loops for site in trace.sites], bool)
    return is_tile[trace.calls["site"]]


def tiles_notes(trace: Trace) -> list[str]:
    """What to say of a GPU's times that leave them out."""
    if not (tiles := attention_tiles(trace)).any():
        return []
    flops = call_flops(trace.calls)
    share = percent(float(flops[tiles].sum() / max(flops.sum(), 1)))
    return [
        f"the times leave out {counted(tiles.sum(), 'call')} with {share} of the flops: they are "
        "the tiles of PyTorch's attention on a CPU. On a GPU that is one fused kernel, which no "
        "plan rewrites"
    ]


def _within_loop(site: Site) -> tuple[Frame, ...]:
    return tuple(
        takewhile(lambda x: not PurePosixPath(x.module).name.startswith(_THREAD_POOLS), site.frames)
    )
