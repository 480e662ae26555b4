"""A pandas DataFrame as a table, by the names of its columns."""

import ast
import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.compression import open_plain
from cuetrack_jax.io.extras import from_column
from cuetrack_jax.io.headings import (
    OWN_FIELDS,
    VERSIONS,
    Layout,
    Roles,
    find_layout,
    find_roles,
    own_shape,
    stand_as_in_mot,
    video_column,
)
from cuetrack_jax.io.mot_arrays import CLASS, COLUMNS, ID, LEAST_EMBEDDING, SCORE
from cuetrack_jax.io.reading import (
    BoxFormat,
    Hints,
    Origin,
    frames_of_files,
    in_pixels,
    not_a_number,
    several_videos_error,
    to_corners,
)
from cuetrack_jax.io.shapes import SHAPE_FIELDS
from cuetrack_jax.io.spreadsheets import unguarded
from cuetrack_jax.io.times import with_all_times
from cuetrack_jax.table import HINDSIGHT_COLUMNS, Table

_MOST_NAMES = 100_000  # classes numbered higher keep no name, since names are listed by number
_INDEX_HEADING = re.compile(r"frame[\W_]*(?:index|idx)", re.IGNORECASE)
_NO_HEADING = re.compile(r"(?:Unnamed: \d+|index)?")  # as pandas calls an index that it saved
_MOST_RADIANS = 4 * np.pi  # a detector's angles stay within two turns, unless they are degrees


def read_parquet(path: Path) -> pd.DataFrame:
    with open_plain(path) as file:
        try:
            return pd.read_parquet(file)
        except (ValueError, OSError) as error:
            raise InputError(f"{path}: not a Parquet file: {error}") from error


def as_pandas(sheet: Any) -> pd.DataFrame:
    """Also of Polars or Arrow. An index with a name is a column."""
    sheet = sheet if isinstance(sheet, pd.DataFrame) else sheet.to_pandas()
    named = [name for name in sheet.index.names if name is not None and name not in sheet]
    return sheet.reset_index(named) if named else sheet


def from_columns(sheet: pd.DataFrame, origin: Origin, hints: Hints) -> tuple[Table, Origin]:
    """The headings must name a frame and a shape. Rows without a shape stand for empty frames."""
    header = list(sheet.columns)
    layout = find_layout(header, hints.shape)
    assert layout is not None
    roles = _roles(sheet, layout)
    has_shape = sheet.iloc[:, [roles[role] for role in layout.roles]].notna().any(axis=1).to_numpy()
    origin = dataclasses.replace(
        origin,
        has_frame_0=bool((_Cells(sheet[~has_shape], roles, origin).parse("frame")[0] == 0).any()),
        suggests_0=bool(_INDEX_HEADING.fullmatch(str(header[roles["frame"]]))),
    ).of(np.flatnonzero(has_shape))
    sheet = sheet[has_shape]
    cells = _Cells(sheet, roles, origin, layout)
    if (at := video_column(header)) is not None and sheet.iloc[:, at].nunique() > 1:
        raise several_videos_error(origin.name, list(sheet.iloc[:, at].dropna().unique()))
    classes, class_names = _classes(cells)
    is_ours = _has_our_version(cells, own_shape(header) is not None)
    trailing = None if cells.has("embedding") else _trailing(sheet, roles, layout)
    table = Table(
        _shape_numbers(cells, layout, hints, is_ours),
        frames=_frames(cells, hints),
        times=_times(cells) if is_ours else np.nan,  # only ours are known to be in seconds
        ids=_ids(cells),
        scores=cells.numbers("score", missing=None if cells.has("score") else 1),
        classes=classes,
        embeddings=cells.lists("embedding") if cells.has("embedding") else trailing,
        scored=cells.numbers("flag" if "flag" in roles else "score", missing=1) != 0,
        visibility=_shares(cells.numbers("visibility", missing=np.nan)),
        class_names=class_names,
        extras=_extras(sheet if trailing is None else sheet.iloc[:, :COLUMNS], roles, layout),
    )
    return with_all_times(table), origin


def _has_our_version(cells: "_Cells", has_our_headings: bool) -> bool:
    if not cells.has("version"):
        return False
    versions = cells.parse("version")[0][cells["version"].notna().to_numpy()]
    if has_our_headings and (newest := np.nan_to_num(versions).max()) > VERSIONS[-1]:
        raise InputError(
            f"{cells.origin.name}: has version {newest:g}; this release reads up to {VERSIONS[-1]}"
        )
    return bool(np.isin(versions, VERSIONS).all())


def _times(cells: "_Cells") -> np.ndarray:
    times = cells.numbers("time", missing=np.nan)
    cells.origin.require(~np.isinf(times), "the time is infinite; correct it, or empty the cell")
    return times


