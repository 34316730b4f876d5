"""How long `--help` and `--version` take, beside an interpreter that does nothing."""

import resource
import statistics
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

RUNS = 11


def once(command: list[str]) -> tuple[float, float]:
    """Its wall and CPU seconds."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    commands = {"python -c pass": [sys.executable, "-c", "pass"]}
    for name in ("tracer", "replay"):
        for option in ("--help", "--version"):
            commands[f"{name} {option}"] = [str(Path(sysconfig.get_path("scripts"), name)), option]
    commands["import gemmtrace"] = [sys.executable, "-P", "-c", "import gemmtrace"]
    rounds = [[once(command) for command in commands.values()] for _ in range(RUNS)]
    medians = [
        [statistics.median(each) for each in zip(*runs, strict=True)]
        for runs in zip(*rounds, strict=True)
    ]
    print(f"{f'median of {RUNS}':18}    wall     CPU  wall over the interpreter's")
    for name, (wall, cpu) in zip(commands, medians, strict=True):
        print(f"{name:18} {wall:5.3f} s {cpu:5.3f} s  {wall / medians[0][0]:.1f}×")


if __name__ == "__main__":
    main()
