"""What the user names as a source, resolved to its frames, detections and camera motion."""

import dataclasses
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.images import open_images
from cuetrack_jax.io.pictures import Picture, PictureReader
from cuetrack_jax.io.sequences import (
    DEFAULT_FPS,
    PUBLIC_DETECTIONS,
    SequenceFolder,
    is_sequence,
    list_images,
    open_sequence,
)
from cuetrack_jax.io.tables import read_detections
from cuetrack_jax.io.video import open_stream, open_video
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)

CameraMotionMode = Literal["auto", "off", "file", "estimate"]

_TABLE_SUFFIXES = (".txt", ".csv", ".tsv", ".npy")


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """It has frames, recorded detections, or both."""

    name: str
    fps: float
    frames: PictureReader | None = None
    detections: Table | None = None  # they take the detector's place
    warps: np.ndarray | None = None  # [frames, 2, 3] recorded camera motion
    estimates_motion: bool = False
    files: tuple[Path, ...] = ()  # what no output may replace

    def follow_camera(self) -> Callable[[Picture], np.ndarray | None]:
        """A function that takes each frame in turn and gives its warp, if there is one."""
        if self.estimates_motion:
            # OpenCV is imported only where it is used: it needs libGL, which servers lack.
            from cuetrack_jax.pipeline.camera_motion import CameraMotion

            estimate = CameraMotion()
            return lambda frame: estimate(frame.image)
        return lambda frame: None if self.warps is None else self.warps[frame.number - 1]


def open_source(
    text: str,
    *,
    fps: float | None = None,
    detections: str | None = None,
    camera_motion: CameraMotionMode = "auto",
) -> Source:
    """Opens a video, image folder, sequence folder, camera index, stream URL or detections file.

    `fps` overrides the source's own times. `detections` is a file, a folder with `<name>.txt`, or
    a name under a sequence's `det/`.
    """
    path = Path(text)
    if "://" not in text and path.is_dir() and is_sequence(path):
        sequence = _fitted_to_video(open_sequence(path))
        sequence = dataclasses.replace(sequence, fps=fps or sequence.fps)
        return sequence_source(sequence, detections=detections, camera_motion=camera_motion)
    if camera_motion == "file":
        raise InputError("--camera-motion file needs a sequence folder with a warps.txt")
    if "://" not in text and path.suffix.lower() in _TABLE_SUFFIXES:
        if detections or camera_motion == "estimate":
            raise InputError(f"{path}: has no frames for --detections or --camera-motion estimate")
        table = read_detections(path)
        return Source(path.stem, fps or _rate_of(path), detections=table, files=(path,))
    frames = _open_frames(text, fps)
    rows, files = _recorded_for(frames, Path(detections)) if detections else (None, ())
    estimate = camera_motion != "off"
    return Source(frames.name, frames.fps, frames, rows, None, estimate, frames.files + files)


def sequence_source(
    sequence: SequenceFolder, *, detections: str | None, camera_motion: CameraMotionMode
) -> Source:
    """Without frames, a sequence falls back on its public detections."""
    frames = _frames_of(sequence)
    if camera_motion == "auto":
        camera_motion = "file" if sequence.warps_path.exists() else "estimate" if frames else "off"
    if frames is None:
        if camera_motion == "estimate":
            raise no_frames_error(sequence.folder, "--camera-motion estimate")
        detections = detections or PUBLIC_DETECTIONS
    files = [sequence.ground_truth_path, sequence.warps_path]
    files.append(sequence.folder / "det" / f"{PUBLIC_DETECTIONS}.txt")
    if detections:
        files.append(sequence.detections_path(detections))
    return Source(
        sequence.name,
        sequence.fps,
        frames,
        sequence.detections(detections) if detections else None,
        sequence.warps() if camera_motion == "file" else None,
        camera_motion == "estimate",
        (*filter(Path.exists, files), *(frames.files if frames else ())),
    )


def _fitted_to_video(sequence: SequenceFolder) -> SequenceFolder:
    """Without a seqinfo.ini or images, the video knows the length and the rate best."""
    folder = sequence.folder
    if (folder / "seqinfo.ini").exists() or list_images(folder / sequence.image_folder):
        return sequence
    for video in map(open_video, sorted(folder.glob("video.*"))):
        length = video.length or sequence.total_frames
        return dataclasses.replace(sequence, fps=video.fps, total_frames=length, last=length)
    return sequence


def no_frames_error(where: object, purpose: str) -> InputError:
    return InputError(f"{where}: no images or video, which {purpose} needs")


def require_frames(sequences: Iterable[SequenceFolder], purpose: str) -> None:
    """Names all the sequences that lack frames, before any work is spent on the others."""
    if missing := [sequence.name for sequence in sequences if _frames_of(sequence) is None]:
        raise no_frames_error(", ".join(missing), purpose)


def _frames_of(sequence: SequenceFolder) -> PictureReader | None:
    """The sequence's images, or else the video that it keeps in their place."""
    if list_images(sequence.folder / sequence.image_folder):
        return open_images(sequence.name, sequence.image_paths(), sequence.fps)
    for path in sorted(sequence.folder.glob("video.*")):
        return (
            open_video(path, square_pixels=False)
            .between(sequence.first, sequence.last)
            .at_rate(sequence.fps)
        )
    return None


def _open_frames(text: str, fps: float | None) -> PictureReader:
    path = Path(text)
    if "://" in text:
        frames = open_stream(text)
    elif path.is_dir():
        if not (images := list_images(path)):
            raise InputError(f"{path}: holds no images and is not a sequence folder")
        return open_images(path.resolve().name, images, fps or _assumed_rate(path))
    elif text.isdecimal() and len(text) <= 4 and not path.exists():
        from cuetrack_jax.io.camera import open_camera  # needs OpenCV

        frames = open_camera(int(text))
    else:
        frames = open_video(path)
    return frames.at_rate(fps) if fps else frames


def _rate_of(table: Path) -> float:
    folder = table.absolute().parent
    if folder.name == "det" and (folder.parent / "seqinfo.ini").exists():
        return open_sequence(folder.parent).fps
    return _assumed_rate(table)


def _assumed_rate(path: Path) -> float:
    logger.warning("%s: has no frame rate; assuming %g (see --fps)", path, DEFAULT_FPS)
    return DEFAULT_FPS


def _recorded_for(frames: PictureReader, path: Path) -> tuple[Table, tuple[Path, ...]]:
    """The detections for these frames, numbered from 1, and the file that held them."""
    if path.is_dir():
        with_embeddings = path / f"{frames.name}.npy"
        path = with_embeddings if with_embeddings.exists() else path / f"{frames.name}.txt"
    rows = read_detections(path)
    if len(rows) and rows.frames.min() == 0:
        logger.warning("%s: counts frames from 0, so its frame 0 is read as frame 1", path)
        rows = rows.replace(frames=rows.frames + 1)
    last = rows.frames.max(initial=0)
    if frames.length and last > frames.length + 1:  # Some formats only let the length be estimated.
        raise InputError(f"{path}: reaches frame {last:.0f}, but {frames.name} has {frames.length}")
    return rows, (path,)
