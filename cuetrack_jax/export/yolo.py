"""A data set as Ultralytics reads it: boxes, polygons, key points or oriented boxes."""

import json
import math
import re
from pathlib import Path

import numpy as np

from cuetrack_jax.export.labelled import Labels, clipped, save_image
from cuetrack_jax.io.masks import VISIBLE, Patch, keypoints_of, masks_of, to_patch
from cuetrack_jax.io.oriented import is_oriented, outlines
from cuetrack_jax.table import Table

# The last pictures are for validation. Chosen at random, they would be the twins of trained ones.
_VALIDATION_SHARE = 0.1
_MIRRORED_COCO_POINTS = [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]


def write_yolo(folder: Path, labels: Labels) -> int:
    """File names begin with the video's, so that the data sets of several can be merged."""
    table, frames = labels.kept, labels.frames_of(labels.kept)
    first_held_out = max(len(frames) - math.ceil(_VALIDATION_SHARE * len(frames)), 1)
    prefix = re.sub(r"[^\w-]+", "-", labels.footage.pictures.name)
    hidden = Table.concatenate([labels.left_out, labels.ignored])
    pictures = zip(labels.painted(frames, hidden), table.by_frame(frames), strict=True)
    for place, ((frame, image), rows) in enumerate(pictures):
        name = Path("train" if place < first_held_out else "val", f"{prefix}_{frame:06d}")
        save_image(folder / "images" / name.with_suffix(".jpg"), image)
        lines = zip(rows.classes, _shares(rows, labels.footage.size), strict=True)
        text = "".join(f"{label} {' '.join(f'{x:.6g}' for x in row)}\n" for label, row in lines)
        (folder / "labels" / name.parent).mkdir(parents=True, exist_ok=True)
        (folder / "labels" / name.with_suffix(".txt")).write_text(text, newline="\n")
    settings: dict[str, object] = {"train": "images/train"}
    settings["val"] = "images/val" if first_held_out < len(frames) else "images/train"
    settings["names"] = table.class_names
    if masks_of(table) is None and (points := keypoints_of(table)) is not None:
        settings["kpt_shape"] = points.shape[1:]
        if points.shape[1] == len(_MIRRORED_COCO_POINTS):
            settings["flip_idx"] = _MIRRORED_COCO_POINTS
    # JSON values are YAML too, and a class called "no" stays text.
    text = "".join(
        f"{key}: {json.dumps(one, ensure_ascii=False)}\n" for key, one in settings.items()
    )
    (folder / "data.yaml").write_text(text, encoding="utf-8", newline="\n")
    return len(frames)


def _shares(rows: Table, size: tuple[int, int]) -> list[np.ndarray]:
    """The numbers after each row's class."""
    if (masks := masks_of(rows)) is not None:
        patches = filter(None, map(to_patch, masks))
        return [(_polygon(patch) / size).clip(0, 1).ravel() for patch in patches]
    if is_oriented(rows):
        return list((outlines(rows.boxes) / size).clip(0, 1).reshape(-1, 8))
    low, high = np.split(clipped(rows, size) / np.tile(size, 2), 2, axis=1)
    numbers = np.c_[(low + high) / 2, high - low]
    if (points := keypoints_of(rows)) is not None:
        places = points[..., :2] / size
        seen = (points[..., 2] >= VISIBLE) & ((places >= 0) & (places <= 1)).all(axis=2)
        flagged = np.where(seen[..., None], np.dstack([places, 2 * seen]), 0)
        numbers = np.c_[numbers, flagged.reshape(len(rows), -1)]
    return list(numbers)


def _polygon(patch: Patch) -> np.ndarray:
    """[K, 2] one outline through the centres of the mask's edge pixels.

    The format has one polygon for each object, so further parts and holes are joined on at their
    nearest corners, by a line that is walked there and back.
    """
    import cv2  # only where it is used: it needs libGL, which servers lack
    from scipy.spatial import KDTree

    pixels = np.ascontiguousarray(patch.pixels, np.uint8)
    contours = cv2.findContours(pixels, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)[0]
    whole, *parts = sorted((contour[:, 0] for contour in contours), key=len, reverse=True)
    for part in parts:
        distances, nearest = KDTree(whole).query(part)
        start = distances.argmin()
        fork, loop = nearest[start], np.r_[part[start:], part[: start + 1]]
        whole = np.r_[whole[: fork + 1], loop, whole[fork:]]
    return np.resize(whole, (max(len(whole), 3), 2)) + np.array([patch.left, patch.top]) + 0.5
