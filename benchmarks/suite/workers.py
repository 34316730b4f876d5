"""Starts processes that answer requests line by line, so that they can be timed in turns."""

import json
import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from benchmarks.speed import HERE, applied

PATIENCE_SECONDS = 120


class WorkerError(Exception):
    """A worker ended or hung. The message is the end of what it printed."""


class Worker:
    """Starts at the first request, and again at the first one after a failure."""

    def __init__(
        self, command: Sequence[Any], pipeline: str | None, variables: dict[str, str] | None = None
    ) -> None:
        self.command = applied(pipeline, command) if pipeline else command
        self.variables = variables or {}
        self.process: subprocess.Popen[bytes] | None = None

    def ask(self, *request: Any) -> Any:
        return self.exchange(json.dumps(request))

    def exchange(self, line: str) -> Any:
        if not self.process:
            self.log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.log,
                cwd=HERE.parent,
                env=os.environ | self.variables,
                start_new_session=True,
            )
        process = self.process
        with suppress(BrokenPipeError):
            os.write(process.stdin.fileno(), f"{line}\n".encode())
        if not select.select([process.stdout], [], [], PATIENCE_SECONDS)[0]:
            os.killpg(process.pid, signal.SIGKILL)
            raise WorkerError(f"{self.close()}\nNo answer in {PATIENCE_SECONDS} s.")
        if not (answer := process.stdout.readline()):
            raise WorkerError(self.close())
        return json.loads(answer)

    def close(self) -> str:
        """Ends it, and returns the end of what it printed."""
        process, self.process = self.process, None
        if not process:
            return ""
        try:
            process.communicate(timeout=20)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        with self.log:
            self.log.seek(0)
            return self.log.read()[-2000:].strip()


def take_turns(workers: Sequence[Worker], line: str, turns: int) -> list[list[Any]]:
    """The answers, by turn and worker. The order alternates, as a later one finds a GPU warmer."""
    found = []
    for turn in range(turns):
        answers = {each: each.exchange(line) for each in workers[:: 1 if turn % 2 else -1]}
        found.append([answers[each] for each in workers])
    return found


def close_all(workers: Iterable[Worker]) -> list[str]:
    with ThreadPoolExecutor(64) as pool:
        return list(pool.map(Worker.close, workers))
