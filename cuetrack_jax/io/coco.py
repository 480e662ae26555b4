"""Writing tracks as COCO's annotations, each with its `track_id`."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cuetrack_jax.io.cvat import NO_CLASS
from cuetrack_jax.io.extras import to_cells
from cuetrack_jax.io.masks import (
    KEYPOINTS,
    MASK,
    VISIBLE,
    Size,
    coco_masks,
    keypoints_of,
    mask_size,
    masks_of,
    to_rle,
)
from cuetrack_jax.io.oriented import is_oriented, upright
from cuetrack_jax.table import Table

GENERATOR, VERSION = "cuetrack", 1


def format_coco(
    table: Table,
    size: Size | None = None,
    files: Mapping[int, str] | None = None,
    classes: Iterable[int] = (),
) -> str:
    """`files` names the image of each frame. By default, each frame with a row has a numbered one.

    Categories count from 1, as trainers expect, and keep their own number under `class`. They
    are those of the rows, and any further `classes`.
    """
    files = files or {frame: f"{frame:06d}.jpg" for frame in np.unique(table.frames).tolist()}
    size = size or mask_size(table)
    sides = {"width": size[0], "height": size[1]} if size else {}
    timed = table[~np.isnan(table.times)]
    times = dict(zip(timed.frames.tolist(), timed.times.tolist(), strict=True))
    images = [
        {"id": frame, "file_name": name, **sides, "video_id": 1, "frame_id": frame}
        | ({"time": times[frame]} if frame in times else {})
        for frame, name in files.items()
    ]
    numbers = np.unique(np.r_[table.classes, np.fromiter(classes, np.int64)])
    categories = [
        {"id": place, "name": table.class_name(number) or NO_CLASS, "class": number}
        for place, number in enumerate(numbers.tolist(), start=1)
    ]
    if (points := keypoints_of(table)) is not None:
        names = {"keypoints": list(map(str, range(points.shape[1]))), "skeleton": []}
        categories = [category | names for category in categories]
    content = {
        "info": {"generator": GENERATOR, "version": VERSION},
        "licenses": [],
        "videos": [{"id": 1, "name": "video"}],
        "categories": categories,
        "images": images,
        "annotations": _annotations(table, numbers.searchsorted(table.classes) + 1),
    }
    return json.dumps(content) + "\n"


def _annotations(table: Table, categories: np.ndarray) -> list[dict[str, Any]]:
    corners = upright(table).boxes.astype(np.float64)
    sides = corners[:, 2:] - corners[:, :2]
    columns: dict[str, list[Any]] = {
        "id": list(range(1, len(table) + 1)),
        "image_id": table.frames.tolist(),
        "category_id": categories.tolist(),
        "track_id": table.ids.tolist(),
        "bbox": np.c_[corners[:, :2], sides].round(6).tolist(),
        "area": sides.prod(axis=1).round(6).tolist(),
        "iscrowd": (~table.scored & (table.ids < 0)).astype(int).tolist(),
        "ignore": [None if is_scored else 1 for is_scored in table.scored],
        "score": to_cells(table.scores),
        "visibility": to_cells(table.visibility),
    }
    if is_oriented(table):
        columns["oriented_box"] = to_cells(table.boxes)
    extras = dict(table.extras)
    if masks_of(table) is not None:
        columns["segmentation"] = rles = list(map(to_rle, extras.pop(MASK)))
        areas = zip(rles, columns["area"], strict=True)
        columns["area"] = [int(coco_masks().area(rle)) if rle else area for rle, area in areas]
    if (points := keypoints_of(table)) is not None:
        del extras[KEYPOINTS]
        columns |= _keypoint_columns(points)
    if extras:
        cells = zip(*map(to_cells, extras.values()), strict=True)
        columns["attributes"] = [dict(zip(extras, row, strict=True)) for row in cells]
    return [
        {name: cell for name, cell in zip(columns, row, strict=True) if cell is not None}
        for row in zip(*columns.values(), strict=True)
    ]


def _keypoint_columns(points: np.ndarray) -> dict[str, list[Any]]:
    """COCO has a flag, 2 for seen and 0 for not labelled, where we have a confidence."""
    seen = points[..., 2] >= VISIBLE
    flagged = np.dstack([np.nan_to_num(points[..., :2]), 2 * seen.astype(points.dtype)])
    return {
        "keypoints": to_cells(flagged.reshape(len(points), 3 * points.shape[1])),
        "num_keypoints": seen.sum(axis=1).tolist(),
        "keypoint_scores": to_cells(points[..., 2]),
    }
