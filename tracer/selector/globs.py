"""Patterns for labels and modules. native/core/globs.c matches them inside the traced process."""

import re
from dataclasses import dataclass
from functools import cached_property

from tracer.trace.model import UNKNOWN_MODULE


@dataclass(frozen=True)
class Glob:
    """Whole, consecutive components of a label: anywhere in it, or at its start after a `/`.

    `*` stands for any text within a component, and a component `**` for any number of them.
    """

    text: str

    def __post_init__(self) -> None:
        if not all(self.text.removeprefix("/").split("/")):
            raise ValueError(
                f"{self.text!r} has an empty name. Valid: attention, 'layer*/mlp', /train"
            )
        _check_characters(self.text)

    @property
    def anchored(self) -> str:
        """The same pattern, for the first components of a label."""
        return self.text[1:] if self.text.startswith("/") else f"**/{self.text}"

    def matches(self, label: str) -> bool:
        """No pattern matches the empty label, which is that of a call outside all ranges."""
        return bool(label and self._expression.match(f"/{label}/"))

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        # The first match after a wildcard is always the best, so atomic groups lose none, and they
        # keep the time from growing with the number of wildcards.
        runs = [""]
        for name in self.anchored.split("/"):
            if name == "**":
                runs.append("")
            else:
                runs[-1] += f"/{_component(name)}(?=/)"
        return re.compile(runs[0] + "".join(f"(?>.*?{run})" for run in runs[1:]), re.DOTALL)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class ModuleGlob:
    """A PyTorch module by its whole name, with the modules inside it unless it ends with `$`.

    `*` stands for any text, dots included. `$` alone is for calls that no named module makes, and
    `?` for those whose module is unknown. No other pattern matches either kind.
    """

    text: str

    def __post_init__(self) -> None:
        if self.text != "$" and not all(self.text.removesuffix("$").split(".")):
            raise ValueError(
                f"{self.text!r} has an empty name. Valid: lm_head, encoder.layer.3, '*.mlp'"
            )
        _check_characters(self.text)

    @property
    def expanded(self) -> str:
        """The same pattern with `*` as its only sign, for a name to which a dot is added."""
        if self.text.endswith("$"):
            return f"{self.text[:-1]}."
        return self.text if self.text.endswith("*") else f"{self.text}.*"

    def matches(self, name: str) -> bool:
        if name in ("", UNKNOWN_MODULE):
            return self.text == (name or "$")
        return bool(self._expression.fullmatch(f"{name}."))

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        return re.compile(_component(self.expanded, "."), re.DOTALL)

    def __str__(self) -> str:
        return self.text


def _check_characters(text: str) -> None:
    # A trace has U+FFFD where the running program has bytes that are not UTF-8.
    if re.search("[\0\ud800-\udfff\ufffd]", text):
        raise ValueError(f"{text!r} has a character that is not text: put * in its place")


def _component(name: str, wild: str = "[^/]") -> str:
    """A regular expression in which each `*` of the name is a run of `wild`."""
    first, *rest = map(re.escape, name.split("*"))
    if not rest:
        return first
    return first + "".join(f"(?>{wild}*?{part})" for part in rest[:-1]) + f"{wild}*{rest[-1]}"
