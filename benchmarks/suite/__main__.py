"""Measures speed on an NVIDIA GPU, prints it beside the targets, and draws the README's picture.

python -m benchmarks.suite                    everything, into speed.json and speed.svg
python -m benchmarks.suite --load speed.json  print and draw again, with no GPU
python -m benchmarks.suite --parts programs --programs vit gram --modes ours

It needs the extra `test`. The picture needs a run that has all the programs and shapes.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.suite import host, report, shapes
from benchmarks.suite.catalog import MODES, PROGRAMS
from benchmarks.suite.whole import Suite
from benchmarks.suite.workers import WorkerError
from replay.gpus.devices import devices
from tracer.specs.abi import Backend

PARTS = ("programs", "shapes", "release", "host-c", "host-pytorch")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.suite",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add(
        "--programs",
        nargs="+",
        choices=PROGRAMS,
        default=PROGRAMS,
        metavar="NAME",
        help="%(choices)s",
    )
    add("--modes", nargs="+", choices=MODES, default=MODES, help="native is always run")
    add("--profile", nargs="*", choices=MODES, default=["ours"], help="the modes to profile")
    add("--rounds", type=int, default=3, help="turns that each mode takes")
    add("--pairs", type=int, default=24, help="of processes, for the host's time")
    add("--release", type=Path, help="the `replay` command of release 0.1.0, to be timed beside")
    add("--tiny", action="store_true", help="check the PyTorch parts on a CPU, at tiny sizes")
    add("--save", type=Path, default="speed.json", help="also holds each program's top kernels")
    add("--plot", type=Path, default="speed.svg")
    add("--load", type=Path, help="measure nothing, and read what --save wrote")
    options = parser.parse_args()
    if options.rounds < 1 or options.pairs < 2:
        parser.error("a run needs at least 1 round and 2 pairs")
    if options.plot.suffix != ".svg":
        parser.error(f"the picture is an SVG file, so {options.plot} should end in .svg")
    for path in (options.load, options.release):
        if path and not path.is_file():
            parser.error(f"{path} is not a file")
    if not (options.load or options.tiny or devices(Backend.CUDA)):
        parser.error("there is no NVIDIA GPU: use --load, or --tiny")
    return options


def measure(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """Saves after every step, so that a run that is cut short keeps what it has."""
    device = "cpu" if options.tiny else "cuda"
    hardware = "a CPU, at tiny sizes" if options.tiny else devices(Backend.CUDA)[0].name
    found: dict[str, Any] = {"hardware": hardware, "failures": {}}
    started = time.monotonic()

    def save(done: str) -> None:
        print(f"{time.monotonic() - started:5.1f} s: {done}", file=sys.stderr)
        options.save.write_text(json.dumps(found, indent=1))

    def programs() -> Any:
        names = [name for name in PROGRAMS if name in options.programs]
        suite = Suite(names, [m for m in MODES if m in ("native", *options.modes)], device)
        found["programs"] = suite.results
        try:
            for done in suite.run(options.rounds, options.profile):
                save(done)
        finally:
            found["logs"] = suite.close()
        return suite.results

    parts: dict[str, Callable[[], Any]] = {
        "programs": programs,
        "shapes": lambda: shapes.measure(folder, options.rounds),
        "release": lambda: options.release and shapes.beside_release(folder, options.release),
        "host-c": lambda: host.from_c(folder, options.pairs),
        "host-pytorch": lambda: host.from_pytorch(device, options.pairs),
    }
    for part in options.parts:
        if options.tiny and part in ("shapes", "release", "host-c"):
            continue
        try:
            found[part] = parts[part]()
        except (WorkerError, subprocess.CalledProcessError) as error:
            found["failures"][part] = str(error)
        save(f"ended {part}")
    return found


def main() -> int:
    options = parse()
    if options.load:
        found = json.loads(options.load.read_text())
    else:
        with tempfile.TemporaryDirectory() as folder:
            found = measure(options, Path(folder))
    print(report.text(found))
    means = (report.mean(found.get("programs", {}), mode) for mode in ("ours", "tf32"))
    if "shapes" in found and not math.isnan(sum(means)):
        from benchmarks.suite.picture import draw

        draw(found, options.plot)
    else:
        print("No picture was drawn: it needs all the programs and shapes.", file=sys.stderr)
    return 1 if report.failures(found) else 0


if __name__ == "__main__":
    sys.exit(main())
