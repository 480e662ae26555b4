"""Masks and key points, as a table's extra columns hold them.

A mask is text: COCO's run-length encoding as JSON, `{"size": [height, width], "counts": "..."}`.
That takes a few hundred bytes, and fits every format with headings. A row without one has None or
"". Key points are [N, K, 3] of x, y and a confidence, with NaN in a row that has none.
"""

import importlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.pictures import check_image_size
from cuetrack_jax.table import Table

MASK, KEYPOINTS = "mask", "keypoints"  # the columns' names
VISIBLE = 0.5  # the confidence from which a key point counts as seen

Size = tuple[int, int]  # width, height


class Patch(NamedTuple):
    """The part of a mask that is not empty."""

    pixels: np.ndarray  # [h, w] truth values
    left: int = 0
    top: int = 0

    def within(self, size: Size) -> "Patch":
        """Cut to a picture of this size."""
        left, top = max(self.left, 0), max(self.top, 0)
        pixels = self.pixels[top - self.top :, left - self.left :]
        return Patch(pixels[: max(size[1] - top, 0), : max(size[0] - left, 0)], left, top)


def encode_mask(pixels: np.ndarray) -> str:
    """[H, W] truth values for the whole picture, as a cell of the `mask` column.

    >>> decode_mask(encode_mask(np.eye(2, 3))).astype(int).tolist()
    [[1, 0, 0], [0, 1, 0]]
    """
    pixels = np.asarray(pixels, bool)
    return from_patch(_trimmed(pixels), (pixels.shape[1], pixels.shape[0]))


def decode_mask(cell: Any) -> np.ndarray | None:
    """[H, W] truth values for the whole picture, or None for a row without a mask."""
    if (rle := to_rle(cell)) is None:
        return None
    try:
        return coco_masks().decode(rle).view(bool)
    except ValueError as error:
        raise InputError(f"the mask {str(cell)[:40]!r} does not fit its size") from error


def from_patch(patch: Patch, size: Size) -> str:
    """The runs are found in the patch alone, so the picture's size costs no time."""
    (pixels, left, top), (width, height) = patch.within(size), size
    columns, rows = np.nonzero(np.diff(pixels.T, axis=1, prepend=False, append=False))
    edges, repeats = np.unique((left + columns) * height + top + rows, return_counts=True)
    # A run that ends with its column and goes on in the next is one run.
    edges = edges[(repeats == 1) & (edges < width * height)]
    runs = np.diff(edges, prepend=0, append=width * height).tolist()
    return _text(coco_masks().frPyObjects({"size": [height, width], "counts": runs}, height, width))


def to_patch(cell: Any) -> Patch | None:
    """None for a row without a mask, or with an empty one."""
    if (pixels := decode_mask(cell)) is None:
        return None
    left, top, width, height = map(int, coco_masks().toBbox(to_rle(cell)))
    return Patch(pixels[top : top + height, left : left + width], left, top) if width else None


