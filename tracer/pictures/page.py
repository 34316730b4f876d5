"""One HTML file that holds the data, the layout library and our program, and needs nothing else."""

import base64
import hashlib
import json
import re
from pathlib import Path
from string import Template

from tracer.pictures.document import columns, describe
from tracer.pictures.overlay import Overlay
from tracer.pictures.packing import pack
from tracer.support.text import markup
from tracer.trace.reader import Trace

_WEB = Path(__file__).with_name("web")
_SCRIPTS = (
    *("dom", "format", "colour", "data", "groups", "fold", "reach", "search"),
    *("curves", "layout", "viewport", "boxes", "graph", "legend", "plot"),
    *("passage", "cards", "details", "operands", "ranking", "main"),
)
"""Joined in this order into one module: a file cannot import another from within a page."""


def page(trace: Trace, title: str, summary: list[str], overlay: Overlay | None = None) -> str:
    """The interactive page, coloured by error if there is an overlay."""
    directory, packed = pack(columns(trace, overlay))
    document = describe(trace, title, summary, overlay) | {"columns": directory}
    dagre = re.sub(r"(?m)^//# sourceMappingURL=.*", "", _read("dagre.min.js"))
    library = f"/* dagre and graphlib\n\n{_read('dagre.LICENSE')}*/\n{dagre}"
    program = "\n".join(_read(f"{name}.js") for name in _SCRIPTS)
    style = _read("page.css")
    # Only these very texts may run, and nothing may be fetched, framed or sent.
    policy = (
        f"default-src 'none'; script-src {_hash(library)} {_hash(program)}; "
        f"style-src {_hash(style)}; img-src data:; base-uri 'none'; form-action 'none'"
    )
    return Template(_read("page.html")).substitute(
        policy=policy,
        title=markup(title),
        style=style,
        document=json.dumps(document, allow_nan=False).replace("<", "\\u003c"),
        packed=packed,
        library=library,
        program=program,
    )


def _read(name: str) -> str:
    return (_WEB / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
