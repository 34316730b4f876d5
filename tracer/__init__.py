"""What ran? The interposer, the recorder, the trace format and the dependency graph."""
