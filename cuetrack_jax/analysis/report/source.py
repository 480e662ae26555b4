"""The text into which the page saves its edits, and a pattern that finds the cells to change.

The page replaces only those cells, so every other byte of a user's file stays. The pattern is used
only if it finds here exactly the rows that were read; otherwise the page saves a CSV file of ours.

A report is made to be sent. So it holds the text only if that has nothing which the page does not
show; otherwise the page asks for the user's own file when it saves.
"""

import collections
import dataclasses
import json
import re
import zlib
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cuetrack_jax.errors import printable
from cuetrack_jax.io.compression import open_plain, plain_path
from cuetrack_jax.io.delimited import find_header
from cuetrack_jax.io.headings import find_roles
from cuetrack_jax.io.kitti import is_kitti
from cuetrack_jax.io.mot_arrays import CLASS, FRAME, ID
from cuetrack_jax.io.number_rows import COMMENT, delimiter_of, is_number
from cuetrack_jax.io.reading import Hints
from cuetrack_jax.io.shapes import SHAPE_FIELDS, shape_name
from cuetrack_jax.io.spreadsheets import guarded
from cuetrack_jax.io.tables import read_tracks, table_name
from cuetrack_jax.limits import MAX_FRAMES
from cuetrack_jax.table import HINDSIGHT_COLUMNS, Table

_TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".jsonl", ".ndjson")
_SHOWN_EXTRAS = {*HINDSIGHT_COLUMNS, "clock"}
_PRIVATE_ROLES = {"embedding", "video"}
# The patterns are also JavaScript's, so they use only what the two languages have in common.
_LINE_START, _LINE_END = "(?<![^\\n\\r\\ufeff])", "(?:\\r\\n|\\n|\\r|$)"
_NUMBER = "[-+]?[0-9]+(?:[.][0-9]*)?(?:[eE][-+]?[0-9]+)?"
_JSON_VALUE = '"(?:[^"\\\\]|\\\\.)*"|[^,}\\s]+'
_GROUPS = {"frame": "frame", "id": "id", "class": "label", "class name": "name"}  # by role


@dataclasses.dataclass(frozen=True)
class Source:
    name: str  # of the file that the text is, or would be
    text: str
    pattern: str  # matches a row with its line's end; groups: frame, id, perhaps label and name
    style: Literal["csv", "json", "word"]  # how a class's name is written
    is_shown: bool  # the page shows all that the text holds
    shift: int = 0  # the page's number for a frame, less the text's
    next_id: int = 1
    classes: dict[str, dict[str, str]] = dataclasses.field(default_factory=dict)  # cells, by name
    class_cells: dict[str, str] = dataclasses.field(default_factory=dict)  # "number" or "name"

    def describe(self) -> dict[str, Any]:
        """All but the text, which the page loads only to save."""
        content = self.text.encode()
        return {
            "name": printable(self.name),
            "checksum": zlib.crc32(content),
            "isHeld": self.is_shown,
            "pattern": self.pattern.replace("(?P<", "(?<"),
            "style": self.style,
            "shift": self.shift,
            "nextId": self.next_id,
            "classes": list(self.classes.items()),
            "classCells": self.class_cells,
        }


def find_source(tracks: Table, name: str, path: Path | None, hints: Hints) -> Source | None:
    """For `tracks` that were read from `path`, or are some of its rows.

    None if the file is not text, and has more than the page may hold.
    """
    if not len(tracks):
        return None
    if path and path.is_file() and plain_path(path).suffix.lower() in _TEXT_SUFFIXES:
        with open_plain(path) as file:
            text = file.read().decode()
        source = _in_text(text, path, shape_name(tracks))
        if source and (found := _matched(source, tracks)):
            return dataclasses.replace(found, is_shown=found.is_shown and _is_plain(tracks))
    whole = read_tracks(path, hints) if path else tracks  # with its own times, and all its rows
    if not _is_plain(whole):
        return None
    converted = Path(f"{table_name(path) if path else name}.csv")
    source = _in_text(_as_csv(whole), converted, shape_name(whole))
    source = source and _matched(source, tracks)
    return source if source and source.is_shown else None


def _is_plain(tracks: Table) -> bool:
    return tracks.extras.keys() <= _SHOWN_EXTRAS and not tracks.embedding_size


def _as_csv(tracks: Table) -> str:
    """Our own headings, with every digit that the table has."""
    import pandas as pd

    names = [tracks.class_name(label) for label in range(tracks.classes.max() + 1)]
    columns = {
        "frame": tracks.frames,
        "time": tracks.times,
        "id": tracks.ids,
        "class": np.array([*(guarded(name or "") for name in names), ""], object)[tracks.classes],
        "score": tracks.scores,
        **dict(zip(SHAPE_FIELDS[shape_name(tracks)], tracks.boxes.T, strict=True)),
        "version": 2,
        **({} if tracks.scored.all() else {"flag": tracks.scored.astype(int)}),
        **({} if np.isnan(tracks.visibility).all() else {"visibility": tracks.visibility}),
        **tracks.extras,
    }
    return pd.DataFrame(columns).to_csv(index=False, lineterminator="\n")


