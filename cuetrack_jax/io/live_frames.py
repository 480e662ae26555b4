"""Frames as a program hands them to a live tracker: their types, checks and timestamps."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from cuetrack_jax.core.precision import on_host
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.class_names import ClassNames
from cuetrack_jax.io.foreign import foreign_columns, foreign_frame_size
from cuetrack_jax.limits import MAX_DETECTIONS, check_detection_count

_RATE_SECONDS = 8  # over which a frame rate is averaged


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


def foreign_frame(detections: Any) -> Frame:
    """The frame in a `supervision.Detections` or an Ultralytics result."""
    boxes, scores, classes, _ = foreign_columns(detections)
    return Frame(boxes, scores, classes, frame_size=foreign_frame_size(detections))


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


def tick(clock: float | None, timestamp: float | None, fps: float) -> tuple[float | None, float]:
    """The new clock and the time step. The clock is None until a timestamp sets it.

    Only the step goes to the device: float32 would round a Unix time to two minutes.

    >>> tick(10.0, 10.25, fps=25), tick(10.0, None, fps=25)
    ((10.25, 0.25), (10.04, 0.04))
    """
    if timestamp is None:
        return None if clock is None else clock + 1 / fps, 1 / fps
    now = float(timestamp)
    if not math.isfinite(now):
        raise InputError(f"the timestamp is {now}; it must be a finite number of seconds")
    if clock is None:
        return now, 1 / fps
    if now < clock:
        raise InputError(f"time runs backwards, from {clock} to {now}; reset for a new video")
    if (now == clock or type(clock) is WholeSeconds) and now.is_integer():
        return WholeSeconds.after(clock, now, fps)
    return now, now - clock


class WholeSeconds(float):
    """The time of a clock that gives several frames the same whole second.

    Such frames are spread evenly: at `fps` at first, and then at the rate that the seconds show.
    """

    rate: float
    seconds = 0  # that `rate` is the average of
    frames = 1  # so far in this second
    is_from_start = False  # whether this second's first frame was among them

    @staticmethod
    def after(clock: float, now: float, fps: float) -> tuple[float, float]:
        """As `tick`, for a whole second `now`."""
        new, gap = WholeSeconds(now), now - clock
        vars(new).update(getattr(clock, "__dict__", {"rate": fps}))
        if gap > 1 and new.frames == 1:  # frames are slow enough for the clock
            return now, gap
        if gap == 1 and new.is_from_start:
            new.seconds = min(new.seconds + 1, _RATE_SECONDS)
            new.rate += (new.frames - new.rate) / new.seconds
        if gap:
            new.frames, new.is_from_start = 0, gap == 1
        new.frames += 1
        return new, 1 / new.rate + max(gap - 1, 0)


def _as_numbers(values: Any, name: str) -> np.ndarray:
    values = on_host(() if values is None else values)
    if values.dtype.kind not in "OSU":
        return values
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None
