"""JSON: COCO's annotations or results, or records with named fields, also one to a line.

A record is one object, or one frame with its objects nested in it.
"""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.coco import GENERATOR, VERSION
from cuetrack_jax.io.columns import from_columns, listed_names
from cuetrack_jax.io.extras import from_column
from cuetrack_jax.io.headings import are_enough, find_roles, may_be_extra, require_enough
from cuetrack_jax.io.masks import KEYPOINTS, MASK, from_segmentation, mask_column
from cuetrack_jax.io.reading import Hints, Origin, frames_of_files
from cuetrack_jax.table import Table

# Where a frame's record has a list for each column, it tends to name it in the plural.
_SINGULARS = {
    **{"boxes": "box", "bboxes": "bbox", "confs": "conf", "confidences": "confidence"},
    **{"classes": "class", "labels": "label", "names": "name", "ids": "id"},
    **{"class_ids": "class_id", "class_names": "class_name"},
    **{"track_ids": "track_id", "tracker_ids": "tracker_id"},
}


def read_json(text: str, path: Path, hints: Hints) -> tuple[Table, Origin]:
    """Whether the text is one value or has one on each line is told from the text itself."""
    first, _, rest = text.strip().partition("\n")
    if not first or (rest and re.fullmatch(r"{.*}", first.strip())):
        lines = {at: line for at, line in enumerate(text.split("\n"), 1) if line.strip()}
        records = [_parse(line, path, at) for at, line in lines.items()]
        return _from_records(records, Origin(str(path), np.array(list(lines)), "line"), hints)
    content = _parse(text, path, 1)
    if isinstance(content, dict) and "annotations" in content:
        try:
            return _from_coco(content, path, hints)
        except InputError:
            raise
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise InputError(f"{path}: not COCO's layout, at {error}") from error
    content = _records_in(content) if isinstance(content, dict) else content
    if not isinstance(content, list):
        raise InputError(f"{path}: is JSON, but neither records with a frame nor COCO's layout")
    return _from_records(content, _numbered(path, len(content), "record"), hints)


def _records_in(content: dict[str, Any]) -> list[Any] | None:
    """Those of a file that is one object: itself, its entries by frame, or its only list."""
    if content and all(key.isdecimal() for key in content):
        return [
            {"frame": int(key), **(value if isinstance(value, dict) else {"objects": value})}
            for key, value in content.items()
        ]
    lists = [value for value in content.values() if _are_records(value)]
    inner = set().union(*(value[0] for value in lists))
    if len(lists) == 1 and "frame" in find_roles(list(inner)):
        return lists[0]
    return [content] if "frame" in find_roles(list(content)) else None


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _unnested(records: list[dict], origin: Origin) -> tuple[list[dict], Origin]:
    """A record for each object, with its frame's fields. An empty frame keeps one without a box."""
    rows, places = [], []
    for at, record in enumerate(records):
        lists = {key: value for key, value in record.items() if isinstance(value, list)}
        shared = {key: value for key, value in record.items() if key not in lists}
        nested = [value for value in lists.values() if _are_records(value)]
        if len(nested) > 1:
            raise origin.error(at, "has several lists of objects; keep one in each JSON record")
        objects = nested[0] if nested else _from_lists(lists, origin, at)
        if not all(isinstance(one, dict) for one in objects):
            raise origin.error(at, "lists something that is not a JSON object")
        if nested:
            shared.pop("id", None)  # the frame's, not a track's
        rows += [shared | one for one in objects] or [shared]
        places += [at] * max(len(objects), 1)
    return rows, origin.of(np.array(places))


def _from_lists(lists: dict[str, list], origin: Origin, at: int) -> list[dict]:
    """From a list for each column, such as boxes and scores."""
    columns = {_SINGULARS.get(key, key): value for key, value in lists.items()}
    known = [list(columns)[place] for place in find_roles(list(columns)).values()]
    if len(lengths := {len(columns[key]) for key in known}) > 1:
        raise origin.error(at, f"its JSON lists {', '.join(known)} differ in length")
    columns = {key: value for key, value in columns.items() if len(value) in lengths}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _is_flat(sheet: pd.DataFrame, shape: str | None) -> bool:
    """Whether each record is one object: it names a shape, and has no list where a number goes."""
    roles = find_roles(header := list(sheet.columns))
    if not are_enough(header, shape):
        return False
    for role in roles.keys() & {"box", "score", "x", "x1"}:
        for cell in sheet.iloc[:, roles[role]].dropna().head(1):
            if isinstance(cell, list) and (role != "box" or not cell or isinstance(cell[0], list)):
                return False
    return True


def _parse(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}, line {line}: not valid JSON: {error.msg}") from error


def _numbered(path: Path, count: int, unit: str) -> Origin:
    return Origin(str(path), np.arange(1, count + 1), unit)


def _from_records(records: list[Any], origin: Origin, hints: Hints) -> tuple[Table, Origin]:
    if not records:
        return Table(), origin
    origin.require(np.array([isinstance(one, dict) for one in records]), "is not a JSON object")
    sheet = pd.DataFrame(records)
    if not _is_flat(sheet, hints.shape):
        lists = [value for one in records for value in one.values() if isinstance(value, list)]
        if lists and not any(lists):  # no frame has an object
            return Table(), origin.of(np.empty(0, int))
        records, origin = _unnested(records, origin)
        sheet = pd.DataFrame(records)
    sheet = sheet.replace("", None)
    if "image_id" in sheet and "category_id" in sheet:  # COCO
        # Its `id` is the annotation's own, not a track's.
        if "segmentation" in sheet:
            masks = [_mask(cell, hints.frame_size, origin) for cell in sheet["segmentation"]]
            sheet = sheet.assign(**{MASK: masks}) if any(masks) else sheet
        sheet = sheet.drop(columns=["id", "area", "segmentation", "iscrowd"], errors="ignore")
        hints = hints._replace(box_format=hints.box_format or "xywh")
    require_enough(list(sheet.columns), f"{origin.name} (JSON)", hints.shape)
    return from_columns(sheet, origin, hints)


