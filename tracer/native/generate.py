"""Renders one template of the native code from the tables.

Usage: generate.py TEMPLATE OUTPUT ABI, where ABI names a module of enums and records.
"""

import importlib
import sys
from dataclasses import dataclass
from pathlib import Path

import jinja2

from tracer.specs import vendors
from tracer.specs.abi import Backend, DType
from tracer.specs.entry_points import ENTRY_POINTS, Api, EntryPoint

_RECORD_TYPES = {
    "i4": "int32_t",
    "i8": "int64_t",
    "u8": "uint64_t",
    "f4": "float",
    "f8": "double",
    "c16": "double _Complex",
}
_BY_VALUE: dict[DType | None, str] = {DType.FP32: "float", DType.FP64: "double"}
_ENUM_KINDS = {
    "trans_a": "op",
    "trans_b": "op",
    "fill": "fill",
    "a_fill": "fill",
    "side": "side",
    "unit_diagonal": "diagonal",
}
"""Each kind has a function for each convention, such as `gt_fortran_side`, that reads its codes."""


@dataclass(frozen=True)
class Argument:
    """A wrapper's parameter, and the member of `gt_call` that it sets, if any."""

    name: str
    type: str
    member: str = ""
    value: str = ""


def argument(entry: EntryPoint, position: int) -> Argument:
    role, vendor = entry.roles[position], f"&gt_vendors[GT_BACKEND_{entry.api.backend.name}]"
    operand, _, part = role.partition("_")
    member = f"{operand}.{part}" if operand in ("a", "b", "c", "d") and part != "fill" else role
    fortran, on_cpu = entry.api is Api.FORTRAN, entry.api.backend == Backend.CPU
    # A grouped call has arrays, empty if it has no group. They are read for the first group.
    listed = "groups" in entry.roles and role not in ("groups", "layout")
    groups = "*groups" if fortran else f"(int{entry.bits}_t)groups"
    read = f"({groups} > 0 ? *{role} : 0)" if listed else f"*{role}" if fortran else role

    def scalar(kind: str, value: str) -> Argument:
        return Argument(role, f"const {kind} *" if fortran or listed else kind, member, value)

    match role:
        case "_":
            return Argument(f"unread_{position}", "int64_t")
        case "handle" | "description" | "stream":
            return Argument(role, "void *", role, role)
        case _ if role in ("a", "b", "c", "d") or part == "array":
            return Argument(role, "void *", f"{operand}.data", role)
        case _ if part == "layout":
            return Argument(role, "void *", member, role)
        case "alpha" | "beta":
            real = _BY_VALUE.get(entry.scalar_type(role))
            if real and entry.api is Api.CBLAS and not listed:
                return Argument(role, real, f"{role}_at", f"&{role}")
            return Argument(role, "const void *", f"{role}_at", role)
        case _ if kind := _ENUM_KINDS.get(role):
            if not on_cpu:
                return scalar("int", f"gt_vendor_{kind}({vendor}, {role})")
            return scalar(
                "char" if fortran else "int", f"gt_{entry.api.name.lower()}_{kind}({read})"
            )
        case _ if operand != "compute" and part == "type":
            return scalar("int", f"gt_vendor_type({vendor}, {role})")
        case "layout" | "algorithm" | "solution" | "flags":
            return scalar("int", role)
        case "compute_type":
            return Argument(role, "int", "compute_code", role)
        case _ if part in ("stride", "offset") and not on_cpu:
            return scalar("int64_t", role)
        case _ if fortran or listed:
            return scalar(f"int{entry.bits}_t", read)
        case _:
            # Passed on at full width, as some builds give 64-bit integers the 32-bit names.
            return scalar("int64_t", f"(int{entry.bits}_t){role}")


def main(template: Path, output: Path, abi: str) -> None:
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    text = environment.from_string(template.read_text(encoding="utf-8")).render(
        abi=importlib.import_module(abi),
        vendors=vendors,
        entries=[(e, [argument(e, at) for at in range(len(e.roles))]) for e in ENTRY_POINTS],
        record_type=lambda code: _RECORD_TYPES.get(code, "uint8_t"),
    )
    output.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
