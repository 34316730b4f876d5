"""The checks that run the sample program under the preloaded interposer."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from passes.plan import Plan, Rule
from passes.refine import Refine
from replay.executor.abi import Reason
from replay.executor.compile import image_for
from replay.executor.image import Image
from replay.executor.planfile import write_plan
from replay.gpus.devices import blas_library, devices, lt_library
from replay.selftest.finding import Finding, Status, verdict
from replay.selftest.samples import BIAS, GELU, RELU, Sample
from tracer.errors import GemmtraceError
from tracer.record import launch
from tracer.record.recorder import new_run
from tracer.record.spool import Spool
from tracer.selector import Selector
from tracer.specs.abi import Backend, Capture, DType, Operation
from tracer.specs.entry_points import ENTRY_POINTS
from tracer.support.child import describe_end
from tracer.support.text import counted
from tracer.trace.model import Command
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

_REFINE = Plan((Rule(Selector(operation=tuple(Operation)), Refine().recipe),))
_Outputs = Sequence[tuple[int, Array]]
"""Each call's status, and its output as it left it."""


def interception(backend: Backend) -> Finding:
    """Every entry point that the library has, of every type, is seen and runs as ever."""
    samples = _entry_points(backend, only_fp32=False)
    with _run(backend, samples, Capture.META) as (trace, outputs, _):
        faults = [*_unrecorded(samples, trace), *_wrong(samples, outputs)]
    return verdict(f"{len(samples)} entry points are seen, and give their own results", faults)


def capture(backend: Backend) -> Finding:
    samples = _entry_points(backend)
    if backend != Backend.CPU:
        samples += _on_streams(backend, device_scalars=True)
    return verdict(
        f"the operands and results of {counted(len(samples), 'call')} are stored bit for bit",
        _captured(backend, samples),
    )


def entry_points(backend: Backend) -> Finding:
    samples = _entry_points(backend)
    return verdict(
        f"{len(samples)} fp32 entry points are rewritten, and agree with fp64",
        _rewritten(backend, samples),
    )


def lt(backend: Backend) -> Finding:
    try:
        samples = _lt(backend)
    except GemmtraceError as error:
        return Finding(str(error), Status.SKIPPED)
    return verdict(
        f"{samples[0].symbol} is captured and rewritten, with bias, ReLU and GELU",
        _captured(backend, samples) or _rewritten(backend, samples),
    )


def streams(backend: Backend) -> Finding:
    return verdict(
        "rewritten calls keep their order on two streams",
        _rewritten(backend, _on_streams(backend, device_scalars=False)),
    )


def device_scalars(backend: Backend) -> Finding:
    return verdict(
        "alpha and beta are read from the device, in the stream's order",
        _rewritten(backend, _on_streams(backend, device_scalars=True)),
    )


def faults_with(image: Image) -> list[str]:
    """What goes wrong when every kind of call is rewritten with these kernels."""
    backend = image.device.backend
    samples = [each for each in _entry_points(backend) if not each.entry.opt_in]
    samples += _on_streams(backend, device_scalars=True)
    with suppress(GemmtraceError):
        samples += _lt(backend)
    return _rewritten(backend, samples, image)


def _entry_points(backend: Backend, only_fp32: bool = True) -> list[Sample]:
    """One call of each that this library has, but for the grouped ones, with each flag in turn."""
    library = blas_library(backend)
    found = [x for x in ENTRY_POINTS if x.api.backend == backend and hasattr(library, x.symbol)]
    # NumPy's 64-bit OpenBLAS exports a few functions under the names of 32-bit ones.
    widths = {entry.bits for entry in found if entry.is_plain}
    symbols = [
        entry.symbol
        for entry in found
        if entry.bits in widths
        and not (entry.opaque or {"groups", "description"} & set(entry.roles))
        and not (entry.in_place_beside and hasattr(library, entry.in_place_beside))
        and (entry.dtype in (None, DType.FP32) or not only_fp32)
    ]
    if not symbols:
        raise GemmtraceError("the library has no entry point that we know")
    return [
        Sample(symbol, i % 2 > 0, i % 4 > 1, i % 3 > 0, right=i % 5 > 2, unit_diagonal=i % 7 > 3)
        for i, symbol in enumerate(symbols)
    ]


