"""Upright boxes, the default shape."""

import dataclasses
from typing import ClassVar

from jax import Array

from cuetrack_jax.core import overlap
from cuetrack_jax.core.corners import Corners


@dataclasses.dataclass(frozen=True)
class Boxes:
    """Rows are x1, y1, x2, y2. The filter follows the centre, the width and the height."""

    name: ClassVar[str] = "boxes"
    columns = 4
    components = 4

    def split(self, rows: Array) -> Corners:
        return Corners(*(rows[..., column] for column in range(4)))

    def geometry(self, mean: Array) -> Corners:
        x, y, width, height = mean
        return Corners(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    def overlap(self, a: Corners, b: Corners) -> Array:
        return overlap.iou(a, b)


BOXES = Boxes()
