"""What the user names as a source, resolved to its pictures, detections and camera motion."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from cuetrack_jax.detectors.protocol import class_indices
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.images import open_images
from cuetrack_jax.io.pictures import PictureReader
from cuetrack_jax.io.reading import Hints
from cuetrack_jax.io.sequences import (
    DEFAULT_FPS,
    PUBLIC_DETECTIONS,
    SequenceFolder,
    is_sequence,
    list_images,
    open_sequence,
)
from cuetrack_jax.io.tables import TableFile, find_detections, is_table, open_detections, table_name
from cuetrack_jax.io.video import open_stream, open_video
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)

CameraMotionMode = Literal["auto", "off", "file", "estimate"]

_NO_HINTS = Hints()
_NO_RATE = "%s: has no frame rate; assuming %g (see `fps`)"


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """It has pictures, recorded detections, or both."""

    name: str
    fps: float
    pictures: PictureReader | None = None
    detections: Table | None = None  # they take the detector's place
    warps: np.ndarray | None = None  # [frames, 2, 3] recorded camera motion
    estimates_motion: bool = False
    files: tuple[Path, ...] = ()  # what no output may replace
    frame_size: tuple[int, int] | None = None  # width and height, if known without a picture
    seen: np.ndarray | None = None  # the frames that the recorded detections were made on, if known
    cuts: tuple[int, ...] = ()  # those that were stored with them

    @property
    def repeatable(self) -> bool:
        """Whether it can be read again, unlike a camera or a stream."""
        return self.pictures is None or self.pictures.repeatable

    def with_recorded(self, file: TableFile) -> "Source":
        return dataclasses.replace(self, detections=file.table, seen=file.seen, cuts=file.cuts)

    def with_classes(self, classes: Sequence[str]) -> "Source":
        """Keeps the recorded detections of these classes, by name or number; none means all."""
        if (table := self.detections) is None or not (classes and len(table)):
            return self
        if (table.classes < 0).any():
            raise InputError(f"{self.name}: its detections have no classes to choose from")
        numbers = [int(name) for name in classes if name.isdecimal()]
        if names := [name for name in classes if not name.isdecimal()]:
            if not table.class_names:
                raise InputError(f"{self.name}: its classes have no names; choose them by number")
            numbers += class_indices(names, table.class_names)
        return dataclasses.replace(self, detections=table[np.isin(table.classes, numbers)])


def open_source(
    text: str,
    *,
    fps: float | None = None,
    detections: str | None = None,
    camera_motion: CameraMotionMode = "auto",
    hints: Hints = _NO_HINTS,
    trust: Path | None = None,
) -> Source:
    """Opens a video, image folder, sequence folder, camera index, stream URL or detections file.

    `fps` overrides the source's own times. `detections` is a file, a folder with `<name>.txt`, or
    a name under a sequence's `det/`. `trust` is a PEM file of certificates for a stream.
    """
    path = Path(text)
    if "://" not in text and path.is_dir() and is_sequence(path):
        sequence = _fitted_to_video(open_sequence(path)).with_hints(hints)
        sequence = dataclasses.replace(sequence, fps=fps or sequence.fps)
        return sequence_source(sequence, detections=detections, camera_motion=camera_motion)
    if camera_motion == "file":
        raise InputError("`camera_motion` file needs a sequence folder with a warps.txt")
    if "://" not in text and is_table(path) and not list_images(path):
        if detections or camera_motion == "estimate":
            purpose = "`detections`" if detections else "`camera_motion` estimate"
            raise no_pictures_error(path, purpose)
        return _table_source(path, fps, hints)
    pictures = _open_pictures(text, fps, trust)
    estimate = camera_motion != "off"
    source = Source(pictures.name, pictures.fps, pictures, None, None, estimate, pictures.files)
    return _with_detections(source, Path(detections), hints) if detections else source


def sequence_source(
    sequence: SequenceFolder,
    *,
    detections: str | None,
    camera_motion: CameraMotionMode,
    with_pictures: bool = True,
) -> Source:
    """Without pictures, a sequence falls back on its public detections."""
    pictures = pictures_of(sequence) if with_pictures else None
    if camera_motion == "auto":
        has_file = sequence.warps_path.exists()
        camera_motion = "file" if has_file else "estimate" if pictures else "off"
    if pictures is None:
        if camera_motion == "estimate":
            raise no_pictures_error(sequence.folder, "`camera_motion` estimate")
        detections = detections or PUBLIC_DETECTIONS
    elif detections and not sequence.frame_size:
        sequence = dataclasses.replace(sequence, frame_size=_size_of(pictures))
    files = [sequence.ground_truth_path, sequence.warps_path]
    files.append(sequence.folder / "det" / f"{PUBLIC_DETECTIONS}.txt")
    if detections:
        files.append(sequence.detections_path(detections))
    source = Source(
        sequence.name,
        sequence.fps,
        pictures,
        None,
        sequence.warps() if camera_motion == "file" else None,
        camera_motion == "estimate",
        (*filter(Path.exists, files), *(pictures.files if pictures else ())),
        sequence.frame_size,
    )
    return source.with_recorded(sequence.open_detections(detections)) if detections else source


def _fitted_to_video(sequence: SequenceFolder) -> SequenceFolder:
    """Without a seqinfo.ini or images, the video knows the length and the rate best."""
    folder = sequence.folder
    if (folder / "seqinfo.ini").exists() or list_images(folder / sequence.image_folder):
        return sequence
    for video in map(open_video, sorted(folder.glob("video.*"))):
        length = video.length or sequence.total_frames
        return dataclasses.replace(sequence, fps=video.fps, total_frames=length, last=length)
    return sequence


def no_pictures_error(where: object, purpose: str) -> InputError:
    return InputError(f"{where}: no images or video, which {purpose} needs")


def require_pictures(sequences: Iterable[SequenceFolder], purpose: str) -> None:
    """Names all the sequences that lack pictures, before any work is spent on the others."""
    if missing := [sequence.name for sequence in sequences if pictures_of(sequence) is None]:
        raise no_pictures_error(", ".join(missing), purpose)


def pictures_of(sequence: SequenceFolder) -> PictureReader | None:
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


def _open_pictures(text: str, fps: float | None, trust: Path | None) -> PictureReader:
    path = Path(text)
    if "://" in text:
        pictures = open_stream(text, trust)
    elif path.is_dir():
        if not (images := list_images(path)):
            raise InputError(f"{path}: holds no images or videos, and is not a sequence folder")
        return open_images(path.resolve().name, images, fps or _assumed_rate(path))
    elif text.isdecimal() and len(text) <= 4 and not path.exists():
        from cuetrack_jax.io.camera import open_camera  # needs OpenCV

        pictures = open_camera(int(text))
    else:
        pictures = open_video(path)
    if not (fps or pictures.states_rate):
        logger.warning(_NO_RATE, pictures.name, pictures.fps)
    return pictures.at_rate(fps) if fps else pictures


def _table_source(path: Path, fps: float | None, hints: Hints) -> Source:
    folder, sequence = path.absolute().parent, None
    if folder.name == "det" and (folder.parent / "seqinfo.ini").exists():
        sequence = open_sequence(folder.parent).with_hints(hints)
        hints = sequence.hints
    file = open_detections(path, hints)
    if file.first_frame == 0 and file.table.frames.min(initial=1) > 0:
        file = file.from_frame_1()  # Without a row in frame 0, nothing later would show its count.
    table = file.table.replace(times=np.nan) if fps else file.table
    fps = fps or _rate_of(table) or (sequence.fps if sequence else _assumed_rate(path))
    source = Source(table_name(path), fps, files=(path,), frame_size=hints.frame_size)
    return source.with_recorded(dataclasses.replace(file, table=table))


def _rate_of(table: Table) -> float | None:
    seconds = np.ptp(table.times) if len(table) else 0
    return float(np.ptp(table.frames) / seconds) if seconds > 0 else None


def _size_of(pictures: PictureReader) -> tuple[int, int]:
    with contextlib.closing(pictures.read()) as reading:
        return next(reading).size


def _assumed_rate(path: Path) -> float:
    logger.warning(_NO_RATE, path, DEFAULT_FPS)
    return DEFAULT_FPS


def _with_detections(source: Source, path: Path, hints: Hints) -> Source:
    """With those that a file or folder holds for its pictures, numbered from 1."""
    pictures = source.pictures
    assert pictures is not None
    if path.is_dir():
        path = find_detections(path, pictures.name) or path / f"{pictures.name}.txt"
    size = hints.frame_size or (_size_of(pictures) if pictures.repeatable else None)
    images = tuple(file.stem for file in pictures.files) if len(pictures.files) > 1 else ()
    file = open_detections(path, hints._replace(frame_size=size, name=pictures.name, images=images))
    file = file.from_frame_1(pictures.length)
    last = file.table.frames.max(initial=0)
    if pictures.length and last > pictures.length + 1:  # Some formats only estimate the length.
        raise InputError(
            f"{path}: reaches frame {last:.0f}, but {pictures.name} has {pictures.length}"
        )
    return dataclasses.replace(source.with_recorded(file), files=(*source.files, path))
