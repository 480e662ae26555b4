"""One live frame on its way into an engine."""

import math
from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.core.precision import on_host
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.class_names import ClassNames
from cuetrack_jax.io.foreign import foreign_columns, foreign_frame_size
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


def foreign_frame(detections: Any) -> Frame:
    """Of a `supervision.Detections` or an Ultralytics result."""
    boxes, scores, classes, _ = foreign_columns(detections)
    return Frame(boxes, scores, classes, frame_size=foreign_frame_size(detections))


def as_frame_size(size: Any) -> tuple[float, float]:
    """Zeros stand for an unknown size."""
    sides = np.asarray((0, 0) if size is None else size)
    if sides.shape != (2,) or sides.dtype.kind not in "iuf" or not (sides >= 0).all():
        raise InputError(f"the frame size must be a width and a height; got {size!r}")
    return float(sides[0]), float(sides[1])


def tick(clock: float | None, timestamp: float | None, fps: float) -> tuple[float | None, float]:
    """The new clock and the time step. The clock is None until a timestamp sets it.

    Only the step goes to the device: float32 would round a Unix time to two minutes.
    """
    if timestamp is None:
        return None if clock is None else clock + 1 / fps, 1 / fps
    now = float(timestamp)
    if not math.isfinite(now):
        raise InputError(f"the timestamp is {now}; it must be a finite number of seconds")
    if clock is not None and now < clock:
        raise InputError(f"time runs backwards, from {clock} to {now}; reset for a new video")
    return now, 1 / fps if clock is None else now - clock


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


def as_embeddings(embeddings: Any, count: int) -> np.ndarray:
    embeddings = on_host(embeddings)
    if embeddings.shape[:-1] != (count,):
        raise InputError(f"expected embeddings [{count}, E]; got {embeddings.shape}")
    return embeddings


def embedding_size(frame: Frame) -> int:
    return 0 if frame.embeddings is None else frame.embeddings.shape[1]


def _as_numbers(values: Any, name: str) -> np.ndarray:
    values = on_host(() if values is None else values)
    if values.dtype.kind not in "OSU":
        return values
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None
