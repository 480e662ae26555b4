"""One call of a batch on padded arrays, in which only a camera with a fault costs any Python.

Axes: S cameras, D rows, K numbers of a shape, E embedding size, T track slots.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.clocks import Clocks, tick
from cuetrack_jax.io.interrupts import check_process
from cuetrack_jax.io.live_frames import PaddedFrames
from cuetrack_jax.runtime.buffer_layout import NO_WARP, SUMMARY_SIZE, Inputs, Summary, split_outputs
from cuetrack_jax.runtime.devices import mesh_of
from cuetrack_jax.runtime.engine import Engine, Fault
from cuetrack_jax.runtime.programs import Program

_WAITS, _MISSHAPEN = -1, -2  # in place of a camera's count of rows


class PaddedResults(NamedTuple):
    """As `Result`, with a first axis of cameras. Padding has the ID -1."""

    ids: Any  # [S, D]
    boxes: Any  # [S, D, K]
    classes: Any  # [S, D]
    invalid: Any  # [S]
    began: Any  # [S, D] true where the row's ID was given out in this frame
    ended: Any  # [S, T] IDs among -1s
    errors: dict[int, InputError]  # why a camera's frame was refused


def track_padded(
    engine: Engine, given: PaddedFrames, sizes: Any, slots: Clocks, timestamps: Any, watched: tuple
) -> PaddedResults:
    """Tracks row s as stream s. `watched` is one stream and its `Watch`."""

    def refuse(camera: int, error: InputError) -> None:
        errors.setdefault(camera, InputError(f"camera {camera}: {error}"))
        allowed[camera] = False

    def attempt() -> tuple[tuple, list[Fault]]:
        found, summary, counts = call(engine, given, allowed, dts, sizes[:cameras])
        ran, faults = allowed & (counts >= 0), []
        if not np.count_nonzero(summary.faults | (ran != (counts != _WAITS))):
            return (found, summary, counts, ran), []
        for camera in np.flatnonzero(~ran & (counts != _WAITS)).tolist():
            try:  # one of these raises, unless the camera has been refused before
                given.check_camera(camera)
                tick(slots.clock(camera), None if timestamps is None else clocks[camera], 1)
            except InputError as error:
                refuse(camera, error)
        if errors and not ran.any():
            raise next(iter(errors.values()))
        if on_device:  # origins are kept on the host
            summary = summary._replace(far=0 * summary.far, faults=summary.faults - summary.far)
        # One invalid row is no reason to look at a frame.
        for camera in np.flatnonzero(ran & (summary.faults > (summary.invalid == 1))).tolist():
            rows = (jax.device_get(array)[camera, : counts[camera]] for array in given[:2])
            faults.append(Fault(camera, _summary_of(summary, camera), *rows))
        return (found, summary, counts, ran), faults

    (cameras, rows), on_device = given.scores.shape, isinstance(given.boxes, jax.Array)
    call = _call_on_device if on_device else _call_on_host
    clocks, dts, coarse = slots.ticks(cameras, timestamps)
    allowed = dts >= 0
    errors: dict[int, InputError] = {}
    found, summary, counts, ran = engine.track(attempt, refuse=refuse)
    if np.count_nonzero(ran):
        engine.store.commit()
    else:  # a program for one stream runs even if that stream waits
        found = found._replace(ended=found.ended.clip(-1, -1))
    np.copyto(slots.clocks[:cameras], clocks, where=ran)
    for camera, clock in coarse.items():
        if ran[camera]:
            slots.set_clock(camera, clock)
    if ran[camera := watched[0]]:
        watched[1].note(_summary_of(summary, camera), dts[camera])
    engine.adapt(0 if on_device else counts.max(), summary.alive.max(), rows * on_device)
    return found._replace(errors=errors) if errors else found


def _call_on_host(
    engine: Engine, given: PaddedFrames, allowed: np.ndarray, dts: np.ndarray, sizes: np.ndarray
) -> tuple[PaddedResults, Summary, np.ndarray]:
    """Tracks the `allowed` cameras. Gives the results, and each camera's summary and count."""
    cameras, counts = len(allowed), _counts(given, np)
    active = allowed & (counts >= 0)
    engine.reserve(int((counts * active).max()), given.embedding_size)
    store = engine.store
    inputs, origins = store.buffers.inputs, store.origins
    rows = min(given.scores.shape[1], store.capacity.detections)  # the others are padding
    inputs.length[cameras:], inputs.length[:cameras, 0] = 0, active
    inputs.counts[:cameras, 0], inputs.has_classes[:] = counts, given.classes is not None
    inputs.dts[:cameras, 0], inputs.frame_size[:cameras] = dts, sizes
    inputs.warps[:cameras, 0] = NO_WARP if given.warps is None else given.warps
    with np.errstate(over="ignore", invalid="ignore"):  # padding may hold anything
        inputs.boxes[:cameras, :rows] = given.boxes[:, :rows]
        inputs.scores[:cameras, :rows] = given.scores[:, :rows]
        if given.classes is not None:
            inputs.classes[:cameras, :rows] = given.classes[:, :rows]
        if inputs.embeddings.size:
            has_any = given.embedding_size
            inputs.embeddings[:cameras, :rows] = given.embeddings[:, :rows] if has_any else 0
    for camera in np.flatnonzero(active).tolist() if origins.in_use else ():
        warp = None if given.warps is None else given.warps[camera]
        boxes = given.boxes[camera, : counts[camera]]
        origins.write(store.buffers.streams[camera].inputs, camera, boxes, warp)
    engine.run()
    outputs = store.buffers.outputs[:cameras]
    summary = _summaries(outputs)
    found = _read(store.program, outputs, summary, given.scores.shape[1])
    if origins.in_use:
        found = found._replace(boxes=origins.restored(slice(cameras), found.boxes))
    return found, summary, counts


