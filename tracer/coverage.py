"""Prints docs/coverage.md from the tables of entry points and blind spots."""

import re

from tracer.blindspots import BLIND_SPOTS
from tracer.entry_points import ENTRY_POINTS, Api, EntryPoint

_HEAD = """\
# Coverage

<!-- Made by `python -m tracer.coverage` from tracer/entry_points.py and blindspots.py. -->

Calls through these symbols are recorded, whatever their types. Those whose operands and arithmetic
are all fp32 can be rewritten. hipBLAS is seen through the rocBLAS calls that it makes, and
rocSOLVER through rocBLAS's templates.

| Form | Recorded | Rewritten |
|---|---|---|
| syrk and gemmt | As a GEMM that touches one triangle | Yes, at the cost of the whole product |
| Batches given as arrays of pointers | With values. They have edges only if the members are evenly spaced and, on a GPU, values are captured | Yes |
| Lt calls with a bias, ReLU or GELU | With the bias | Yes |
| Lt calls with another epilogue, a scale pointer, or a bias on row-major output | With values, but they get no `local` error | No |
| Those marked "counted", MKL batches of several groups, and Lt calls with fp8, a tiled layout or a vector alpha | By name, site and time | No |
| Calls during GPU graph capture | Once, with no values. The graph's launches are not observed | [On Hopper](performance.md#graphs) |

"""
_UNSEEN = """
## What is not seen

These GEMMs run as they always did. `tracer run` and `tracer show` name the routes that the program
may have taken, judging by the libraries that its processes loaded and the symbols in its own files.
A loaded library need not have been used, so a note stays after its cure is applied. A process that
is killed, or is forked and runs no new program, reports what it had loaded when it last made a GEMM
at a new site, or else at its start. A static or setuid program is noticed only if it is the command
itself. Nothing is seen of a process that runs without `LD_PRELOAD`, as under `env -i` or `sudo`.

A program that asks `dlsym(RTLD_DEFAULT)` whether its BLAS has one of the symbols above finds ours. If
it then calls one that no loaded library has, it exits with status 127.

`tracer doctor -- PROGRAM ARGS...` does not run the program. It reads the executable's symbols and
the imports of a Python script in the command. With no program, it checks the installation and the
GPUs.

| Route | Why | Cure |
|---|---|---|
"""


def _name(entry: EntryPoint) -> str:
    template = re.match(r"_Z\d+(\w+?)I", entry.symbol)
    return f"`{template[1]}<T>`" if template else f"`{entry.symbol}`" + " (counted)" * entry.opaque


def page() -> str:
    lines = ["| Interface | Integers | Symbols |", "|---|---|---|"]
    for api in Api:
        for bits in (32, 64):
            symbols = dict.fromkeys(
                _name(e) for e in ENTRY_POINTS if (e.api, e.bits) == (api, bits)
            )
            lines += [f"| {api.value} | {bits}-bit | {', '.join(symbols)} |"] * bool(symbols)
    spots = (f"| {s.route} | {s.why} | {s.cure or 'none'} |\n" for s in BLIND_SPOTS)
    return _HEAD + "\n".join(lines) + "\n" + _UNSEEN + "".join(spots)


if __name__ == "__main__":
    print(page(), end="")
