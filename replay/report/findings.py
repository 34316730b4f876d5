"""What a replay found, as data and as JSON."""

from dataclasses import dataclass, field, replace
from typing import Any

from passes.plan import Plan
from passes.recipe import Recipe
from replay.accuracy.criterion import NOTHING_REWRITTEN, Criterion, Judgement, Verdict, unexplained
from replay.accuracy.floor import Floor
from replay.accuracy.outcome import Outcome
from replay.accuracy.requirements import Budget, Strict
from replay.executor.abi import Reason
from replay.executor.emulation import IEEE
from replay.observe.differences import Difference, Kind
from replay.report.work import Work
from tracer.specs.abi import DType
from tracer.trace.metrics import ZERO, Metrics, worst
from tracer.trace.model import Site

_DIFFERENCES_LISTED = 20


@dataclass(frozen=True, slots=True)
class CallResult:
    """A figure is None where it could not be measured."""

    id: int
    site: Site
    dtype: DType
    recipe: Recipe | None
    """What ran: None unless `reason` is REWRITTEN."""
    reason: Reason
    local: Metrics | None = None
    native: Metrics | None = None
    """The native call's own local error."""
    total: Metrics | None = None
    entries: int = 0
    """How many outputs the guard checked."""
    guarded: int = 0
    """How many of those it recomputed."""
    native_ns: int | None = None
    duration_ns: int | None = None

    @property
    def is_estimated(self) -> bool:
        """Whether any of its errors comes from a sketch."""
        return any(each and each.estimated for each in (self.local, self.native, self.total))


@dataclass
class Report:
    mode: str
    """`live` or `offline`."""
    hardware: str
    calls: list[CallResult]
    outcome: Outcome
    floor: Floor = field(default_factory=Floor)
    criterion: Criterion = field(default_factory=Criterion)
    repeatable: bool = True
    """False once two runs are seen to differ before the plan has touched either."""
    changed: list[str] = field(default_factory=list)
    """With no observed results, the program's outputs that the plan changed."""
    diverged_at: int | None = None
    cuts: list[int] = field(default_factory=list)
    """Offline: calls whose error could not be carried on."""
    partial: bool = False
    """Whether the trace is an extract that leaves out some calls of its run."""
    notes: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    """Notes on the rules that matched no call of a live run."""
    renamed: Plan | None = None
    """The plan of a live run, if it has site ids of an older release, with today's for them."""
    arithmetic: str = IEEE
    """Any but `ieee` is an emulation of that GPU on the CPU."""
    work: Work | None = None
    also: dict[str, Verdict] = field(default_factory=dict)
    """The verdict on each `--also` command."""
    advice: str = ""
    """What to write instead, if nothing was rewritten."""

    @property
    def verdict(self) -> Verdict:
        """A plan that rewrote nothing has not been tried, and so only `--strict` judges it."""
        verdict = self.criterion.judge(self.outcome, self.floor)
        if not self.rewritten:
            reason = self.criterion.incomplete or (NOTHING_REWRITTEN if self.also else "")
            judgements = (
                x
                if isinstance(x.requirement, Strict)
                else Judgement(x.requirement, None, reason=reason)
                for x in verdict.judgements
            )
            verdict = replace(verdict, judgements=tuple(judgements))
            verdict = replace(verdict, untried=not (verdict.missed or reason))
        for command, other in self.also.items():
            verdict = verdict.also(command, other)
        return verdict

    @property
    def refusal(self) -> str:
        """Why the command exits with 2, if it does."""
        verdict = self.verdict
        if self.calls or verdict.missed or verdict.refusal:
            return verdict.refusal
        return "no GEMM was seen, so nothing was measured"

    @property
    def within_budget(self) -> bool | None:
        """None if there is no budget, or it is not known to hold."""
        verdict = self.verdict
        own = tuple(each for each in verdict.judgements if isinstance(each.requirement, Budget))
        if verdict.untried:
            return True if own and self.calls else None
        return Verdict(own).holds if own else None

    @property
    def dtypes(self) -> set[DType]:
        """Those of the rewritten calls."""
        return {call.dtype for call in self.calls if call.recipe}

    @property
    def rewritten(self) -> int:
        return sum(call.reason == Reason.REWRITTEN for call in self.calls)

    @property
    def near_floor(self) -> bool:
        return self.floor.explains(self.outcome, self.dtypes) and not self.differences

    @property
    def differences(self) -> list[Difference]:
        """Those that the end-to-end error does not measure, and the floor does not explain."""
        runs = self.floor.repeated, self.floor.rounded
        found = unexplained(self.outcome.differences, *(x.differences if x else () for x in runs))
        return [each for each in found if each.kind != Kind.LEVELS]

    @property
    def doubts(self) -> list[str]:
        """Why the end-to-end error may say less than it seems to."""
        outcome, found = self.outcome, []
        moved = worst(call.total for call in self.calls if call.total).rel_fro
        if (
            outcome.observed
            and outcome.error == ZERO
            and not self.criterion.of_results
            and not outcome.differences
            and moved > outcome.resolution
        ):
            found.append(
                f"GEMM outputs moved by up to {moved:.1e}, and {', '.join(outcome.observed)} not "
                "at all: check that it depends on them"
            )
        return found

    @property
    def cautions(self) -> list[str]:
        return [*self.doubts, *self.stale]

    def to_json(self) -> dict[str, Any]:
        return {
            **self.verdict.to_json(),
            "mode": self.mode,
            "hardware": self.hardware,
            "arithmetic": self.arithmetic,
            "emulated": self.arithmetic != IEEE,
            "rewritten": self.rewritten,
            "end_to_end": _json(self.outcome.error),
            "basis": self.outcome.basis,
            "floor": _json(self.floor.error),
            "near_floor": self.near_floor,
            "repeatable": self.repeatable,
            "budget": self.criterion.budget,
            "within_budget": self.within_budget,
            "observed": {
                name: {
                    "error": each.metrics.to_json(),
                    "resolution": each.resolution,
                    "differences": [x.text for x in each.differences[:_DIFFERENCES_LISTED]],
                }
                for name, each in self.outcome.observed.items()
            },
            **(self.work.to_json() if self.work else {}),
            "guarded": sum(call.guarded for call in self.calls),
            "failures": self.verdict.failures,
            "changed": self.changed,
            "diverged_at": self.diverged_at,
            "cuts": self.cuts,
            "partial": self.partial,
            "notes": [*self.notes, *self.cautions],
            "calls": [
                {
                    "id": call.id,
                    "site": call.site.id,
                    "recipe": call.recipe.name if call.recipe else "native",
                    "reason": call.reason.name.lower(),
                    "local": _json(call.local),
                    "native": _json(call.native),
                    "total": _json(call.total),
                    "guarded": call.guarded,
                    "native_ns": call.native_ns,
                    "duration_ns": call.duration_ns,
                }
                for call in self.calls
            ],
        }


def _json(metrics: Metrics | None) -> dict[str, float] | None:
    return metrics.to_json() if metrics else None
