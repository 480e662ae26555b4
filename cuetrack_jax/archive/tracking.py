"""The second step: the stored detections of a stretch of a recording to its stored tracks.

A stretch is one or more whole videos. It leaves a handover, from which the next stretch goes on
with the same IDs. So a recording of any length is tracked in flat memory, and a video that is added
to it costs only the last stretch again.

Frames count from 0 through the whole recording here, and times from its first frame.
"""

import itertools
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cuetrack_jax.analysis.paths import points_of
from cuetrack_jax.archive import store
from cuetrack_jax.io.pictures import Picture
from cuetrack_jax.io.site import Camera
from cuetrack_jax.io.tracker_config import tracker_for
from cuetrack_jax.pipeline import Source
from cuetrack_jax.pipeline.appearance import Appearance
from cuetrack_jax.pipeline.stride import Observation
from cuetrack_jax.pipeline.tracking import SourceTracker
from cuetrack_jax.recording import Recording, stack_warps
from cuetrack_jax.refinement.recordings import (
    MARGIN_FRAMES,
    Part,
    Span,
    Stitcher,
    plan_window,
    refine_parts,
    with_extras_of,
)
from cuetrack_jax.refinement.window import longest_gap
from cuetrack_jax.runtime.live import LiveTracker
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker

_ROWS_A_FRAME = 2**20  # A detection's number in the recording is made of its frame and its place.


class Piece(NamedTuple):
    """A part's stored detections, and their place in the recording."""

    path: Path
    first: int  # its first frame
    shift: float  # seconds, to add to its stored times


class Target(NamedTuple):
    """A video's place in the recording, and the file for its tracks."""

    path: Path
    first: int
    frames: int
    time: float
    seconds: float


class Stretch(NamedTuple):
    name: str  # of its first video
    fps: float
    pieces: list[Piece]  # with those on either side that hindsight looks at
    targets: list[Target]
    takes_over: Path | None  # the handover of the stretch before
    hands_over: Path
    key: str

    @property
    def frames(self) -> range:
        return range(self.targets[0].first, self.targets[-1].first + self.targets[-1].frames)


class _Footage(NamedTuple):
    """Successive frames. Most detections have no embedding, so those are a column of objects."""

    first: int
    pictures: np.ndarray  # [F] of `FRAME`
    detections: Table  # in frame order, with the extra column "embedding"

    @property
    def stop(self) -> int:
        return self.first + len(self.pictures)

    def between(self, first: int, stop: int) -> "_Footage":
        rows = slice(*self.detections.frames.searchsorted([first, stop]))
        pictures = self.pictures[first - self.first : stop - self.first]
        return _Footage(first, pictures, self.detections[rows])

    def followed_by(self, later: "_Footage") -> "_Footage":
        detections = Table.concatenate([self.detections, later.detections])
        return _Footage(self.first, np.concatenate([self.pictures, later.pictures]), detections)

    def embedded(self) -> Table:
        """The detections, with zeros for those that have no embedding."""
        extras = dict(self.detections.extras)
        vectors = extras.pop("embedding")
        rows = [row for row, vector in enumerate(vectors) if vector is not None]
        embeddings = np.zeros((len(vectors), len(vectors[rows[0]]) if rows else 0), np.float32)
        if rows:
            embeddings[rows] = np.stack(list(vectors[rows]))
        return self.detections.replace(embeddings=embeddings, extras=extras)


Settled = Iterator[tuple[range, Table]]  # successive runs of frames, with their tracks


def stored(stretch: Stretch) -> bool | None:
    """True if an earlier run has tracked it."""
    headers = (store.read_header(target.path) for target in stretch.targets)
    return (zipfile.is_zipfile(stretch.hands_over) and None not in headers) or None


def track(stretch: Stretch, tracker: Tracker, refine: bool, camera: Camera) -> None:
    """Stores each video's tracks, with frames from 1 and times from 0, and then the handover."""
    for path in (*(target.path for target in stretch.targets), stretch.hands_over):
        store.make_room(path.parent, path.stem.partition("-")[0], stretch.key)
        store.remove_scratch(path)
    blocks = _read(stretch, longest_gap(tracker), camera)
    settled = (_refined if refine else _online)(stretch, blocks, tracker)
    shares = (
        (target, tracks[slice(*tracks.frames.searchsorted([start, stop]))])
        for frames, tracks in settled
        for target in stretch.targets
        if (start := target.first) < frames.stop and (stop := start + target.frames) > frames.start
    )
    for target, own in itertools.groupby(shares, lambda share: share[0]):
        with store.writing_blocks(target.path, {}) as write:
            for _, tracks in own:
                frames, times = tracks.frames - target.first + 1, tracks.times - target.time
                write(store.as_block(tracks.replace(frames=frames, times=times.round(9).clip(0))))


