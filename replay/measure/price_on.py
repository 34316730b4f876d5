"""`replay --price-on`: the recipe that each call of a larger run would take, and so its time."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from passes.plan import Plan
from passes.recipe import Recipe
from replay.costs import load_model, nearest_target
from replay.costs.guard import Trips
from replay.costs.larger import LargerRun, name_sites
from replay.executor.abi import Reason
from replay.executor.emulation import IEEE, cpu_name, default_target, images_under
from replay.executor.image import Image
from replay.report.findings import Report
from replay.report.work import Work, estimated_larger, measured_larger
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend
from tracer.support.text import counted
from tracer.trace.reader import Trace

# Unlike a lack of memory or of gain, these keep a site's calls native at any size.
_OBSTACLES = (
    Reason.CAPTURING,
    Reason.OVERLAP,
    Reason.FORM,
    Reason.NO_DEVICE,
    Reason.NO_KERNELS,
    Reason.NO_DGEMM,
    Reason.NO_BLAS,
    Reason.NO_FORMAT,
    Reason.FAILED_TRIAL,
)


def priced_work(
    report: Report, large: Trace, plan: Plan, offline_backend: Backend, kernel: str
) -> Work:
    """The report's work, with the times of `large` under a plan that needs no trace.

    If they cannot be had it says why, and does not raise: the errors are still worth showing.
    """
    assert report.work
    work = Work(report.work.native, report.work.plan, "the plan fails in this run")
    if report.outcome.failures:
        return work
    backend = offline_backend
    if report.mode == "live" and report.hardware != cpu_name(report.arithmetic):
        backend = next((each for each in large.backends if each != Backend.CPU), Backend.CPU)
    try:
        larger = LargerRun.match(large, (call.site for call in report.calls))
        if backend == Backend.CPU:  # `profitable` must decide for the GPU that is priced
            model = load_model(default_target(report.arithmetic), kernel)
            recipes = _recipes(report, larger, plan, [model.image])
            time = estimated_larger(larger, recipes, _trips(report, large, recipes), model)
        else:
            images, _ = images_under(report.arithmetic, [backend], kernel)
            recipes = _recipes(report, larger, plan, images)
            gpus = report.hardware.removeprefix(f"{cpu_name(IEEE)} and ")
            trips, model = (
                _trips(report, large, recipes),
                load_model(nearest_target(images), kernel),
            )
            time = measured_larger(
                larger, recipes, trips, model, backend, kernel, gpus, report.mode == "live"
            )
    except GemmtraceError as error:
        return replace(work, time=str(error))
    if not isinstance(time, str):
        notes = [*time.notes, *larger.notes(), *_untried_note(report, large, recipes)]
        if work.plan != work.native:
            notes.append("the plan changed this run's work, which these times do not allow for")
        time = replace(time, notes=notes)
    return replace(work, time=time, larger=larger)


def _recipes(
    report: Report, larger: LargerRun, plan: Plan, images: list[Image]
) -> list[Recipe | None]:
    recipes, sites = larger.recipes(plan, images), larger.trace.sites
    blocked = {call.site.id for call in report.calls if call.reason in _OBSTACLES}
    rows = larger.trace.calls["site"].tolist()
    return [None if sites[i].id in blocked else x for i, x in zip(rows, recipes, strict=True)]


def _trips(report: Report, large: Trace, recipes: list[Recipe | None]) -> Trips:
    """The guard is taken to treat each call as it treated this run's, of that site and recipe."""
    counts = defaultdict(list)
    for call in (call for call in report.calls if call.entries):
        counts[call.site.id, call.recipe].append((call.guarded / call.entries, call.entries))
    seen = {key: Trips.of(*np.array(rows).T) for key, rows in counts.items()}
    sites = (large.sites[row].id for row in large.calls["site"].tolist())
    return Trips(*np.array([seen.get(key, Trips()) for key in zip(sites, recipes, strict=True)]).T)


def _untried_note(report: Report, large: Trace, recipes: list[Recipe | None]) -> list[str]:
    """`profitable`, or a rule by shape, may rewrite at the large size what it left native here."""
    tried = {(call.site.id, call.recipe) for call in report.calls}
    sites = (large.sites[row] for row in large.calls["site"].tolist())
    new = [site for site, x in zip(sites, recipes, strict=True) if x and (site.id, x) not in tried]
    if not new:
        return []
    return [
        f"the error above says nothing of {counted(len(new), 'call')} of {large.path.name}, whose "
        f"recipe this run did not use at their site: {name_sites(dict.fromkeys(new))}"
    ]
