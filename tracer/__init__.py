"""What ran? The interposer, the recorder, the trace format and the dependency graph."""

from tracer.regions import region

__all__ = ["region"]
