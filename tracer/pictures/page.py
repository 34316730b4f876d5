"""A self-contained HTML page: the picture, and a table of all sites."""

from collections.abc import Sequence
from string import Template

from tracer.pictures.diagram import Box
from tracer.text import markup

_PAGE = Template("""\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>$title</title>
<style>
body { margin: 0; background: white; color: #1c2430; font: 13px/1.5 ui-monospace, monospace }
figure { margin: 0; overflow-x: auto }
table { margin: 8px 24px 32px; border-collapse: collapse }
th, td { padding: 4px 20px 4px 0; border-bottom: 1px solid #e1e6ee; vertical-align: top }
th { text-align: left }
td:nth-child(n+4), th:nth-child(n+4) { text-align: right }
summary { cursor: pointer }
ol { margin: 4px 0; color: #5b6675 }
</style>
</head>
<body>
<figure>$picture</figure>
<table>
<tr><th>Site</th><th>Source</th><th>m×n×k</th><th>Calls</th><th>GEMM time</th></tr>
$rows
</table>
</body>
</html>
""")


def page(title: str, picture: str, sites: Sequence[Box]) -> str:
    """The page for an SVG element. Sites are listed by falling share of time."""
    rows = "\n".join(map(_row, sorted(sites, key=lambda box: -(box.share or 0))))
    return _PAGE.substitute(title=markup(title), picture=picture, rows=rows)


def _row(box: Box) -> str:
    stack = "".join(f"<li>{markup(f'{frame} {frame.function}')}</li>" for frame in box.site.frames)
    name = markup(f"{box.site.source} {box.via}")
    source = f"<details><summary>{name}</summary><ol>{stack}</ol></details>"
    share = "unknown" if box.share is None else f"{box.share:.1%}"
    cells = (box.site.id, source, box.shapes, box.calls, share)
    return f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