def _lt(backend: Backend) -> list[Sample]:
    """Raises if the Lt library is missing, or cannot make these calls by itself."""
    lt_library(backend)
    symbol = next(
        entry.symbol
        for entry in ENTRY_POINTS
        if entry.api.backend == backend and "description" in entry.roles
    )
    epilogues = (0, BIAS, BIAS | RELU, BIAS | GELU)
    samples = [Sample(symbol, i % 2 > 0, stream=1, epilogue=x) for i, x in enumerate(epilogues)]
    if backend == Backend.ROCM:  # a sound hipBLASLt may lack kernels for a GPU, or for fp32
        with tempfile.TemporaryDirectory() as folder:
            try:
                _execute(backend, samples, Path(folder), os.environ)
            except GemmtraceError as error:
                raise GemmtraceError(f"even without gemmtrace, {error}") from error
    return samples


def _on_streams(backend: Backend, device_scalars: bool) -> list[Sample]:
    symbol = _entry_points(backend)[0].symbol
    return [Sample(symbol, stream=1 + i % 2, device_scalars=device_scalars) for i in range(4)]


def _captured(backend: Backend, samples: Sequence[Sample]) -> list[str]:
    with _run(backend, samples, Capture.FULL) as (trace, outputs, _):
        if faults := [*_unrecorded(samples, trace), *_wrong(samples, outputs)]:
            return faults
        for seed, (sample, call) in enumerate(zip(samples, trace, strict=True)):
            expected = (*sample.factors(seed), sample.matrix(outputs[seed][1]))
            for name, matrix in zip("abd", expected, strict=True):
                differs = trace.matrix(getattr(call, name)) != matrix
                if np.any(differs & sample.written() if name == "d" else differs):
                    faults.append(f"{sample}: the trace holds another {name.upper()}")
    return faults


def _rewritten(
    backend: Backend, samples: Sequence[Sample], image: Image | None = None
) -> list[str]:
    images = [] if backend == Backend.CPU else [image or image_for(devices(backend)[0], "library")]
    with _run(backend, samples, Capture.META, images) as (trace, outputs, notes):
        if faults := list(_unrecorded(samples, trace)):
            return faults
    native = (
        f"{sample} ran natively: {Reason(code).text}"
        for sample, code in zip(samples, notes["reason"], strict=True)
        if code != Reason.REWRITTEN
    )
    return [*native, *_wrong(samples, outputs)]


def _unrecorded(samples: Sequence[Sample], trace: Trace) -> Iterator[str]:
    if len(trace) != len(samples):
        yield f"the program made {counted(len(samples), 'call')}, and {len(trace)} were recorded"
        return
    for sample, call in zip(samples, trace, strict=True):
        sizes = call.batch, call.m, call.n, call.k
        if (call.symbol, sizes) != (sample.symbol, sample.sizes):
            yield f"{sample} was recorded as {call.symbol}, of sizes {sizes}"


def _wrong(samples: Sequence[Sample], outputs: _Outputs) -> Iterator[str]:
    for seed, (sample, (status, output)) in enumerate(zip(samples, outputs, strict=True)):
        if fault := f"it returned status {status}" if status else sample.fault(seed, output):
            yield f"{sample}: {fault}"


@contextmanager
def _run(
    backend: Backend, samples: Sequence[Sample], level: Capture, images: list[Image] | None = None
) -> Iterator[tuple[Trace, _Outputs, Array]]:
    """The trace, the outputs, and the executor's notes. With `images` the calls are refined."""
    with tempfile.TemporaryDirectory() as name, launch.preloading() as environment:
        folder = Path(name)
        spool = Spool(folder / "spool")
        spool.folder.mkdir()
        environment |= spool.environment(level)
        if images is not None:
            environment |= write_plan(folder / "plan", _REFINE, images)
        command, outputs = _execute(backend, samples, folder, environment)
        notes = spool.assemble(folder / "trace.h5", new_run(command, level))
        with Trace(folder / "trace.h5") as trace:
            yield trace, outputs, notes


def _execute(
    backend: Backend, samples: Sequence[Sample], folder: Path, environment: Mapping[str, str]
) -> tuple[Command, _Outputs]:
    listing, outputs, log = folder / "samples.json", folder / "outputs.npz", folder / "log"
    listing.write_text(json.dumps(samples))
    program = (sys.executable, "-P", "-m", "replay.selftest.program")
    command = Command((*program, backend.name, str(listing), str(outputs)), str(Path.cwd()))
    with log.open("wb") as output:
        options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        if status := launch.start(command, environment, **options).wait():
            raise GemmtraceError(f"the sample program {describe_end(status, log)}")
    with np.load(outputs) as arrays:
        statuses, *results = arrays.values()
    return command, list(zip(statuses, results, strict=True))
