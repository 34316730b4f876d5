"""The recorded calls for which a `gemm_calls` mark runs its test."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from replay.accuracy import call_errors
from replay.testing.public_call import Call
from tracer.errors import GemmtraceError, unknown
from tracer.selector import parse_selector
from tracer.specs.abi import Epilogue, State
from tracer.support.text import counted, shorten
from tracer.trace import model
from tracer.trace.reader import Trace

MAX_CASES = 20_000
_OPTIONS = ("select", "per_site")
_EXAMPLE = '@pytest.mark.gemm_calls("trace.h5", select="k: 512..")'


@dataclass(frozen=True)
class Case:
    call: Call
    name: str
    """The test's id, which is the same in every process."""
    obstacles: list[str]
    """Why it must be skipped, if it must."""


def cases(
    paths: Sequence[Any], options: Mapping[str, Any], opened: dict[Path, Trace]
) -> list[Case]:
    """From the arguments of a mark. Its traces are shared through `opened`, and stay open."""
    for name in options:
        if name not in _OPTIONS:
            raise GemmtraceError(unknown("option of gemm_calls", name, _OPTIONS))
    select = options.get("select")
    if not isinstance(select, str | None):
        raise GemmtraceError(f"select={select!r} is not text, as in {_EXAMPLE}")
    if not (paths and all(isinstance(path, str | os.PathLike) for path in paths)):
        raise GemmtraceError(f"gemm_calls takes the paths of traces, as in {_EXAMPLE}")
    found = []
    for path in map(Path, paths):
        if (whole_path := path.absolute()) not in opened:
            opened[whole_path] = Trace(whole_path)
        trace = opened[whole_path]
        prefix = f"{path.stem}-" if len(paths) > 1 else ""
        found += [
            Case(Call(trace, call.id), _name(prefix, call), _obstacles(call))
            for call in _chosen(trace, select, bool(options.get("per_site")))
        ]
    return found


def _chosen(trace: Trace, select: str | None, per_site: bool) -> list[model.Call]:
    selector = parse_selector(select)
    # A test takes each call for alpha·A·B + beta·C, unless it has asked for another operation.
    is_asked = (trace.calls["opt_in"] == 0) | bool(selector.operation)
    ids = np.flatnonzero(selector.mask(trace) & is_asked)
    if not len(ids):
        problem = f"select={select!r} matches no call of" if select else "there is no call in"
        raise GemmtraceError(f"{problem} {trace.path}")
    if per_site:
        held_first = ids[np.argsort(trace.calls["d_value"][ids] < 0, kind="stable")]
        ids = np.sort(held_first[np.unique(trace.calls["site"][held_first], return_index=True)[1]])
    if len(ids) > MAX_CASES:
        raise GemmtraceError(
            f"{trace.path} would give {counted(len(ids), 'test')}, and the limit is "
            f"{MAX_CASES:,}: choose fewer with select= or per_site=True"
        )
    calls = [trace.call(call_id) for call_id in ids.tolist()]
    if all(map(_obstacles, calls)):
        raise GemmtraceError(
            f"no chosen call of {trace.path} can be tested. In call {calls[0].id}, "
            f"{_obstacles(calls[0])[0]}"
        )
    return calls


def _name(prefix: str, call: model.Call) -> str:
    """As `3-mlp.py:42-64x128x32`, with nothing that a shell, `-k` or a node id would misread."""
    shape = f"{call.m}x{call.n}x{call.k}"
    if call.batch != 1:
        shape = f"{call.batch}of{shape}"
    parts = (f"{prefix}{call.id}", shorten(call.site.source), shorten(call.label), shape)
    if call.site.source in call.label:  # a node of the backward pass is both
        parts = (parts[0], "", *parts[2:])
    return re.sub(r"[^A-Za-z0-9_.:/+-]+|::+", "_", "-".join(filter(None, parts)))


def _obstacles(call: model.Call) -> list[str]:
    if call.state != State.DONE:
        return [f"no operands were recorded: its state is {call.state.name.lower()}"]
    if call_errors.is_empty(call):
        return ["the output is empty"]
    if call.epilogue == Epilogue.OTHER:
        return ["the epilogue cannot be computed"]
    if call.d.members != call.batch:
        return ["the outputs of the batch overlap"]
    return (
        [] if call_errors.has_values(call) else ["the operands were not captured (--capture full)"]
    )