def from_maps(
    maps: Iterable[np.ndarray], picture: np.ndarray, boxes: np.ndarray, size: Size
) -> np.ndarray:
    """A column of masks from a network's [h, w] maps, which are above 0 on their objects.

    `picture` is the x1, y1, x2, y2 of the picture on a map. Only the part of each map that lies in
    its one of the [N, 4] `boxes` is scaled up.
    """
    import cv2  # only where it is used: it needs libGL, which servers lack

    scale, cells = (picture[2:] - picture[:2]) / size, []
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for own, box in zip(maps, boxes.round().clip(0, np.tile(size, 2)).astype(int), strict=True):
        corner, sides = box[:2], (box[2:] - box[:2]).clip(1).tolist()
        to_map = np.c_[np.diag(scale), picture[:2] + (corner + 0.5) * scale - 0.5]
        part = cv2.warpAffine(own, to_map, sides, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        cells.append(from_patch(Patch(part > 0, *corner), size))
    return mask_column(cells)


def moved_extras(
    extras: Mapping[str, np.ndarray], left: int, top: int, size: Size
) -> dict[str, np.ndarray]:
    """With the masks and key points of a window with this corner placed in the whole picture."""

    def moved(cell: Any) -> str | None:
        patch = to_patch(cell)
        return patch and from_patch(Patch(patch.pixels, patch.left + left, patch.top + top), size)

    extras = dict(extras)
    if any(map(is_mask, extras.get(MASK, ()))):
        extras[MASK] = mask_column(map(moved, extras[MASK]))
    if _are_keypoints(points := extras.get(KEYPOINTS, np.empty(0))):
        extras[KEYPOINTS] = points + np.array([left, top, 0], np.float32)[: points.shape[2]]
    return extras


def united(cells: Iterable[Any]) -> str:
    """One mask of several of one size."""
    return _text(coco_masks().merge(list(filter(None, map(to_rle, cells)))))


def from_polygons(polygons: Iterable[Sequence[float]], size: Size) -> str | None:
    """Each polygon is x, y, x, y, ... in pixels. Those without three corners are passed over."""
    check_image_size(*size, where="the picture of a mask")
    reach = 2 * max(size)  # pycocotools walks along each edge, however long
    usable = [np.clip(np.nan_to_num(one), -reach, reach).tolist() for one in polygons]
    if not (usable := [one for one in usable if len(one) >= 6]):
        return None
    return _text(coco_masks().merge(coco_masks().frPyObjects(usable, size[1], size[0])))


def from_segmentation(segmentation: Any, size: Size | None) -> str | None:
    """From any of COCO's three forms. Polygons need the picture's size."""
    if isinstance(segmentation, dict):
        if isinstance(segmentation["counts"], list):
            segmentation = coco_masks().frPyObjects(segmentation, *segmentation["size"])
        return _text(segmentation)
    if not (isinstance(segmentation, list) and segmentation and size):
        return None
    return from_polygons(segmentation if np.ndim(segmentation[0]) else [segmentation], size)


def to_rle(cell: Any) -> dict[str, Any] | None:
    """As pycocotools takes it. None for a row without a mask."""
    if not is_mask(cell):
        return None
    try:
        rle = json.loads(cell)
        (height, width), counts = map(int, rle["size"]), rle["counts"]
        if min(height, width) < 1 or not counts.isascii():
            raise ValueError
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"the mask {cell[:40]!r} is not COCO's run-length encoding") from error
    check_image_size(width, height, where="a mask")
    return {"size": [height, width], "counts": counts}


def is_mask(cell: Any) -> bool:
    return isinstance(cell, str) and cell.startswith("{") and '"counts"' in cell


def mask_column(cells: Iterable[str | None]) -> np.ndarray:
    return np.fromiter(cells, object)


def masks_of(table: Table) -> np.ndarray | None:
    """The column, unless no row has a mask or its name is used for something else."""
    column = table.extras.get(MASK)
    return column if column is not None and any(map(is_mask, column)) else None


def mask_size(table: Table) -> Size | None:
    """The picture's, as the first mask tells it."""
    rles = map(to_rle, table.extras.get(MASK, ()))
    return next((tuple(rle["size"][::-1]) for rle in rles if rle), None)


def keypoints_of(table: Table) -> np.ndarray | None:
    """[N, K, 3], unless the table has none or their name is used for something else."""
    points = table.extras.get(KEYPOINTS, np.empty(0))
    return with_confidence(points) if _are_keypoints(points) else None


def with_confidence(points: np.ndarray) -> np.ndarray:
    """[N, K, 2 or 3] as [N, K, 3]. Without a confidence, a point at 0, 0 is one not seen."""
    if points.shape[2] == 3:
        return points
    return np.dstack([points, (points != 0).any(axis=2) & ~np.isnan(points[..., 0])])


def _are_keypoints(points: np.ndarray) -> bool:
    return points.ndim == 3 and points.shape[2] in (2, 3) and points.dtype.kind in "iuf"


def _trimmed(pixels: np.ndarray) -> Patch:
    rows, columns = (np.flatnonzero(pixels.any(axis=axis)) for axis in (1, 0))
    if not len(rows):
        return Patch(pixels[:0, :0])
    return Patch(pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], columns[0], rows[0])


def _text(rle: dict[str, Any]) -> str:
    counts = rle["counts"]
    counts = counts.decode() if isinstance(counts, bytes) else counts
    return json.dumps({"size": list(map(int, rle["size"])), "counts": counts})


def coco_masks() -> Any:
    """pycocotools' functions for masks, imported on first use: the core alone does without."""
    return importlib.import_module("pycocotools.mask")
