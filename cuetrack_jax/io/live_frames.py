"""Frames as a program hands them to a live tracker: their types, and the checks of their form."""

from typing import Any, NamedTuple

import jax
import numpy as np

from cuetrack_jax.core.precision import on_host
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.class_names import ClassNames
from cuetrack_jax.io.foreign import foreign_columns, foreign_frame_size, is_foreign
from cuetrack_jax.limits import MAX_DETECTIONS, check_detection_count


class Frame(NamedTuple):
    """One camera's detections. Arrays may be NumPy's, JAX's, torch tensors or lists."""

    boxes: Any = None  # [N, 4] x1, y1, x2, y2, or rows of the tracker's shape; None for none
    scores: Any = None  # [N] in 0..1
    classes: Any = None  # [N] whole numbers or names
    embeddings: Any = None  # [N, E]
    timestamp: float | None = None  # seconds; without it, 1 / fps after the last frame
    warp: Any = None  # the 2x3 affine map from the last frame to this one
    frame_size: Any = None  # width and height; without it, the last one given


class PaddedFrames(NamedTuple):
    """One frame of each of S cameras, padded to D rows."""

    boxes: Any  # [S, D, K]
    scores: Any  # [S, D]
    counts: Any  # [S] rows in use; -1 for a camera with no frame
    classes: Any  # [S, D], or None
    embeddings: Any  # [S, D, E], or None
    warps: Any  # [S, 2, 3], or None

    @property
    def embedding_size(self) -> int:
        return 0 if self.embeddings is None else self.embeddings.shape[2]

    def check_camera(self, camera: int) -> None:
        """Raises if this camera's count or warp is unusable."""
        count, rows = jax.device_get(self.counts)[camera], self.scores.shape[1]
        if count > rows:
            raise InputError(f"its count is {count}, but the arrays have {rows} rows")
        if self.warps is not None:
            as_warp(jax.device_get(self.warps)[camera])


def as_frame(given: Any) -> Frame:
    """The frame in a tuple of its fields, a `supervision.Detections` or an Ultralytics result."""
    if isinstance(given, tuple) or not is_foreign(given):
        return Frame(*given)
    boxes, scores, classes, _ = foreign_columns(given)
    return Frame(boxes, scores, classes, frame_size=foreign_frame_size(given))


def as_frame_size(size: Any) -> tuple[float, float]:
    """Zeros stand for an unknown size."""
    sides = np.asarray((0, 0) if size is None else size)
    if sides.shape != (2,) or sides.dtype.kind not in "iuf" or not (sides >= 0).all():
        raise InputError(f"the frame size must be a width and a height; got {size!r}")
    return float(sides[0]), float(sides[1])


def as_warp(warp: Any) -> np.ndarray:
    warp = on_host(warp)
    if warp.shape == (3, 3) and np.allclose(warp[2], [0, 0, 1]):
        warp = warp[:2]
    if warp.shape != (2, 3) or not np.isfinite(warp).all():
        raise InputError(f"the warp must be a finite 2x3 affine map; got {warp.tolist()}")
    return warp


def as_arrays(frame: tuple, columns: int, names: ClassNames) -> Frame:
    """The fields of a `Frame` in NumPy arrays whose shapes agree, with classes numbered."""
    boxes, scores, classes, embeddings, timestamp, warp, frame_size = frame
    warp = None if warp is None else as_warp(warp)
    frame_size = None if frame_size is None else as_frame_size(frame_size)
    if type(boxes) is not np.ndarray or boxes.dtype.char not in "fd":
        boxes = _as_numbers(boxes, "boxes")
    if type(scores) is not np.ndarray or scores.dtype.char not in "fd":
        scores = _as_numbers(scores, "scores")
    count = scores.size
    if not (count or boxes.size):
        return Frame(np.empty((0, columns)), np.empty(0), None, None, timestamp, warp, frame_size)
    if boxes.shape != (count, columns) or scores.ndim != 1:
        raise InputError(
            f"expected boxes [N, {columns}] and scores [N]; got {boxes.shape} and {scores.shape}"
        )
    if count > MAX_DETECTIONS:
        check_detection_count(count, "the frame")
    if classes is not None:
        classes = names.numbers(on_host(classes))
        if classes.shape != (count,) or classes.dtype.kind not in "biuf":
            raise InputError(f"expected {count} classes; got {classes.dtype} {classes.shape}")
    if embeddings is not None:
        embeddings = as_embeddings(embeddings, count)
        embeddings = embeddings if embeddings.size else None
    return tuple.__new__(Frame, (boxes, scores, classes, embeddings, timestamp, warp, frame_size))


def as_padded(given: PaddedFrames, on_device: bool, columns: int, max_streams: int) -> PaddedFrames:
    """Arrays whose shapes agree. They are NumPy's, but JAX's stay as they are if `on_device`."""
    stays = (type(None), jax.Array) if on_device else type(None)
    frames = PaddedFrames(*(one if isinstance(one, stays) else on_host(one) for one in given))
    kind = None if frames.counts is None else frames.counts.dtype.kind
    is_broken = kind == "f" and not on_device and (frames.counts != np.floor(frames.counts)).any()
    if kind in (None, "b") or is_broken:
        raise InputError("counts must be the number of rows in use for each camera")
    if frames.scores.ndim != 2 or not 0 < len(frames.scores) <= max_streams:
        raise InputError(
            f"expected scores [S, D] for 1 to {max_streams} cameras; got {frames.scores.shape}"
        )
    grid = cameras, rows = frames.scores.shape
    check_detection_count(rows, "each padded frame")
    size = () if frames.embeddings is None else frames.embeddings.shape[-1:]
    expected = (*grid, columns), grid, (cameras,), grid, (*grid, *size), (cameras, 2, 3)
    for name, array, shape in zip(frames._fields, frames, expected, strict=True):
        if array is not None and (array.shape != shape or array.dtype.kind in "OSU"):
            raise InputError(f"expected {name} {list(shape)}; got {array.dtype} {array.shape}")
    return frames._replace(counts=frames.counts.astype(np.int32)) if kind == "u" else frames


def as_embeddings(embeddings: Any, count: int) -> np.ndarray:
    embeddings = on_host(embeddings)
    if embeddings.shape[:-1] != (count,):
        raise InputError(f"expected embeddings [{count}, E]; got {embeddings.shape}")
    return embeddings


def _as_numbers(values: Any, name: str) -> np.ndarray:
    values = on_host(() if values is None else values)
    if values.dtype.kind not in "OSU":
        return values
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None
