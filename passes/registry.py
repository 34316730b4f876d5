"""What a pass is, and the passes by name."""

from dataclasses import is_dataclass
from typing import Protocol, cast

from passes.demote import Demote
from passes.keep_native import KeepNative
from passes.plan import Plan
from passes.profitable import Profitable
from passes.quantize import Quantize
from passes.refine import Refine
from passes.residues import Residues
from tracer.errors import GemmtraceError
from tracer.trace.reader import Trace


class Pass(Protocol):
    """A frozen dataclass whose fields, all with defaults, are its YAML options."""

    def apply(self, plan: Plan, trace: Trace | None) -> Plan:
        """The plan after this pass. The pipeline fills in the `origin` of new rules."""


PASSES: dict[str, type[Pass]] = {
    "refine": Refine,
    "demote": Demote,
    "quantize": Quantize,
    "residues": Residues,
    "keep-native": KeepNative,
    "profitable": Profitable,
}

GROUP = "gemmtrace.passes"
"""The entry-point group in which users' packages name their own passes."""


def pass_names() -> list[str]:
    """Ours, then those of installed packages. No package's code is run."""
    from importlib.metadata import entry_points

    return list(dict.fromkeys([*PASSES, *sorted(entry_points(group=GROUP).names)]))


def find_pass(name: str) -> type[Pass]:
    """The pass of one of `pass_names`. A package cannot replace one of ours."""
    if name in PASSES:
        return PASSES[name]
    from importlib.metadata import entry_points

    entry, *others = {each.value: each for each in entry_points(group=GROUP, name=name)}.values()
    if others:
        raise GemmtraceError(f"both {entry.value} and {others[0].value} are installed by this name")
    try:
        found = entry.load()
    except Exception as error:
        cause = f"{entry.value} cannot be loaded: {type(error).__name__}: {error}"
        raise GemmtraceError(cause) from error
    if not (isinstance(found, type) and is_dataclass(found) and hasattr(found, "apply")):
        raise GemmtraceError(f"{entry.value} is not a dataclass with an `apply` method")
    return cast(type[Pass], found)