def _call_on_device(
    engine: Engine, given: PaddedFrames, allowed: np.ndarray, dts: np.ndarray, sizes: np.ndarray
) -> tuple[PaddedResults, Summary, np.ndarray]:
    """As `_call_on_host`. Only the summaries and counts leave the device."""
    check_process(engine.lock)
    engine.reserve(rows := given.scores.shape[1], given.embedding_size)
    store: Any = engine.store
    cameras = np.column_stack([allowed, dts, sizes]).astype(np.float32)
    with jax.transfer_guard_host_to_device("allow"):
        vectors, counts = _write_on_device(store.program, given, cameras)
    if vectors.sharding != store.sharding:
        everywhere = NamedSharding(mesh_of(store.program.place.devices), PartitionSpec())
        vectors, counts = jax.device_put((vectors, counts), (store.sharding, everywhere))
    outputs = store.call_on_device(engine.step, vectors)
    found, head = _read_on_device(store.program, outputs, counts, rows)
    head = jax.device_get(head)
    return found, _summaries(head), head[:, -1]


@functools.partial(jax.jit, static_argnums=0)
def _write_on_device(program: Program, given: PaddedFrames, cameras: Array) -> tuple[Array, Array]:
    """The input vectors and counts. `cameras` is [S, 4]: allowed, time step, width and height."""

    def padded(array: Array, *shape: int) -> Array:
        return jnp.pad(array, [(0, n - held) for n, held in zip(shape, array.shape, strict=True)])

    count, counts = len(cameras), _counts(given, jnp)
    warps = jnp.tile(NO_WARP, (count, 1, 1)) if given.warps is None else given.warps
    inputs = Inputs(
        length=((counts >= 0) & (cameras[:, 0] > 0))[:, None],
        counts=counts[:, None],
        dts=cameras[:, 1:2],
        warps=warps[:, None],
        frame_size=cameras[:, 2:],
        has_classes=jnp.full((count, 1), given.classes is not None),
        boxes=given.boxes,
        scores=given.scores,
        classes=jnp.zeros((count, 0)) if given.classes is None else given.classes,
        embeddings=jnp.zeros((count, 0, 0)) if given.embeddings is None else given.embeddings,
    )
    fields = [
        padded(field.astype(jnp.float32), count, *shape).reshape(count, -1)
        for field, (shape, _) in zip(inputs, program.inputs.leaves, strict=True)
    ]
    return padded(jnp.concatenate(fields, axis=1), program.streams, program.inputs.size), counts


@functools.partial(jax.jit, static_argnums=(0, 3))
def _read_on_device(
    program: Program, outputs: Array, counts: Array, rows: int
) -> tuple[PaddedResults, Array]:
    """The results, and in one array what the host needs: each summary, then the count."""
    outputs = outputs[: len(counts)]
    head = jnp.concatenate([outputs[:, :SUMMARY_SIZE], counts[:, None]], axis=1)
    return _read(program, outputs, _summaries(outputs), rows), head


def _read(program: Program, vectors: Any, summary: Summary, rows: int) -> PaddedResults:
    """Copies of the cameras' outputs, with `rows` rows. Works in NumPy and under `jit`."""
    xp, (slots, room, _, _) = np if isinstance(vectors, np.ndarray) else jnp, program.capacity

    def fitted(field: Any, fill: int) -> Any:
        if rows <= room:
            return field[:, :rows].copy()
        padding = xp.full((len(field), rows - room, *field.shape[2:]), fill, field.dtype)
        return xp.concatenate([field, padding], axis=1)

    ids, classes, boxes, ended = split_outputs(vectors, room, program.columns, slots)
    ids, boxes, classes = fitted(ids, -1), fitted(boxes, 0), fitted(classes, -1)
    began = ids >= summary.first_new_id[:, None]
    return PaddedResults(ids, boxes, classes, summary.invalid, began, ended.copy(), {})


def _counts(given: PaddedFrames, xp: Any) -> Any:
    """[S] rows in use, `_WAITS`, or `_MISSHAPEN` for a fault that no summary would show."""
    faulty = given.counts > given.scores.shape[1]
    if given.warps is not None:
        faulty |= ~xp.isfinite(given.warps).all(axis=(1, 2)) & (given.counts >= 0)
    return xp.where(faulty, _MISSHAPEN, xp.maximum(given.counts, _WAITS)).astype(np.int32)


def _summaries(outputs: Any) -> Summary:
    """The summary with an [S] array in each field."""
    return Summary(*outputs[:, :SUMMARY_SIZE].T.copy())


def _summary_of(summaries: Summary, camera: int) -> Summary:
    return Summary(*(field.item(camera) for field in summaries))
