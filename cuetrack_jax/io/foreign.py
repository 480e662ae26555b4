"""Other libraries' detections, recognised by their attributes so that none is imported."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cuetrack_jax.core.precision import on_host
from cuetrack_jax.errors import InputError

Foreign = TypeVar("Foreign")


class Columns(NamedTuple):
    boxes: np.ndarray  # [N, 4] x1, y1, x2, y2; [N, 5] centre, size and angle if oriented
    scores: np.ndarray  # [N]
    classes: np.ndarray | None  # [N] numbers or names
    names: Mapping[int, str]  # of the class numbers, as far as the detections tell


def is_foreign(detections: Any) -> bool:
    """Whether this is a `supervision.Detections` or an Ultralytics result."""
    return _is_supervision(detections) or _is_ultralytics(_alone(detections))


def foreign_columns(detections: Any) -> Columns:
    """The rows of a `supervision.Detections` or an Ultralytics result, in their order."""
    detections = _alone(detections)
    if _is_supervision(detections):
        return _supervision_columns(detections)
    kind = _ultralytics_kind(detections)
    found = getattr(detections, kind)
    boxes = found.xywhr if kind == "obb" else found.xyxy
    return Columns(on_host(boxes), on_host(found.conf), on_host(found.cls), detections.names)


def foreign_frame_size(detections: Any) -> tuple[int, int] | None:
    """The picture's width and height, which an Ultralytics result knows."""
    size = getattr(_alone(detections), "orig_shape", None)
    return None if size is None else size[::-1]


def with_ids(detections: Any, ids: np.ndarray) -> Any:
    """A copy of the rows that have a track, with its ID and all else that they had."""
    if isinstance(detections, list):
        return [with_ids(_alone(detections), ids)]
    rows = np.flatnonzero(ids > 0)
    if _is_supervision(detections):
        tracked = copy.copy(detections[rows])  # Indexing an empty one gives the same object.
        tracked.tracker_id = ids[rows].astype(int)
        return tracked
    tracked, kind = detections[rows], _ultralytics_kind(detections)
    found = getattr(tracked, kind)
    # The ID has a column of its own, between the box and the score and class.
    table = found.data[:, [*range(5 if kind == "obb" else 4), -2, -2, -1]]
    if hasattr(table, "new_tensor"):
        table = table.float()  # Half precision would round IDs above 2048.
        table[:, -3] = table.new_tensor(ids[rows])
    else:
        table = table.astype(np.float32)
        table[:, -3] = ids[rows]
    setattr(tracked, kind, type(found)(table, found.orig_shape))
    return tracked


def _supervision_columns(detections: Any) -> Columns:
    boxes, scores, numbers = detections.xyxy, detections.confidence, detections.class_id
    scores = np.ones(len(boxes)) if scores is None else scores
    names = detections.data.get("class_name")
    if numbers is None or names is None:
        return Columns(boxes, scores, names if numbers is None else numbers, {})
    return Columns(boxes, scores, numbers, dict(zip(numbers.tolist(), names, strict=True)))


def _ultralytics_kind(result: Any) -> str:
    for kind in ("boxes", "obb"):
        if getattr(result, kind, None) is not None:
            return kind
    raise InputError("this Ultralytics result has no boxes")


def _is_supervision(detections: Any) -> bool:
    return hasattr(detections, "xyxy") and hasattr(detections, "tracker_id")


def _is_ultralytics(detections: Any) -> bool:
    return hasattr(detections, "orig_shape") and hasattr(detections, "boxes")


def _alone(detections: Any) -> Any:
    """An Ultralytics model answers one image with a list of one result."""
    is_single = isinstance(detections, list) and len(detections) == 1
    return detections[0] if is_single else detections
