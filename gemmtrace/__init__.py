"""Record the GEMMs of an unmodified program, and measure what rewriting them does to its result.

The names in `__all__` are the whole Python API; docs/reference/api.md describes them. Each is
imported when it is first used.
"""

import importlib as _importlib

from gemmtrace import _own

# The commands start in this package, and Ctrl-C gives a traceback until it has been imported.
# So it does not import `typing`, or anything else that is slow.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from gemmtrace._applied import applied
    from gemmtrace._files import diff, doctor, export, extract, import_logs, recover
    from gemmtrace._matmul import matmul
    from gemmtrace._measuring import blame, probe, replay, selftest, sweep, tune
    from gemmtrace._pipeline import Pipeline
    from gemmtrace._reports import ReplayReport, Report, SelftestReport, SweepReport, TuneReport
    from gemmtrace._running import apply, job_env, record
    from gemmtrace._trace import Trace
    from replay.testing.public_call import Call
    from tracer.errors import GemmtraceError
    from tracer.regions import region

    __version__: str

__all__ = [
    "Call",
    "GemmtraceError",
    "Pipeline",
    "ReplayReport",
    "Report",
    "SelftestReport",
    "SweepReport",
    "Trace",
    "TuneReport",
    "applied",
    "apply",
    "blame",
    "diff",
    "doctor",
    "export",
    "extract",
    "import_logs",
    "job_env",
    "matmul",
    "probe",
    "record",
    "recover",
    "region",
    "replay",
    "selftest",
    "sweep",
    "tune",
]

_MODULES = {
    "gemmtrace._applied": ("applied",),
    "gemmtrace._files": ("diff", "doctor", "export", "extract", "import_logs", "recover"),
    "gemmtrace._matmul": ("matmul",),
    "gemmtrace._measuring": ("blame", "probe", "replay", "selftest", "sweep", "tune"),
    "gemmtrace._pipeline": ("Pipeline",),
    "gemmtrace._reports": ("ReplayReport", "Report", "SelftestReport", "SweepReport", "TuneReport"),
    "gemmtrace._running": ("apply", "job_env", "record"),
    "gemmtrace._trace": ("Trace",),
    "replay.testing.public_call": ("Call",),
    "tracer.errors": ("GemmtraceError",),
    "tracer.regions": ("region",),
}


if not TYPE_CHECKING:  # so that a type checker still finds a mistyped name

    def __getattr__(name):
        if name == "__version__":
            return _importlib.import_module("importlib.metadata").version(__name__)
        for module, names in _MODULES.items():
            if name in names:
                _own.set_aside_hidden()  # again, as the path may have changed
                globals()[name] = getattr(_importlib.import_module(_own.full_name(module)), name)
                return globals()[name]
        raise AttributeError(f"module 'gemmtrace' has no attribute {name!r}")

    def __dir__():
        return __all__


del TYPE_CHECKING
