"""An ONNX export as a `Detector`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from cuetrack_jax.detectors.batching import ACCELERATOR_BATCH_SIZES, CPU_BATCH_SIZES, run_in_batches
from cuetrack_jax.detectors.canvas import Size, float_planes
from cuetrack_jax.detectors.onnx.detr import rfdetr_export, rtdetr_export, transformers_export
from cuetrack_jax.detectors.onnx.export import Export, image_input, run_images
from cuetrack_jax.detectors.onnx.ultralytics import ultralytics_export
from cuetrack_jax.detectors.protocol import Detector, FrameDetections, class_indices
from cuetrack_jax.detectors.selection import (
    DENSE_OVERLAP,
    ONE_OBJECT_OVERLAP,
    BoxLimitWarning,
    select_boxes,
)
from cuetrack_jax.errors import InputError
from cuetrack_jax.models.onnx_model import OnnxModel

# Each gives None for a model that is not of its kind.
_KINDS = (transformers_export, rtdetr_export, rfdetr_export, ultralytics_export)


class OnnxDetector(Detector):
    def __init__(self, model: OnnxModel, export: Export, classes: Sequence[str] = ()) -> None:
        self._model, self._export, self.class_names = model, export, export.class_names
        self._wanted, self.oriented = class_indices(classes, self.class_names), export.oriented
        self.input_size, self.device = export.input_size, model.device
        self._warn_if_full = BoxLimitWarning(model.path)
        self._batch_sizes: Sequence[int]
        if fixed := model.inputs[image_input(model) or ""][0]:
            self._batch_sizes = range(fixed, 0, -1)
        else:
            self._batch_sizes = CPU_BATCH_SIZES if model.on_cpu else ACCELERATOR_BATCH_SIZES
        self.is_reentrant = model.on_cpu and max(self._batch_sizes) == 1

    def __call__(self, frames: Sequence[np.ndarray]) -> list[FrameDetections]:
        export = self._export
        canvases = [export.canvas(frame.shape[:2]) for frame in frames]

        def run(batch: list[int]) -> Iterator[FrameDetections]:
            canvas = canvases[batch[0]]
            painted = (canvas.paint(frames[index], export.antialias) for index in batch)
            images = [float_planes(image, export.mean, export.deviation) for image in painted]
            outputs = run_images(self._model, images, export.other_inputs(canvas))
            for index, own in zip(batch, outputs, strict=True):
                found = self._select(export.decode(own, canvas.size))
                size = frames[index].shape[:2]
                found = found._replace(boxes=canvas.to_frame(found.boxes, size))
                extras = export.extras(found, own, canvas, size) if export.extras else None
                yield found._replace(extras=extras)

        return run_in_batches(canvases, run, self._batch_sizes)

    def _select(self, candidates: FrameDetections) -> FrameDetections:
        dense = self._export.dense
        if not dense:
            self._warn_if_full(candidates.scores)
        wanted = candidates.select(np.isin(candidates.classes, self._wanted))
        overlap = DENSE_OVERLAP if dense else ONE_OBJECT_OVERLAP
        return select_boxes(wanted, max_overlap=overlap, voting=dense)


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
