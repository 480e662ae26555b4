"""KITTI's tracking labels and results."""

import re
from pathlib import Path

import numpy as np

from cuetrack_jax.io.number_rows import COMMENT, parse_numbers
from cuetrack_jax.io.reading import Origin
from cuetrack_jax.table import Table

# Numbered as in TrackEval. A "Person" is one who sits.
CLASS_NAMES = (
    *("0", "Car", "Van", "Truck", "Pedestrian", "Person", "Cyclist", "Tram", "Misc", "DontCare"),
)
_NUMBERS = {name.lower(): number for number, name in enumerate(CLASS_NAMES)} | {"person_sitting": 5}
_MOST_OCCLUSION = 2  # KITTI does not score boxes that are hidden more, nor truncated ones
_LAYOUT = "KITTI's frame, id, type, truncated, occluded, alpha, x1, y1, x2, y2, seven more, a score"
_ROW = re.compile(r"^\s*\d+\s+-?\d+\s+[A-Za-z]\S*(?:[ \t]+[-+.\deE]+){14,15}\s*$", re.MULTILINE)


def is_kitti(text: str) -> bool:
    return bool(_ROW.search(text[:2000]))


def has_kitti_classes(table: Table) -> bool:
    return table.class_names[: len(CLASS_NAMES)] == CLASS_NAMES


def read_kitti(text: str, path: Path) -> tuple[Table, Origin]:
    """KITTI's frame 0 is frame 1."""
    lines = {at: line.split() for at, line in enumerate(COMMENT.sub("", text).split("\n"), 1)}
    origin = Origin(str(path), np.array([at for at in lines if lines[at]]), "line")
    return kitti_table(list(filter(None, lines.values())), origin), origin


def kitti_table(rows: list[list[str]], origin: Origin) -> Table:
    origin.require(np.isin([len(row) for row in rows], (17, 18)), f"rows must be {_LAYOUT}")
    others = sorted({row[2] for row in rows if row[2].lower() not in _NUMBERS})
    numbers = _NUMBERS | {name.lower(): at for at, name in enumerate(others, len(CLASS_NAMES))}
    fields = [[*row[:2], str(numbers[row[2].lower()]), *row[3:], "1"][:18] for row in rows]
    values = parse_numbers(fields, origin, _LAYOUT)
    return Table(
        values[:, 6:10],
        frames=origin.whole(values[:, 0], "frame") + 1,
        ids=origin.whole(values[:, 1], "ID"),
        scores=values[:, 17],
        classes=values[:, 2],
        scored=(values[:, 3] < 1)
        & (values[:, 4] <= _MOST_OCCLUSION)
        & (values[:, 2] != _NUMBERS["dontcare"]),
        class_names=[*CLASS_NAMES, *others],
    )
