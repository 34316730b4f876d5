"""Reads the logs that rocBLAS writes under ROCBLAS_LAYER. docs/logs.md gives the rules."""
