"""Record the GEMMs of an unmodified program, and measure what rewriting them does to its result.

The names in `__all__` are the whole Python API; docs/api.md describes them. Each is imported when
it is first used.
"""

import importlib as _importlib
import importlib.util as _util
import pathlib as _pathlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from gemmtrace._matmul import matmul
    from gemmtrace._measuring import blame, probe, replay, sweep, tune
    from gemmtrace._pipeline import Pipeline
    from gemmtrace._reports import ReplayReport, Report, TuneReport
    from gemmtrace._running import apply, record
    from gemmtrace._trace import Trace
    from replay.public_call import Call
    from tracer.errors import GemmtraceError

__all__ = [
    "Call",
    "GemmtraceError",
    "Pipeline",
    "ReplayReport",
    "Report",
    "Trace",
    "TuneReport",
    "apply",
    "blame",
    "matmul",
    "probe",
    "record",
    "replay",
    "sweep",
    "tune",
]

_HOMES = {
    "gemmtrace._matmul": ("matmul",),
    "gemmtrace._measuring": ("blame", "probe", "replay", "sweep", "tune"),
    "gemmtrace._pipeline": ("Pipeline",),
    "gemmtrace._reports": ("ReplayReport", "Report", "TuneReport"),
    "gemmtrace._running": ("apply", "record"),
    "gemmtrace._trace": ("Trace",),
    "replay.public_call": ("Call",),
    "tracer.errors": ("GemmtraceError",),
}


def _check_not_hidden() -> None:
    """A user's own `replay.py` comes first on the path, and importing it would run it."""
    for package in ("tracer", "passes", "replay"):
        spec = _util.find_spec(package)
        if spec and spec.origin and not _pathlib.Path(spec.origin).match(f"{package}/__init__.py"):
            raise ImportError(
                f"{spec.origin} hides gemmtrace's own package `{package}`: rename that file, or "
                "use the commands, which it does not disturb"
            )


if not _typing.TYPE_CHECKING:  # so that a type checker still finds a mistyped name

    def __getattr__(name):
        for module, names in _HOMES.items():
            if name in names:
                _check_not_hidden()
                globals()[name] = getattr(_importlib.import_module(module), name)
                return globals()[name]
        raise AttributeError(f"module 'gemmtrace' has no attribute {name!r}")

    def __dir__():
        return __all__