def _extras(sheet: pd.DataFrame, roles: Roles, layout: Layout) -> dict[str, np.ndarray]:
    """The columns that have no role.

    Of another program's file, those are left out that would clash with ours when the table is
    written again, and its `doubt` or `filled` alone, which must mean something else.
    """
    header = list(sheet.columns)
    spare = {"length", "angle"} - set(layout.roles)  # of a box or a point, these are just notes
    used = {at for role, at in roles.items() if role not in spare}
    clashing = {*OWN_FIELDS, *(field for fields in SHAPE_FIELDS.values() for field in fields)}
    clashing -= {"length", "angle", "yaw"} - set(SHAPE_FIELDS[layout.shape])
    clashing |= set() if set(HINDSIGHT_COLUMNS) <= set(header) else set(HINDSIGHT_COLUMNS)
    is_ours = own_shape(header) is not None
    return {
        name: from_column(sheet.iloc[:, at])
        for at, name in enumerate(header)
        if at not in used and isinstance(name, str) and name.isprintable() and name
        if is_ours or not (name in clashing or _NO_HEADING.fullmatch(name))
    }


def _roles(sheet: pd.DataFrame, layout: Layout) -> Roles:
    """Where frame and box stand as in MOT rows, so do numbers under unknown headings."""
    roles = find_roles(list(sheet.columns))
    if not stand_as_in_mot(roles, layout):
        return roles
    used = {at for role, at in roles.items() if role not in ("x", "y", "flag")}
    for role, at in (("id", ID), ("score", SCORE), ("class", CLASS)):
        if role not in roles and at not in used and at < sheet.shape[1]:
            column = sheet.iloc[:, at].dropna()
            numeric = pd.api.types.is_numeric_dtype(column)
            if role == "score" or (numeric and ((column % 1 == 0) & (column >= -1)).all()):
                roles[role] = at
    return roles


def _trailing(sheet: pd.DataFrame, roles: Roles, layout: Layout) -> np.ndarray | None:
    """The embedding after ten MOT columns, as in DeepSORT's rows."""
    rest = sheet.iloc[:, COLUMNS:]
    fits = stand_as_in_mot(roles, layout) and max(roles.values()) < COLUMNS
    if fits and rest.select_dtypes("number").shape[1] == rest.shape[1] >= LEAST_EMBEDDING:
        return rest.to_numpy(np.float32, na_value=np.nan)
    return None


