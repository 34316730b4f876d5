"""Prints docs/coverage.md from the table of entry points."""

from tracer.entry_points import ENTRY_POINTS, UNSEEN, Api

_HEAD = """\
# Coverage

<!-- Made by `python -m tracer.coverage` from tracer/entry_points.py. -->

Calls through these symbols are recorded, whatever their types. Those whose operands and arithmetic
are all fp32 can be rewritten. hipBLAS is seen through the rocBLAS calls that it makes.

"""


def page() -> str:
    lines = ["| Interface | Integers | Symbols |", "|---|---|---|"]
    for api in Api:
        for bits in (32, 64):
            symbols = [f"`{e.symbol}`" for e in ENTRY_POINTS if (e.api, e.bits) == (api, bits)]
            lines.append(f"| {api.value} | {bits}-bit | {', '.join(symbols)} |")
    lines += ["", "## What is not seen", "", "These GEMMs run as they always did.", ""]
    lines += ["| Route | Why |", "|---|---|", *(f"| {a} | {b} |" for a, b in UNSEEN.items())]
    return _HEAD + "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(page(), end="")
