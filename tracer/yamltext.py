"""Reads YAML as nodes, and writes its scalars.

A node's scalars stay text and keep their line, so the reader of each key decides what `1e-5`,
`000123456789` or `no` means, and every error can say where it is.
"""

import codecs
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from tracer.errors import GemmtraceError, unknown
from tracer.text import printable

MAX_BYTES = 4 << 20
MAX_DEPTH = 20
MAX_ALIASED = 20_000
"""How many nodes all the aliases of a document may stand for."""

T = TypeVar("T")

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LOOKALIKE = re.compile(
    "[\xa0\u2000-\u200d\u202f\u2060\u3000\ufeff\u2013\u2014\u2018-\u201e\u2026\u2212]"
)


class YamlError(GemmtraceError):
    """A fault at one line of a document."""

    def __init__(self, name: str, line: int, cause: str) -> None:
        super().__init__(f"{name}:{line}: {cause}")
        self.cause = cause


def line_of(node: Node) -> int:
    return int(node.start_mark.line) + 1


def error(node: Node, cause: str) -> YamlError:
    return YamlError(node.start_mark.name, line_of(node), cause)


class _Loader(yaml.BaseLoader):
    """Composes within the limits, and is kinder than PyYAML about tabs and pasted text."""

    def __init__(self, document: str, name: str) -> None:
        super().__init__(document)
        self.name = name
        self._document = document
        self._depth = 0
        self._aliased = 0
        self._composed: set[Node] = set()

    def peek(self, index: int = 0) -> str:
        # YAML allows a tab between tokens, and PyYAML does not. Scalars keep theirs, as the
        # scanner takes their text from `prefix`.
        character: str = self.buffer[self.pointer + index]
        return " " if character == "\t" else character

    def scan_plain(self) -> Any:
        token = super().scan_plain()
        if found := _LOOKALIKE.search(self._document, token.start_mark.index, token.end_mark.index):
            raise YamlError(
                self.name,
                _line_at(self._document, found.start()),
                f"{unicodedata.name(found[0]).lower()} (U+{ord(found[0]):04X}), as a word "
                "processor or a web page writes it: retype it in ASCII, or put the value in quotes",
            )
        return token

    def compose_node(self, parent: Node | None, index: Node | int | None) -> Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        line = event.start_mark.line + 1
        if getattr(event, "tag", None):
            raise YamlError(self.name, line, f"tags such as {event.tag!r} are not supported")
        self._check_depth(self._depth, line)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            if node not in self._composed:
                raise YamlError(self.name, line, f"the alias *{event.anchor} is inside itself")
            self._count_aliased(node, self._depth, line)
        elif event.anchor:
            self._composed.add(node)
        return node

    def _count_aliased(self, node: Node, depth: int, line: int) -> None:
        self._check_depth(depth, line)
        self._aliased += 1
        if self._aliased > MAX_ALIASED:
            raise YamlError(self.name, line, f"aliases stand for more than {MAX_ALIASED} values")
        if not isinstance(node, ScalarNode):
            for member in node.value:
                for child in member if isinstance(node, MappingNode) else (member,):
                    self._count_aliased(child, depth + 1, line)

    def _check_depth(self, depth: int, line: int) -> None:
        if depth > MAX_DEPTH:
            raise YamlError(self.name, line, f"nested more than {MAX_DEPTH} levels deep")