def _read(stretch: Stretch, margin: float, camera: Camera) -> Iterator[_Footage]:
    """The blocks that come within `margin` seconds of the stretch, without what is ignored."""
    start, last = stretch.targets[0].time, stretch.targets[-1]
    for piece in stretch.pieces:
        first = piece.first
        for block in store.read_blocks(piece.path):
            pictures, table = block["pictures"].copy(), store.as_table(block)
            pictures["time"] += piece.shift
            times, first = pictures["time"], first + len(pictures)
            if times[-1] < start - margin and first <= stretch.frames.start - MARGIN_FRAMES:
                continue
            vectors = np.full(len(table), None)
            for row, vector in zip(block["embedded"], block["embeddings"], strict=True):
                vectors[row] = vector
            frames = table.frames + piece.first
            places = np.arange(len(table)) - frames.searchsorted(frames)
            table = table.replace(
                frames=frames,
                times=np.nan,
                detection_rows=frames * _ROWS_A_FRAME + places,
                extras={**table.extras, "embedding": vectors},
            )
            if camera.ignore and len(table):
                table = table[~camera.ignores(points_of(table, "centre"))]
            yield _Footage(first - len(pictures), pictures, table)
            is_beyond = times[-1] > last.time + last.seconds + margin
            if is_beyond and first >= stretch.frames.stop + MARGIN_FRAMES:
                return


def _refined(stretch: Stretch, blocks: Iterator[_Footage], tracker: Tracker) -> Settled:
    """In hindsight's usual windows, the last of which ends with the stretch."""
    stitcher = Stitcher()
    if stretch.takes_over:
        (block,) = store.read_blocks(stretch.takes_over)
        rows = Table(
            np.empty((len(block["ids"]), 4)), ids=block["ids"], detection_rows=block["rows"]
        )
        stitcher = Stitcher(int(block["last_id"]), rows)
    held, begin, end = next(blocks), stretch.frames.start, stretch.frames.stop
    while begin < end:
        span = _plan(held, begin, tracker) if begin < held.stop else None
        if (span is None or span.stop >= min(held.stop, end)) and (more := next(blocks, None)):
            held = held.followed_by(more)
            continue
        assert span
        if span.stop >= end:
            times = held.pictures["time"]
            reach = times.searchsorted(times[end - 1 - held.first] + longest_gap(tracker))
            stop = min(max(held.first + int(reach), end + MARGIN_FRAMES), held.stop)
            span = Span(span.first, begin, end, stop)
        held = held.between(span.first, held.stop)
        window = held.between(span.first, span.stop)
        recording = _as_recording(window, stretch)
        (tracks,) = refine_parts(tracker_for(recording.detections, tracker), [Part(recording)])
        tracks = with_extras_of(recording.detections, tracks)
        tracks = stitcher.settle(tracks, span, window.detections.detection_rows)
        times = window.pictures["time"][tracks.frames - window.first]
        yield (
            range(begin, span.end),
            tracks.replace(times=times, class_names=window.detections.class_names),
        )
        begin = span.end
    with store.writing_blocks(stretch.hands_over, {}) as write:
        before = stitcher.before
        write(
            {
                "last_id": np.array(stitcher.last_id),
                "ids": before.ids,
                "rows": before.detection_rows,
            }
        )


def _plan(held: _Footage, begin: int, tracker: Tracker) -> Span:
    rows_before = held.detections.frames.searchsorted(np.arange(held.first, held.stop + 1))
    span = plan_window(tracker, held.pictures["time"], rows_before, begin - held.first)
    return Span(*(index + held.first for index in span))


def _as_recording(window: _Footage, stretch: Stretch) -> Recording:
    pictures, found = window.pictures, window.embedded()
    return Recording(
        found.replace(frames=found.frames - window.first + 1, detection_rows=-1),
        stretch.fps,
        name=stretch.name,
        times=pictures["time"] - pictures["time"][0],
        warps=stack_warps(map(_warp, pictures)),
        cuts=tuple((np.flatnonzero(pictures["cut"][1:]) + 2).tolist()),
        seen=np.flatnonzero(pictures["seen"]) + 1,
        frame_size=tuple(pictures["size"].max(axis=0).tolist()),
    )


def _online(stretch: Stretch, blocks: Iterator[_Footage], tracker: Tracker) -> Settled:
    """The handover is the live tracker's snapshot."""
    step = None
    for block in blocks:
        found, frames = block.embedded(), range(block.first, block.stop)
        if step is None:
            tracker = tracker_for(found, tracker)
            step = SourceTracker(
                Source(stretch.name, stretch.fps), tracker, Appearance(None, tracker)
            )
            if stretch.takes_over:
                step.live = LiveTracker.load(stretch.takes_over, tracker)
        tracks = []
        for number, one, own in zip(frames, block.pictures, found.by_frame(frames), strict=True):
            blank = np.broadcast_to(np.uint8(0), (*one["size"][::-1], 3))
            picture = Picture(number, float(one["time"]), blank)
            detections = own.replace(times=picture.time) if one["seen"] else None
            tracks.append(step(Observation(picture, _warp(one), one["cut"], detections)).tracks)
        yield frames, Table.concatenate(tracks)
    assert step
    step.live.save(stretch.hands_over)


def _warp(picture: np.void) -> np.ndarray | None:
    return None if np.isnan(picture["warp"][0, 0]) else picture["warp"]
