"""The sinks that write files. For a live source they keep what they have where it can be found."""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from cuetrack_jax.io.files import replacing
from cuetrack_jax.io.oriented import is_oriented
from cuetrack_jax.io.shapes import as_boxes
from cuetrack_jax.io.track_files import Extent, writing_detections, writing_tracks
from cuetrack_jax.io.video_writer import writing_video
from cuetrack_jax.pipeline.blur import blur
from cuetrack_jax.pipeline.output_paths import OutputPaths
from cuetrack_jax.pipeline.sinks import Outlet, Overlay, WriteFrame
from cuetrack_jax.pipeline.sources import Source
from cuetrack_jax.pipeline.tracked_frame import TrackedFrame
from cuetrack_jax.pipeline.windows import share_inside

_HIDDEN_SECONDS = 0.5  # for which a place stays blurred after its box has gone
_COVERED = 0.75  # of an earlier box; if a later one holds this share, it needs no blur of its own


class Style(NamedTuple):
    """How the files show their rows."""

    labels: bool = True  # In the video, boxes show their class where there are several.
    keep_angles: bool = False  # Oriented boxes in `.txt` are not written as upright ones.
    point_size: float | None = None  # Points are drawn as squares of this size.
    blur: bool = False  # The video hides the objects.


_USUAL_STYLE = Style()


def writers(paths: OutputPaths, style: Style, overlays: Sequence[Overlay]) -> list[Outlet]:
    sinks: list[tuple[Path | None, Callable]] = [
        (paths.tracks, functools.partial(tracks_sink, style=style)),
        (paths.video, functools.partial(video_sink, style=style, overlays=overlays)),
        (paths.detections, detections_sink),
    ]
    return [Outlet(functools.partial(sink, path), path) for path, sink in sinks if path]


@contextlib.contextmanager
def tracks_sink(path: Path, source: Source, style: Style = _USUAL_STYLE) -> Iterator[WriteFrame]:
    extent, live = Extent(), not source.repeatable

    def write(frame: TrackedFrame) -> None:
        extent.size = frame.size or extent.size
        write_table(frame.tracks)

    with writing_tracks(
        path, live=live, keep_angles=style.keep_angles, extent=extent
    ) as write_table:
        yield write


@contextlib.contextmanager
def detections_sink(path: Path, source: Source) -> Iterator[WriteFrame]:
    size = None  # of the file's embeddings; an embedder may join only when a class gets its name

    def write(frame: TrackedFrame) -> None:
        nonlocal size
        if (found := frame.detections) is not None:
            size = found.embedding_size if size is None and len(found) else size
            found = found if found.embedding_size == size else found.replace(embeddings=None)
            write_table(found, seen=[frame.number], cuts=[frame.number] * frame.cut)
        elif frame.cut:
            write_table(frame.tracks[:0], cuts=[frame.number])

    with writing_detections(path, live=not source.repeatable) as write_table:
        yield write


@contextlib.contextmanager
def video_sink(
    path: Path, source: Source, style: Style = _USUAL_STYLE, overlays: Sequence[Overlay] = ()
) -> Iterator[WriteFrame]:
    from cuetrack_jax.pipeline.drawing import TrackPainter  # needs OpenCV

    paint, hide = TrackPainter(style.labels), _Hider(style.point_size)

    def write(frame: TrackedFrame) -> None:
        tracks = (
            frame.tracks if is_oriented(frame.tracks) else as_boxes(frame.tracks, style.point_size)
        )
        image = hide(frame) if style.blur else frame.image
        canvas = paint(dataclasses.replace(frame, image=image, tracks=tracks))
        for overlay in overlays:
            overlay.draw(canvas, frame)
        write_image(canvas, frame.time)

    with writing_video(path, source.fps, live=not source.repeatable) as write_image:
        yield write


class _Hider:
    """Call with each frame in turn, for its image with all tracks and detections blurred.

    A box that is missing from a frame stays hidden for a while, since its object may only have
    been missed.
    """

    def __init__(self, point_size: float | None) -> None:
        self._point_size = point_size
        self._recent: collections.deque[tuple[float, np.ndarray]] = collections.deque()

    def __call__(self, frame: TrackedFrame) -> np.ndarray:
        assert frame.image is not None
        tables = (one for one in (frame.tracks, frame.detections) if one is not None)
        now = np.concatenate([as_boxes(one, self._point_size).boxes for one in tables])
        while self._recent and self._recent[0][0] < frame.time - _HIDDEN_SECONDS:
            self._recent.popleft()
        hidden = now
        for _, boxes in reversed(self._recent):
            is_covered = (share_inside(boxes, hidden) > _COVERED).any(axis=1)
            hidden = np.concatenate([hidden, boxes[~is_covered]])
        self._recent.append((frame.time, now))
        return blur(frame.image, hidden)


@contextlib.contextmanager
def still_sink(path: Path, source: Source) -> Iterator[WriteFrame]:
    """An image of the last frame with the most tracks."""
    from cuetrack_jax.pipeline.drawing import TrackPainter  # needs OpenCV

    paint, most_tracks, busiest = TrackPainter(), 0, Image.Image()

    def write(frame: TrackedFrame) -> None:
        nonlocal most_tracks, busiest
        picture = paint(frame)
        if len(frame.ids) >= most_tracks:
            most_tracks, busiest = len(frame.ids), Image.fromarray(picture)

    yield write
    with replacing(path) as scratch:
        busiest.save(scratch)
