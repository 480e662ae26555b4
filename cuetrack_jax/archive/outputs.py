"""The last step: naming the user's files of tracks, and writing them from the stored ones."""

import collections
import contextlib
import dataclasses
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.archive import store
from cuetrack_jax.archive.cameras import Camera
from cuetrack_jax.archive.videos import Video
from cuetrack_jax.detectors.protocol import class_indices
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.files import write_text
from cuetrack_jax.io.observed import Observed, Span, observed_path, read_observed, write_observed
from cuetrack_jax.io.sidecars import write_class_names
from cuetrack_jax.io.track_files import TRACK_SUFFIXES, writing_tracks
from cuetrack_jax.pipeline.clocking import with_clock
from cuetrack_jax.pipeline.output_paths import paths_for
from cuetrack_jax.table import Table

_STORE_NAME = ".cuetrack"


class Layout(NamedTuple):
    paths: dict[Video, Path]  # Videos that share a path are successive ones of one camera.
    store: Path
    is_folder: bool  # The user named a folder, and so has not named each file that is replaced.


class Member(NamedTuple):
    """One video of a file of tracks."""

    video: Video
    tracks: Path  # in the store
    span: Span  # its place in the file
    begins: bool  # It begins a recording, whose stored IDs count from 1 again.


class Output(NamedTuple):
    path: Path
    observed: Observed
    members: list[Member]
    classes: tuple[str | int, ...]  # the site's; none means all
    receipt: Path
    settings_key: str  # see `gone_videos`
    is_guarded: bool  # It replaces only a file that we wrote.

    @property
    def source(self) -> Path:
        return self.members[0].video.path

    @property
    def key(self) -> str:
        names = [member.tracks.name for member in self.members]
        return store.key_of(dataclasses.asdict(self.observed), names, self.classes)


def lay_out(cameras: Sequence[Camera], out: Path, suffix: str | None, join: bool) -> Layout:
    """A folder mirrors the videos' folders, and a file stands for one file for each camera.

    Videos that were named one by one get the names that any sources get, as far as those differ.
    """
    videos = [one.video for camera in cameras for one in camera.videos]
    were_named = not any(video.in_folder for video in videos)
    stems = [video.path.stem for video in videos]
    if not (were_named and len({stem.casefold() for stem in stems}) == len(stems)):
        stems = [video.stem for video in videos]
    uses = collections.Counter(stem.casefold() for stem in stems)
    stems = [s if uses[s.casefold()] == 1 else v.name for s, v in zip(stems, videos, strict=True)]
    if _is_folder(out):
        suffix = suffix or (".txt" if were_named else ".csv")
        paths = [out / f"{stem}{suffix}" for stem in stems]
        return Layout(dict(zip(videos, paths, strict=True)), _store_for(out), True)
    if suffix and suffix != out.suffix.lower():
        raise InputError(f"{out}: its name says the format; `format` is for a folder")
    if were_named and not join:
        paths = paths_for([stem.replace("/", "-") for stem in stems], out, TRACK_SUFFIXES)
    else:
        own = paths_for([camera.name.replace("/", "-") for camera in cameras], out, TRACK_SUFFIXES)
        paths = [path for path, camera in zip(own, cameras, strict=True) for _ in camera.videos]
    return Layout(dict(zip(videos, paths, strict=True)), _store_for(out), False)


def gone_videos(out: Path, present: Sequence[Video], settings_key: str) -> list[Video]:
    """The videos that were deleted from the same folders after their tracks were written.

    Recorders delete their oldest files. These stay in their recordings through their stored
    detections, so that no ID, clock or count changes, for as long as their file of tracks exists.
    `settings_key` stands for the options on which those detections and clocks depend.
    """
    folder, gone = _store_for(out), []
    tops, stems = {one.top for one in present if one.in_folder}, {one.stem for one in present}
    contents = {(one.size, one.modified) for one in present}  # by which a renamed video is known
    for receipt in map(_read_receipt, sorted(folder.glob("*.json"))):
        videos = [
            video
            for video in map(_as_video, receipt.get("videos", ()))
            if video.in_folder and video.top in tops and not os.path.lexists(video.path)
            if video.stem not in stems and (video.size, video.modified) not in contents
        ]
        if not (videos and (path := folder.parent / receipt["path"]).exists()):
            continue
        if receipt["settings"] == settings_key:
            gone += videos
        elif not _is_folder(out):
            raise InputError(
                f"{path}: holds the tracks of {videos[0].name}, which has gone and cannot be "
                "tracked with these options; move the file away, or choose another `out`"
            )
    return list({video.name: video for video in gone}.values())  # each format has its receipt


