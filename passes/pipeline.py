"""Finds a pipeline, reads it and runs its passes."""

import math
from dataclasses import replace
from pathlib import Path

from yaml import MappingNode, Node

from passes.options import read_options
from passes.plan import Plan
from passes.registry import PASSES
from tracer import yamltext
from tracer.errors import GemmtraceError, unknown
from tracer.trace import Trace

_EXAMPLE = "a pipeline starts with `passes:` and a list, such as `passes: [refine]`"


def stock_pipelines() -> dict[str, Path]:
    """The pipelines that come with the package, by file name."""
    return {path.name: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def load_plan(name: str, trace: Trace | None = None) -> Plan:
    """The plan made by the pipeline in the file `name`, else by the stock pipeline of that name."""
    path = _find(name)
    root = yamltext.read(path)
    if root is None or yamltext.is_null(root):
        raise GemmtraceError(f"{path} is empty: {_EXAMPLE}")
    given = yamltext.mapping(root, "key", ("passes", "observe", "budget"))
    if "passes" not in given or yamltext.is_null(given["passes"]):
        raise yamltext.error(given.get("passes", root), f"no passes: {_EXAMPLE}")
    observed = yamltext.items(given["observe"]) if "observe" in given else []
    plan = Plan(
        observe=tuple(yamltext.text(node, "observe") for node in observed),
        budget=_read_budget(given["budget"]) if "budget" in given else None,
    )
    for entry in yamltext.items(given["passes"]):
        plan = run_pass(entry, path.name, plan, trace)
    return plan


def _find(name: str) -> Path:
    path, stock = Path(name), stock_pipelines()
    try:
        if path.exists() and not path.is_dir():
            return path
    except OSError as error:
        raise GemmtraceError(f"cannot read {name}: {error.strerror}") from error
    if found := stock.get(name.lower().removesuffix(".yaml") + ".yaml"):
        return found
    problem = "is a folder" if name and path.is_dir() else "is not a file"
    raise GemmtraceError(f"{unknown('pipeline', name, stock)}, or a file. {name!r} {problem}")


def _read_budget(node: Node) -> float:
    written = yamltext.text(node, "budget")
    try:
        budget = float(written)
    except ValueError:
        budget = math.nan
    if not 0 < budget < math.inf:
        cause = f"budget must be a positive number, such as 1e-5, not {written!r}"
        raise yamltext.error(node, cause)
    return budget


def run_pass(entry: Node, file: str, plan: Plan, trace: Trace | None) -> Plan:
    """The plan after one entry of the list of passes in `file`."""
    name, options = _name_and_options(entry)
    arguments = read_options(PASSES[name], options) if options else {}
    try:
        plan = PASSES[name](**arguments).apply(plan, trace)
    except GemmtraceError as error:
        raise yamltext.error(entry, f"{name}: {error}") from error
    origin = f"{file}:{yamltext.line_of(entry)} ({name})"
    rules = (rule if rule.origin else replace(rule, origin=origin) for rule in plan.rules)
    return replace(plan, rules=tuple(rules))


def _name_and_options(entry: Node) -> tuple[str, Node | None]:
    """Reads `refine`, `refine:` or `refine: {...}`."""
    names = {name: name for name in PASSES}
    if not isinstance(entry, MappingNode) or not entry.value:
        return yamltext.choice(entry, "pass", names), None
    (key, options), *others = entry.value
    name = yamltext.choice(key, "pass", names)
    if others:
        stray = others[0][0]
        raise yamltext.error(
            stray,
            f"{yamltext.text(stray, 'pass')!r} stands beside {name!r}: indent an option further "
            "than its pass, and start another pass with `- `",
        )
    return name, None if yamltext.is_null(options) else options
