"""Turns a spool into a whole trace, edges included."""

import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tracer.errors import GemmtraceError
from tracer.graph.edges import infer_edges
from tracer.graph.proven import inherited_edges
from tracer.record.job import whole_run
from tracer.record.manifest import Manifest
from tracer.record.spool import Spool
from tracer.support import files, terminal
from tracer.trace.reader import Trace
from tracer.trace.writer import write_edges, write_run

_MANY_CALLS = 500_000  # their edges take some seconds, which would look like a hang


def make_trace(spool: Spool, manifests: list[Manifest], path: Path, keep: bool = False) -> None:
    """Puts a whole trace at `path` and removes the spool, or else leaves both as they were."""
    with files.replacing(path) as partial:
        try:
            spool.assemble(partial, whole_run(manifests), manifests[0].symbols)
            _add_edges_if_possible(partial)
        except (ValueError, GemmtraceError) as error:
            reason = error.__cause__ or error
            raise GemmtraceError(f"the spool {spool.folder} is damaged: {reason}") from error
        except MemoryError as error:
            raise GemmtraceError(f"cannot write {path}: there is not enough memory") from error
    if not keep:
        with suppress(OSError):  # renamed first, so that nothing takes half of it for a spool
            removed = spool.folder.rename(f"{spool.folder}.{os.getpid()}.spent")
            shutil.rmtree(removed, ignore_errors=True)


def add_edges(path: Path, recorded: Trace | None = None) -> None:
    """Infers a trace's edges. A re-run of `recorded` also takes those that a probe proved there."""
    with Trace(path) as trace:
        trace.edges = infer_edges(trace)
        edges = trace.edges if recorded is None else inherited_edges(trace, recorded)
    write_edges(path, edges)


def _add_edges_if_possible(path: Path) -> None:
    with Trace(path) as trace:
        if len(trace) >= _MANY_CALLS:
            terminal.say(
                f"finding which of the {len(trace):,} calls feeds which. That takes a while"
            )
        try:
            edges, problem = infer_edges(trace), ""
        except Exception as error:  # whatever it is, the calls are worth more than their edges
            problem = f"this trace has no edges, as they could not be inferred: {error!r}"
    if problem:
        write_run(path, replace(trace.run, caveats=(*trace.run.caveats, problem)))
    else:
        write_edges(path, edges)
