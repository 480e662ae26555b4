"""Reading CVAT's XML, version 1.1: "for video" with its interpolation, and "for images"."""

import dataclasses
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.columns import listed_names
from cuetrack_jax.io.compression import open_plain
from cuetrack_jax.io.cvat import OWN_LABEL
from cuetrack_jax.io.extras import from_column, from_csv_column
from cuetrack_jax.io.headings import may_be_extra
from cuetrack_jax.io.masks import KEYPOINTS, MASK, Patch, Size, from_patch, from_polygons
from cuetrack_jax.io.pictures import check_image_size
from cuetrack_jax.io.reading import Hints, Origin, several_videos_error
from cuetrack_jax.limits import MAX_CLASS, MAX_FRAMES
from cuetrack_jax.table import Table

_SHAPES = ("box", "ellipse", "polygon", "polyline", "points", "mask", "skeleton")


@dataclasses.dataclass(frozen=True)
class _Shape:
    """One object in one frame, which counts from 0."""

    frame: int
    track_id: int
    label: str
    group: str | None
    box: np.ndarray  # x1, y1, x2, y2 before it is turned, and the turn in degrees
    is_outside: bool
    attributes: dict[str, str]
    element: Element | None  # None if it was interpolated
    mask: str | None = None


def read_cvat(path: Path, hints: Hints) -> tuple[Table, Origin]:
    """From the XML, or the ZIP in which CVAT exports it. CVAT's frame 0 is frame 1."""
    root = _parse(path)
    if root.tag != "annotations":
        raise InputError(f"{path}: is XML, but not CVAT's, which starts with <annotations>")
    if len(tasks := sorted({one.get("task_id", "") for one in root} - {""})) > 1:
        raise several_videos_error(str(path), [f"task {task}" for task in tasks])
    try:
        shapes = _with_grouped_masks(list(_shapes(root, hints.frame_size)))
        shapes.sort(key=lambda shape: shape.frame)
        table = _table(shapes, root)
    except KeyError as error:
        raise InputError(f"{path}: not CVAT's layout: an element lacks its {error}") from error
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: {error}") from error
    return table, Origin(str(path), table.frames - 1, "CVAT's frame")


def _parse(path: Path) -> Element:
    try:
        if path.suffix.lower() != ".zip":
            with open_plain(path) as file:
                return ElementTree.parse(file).getroot()
        with zipfile.ZipFile(path) as archive:
            return ElementTree.fromstring(archive.read("annotations.xml"))
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid XML: {error}") from error
    except (zipfile.BadZipFile, zlib.error, KeyError) as error:
        raise InputError(f"{path}: is not a ZIP with CVAT's annotations.xml") from error


def _shapes(root: Element, given_size: Size | None) -> Iterator[_Shape]:
    size = _size(*(root.findtext(f"meta//original_size/{side}") for side in ("width", "height")))
    frames = _frames(root)
    for track in root.iterfind("track"):
        keys = [
            _read_shape(one, track.attrib | one.attrib, track.attrib["id"], size or given_size)
            for one in track
            if one.tag in _SHAPES
        ]
        yield from _interpolated(sorted(keys, key=lambda key: key.frame), frames)
    for image in root.iterfind("image"):
        own_size = _size(image.get("width"), image.get("height")) or given_size
        for one in (one for one in image if one.tag in _SHAPES):
            track_id = one.findtext("attribute[@name='track_id']") or "-1"
            yield _read_shape(one, one.attrib | {"frame": image.attrib["id"]}, track_id, own_size)


def _size(width: str | None, height: str | None) -> Size | None:
    return (int(width), int(height)) if width and height else None


