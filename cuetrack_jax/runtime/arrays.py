"""Many cameras' frames as padded arrays, into an engine and out. Axes: S cameras, D rows."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cuetrack_jax.errors import InputError
from cuetrack_jax.limits import check_detection_count
from cuetrack_jax.runtime.programs import Program
from cuetrack_jax.runtime.wire import STILL, SUMMARY_SIZE, Inputs, Summary, split_planes


class PaddedFrames(NamedTuple):
    boxes: Any  # [S, D, K]
    scores: Any  # [S, D]
    counts: Any  # [S] rows in use; -1 for a camera with no frame
    classes: Any  # [S, D], or None
    embeddings: Any  # [S, D, E], or None
    warps: Any  # [S, 2, 3], or None


class PaddedResults(NamedTuple):
    """As `Result`, with a first axis of cameras. Padding has the ID -1."""

    ids: Any  # [S, D]
    boxes: Any  # [S, D, K]
    classes: Any  # [S, D]
    invalid: Any  # [S]
    began: Any  # [S, D] true where the row's ID was given out in this frame
    ended: Any  # [S, T] IDs among -1s
    errors: dict[int, InputError]  # why a camera's frame was refused


def check_sizes(frames: PaddedFrames, columns: int, max_streams: int) -> None:
    if frames.scores.ndim != 2 or not 0 < len(frames.scores) <= max_streams:
        raise InputError(
            f"expected scores [S, D] for 1 to {max_streams} cameras; got {frames.scores.shape}"
        )
    cameras, rows = frames.scores.shape
    check_detection_count(rows, "each padded frame")
    size = () if frames.embeddings is None else frames.embeddings.shape[-1:]
    grid = cameras, rows
    expected = (*grid, columns), grid, (cameras,), grid, (*grid, *size), (cameras, 2, 3)
    for name, array, shape in zip(frames._fields, frames, expected, strict=True):
        if array is not None and (array.shape != shape or array.dtype.kind in "OSU"):
            raise InputError(f"expected {name} {list(shape)}; got {array.dtype} {array.shape}")


def is_misshapen(frames: PaddedFrames, xp: Any) -> Any:
    """[S] for the faults that a program's summary would not show."""
    rows = frames.scores.shape[1]
    faulty = frames.counts > rows
    if frames.warps is not None:
        faulty |= ~xp.isfinite(frames.warps).all(axis=(1, 2))
    return faulty & (frames.counts >= 0)


def write_on_host(inputs: Inputs, frames: PaddedFrames, active: np.ndarray) -> None:
    """All but the time steps and frame sizes. Rows past the capacity must be padding."""
    cameras, rows = len(active), min(frames.scores.shape[1], inputs.scores.shape[1])
    inputs.length[cameras:], inputs.length[:cameras, 0] = 0, active
    inputs.counts[:cameras, 0], inputs.classed[:] = frames.counts, frames.classes is not None
    inputs.warps[:cameras, 0] = STILL if frames.warps is None else frames.warps
    with np.errstate(over="ignore", invalid="ignore"):  # padding may hold anything
        inputs.boxes[:cameras, :rows] = frames.boxes[:, :rows]
        inputs.scores[:cameras, :rows] = frames.scores[:, :rows]
        if frames.classes is not None:
            inputs.classes[:cameras, :rows] = frames.classes[:, :rows]
        if inputs.embeddings.size:
            given = frames.embeddings is not None and frames.embeddings.size
            inputs.embeddings[:cameras, :rows] = frames.embeddings[:, :rows] if given else 0


@functools.partial(jax.jit, static_argnums=0)
def write_on_device(program: Program, frames: PaddedFrames, cameras: Array) -> tuple[Array, Array]:
    """The input vectors, and each camera's count: -1 if it waits, -2 if its frame is misshapen.

    `cameras` is [S, 4]: whether each may run, its time step and its frame size.
    """
    count = len(frames.scores)
    counts = jnp.where(is_misshapen(frames, jnp), -2, frames.counts.clip(-1)).astype(jnp.int32)
    warps = jnp.tile(jnp.eye(2, 3), (count, 1, 1)) if frames.warps is None else frames.warps
    inputs = Inputs(
        length=((counts >= 0) & (cameras[:, 0] > 0))[:, None],
        counts=counts[:, None],
        dts=cameras[:, 1:2],
        warps=warps[:, None],
        frame_size=cameras[:, 2:],
        classed=jnp.full((count, 1), frames.classes is not None),
        boxes=frames.boxes,
        scores=frames.scores,
        classes=jnp.zeros((count, 0)) if frames.classes is None else frames.classes,
        embeddings=jnp.zeros((count, 0, 0)) if frames.embeddings is None else frames.embeddings,
    )
    planes = [
        _padded(plane.astype(jnp.float32), (count, *shape)).reshape(count, -1)
        for plane, (shape, _) in zip(inputs, program.input_layout.leaves, strict=True)
    ]
    return _padded(
        jnp.concatenate(planes, axis=1), (program.streams, program.input_layout.size)
    ), counts


def read(program: Program, outputs: Any, summary: Summary, rows: int) -> PaddedResults:
    """Copies of the cameras' outputs. Works on NumPy's arrays and under `jit`."""
    xp = np if isinstance(outputs, np.ndarray) else jnp
    capacity = program.capacity
    planes = split_planes(outputs, capacity.detections, program.columns, capacity.tracks)

    def fitted(plane: Any, fill: int) -> Any:
        if rows <= capacity.detections:
            return plane[:, :rows].copy()
        size = len(plane), rows - capacity.detections, *plane.shape[2:]
        return xp.concatenate([plane, xp.full(size, fill, plane.dtype)], axis=1)

    ids = fitted(planes.ids, -1)
    return PaddedResults(
        ids=ids,
        boxes=fitted(planes.boxes, 0),
        classes=fitted(planes.classes, -1),
        invalid=summary.invalid,
        began=ids >= summary.first_new_id[:, None],
        ended=planes.ended_ids.copy(),
        errors={},
    )


@functools.partial(jax.jit, static_argnums=(0, 3))
def read_on_device(
    program: Program, outputs: Array, counts: Array, rows: int
) -> tuple[PaddedResults, Array]:
    """The results, and all that the host needs: each camera's summary and then its count."""
    outputs = outputs[: len(counts)]
    head = jnp.concatenate([outputs[:, :SUMMARY_SIZE], counts[:, None]], axis=1)
    return read(program, outputs, summaries(outputs), rows), head


def summaries(outputs: Any) -> Summary:
    """With an [S] array for each count."""
    return Summary(*outputs[:, :SUMMARY_SIZE].T.copy())


def _padded(array: Array, shape: tuple[int, ...]) -> Array:
    return jnp.pad(array, [(0, room - held) for room, held in zip(shape, array.shape, strict=True)])
