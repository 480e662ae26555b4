"""One call of a batch on padded arrays. Only a camera with a fault costs any Python."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from cuetrack_jax.core.precision import on_host
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.class_names import ClassNames
from cuetrack_jax.runtime import arrays, frames, results
from cuetrack_jax.runtime.arrays import PaddedFrames, PaddedResults
from cuetrack_jax.runtime.engine import Engine
from cuetrack_jax.runtime.frames import Frame
from cuetrack_jax.runtime.roster import Roster
from cuetrack_jax.runtime.stores import DeviceStore
from cuetrack_jax.runtime.watch import Watch
from cuetrack_jax.runtime.wire import Summary

_MISSHAPEN = -2  # as a count; see `arrays.write_on_device`


def as_padded_frames(given: PaddedFrames, on_device: bool) -> PaddedFrames:
    padded = PaddedFrames(
        *(
            array
            if array is None or (on_device and isinstance(array, jax.Array))
            else on_host(array)
            for array in given
        )
    )
    kind = None if padded.counts is None else padded.counts.dtype.kind
    is_broken = kind == "f" and not on_device and (padded.counts != np.floor(padded.counts)).any()
    if kind in (None, "b") or is_broken:
        raise InputError("counts must be the number of rows in use for each camera")
    return padded._replace(counts=padded.counts.astype(np.int32)) if kind == "u" else padded


def track_padded(
    engine: Engine,
    roster: Roster,
    shape: Shape,
    given: PaddedFrames,
    timestamps: Any,
    watches: Mapping[Any, Watch],
) -> PaddedResults:
    """Row s is lane s."""
    cameras = len(given.scores)
    clocks, dts = roster.ticks(cameras, timestamps)
    attempt = _on_device if isinstance(given.boxes, jax.Array) else _on_host
    allowed = dts >= 0
    errors: dict[int, InputError] = {}
    while True:  # some faults show only in the outputs, and then the rest run again
        found, summary, counts = attempt(engine, given, allowed, dts, roster.frame_sizes[:cameras])
        ran = allowed & (counts >= 0)
        if not np.count_nonzero(summary.faults | (ran != (counts != -1))):
            break
        is_odd = (summary.odd_scores > 0) | (summary.odd_classes > 0) | (summary.invalid > 1)
        suspect = (counts != -1) & (~ran | is_odd)
        for camera in np.flatnonzero(suspect).tolist():
            try:
                own = Summary(*(column[camera] for column in summary))
                _check_camera(given, camera, shape, own)
                frames.tick(roster.clock(camera), None if allowed[camera] else clocks[camera], 1)
            except InputError as error:
                errors.setdefault(camera, InputError(f"camera {camera}: {error}"))
                allowed[camera] = False
        if errors and not (ran & allowed).any():
            raise next(iter(errors.values()))
        if summary.dropped.any():
            engine.add_slots(int(summary.dropped.max()))
        elif allowed[ran].all():
            break
    if ran.any():
        engine.store.commit()
    else:  # a program for one stream runs even if it waits
        found = found._replace(ended=found.ended.clip(-1, -1))
    np.copyto(roster.clocks[:cameras], clocks, where=ran)
    camera = roster.take_turn(cameras)  # watching all would cost Python for each
    if ran[camera]:
        watches[camera].note(Summary(*(int(column[camera]) for column in summary)), dts[camera])
    engine.anticipate(0 if attempt is _on_device else counts.max(), summary.alive.max())
    return found._replace(errors=errors) if errors else found


def _on_host(
    engine: Engine, given: PaddedFrames, allowed: np.ndarray, dts: np.ndarray, sizes: np.ndarray
) -> tuple[PaddedResults, Summary, np.ndarray]:
    cameras, rows = given.scores.shape
    counts = np.where(arrays.is_misshapen(given, np), _MISSHAPEN, np.maximum(given.counts, -1))
    counts = counts.astype(np.int64, copy=False)
    engine.reserve(int(counts.max()), _embedding_size(given))
    active, origins = allowed & (counts >= 0), engine.origins
    port = engine.store.port
    arrays.write_on_host(port.inputs, given, active)
    port.inputs.dts[:cameras, 0], port.inputs.frame_size[:cameras] = dts, sizes
    for camera in np.flatnonzero(active).tolist() if origins.in_use else ():
        warp = None if given.warps is None else given.warps[camera]
        origins.write(port.inputs_of(camera), camera, given.boxes[camera, : counts[camera]], warp)
    outputs = engine.attempt()[:cameras]
    summary = arrays.summaries(outputs)
    far = [(camera, slice(counts[camera])) for camera in summary.far.nonzero()[0].tolist()]
    if sum(engine.recentre(used[0], given.boxes[used], given.scores[used]) for used in far):
        return _on_host(engine, given, allowed, dts, sizes)
    found = arrays.read(engine.program, outputs, summary, rows)
    if origins.in_use:
        found = found._replace(boxes=origins.restored(slice(cameras), found.boxes))
    return found, summary, counts


def _on_device(
    engine: Engine, given: PaddedFrames, allowed: np.ndarray, dts: np.ndarray, sizes: np.ndarray
) -> tuple[PaddedResults, Summary, np.ndarray]:
    rows = given.scores.shape[1]
    engine.reserve(rows, _embedding_size(given))
    cameras = np.column_stack([allowed, dts, sizes]).astype(np.float32)
    with jax.transfer_guard_host_to_device("allow"):
        vectors, counts = arrays.write_on_device(engine.program, given, cameras)
    store = engine.store
    assert isinstance(store, DeviceStore)
    if vectors.sharding != store.sharding:
        everywhere = NamedSharding(engine.program.mesh, PartitionSpec())
        vectors, counts = jax.device_put((vectors, counts), (store.sharding, everywhere))
    outputs = store.call_on_device(engine.compiled(), vectors)
    found, head = arrays.read_on_device(engine.program, outputs, counts, rows)
    head = jax.device_get(head)
    return found, arrays.summaries(head), head[:, -1]


def _embedding_size(given: PaddedFrames) -> int:
    return 0 if given.embeddings is None else given.embeddings.shape[2]


def _check_camera(given: PaddedFrames, camera: int, shape: Shape, summary: Summary) -> None:
    """Raises what `LiveTracker` would for this camera's frame."""
    boxes, scores, count, classes, _, warp = (
        None if array is None else jax.device_get(array)[camera] for array in given
    )
    assert boxes is not None and scores is not None and count is not None
    if count > len(scores):
        raise InputError(f"its count is {count}, but the arrays have {len(scores)} rows")
    used = slice(int(count))
    frame = Frame(boxes[used], scores[used], None if classes is None else classes[used], warp=warp)
    frames.as_arrays(frame, shape.columns, ClassNames())
    results.check_form(summary, shape, frame.boxes, frame.scores)
