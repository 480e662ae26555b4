"""Hiding tracked objects in pictures."""

import numpy as np
from PIL import Image

from cuetrack_jax.table import Table

_MARGIN = 0.15  # of a box's width and height, on each side: boxes are seldom exact
_CELLS = 3  # colours left across a box's shorter side, too few to show a face or a plate
_HOLD_SECONDS = 0.5  # an object is in sight a little before and after its track
_LONGEST_GAP_SECONDS = 10.0


def blur(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """A copy of `image` [H, W, 3] in which each of `boxes` [N, 4] (x1, y1, x2, y2) is hidden.

    Each box is averaged down to a few colours and enlarged again. Unlike a Gaussian blur, that
    discards the detail, so no sharpening brings it back.

    >>> stripes = np.tile(np.uint8([0, 200])[:, None], (60, 30, 3))
    >>> int(np.ptp(blur(stripes, np.array([[10, 10, 50, 50]]))[10:50, 10:50])) < 20
    True
    """
    boxes = np.asarray(boxes, np.float64).reshape(-1, 2, 2)
    boxes = np.sort(boxes[np.isfinite(boxes).all(axis=(1, 2))], axis=1)
    margins, size = _MARGIN * (boxes[:, 1] - boxes[:, 0]), image.shape[1::-1]
    lows = np.floor(boxes[:, 0] - margins).clip(0, size).astype(int).tolist()
    highs = np.ceil(boxes[:, 1] + margins).clip(0, size).astype(int).tolist()
    hidden = image.copy()
    for (left, top), (right, bottom) in zip(lows, highs, strict=True):
        sides = right - left, bottom - top
        if not min(sides):
            continue
        across, down = (min(round(_CELLS * side / min(sides)), 2 * _CELLS) for side in sides)
        patch = Image.fromarray(hidden[top:bottom, left:right])
        patch = patch.resize((across, down), Image.Resampling.BOX)
        hidden[top:bottom, left:right] = patch.resize(sides, Image.Resampling.BILINEAR)
    return hidden


def boxes_to_hide(tracks: Table, fps: float) -> Table:
    """The tracks' upright boxes, with more for the frames in which a track misses its object.

    Gaps are bridged in a straight line, and each end of a track is held for half a second.

    >>> tracks = Table([[0, 0, 9, 9], [4, 0, 13, 9]], frames=[3, 5], ids=1)
    >>> hidden = boxes_to_hide(tracks, fps=2).in_frame_order()
    >>> hidden.frames.tolist(), hidden.boxes[:, 0].tolist()
    ([2, 3, 4, 5, 6], [0.0, 0.0, 2.0, 4.0, 4.0])
    """
    order = np.lexsort((tracks.frames, tracks.ids))
    boxes, frames, ids = tracks.boxes[order], tracks.frames[order], tracks.ids[order]
    steps = np.diff(frames, append=0)
    goes_on = (np.diff(ids, append=-1) == 0) & (ids >= 0) & (steps <= _LONGEST_GAP_SECONDS * fps)
    hold = max(round(_HOLD_SECONDS * fps), 1)
    before = np.where(np.roll(goes_on, 1), 0, hold)
    counts = before + np.where(goes_on, steps.clip(1), hold + 1)
    rows = np.repeat(np.arange(len(frames)), counts)
    offsets = np.arange(len(rows)) - (counts.cumsum() - counts + before)[rows]
    motion = np.where(goes_on[:, None], np.roll(boxes, -1, axis=0) - boxes, 0)
    shares = offsets.clip(0) / steps[rows].clip(1)
    return Table(boxes[rows] + shares[:, None] * motion[rows], frames=frames[rows] + offsets)
