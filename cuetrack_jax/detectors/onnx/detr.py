"""DETR-style exports, which give one box for each query."""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from cuetrack_jax.detectors.canvas import Canvas, Size, fitted_size
from cuetrack_jax.detectors.onnx.export import Export, Tensors, corners, fixed_size, run_blank
from cuetrack_jax.detectors.protocol import FrameDetections
from cuetrack_jax.detectors.selection import sigmoid
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.class_names import ClassNames
from cuetrack_jax.models.coco import COCO_CATEGORIES, guessed_names
from cuetrack_jax.models.downloads import COMPANION_FILES
from cuetrack_jax.models.imagenet import PIXEL_MEAN, PIXEL_STD
from cuetrack_jax.models.onnx_model import OnnxModel

_USUAL_SIZE = (640, 640)
_USUAL_FRAME = (1080, 1920)
_MOST_CLASSES = 1000  # assumed of a file that does not show how many it has
_YOLOS_PATCH = 16  # pixels; its processor rounds both sides down to whole patches
_SOFTMAX_MODELS = ("detr", "yolos", "table-transformer")  # later ones score each class alone


def rtdetr_export(model: OnnxModel, input_size: Size | None) -> Export | None:
    """The makers' own exports of RT-DETR, D-FINE and DEIM, which decode their boxes."""
    has_inputs = model.inputs.keys() == {"images", "orig_target_sizes"}
    if not (has_inputs and model.outputs.keys() >= {"labels", "boxes", "scores"}):
        return None
    size = fixed_size(model, input_size) or input_size or _USUAL_SIZE
    stored = onnx.load(model.path, load_external_data=False).graph.initializer
    biases = [one for one in stored if "score_head" in one.name and one.name.endswith("bias")]
    # DEIMv2's larger models, and only they, have a vision transformer that takes ImageNet's scale.
    normalised = any("dinov3" in tensor.name for tensor in stored)

    def decode(outputs: Tensors, size: Size) -> FrameDetections:
        columns = FrameDetections(outputs["boxes"], outputs["scores"], outputs["labels"])
        has_batch = columns.scores.ndim == 2
        boxes, scores, classes = (column[0] if has_batch else column for column in columns[:3])
        return FrameDetections(boxes, scores, classes)

    return Export(
        guessed_names(biases[-1].dims[0] if biases else _MOST_CLASSES),
        size,
        lambda frame: Canvas(size, size),
        decode,
        antialias=True,
        mean=PIXEL_MEAN if normalised else 0,
        deviation=PIXEL_STD if normalised else 255,
        other_inputs=lambda canvas: {"orig_target_sizes": np.array(canvas.size[::-1])},
    )


def rfdetr_export(model: OnnxModel, input_size: Size | None) -> Export | None:
    if len(model.inputs) != 1 or not model.outputs.keys() >= {"dets", "labels"}:
        return None
    size = fixed_size(model, input_size) or input_size or _USUAL_SIZE
    sample = run_blank(model, size)
    if sample["labels"].ndim != 3 or sample["dets"].shape[2:] != (4,):
        return None  # MMDeploy uses these names for something else.
    slots = sample["labels"].shape[2]
    names: Mapping[int, str] = dict(enumerate(map(str, range(slots))))
    if "rfdetr_inference" in model.metadata:
        names = json.loads(model.metadata["rfdetr_inference"])["class_id_to_name"]
    elif slots == max(COCO_CATEGORIES) + 1:
        names = COCO_CATEGORIES
    decode = partial(_decode_queries, "dets", "labels", [*map(int, names)], False)
    return Export(
        ClassNames(names).listed(),
        size,
        lambda frame: Canvas(size, size),
        decode,
        mean=PIXEL_MEAN,
        deviation=PIXEL_STD,
    )


