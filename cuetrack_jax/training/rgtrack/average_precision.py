"""COCO's average precision, by pycocotools."""

import contextlib
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


class ImageBoxes(NamedTuple):
    boxes: np.ndarray  # [N, 4] left, top, width, height
    classes: np.ndarray  # [N]
    scores: np.ndarray  # [N]; those of true boxes are not read


def average_precisions(truths: Sequence[ImageBoxes], found: Sequence[ImageBoxes]) -> np.ndarray:
    """For each IoU threshold from 0.5 to 0.95, the mean over the classes that `truths` has."""
    if not any(len(image.boxes) for image in truths):
        return np.zeros(10)
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools narrates every step
        evaluation = COCOeval(_as_coco(truths), _as_coco(found), "bbox")
        # Every box counts, in one range of sizes: COCO's limit of 100 is less than a crowd.
        evaluation.params.maxDets = [max(len(image.boxes) for image in found)]
        evaluation.params.areaRng = [[0, np.inf]]
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation.eval["precision"].mean(axis=(1, 2, 3, 4))


def _as_coco(images: Sequence[ImageBoxes]) -> COCO:
    boxes = [
        {"image_id": index, "bbox": box.tolist(), "category_id": int(label), "score": score}
        for index, image in enumerate(images)
        for box, label, score in zip(*image, strict=True)
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": index} for index in range(len(images))],
        "categories": [{"id": label} for label in {box["category_id"] for box in boxes}],
        "annotations": [
            box | {"id": number, "area": 1, "iscrowd": 0} for number, box in enumerate(boxes, 1)
        ],
    }
    coco.createIndex()
    return coco