def _as_video(fields: dict[str, Any]) -> Video:
    created = fields["created"] and datetime.fromisoformat(fields["created"])
    return dataclasses.replace(Video(**fields), path=Path(fields["path"]), created=created)


def _is_folder(out: Path) -> bool:
    return out.is_dir() or not (out.suffix or out.exists())


def _store_for(out: Path) -> Path:
    return out / _STORE_NAME if _is_folder(out) else out.with_name(f".{out.name}{_STORE_NAME}")


def stored(output: Output) -> int | None:
    """Its number of tracks, if an earlier run has written just this file."""
    receipt = _read_receipt(output.receipt)
    is_there = output.path.exists() and observed_path(output.path).exists()
    return receipt["tracks"] if is_there and receipt.get("key") == output.key else None


def write(output: Output) -> int:
    """Returns the number of tracks. A receipt without a key claims the name until it is written."""
    earlier = _read_receipt(output.receipt)
    if output.is_guarded and output.path.exists():
        try:
            _check_is_ours(output, earlier)
        except InputError:
            _detach(output)
            raise
    if earlier and "key" not in earlier:
        store.remove_scratch(output.path)
        store.remove_scratch(observed_path(output.path))
    receipt: dict[str, Any] = {
        "version": store.VERSION,
        "source": str(output.source),
        "path": output.path.relative_to(output.receipt.parents[1]).as_posix(),
        "settings": output.settings_key,
        "videos": [dataclasses.asdict(member.video) for member in output.members],
    }
    write_text(output.receipt, json.dumps(receipt, default=str))
    ids, names = np.empty(0, np.int64), tuple[str, ...]()
    with writing_tracks(output.path) as write_rows:
        for tracks in _rows(output):
            write_rows(tracks)
            ids, names = np.union1d(ids, tracks.ids), tracks.class_names or names
    if output.is_guarded and output.path.suffix == ".txt":
        write_class_names(output.path, names)
    write_observed(output.path, output.observed)
    receipt |= {"key": output.key, "tracks": len(ids), "sha256": _digest(output.path)}
    write_text(output.receipt, json.dumps(receipt, default=str))
    return len(ids)


def _rows(output: Output) -> Iterator[Table]:
    observed, ids_before, last_id = output.observed, 0, 0
    has_clock = any(span.start for span in observed.spans)
    for _, path, span, begins in output.members:
        ids_before, own = (
            last_id if begins else ids_before,
            dataclasses.replace(observed, spans=(span,)),
        )
        for tracks in map(store.as_table, store.read_blocks(path)):
            tracks = _of_classes(tracks, output.classes)
            tracks = tracks.replace(
                frames=tracks.frames + span.first_frame - 1,
                times=tracks.times + span.time,
                ids=tracks.ids + ids_before,
            )
            last_id = tracks.ids.max(initial=last_id)
            yield with_clock(tracks, own, output.path) if has_clock else tracks


def _of_classes(tracks: Table, classes: Sequence[str | int]) -> Table:
    """Tracks are chosen, not detections, so that a car that is once called a truck stays whole."""
    if not (classes and tracks.class_names):
        return tracks
    spelt = {name.casefold(): name for name in tracks.class_names}
    wanted = [spelt.get(str(one).casefold(), str(one)) for one in classes]
    try:
        return tracks[np.isin(tracks.classes, class_indices(wanted, tracks.class_names))]
    except InputError as error:
        raise InputError(f"in the site file, {error}") from None


def _check_is_ours(output: Output, receipt: dict[str, Any]) -> None:
    """Without a receipt, as after the store was deleted, the file beside it tells."""
    remedy = "move it away, or choose another `out`"
    if not receipt and not observed_path(output.path).exists():
        raise InputError(f"{output.path}: exists, and is not from this command; {remedy}")
    if "sha256" in receipt and receipt["sha256"] != _digest(output.path):
        raise InputError(f"{output.path}: has been edited since it was written; {remedy}")
    earlier = Path(receipt.get("source", output.source))
    if earlier.exists() and not earlier.samefile(output.source):
        raise InputError(f"{output.path}: holds the tracks of {earlier}; {remedy}")


def _detach(output: Output) -> None:
    """A file that stays as it was must not go on from one whose IDs are now this run's."""
    stale = output.observed.continues and read_observed(output.path)
    if stale and stale.continues:
        write_observed(output.path, dataclasses.replace(stale, continues=None))


def _read_receipt(path: Path) -> dict[str, Any]:
    with contextlib.suppress(FileNotFoundError, ValueError):
        return json.loads(path.read_bytes())
    return {}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
