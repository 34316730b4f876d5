"""Applies a plan to the calls of this very process, for as long as a block lasts."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import xxhash

from replay.apply.main import Application, ApplyOptions
from replay.executor.abi import Reason
from replay.executor.attached import kernels_for_any_gpu
from replay.executor.planfile import write_plan
from tracer.errors import GemmtraceError
from tracer.record import layers
from tracer.support import terminal
from tracer.trace.schema import Array

_loaded: dict[bytes, tuple[layers.Hook, Array]] = {}
"""By the digest of a plan's file, its hook and its tally. The executor never frees a plan."""
_loading = threading.Lock()


class Counts:
    """What has become of the calls since a block began, and until it ended."""

    def __init__(self, running: Array, layout: np.dtype[np.void]) -> None:
        self._running, self._before, self._layout = running, running.copy(), layout

    @property
    def calls(self) -> int:
        return int(self._tally()["reasons"].sum())

    @property
    def rewritten(self) -> int:
        return int(self._tally()["reasons"][Reason.REWRITTEN])

    def __repr__(self) -> str:
        return f"Counts(calls={self.calls}, rewritten={self.rewritten})"

    def _tally(self) -> np.void:
        tally: np.void = (self._running - self._before).view(self._layout)[0]
        return tally


class LoadedApplication:
    """A plan and its kernels, ready for any number of blocks."""

    def __init__(self, options: ApplyOptions, quiet: bool) -> None:
        self._application, self._quiet = Application.of(options), quiet
        self._kernels = kernels_for_any_gpu(options.arithmetic, options.kernel)
        with _loading, tempfile.TemporaryDirectory(prefix="gemmtrace-") as folder:
            path, counts = Path(folder, "plan"), Path(folder, "tally")
            settings = write_plan(path, self._application.plan, self._kernels.images)
            if (digest := xxhash.xxh3_128_digest(path.read_bytes())) not in _loaded:
                counts.write_bytes(bytes(self._application.layout.itemsize))
                hook = layers.open_hook(settings | {"GEMMTRACE_TALLY": str(counts)})
                assert hook
                _loaded[digest] = hook, np.asarray(np.memmap(counts, np.int64, "r"))
        self._hook, self._running = _loaded[digest]

    @contextmanager
    def block(self) -> Iterator[Counts]:
        """Unless an exception ends it, it reports as `replay apply` does."""
        application, counts = self._application, Counts(self._running, self._application.layout)
        try:
            with layers.applying(self._hook, settle=not self._quiet):
                yield counts
        finally:
            counts._running = self._running.copy()
        if not self._quiet:
            terminal.say("\n".join(application.summary(counts._tally(), self._kernels, 0)))
        if application.options.strict and (misfits := application.misfits(counts._tally())):
            raise GemmtraceError(f"the plan does not fit this block: {misfits[0]}")
