"""Renders one template of the native code from the tables.

Usage: generate.py TEMPLATE OUTPUT ABI, where ABI names a module of enums and records.
"""

import importlib
import sys
from dataclasses import dataclass
from pathlib import Path

import jinja2

from tracer import vendors
from tracer.abi import DType
from tracer.entry_points import ENTRY_POINTS, Api, EntryPoint

_RECORD_TYPES = {"i4": "int32_t", "i8": "int64_t", "u8": "uint64_t", "c16": "double _Complex"}
_BY_VALUE = {DType.FP32: "float", DType.FP64: "double"}


@dataclass(frozen=True)
class Argument:
    """A wrapper's parameter, and the member of `gt_call` that it sets, if any."""

    name: str
    type: str
    member: str = ""
    value: str = ""


def argument(entry: EntryPoint, role: str) -> Argument:
    member = role.replace("_", ".") if role[:2] in ("a_", "b_", "c_", "d_") else role
    vendor = f"&gt_vendors[GT_BACKEND_{entry.api.backend.name}]"
    match role:
        case "handle":
            return Argument(role, "void *", role, role)
        case "a" | "b" | "c" | "d":
            return Argument(role, "void *", f"{role}.data", role)
        case "alpha" | "beta" if entry.api is Api.CBLAS and entry.dtype in _BY_VALUE:
            return Argument(role, _BY_VALUE[entry.dtype], f"{role}_at", f"&{role}")
        case "alpha" | "beta":
            return Argument(role, "const void *", f"{role}_at", role)
        case "trans_a" | "trans_b" if entry.api is Api.FORTRAN:
            return Argument(role, "const char *", role, f"gt_fortran_op(*{role})")
        case "trans_a" | "trans_b" if entry.api is Api.CBLAS:
            return Argument(role, "int", role, f"gt_cblas_op({role})")
        case "trans_a" | "trans_b":
            return Argument(role, "int", role, f"gt_vendor_op({vendor}, {role})")
        case "a_type" | "b_type" | "c_type" | "d_type":
            return Argument(role, "int", member, f"gt_vendor_type({vendor}, {role})")
        case "layout" | "flags":
            return Argument(role, "int", role, role)
        case "compute_type":
            return Argument(role, "int", "compute_code", role)
        case "algorithm" | "solution":
            return Argument(role, "int")
        case "a_stride" | "b_stride" | "c_stride" | "d_stride":
            return Argument(role, "int64_t", member, role)
        case _ if entry.api is Api.FORTRAN:
            return Argument(role, f"const int{entry.bits}_t *", member, f"*{role}")
        case _:
            # Passed on at full width, as some builds give 64-bit integers the 32-bit names.
            return Argument(role, "int64_t", member, f"(int{entry.bits}_t){role}")


def main(template: Path, output: Path, abi: str) -> None:
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    text = environment.from_string(template.read_text(encoding="utf-8")).render(
        abi=importlib.import_module(abi),
        vendors=vendors,
        entries=[(e, [argument(e, role) for role in e.roles]) for e in ENTRY_POINTS],
        record_type=lambda code: _RECORD_TYPES.get(code, "uint8_t"),
    )
    output.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
