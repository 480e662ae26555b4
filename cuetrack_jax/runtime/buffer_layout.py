"""How arrays lie in the flat vectors that a compiled program reads and writes.

Each argument of a call costs about a microsecond, so a stream's inputs, settings, state and outputs
are one vector each. Axes: F frames, R rows, K numbers of a shape, E embedding size, T track slots.
"""

import dataclasses
import functools
import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cuetrack_jax.core.detections import Detections
from cuetrack_jax.core.indexing import NONE, indices
from cuetrack_jax.runtime.capacity import Capacity

NO_WARP = np.eye(2, 3, dtype=np.float32)
_LARGE_LEAF = 4096  # numbers


@dataclasses.dataclass(frozen=True)
class Layout:
    """The shapes and dtypes of a pytree's leaves, which lie end to end in a vector."""

    structure: Any
    leaves: tuple[tuple[tuple[int, ...], np.dtype], ...]

    @staticmethod
    def of(tree: Any) -> "Layout":
        leaves, structure = jax.tree.flatten(tree)
        return Layout(structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves))

    @functools.cached_property
    def size(self) -> int:
        return sum(math.prod(shape) for shape, _ in self.leaves)

    def unpack(self, vectors: Any) -> Any:
        """The pytree, with the vectors' leading axes. NumPy's 32-bit leaves are views."""
        leaves, start = [], 0
        for shape, dtype in self.leaves:
            end = start + math.prod(shape)
            leaf = vectors[..., start:end].view(_widened(dtype)).astype(dtype, copy=False)
            leaves.append(leaf.reshape((*vectors.shape[:-1], *shape)))
            start = end
        return self.structure.unflatten(leaves)


def pack(tree: Any) -> Any:
    """The leaves' bits as one int32 vector. Outside `jit` it is NumPy's, so nothing compiles."""
    leaves = jax.tree.leaves(tree)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        return jnp.concatenate([leaf.ravel().view(np.int32) for leaf in leaves])
    return np.frombuffer(b"".join(leaf.tobytes() for leaf in leaves), np.int32)


def pack_settings(tracker: Any) -> tuple[Layout, np.ndarray]:
    """A tracker's layout and vector. Plain numbers become float32, so 2 and 2.5 compile alike."""

    def as_array(leaf: Any) -> Any:
        if isinstance(leaf, int | float | np.generic):
            return np.float32(leaf)
        is_key = jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        leaf = np.asarray(jax.device_get(jax.random.key_data(leaf) if is_key else leaf))
        return leaf.astype(f"{leaf.dtype.kind}4") if leaf.itemsize > 4 else leaf

    leaves, structure = jax.tree.flatten(tracker)
    arrays = list(map(as_array, leaves))
    bits = b"".join(np.asarray(one, _widened(one.dtype)).tobytes() for one in arrays)
    return Layout(structure, Layout.of(arrays).leaves), np.frombuffer(bits, np.int32)


def pack_in_pieces(*trees: Any) -> list[Array]:
    """As `pack` under `jit`, in float32 pieces. Large leaves stay apart, which spares a copy."""
    leaves = [_as_floats(leaf.ravel()) for leaf in jax.tree.leaves(trees) if leaf.size]
    pieces: list[Array] = []
    for is_large, run in itertools.groupby(leaves, lambda leaf: leaf.size >= _LARGE_LEAF):
        neighbours = list(run)
        pieces += neighbours if is_large else [jnp.concatenate(neighbours)]
    return pieces


def _as_floats(leaf: Array) -> Array:
    """Without the barrier, XLA folds a small constant integer's bits into the float 0."""
    return leaf if leaf.dtype == np.float32 else lax.optimization_barrier(leaf).view(np.float32)


@functools.cache
def _widened(dtype: np.dtype) -> type:
    return np.float32 if jnp.issubdtype(dtype, jnp.floating) else np.int32


class Inputs(NamedTuple):
    """All float32. Frames' rows lie end to end, without padding between them."""

    length: Any  # [1] frames in use
    counts: Any  # [F] rows in each frame
    dts: Any  # [F] seconds
    warps: Any  # [F, 2, 3]
    frame_size: Any  # [2] width and height, or 0
    has_classes: Any  # [1] 0 if `classes` is to be ignored
    boxes: Any  # [R, K]
    scores: Any  # [R]
    classes: Any  # [R]
    embeddings: Any  # [R, E]

    def camera(self, frame: Array | int) -> tuple[Array, Array, Array]:
        return self.dts[frame], self.warps[frame], self.frame_size

    def detections(self, frame: Array | int, start: Array | int, size: int) -> Detections:
        """The frame whose rows begin at `start`, padded to `size` by the rows that follow."""

        def window(column: Array) -> Array:
            return lax.dynamic_slice_in_dim(column, start, size)

        return Detections(
            boxes=window(self.boxes),
            scores=window(self.scores),
            classes=jnp.where(self.has_classes > 0, window(self.classes).astype(jnp.int32), NONE),
            embeddings=window(self.embeddings),
            valid=indices(size) < self.counts[frame].astype(jnp.int32),
            dropped=jnp.int32(0),
        )


class Summary(NamedTuple):
    """The counts that begin every output vector. A recording fills in only the first two."""

    dropped: Any = 0  # births that found no slot
    invalid: Any = 0  # rows with an empty, inverted or non-finite box or score
    odd_scores: Any = 0  # outside 0..1
    odd_classes: Any = 0  # too large for float32
    rows: Any = 0
    best_score: Any = 0  # in millionths
    above_low_score: Any = 0  # rows
    tracked: Any = 0  # rows with an ID
    alive: Any = 0  # tracks
    first_new_id: Any = 0
    next_id: Any = 0
    ended: Any = 0  # tracks
    far: Any = 0  # 1 if most rows are too far from the origin for float32, or not finite
    faults: Any = 0  # above 0 if `dropped`, `invalid`, `far` or an `odd_` count is


SUMMARY_SIZE = len(Summary._fields)


class Outputs(NamedTuple):
    """What follows the summary, for N rows or, when only predicting, for N slots."""

    ids: Any  # [N]
    classes: Any  # [N]
    boxes: Any  # [N, K] float32
    ended_ids: Any  # [T]; [0] for a recording


@functools.cache
def input_layout(capacity: Capacity, columns: int) -> Layout:
    frames, rows = capacity.frames, capacity.rows
    head = (1,), (frames,), (frames,), (frames, 2, 3), (2,), (1,)
    shapes = *head, (rows, columns), (rows,), (rows,), (rows, capacity.embedding)
    return Layout.of(Inputs(*(np.empty(shape, np.float32) for shape in shapes)))


def output_starts(rows: int, columns: int) -> list[int]:
    """Where each field of `Outputs` begins in an output vector."""
    return [SUMMARY_SIZE + before * rows for before in (0, 1, 2, 2 + columns)]


def split_outputs(vectors: Any, rows: int, columns: int, slots: int = 0) -> Outputs:
    """Views of output vectors, which may have leading axes."""
    ids, classes, boxes, ended = output_starts(rows, columns)
    return Outputs(
        vectors[..., ids:classes],
        vectors[..., classes:boxes],
        vectors[..., boxes:ended].view(np.float32).reshape((*vectors.shape[:-1], rows, columns)),
        vectors[..., ended : ended + slots],
    )
