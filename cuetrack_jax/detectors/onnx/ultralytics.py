"""Ultralytics' exports. A mask's coefficients or the key points follow each box's numbers."""

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cuetrack_jax.detectors.canvas import SIZE_STEP, Canvas, Size, frame_scale, padded_size
from cuetrack_jax.detectors.onnx.export import (
    Export,
    Tensors,
    best_class,
    corners,
    fixed_size,
    run_blank,
)
from cuetrack_jax.detectors.protocol import FrameDetections
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.class_names import ClassNames
from cuetrack_jax.io.masks import KEYPOINTS, MASK, from_maps, with_confidence
from cuetrack_jax.models.coco import COCO_CLASSES
from cuetrack_jax.models.onnx_model import OnnxModel

_USUAL_SIZE = (640, 640)
_REST = "rest"  # the extra column of candidates that holds the numbers after their box and class
_BOX_TASKS = ("detect", "segment", "pose", "obb")

# Takes the first output for one image, the number of classes and the canvas's size.
Reader = Callable[[np.ndarray, int, Size], FrameDetections]


def ultralytics_export(model: OnnxModel, input_size: Size | None) -> Export | None:
    if len(model.inputs) != 1 or not ("names" in model.metadata or "output0" in model.outputs):
        return None
    if (task := model.metadata.get("task", "detect")) not in _BOX_TASKS:
        raise InputError(f"{model.path}: is a model for {task!r}, which gives no boxes")
    names = _class_names(model)
    fixed = fixed_size(model, input_size)
    step = _literal(model, "stride", SIZE_STEP)
    height, width = fixed or input_size or _literal(model, "imgsz", _USUAL_SIZE)
    size = fixed or padded_size((height, width), step)
    blank = [*run_blank(model, size).values()]
    if not (read := _reader(model, blank, len(names))):
        return None

    def decode(outputs: Tensors, size: Size) -> FrameDetections:
        return read(next(iter(outputs.values()))[0], len(names), size)

    if read in (_queries, _selected_queries):  # RT-DETR is trained on stretched images.
        return Export(names, size, lambda frame: Canvas(size, size), decode)
    canvas = partial(Canvas.centred, limit=(height, width), step=None if fixed else step)
    dense = read not in (_selected, _selected_oriented)
    extras: Callable[..., Tensors] | None = None
    if len(blank) > 1 and blank[1].ndim == 4 and task != "obb":
        extras = _masks
    elif layout := _literal(model, "kpt_shape", None):
        extras = partial(_keypoints, layout=layout)
    return Export(names, size, canvas, decode, dense=dense, oriented=task == "obb", extras=extras)


def _masks(found: FrameDetections, outputs: Tensors, canvas: Canvas, frame: Size) -> Tensors:
    """Each is where its weighted sum of the image's coarse prototypes is above 0, in its box."""
    prototypes = [*outputs.values()][1][0].astype(np.float32, copy=False)
    maps = np.tensordot((found.extras or {})[_REST].astype(np.float32), prototypes, 1)
    (top, left), (height, width) = canvas.corner, canvas.picture
    coarseness = np.tile(np.divide(canvas.size, prototypes.shape[1:])[::-1], 2)
    picture = np.array([left, top, left + width, top + height]) / coarseness
    return {MASK: from_maps(maps, picture, found.boxes, frame[::-1])}


def _keypoints(
    found: FrameDetections, outputs: Tensors, canvas: Canvas, frame: Size, layout: list[int]
) -> Tensors:
    points = (found.extras or {})[_REST].astype(np.float32).reshape(-1, *layout)
    points[..., :2] -= canvas.corner[::-1]
    points[..., :2] *= frame_scale(frame, canvas.picture)[0, :2]
    return {KEYPOINTS: with_confidence(points)}


def _reader(model: OnnxModel, outputs: list[np.ndarray], classes: int) -> Reader | None:
    if outputs[0].ndim != 3:
        return None
    rows, columns = outputs[0].shape[1:]
    if model.metadata.get("task") == "obb":
        if rows == 5 + classes and columns > 7:
            return _oriented_points
        return _selected_oriented if columns == 7 else None
    extra = sum(masks.shape[1] for masks in outputs[1:2] if masks.ndim == 4)
    extra += int(np.prod(_literal(model, "kpt_shape", 0)))
    if rows == 4 + classes + extra and columns > 6 + extra:
        return _anchor_points
    if columns == 5 + classes + extra and "task" not in model.metadata:
        return _anchors_with_objectness
    if "names" not in model.metadata:
        return None
    # Only RT-DETR gives shares of the image. Suppression inside a model pads with zeros.
    if not 0 < np.abs(outputs[0][..., :4]).max(initial=0) < 2:
        return _selected if columns == 6 + extra else None
    # With two classes both of its forms have six columns, but only one ends in whole numbers.
    if columns == 6 and not (outputs[0][..., 5] % 1).any():
        return _selected_queries
    return _queries if columns == 4 + classes else None


def _anchor_points(output: np.ndarray, classes: int, size: Size) -> FrameDetections:
    """YOLOv8 and later: a column for each point, with a centred box and the class scores."""
    rest = {_REST: output[4 + classes :].T}
    return best_class(corners(output[:4].T), output[4 : 4 + classes].T, rest)


def _oriented_points(output: np.ndarray, classes: int, size: Size) -> FrameDetections:
    """The same, with an angle after the class scores."""
    return best_class(output[[0, 1, 2, 3, -1]].T, output[4:-1].T)


def _selected_oriented(output: np.ndarray, classes: int, size: Size) -> FrameDetections:
    """A centred box, score, class and angle."""
    return _selected(output, classes, size)._replace(boxes=output[:, [0, 1, 2, 3, -1]])


def _anchors_with_objectness(output: np.ndarray, classes: int, size: Size) -> FrameDetections:
    """YOLOv5: a row for each anchor."""
    scores = output[:, 4:5] * output[:, 5 : 5 + classes]
    return best_class(corners(output), scores, {_REST: output[:, 5 + classes :]})


def _selected(output: np.ndarray, classes: int, size: Size) -> FrameDetections:
    """End-to-end models, and exports with suppression inside: corners, score and class."""
    labels, rest = output[:, 5].astype(np.int32), {_REST: output[:, 6:]}
    return FrameDetections(output[:, :4], output[:, 4], labels, extras=rest)


def _queries(output: np.ndarray, classes: int, size: Size) -> FrameDetections:
    return best_class(corners(output, size), output[:, 4:])


def _selected_queries(output: np.ndarray, classes: int, size: Size) -> FrameDetections:
    return _selected(output, classes, size)._replace(boxes=corners(output, size))


def _class_names(model: OnnxModel) -> tuple[str, ...]:
    """Tools that rewrite a model often drop its metadata; it is then read only if it fits COCO."""
    return ClassNames(_literal(model, "names", COCO_CLASSES)).listed()


def _literal(model: OnnxModel, key: str, default: Any) -> Any:
    try:
        return ast.literal_eval(model.metadata[key]) if key in model.metadata else default
    except (ValueError, SyntaxError) as error:
        raise InputError(f"{model.path}: its metadata has an unreadable {key!r}") from error
