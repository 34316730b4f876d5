"""Times sgemm in many layouts natively, under `replay apply` and under peers; and a tuned BERT.

python -m benchmarks.gpu [--peer 'NAME LIBRARY [VARIABLE=VALUE]...']... [--tuned bert.yaml]

A peer is any library that replaces cublasSgemm through LD_PRELOAD.
"""

import argparse
import json
import shlex
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed import HERE, applied, in_turns, measure
from replay.gpus.devices import devices
from tests.support.standin import build_cuda_program
from tracer.specs.abi import Backend
from tracer.support.terminal import table


class Case(NamedTuple):
    """As cublas_sgemm.c takes it."""

    m: int
    n: int
    k: int
    transposes: str = "NN"
    batch: int = 1
    alpha: float = 1
    beta: float = 0
    pad: int = 0
    milliseconds: int = 8

    @property
    def name(self):
        square = self.m == self.n == self.k
        parts = {
            str(self.n) if square else f"{self.m}×{self.n}×{self.k}": True,
            self.transposes: self.transposes != "NN",
            f"batch {self.batch}": self.batch > 1,
            f"alpha {self.alpha}, beta {self.beta}": self.beta != 0,
            f"pad {self.pad}": self.pad,
            "sustained": self.milliseconds > 8,
        }
        return ", ".join(part for part, shown in parts.items() if shown)

    def teraflops(self, microseconds):
        return 2e-6 * self.m * self.n * self.k * self.batch / microseconds


SQUARES = [Case(n, n, n) for n in (128, 256, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192)]
OTHERS = [
    *(
        Case(n, n, n, transposes, 1, *scalars)
        for n in (4096, 8192)
        for scalars in ((1, 0), (0.5, 3))
        for transposes in ("NN", "NT", "TN", "TT")
        if (transposes, scalars) != ("NN", (1, 0))
    ),
    Case(4097, 4097, 4097),
    Case(5000, 5000, 5000),
    Case(4096, 4096, 4096, pad=64),
    Case(4096, 4096, 4096, pad=1),
    Case(8192, 16, 8192),
    Case(64, 8192, 1024),
    Case(8192, 8192, 64, beta=1),
    Case(8192, 8192, 256, beta=1),
    Case(128, 128, 65536),
    Case(1024, 1024, 32768),
    Case(512, 512, 64, "TN", 256),
    Case(64, 512, 512, "NN", 256),
    Case(32, 32, 32, "NN", 1024),
    Case(8192, 8192, 8192, milliseconds=150),
]


def speed_up(native, figures):
    """For a short call that was left native, the client's own comparison is the steadier one."""
    return figures[3] if figures[3] and figures[1] == native[1] else native[0] / figures[0]


def arguments(cases):
    return [" ".join(map(str, case)) for case in cases]


def measure_gemms(options, folder):
    """For each contender, the figures that the client prints for each case."""
    client = build_cuda_program(HERE / "cublas_sgemm.c", Path(folder, "sgemm"))
    command = [client, *arguments(SQUARES + OTHERS)]
    native, ours = in_turns([command, applied(options.pipeline, command)], options.rounds)
    peers = {}
    for name, library, *settings in map(shlex.split, options.peer):
        variables = dict(each.split("=", 1) for each in settings)
        variables["LD_PRELOAD"] = str(Path(library).resolve(strict=True))
        peers[name] = measure([client, *arguments(SQUARES)], variables).tolist()
    return {"native": native.tolist(), "ours": ours.tolist(), "peers": peers}


def measure_programs(options):
    program = [sys.executable, HERE / "programs.py"]
    found = {
        "native": measure([*program, "bert", "fp16", "fp16-skinny"]).tolist(),
        "ours": measure(applied(options.pipeline, [*program, "bert"])).tolist(),
    }
    if options.tuned:
        found["tuned"] = measure(applied(options.tuned, [*program, "bert"])).tolist()
    return found


def gemm_lines(found):
    rows = []
    for case, native, ours in zip(SQUARES + OTHERS, found["native"], found["ours"], strict=True):
        rates = (f"{case.teraflops(each[0]):.3g}" for each in (native, ours))
        error = "native" if ours[1] == native[1] else f"{ours[1]:.1e}"
        rows.append((case.name, *rates, f"{speed_up(native, ours):.2f}", f"{native[1]:.1e}", error))
    yield from table(
        ("case", ">sgemm TFLOP/s", ">ours", ">speed-up", ">sgemm's error", ">ours"), rows
    )
    largest = len(SQUARES) - 1
    scratch = found["ours"][largest][2] - found["native"][largest][2]
    yield f"\nAt n = 8192 we take {scratch / (8 * 8192**2):.2f} times the memory of A and B."
    for name, figures in found["peers"].items():
        rows = [
            (
                case.name,
                f"{case.teraflops(peer[0]):.3g}",
                f"{peer[1]:.1e}",
                f"{peer[0] / ours[0]:.2f}",
            )
            for case, peer, ours in zip(SQUARES, figures, found["ours"], strict=False)
        ]
        yield ""
        yield from table((name, ">TFLOP/s", ">error", ">our speed over it"), rows)


def program_lines(found):
    native, fp16, skinny = found["native"]
    runs = [("BERT-large, forward", native, found["ours"][0])]
    runs += [("The same, tuned", native, each) for each in found.get("tuned", [])]
    rows = [
        (
            name,
            f"{a[0] / 1e3:.1f}",
            f"{b[0] / 1e3:.1f}",
            f"{a[0] / b[0]:.2f}",
            f"{a[1]:.1e}",
            f"{b[1]:.1e}",
        )
        for name, a, b in runs
    ]
    yield from table(
        ("program", ">native ms", ">ours", ">speed-up", ">native error", ">ours"), rows
    )
    ceiling = SQUARES[-1].teraflops(fp16[0]) / 3
    yield f"\nA third of cuBLAS's sustained fp16 rate is {ceiling:.0f} TFLOP/s."
    yield f"With 16 rows, it reads 8192×8192 fp16 weights at {2e-3 * 8192**2 / skinny[0]:.0f} GB/s."


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--pass", dest="pipeline", default="fast.yaml")
    parser.add_argument("--peer", action="append", default=[])
    parser.add_argument("--tuned", help="a plan for `programs.py bert`")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--save", type=Path, help="keep the measurements in this JSON file")
    parser.add_argument("--load", type=Path, help="print kept measurements")
    options = parser.parse_args()
    if options.load:
        found = json.loads(options.load.read_text())
    else:
        found = {"hardware": devices(Backend.CUDA)[0].name, "pipeline": options.pipeline}
        with tempfile.TemporaryDirectory() as folder:
            found["gemms"] = measure_gemms(options, folder)
        found["programs"] = measure_programs(options)
    if options.save:
        options.save.write_text(json.dumps(found))
    print(f"{found['pipeline']} on {found['hardware']}", *gemm_lines(found["gemms"]), "", sep="\n")
    print(*program_lines(found["programs"]), sep="\n")


if __name__ == "__main__":
    main()
