"""The results as one HTML page that loads nothing."""

import importlib.util
import os
from html import escape
from pathlib import Path

from efsync.bench.results import Results
from efsync.bench.tables import Table, tables
from efsync.bench.targets import LABELLED
from efsync.core.errors import UsageError
from efsync.core.text import printable

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 54rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { margin-bottom: 0 }
h2 { font-size: 1.15rem; margin: 2.2rem 0 .5rem }
svg { width: 100%; height: auto }
#answer { background: #f2f6fa; border-left: 4px solid #0072b2; padding: .2rem 1rem; font-size: 1.05rem }
#answer p { margin: .6rem 0 }
section { break-inside: avoid }
.scroll { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .2rem .6rem; text-align: left; vertical-align: top }
th { border-bottom: 2px solid #888; white-space: nowrap }
tr.first td { border-top: 1px solid #ddd }
.figure { text-align: right; white-space: nowrap }
.note { color: #555; font-size: .9rem }
"""


def check_can_write(path: str) -> None:
    """Runs before the measuring, so that a bad name does not waste minutes of it."""
    if "://" in path or (LABELLED.fullmatch(path) and not path.endswith((".html", ".htm"))):
        raise UsageError(
            f"--report needs a file name, and {path} looks like a target; try --report out.html {path}"
        )
    if importlib.util.find_spec("matplotlib") is None:
        raise UsageError(
            "--report needs matplotlib: run `pip install matplotlib`, or install efsync's plot extra"
        )
    folder = os.path.dirname(path) or "."
    writable = (
        os.access(path, os.W_OK)
        if os.path.exists(path)
        else os.path.isdir(folder) and os.access(folder, os.W_OK)
    )
    if not path or os.path.isdir(path) or not writable:
        raise UsageError(f"--report: cannot write {path}; name a file in a directory that you may write to")


def write_report(results: Results, path: str) -> None:
    Path(path).write_text(page(results), encoding="utf-8")


def page(results: Results) -> str:
    from efsync.bench.charts import charts

    drawn = charts(results.targets)
    names = _text(", ".join(target.label for target in results.targets))
    places = [
        f"{target.label} is {target.location}."
        for target in results.targets
        if target.label != target.location
    ]
    return f"""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>efsync bench: {names}</title>
<style>{_STYLE}</style>
<h1>Storage benchmark: {names}</h1>
<p class="note">{_text(f"{results.date}. {results.host}. efsync {results.efsync}.")}</p>
<div id="answer">{"".join(f"<p>{_text(sentence)}</p>" for sentence in results.answer)}</div>
{"".join(_section(table, drawn.get(table.name, "")) for table in tables(results))}
<h2>Method</h2>
<ul>{"".join(f"<li>{_text(line)}</li>" for line in places + results.method)}</ul>
</html>
"""


def _text(text: str) -> str:
    return escape(printable(text))


def _section(table: Table, chart: str) -> str:
    classes = [' class="figure"' if column.startswith(">") else "" for column in table.columns]

    def cells(tag: str, texts: list[str]) -> str:
        return "".join(
            f"<{tag}{kind}>{escape(text)}</{tag}>" for kind, text in zip(classes, texts, strict=True)
        )

    lines = [f"<tr>{cells('th', [column.lstrip('>') for column in table.columns])}</tr>"]
    lines += [f"<tr{' class=first' if row[0] else ''}>{cells('td', row)}</tr>" for row in table.rows]
    note = f'<p class="note">{escape(table.note)}</p>' if table.note else ""
    body = f'<div class="scroll"><table>{"".join(lines)}</table></div>'
    return f'<section id="{table.name}"><h2>{escape(table.title)}</h2>{chart}{body}{note}</section>\n'
