"""One frame's detections, padded to a fixed number of rows."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from cuetrack_jax.core.barriers import barrier
from cuetrack_jax.core.indexing import NONE
from cuetrack_jax.core.precision import on_host
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.shapes.boxes import BOXES
from cuetrack_jax.core.shapes.boxes3d import Boxes3D
from cuetrack_jax.core.shapes.oriented import OrientedBoxes
from cuetrack_jax.errors import InputError

_BY_WIDTH = (BOXES, OrientedBoxes(), Boxes3D())


class Detections(NamedTuple):
    """D rows with embeddings of E numbers, where E may be 0. Padding may hold anything.

    >>> Detections.pad([[10, 20, 50, 120]], [0.9], capacity=3).valid.tolist()
    [True, False, False]
    """

    boxes: Float[Array, "D K"]  # x1, y1, x2, y2, or the numbers of another shape
    scores: Float[Array, " D"]
    classes: Int[Array, " D"]
    embeddings: Float[Array, "D E"]  # a row of zeros means none
    valid: Bool[Array, " D"]  # false for padding
    dropped: Int[Array, ""]  # detections that did not fit

    @staticmethod
    def pad(
        boxes: Any,
        scores: Any,
        capacity: int = 64,
        classes: Any = None,
        embeddings: Any = None,
        shape: Shape | None = None,
    ) -> "Detections":
        """Pads N rows to `capacity`, inside or outside `jit`.

        Row i stays row i. If N is above the capacity, the strongest rows are kept in their order
        and the rest are counted in `dropped`. Rows may have any width. An empty list is taken
        for boxes unless `shape`, the tracker's, says otherwise.
        """
        # NumPy spares callers outside `jit` a compilation for every new N.
        given = jax.tree.leaves((boxes, scores, classes, embeddings))
        xp: Any = jnp if any(isinstance(leaf, jax.core.Tracer) for leaf in given) else np
        if xp is np:
            parts = boxes, scores, classes, embeddings
            boxes, scores, classes, embeddings = (p if p is None else on_host(p) for p in parts)
        boxes, scores = xp.asarray(boxes, np.float32), xp.asarray(scores, np.float32)
        count = scores.size
        width = shape.columns if shape else boxes.shape[1] if boxes.ndim == 2 else BOXES.columns
        shape = shape or next((one for one in _BY_WIDTH if one.columns == width), None)
        columns = [
            boxes if boxes.size else boxes.reshape(0, width),
            scores,
            xp.full(count, NONE, np.int32) if classes is None else xp.asarray(classes, np.int32),
            xp.asarray(xp.zeros((count, 0)) if embeddings is None else embeddings, np.float32),
            xp.ones(count, bool),
        ]
        _check_sizes(width, *(column.shape for column in columns[:4]))
        if count > capacity:
            proper = shape.split(boxes).is_proper if shape else xp.isfinite(boxes).all(axis=1)
            weakness = xp.where(proper & xp.isfinite(scores), -scores, np.inf)
            kept = xp.sort(xp.argsort(weakness, stable=True)[:capacity])
            columns = [column[kept] for column in columns]
        after = max(capacity - count, 0)
        padded = [xp.pad(column, [(0, after), (0, 0)][: column.ndim]) for column in columns]
        return Detections(*map(jnp.asarray, [*padded, np.int32(max(count - capacity, 0))]))

    def usable(self, shape: Shape) -> Bool[Array, " D"]:
        """The valid rows with a proper shape and a finite score."""
        if self.boxes.shape[-1] != shape.columns:
            raise InputError(
                f"rows have {self.boxes.shape[-1]} numbers, and {shape.name} have {shape.columns}; "
                "if the frame is an empty list, pad it with shape=tracker.shape"
            )
        return barrier(self.valid & shape.split(self.boxes).is_proper & jnp.isfinite(self.scores))


def _check_sizes(columns: int, *sizes: tuple[int, ...]) -> None:
    boxes, scores, classes, embeddings = sizes
    if len(scores) != 1 or boxes != (*scores, columns) or not classes == scores == embeddings[:-1]:
        raise InputError(
            f"expected boxes [N, {columns}], scores [N], classes [N] and embeddings [N, E]; "
            f"got {boxes}, {scores}, {classes} and {embeddings}"
        )
