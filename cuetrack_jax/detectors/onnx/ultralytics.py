"""Ultralytics' exports. Masks and keypoints follow each box's numbers, and are passed over."""

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cuetrack_jax.detectors.canvas import SIZE_STEP, Canvas, Size, padded_size
from cuetrack_jax.detectors.coco import COCO_CLASSES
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
from cuetrack_jax.models.onnx_model import OnnxModel

_USUAL_SIZE = (640, 640)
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
    if not (read := _reader(model, [*run_blank(model, size).values()], len(names))):
        return None

    def decode(outputs: Tensors, size: Size) -> FrameDetections:
        return read(next(iter(outputs.values()))[0], len(names), size)

    if read in (_queries, _selected_queries):  # RT-DETR is trained on stretched images.
        return Export(names, size, lambda frame: Canvas(size, size), decode)
    canvas = partial(Canvas.centred, limit=(height, width), step=None if fixed else step)
    dense = read not in (_selected, _selected_oriented)
    return Export(names, size, canvas, decode, dense=dense, oriented=task == "obb")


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
    return best_class(corners(output[:4].T), output[4 : 4 + classes].T)


def _oriented_points(output: np.ndarray, classes: int, size: Size) -> FrameDetections:
    """The same, with an angle after the class scores."""
    return best_class(output[[0, 1, 2, 3, -1]].T, output[4:-1].T)


def _selected_oriented(output: np.ndarray, classes: int, size: Size) -> FrameDetections:
    """A centred box, score, class and angle."""
    return _selected(output, classes, size)._replace(boxes=output[:, [0, 1, 2, 3, -1]])


def _anchors_with_objectness(output: np.ndarray, classes: int, size: Size) -> FrameDetections:
    """YOLOv5: a row for each anchor."""
    return best_class(corners(output), output[:, 4:5] * output[:, 5 : 5 + classes])


def _selected(output: np.ndarray, classes: int, size: Size) -> FrameDetections:
    """End-to-end models, and exports with suppression inside: corners, score and class."""
    return FrameDetections(output[:, :4], output[:, 4], output[:, 5].astype(np.int32))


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
