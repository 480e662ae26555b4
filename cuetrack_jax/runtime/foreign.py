"""Other libraries' detections, recognised by their attributes so that none is imported."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.errors import InputError


class Columns(NamedTuple):
    boxes: np.ndarray  # [N, 4] x1, y1, x2, y2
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
    if detections.boxes is None:
        raise InputError("this Ultralytics result has no upright boxes")
    boxes = detections.boxes
    return Columns(on_host(boxes.xyxy), on_host(boxes.conf), on_host(boxes.cls), detections.names)


def on_host(values: Any) -> np.ndarray:
    """NumPy cannot read a torch tensor that is on a GPU or has a gradient."""
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def _supervision_columns(detections: Any) -> Columns:
    boxes, scores, numbers = detections.xyxy, detections.confidence, detections.class_id
    scores = np.ones(len(boxes)) if scores is None else scores
    names = detections.data.get("class_name")
    if numbers is None or names is None:
        return Columns(boxes, scores, names if numbers is None else numbers, {})
    return Columns(boxes, scores, numbers, dict(zip(numbers.tolist(), names, strict=True)))


def _is_supervision(detections: Any) -> bool:
    return hasattr(detections, "xyxy") and hasattr(detections, "tracker_id")


def _is_ultralytics(detections: Any) -> bool:
    return hasattr(detections, "orig_shape") and hasattr(detections, "boxes")


def _alone(detections: Any) -> Any:
    """An Ultralytics model answers one image with a list of one result."""
    is_single = isinstance(detections, list) and len(detections) == 1
    return detections[0] if is_single else detections
