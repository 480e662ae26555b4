"""TrackEval's scores for tracks of any shape."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.errors import InputError
from cuetrack_jax.evaluation.scoring import COMBINED, METRICS, Scores, summarise
from cuetrack_jax.io.shape_arrays import from_shape_rows
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.adaptive.components import axes


def score_shapes(
    cases: Mapping[str, tuple[Any, Any]], shape: Shape, *, reach: float | None = None
) -> dict[str, Scores]:
    """HOTA, MOTA, IDF1 and their parts, for each sequence and `COMBINED`. Classes are not read.

    Args:
        cases: Each sequence's ground truth and tracks, as `ct.Table`s or plain rows.
        shape: Whose overlap is the similarity of two rows.
        reach: If given, the similarity is `max(0, 1 - distance of centres / reach)` instead.
    """
    if reach is not None and not reach > 0:
        raise InputError(f"reach is {reach}; it must be above 0")
    raw = {}
    for name, case in cases.items():
        try:
            truth, tracks = (_as_tracks(side, shape) for side in case)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        data = _compared(truth, tracks, shape, reach)
        raw[name] = [metric.eval_sequence(data) for metric in METRICS]
    lines = {name: [result] for name, result in raw.items()} | {COMBINED: list(raw.values())}
    return {name: summarise(results) for name, results in lines.items()}


def _as_tracks(given: Any, shape: Shape) -> Table:
    """With IDs from 0, as TrackEval wants them."""
    table = given if isinstance(given, Table) else from_shape_rows(given, shape)
    if len(table) and table.boxes.shape[1] != shape.columns:
        raise InputError(f"rows have {table.boxes.shape[1]} numbers, not {shape.columns}")
    if len(table) and table.ids.max() < 0:
        raise InputError("no row has an ID; are these detections, not tracks?")
    table = table[table.scored & (table.ids >= 0)]
    if not np.isfinite(table.boxes).all():
        raise InputError("a row is not finite")
    if len(np.unique(np.c_[table.frames, table.ids], axis=0)) < len(table):
        raise InputError("an ID appears twice in one frame")
    boxes = table.boxes.reshape(-1, shape.columns).astype(np.float64)
    return table.replace(boxes=boxes, ids=np.unique(table.ids, return_inverse=True)[1])


def _compared(truth: Table, tracks: Table, shape: Shape, reach: float | None) -> dict[str, Any]:
    frames = np.union1d(truth.frames, tracks.frames)
    true, found = truth.by_frame(frames), tracks.by_frame(frames)
    return {
        "num_timesteps": len(frames),
        "num_gt_dets": len(truth),
        "num_tracker_dets": len(tracks),
        "num_gt_ids": truth.ids.max(initial=-1) + 1,
        "num_tracker_ids": tracks.ids.max(initial=-1) + 1,
        "gt_ids": [one.ids for one in true],
        "tracker_ids": [one.ids for one in found],
        "similarity_scores": [
            _overlaps(shape, a.boxes, b.boxes)
            if reach is None
            else np.maximum(1 - _distances(shape, a.boxes, b.boxes) / reach, 0)
            for a, b in zip(true, found, strict=True)
        ],
    }


def _distances(shape: Shape, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    here, there = (np.array(shape.measure(shape.split(rows))[: axes(shape)]) for rows in (a, b))
    return np.linalg.norm(here[:, :, None] - there[:, None], axis=0)


def _overlaps(shape: Shape, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    size = max(16, 2 ** max(len(a), len(b)).bit_length())  # so that few sizes are compiled
    with jax.enable_x64():
        padded = (np.pad(rows, [(0, size - len(rows)), (0, 0)]) for rows in (a, b))
        return np.array(_every_overlap(shape, *padded))[: len(a), : len(b)]


@functools.partial(jax.jit, static_argnums=0)
def _every_overlap(shape: Shape, a: jax.Array, b: jax.Array) -> jax.Array:
    return shape.overlap(shape.split(a[:, None]), shape.split(b[None]))
