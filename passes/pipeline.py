"""Finds a pipeline, reads it and runs its passes."""

import difflib
import math
import traceback
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Self

from yaml import MappingNode, Node

from passes.options import read_options
from passes.plan import Plan, Rule
from passes.registry import PASSES, find_pass, pass_names
from passes.require import read_require
from passes.saved_sites import read_sites, with_sites
from tracer.errors import GemmtraceError, unknown
from tracer.selector import parse_selector
from tracer.support import yaml_nodes, yaml_text
from tracer.trace.reader import Trace

_EXAMPLE = "a pipeline starts with `passes:` and a list, such as `passes: [refine]`"


class InlinePipeline(str):
    """The name of a pipeline that is in no file. It carries the pipeline's text."""

    text: str

    def __new__(cls, text: str) -> Self:
        name = super().__new__(cls, "pipeline")
        name.text = text
        return name


def stock_pipelines() -> dict[str, Path]:
    """The pipelines that come with the package, by file name."""
    return {path.name: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def stock_pipeline(name: str) -> Path | None:
    """The one of this name, in any letter case and with or without `.yaml`."""
    return stock_pipelines().get(name.lower().removesuffix(".yaml") + ".yaml")


def load_plan(name: str, trace: Trace | None = None) -> Plan:
    """The plan made by the pipeline in the file `name`, else by the stock pipeline of that name."""
    return deque(_stages(name, trace), maxlen=1)[0][1]


def dump_plans(name: str, trace: Trace | None = None) -> Iterator[str]:
    """Lines that give the plan after each pass, as YAML documents that are pipelines themselves.

    With a trace, a comment counts the calls that each recipe is chosen for.
    """
    for origin, plan in islice(_stages(name, trace), 1, None):
        yield f"--- # after {origin}"
        if trace is not None:
            yield f"# {plan.describe_counts(trace)}"
        yield from plan.to_yaml(trace).splitlines()


def _stages(name: str, trace: Trace | None) -> Iterator[tuple[str, Plan]]:
    """The empty plan, and then the plan after each pass, with that pass's place and name."""
    if isinstance(name, InlinePipeline):
        if len(name.text) > yaml_text.MAX_BYTES:
            raise GemmtraceError(f"the pipeline is larger than {yaml_text.MAX_BYTES >> 20} MiB")
        path, root = Path(name), yaml_text.compose(name.text, name)
    else:
        root = yaml_text.read(path := _find(name))
    if root is None or yaml_nodes.is_null(root):
        raise GemmtraceError(f"{path} is empty: {_EXAMPLE}")
    given = yaml_nodes.mapping(root, "key", ("passes", "observe", "budget", "require", "sites"))
    if "passes" not in given or yaml_nodes.is_null(given["passes"]):
        raise yaml_nodes.error(given.get("passes", root), f"no passes: {_EXAMPLE}")
    observed = yaml_nodes.items(given["observe"]) if "observe" in given else []
    required = yaml_nodes.items(given["require"]) if "require" in given else []
    plan = Plan(
        observe=tuple(yaml_nodes.text(node, "observe") for node in observed),
        budget=_read_budget(given["budget"]) if "budget" in given else None,
        require=tuple(map(read_require, required)),
    )
    yield "", plan
    sites = read_sites(given["sites"]) if "sites" in given else []
    entries = yaml_nodes.items(given["passes"])
    for entry in entries:
        origin, plan = run_pass(entry, path.name, plan, trace)
        yield origin, with_sites(plan, sites) if sites and entry is entries[-1] else plan


def _find(name: str) -> Path:
    path = Path(name)
    try:
        if path.exists() and not path.is_dir():
            return path
    except OSError as error:
        raise GemmtraceError(f"cannot read {name}: {error.strerror}") from error
    if found := stock_pipeline(name):
        return found
    problem = "is a folder" if name and path.is_dir() else "is not a file"
    beside = [str(each) for each in path.parent.glob("*.yaml") if each.is_file()]
    near = difflib.get_close_matches(name, beside, n=1, cutoff=0.8)
    choices = unknown("pipeline", name, dict.fromkeys([*near, *stock_pipelines()]))
    raise GemmtraceError(f"{choices}, or a file. {name!r} {problem}")


def _read_budget(node: Node) -> float:
    written = yaml_nodes.text(node, "budget")
    try:
        budget = float(written)
    except ValueError:
        budget = math.nan
    if not 0 < budget < math.inf:
        cause = f"budget must be a positive number, such as 1e-5, not {written!r}"
        raise yaml_nodes.error(node, cause)
    return budget


def run_pass(entry: Node, file: str, plan: Plan, trace: Trace | None) -> tuple[str, Plan]:
    """Runs one entry of the list of passes in `file`. Returns its place and name, and the plan."""
    name, options = _name_and_options(entry)
    try:
        cls = find_pass(name)
        plan = _checked(cls(**read_options(cls, options) if options else {}).apply(plan, trace))
        if name not in PASSES:
            plan = replace(plan, rules=tuple(map(_as_written, plan.rules)))
    except yaml_text.YamlError:
        raise
    except GemmtraceError as error:
        raise yaml_nodes.error(entry, f"{name}: {error}") from error
    except Exception as error:  # a fault in a user's pass
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = "" if frame.filename == __file__ else f" ({frame.filename}:{frame.lineno})"
        raise yaml_nodes.error(entry, f"{name}: {type(error).__name__}: {error}{place}") from error
    origin = f"{file}:{yaml_nodes.line_of(entry)} ({name})"
    rules = (rule if rule.origin else replace(rule, origin=origin) for rule in plan.rules)
    return origin, replace(plan, rules=tuple(rules))


def _checked(plan: object) -> Plan:
    """Refuses what a user's pass returns unless it can be run, and written as a pipeline."""
    if not isinstance(plan, Plan):
        raise GemmtraceError(f"`apply` must return a Plan, not {type(plan).__name__}")
    for recipe in {rule.recipe for rule in plan.rules if rule.recipe and not rule.origin}:
        try:
            recipe.as_pass()
        except ValueError as error:
            raise GemmtraceError(f"{error}: take a recipe from one of the stock passes") from error
    return plan


def _as_written(rule: Rule) -> Rule:
    """A user's new rule as a pipeline would give it, so that `k=(64,)` works or fails here."""
    return rule if rule.origin else replace(rule, where=parse_selector(str(rule.where)))


def _name_and_options(entry: Node) -> tuple[str, Node | None]:
    """Reads `refine`, `refine:` or `refine: {...}`."""
    if not isinstance(entry, MappingNode) or not entry.value:
        return _pass_name(entry), None
    (key, options), *others = entry.value
    name = _pass_name(key)
    if others:
        stray = others[0][0]
        raise yaml_nodes.error(
            stray,
            f"{yaml_nodes.text(stray, 'pass')!r} is in the same entry as {name!r}: indent an "
            "option further than its pass, and start another pass with `- `",
        )
    return name, None if yaml_nodes.is_null(options) else options


def _pass_name(node: Node) -> str:
    """Looks through the installed packages, which is slow, only for a name that is not ours."""
    try:
        return yaml_nodes.choice(node, "pass", {name: name for name in PASSES})
    except yaml_text.YamlError:
        return yaml_nodes.choice(node, "pass", {name: name for name in pass_names()})
