"""The rows of Ultralytics' `save_txt`: a class, a shape, and then perhaps a score and an ID.

The shape is a centred box, a box with key points, the four corners of an oriented box, or a
polygon, all as shares of the picture. No row says which, so the whole folder is asked.
"""

import logging

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.masks import (
    KEYPOINTS,
    MASK,
    VISIBLE,
    from_polygons,
    mask_column,
    with_confidence,
)
from cuetrack_jax.io.number_rows import parse_numbers
from cuetrack_jax.io.oriented import from_outlines
from cuetrack_jax.io.reading import Hints, Origin, are_shares, in_pixels, to_corners
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)

LONGEST_BOX_ROW = 7
_LAYOUT = "class, centre x, centre y, width, height, and then perhaps a score and an ID"
_LEAST_INSIDE = 0.8  # the share of seen key points that lie in or near their box


def yolo_table(rows: list[list[str]], origin: Origin, hints: Hints) -> Table:
    widths = np.array([len(row) for row in rows], int)
    origin.require(widths >= 5, f"rows must be {_LAYOUT}")
    width = widths.max(initial=LONGEST_BOX_ROW)
    values = parse_numbers([row + ["nan"] * (width - len(row)) for row in rows], origin, _LAYOUT)
    values = values.reshape(-1, width)
    read = _longer_rows if width > LONGEST_BOX_ROW else _box_rows
    table = read(values[:, 1:], widths - 1, origin, hints)
    if are_shares(table.boxes) and not hints.frame_size:
        logger.warning(
            "%s: boxes stay shares of the picture; give `frame_size` for pixels", origin.name
        )
    return table.replace(classes=origin.whole(values[:, 0], "class"))


def _box_rows(values: np.ndarray, widths: np.ndarray, origin: Origin, hints: Hints) -> Table:
    scores, ids = values[:, 4], values[:, 5]
    fifth = scores[widths == 5]
    if widths.max(initial=0) == 5 and (fifth == np.floor(fifth)).all():  # tracks without scores
        scores, ids = ids, scores
    return Table(
        in_pixels(to_corners(values[:, :4], hints.box_format or "cxcywh", origin.name), hints),
        ids=origin.whole(np.nan_to_num(ids, nan=-1), "ID"),
        scores=np.nan_to_num(scores, nan=1),
    )


def _longer_rows(values: np.ndarray, widths: np.ndarray, origin: Origin, hints: Hints) -> Table:
    """Frames in which the tracker has no track lack IDs, so each row's end is looked at."""
    origin.require(widths >= 6, "has a plain box among polygons or key points")
    origin.require(np.isfinite(values).sum(axis=1) == widths, "has a number that is not finite")
    rows, size = np.arange(len(values)), np.array(hints.frame_size or (1, 1))
    ends = values[rows, widths - 1]
    has_id = (ends >= 1) & (ends % 1 == 0) & ~_ends_in_flags(values, widths)
    has_id &= has_id.mean() > 0.5 or ends.max() > 1  # or else a 1 is the picture's edge
    ids, widths = origin.whole(np.where(has_id, ends, -1), "ID"), widths - has_id
    points = _keypoints(values[:, : widths[0]]) if (widths == widths[0]).all() else None
    has_score = widths % 2 == 1 if points is None else widths > 4 + points[0].size
    scores, widths = np.where(has_score, values[rows, widths - 1], 1), widths - has_score
    extras = {}
    if points is not None:
        boxes = to_corners(values[:, :4], "cxcywh", origin.name) * np.tile(size, 2)
        extras[KEYPOINTS] = with_confidence(points) * np.r_[size, 1]
        return Table(boxes, ids=ids, scores=scores, extras=extras)
    outlines = [row[:width].reshape(-1, 2) for row, width in zip(values, widths, strict=True)]
    origin.require(np.array([are_shares(one) for one in outlines]), "is not in shares of a picture")
    outlines = [one * size for one in outlines]
    if hints.shape != "boxes" and (widths == 8).all() and _are_parallelograms(values[:, :8]):
        if not hints.frame_size:
            raise InputError(f"{origin.name}: oriented boxes as shares need the `frame_size`")
        return Table(from_outlines(np.array(outlines)), ids=ids, scores=scores)
    if hints.frame_size:
        masks = (from_polygons([one.ravel().tolist()], hints.frame_size) for one in outlines)
        extras[MASK] = mask_column(masks)
    else:
        logger.warning("%s: without the `frame_size`, its polygons give only boxes", origin.name)
    hulls = [np.r_[one.min(axis=0), one.max(axis=0)] for one in outlines]
    return Table(hulls, ids=ids, scores=scores, extras=extras)


def _ends_in_flags(values: np.ndarray, widths: np.ndarray) -> bool:
    """In a data set's key points every third number is 0, 1 or 2, and the last one is no ID."""
    is_even = (widths == widths[0]).all() and widths[0] % 3 == 1
    return bool(is_even and np.isin(values[:, 6 : widths[0] : 3], (0, 1, 2)).all())


def _keypoints(values: np.ndarray) -> np.ndarray | None:
    """[N, K, 2 or 3], if the numbers after a box read best as points on its object."""
    if _are_outlines(values) or (values.shape[1] in (8, 9) and _are_parallelograms(values[:, :8])):
        return None
    centres, sides, rest = values[:, None, :2], values[:, None, 2:4], values[:, 4:]
    best, best_share = None, _LEAST_INSIDE
    for each in (2, 3):
        count, spare = divmod(rest.shape[1], each)
        if spare > 1 or not count:
            continue
        points = rest[:, : count * each].reshape(-1, count, each)
        seen = with_confidence(points)[..., 2] >= VISIBLE
        inside = (np.abs(points[..., :2] - centres) <= 0.75 * sides).all(axis=2)
        if seen.any() and (share := inside[seen].mean()) >= best_share:
            best, best_share = points, share
    if best is not None and best.shape[2] == 3:
        best = np.minimum(best, [np.inf, np.inf, 1])  # a flag of 2 is full confidence
    return best


def _are_outlines(values: np.ndarray) -> bool:
    """A polygon's second corner lies among the later ones, and each is nearest to its neighbours.

    A box's size, read as a corner, lies anywhere, and key points repeat after three such corners.
    """
    corners = values[:, : values.shape[1] // 2 * 2].reshape(len(values), -1, 2)
    if corners.shape[1] < 7:
        return False
    low, high = corners[:, 2:].min(axis=1), corners[:, 2:].max(axis=1)
    is_among = (np.abs(corners[:, 1] - (low + high) / 2) <= high - low).all(axis=1)
    near, far = (np.linalg.norm(corners[:, n:] - corners[:, :-n], axis=2) for n in (1, 3))
    return bool(is_among.mean() > 0.9 and np.median(far) > 1.5 * np.median(near))


def _are_parallelograms(values: np.ndarray) -> bool:
    """Of [N, 8] corners. A rectangle is only that, as shares of a picture that is not square."""
    first, second, third, fourth = values.reshape(-1, 4, 2).transpose(1, 0, 2)
    return bool((np.abs(first + third - second - fourth).max(axis=1) < 1e-3).mean() > 0.5)
