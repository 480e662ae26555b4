"""Masks, key points and other data from a user's detector, as a table's extra columns."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from cuetrack_jax.core.precision import on_host
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.headings import may_be_extra
from cuetrack_jax.io.masks import (
    KEYPOINTS,
    MASK,
    Size,
    encode_mask,
    from_maps,
    mask_column,
    with_confidence,
)
from cuetrack_jax.table import HINDSIGHT_COLUMNS


def foreign_extras(result: Any, boxes: np.ndarray, size: Size) -> dict[str, np.ndarray]:
    """Of a `supervision.Detections` or an Ultralytics result, for a picture of this size."""
    result = result[0] if isinstance(result, list) else result
    if hasattr(result, "tracker_id"):
        names = {name for name in result.data if _is_free(name)} - {"class_name"}
        given = {name: values for name, values in result.data.items() if name in names}
        if result.mask is not None and result.mask.shape[1:] == size[::-1]:
            given[MASK] = result.mask
        return as_extras(given, len(boxes), size) if len(boxes) else {}
    extras = {}
    if getattr(result, "masks", None) is not None:
        maps = on_host(result.masks.data)
        sides = np.array(maps.shape[:0:-1])  # Its masks are those of the padded input.
        margins = (sides - (sides / size).min() * np.array(size)) / 2
        signed = (one.astype(np.float32) - 0.5 for one in maps)
        extras[MASK] = from_maps(signed, np.r_[margins, sides - margins], boxes, size)
    if getattr(result, "keypoints", None) is not None and len(boxes):
        extras[KEYPOINTS] = with_confidence(on_host(result.keypoints.data))
    return extras


def as_extras(given: Any, count: int, size: Size) -> dict[str, np.ndarray]:
    """From a mapping of columns. Masks of the picture's size are encoded, to save memory."""
    if not isinstance(given, Mapping):
        raise InputError("the detector's fourth result must be a dict of further columns")
    extras = {}
    for name, values in given.items():
        if not _is_free(name):
            raise InputError(f"the detector's further column cannot be called {name!r}")
        if not hasattr(values, "__len__") or len(values) != count:
            raise InputError(f"the detector's {name} must have a row for each of its {count} boxes")
        if any(cell is not None for cell in values):  # Or else later frames tell its type.
            extras[name] = _masks(values, size) if name == MASK else _column(values)
    return extras


def _is_free(name: object) -> bool:
    return isinstance(name, str) and may_be_extra(name) and name not in HINDSIGHT_COLUMNS


def _masks(values: Any, size: Size) -> np.ndarray:
    def encoded(mask: Any) -> Any:
        if mask is None or isinstance(mask, str):
            return mask
        if (pixels := on_host(mask)).shape != size[::-1]:
            raise InputError(
                f"the detector's mask has the shape {pixels.shape}, and the picture {size[::-1]}"
            )
        return encode_mask(pixels if pixels.dtype == bool else pixels > 0.5)

    return mask_column(map(encoded, values))


def _column(values: Any) -> np.ndarray:
    """A copy, since rows are held while the detector may use its arrays again."""
    try:
        column = np.array(on_host(values))
    except ValueError:  # rows of unequal length
        return np.fromiter(values, object)
    are_numbers = column.dtype == object and all(isinstance(x, Real | None) for x in column.flat)
    return column.astype(np.float64) if are_numbers else column