def transformers_export(model: OnnxModel, input_size: Size | None) -> Export | None:
    has_inputs = model.inputs.keys() - {"pixel_mask"} == {"pixel_values"}
    if not (has_inputs and model.outputs.keys() >= {"logits", "pred_boxes"}):
        return None
    config, processor = (_read_companion(model.path, name) for name in COMPANION_FILES)
    names = config.get("id2label") or dict(enumerate(guessed_names(config.get("num_labels", 2))))
    exclusive = config.get("model_type") in _SOFTMAX_MODELS
    fixed = fixed_size(model, input_size)
    scale = 1 / processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1
    mean, deviation = np.zeros(3), np.ones(3)
    if processor.get("do_normalize", True):
        mean = np.array(processor.get("image_mean", PIXEL_MEAN / 255))
        deviation = np.array(processor.get("image_std", PIXEL_STD / 255))

    pad = processor.get("pad_size") if processor.get("do_pad", True) and not input_size else None
    step = _YOLOS_PATCH if config.get("model_type") == "yolos" else 1

    def canvas(frame: Size) -> Canvas:
        if fixed and not pad:
            return Canvas(fixed, fixed)
        picture = _processor_size(processor, frame, input_size, step)
        if not pad:
            return Canvas(picture, picture)
        size = fixed or (pad["height"], pad["width"])
        fits = picture[0] <= size[0] and picture[1] <= size[1]
        # Its padding is 0 after scaling, and its boxes are shares of the padded size.
        fill = tuple(np.broadcast_to(scale * mean, 3).round().tolist())
        return Canvas(size, picture if fits else fitted_size(picture, size), fill=fill)

    def mask(canvas: Canvas) -> Tensors:
        if "pixel_mask" not in model.inputs:
            return {}
        lengths = zip(model.inputs["pixel_mask"][1:], canvas.size, canvas.picture, strict=True)
        rows, columns = (
            np.arange(cells or side) * side < filled * (cells or side)
            for cells, side, filled in lengths
        )
        return {"pixel_mask": np.outer(rows, columns)}

    return Export(
        ClassNames(names).listed(),
        canvas(_USUAL_FRAME).size,
        canvas,
        partial(_decode_queries, "pred_boxes", "logits", [*map(int, names)], exclusive),
        antialias=True,
        mean=scale * mean,
        deviation=scale * deviation,
        other_inputs=mask,
    )


def _decode_queries(
    boxes: str, logits: str, classes: list[int], exclusive: bool, outputs: Tensors, size: Size
) -> FrameDetections:
    """`boxes` and `logits` name outputs. The slots that are not among `classes` mean no object."""
    slots = outputs[logits][0].astype(np.float32)
    numbers = np.array([number for number in classes if number < slots.shape[1]])
    if exclusive:
        scores = np.exp(slots - np.logaddexp.reduce(slots, axis=1, keepdims=True))[:, numbers]
    else:
        scores = sigmoid(slots[:, numbers])
    best = numbers[scores.argmax(axis=1)]
    return FrameDetections(corners(outputs[boxes][0], size), scores.max(axis=1), best)


def _processor_size(
    processor: Mapping[str, Any], frame: Size, asked: Size | None, step: int
) -> Size:
    size = processor.get("size", {})
    if isinstance(size, int):  # as written before 2023
        size = {"shortest_edge": size, "longest_edge": processor.get("max_size")}
    if "height" in size:
        return asked or (size["height"], size["width"])
    if "shortest_edge" in size:
        sides = size["shortest_edge"], size.get("longest_edge") or 1333
        limit = sides if frame[0] <= frame[1] else sides[::-1]
    else:
        limit = size.get("max_height", _USUAL_SIZE[0]), size.get("max_width", _USUAL_SIZE[1])
    height, width = (max(side // step, 1) * step for side in fitted_size(frame, asked or limit))
    return height, width


def _read_companion(model: Path, name: str) -> dict[str, Any]:
    folders = [model.parent, *([model.parent.parent] if model.parent.name == "onnx" else [])]
    path = next((folder / name for folder in folders if (folder / name).is_file()), None)
    if path is None:
        raise InputError(
            f"{model}: an export from transformers needs its {name} beside it, "
            "for its classes and the scale of its pixels"
        )
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path}: is not JSON ({error})") from error
