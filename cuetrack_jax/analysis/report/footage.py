"""Finding a file's footage in a folder of recordings."""

import contextlib
import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

from cuetrack_jax.analysis.folders import TracksFile
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.observed import Span
from cuetrack_jax.io.pictures import PictureReader, Pictures
from cuetrack_jax.io.video import open_video

_VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi", ".webm", ".m4v", ".ts", ".mts", ".mpg")


def joined_videos(file: TracksFile, folder: Path) -> PictureReader | None:
    """The videos that the file's `.observed.json` names, as one, if the folder has them all."""
    spans = _by_video(file.observed.spans) if file.observed else []
    paths = [folder / span.video for span in spans]
    # Both files may come from somebody else, and must not bring other videos into a report.
    is_inside = all(not (Path(s.video).anchor or ".." in Path(s.video).parts) for s in spans)
    if not (spans and is_inside and all(path.is_file() for path in paths)):
        return None

    def read() -> Pictures:
        for span, path in zip(spans, paths, strict=True):
            yield from _pictures_of(span, path, spans[0])

    frames = sum(span.frames for span in spans)
    return dataclasses.replace(open_video(paths[0]), length=frames, read=read, files=tuple(paths))


def _by_video(spans: Sequence[Span]) -> list[Span]:
    """A video with pauses has several spans. Here its first stands for all their frames."""
    videos = (list(own) for _, own in itertools.groupby(spans, lambda span: span.video))
    return [dataclasses.replace(own[0], frames=sum(one.frames for one in own)) for own in videos]


def _pictures_of(span: Span, path: Path, first: Span) -> Pictures:
    count, skipped = 0, span.first_frame - first.first_frame
    with contextlib.closing(open_video(path).read()) as pictures:
        for count, picture in enumerate(itertools.islice(pictures, span.frames), start=1):
            yield picture.at(skipped + count, span.time - first.time + picture.time)
    if count < span.frames:
        raise InputError(f"{path}: has {count} frames, but {span.frames} were tracked")


def namesake(file: TracksFile, folder: Path) -> Path | None:
    """The video or the folder of images that has the file's name."""
    endings = [*_VIDEO_SUFFIXES, *map(str.upper, _VIDEO_SUFFIXES), ""]
    paths = (folder / f"{file.name}{ending}" for ending in endings)
    return next((path for path in paths if path.exists()), None)
