"""Which detection each row of a track came from."""

import numpy as np

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.errors import InputError
from cuetrack_jax.refinement.pairing import best_first, paired_iou, same_frame, spans
from cuetrack_jax.refinement.window import centres_and_extents
from cuetrack_jax.table import Table

_EXACT, _TWO_DECIMALS = 1e-5, 0.0101  # how far a score may have moved in a file


def find_sources(tracks: Table, detections: Table, shape: Shape) -> np.ndarray:
    """Rows of `detections`; -1 for a row that the tracker only predicted."""
    if _knows_sources(tracks, detections):
        return tracks.detection_rows
    tracks, detections = (_upright(table, shape) for table in (tracks, detections))
    sources = _by_score(tracks, detections, _EXACT)
    if (sources < 0).any():
        sources = _by_score(tracks, detections, _TWO_DECIMALS)
    if len(left := np.flatnonzero(sources < 0)):
        spare = np.setdiff1d(np.arange(len(detections)), sources)
        spare = spare[np.argsort(detections.frames[spare], kind="stable")]
        track, place = same_frame(tracks.frames[left], detections.frames[spare])
        overlap = paired_iou(tracks.boxes[left[track]], detections.boxes[spare[place]])
        chosen = best_first(track, place, overlap) & (overlap > 0)
        sources[left[track[chosen]]] = spare[place[chosen]]
    if (sources < 0).any():
        raise InputError(f"row {sources.argmin()} of the tracks comes from none of the detections")
    return sources


def _upright(table: Table, shape: Shape) -> Table:
    """With a box around each row. One that is not finite gets a box and a score that match none."""
    with np.errstate(invalid="ignore", over="ignore"):
        centres, extents = (values[:2] for values in centres_and_extents(shape, table.boxes))
        boxes = np.r_[centres - extents / 2, centres + extents / 2].T
    is_finite = np.isfinite(boxes).all(axis=1) & np.isfinite(table.scores)
    return table.replace(
        boxes=np.where(is_finite[:, None], boxes, 0), scores=np.where(is_finite, table.scores, -0.5)
    )


def _knows_sources(tracks: Table, detections: Table) -> bool:
    """False also if the detections were filtered or reordered after tracking."""
    known = tracks[tracks.detection_rows >= 0]
    rows = known.detection_rows
    return bool(
        0 <= rows.max(initial=-1) < len(detections)
        and (detections.frames[rows] == known.frames).all()
        and np.allclose(detections.scores[rows], known.scores, rtol=0, atol=_TWO_DECIMALS)
    )


def _by_score(tracks: Table, detections: Table, slack: float) -> np.ndarray:
    """For each row of `tracks`, the nearest detection with its frame and about its score."""
    keys, wanted = (2.0 * table.frames + table.scores for table in (detections, tracks))
    order = np.argsort(keys)
    track, place = spans(*(keys[order].searchsorted(wanted + way) for way in (-slack, slack)))
    apart = np.abs(tracks.boxes[track] - detections.boxes[order[place]]).sum(axis=1)
    chosen = best_first(track, place, -apart / max(apart.max(initial=0), 1e-30))
    sources = np.full(len(tracks), -1)
    sources[track[chosen]] = order[place[chosen]]
    return sources
