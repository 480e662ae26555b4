"""A sink that holds a recording's frames back until their tracks can be refined."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.pipeline.observed import ObservedRecording, refine_observed
from cuetrack_jax.pipeline.sinks import WriteFrame
from cuetrack_jax.pipeline.sources import Source
from cuetrack_jax.pipeline.sparse_embeddings import SparseEmbeddings, stack
from cuetrack_jax.pipeline.tracked_frame import TrackedFrame
from cuetrack_jax.table import Table


class Refiner:
    """If refining fails, `release` still gives every frame, with its online tracks."""

    def __init__(self) -> None:
        self._frames: list[TrackedFrame] = []  # without their images and embeddings
        self._embeddings: dict[int, SparseEmbeddings] = {}  # by frame number

    @contextlib.contextmanager
    def __call__(self, source: Source) -> Iterator[WriteFrame]:
        yield self._hold
        self._frames = list(_refined(self._frames, stack(list(self._embeddings.values()))))

    def release(self, with_images: bool) -> Iterator[TrackedFrame]:
        """Images come from a second reading, for as long as it lasts."""
        frames, self._frames = self._frames, []
        done = 0
        if with_images and frames and (reader := frames[0].source.pictures):
            with contextlib.suppress(InputError), contextlib.closing(reader.read()) as pictures:
                for frame, picture in zip(frames, pictures, strict=False):
                    done += 1
                    yield self._restored(frame, picture.image)
        yield from (self._restored(frame, None) for frame in frames[done:])

    def _hold(self, frame: TrackedFrame) -> None:
        if (found := frame.detections) is not None:
            self._embeddings[frame.number] = SparseEmbeddings.of(found.embeddings)
            found = found.replace(embeddings=None)
        self._frames.append(dataclasses.replace(frame, image=None, detections=found))

    def _restored(self, frame: TrackedFrame, image: np.ndarray | None) -> TrackedFrame:
        if (found := frame.detections) is not None:
            found = found.replace(embeddings=self._embeddings.pop(frame.number).dense())
        return dataclasses.replace(frame, image=image, detections=found)


def _refined(frames: list[TrackedFrame], embeddings: np.ndarray) -> Iterator[TrackedFrame]:
    """Frames that the detector passed over lie between their neighbours, or repeat the last."""
    seen = [at for at, frame in enumerate(frames) if frame.detections is not None]
    if not seen:
        yield from frames
        return
    yield from frames[: seen[0]]
    refined = _refine_seen(frames, seen, embeddings)
    spans = itertools.pairwise([*seen, len(frames)])
    for (start, end), tracks, following in zip(spans, refined, [*refined[1:], None], strict=True):
        between = _between(tracks, following, frames[start + 1 : end + 1])
        for frame, own in zip(frames[start:end], itertools.chain([tracks], between), strict=False):
            own = own.replace(frames=frame.number, times=frame.time)
            yield dataclasses.replace(frame, tracks=own, ended=frame.ended[:0])


def _between(tracks: Table, following: Table | None, frames: list[TrackedFrame]) -> Iterator[Table]:
    """The tracks in each of the next `frames`, on their way to `following` in the last."""
    warps, step = _chained(frames), np.zeros_like(tracks.boxes)
    if following is not None and not any(frame.cut for frame in frames):
        _, here, there = np.intersect1d(tracks.ids, following.ids, return_indices=True)
        tracks = tracks[here]
        step = _moved(following.boxes[there], np.linalg.pinv(warps[-1])) - tracks.boxes
    lasting = len(tracks)
    for count, (frame, warp) in enumerate(zip(frames, warps, strict=True), start=1):
        boxes, lasting = tracks.boxes + count / len(frames) * step, 0 if frame.cut else lasting
        yield tracks.replace(boxes=_moved(boxes, warp), detection_rows=-1)[:lasting]


def _refine_seen(
    frames: list[TrackedFrame], seen: list[int], embeddings: np.ndarray
) -> list[Table]:
    """Refines the frames that the detector saw as a recording of their own."""
    detections, online, warps, cuts, starts = [], [], [], [], [0]
    for number, (before, at) in enumerate(itertools.pairwise([-1, *seen]), start=1):
        since, found, tracks = frames[before + 1 : at + 1], frames[at].detections, frames[at].tracks
        assert found is not None
        detections.append(found.replace(frames=number))
        online.append(
            tracks.replace(frames=number, detection_rows=tracks.detection_rows + starts[-1])
        )
        starts.append(starts[-1] + len(found))
        warps.append(_chained(since)[-1][:2])
        cuts += [number] * any(frame.cut for frame in since)
    source, table = frames[0].source, Table.concatenate(detections).replace(embeddings=embeddings)
    recording = ObservedRecording(source.name, table, source.fps, np.array(warps), tuple(cuts))
    refined = refine_observed(Table.concatenate(online), recording)
    rows = refined.detection_rows
    rows = np.where(rows < 0, -1, rows - np.array(starts)[refined.frames - 1])
    return refined.replace(detection_rows=rows).by_frame(np.arange(1, len(seen) + 1))


def _chained(frames: list[TrackedFrame]) -> list[np.ndarray]:
    """[3, 3] maps onto each frame from the one before the first."""
    warps = (np.eye(3) if one.warp is None else np.vstack([one.warp, [0, 0, 1]]) for one in frames)
    return list(itertools.accumulate(warps, lambda before, warp: warp @ before))


def _moved(boxes: np.ndarray, warp: np.ndarray) -> np.ndarray:
    return (boxes.reshape(-1, 2) @ warp[:2, :2].T + warp[:2, 2]).reshape(-1, 4)