def _from_coco(content: dict[str, Any], path: Path, hints: Hints) -> tuple[Table, Origin]:
    images, annotations = content.get("images", []), content["annotations"]
    info = content.get("info")
    is_ours = isinstance(info, dict) and info.get("generator") == GENERATOR
    if is_ours and (version := str(content["info"]["version"])) != str(VERSION):
        raise InputError(f"{path}: has version {version}; this release reads {VERSION}")
    frames = dict(zip((image["id"] for image in images), _frames(images, path, hints), strict=True))
    videos = {image["id"]: image.get("video_id") for image in images}
    origin = _numbered(path, len(annotations), "annotation")
    listed = np.array([not images or one["image_id"] in frames for one in annotations], bool)
    origin.require(listed, "its image is not listed under images")
    records = [
        {
            "image_id": frames.get(one["image_id"], one["image_id"]),
            "video": videos.get(one["image_id"]),
            "category_id": one.get("category_id"),
            "bbox": one["bbox"],
            "score": one.get("score", 1),
            "track_id": -1 if _is_set(one, "iscrowd") else _track_of(one),
            "scored": not (_is_set(one, "iscrowd") or _is_set(one, "ignore")),
        }
        for one in annotations
    ]
    table, origin = _from_records(records, origin, hints)
    names = {
        int(one["id"]): str(one.get("name") or one["id"]).strip()
        for one in content.get("categories", [])
    }
    annotations = [annotations[place - 1] for place in origin.places]
    extras = _coco_extras(annotations, {image["id"]: image for image in images}, hints, origin)
    table = table.replace(class_names=listed_names(names), extras=extras)
    return _with_our_fields(table, content, annotations) if is_ours else table, origin


def _coco_extras(
    annotations: list[dict], images: dict[Any, dict], hints: Hints, origin: Origin
) -> dict[str, np.ndarray]:
    """Masks, key points, and what stands under `attributes`."""
    notes = pd.DataFrame([one.get("attributes", {}) for one in annotations], dtype=object)
    extras = {name: from_column(notes[name]) for name in notes if may_be_extra(name)}
    masks = []
    for one in annotations:
        image = images.get(one["image_id"], {})
        size = (int(image["width"]), int(image["height"])) if image.get("width") else None
        masks.append(_mask(one.get("segmentation"), size or hints.frame_size, origin))
    if any(masks):
        extras[MASK] = mask_column(masks)
    lengths = np.array([len(one.get("keypoints") or ()) for one in annotations], int)
    if (count := lengths.max(initial=0) // 3) and not (lengths % 3).any():
        extras[KEYPOINTS] = np.full((len(annotations), count, 3), np.nan)
        for points, one in zip(extras[KEYPOINTS], annotations, strict=True):
            own = np.array(one.get("keypoints") or (), float).reshape(-1, 3)
            own[:, 2] = np.array(one.get("keypoint_scores", own[:, 2].clip(0, 1)), float)
            points[: len(own)] = np.where(np.isnan(own[:, 2:]), np.nan, own)
    return extras


def _mask(segmentation: Any, size: tuple[int, int] | None, origin: Origin) -> str | None:
    try:
        return from_segmentation(segmentation, size)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        shown = json.dumps(segmentation)[:40]
        raise InputError(f"{origin.name}: {shown} is not a segmentation of COCO's") from error


def _with_our_fields(table: Table, content: dict[str, Any], annotations: list[dict]) -> Table:
    """What `format_coco` adds to COCO's layout, so that a table is read back as it was."""
    numbers = {one["id"]: int(one["class"]) for one in content["categories"]}
    names = {int(one["class"]): str(one["name"]) for one in content["categories"]}
    times = {image["id"]: image.get("time", np.nan) for image in content["images"]}
    turned = [one["oriented_box"] for one in annotations if "oriented_box" in one]
    return table.replace(
        boxes=turned or table.boxes,
        times=[times[one["image_id"]] for one in annotations],
        classes=[numbers[one["category_id"]] for one in annotations],
        visibility=[one.get("visibility", np.nan) for one in annotations],
        class_names=listed_names({n: name for n, name in names.items() if name != str(n)}),
    )


def _is_set(annotation: dict[str, Any], flag: str) -> bool:
    return bool(int(annotation.get(flag) or 0))


def _track_of(annotation: dict[str, Any]) -> Any:
    fields = annotation | annotation.get("attributes", {})  # CVAT keeps it among these
    return fields.get("track_id", fields.get("instance_id"))


def _frames(images: list[dict[str, Any]], path: Path, hints: Hints) -> list[Any]:
    for field in ("frame_id", "frame_index"):
        if all(field in image for image in images):
            numbers = [int(image[field]) for image in images]
            return [number + (min(numbers) == 0) for number in numbers]
    if not all("file_name" in image for image in images):
        return [image["id"] for image in images]
    frames = frames_of_files([image["file_name"] for image in images], hints, str(path))
    return (frames + (frames.min() == 0)).tolist()
