"""The pages that stand over several reports: an evaluation's scores, and a site's totals."""

import html
import os
import string
import urllib.parse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cuetrack_jax.analysis.report import data
from cuetrack_jax.analysis.report.folder import INDEX, PAGE, check_folder, replacing_report
from cuetrack_jax.analysis.report.intervals import describe_totals
from cuetrack_jax.analysis.sources import SourceCounts
from cuetrack_jax.errors import printable
from cuetrack_jax.evaluation.scoring import COMBINED, Scores


def write_scores(folder: Path, lines: Mapping[str, Scores], about: str) -> None:
    """With links to the reports in the folders that the lines are named for."""
    check_folder(folder)
    columns = list(lines[COMBINED])
    rows = []
    for name, scores in lines.items():
        label = html.escape(printable(name))
        if (folder / name / INDEX).exists():
            label = f'<a href="{_link(name)}">{label}</a>'
        values = (scores.get(column, "") for column in columns)
        cells = (f"<td>{v:.1f}</td>" if isinstance(v, float) else f"<td>{v}</td>" for v in values)
        rows.append(f"<tr><th>{label}</th>{''.join(cells)}</tr>")
    page = string.Template((PAGE / "overview.html").read_text(encoding="utf-8")).substitute(
        about=html.escape(printable(about)),
        headings="".join(f"<th>{column}</th>" for column in columns),
        rows="\n".join(rows),
    )
    with replacing_report(folder, page):
        pass


def describe_source(source: SourceCounts, every: int | None) -> dict[str, Any]:
    """Small, unlike the source's events, so that those of many cameras can be kept."""
    observed = [one.observed for one in source.recordings]
    begin = observed[0].clock(observed[0].spans[0].time)
    return {
        "name": printable(source.name),
        "files": len({path for one in source.recordings for path in one.files}),
        "seconds": sum(span.seconds for one in observed for span in one.spans),
        "from": begin and f"from {begin:%a %Y-%m-%d %H:%M} {observed[0].zone or ''}".strip(),
        "totals": describe_totals(source, every),
    }


def write_sources(
    folder: Path,
    name: str,
    sources: Sequence[tuple[dict[str, Any], Mapping[str, str]]],
    notes: Sequence[str],
) -> None:
    """Each source is from `describe_source`, with the subfolder of each of its reports by name."""
    described = [
        source | {"pages": [(printable(text), _link(inner)) for text, inner in pages.items()]}
        for source, pages in sources
    ]
    content = {"name": printable(name), "notes": list(map(printable, notes)), "sources": described}
    with replacing_report(folder, (PAGE / "cameras.html").read_text(encoding="utf-8")) as files:
        data.write_script(files / "data.js", "const overview = {};", content)


def _link(subfolder: str) -> str:
    return f"./{urllib.parse.quote(os.fsencode(subfolder))}/{INDEX}"