def _frames(root: Element) -> range:
    """Those of the task or job. A task may take only every Nth frame of its video."""
    places = (root.find(path) for path in ("meta/job", "meta//task", "meta"))
    task = next((one for one in places if one is not None), root)
    stated = re.search(r"step\s*=\s*([1-9]\d*)", task.findtext("frame_filter") or "")
    start, step = int(task.findtext("start_frame") or 0), int(stated[1]) if stated else 1
    size, stop = task.findtext("size"), task.findtext("stop_frame")
    # Datumaro's `stop_frame` is one too high, so the earlier of the two ends counts.
    ends = ([start + (int(size) - 1) * step] if size else []) + ([int(stop)] if stop else [])
    drawn = [int(one.attrib["frame"]) for one in root.iterfind("track/*[@frame]")]
    if (last := max([min(ends, default=0), *drawn])) >= MAX_FRAMES:
        raise ValueError(f"frame {last} is past the limit of {MAX_FRAMES:,}")
    return range(start, last + 1, step)


def _interpolated(keys: list[_Shape], frames: range) -> Iterator[_Shape]:
    """As CVAT shows a track: it moves evenly from each shape to the next, even to one that is
    outside, and after its last shape it stays to the end. A mask is in its own frame only."""
    for key, following in itertools.zip_longest(keys, keys[1:]):
        if key.is_outside:
            continue
        yield key
        if key.element is not None and key.element.tag == "mask":
            continue
        end = following.frame if following else frames.stop
        change = following.box - key.box if following else np.zeros(5)
        change[4] = (change[4] + 180) % 360 - 180  # the shorter way round
        after = key.frame + 1 + (frames.start - key.frame - 1) % frames.step
        for frame in range(after, end, frames.step):
            box = key.box + change * (frame - key.frame) / (end - key.frame)
            yield dataclasses.replace(key, frame=frame, box=box, element=None, mask=None)


def _read_shape(
    element: Element, fields: dict[str, str], track_id: str, size: Size | None
) -> _Shape:
    def numbers(*names: str) -> np.ndarray:
        return np.array([float(fields[name]) for name in names])

    if not 0 <= (frame := int(fields["frame"])) < MAX_FRAMES:
        raise ValueError(f"frame {frame} is not within 0 to {MAX_FRAMES:,}")
    mask, is_outside = None, fields.get("outside") == "1"
    if element.tag == "box":
        corners = numbers("xtl", "ytl", "xbr", "ybr")
    elif element.tag == "ellipse":
        corners = numbers("cx", "cy") + np.outer([-1, 1], numbers("rx", "ry"))
    elif element.tag == "mask":
        corners = np.cumsum([numbers("left", "top"), numbers("width", "height")], axis=0)
    else:
        points = _points(element)
        seen = points[points[:, 2] > 0, :2]
        is_outside |= not len(seen)
        seen = seen if len(seen) else points[:, :2]
        corners = np.r_[seen.min(axis=0), seen.max(axis=0)]
    if element.tag in ("mask", "polygon") and not is_outside:
        width, height = size or np.ceil(corners.ravel()[2:].clip(1)).astype(int).tolist()
        if element.tag == "mask":
            mask = from_patch(_patch(fields), (width, height))
        else:
            mask = from_polygons([points[:, :2].ravel().tolist()], (width, height))
    attributes = {one.attrib["name"]: one.text or "" for one in element.iterfind("attribute")}
    attributes |= {"occluded": "true"} if fields.get("occluded") == "1" else {}
    box = np.r_[corners.ravel(), float(fields.get("rotation", 0))]
    label = attributes.pop(OWN_LABEL, "").removeprefix("'") or fields["label"]
    group = fields.get("group_id")
    return _Shape(frame, int(track_id), label, group, box, is_outside, attributes, element, mask)


def _points(element: Element) -> np.ndarray:
    """[K, 3] x, y, and 1 unless the point is a skeleton's and outside."""
    parts = element.findall("points") if element.tag == "skeleton" else [element]
    return np.array(
        [
            [*map(float, pair.split(",")), part is element or part.get("outside") != "1"]
            for part in parts
            for pair in part.attrib["points"].split(";")
        ]
    ).reshape(-1, 3)


def _patch(fields: dict[str, str]) -> Patch:
    left, top, width, height = (int(fields[name]) for name in ("left", "top", "width", "height"))
    check_image_size(left + width, top + height, where="the picture of a mask")
    runs = list(map(int, fields["rle"].split(",")))
    if sum(runs) != width * height or min(runs) < 0:
        raise ValueError(f"a mask's runs do not fill its {width} x {height} pixels")
    return Patch(np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width), left, top)


