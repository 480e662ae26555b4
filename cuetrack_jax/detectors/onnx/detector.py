"""An ONNX export as a `Detector`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import jax
import numpy as np

from cuetrack_jax.detectors.letterbox import Size
from cuetrack_jax.detectors.onnx.detr import rfdetr_export, rtdetr_export, transformers_export
from cuetrack_jax.detectors.onnx.export import Export, image_input, run_image
from cuetrack_jax.detectors.onnx.ultralytics import ultralytics_export
from cuetrack_jax.detectors.protocol import MIN_SCORE, Detector, FrameDetections, class_indices
from cuetrack_jax.detectors.selection import (
    DENSE_OVERLAP,
    ONE_OBJECT_OVERLAP,
    select_boxes,
    without_padding,
)
from cuetrack_jax.errors import InputError
from cuetrack_jax.models.onnx_model import OnnxModel

# Each gives None for a model that is not of its kind.
_KINDS = (transformers_export, rtdetr_export, rfdetr_export, ultralytics_export)
_FEWEST_CANDIDATES = 1024  # More are padded to this times a power of 4, to compile few shapes.

_select = jax.jit(select_boxes, static_argnames=("max_overlap", "voting"))


class OnnxDetector(Detector):
    def __init__(self, model: OnnxModel, export: Export, classes: Sequence[str] = ()) -> None:
        self._model, self._export, self.class_names = model, export, export.class_names
        self._wanted, self.oriented = class_indices(classes, self.class_names), export.oriented
        self._mean, self._deviation = (
            np.asarray(value, np.float32).reshape(-1, 1, 1)
            for value in (export.mean, export.deviation)
        )
        overlap = DENSE_OVERLAP if export.dense else ONE_OBJECT_OVERLAP
        self._select = partial(_select, max_overlap=overlap, voting=export.dense)

    def __call__(self, frames: Sequence[np.ndarray]) -> list[FrameDetections]:
        # One at a time: most exports fix their batch size at 1.
        return [self._detect(frame) for frame in frames]

    def _detect(self, frame: np.ndarray) -> FrameDetections:
        export, canvas = self._export, self._export.canvas(frame.shape[:2])
        planes = canvas.paint(frame, export.antialias).transpose(2, 0, 1)
        pixels = (planes.astype(np.float32, order="C") - self._mean) / self._deviation
        outputs = run_image(self._model, pixels, export.other_inputs(canvas.size))
        found = export.decode(outputs, canvas.size)
        found = found.select((found.scores >= MIN_SCORE) & np.isin(found.classes, self._wanted))
        found = without_padding(np.asarray(self._select(*_padded(found))))
        return found._replace(boxes=canvas.to_frame(found.boxes, frame.shape[:2]))


def load_onnx_detector(
    path: Path, *, classes: Sequence[str] = (), input_size: Size | None = None
) -> OnnxDetector:
    model = OnnxModel(path)
    for recognise in _KINDS if image_input(model) else ():
        if export := recognise(model, input_size):
            return OnnxDetector(model, export, classes)
    raise InputError(
        f"{path}: is no export of YOLOX, Ultralytics, RT-DETR, D-FINE, DEIM, RF-DETR or "
        f"transformers that is known: {model.interface()}"
    )


def _padded(found: FrameDetections) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, capacity = len(found.scores), _FEWEST_CANDIDATES
    while capacity < count:
        capacity *= 4
    boxes = np.zeros((capacity, found.boxes.shape[1]), np.float32)
    scores, classes = np.zeros(capacity, np.float32), np.zeros(capacity, np.int32)
    boxes[:count], scores[:count], classes[:count] = found[:3]
    return boxes, scores, classes
