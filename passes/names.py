"""Reads one recipe from text, such as the value of an option. `Recipe.name` writes it back."""

import re
from collections.abc import Sequence

from passes.pipeline import load_plan, run_pass, stock_pipeline
from passes.plan import Plan, Rule
from passes.recipe import Recipe
from tracer.errors import GemmtraceError
from tracer.selector import EVERY_CALL
from tracer.support import yaml_text

NATIVE = "native"
MAX_LENGTH = 1000
FOR_DOUBLE = ("refine(1,1,0)", *(f"residues({moduli})" for moduli in range(6, 14)), "residues")
"""What `tune` and `sweep` try on fp64 calls: from fp32's accuracy to fp64's, digit by digit."""

_FORMS = (
    "Write a recipe as reports do, such as native, demote(tf32) or refine(1,1,0, format=bf16); "
    "as a pipeline does, such as `refine: {p1: 2}`; or name a stock pipeline, such as bf16x3"
)
_POSITIONAL = {"demote": ("format",), "residues": ("moduli",)}
_ORDERS = ("p1", "p2", "p3")


def recipe_name(recipe: Recipe | None) -> str:
    return recipe.name if recipe else NATIVE


def parse_recipe(text: str) -> Recipe | None:
    """The recipe that `text` names, or None for `native`."""
    if len(text) > MAX_LENGTH:
        raise GemmtraceError(f"a recipe may have at most {MAX_LENGTH} characters")
    try:
        plan = _plan(text.strip())
    except yaml_text.YamlError as error:
        raise GemmtraceError(f"the recipe {text!r}: {error.cause}. {_FORMS}") from error
    if len(plan.rules) != 1 or plan.rules[0] != Rule(EVERY_CALL, plan.rules[0].recipe):
        raise GemmtraceError(f"{text!r} is not one recipe for all calls. {_FORMS}")
    return plan.rules[0].recipe


def split_recipes(texts: Sequence[str]) -> list[str]:
    """The names in the values of `--recipes`, cut at the commas and semicolons outside brackets."""
    names = []
    for text in texts:
        names.append("")
        depth = 0
        for piece in re.split(r"([,;(){}])", text):
            depth += (piece in ("(", "{")) - (piece in (")", "}"))
            if piece in (",", ";") and not depth:
                names.append("")
            else:
                names[-1] += piece
    names = [name.strip() for name in names if name.strip()]
    if texts and not names:
        raise GemmtraceError("--recipes names no recipe")
    return names


def _plan(text: str) -> Plan:
    if text.lower() == NATIVE:
        return Plan((Rule(EVERY_CALL, None),))
    if stock := stock_pipeline(text):
        return load_plan(str(stock))
    entry = yaml_text.compose(_as_entry(text), "recipe")
    return run_pass(entry, "recipe", Plan(), None)[1] if entry else Plan()


def _as_entry(text: str) -> str:
    """Turns `demote(tf32)` into `demote: {format: tf32}`, and leaves other text alone."""
    if not (found := re.fullmatch(r"([\w-]+) *\((.*)\)", text)):
        return text
    keys = iter(_POSITIONAL.get(found[1].lower(), _ORDERS))
    options = []
    for argument in found[2].split(",") if found[2].strip() else ():
        key, _, value = argument.rpartition("=")
        if not (key := key or next(keys, "")):
            raise GemmtraceError(f"the recipe {text!r}: {value.strip()!r} needs a name. {_FORMS}")
        options.append(f"{key}: {value}")
    return f"{found[1]}: {{{', '.join(options)}}}"
