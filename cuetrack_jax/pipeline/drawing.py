"""Tracks drawn on frames: a box, a label and a trail, in a colour that follows the ID."""

import colorsys

import cv2
import numpy as np

from cuetrack_jax.errors import InputError, printable
from cuetrack_jax.io.masks import MASK, VISIBLE, keypoints_of, to_patch
from cuetrack_jax.io.oriented import is_oriented, outlines, upright
from cuetrack_jax.pipeline.tracked_frame import TrackedFrame
from cuetrack_jax.table import Table

_TRAIL_SECONDS = 1.5
_GOLDEN_RATIO = 0.618034  # as a step in hue, it keeps nearby IDs far apart in colour
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FAR = 2**20  # pixels; OpenCV's integer coordinates overflow on boxes far outside the picture
# A box's side is the square root of its area, in pixels. A font's scale of 1 is 22 pixels tall.
_SIDE_PER_THICKNESS, _SIDE_PER_FONT_SCALE = 30, 130
_SMALLEST_FONT = 0.3  # that can still be read
_SMALLEST_NAMED = 32  # A class's name would be several times as wide as a smaller box.
_TINT = 0.45  # of a mask's colour
_LIMBS = np.c_[
    [5, 5, 7, 6, 8, 5, 6, 11, 11, 13, 12, 14], [6, 7, 9, 8, 10, 11, 12, 12, 13, 15, 14, 16]
]

Colour = tuple[int, ...]


def colour_of(track_id: int) -> Colour:
    """RGB, always light enough to carry black text."""
    hue = track_id * _GOLDEN_RATIO % 1
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.65, 1))


class TrackPainter:
    """Call with each frame in turn. With `labels`, boxes name their class if there are several."""

    def __init__(self, labels: bool = True) -> None:
        self._labels = labels
        self._trail = np.empty((0, 4))  # time, ID and the x, y of the feet

    def __call__(self, frame: TrackedFrame) -> np.ndarray:
        """A copy of the frame's image with its tracks drawn. Trails stay on the ground."""
        image, boxes, ids = frame.image, upright(frame.tracks).boxes, frame.ids
        if image is None:
            raise InputError(f"{frame.source.name}: has no image for frame {frame.number}")
        turned = is_oriented(frame.tracks)
        feet = np.c_[(boxes[:, 0] + boxes[:, 2]) / 2, boxes[:, 3]]
        # What is detected at an angle is mostly seen from above.
        self._extend_trails(frame.boxes[:, :2] if turned else feet, ids, frame.time, frame.warp)
        canvas = image.copy()
        # Lines and letters grow with the object, up to what suits the picture.
        sides = np.sqrt((boxes[:, 2:] - boxes[:, :2]).clip(0).prod(axis=1))
        thickest = max(round(max(image.shape[:2]) / 480), 1)
        widths = (sides / _SIDE_PER_THICKNESS).round().clip(1, thickest).astype(int).tolist()
        scales = (sides / _SIDE_PER_FONT_SCALE).clip(_SMALLEST_FONT, _font_scale(canvas)).tolist()
        _draw_masks(canvas, frame.tracks)
        _draw_keypoints(canvas, frame.tracks, widths)
        for track_id, width in zip(ids, widths, strict=True):
            points = _pixels(self._trail[self._trail[:, 1] == track_id, 2:])
            cv2.polylines(canvas, [points], False, colour_of(track_id), width, cv2.LINE_AA)
        shapes = outlines(frame.boxes) if turned else boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
        shapes, line = _pixels(shapes), cv2.LINE_AA if turned else cv2.LINE_8
        for corners, track_id, width in zip(shapes, ids, widths, strict=True):
            cv2.polylines(canvas, [corners], True, colour_of(track_id), width, line)
        named = (sides >= _SMALLEST_NAMED) & self._labels & (len(frame.class_names) > 1)
        for row, track_id in enumerate(ids):
            name = frame.tracks.class_name(frame.classes[row]) if named[row] else None
            text = f"{track_id} {printable(name)}" if name else str(track_id)
            left, top = min(shapes[row].tolist(), key=lambda corner: corner[::-1])
            draw_label(canvas, text, left, top, colour_of(track_id), scales[row])
        return canvas

    def _extend_trails(
        self, feet: np.ndarray, ids: np.ndarray, time: float, warp: np.ndarray | None
    ) -> None:
        trail = self._trail[self._trail[:, 0] > time - _TRAIL_SECONDS]
        if warp is not None:
            trail[:, 2:] = trail[:, 2:] @ warp[:, :2].T + warp[:, 2]
        self._trail = np.vstack([trail, np.column_stack([np.full(len(ids), time), ids, feet])])


def _draw_masks(canvas: np.ndarray, tracks: Table) -> None:
    for track_id, cell in zip(tracks.ids, tracks.extras.get(MASK, ()), strict=False):
        if patch := to_patch(cell):
            pixels, left, top = patch.within((canvas.shape[1], canvas.shape[0]))
            under = canvas[top : top + pixels.shape[0], left : left + pixels.shape[1]]
            under[pixels] = (1 - _TINT) * under[pixels] + _TINT * np.array(colour_of(track_id))


def _draw_keypoints(canvas: np.ndarray, tracks: Table, widths: list[int]) -> None:
    """Those that are seen. Seventeen are taken to be COCO's, and joined as a person's."""
    if (keypoints := keypoints_of(tracks)) is None:
        return
    for track_id, points, width in zip(tracks.ids, keypoints, widths, strict=True):
        seen = (points[:, 2] >= VISIBLE) & np.isfinite(points).all(axis=1)
        places, colour = _pixels(np.nan_to_num(points[:, :2])), colour_of(track_id)
        if len(points) == _LIMBS.max() + 1:
            limbs = list(places[_LIMBS[seen[_LIMBS].all(axis=1)]])
            cv2.polylines(canvas, limbs, False, colour, width, cv2.LINE_AA)
        for place in places[seen].tolist():
            cv2.circle(canvas, place, width + 1, colour, cv2.FILLED, cv2.LINE_AA)


def _pixels(coordinates: np.ndarray) -> np.ndarray:
    return coordinates.clip(-_FAR, _FAR).round().astype(np.int32, order="C")


def _font_scale(canvas: np.ndarray) -> float:
    return max(max(canvas.shape[:2]) / 2000, 0.4)


def draw_label(
    canvas: np.ndarray, text: str, left: int, top: int, colour: Colour, scale: float | None = None
) -> int:
    """Above the box's corner, or as near to it as fits in the picture. Returns its height.

    The font's `scale` by default suits the picture.
    """
    scale = scale or _font_scale(canvas)
    weight, margin = max(round(1.6 * scale), 1), int(5 * scale)
    (width, height), _ = cv2.getTextSize(text, _FONT, scale, weight)
    width, height = width + 2 * margin, height + 2 * margin
    left, bottom = max(min(left, canvas.shape[1] - width), 0), max(top, height)
    cv2.rectangle(canvas, (left, bottom - height), (left + width, bottom), colour, cv2.FILLED)
    origin = (left + margin, bottom - margin - weight)
    cv2.putText(canvas, text, origin, _FONT, scale, (0, 0, 0), weight, cv2.LINE_AA)
    return height
