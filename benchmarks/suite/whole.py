"""Measures the whole programs: each one's time and error in each mode, and then its profile."""

import statistics
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from benchmarks.suite import shares
from benchmarks.suite.catalog import PROGRAMS
from benchmarks.suite.workers import Worker, WorkerError, close_all

LOOP_SECONDS = 0.04
# Inductor's own pool of compilers, and its timing of kernels, would disturb the other workers.
QUIET_COMPILER = {"TORCHINDUCTOR_COMPILE_THREADS": "1"}


class Suite:
    """One worker for each mode and pipeline. A compiled program has workers of its own.

    `results[program][mode]` is filled in as the run goes. It has `failure` if that run failed.
    """

    def __init__(self, names: Sequence[str], modes: Sequence[str], device: str) -> None:
        self.pool = ThreadPoolExecutor(32)
        self.workers: dict[tuple[str, str | None, bool], Worker] = {}
        self.teams: dict[str, dict[str, Worker]] = {name: {} for name in names}
        for name, team in self.teams.items():
            program = PROGRAMS[name]
            for mode in filter(program.has, modes):
                pipeline = program.pipeline(mode)
                command = [sys.executable, "-m", "benchmarks.suite.worker", mode, device]
                worker = Worker(command, pipeline, QUIET_COMPILER)
                team[mode] = self.workers.setdefault((mode, pipeline, program.compiled), worker)
        self.results: dict[str, dict[str, dict[str, Any]]] = {name: {} for name in names}
        self.early: dict[str, dict[str, Future[Any]]] = {}

    def ask(self, name: str, mode: str, *request: Any) -> Any:
        """None, if this program has failed in this mode."""
        result = self.results[name].setdefault(mode, {})
        if "failure" not in result:
            try:
                return self.teams[name][mode].ask(*request)
            except WorkerError as error:
                result["failure"] = str(error)
        return None

    def ask_all(self, name: str, modes: Sequence[str], *request: Any) -> dict[str, Future[Any]]:
        return {mode: self.pool.submit(self.ask, name, mode, *request) for mode in modes}

    def start(self) -> None:
        """Starts every worker at once."""
        started = [self.pool.submit(each.ask, "start") for each in self.workers.values()]
        for each in started:
            each.exception()  # a worker that failed is tried again, and then reported
        for name, team in self.teams.items():
            if PROGRAMS[name].compiled:
                self.early[name] = self.ask_all(name, list(team), "prepare", name)

    def measure(self, name: str, rounds: int) -> None:
        modes = list(self.teams[name])
        prepared = self.early.get(name) or self.ask_all(name, modes, "prepare", name)
        samples = {mode: each.result() for mode, each in prepared.items()}
        times: dict[str, list[float]] = {mode: [] for mode in modes}
        steps = dict.fromkeys(modes, 1)
        for turn in range(1 + rounds):
            for mode in modes if turn % 2 else reversed(modes):
                if took := self.ask(name, mode, "time", steps[mode]):
                    times[mode].append(took)
                    steps[mode] = steps_for(took)
        self.release(name, modes)
        exact = None if PROGRAMS[name].fp64 else self.ask(name, "native", "reference", name)
        for mode, result in self.results[name].items():
            if "failure" not in result:
                counted = times[mode][1:]  # the first turn only finds the number of steps
                result |= {"seconds": statistics.median(counted), "rounds": counted}
                result["error"] = error_of(samples[mode], exact)

    def profile(self, name: str, modes: Sequence[str]) -> None:
        """Call it after all timing: once the profiler has run, launches may stay slower."""
        modes = [mode for mode in modes if mode in self.teams[name]]
        for each in self.ask_all(name, modes, "prepare", name).values():
            each.result()
        for mode in modes:
            result = self.results[name][mode]
            if seconds := result.get("seconds"):
                steps = min(steps_for(seconds), 5)
                kernels = self.ask(name, mode, "profile", steps) or []
                result |= shares.summarise(kernels, steps, seconds)
        self.release(name, modes)

    def release(self, name: str, modes: Sequence[str]) -> None:
        for each in self.ask_all(name, modes, "release").values():
            each.result()

    def run(self, rounds: int, profiled: Sequence[str]) -> Iterator[str]:
        """Yields what it has just done."""
        self.start()
        yield f"started {len(self.workers)} workers"
        for name in self.teams:
            self.measure(name, rounds)
            yield f"timed {name}"
        for name in self.teams if profiled else ():
            self.profile(name, profiled)
            yield f"profiled {name}"

    def close(self) -> list[str]:
        """What the workers printed, which includes how many calls were rewritten."""
        return close_all(self.workers.values())


def steps_for(seconds: float) -> int:
    return max(1, round(LOOP_SECONDS / seconds))


def error_of(found: list[float] | float, exact: list[float] | None) -> float | None:
    if isinstance(found, float):
        return found
    if exact is None:
        return None
    return float(np.linalg.norm(np.subtract(found, exact)) / np.linalg.norm(exact))
