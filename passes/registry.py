"""What a pass is, and the passes by name."""

from typing import Protocol

from passes.demote import Demote
from passes.keep_native import KeepNative
from passes.plan import Plan
from passes.refine import Refine
from tracer.trace import Trace


class Pass(Protocol):
    """A frozen dataclass whose fields, all with defaults, are its YAML options."""

    def apply(self, plan: Plan, trace: Trace | None) -> Plan:
        """The plan after this pass. The pipeline fills in the `origin` of new rules."""


PASSES: dict[str, type[Pass]] = {"refine": Refine, "demote": Demote, "keep-native": KeepNative}