def _with_grouped_masks(shapes: list[_Shape]) -> list[_Shape]:
    """A mask that is in a group with exactly one box of its frame is that box's."""
    groups: dict[tuple[str | None, int], list[int]] = {}
    for row, shape in enumerate(shapes):
        if shape.group not in (None, "0"):
            groups.setdefault((shape.group, shape.frame), []).append(row)
    joined: dict[int, _Shape | None] = {}
    for pair in (rows for rows in groups.values() if len(rows) == 2):
        box, mask = sorted(pair, key=lambda row: bool(shapes[row].mask))
        if shapes[mask].mask and not shapes[box].mask:
            joined |= {box: dataclasses.replace(shapes[box], mask=shapes[mask].mask), mask: None}
    return [kept for row, shape in enumerate(shapes) if (kept := joined.get(row, shape))]


def _table(shapes: list[_Shape], root: Element) -> Table:
    cells = pd.DataFrame([shape.attributes for shape in shapes], dtype="string")
    columns = {name: from_column(from_csv_column(cells[name], False)) for name in cells}

    def number(name: str, usual: float) -> np.ndarray | float:
        column = columns.get(name, np.array(""))
        return np.nan_to_num(column, nan=usual) if column.dtype.kind in "if" else usual

    extras = {name: column for name, column in columns.items() if may_be_extra(name)}
    if any(shape.mask for shape in shapes):
        extras[MASK] = np.array([shape.mask for shape in shapes], object)
    if (points := _keypoints(shapes)) is not None:
        extras[KEYPOINTS] = points
    numbers = _class_numbers(root, [shape.label for shape in shapes])
    return Table(
        _shape_numbers(shapes),
        frames=[shape.frame + 1 for shape in shapes],
        ids=[shape.track_id for shape in shapes],
        scores=number("score", 1),
        scored=number("score", 1) != 0,
        visibility=number("visibility", np.nan),
        classes=[numbers[shape.label] for shape in shapes],
        class_names=listed_names({n: name for name, n in numbers.items() if name != str(n)}),
        extras=extras,
    )


def _shape_numbers(shapes: list[_Shape]) -> np.ndarray:
    """Single points if that is all there is, and oriented boxes if any box is turned."""
    boxes = np.array([shape.box for shape in shapes]).reshape(-1, 5)
    low, high = boxes[:, :2], boxes[:, 2:4]
    drawn = [shape.element for shape in shapes if shape.element is not None]
    if drawn and all(one.tag == "points" for one in drawn) and (low == high).all():
        return low
    if not boxes[:, 4].any():
        return boxes[:, :4]
    return np.c_[(low + high) / 2, high - low, np.radians(180 - (180 - boxes[:, 4]) % 360)]


def _keypoints(shapes: list[_Shape]) -> np.ndarray | None:
    """The skeletons' points. Shorter skeletons are padded with NaN."""
    skeletons = {
        row: _points(shape.element)
        for row, shape in enumerate(shapes)
        if shape.element is not None and shape.element.tag == "skeleton"
    }
    if not skeletons:
        return None
    points = np.full((len(shapes), max(map(len, skeletons.values())), 3), np.nan)
    for row, own in skeletons.items():
        points[row, : len(own)] = own
    return points


def _class_numbers(root: Element, used: list[str]) -> dict[str, int]:
    """As we stored them, or as the labels read if they are numbers, or else in the task's order."""
    labels = [one for one in root.iterfind("meta//labels/label") if not one.findtext("parent")]
    stored = {one.findtext("name") or "": one.findtext("number") for one in labels}
    names = list(dict.fromkeys([*stored, *used]))
    if all(map(stored.get, names)):
        return {name: int(stored[name] or 0) for name in names}
    if all(name.isdecimal() and int(name) <= MAX_CLASS for name in names):
        return {name: int(name) for name in names}
    return {name: number for number, name in enumerate(names)}
