"""Finding the videos, and what can be known of each without decoding it."""

import contextlib
import dataclasses
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path, PurePosixPath

import av
from natsort import natsorted

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.clock import HEADER_ONLY, clock_in_metadata
from cuetrack_jax.io.label_folders import is_label_folder
from cuetrack_jax.io.observed import LEAST_OVERLAP, to_stamp
from cuetrack_jax.io.sequences import is_sequence, list_images

_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".ts", ".mts", ".m2ts", ".mpg"),
    *(".mpeg", ".asf", ".wmv", ".flv", ".mxf", ".ogv", ".dav", ".mjpg", ".mjpeg"),
    *(".h264", ".264", ".h265", ".265", ".hevc"),
}
_SEEKABLE_FORMATS = ("mov", "avi", "matroska")  # They have an index, and one run of time stamps.
_CHAPTER = re.compile(r"(?<![^/])G(?:OPR|[PHX](\d\d))(\d{4})(?=\.)")  # and the video's number
# Seconds from the end of one file to the clock of the next, for the two to be one recording.
# Names are cut to whole seconds, and recorders drop a few frames.
_LONGEST_GAP = 1.5
_STILLS_A_VIDEO = 2  # Recorders leave thumbnails and notes beside their videos.


@dataclasses.dataclass(frozen=True)
class Video:
    path: Path  # absolute
    name: str  # from the folder that was given, with slashes
    in_folder: bool  # or else it was named by itself
    size: int = 0  # bytes
    modified: int = 0  # nanoseconds since 1970
    seconds: float = 0  # by its header; 0 for a file that cannot be read in parts
    created: datetime | None = None  # by its metadata

    @property
    def top(self) -> Path:
        """The folder from which its name starts."""
        return self.path.parents[self.name.count("/")]

    @property
    def stem(self) -> str:
        """Its name without the suffix."""
        return PurePosixPath(self.name).with_suffix("").as_posix()


def meets(clock: datetime, seconds: float, next_clock: datetime) -> bool:
    """Whether a video of this clock and length ends where the next begins."""
    gap = to_stamp(next_clock) - to_stamp(clock) - seconds
    is_comparable = (clock.tzinfo is None) == (next_clock.tzinfo is None)
    return is_comparable and -min(LEAST_OVERLAP, seconds / 2) < gap <= _LONGEST_GAP


def overlapping_pairs(clocks: Mapping[Video, datetime]) -> list[tuple[Video, Video]]:
    """By the lengths that their headers state. Each video that overlaps any is in some pair."""
    pairs, end, last = [], -float("inf"), None
    spans = [(to_stamp(clock), video) for video, clock in clocks.items() if video.size]
    for start, video in sorted(spans, key=lambda span: span[0]):
        if last and start <= end - min(LEAST_OVERLAP, last.seconds / 2):
            pairs.append((last, video))
        if start + video.seconds >= end:
            end, last = start + video.seconds, video
    return pairs


def mostly_overlap(clocks: Mapping[Video, datetime]) -> bool:
    return len(set(itertools.chain(*overlapping_pairs(clocks)))) > 0.75 * len(clocks)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.is_dir()


def is_folder_of_videos(path: Path) -> bool:
    """A sequence folder is not, nor is one of images or labels with the odd video among them."""
    if not path.is_dir() or is_sequence(path):
        return False
    stills = len(list_images(path)) or is_label_folder(path) * len(list(path.glob("*.txt")))
    needed = max(-(-stills // _STILLS_A_VIDEO), 1)
    return len(list(itertools.islice(_videos_in(path, []), needed))) == needed


def find_videos(sources: Sequence[Path]) -> tuple[list[Video], list[InputError]]:
    """The files among `sources` and the videos in its folders, each once, and what was unreadable.

    Their names start from the deepest folder that holds all the sources.
    """
    sources = [Path(os.path.abspath(path)) for path in sources]  # noqa: PTH100 (links give names)
    top = os.path.commonpath([path if path.is_dir() else path.parent for path in sources])
    found: dict[Path, Video] = {}
    errors: list[InputError] = []
    for source in sources:
        paths = list(_videos_in(source, errors)) if source.is_dir() else [source]
        if not paths:
            errors.append(InputError(f"{source}: holds no videos"))
        for path in paths:
            video = Video(path, path.relative_to(top).as_posix(), path != source)
            found.setdefault(Path(os.path.realpath(path)), _with_header(video))
    return in_order(found.values()), errors


def in_order(videos: Iterable[Video]) -> list[Video]:
    """By name, with `2` before `10`, and with each GoPro video's chapters together.

    Those all carry the time at which the first began, so each later one gets its own.
    """
    ordered = natsorted(videos, key=lambda video: _CHAPTER.sub(r"\2-\1", video.name))
    for at, (before, video) in enumerate(itertools.pairwise(list(ordered)), start=1):
        whole = {_CHAPTER.sub(r"\2", one.name) for one in (before, video)}
        began = ordered[at - 1].created
        if began and len(whole) == 1 and video.created == before.created:
            created = began + timedelta(seconds=before.seconds)
            ordered[at] = dataclasses.replace(video, created=created)
    return ordered


def _videos_in(
    folder: Path, errors: list[InputError], above: Sequence[Path] = ()
) -> Iterator[Path]:
    """Hidden files and folders are passed over, and so are links that lead back up."""
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        errors.append(InputError(f"{folder}: {error.strerror}"))
        return
    above = [*above, folder.resolve()]
    for path in paths:
        if is_video(path):
            yield path
        elif path.is_dir() and not any(one.is_relative_to(path.resolve()) for one in above):
            yield from _videos_in(path, errors, above)


def _with_header(video: Video) -> Video:
    """A file that cannot be opened stays as it is, and is reported when its turn comes."""
    with contextlib.suppress(OSError, av.FFmpegError):
        status = video.path.stat()
        video = dataclasses.replace(video, size=status.st_size, modified=status.st_mtime_ns)
        if not video.path.is_file():
            return video
        with av.open(str(video.path), options=HEADER_ONLY, metadata_errors="replace") as container:
            seekable, seconds = container.format.name.split(",")[0] in _SEEKABLE_FORMATS, 0.0
            if seekable and (stream := next(iter(container.streams.video), None)):
                own = float((stream.duration or 0) * (stream.time_base or 0))
                seconds = max(own or (container.duration or 0) / av.time_base, 0)
            created = clock_in_metadata(container.metadata)
        return dataclasses.replace(video, seconds=seconds, created=created)
    return video
