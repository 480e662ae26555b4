"""Writing tracks as "CVAT for video 1.1" XML, to be corrected by hand."""

import logging
import re
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from cuetrack_jax.io.extras import to_cells, to_csv_cell
from cuetrack_jax.io.masks import MASK, Patch, Size, mask_size, masks_of, to_patch
from cuetrack_jax.io.oriented import upright
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)

NO_CLASS = "object"  # the label of rows without a class, in formats that need one
OWN_LABEL = "label in this frame"  # an attribute, since a track of CVAT's has only one label
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def format_cvat(table: Table, least_frames: int = 0, size: Size | None = None) -> str:
    """CVAT carries a box on until told that it is outside, but refuses a frame past the video.

    So tracks that last to the end of the table, and of the video's `least_frames`, are left open.
    CVAT cannot track masks, so each is a shape of one frame, in one group with its track.
    """
    first = int(table.frames.min(initial=1))  # CVAT counts from 0
    last = max(first + least_frames - 1, int(table.frames.max(initial=0))) - first
    table = _one_row_a_frame(table.replace(frames=table.frames - first))
    # Where only every Nth frame has rows, tracks go on through the others, which CVAT fills.
    step = max(int(np.gcd.reduce(np.diff(np.unique(table.frames)))), 1)
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    # Datumaro needs a size, so where none is known it is as far as the boxes reach.
    width, height = np.ceil(upright(table).boxes[:, 2:].max(axis=0, initial=1)).astype(int).tolist()
    size, masks = size or mask_size(table) or (width, height), masks_of(table)
    _add_meta(root, table, last, step, size)
    starts = np.unique(table.ids, return_index=True)[1]
    for group, (start, end) in enumerate(zip(starts, [*starts[1:], len(table)], strict=False), 1):
        track = table[start:end]
        shared = {"label": _label(track, track.classes[-1]), "source": "auto"}
        shared |= {} if masks is None else {"group_id": str(group)}
        element = SubElement(root, "track", {"id": str(track.ids[0]), **shared})
        leaves = np.r_[np.diff(track.frames) > step, True] & (track.frames < last)
        notes = _attributes(track, without=None if masks is None else MASK)
        for frame, box, own, is_leaving in zip(
            track.frames, track.boxes, notes, leaves, strict=True
        ):
            _add_box(element, frame, box, own, leaves=is_leaving)
    if masks is not None:
        _add_masks(root, table, size)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _one_row_a_frame(table: Table) -> Table:
    """By ID and frame. Ground truth's ignored regions have no ID, or share one."""
    rows = np.unique(np.c_[table.ids, table.frames], axis=0, return_index=True)[1]
    rows = rows[table.ids[rows] >= 0]
    if left_out := len(table) - len(rows):
        logger.warning("CVAT's XML holds only tracks, so %d other rows are left out", left_out)
    return table[rows]


def _add_meta(root: Element, table: Table, last: int, step: int, size: Size) -> None:
    """CVAT reads none of this. A label's `number` is ours, and restores the class's number."""
    start = int(table.frames.min(initial=last)) % step
    task = SubElement(SubElement(root, "meta"), "task")
    _add_texts(task, size=(last - start) // step + 1, mode="interpolation")
    _add_texts(task, start_frame=start, stop_frame=last, frame_filter=f"step={step}" * (step > 1))
    labels = SubElement(task, "labels")
    for number in np.unique(table.classes).tolist():
        _add_texts(SubElement(labels, "label"), name=_label(table, number), number=number)
    _add_texts(SubElement(task, "original_size"), width=size[0], height=size[1])


def _add_masks(root: Element, table: Table, size: Size) -> None:
    """Under <image>, where both CVAT and Datumaro read them. Groups count the tracks from 1."""
    groups = np.unique(table.ids, return_inverse=True)[1] + 1
    images: dict[int, Element] = {}
    for row in np.argsort(table.frames, kind="stable"):
        if patch := to_patch(table.extras[MASK][row]):
            if (frame := table.frames[row]) not in images:
                fields = {"name": f"frame_{frame:06d}.png", "width": size[0], "height": size[1]}
                named = {name: str(one) for name, one in fields.items()}
                images[frame] = SubElement(root, "image", {"id": str(frame), **named})
            owner = {"label": _label(table, table.classes[row]), "group_id": str(groups[row])}
            flags = {"occluded": "0", "z_order": "0"}
            SubElement(images[frame], "mask", owner | _mask_fields(patch) | flags)


def _add_texts(parent: Element, **texts: object) -> None:
    for tag, text in texts.items():
        SubElement(parent, tag).text = str(text)


def _label(table: Table, number: int) -> str:
    return _NOT_IN_XML.sub("\ufffd", table.class_name(int(number)) or NO_CLASS)


def _attributes(track: Table, without: str | None) -> list[dict[str, Any]]:
    """What else each row says. CVAT passes over the attributes that a task does not declare."""
    columns = {name: to_cells(values) for name, values in track.extras.items() if name != without}
    scores = np.where(track.scored, track.scores, 0).astype(np.float32)
    if (scores != 1).any():
        columns["score"] = to_cells(scores)
    columns["visibility"] = to_cells(track.visibility)
    final = track.classes[-1]
    columns[OWN_LABEL] = [None if own == final else _label(track, own) for own in track.classes]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _add_box(
    track: Element, frame: int, box: np.ndarray, attributes: dict, *, leaves: bool
) -> None:
    flags = {"keyframe": "1", "outside": "0", "occluded": "0", "z_order": "0"}
    if isinstance(attributes.get("occluded"), bool):
        flags["occluded"] = str(int(attributes["occluded"]))
    shape = SubElement(track, "box", {"frame": str(frame), **_box_fields(box), **flags})
    for name, cell in attributes.items():
        if cell is not None:
            name, text = (_NOT_IN_XML.sub("\ufffd", str(one)) for one in (name, to_csv_cell(cell)))
            SubElement(shape, "attribute", name=name).text = text
    if leaves:
        SubElement(track, "box", shape.attrib | {"frame": str(frame + 1), "outside": "1"})


def _box_fields(box: np.ndarray) -> dict[str, str]:
    turn = {}
    if len(box) == 5:  # CVAT turns an upright box about its centre
        turn = {"rotation": f"{np.degrees(box[4]) % 360:.7g}"}
        box = np.r_[box[:2] - box[2:4] / 2, box[:2] + box[2:4] / 2]
    corners = zip(("xtl", "ytl", "xbr", "ybr"), box, strict=True)
    return {name: f"{value:.7g}" for name, value in corners} | turn


def _mask_fields(patch: Patch) -> dict[str, str]:
    """Runs along the rows of the patch, starting with the background."""
    edges = np.flatnonzero(np.diff(patch.pixels.ravel(), prepend=False))
    runs = np.diff(edges, prepend=0, append=patch.pixels.size)
    height, width = patch.pixels.shape
    place = {"left": patch.left, "top": patch.top, "width": width, "height": height}
    return {"rle": ", ".join(map(str, runs)), **{name: str(one) for name, one in place.items()}}
