"""JSON: COCO's annotations or results, or records with named fields, also one to a line."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.columns import from_columns, listed_names
from cuetrack_jax.io.files import read_text
from cuetrack_jax.io.headings import require_enough
from cuetrack_jax.io.reading import Hints, Origin, frames_of_files
from cuetrack_jax.table import Table


def read_json(path: Path, hints: Hints) -> tuple[Table, Origin]:
    content = _parse(read_text(path), path, 1)
    if isinstance(content, dict) and "annotations" in content:
        try:
            return _from_coco(content, path, hints)
        except InputError:
            raise
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise InputError(f"{path}: not COCO's layout, at {error}") from error
    if not isinstance(content, list):
        raise InputError(f"{path}: is neither a list of records nor COCO's, with annotations")
    return _from_records(content, _numbered(path, len(content), "record"), hints)


def read_json_lines(path: Path, hints: Hints) -> tuple[Table, Origin]:
    lines = {at: line for at, line in enumerate(read_text(path).split("\n"), 1) if line.strip()}
    records = [_parse(line, path, at) for at, line in lines.items()]
    return _from_records(records, Origin(str(path), np.array(list(lines)), "line"), hints)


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
    sheet = pd.DataFrame(records).replace("", None)
    if "image_id" in sheet and "category_id" in sheet:  # COCO
        sheet = sheet.drop(columns="id", errors="ignore")  # the annotation's own, not a track's
        hints = hints._replace(box_format=hints.box_format or "xywh")
    require_enough(list(sheet.columns), origin.name)
    return from_columns(sheet, origin, hints)


def _from_coco(content: dict[str, Any], path: Path, hints: Hints) -> tuple[Table, Origin]:
    images, annotations = content.get("images", []), content["annotations"]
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
    return table.replace(class_names=listed_names(names)), origin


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
