"""What the page shows, as scripts: a page that is opened from disk may load nothing else."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from cuetrack_jax.analysis.counts import Counts
from cuetrack_jax.analysis.paths import PointName, points_of
from cuetrack_jax.analysis.places import Line, Place
from cuetrack_jax.errors import printable
from cuetrack_jax.table import Table

_PIECE_ROWS = 20_000  # boxes in each of the files that the page loads as it needs them
_PATH_POINTS = 200_000  # over all of a result's paths
_PATH_STEP, _LEAST_GAP = 0.2, 0.2  # seconds; the page shows gaps from that length
_CHART_POINTS = 300
_FAR = 2**20  # pixels


class Layer(NamedTuple):
    """Boxes to draw."""

    table: Table
    verdicts: np.ndarray  # for each row: 0, or as in a `Matching`


def write_script(path: Path, form: str, content: Any) -> None:
    """`form` has {} for the content. As JSON in a script of its own, no text can become markup."""
    text = json.dumps(content, separators=(",", ":"), allow_nan=False)
    path.write_text(form.format(text) + "\n", encoding="ascii")


def write_boxes(folder: Path, layers: Sequence[Layer]) -> list[int]:
    """Returns the first frame of each piece. A row is frame, ID, x1, y1, x2, y2 and verdict."""
    matrices = []
    for table, verdicts in layers:
        boxes = table.boxes.clip(-_FAR, _FAR).round().astype(np.int64)
        rows = np.column_stack([table.frames, table.ids, boxes, verdicts.clip(None, 0)])
        matrices.append(rows[table.frames.argsort(kind="stable")])
    frames = np.sort(np.concatenate([rows[:, 0] for rows in matrices]))
    starts = np.unique(np.r_[0, frames[_PIECE_ROWS::_PIECE_ROWS]]).tolist()
    pieces = (np.split(rows, rows[:, 0].searchsorted(starts[1:])) for rows in matrices)
    for index, piece in enumerate(zip(*pieces, strict=True)):
        content = {"index": index, "layers": [rows.ravel().tolist() for rows in piece]}
        write_script(folder / f"boxes-{index}.js", "receiveBoxes({});", content)
    return starts


def describe_tracks(tracks: Table, fps: float, point: PointName) -> list[dict[str, Any]]:
    """In the order in which they begin.

    A track's `runs` are pairs of a first and a last frame. Within one, no frame has a box of
    another track and none of its own. So the page can tell where two tracks share a frame.
    """
    tracks = tracks[np.lexsort((tracks.frames, tracks.ids))]
    points = points_of(tracks, point).clip(-_FAR, _FAR)
    step = max(round(_PATH_STEP * fps), len(tracks) // _PATH_POINTS, 1)
    edges = [*np.unique(tracks.ids, return_index=True)[1].tolist(), len(tracks)]
    ranks = np.unique(tracks.frames, return_inverse=True)[1]
    breaks = (np.diff(ranks) > 1) | (np.diff(tracks.frames) - 1 >= _LEAST_GAP * fps)
    described = []
    for start, end in itertools.pairwise(edges):
        frames = tracks.frames[start:end]
        gaps = np.flatnonzero(breaks[start : end - 1])
        described.append(
            {
                "id": int(tracks.ids[start]),
                "class": _text(tracks.class_name(int(tracks.classes[end - 1]))),
                "first": int(frames[0]),
                "last": int(frames[-1]),
                "runs": np.c_[frames[np.r_[0, gaps + 1]], frames[np.r_[gaps, -1]]].tolist(),
                "path": _smoothed(points[start:end], frames, step),
            }
        )
    return sorted(described, key=lambda track: track["first"])


def _smoothed(points: np.ndarray, frames: np.ndarray, step: int) -> list[list[int]]:
    """Every `step`th point and the last, as x, y and frame, each averaged with its neighbours."""
    means = np.c_[uniform_filter1d(points, 2 * step + 3, axis=0, mode="nearest"), frames]
    return np.vstack([means[:-1:step], means[-1:]]).round().astype(int).tolist()


def describe_events(counts: Counts) -> list[dict[str, Any]]:
    return [
        {
            "frame": event.frame,
            "id": event.id,
            "class": _text(event.class_name),
            "place": _text(event.place),
            "event": event.event,
            "how": event.how,
            "point": [round(event.x), round(event.y)],
            "seconds": None if np.isnan(event.seconds) else round(event.seconds, 1),
            "speed": None if np.isnan(event.speed) else round(event.speed, 2),
        }
        for event in counts.events
    ]


def describe_place(place: Place, counts: Counts, frames: range) -> dict[str, Any]:
    events = counts.at(place.name)
    ahead, back = (
        _per_frame([one.frame for one in events if one.event == way], frames).cumsum()
        for way in place.events
    )
    if isinstance(place, Line):
        series = {"forward": _thinned(ahead), "backward": _thinned(back)}
    else:
        series = {"inside": _thinned(ahead - back)}
    classes = counts.by_class(place.name)
    rows = [("all", counts), *(classes.items() if len(classes) > 1 else ())]
    return {
        "name": printable(place.name),
        "kind": place.kind,
        "points": place.points.tolist(),
        "series": series,
        "figures": [(_text(name) or "no class", own.describe(place.name)) for name, own in rows],
    }


def in_view(tracks: Table, frames: range) -> list[int]:
    return _thinned(_per_frame(tracks.frames, frames))


def _per_frame(numbers: Sequence[int] | np.ndarray, frames: range) -> np.ndarray:
    return np.bincount(np.asarray(numbers, int) - frames.start, minlength=len(frames))


def _thinned(values: np.ndarray) -> list[int]:
    """The largest of each of a chart's equal spans of time."""
    spans = min(len(values), _CHART_POINTS)
    return np.maximum.reduceat(values, np.arange(spans) * len(values) // spans).tolist()


def _text(name: str | None) -> str | None:
    return None if name is None else printable(name)
