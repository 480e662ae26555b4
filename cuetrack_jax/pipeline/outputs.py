"""The files that tracking one source writes."""

import collections
import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.mot_arrays import from_mot
from cuetrack_jax.io.track_files import (
    DETECTION_SUFFIXES,
    TRACK_SUFFIXES,
    writing_detections,
    writing_tracks,
)
from cuetrack_jax.io.video_writer import VIDEO_SUFFIXES, writing_video
from cuetrack_jax.pipeline.observing import Observation

# Takes an observation and the MOT rows of its tracks.
WriteFrame = Callable[[Observation, np.ndarray], None]


class Outputs(NamedTuple):
    tracks: Path
    video: Path | None = None
    detections: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return [path for path in self if path]

    def for_sources(self, names: Sequence[str], keep_embeddings: bool = False) -> list["Outputs"]:
        """Each source's own paths.

        A folder, or a path without a suffix, gets `<name>.txt` or `<name>.mp4` inside it. Any
        other path gets `-<name>` before its suffix if there are several sources.
        """
        formats = (
            TRACK_SUFFIXES,
            VIDEO_SUFFIXES,
            (".npy",) if keep_embeddings else DETECTION_SUFFIXES,
        )
        counts = collections.Counter(name.casefold() for name in names)
        outputs = []
        for place, name in enumerate(names, start=1):
            name = f"{name}-{place}" if counts[name.casefold()] > 1 else name
            tracks, video, detections = (
                path and _path_for(name, path, suffixes, several=len(names) > 1)
                for path, suffixes in zip(self, formats, strict=True)
            )
            assert tracks
            outputs.append(Outputs(tracks, video, detections))
        return outputs


def _path_for(name: str, path: Path, suffixes: Sequence[str], *, several: bool) -> Path:
    if path.is_dir() or not (path.suffix or path.exists()):
        return path / f"{name}{suffixes[0]}"
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: this output's name must end in {' or '.join(suffixes)}")
    return path.with_stem(f"{path.stem}-{name}") if several else path


@contextlib.contextmanager
def writing_outputs(
    outputs: Outputs, fps: float, class_names: Sequence[str], *, label_classes: bool
) -> Iterator[WriteFrame]:
    """The files take their names when the block ends normally, and are discarded otherwise."""
    with contextlib.ExitStack() as stack:
        write_tracks = stack.enter_context(writing_tracks(outputs.tracks))
        if outputs.detections:
            write_detections = stack.enter_context(writing_detections(outputs.detections))
        if outputs.video:
            from cuetrack_jax.pipeline.drawing import TrackPainter  # needs OpenCV

            paint = TrackPainter(class_names if label_classes else ())
            write_image = stack.enter_context(writing_video(outputs.video, fps))

        def write(observation: Observation, rows: np.ndarray) -> None:
            frame = observation.frame
            write_tracks(from_mot(rows).replace(times=frame.time, class_names=class_names))
            if outputs.detections:
                write_detections(from_mot(observation.detection_rows()))
            if outputs.video:
                write_image(paint(frame.image, rows, frame.time, observation.warp), frame.time)

        yield write
