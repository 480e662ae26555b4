"""One sequence folder in MOTChallenge's layout, cut to a range of frames."""

import configparser
import dataclasses
import logging
from pathlib import Path

import numpy as np
from natsort import natsorted

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.files import read_text
from cuetrack_jax.io.reading import Hints
from cuetrack_jax.io.sidecars import read_class_names
from cuetrack_jax.io.tables import (
    TableFile,
    count_frames,
    find_detections,
    find_table,
    is_table,
    open_detections,
    open_truth,
)
from cuetrack_jax.io.warps import read_warps
from cuetrack_jax.limits import MAX_FRAMES
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)

DEFAULT_FPS = 30.0
PUBLIC_DETECTIONS = "det"
_IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"}


@dataclasses.dataclass(frozen=True)
class SequenceFolder:
    """Frames `first` to `last` of a folder. All that it reads is renumbered from 1."""

    folder: Path
    fps: float
    total_frames: int
    first: int
    last: int
    image_folder: str = "img1"
    frame_size: tuple[int, int] | None = None  # width and height, if seqinfo.ini has them
    options: Hints = dataclasses.field(default_factory=Hints)  # what the user said of its files
    copies: tuple[str, ...] = ()  # MOT17's other folders for the same video, left out
    _ranges: dict[str, tuple[int, int]] = dataclasses.field(default_factory=dict, compare=False)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def frames(self) -> int:
        return self.last - self.first + 1

    @property
    def ground_truth_path(self) -> Path:
        found = find_table(self.folder / "gt", "gt") or find_table(self.folder, "gt")
        return found or self.folder / "gt" / "gt.txt"

    @property
    def own_classes(self) -> list[str]:
        """Of a sequence that `cuetrack convert` wrote: the names of its classes 1, 2 and so on."""
        return read_class_names(self.ground_truth_path)[1:]

    def whole(self) -> "SequenceFolder":
        return dataclasses.replace(self, first=1, last=self.total_frames)

    @property
    def warps_path(self) -> Path:
        return self.folder / "warps.txt"

    def detections_path(self, source: str) -> Path:
        """`source` is a name under `det/`, a folder with a file for each sequence, or a file."""
        named, in_folder = self.folder / "det" / source, Path(source) / self.name
        found = find_table(named.parent, named.name) or find_detections(Path(source), self.name)
        if not (found or Path(source).exists() or (self.folder / "det").exists()):
            found = find_table(self.folder, source)
        if found or Path(source).is_file():
            return found or Path(source)
        wanted = in_folder if Path(source).is_dir() else named
        present = ", ".join(sorted(path.name for path in self.folder.glob("det/*"))) or "nothing"
        raise InputError(f"{wanted}.txt: no such detections; det/ of {self.name} holds {present}")

    def detections(self, source: str = PUBLIC_DETECTIONS) -> Table:
        return self.open_detections(source).table

    def open_detections(self, source: str = PUBLIC_DETECTIONS) -> TableFile:
        """With the frames that the detector saw and the cuts, if they were stored."""
        return self._cut(open_detections(self.detections_path(source), self.hints))

    def ground_truth(self) -> Table:
        """Every row, with those flagged to be ignored: scoring needs them."""
        return self._cut(open_truth(self.ground_truth_path, self.hints)).table

    @property
    def hints(self) -> Hints:
        images = tuple(path.stem for path in list_images(self.folder / self.image_folder))
        return self.options._replace(frame_size=self.frame_size, name=self.name, images=images)

    def warps(self) -> np.ndarray:
        return read_warps(self.warps_path, self.total_frames, self.first)[: self.frames]

    def with_hints(self, hints: Hints) -> "SequenceFolder":
        size = hints.frame_size or self.frame_size
        return dataclasses.replace(self, options=hints, frame_size=size)

    def image_paths(self) -> list[Path]:
        folder = self.folder / self.image_folder
        paths = list_images(folder)
        if len(paths) < self.total_frames:
            raise InputError(f"{folder}: has {len(paths)} images of {self.total_frames} frames")
        return paths[self.first - 1 : self.last]

    def _cut(self, file: TableFile) -> TableFile:
        if len(frames := file.table.frames):
            first, last = int(frames.min()), int(frames.max())
            from_0 = file.counts_from_0(self.total_frames)
            if last + from_0 > self.total_frames:
                raise InputError(
                    f"{file.name}: has frames {first}-{last}, "
                    f"but the sequence has frames 1-{self.total_frames}"
                )
            if file.first_frame == 0 or not (from_0 or file.first_frame):
                self._check_numbering(file.name, 0 if from_0 else first, last)
        return file.from_frame_1(self.total_frames).between(self.first, self.last)

    def _check_numbering(self, name: str, first: int, last: int) -> None:
        """Beside a file that has a frame 0, one that has none must show that it counts from 1."""
        self._ranges[name] = first, last
        from_zero = [other for other, (low, _) in self._ranges.items() if low == 0]
        for other, (low, high) in self._ranges.items():
            if from_zero and low > 0 and high < self.total_frames:
                raise InputError(
                    f"{from_zero[0]} has frames 0-{self._ranges[from_zero[0]][1]} and {other} has "
                    f"{low}-{high}, which may count from 0 or 1; number both from 1"
                )


def is_sequence(folder: Path) -> bool:
    return any((folder / part).exists() for part in ("seqinfo.ini", "gt/gt.txt", "det", "img1"))


def open_sequence(folder: Path, shape: str | None = None) -> SequenceFolder:
    """The whole sequence. Without `seqinfo.ini`, its length is found from its files of `shape`."""
    path = folder / "seqinfo.ini"
    try:
        parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=";#")
        parser.read_string(read_text(path) if path.exists() else "[Sequence]")
        info = {name.lower(): section for name, section in parser.items()}["sequence"]
        fps = info.getfloat("frameRate", DEFAULT_FPS)
        length = info.getint("seqLength")
        width, height = (info.getint(side, 0) for side in ("imWidth", "imHeight"))
    except KeyError as error:
        raise InputError(f"{path}: has no [Sequence] section") from error
    except (configparser.Error, ValueError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from error
    if "frameRate" not in info:
        logger.warning("%s: no frameRate in a seqinfo.ini; assuming %g", folder, DEFAULT_FPS)
    if not 0 < fps < np.inf:
        raise InputError(f"{path}: frameRate is {fps:g}; it must be above 0")
    image_folder = info.get("imDir", "img1")
    if length is None:
        length = len(list_images(folder / image_folder)) or _frames_in_tables(folder, shape)
    if not 0 < length <= MAX_FRAMES:
        raise InputError(f"{folder}: has {length:,} frames; the limits are 1 and {MAX_FRAMES:,}")
    return SequenceFolder(
        folder.resolve() if folder.name in ("", "..") else folder,
        fps,
        length,
        1,
        length,
        image_folder,
        (width, height) if min(width, height) > 0 else None,
    )


def list_images(folder: Path) -> list[Path]:
    paths = folder.glob("[!.]*")
    return natsorted(path for path in paths if path.suffix.lower() in _IMAGE_SUFFIXES)


def _frames_in_tables(folder: Path, shape: str | None) -> int:
    paths = [
        path for part in ("gt/gt.*", "det/[!.]*", "gt.*", "det.*") for path in folder.glob(part)
    ]
    return max((count_frames(path, shape) for path in paths if is_table(path)), default=0)
