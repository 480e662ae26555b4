"""One sequence folder in MOTChallenge's layout, cut to a range of frames."""

import configparser
import dataclasses
import logging
from pathlib import Path

import numpy as np
from natsort import natsorted

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.class_lists import is_class_list
from cuetrack_jax.io.files import read_text
from cuetrack_jax.io.reading import BoxFormat, Hints
from cuetrack_jax.io.tables import (
    find_detections,
    find_table,
    is_table,
    read_detections,
    read_tracks,
    read_truth,
)
from cuetrack_jax.io.warps import read_warps
from cuetrack_jax.limits import MAX_FRAMES
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)

DEFAULT_FPS = 30.0
PUBLIC_DETECTIONS = "det"
_IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp"}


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
    box_format: BoxFormat | None = None
    copies: tuple[str, ...] = ()  # MOT17's other folders for the same video, left out
    _ranges: dict[Path, tuple[int, int]] = dataclasses.field(default_factory=dict, compare=False)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def frames(self) -> int:
        return self.last - self.first + 1

    @property
    def ground_truth_path(self) -> Path:
        return find_table(self.folder / "gt", "gt") or self.folder / "gt" / "gt.txt"

    @property
    def warps_path(self) -> Path:
        return self.folder / "warps.txt"

    def detections_path(self, source: str) -> Path:
        """`source` is a name under `det/`, a folder with a file for each sequence, or a file."""
        named, in_folder = self.folder / "det" / source, Path(source) / self.name
        found = find_table(named.parent, named.name) or find_detections(Path(source), self.name)
        if found or Path(source).is_file():
            return found or Path(source)
        wanted = in_folder if Path(source).is_dir() else named
        present = ", ".join(sorted(path.name for path in self.folder.glob("det/*"))) or "nothing"
        raise InputError(f"{wanted}.txt: no such detections; det/ of {self.name} holds {present}")

    def detections(self, source: str = PUBLIC_DETECTIONS) -> Table:
        path = self.detections_path(source)
        return self._cut(read_detections(path, self.hints), path)

    def ground_truth(self) -> Table:
        """Every row, with those flagged to be ignored: scoring needs them."""
        path = self.ground_truth_path
        return self._cut(read_truth(path, self.hints), path)

    @property
    def hints(self) -> Hints:
        images = tuple(path.stem for path in list_images(self.folder / self.image_folder))
        return Hints(self.box_format, self.frame_size, self.name, images)

    def warps(self) -> np.ndarray:
        return read_warps(self.warps_path, self.total_frames, self.first)[: self.frames]

    def with_hints(self, hints: Hints) -> "SequenceFolder":
        size = hints.frame_size or self.frame_size
        return dataclasses.replace(self, box_format=hints.box_format, frame_size=size)

    def image_paths(self) -> list[Path]:
        folder = self.folder / self.image_folder
        paths = list_images(folder)
        if len(paths) < self.total_frames:
            raise InputError(f"{folder}: has {len(paths)} images of {self.total_frames} frames")
        return paths[self.first - 1 : self.last]

    def _cut(self, table: Table, path: Path) -> Table:
        frames = table.frames
        if len(table) and frames.max() + (frames.min() == 0) > self.total_frames:
            raise InputError(
                f"{path}: has frames {frames.min()}-{frames.max()}, "
                f"but the sequence has frames 1-{self.total_frames}"
            )
        if len(table):
            self._check_numbering(path, int(frames.min()), int(frames.max()))
        if len(table) and frames.min() == 0:
            logger.warning("%s: counts frames from 0, so its frame 0 is read as frame 1", path)
            frames = frames + 1
        inside = (frames >= self.first) & (frames <= self.last)
        return table.replace(frames=frames - self.first + 1)[inside]

    def _check_numbering(self, path: Path, first: int, last: int) -> None:
        """Beside a file that has a frame 0, one that has none must show that it counts from 1."""
        self._ranges[path] = first, last
        from_zero = [other for other, (low, _) in self._ranges.items() if low == 0]
        for other, (low, high) in self._ranges.items():
            if from_zero and low > 0 and high < self.total_frames:
                raise InputError(
                    f"{from_zero[0]} has frames 0-{self._ranges[from_zero[0]][1]} and {other} has "
                    f"{low}-{high}, which may count from 0 or 1; number both from 1"
                )


def is_sequence(folder: Path) -> bool:
    return any((folder / part).exists() for part in ("seqinfo.ini", "gt/gt.txt", "det", "img1"))


def open_sequence(folder: Path) -> SequenceFolder:
    """The whole sequence. Without `seqinfo.ini`, its length is found from its files."""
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
        length = len(list_images(folder / image_folder)) or _frames_in_tables(folder)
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


def _frames_in_tables(folder: Path) -> int:
    any_boxes = Hints(box_format="xywh")  # only the frames matter here
    tables = [read_tracks(path, any_boxes) for path in folder.glob("gt/gt.*") if is_table(path)]
    paths = (path for path in folder.glob("det/[!.]*") if not is_class_list(path))
    tables += [read_detections(path, any_boxes) for path in filter(is_table, paths)]
    frames = [table.frames for table in tables if len(table)]
    return int(max((column.max() + (column.min() == 0) for column in frames), default=0))
