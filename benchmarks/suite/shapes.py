"""Measures single GEMMs, as cublas_sgemm.c makes them: natively, with TF32, and rewritten."""

from pathlib import Path

from benchmarks.gpu import Case, arguments
from benchmarks.speed import HERE, applied, in_turns
from benchmarks.suite.workers import Worker, WorkerError, close_all, take_turns
from tests.support.standin import build_cuda_program

# A smaller one stays native, and its time is the host's, which host.py measures with more care.
SQUARES = {str(n): Case(n, n, n) for n in (512, 768, 1024, 2048, 4096, 8192)}
CASES = SQUARES | {
    "Gram 512 × 512 × 2^20": Case(512, 512, 2**20, "GN"),
    "Gram 256 × 256 × 131072": Case(256, 256, 131072, "GN"),
    "16384 × 384 × 384": Case(16384, 384, 384),
    "131072 × 256 × 256": Case(131072, 256, 256),
}
LARGE = ("4096", "8192")
TURNS_BESIDE_RELEASE = 100  # the power limit makes single turns differ by up to 15%


def measure(folder: Path, rounds: int) -> dict[str, dict[str, dict[str, float]]]:
    """The seconds and error of each case in each mode."""
    client = build_cuda_program(HERE / "cublas_sgemm.c", folder / "sgemm")
    every = arguments(CASES.values())
    commands = {
        "native": [client, *every],
        "tf32": [client, "--tf32", *every],
        "ours": applied("fast.yaml", [client, *every]),
    }
    figures = dict(zip(commands, in_turns(list(commands.values()), rounds), strict=True))
    found = {
        name: {mode: result_of(rows[index]) for mode, rows in figures.items()}
        for index, name in enumerate(CASES)
    }
    forced = applied("refine.yaml", [client, *arguments(CASES[name] for name in LARGE)])
    posed = "GEMMTRACE_AS_GPU=sm_80", "GEMMTRACE_TRIAL=check"
    (rows,) = in_turns([["env", *posed, *forced]], rounds)
    for name, row in zip(LARGE, rows, strict=True):
        found[name]["portable"] = result_of(row)
    return found


def beside_release(folder: Path, replay: Path) -> dict[str, list[list[float]]]:
    """For each large square, pairs of microseconds: under that `replay` command, and under ours.

    A card's speed drifts by more than the two differ, so both stay alive and take turns.
    """
    client = build_cuda_program(HERE / "cublas_sgemm.c", folder / "sgemm")
    earlier = Worker([replay.absolute(), "apply", "--pass", "fast.yaml", "--", client], None)
    workers, found = [earlier, Worker([client], "fast.yaml")], {}
    try:
        for name, case in zip(LARGE, arguments(CASES[name] for name in LARGE), strict=True):
            found[name] = take_turns(workers, case, 1 + TURNS_BESIDE_RELEASE)[1:]
    finally:
        logs = close_all(workers)
    if refused := next((log for log in logs if "Not rewritten" in log), None):
        raise WorkerError(refused)
    return found


def result_of(row: list[float]) -> dict[str, float]:
    return {"seconds": float(row[0]) / 1e6, "error": float(row[1])}
