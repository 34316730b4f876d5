"""A tuned plan choice by choice: what each buys, and why it is not faster."""

from dataclasses import dataclass, replace

import numpy as np

from passes.plan import SINGLE
from passes.recipe import Recipe
from replay.tuning.groups import Stretch, stretches
from replay.tuning.search.history import NATIVE
from replay.tuning.tune.run import Tuning
from tracer.selector import Selector
from tracer.support.terminal import seconds_text
from tracer.support.text import counted, shorten
from tracer.trace.model import Site
from tracer.trace.naming import shapes, site_names


@dataclass(frozen=True)
class Row:
    """One choice of the plan."""

    site: Site
    where: Selector
    recipe: Recipe | None
    label: str
    calls: int
    work: str
    """Its calls and their shapes, in words."""
    native: float
    seconds: float
    reason: str
    """Why it is not faster, if it could be or is native."""

    @property
    def title(self) -> str:
        """Its site, and which of that site's calls it has, unless all."""
        # Only a site of both precisions has rules that name a single one.
        dtypes = self.where.dtype if set(self.where.dtype) & set(SINGLE) else ()
        entries = replace(self.where, site=(), dtype=dtypes, operation=()).entries()
        if len(modules := self.where.module) > 2:
            entries["module"] = f"{modules[0]} and {len(modules) - 1} more"
        part = ", ".join(f"{key} {shorten(value, 60)}" for key, value in entries.items())
        return f"{self.label} ({part})" if part else self.label


def plan_rows(tuning: Tuning) -> list[Row]:
    if not tuning.findings:
        return []
    groups, table, workload = tuning.groups, tuning.findings.seconds, tuning.times.workload
    sites = list(dict.fromkeys(group.site for group in groups))
    labels = dict(zip(sites, site_names(sites), strict=True))
    rows = []
    for stretch in stretches(groups, tuning.choice or (NATIVE,) * len(groups)):
        members = list(stretch.groups)
        site, ids = groups[members[0]].site, np.concatenate([workload.calls[i] for i in members])
        rows.append(
            Row(
                site,
                stretch.where,
                tuning.recipes[stretch.option - 1] if stretch.option else None,
                labels[site],
                len(ids),
                f"{counted(len(ids), 'call')} of {shapes(workload.trace.calls[ids])}",
                float(table[members, NATIVE].sum()),
                float(table[members, stretch.option].sum()),
                _reason(tuning, stretch),
            )
        )
    return rows


def _reason(tuning: Tuning, stretch: Stretch) -> str:
    """What the fastest recipe would have saved here, and what is known of its error."""
    assert tuning.findings
    members = list(stretch.groups)
    if tuning.earlier and tuning.findings.kept.issuperset(members):
        return f"As in {tuning.earlier.name}."
    known = tuning.findings.seconds[members]
    seconds = np.where(np.isinf(known), tuning.times.seconds[members], known).sum(axis=0)
    if seconds[fastest := int(seconds.argmin())] >= seconds[stretch.option]:
        if stretch.option:
            return ""
        if tuning.times.seconds[members].sum(axis=0).argmin() != NATIVE:
            return "What looked faster gained nothing when it was run."
        return "No recipe is faster here."
    if fastest == NATIVE:
        return "It gains nothing, but is part of the plan that was run."
    if np.isinf(tuning.expected[members, fastest]).any():
        return f"{tuning.recipes[fastest - 1].name} overflows or underflows on its operands."
    if tuning.findings.needless[members, fastest].any():
        gain = seconds_text(seconds[stretch.option] - seconds[fastest])
        gain += " more" if stretch.option else ""
        return f"{tuning.recipes[fastest - 1].name} would save only {gain}, not worth its error."
    tried = {tuning.findings.fastest[group] for group in members}
    option = tried.pop() if len(tried) == 1 else NATIVE
    if option == NATIVE or seconds[option] >= seconds[stretch.option]:
        return ""
    gain = seconds_text(seconds[stretch.option] - seconds[option])
    return (
        f"{tuning.recipes[option - 1].name} would save {gain} more; {_evidence(tuning, members)}."
    )


def _evidence(tuning: Tuning, members: list[int]) -> str:
    assert tuning.findings
    attributed = [each for each in tuning.findings.subsets if set(each.groups) & set(members)]
    beyond = {group for each in attributed for group in each.groups} - set(members)
    others = counted(sum(len(tuning.groups[group].calls) for group in beyond), "other call")
    where = f"on these and {others}" if beyond else "on these calls alone"
    if failed := next((each for each in attributed if each.failed), None):
        cause = f": {failed.trial.failure}" if failed.trial else ", as inferred from other runs"
        return f"{where} it fails{cause}"
    if not attributed or any(each.cleared for each in attributed):
        return "its error here was not measured"
    if len(attributed) == 1 and attributed[0].trial:
        return f"{where} it {tuning.gauge.in_words(attributed[0].trial.errors)}"
    errors = np.sqrt(np.sum([each.variance for each in attributed], axis=0))
    return f"{where} it {tuning.gauge.in_words(errors, about=True)}, as inferred from other runs"