def read(path: Path) -> Node | None:
    """The document in a UTF-8, UTF-16 or UTF-32 file, or None if the file holds none."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as problem:
        raise GemmtraceError(f"cannot read {path}: {problem.strerror}") from problem
    if len(data) > MAX_BYTES:
        raise GemmtraceError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for YAML")
    encoding = _encoding(data)
    try:
        document = data.decode(encoding)
    except UnicodeDecodeError as problem:
        line = data[: problem.start].decode(encoding, "replace").count("\n") + 1
        cause = f"this is not {encoding.upper()} text: save the file as UTF-8"
        raise YamlError(str(path), line, cause) from problem
    return compose(document, str(path))


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero byte of the first character, which is ASCII.
    return {0: "utf-16-be", 1: "utf-16-le"}.get(data.find(0, 0, 2), "utf-8")


def compose(document: str, name: str) -> Node | None:
    """The one document in a text, or None if it holds none. Errors call the text `name`."""
    document = re.sub("\r+\n|\r", "\n", document.lstrip("\ufeff"))
    if found := re.search(r"(?m)^ *\t[ \t]*[^#\s]", document):
        cause = "a tab in the indentation: YAML is indented with spaces"
        raise YamlError(name, _line_at(document, found.start()), cause)
    try:
        loader = _Loader(document, name)
    except yaml.reader.ReaderError as problem:
        cause = f"the control character U+{problem.character:04X} is not allowed"
        raise YamlError(name, _line_at(document, problem.position), cause) from problem
    try:
        return loader.get_single_node()
    except yaml.MarkedYAMLError as problem:
        line = (problem.problem_mark or loader.get_mark()).line + 1
        raise YamlError(name, line, _syntax_cause(problem, line)) from problem
    except (ValueError, OverflowError) as problem:  # PyYAML does not check a \U escape
        raise YamlError(name, loader.line + 1, f"invalid YAML: {problem}") from problem


def _syntax_cause(problem: yaml.MarkedYAMLError, line: int) -> str:
    cause = f"invalid YAML: {problem.problem}"
    if problem.context:
        start = problem.context_mark.line + 1 if problem.context_mark else line
        since = f" from line {start}" if start != line else ""
        cause = f"invalid YAML: {problem.context}{since}, {problem.problem}"
    if "escape" in cause:
        cause += ". Put text that has backslashes in single quotes"
    elif "'`'" in cause:
        cause = "a backquote cannot start a value: remove any ``` lines copied from Markdown"
    return cause


def _line_at(document: str, index: int) -> int:
    return document.count("\n", 0, index) + 1


def is_null(node: Node) -> bool:
    """Whether nothing was written here, or `null` or `~`."""
    plain = isinstance(node, ScalarNode) and node.style is None
    return plain and node.value.lower() in ("", "null", "~")


def text(node: Node, what: str) -> str:
    """The text of a scalar that is not empty. `what` names it in errors, as it does below."""
    if not isinstance(node, ScalarNode):
        raise error(node, f"{what} must be a single value, not {_describe(node)}")
    if is_null(node) or not node.value:
        raise error(node, f"{what} needs a value")
    if re.search("[\0\ud800-\udfff]", node.value):
        raise error(node, f"{what} has an escape that stands for no character of text")
    return str(node.value)


def items(node: Node) -> list[Node]:
    """The members of a list. Anything else counts as a list of one."""
    return list(node.value) if isinstance(node, SequenceNode) else [node]


def choice(node: Node, what: str, choices: Mapping[str, T]) -> T:
    """The value of the named choice. Letter case is ignored, and `-` equals `_`."""
    written = text(node, what)
    for name, value in choices.items():
        if _fold(name) == _fold(written):
            return value
    raise error(node, unknown(what, written, choices))


def mapping(node: Node, what: str, keys: Iterable[str]) -> dict[str, Node]:
    """The values of a mapping, under the spellings in `keys`. `what` is the word for one key."""
    valid = {key: key for key in keys}
    if not isinstance(node, MappingNode):
        cause = f"expected `{what}: value` pairs, not {_describe(node)}. Valid: {', '.join(valid)}"
        raise error(node, cause)
    values: dict[str, Node] = {}
    lines: dict[str, int] = {}
    for key, value in node.value:
        if is_null(value):
            _check_stray(key, what)
        name = choice(key, what, valid)
        if name in values:
            raise error(key, f"duplicate {what} {name!r}, first given on line {lines[name]}")
        values[name], lines[name] = value, line_of(key)
    return values


def _check_stray(key: Node, what: str) -> None:
    """Explains `{k:8}` and `{k: 8, 16}`, in which YAML sees the keys `k:8` and `16`."""
    written = text(key, what)
    if found := re.fullmatch(r"([\w-]+) *[:=] *(.+)", written):
        raise error(key, f"{written!r} needs a colon and a space: `{found[1]}: {found[2]}`")
    if re.match(r"[\d.]", written):
        raise error(key, f"{written!r} has no key: several values go in brackets, as in [1, 2]")


def _fold(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def _describe(node: Node) -> str:
    if isinstance(node, ScalarNode):
        return "nothing" if is_null(node) else repr(node.value[:60])
    return "a list" if isinstance(node, SequenceNode) else "a mapping"


def quote(value: str) -> str:
    """A scalar that any YAML reader takes for exactly this text."""
    if value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return '"' + printable(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'