class _Cells:
    """Columns by role."""

    def __init__(
        self, sheet: pd.DataFrame, roles: Roles, origin: Origin, layout: Layout | None = None
    ) -> None:
        self._sheet, self._roles, self.origin = sheet, roles, origin
        self._measures = {*(layout.roles if layout else ()), "score"} & roles.keys() - {"box"}

    def __getitem__(self, role: str) -> pd.Series:
        return self._sheet.iloc[:, self._roles[role]]

    def has(self, role: str) -> bool:
        return role in self._roles and bool(self[role].notna().any())

    def numbers(self, role: str, missing: float | None = None) -> np.ndarray:
        """An empty cell reads as `missing`; without that it is an error in a text file."""
        if missing is not None and not self.has(role):
            return np.full(len(self._sheet), missing, np.float64)
        column, empty = self[role], self[role].isna().to_numpy()
        if missing is None and self.origin.unit == "line":
            self.origin.require(~empty, f"the cell under {column.name!r} is empty")
        values, readable = self.parse(role)
        if not (readable | empty).all():
            row = int(np.argmin(readable | empty))
            raise self.origin.error(row, not_a_number(column.iloc[row], f"under {column.name!r}"))
        return values if missing is None else np.where(empty, missing, values)

    def parse(self, role: str) -> tuple[np.ndarray, np.ndarray]:
        """The column's numbers, and which of its cells hold one."""
        column = self[role]
        if pd.api.types.is_numeric_dtype(column):
            return column.to_numpy(np.float64, na_value=np.nan), column.notna().to_numpy()
        text = column.astype("string").str.strip().fillna("")
        percent = text.str.endswith("%").to_numpy(bool)
        text = text.str.rstrip("% ")
        if text.str.contains(",").any() and not self._has_decimal_points():
            text = text.str.replace(",", ".")
        values = pd.to_numeric(text, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        readable = ~np.isnan(values) | (text.str.lower() == "nan").to_numpy(bool)
        return np.where(percent, values / 100, values), readable

    def lists(self, role: str) -> np.ndarray:
        """Cells that hold several numbers each, as [N, K]."""
        rows: list[np.ndarray] = []
        for row, cell in enumerate(self[role]):
            try:
                rows.append(_numbers_in(cell))
            except (ValueError, TypeError, SyntaxError, KeyError):
                rows.append(np.empty(0))
            if not len(rows[-1]) or len(rows[-1]) != (4 if role == "box" else len(rows[0])):
                raise self.origin.error(row, f"{str(cell)[:40]!r} is not a whole {role}")
        return np.array(rows)

    def _has_decimal_points(self) -> bool:
        """Beside them, a comma in a number could as well group thousands."""
        for role in self._measures:
            column = self[role].dropna()
            numeric = pd.api.types.is_numeric_dtype(column)
            if (column % 1 > 0 if numeric else column.astype(str).str.contains(r"\.")).any():
                return True
        return False


def _numbers_in(cell: Any) -> np.ndarray:
    if isinstance(cell, str):
        is_mapping = cell.lstrip().startswith("{")
        cell = ast.literal_eval(cell) if is_mapping else re.findall(r"[^][()\s,]+", cell)
    if isinstance(cell, dict):  # Ultralytics' boxes
        cell = [cell[corner] for corner in ("x1", "y1", "x2", "y2")]
    return np.asarray(cell, np.float64).ravel()


def _shape_numbers(cells: _Cells, layout: Layout, hints: Hints, is_ours: bool) -> np.ndarray:
    if layout.shape == "boxes":
        return in_pixels(_boxes(cells, layout.roles, hints.box_format), hints)
    numbers = np.column_stack([cells.numbers(role) for role in layout.roles])
    if is_ours:
        return numbers
    if "angle" in layout.roles:
        heading = str(cells["angle"].name)
        if re.search("deg|°", heading.lower()):
            numbers[:, -1] = np.radians(numbers[:, -1])
        elif "rad" not in heading.lower():
            cells.origin.require(
                ~(np.abs(numbers[:, -1]) > _MOST_RADIANS),
                f"the cell under {heading!r} looks like degrees; call the column angle_deg or "
                "angle_rad, or pass over it with `shape` boxes",
            )
    return in_pixels(numbers, hints) if layout.shape == "points" else numbers


def _boxes(cells: _Cells, layout: tuple[str, ...], given: BoxFormat | None) -> np.ndarray:
    """`given` decides only what the headings leave open, or evidently get wrong."""
    if layout == ("box",):
        column = cells["box"]
        are_corners = "xyxy" in str(column.name).lower() or "x2" in str(column.iloc[:1].tolist())
        numbers, named = cells.lists("box").reshape(-1, 4), "xyxy" if are_corners else None
    else:
        numbers = np.column_stack([cells.numbers(role) for role in layout])
        named = "xyxy" if "x2" in layout else "cxcywh" if "cx" in layout else None
    return to_corners(numbers, named or given, cells.origin.name)  # type: ignore[arg-type]


def _frames(cells: _Cells, hints: Hints) -> np.ndarray:
    origin = cells.origin
    origin.require(cells["frame"].notna().to_numpy(), "the frame is missing")
    if cells.parse("frame")[1].any() or not cells.has("frame"):
        return origin.whole(cells.numbers("frame"), "frame")
    places, files = pd.factorize(cells["frame"].astype(str).str.strip())
    is_video = files.str.contains(r"\.(?:mp4|avi|mov|mkv|webm)$", case=False)
    origin.require(~is_video[places], "names a video; a column of frame numbers is missing")
    return frames_of_files(list(files), hints, origin.name)[places]


def _ids(cells: _Cells) -> np.ndarray | int:
    if not cells.has("id"):
        return -1
    if cells.parse("id")[1].any():
        return cells.origin.whole(cells.numbers("id", missing=-1), "ID")
    places = pd.factorize(cells["id"])[0]  # names, such as UUIDs
    return np.where(places < 0, -1, places + 1)


def _classes(cells: _Cells) -> tuple[np.ndarray | int, list[str]]:
    """Names without numbers are numbered in alphabetical order."""
    numbers, names = None, None
    for role in filter(cells.has, ("class", "class name")):
        places, distinct = pd.factorize(cells[role])
        values = pd.to_numeric(pd.Series(distinct, dtype=object), errors="coerce").to_numpy(float)
        if np.isfinite(values).all():
            numbers = np.r_[values, -1][places] if numbers is None else numbers
        elif names is None:
            names = [unguarded(str(name).strip()) for name in distinct], places
    if numbers is not None:
        numbers = cells.origin.whole(numbers, "class")
    if names is None:
        return -1 if numbers is None else numbers, []
    words, places = names
    if numbers is None:
        ordered = sorted(set(words))
        return np.r_[np.searchsorted(ordered, words), -1][places], ordered
    known = (places >= 0) & (numbers >= 0)
    labels, rows = np.unique(numbers[known], return_index=True)
    by_number = zip(labels.tolist(), places[known][rows], strict=True)
    return numbers, listed_names({label: words[place] for label, place in by_number})


def listed_names(names: dict[int, str]) -> list[str]:
    count = max((label + 1 for label in names if label < _MOST_NAMES), default=0)
    return [names.get(label, str(label)) for label in range(count)]


def _shares(values: np.ndarray) -> np.ndarray:
    return np.where((values >= 0) & (values <= 1), values, np.nan)
