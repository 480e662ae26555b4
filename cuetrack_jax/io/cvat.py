"""Tracks as "CVAT for video 1.1" XML, to be corrected by hand."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from cuetrack_jax.table import Table

_NO_CLASS = "object"
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def format_cvat(table: Table, least_frames: int = 0) -> str:
    """CVAT carries a box on until told that it is outside, but refuses a frame past the video.

    So tracks that last to the end of the table, and of the video's `least_frames`, are left open.
    """
    first = int(table.frames.min(initial=1))  # CVAT counts from 0
    last = max(first + least_frames - 1, int(table.frames.max(initial=0)))
    gaps = np.diff(np.unique(table.frames))
    step = np.median(gaps) if len(gaps) else 1  # CVAT fills the frames that a detector skipped
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    task = SubElement(SubElement(root, "meta"), "task")
    SubElement(task, "size").text = str(last - first + 1)
    SubElement(task, "mode").text = "interpolation"
    labels, names = SubElement(task, "labels"), set()
    table = table[np.lexsort((table.frames, table.ids))]
    starts = np.unique(table.ids, return_index=True)[1]
    for start, end in zip(starts, [*starts[1:], len(table)], strict=False):
        track = table[start:end]
        name = _NOT_IN_XML.sub("\ufffd", track.class_name(int(track.classes[-1])) or _NO_CLASS)
        names.add(name)
        element = SubElement(root, "track", id=str(track.ids[0]), label=name, source="auto")
        leaves = np.r_[np.diff(track.frames) > step, True] & (track.frames < last)
        for frame, box, is_leaving in zip(track.frames - first, track.boxes, leaves, strict=True):
            _add_box(element, frame, box, outside=False)
            if is_leaving:
                _add_box(element, frame + 1, box, outside=True)
    for name in sorted(names):
        SubElement(SubElement(labels, "label"), "name").text = name
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _add_box(track: Element, frame: int, box: np.ndarray, *, outside: bool) -> None:
    turn = {}
    if len(box) == 5:  # CVAT turns an upright box about its centre
        turn = {"rotation": f"{np.degrees(box[4]) % 360:.2f}"}
        box = np.r_[box[:2] - box[2:4] / 2, box[:2] + box[2:4] / 2]
    corners = {
        name: f"{value:.7g}" for name, value in zip(("xtl", "ytl", "xbr", "ybr"), box, strict=True)
    }
    flags = {"keyframe": "1", "outside": str(int(outside)), "occluded": "0", "z_order": "0"}
    SubElement(track, "box", {"frame": str(frame), **corners, **turn, **flags})
