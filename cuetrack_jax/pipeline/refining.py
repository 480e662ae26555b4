"""A sink that holds a recording's frames back until their tracks can be refined."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from cuetrack_jax.pipeline.sparse_embeddings import SparseEmbeddings, stack
from cuetrack_jax.pipeline.tracked_frame import TrackedFrame
from cuetrack_jax.recording import Recording
from cuetrack_jax.refinement.recordings import refine_tracks
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker


class Refiner:
    """Takes one source's frames with their online tracks, and gives them back refined, in order.

    They come back later than they went in, and without their images. If refining fails, `failure`
    says why, and the frames keep their online tracks.
    """

    def __init__(self, tracker: Tracker) -> None:
        self._frames: list[TrackedFrame] = []  # without their images and embeddings
        self._embeddings: dict[int, SparseEmbeddings] = {}  # by frame number
        self.failure: Exception | None = None

    def push(self, frame: TrackedFrame) -> list[TrackedFrame]:
        """The earlier frames that this one lets us settle; often none."""
        if (found := frame.detections) is not None:
            self._embeddings[frame.number] = SparseEmbeddings.of(found.embeddings)
            found = found.replace(embeddings=None)
        self._frames.append(dataclasses.replace(frame, image=None, detections=found))
        return []

    def finish(self) -> list[TrackedFrame]:
        """All the frames that are still held."""
        frames, self._frames = self._frames, []
        try:
            frames = (
                list(_refined(frames, stack(list(self._embeddings.values())))) if frames else []
            )
        except Exception as error:
            self.failure = error
        return [self._restored(frame) for frame in frames]

    def _restored(self, frame: TrackedFrame) -> TrackedFrame:
        if (found := frame.detections) is not None:
            found = found.replace(embeddings=self._embeddings.pop(frame.number).dense())
        return dataclasses.replace(frame, detections=found)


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
    recording = Recording(
        table, source.fps, name=source.name, warps=np.array(warps), cuts=tuple(cuts)
    )
    refined = refine_tracks(Table.concatenate(online), recording)
    rows = refined.detection_rows
    rows = np.where(rows < 0, -1, rows - np.array(starts)[refined.frames - 1])
    return refined.replace(detection_rows=rows).by_frame(np.arange(1, len(seen) + 1))


def _chained(frames: list[TrackedFrame]) -> list[np.ndarray]:
    """[3, 3] maps onto each frame from the one before the first."""
    warps = (np.eye(3) if one.warp is None else np.vstack([one.warp, [0, 0, 1]]) for one in frames)
    return list(itertools.accumulate(warps, lambda before, warp: warp @ before))


def _moved(boxes: np.ndarray, warp: np.ndarray) -> np.ndarray:
    return (boxes.reshape(-1, 2) @ warp[:2, :2].T + warp[:2, 2]).reshape(-1, 4)
