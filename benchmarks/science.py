"""Times an unmodified program's fp64, complex and triangular calls on an NVIDIA GPU, natively and
under `replay apply`.

python -m benchmarks.science [--rounds N]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.speed import HERE, applied, in_turns
from replay.gpus.devices import devices
from tracer.specs.abi import Backend
from tracer.support.terminal import table

WIDE = "where: {dtype: [fp64, complex128]}"


def squares(routine, *sizes, data="normal"):
    return [f"{routine} {n} {n} {n} {data}" for n in sizes]


# Shapes on both sides of where `profitable` starts to rewrite.
SHAPES = (
    *("dgemm 16384 16384 1024", "dgemm 16384 16384 2048", "dgemm 16384 1536 16384"),
    *("dgemm 2048 2048 65536", "dgemm 1024 1024 131072", "dgemm 4097 4097 4097"),
    *("dgemm 2560 8192 4000", "zgemm 8192 8192 512", "zgemm 8192 8192 1024"),
    *("zgemm 768 768 65536", "zgemm 65536 1024 1024", "zgemm 16384 512 16384"),
)
CALLS = {
    "fast64.yaml": [
        *squares("dgemm", 1024, 2048, 3072, 4096, 8192, 16384),
        *squares("zgemm", 1024, 1536, 2048, 4096, 8192),
        *(f"{shape} normal" for shape in SHAPES),
        *squares("dgemm", 8192, data="wide"),
        *squares("zgemm", 4096, data="wide"),
    ],
    f"residues: {{moduli: 10, {WIDE}}}": squares("dgemm", 8192),
    f"refine: {{{WIDE}}}": squares("dgemm", 8192) + squares("zgemm", 8192),
    "fast.yaml": squares("cgemm", 4096) + squares("strsm", 8192) + squares("ssyrk", 8192),
    "residues": squares("sgemm", 2048, 4096, 8192) + squares("cgemm", 4096),
}


def name_of(call):
    routine, *sizes, data = call.split()
    shape = sizes[0] if len(set(sizes)) == 1 else "×".join(sizes)
    return f"{routine} {shape}" + (", all on the safe path" if data == "wide" else "")


def rows_of(recipe, calls, folder, rounds):
    pipeline = recipe
    if not recipe.endswith(".yaml"):
        pipeline = Path(folder, "pipeline.yaml")
        pipeline.write_text(f"passes:\n  - {recipe}\n")
    command = [sys.executable, HERE / "science_calls.py", *calls]
    natives, ours = in_turns([command, applied(pipeline, command)], rounds)
    scratch = np.maximum(ours[:, 2] - natives[:, 2], 0) / 2**30
    for call, native, (time, error, _), held in zip(calls, natives, ours, scratch, strict=True):
        yield (
            *(recipe, name_of(call), f"{native[0] / 1e3:.2f}", f"{native[0] / time:.2f}"),
            *(
                f"{native[1]:.1e}",
                "native" if error == native[1] else f"{error:.1e}",
                f"{held:.1f}",
            ),
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for each in CALLS.items() for row in rows_of(*each, folder, rounds)]
    head = ("pass", "call", ">native ms", ">speed-up", ">native error", ">ours", ">GiB held so far")
    print(devices(Backend.CUDA)[0].name, *table(head, rows), sep="\n")


if __name__ == "__main__":
    main()