def _in_text(text: str, path: Path, shape: str) -> Source | None:
    name, start = plain_path(path).name, re.sub("\r\n?", "\n", text[:100_000].lstrip("\ufeff"))
    lines = COMMENT.sub("", start).strip().split("\n")
    if lines[0].startswith("{"):
        try:
            keys = list(json.loads(text.lstrip("\ufeff \r\n").partition("\n")[0]))
        except ValueError:
            return None
        roles = find_roles(keys)
        pattern = _json_pattern(
            {_GROUPS[role]: keys[roles[role]] for role in _GROUPS.keys() & roles}
        )
        return Source(name, text, pattern, "json", _are_shown(keys, roles))
    if is_kitti(start):
        pattern = _row_pattern(" ", {"frame": 0, "id": 1, "name": 2})
        return Source(name, text, pattern, "word", is_shown=False)  # it has places in the world
    if header := find_header(start, path, shape):
        fields = [field.strip() for field in header.fields]
        roles = find_roles(fields)
        columns = {_GROUPS[role]: roles[role] for role in _GROUPS.keys() & roles}
        pattern = _row_pattern(header.delimiter, columns)
        style: Any = "word" if header.delimiter == " " else "csv"
        is_shown = _are_shown(fields, roles) and header.line == 1 and not COMMENT.search(text, 2)
        return Source(name, text, pattern, style, is_shown)
    row = next((line.strip() for line in lines if line.strip()[:1].isdecimal()), "")
    label = CLASS if shape == "boxes" else 3 + len(SHAPE_FIELDS[shape])
    delimiter, columns = delimiter_of(row), {"frame": FRAME, "id": ID}
    columns |= {"label": label} if len(row.split(delimiter.strip(" ") or None)) > label else {}
    has_words = re.search(r"[^-+\d\s.,;|eE\ufeff]", text)
    return Source(name, text, _row_pattern(delimiter, columns), "csv", not has_words)


def _are_shown(headings: list[str], roles: dict[str, int]) -> bool:
    known = {at for role, at in roles.items() if role not in _PRIVATE_ROLES}
    return all(at in known or name in _SHOWN_EXTRAS for at, name in enumerate(headings))


def _row_pattern(delimiter: str, columns: dict[str, int]) -> str:
    """`columns` has the place of each group's cell in a row."""
    marks = " \\t" if delimiter == " " else delimiter.replace("\t", "\\t")
    between, plain = f"[{marks}]" + "+" * (delimiter == " "), f"[^{marks}\\r\\n]*"
    cell = f'(?: *"[^"]*(?:""[^"]*)*"{plain}|(?! *"){plain})'
    padding = '"?' if delimiter == " " else '[ "]*'
    cells = [cell] * (max(columns.values(), default=0) + 1)
    for group, at in columns.items():
        number = f"{padding}(?P<{group}>{_NUMBER}){padding}"
        cells[at] = number if group in ("frame", "id") else f"(?P<{group}>{cell})"
    return f"{_LINE_START} *{between.join(cells)}(?:{between}{cell})*{_LINE_END}"


def _json_pattern(keys: dict[str, str]) -> str:
    """`keys` has the key of each group's value in a line's object."""
    fields = (
        f'(?=[^\\n]*?[{{,] *"{re.escape(key)}" *: *(?P<{group}>'
        f"{_NUMBER if group in ('frame', 'id') else _JSON_VALUE}))"
        for group, key in sorted(keys.items())
    )
    return f"{_LINE_START}{''.join(fields)}[^\\n]*\\n?"


def _matched(source: Source, tracks: Table) -> Source | None:
    """With what the text's rows tell, or None unless each row of the tracks is one of them."""
    pattern = re.compile(source.pattern)
    if not pattern.groupindex.keys() >= {"frame", "id"}:
        return None
    found = pattern.findall(source.text)
    cells = {group: [row[at - 1] for row in found] for group, at in pattern.groupindex.items()}
    frames, ids = (np.array(cells.pop(group), float).astype(np.int64) for group in ("frame", "id"))
    numbers = np.unique(np.r_[ids, tracks.ids], return_inverse=True)[1] * (MAX_FRAMES + 2)
    keys = numbers[: len(ids)] + frames
    order = keys.argsort()
    for shift in (0, 1) if found else ():
        wanted = numbers[len(ids) :] + tracks.frames - shift
        rows = order[keys[order].searchsorted(wanted).clip(max=len(found) - 1)]
        if (keys[rows] == wanted).all():
            source = dataclasses.replace(
                _with_classes(source, tracks, cells, rows),
                shift=shift,
                next_id=int(ids.max()) + 1,
            )
            return dataclasses.replace(source, is_shown=source.is_shown and len(ids) == len(rows))
    return None


def _with_classes(
    source: Source, tracks: Table, cells: dict[str, list[str]], rows: np.ndarray
) -> Source:
    """Each class is written as the text already writes it. `rows` are the tracks' in `cells`."""
    if not cells:
        return source
    spellings = collections.defaultdict[int, set[tuple[str, ...]]](set)  # by class
    spelt = list(zip(*cells.values(), strict=True))
    for label, row in zip(tracks.classes.tolist(), rows.tolist(), strict=True):
        spellings[label].add(spelt[row])
    kinds = {
        group: "number" if group == "label" and all(map(_is_numeric, set(own))) else "name"
        for group, own in cells.items()
    }
    none = [cell.strip(' "') for spelling in spellings.pop(-1, ()) for cell in spelling]
    if any(is_number(cell) and float(cell) != -1 for cell in none):
        return source  # MOT15 has a place in the world there
    classes = {
        printable(tracks.class_name(label) or ""): dict(zip(cells, min(own), strict=True))
        for label, own in sorted(spellings.items())
    }
    return dataclasses.replace(source, classes=classes, class_cells=kinds)


def _is_numeric(cell: str) -> bool:
    return (text := cell.strip(' "')) in ("", "null") or is_number(text)
