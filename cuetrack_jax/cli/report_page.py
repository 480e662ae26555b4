"""One file's page, as `cuetrack report` is asked for it."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cuetrack_jax.analysis.folders import TracksFile
from cuetrack_jax.analysis.plans import CameraPlan, Plan
from cuetrack_jax.analysis.recording import (
    TrackedRecording,
    open_recording,
    picture_size,
    read_shown,
)
from cuetrack_jax.analysis.report import write_report
from cuetrack_jax.analysis.report.background import Background, site_entry
from cuetrack_jax.analysis.report.clock import has_even_times
from cuetrack_jax.analysis.report.footage import joined_videos, namesake
from cuetrack_jax.analysis.timed_tracks import read_timed
from cuetrack_jax.analysis.timing import first_frame
from cuetrack_jax.cli.frame_progress import frame_progress
from cuetrack_jax.cli.report_options import Options
from cuetrack_jax.cli.tracker_options import flatten
from cuetrack_jax.errors import InputError, printable
from cuetrack_jax.evaluation.classes import in_classes_of, only_classes, parse_class_map
from cuetrack_jax.evaluation.protocol import check_ranges
from cuetrack_jax.evaluation.result_files import read_case
from cuetrack_jax.evaluation.scoring import Scores
from cuetrack_jax.io.observed import Observed
from cuetrack_jax.io.site import ANY_CAMERA, Camera
from cuetrack_jax.io.tables import read_truth
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)


class Cameras:
    """The files' cameras and their plans. One that the site lacks has no places yet."""

    def __init__(self, plan: Plan, files: Sequence[TracksFile]) -> None:
        self.plan, self._site = plan, plan.site
        self._alone = len({file.camera for file in files}) == 1
        lacking = sorted({file.camera for file in files if not self._entry(file)})
        if (site := plan.site) and lacking:
            logger.warning("%s: has nothing yet for %s", site.path, ", ".join(map(repr, lacking)))
            site = dataclasses.replace(site, cameras={**site.cameras, ANY_CAMERA: Camera()})
            self.plan = dataclasses.replace(plan, site=site)
        own = Plan(self._site)  # without the options, which are for the cameras of this run
        names = self._site.cameras if self._site else ()
        self.entries: dict[str, dict[str, Any]] = {
            **{printable(name): site_entry(own.for_camera(name)) for name in names},
            **{self.name_of(file): site_entry(self.plan_of(file)) for file in files},
        }

    def plan_of(self, file: TracksFile) -> CameraPlan:
        size = file.observed.frame_size if file.observed else None
        return self.plan.for_camera(file.name, file.camera, alone=self._alone, size=size)

    def name_of(self, file: TracksFile) -> str:
        """That of the site's entry for its camera, if it has one of its own."""
        entry, entries = self._entry(file), self._site.cameras if self._site else {}
        names = (name for name, one in entries.items() if one is entry and name != ANY_CAMERA)
        return printable(next(names, file.camera))

    def _entry(self, file: TracksFile) -> Camera | None:
        return self._site.find(file.name, file.camera, alone=self._alone) if self._site else None


def write_page(
    options: Options, file: TracksFile, cameras: Cameras, folder: Path, *, is_one_of_many: bool
) -> list[Scores]:
    plan = cameras.plan_of(file)
    recording, observed = _open(options, file, is_one_of_many)
    recording.check(plan.places)
    hints = options.hints._replace(frame_size=recording.frame_size)
    truth = read_truth(options.ground_truth, hints) if options.ground_truth else None
    paths = [file.path, *filter(None, [options.compare])]
    whole = [_read(options, recording, path, truth, is_first=path is file.path) for path in paths]
    # Two runs' files often differ only in their folder.
    depth = 2 if options.compare and options.compare.name == file.path.name else 1
    first, *others = (
        dataclasses.replace(
            recording,
            name=file.name if is_one_of_many else "/".join(path.resolve().parts[-depth:]),
            tracks=_as_scored(options, only_classes(tracks, options.only_classes), truth),
        )
        for path, tracks in zip(paths, whole, strict=True)
    )
    background = Background(
        about=_about(options, file, recording),
        has_overview=is_one_of_many,
        path=file.path,
        hints=hints,
        is_size_known=bool(options.frame_size or (file.observed and file.observed.frame_size)),
        reading_options=_reading_options(options, recording, observed),
        observed=observed and observed.in_zone(plan.camera.time_zone),
        every=options.interval,
        also_blurred=[
            read_shown(path, hints, recording.length, every_row=True)
            for path in paths * options.blur
        ],
        camera=cameras.name_of(file),
        entry=plan.camera,
        only_classes=_class_names(only_classes(whole[0], options.only_classes))
        if options.only_classes
        else (),
        site=cameras.entries,
    )
    with frame_progress(printable(f"report of {file.name}"), recording.length) as advance:
        return write_report(
            folder,
            first,
            plan.places,
            truth=truth,
            protocol=options.protocol,
            compare=others[0] if others else None,
            point_size=options.point_size,
            blur=options.blur,
            background=background,
            advance=advance,
            **plan.counting,
        )


def _open(
    options: Options, file: TracksFile, is_one_of_many: bool
) -> tuple[TrackedRecording, Observed | None]:
    """Where the clock is known, the rows get their times as they do for `count`."""
    video, joined = options.video, None
    if video and video.is_dir() and (joined := joined_videos(file, video)):
        video = None
    elif video and is_one_of_many and not (video := namesake(file, video)):
        raise InputError(f"{options.video}: has no video for {file.name}")
    timed = file.observed and read_timed(file.path, file.observed, options.hints, options.fps)
    size = options.frame_size or (timed.observed.frame_size if timed else None)
    recording = open_recording(
        file.path,
        video,
        fps=timed.fps if timed else options.fps,
        box_format=options.box_format,
        frame_size=size or (picture_size(joined) if joined else None),
        shape=options.shape,
        first_frame=options.first_frame,
        truth_path=options.ground_truth,
    )
    if joined:
        recording = dataclasses.replace(recording, pictures=joined, length=joined.length)
    if not timed and "clock" in recording.tracks.extras:
        timed = read_timed(file.path, None, options.hints, options.fps)
        timed = timed if timed.observed.spans[0].start else None
    if not timed:
        return recording, None
    if len(recording.tracks):
        rows = Table.concatenate(timed.parts).in_frame_order()
        times = np.interp(recording.tracks.frames, rows.frames, rows.times)
        recording = dataclasses.replace(recording, tracks=recording.tracks.replace(times=times))
    return recording, timed.observed


def _read(
    options: Options,
    recording: TrackedRecording,
    path: Path,
    truth: Table | None,
    *,
    is_first: bool,
) -> Table:
    """With ground truth, a file is read as `eval` reads it, so that the scores are the same."""
    hints = options.hints._replace(frame_size=recording.frame_size)
    if truth is None:
        return recording.tracks if is_first else read_shown(path, hints, recording.length)
    case = read_case(truth, path, hints, recording.length)
    if not options.ignore_ranges:
        check_ranges(case, str(path), recording.length)
    return case.results.replace(times=np.nan) if options.fps else case.results


def _as_scored(options: Options, tracks: Table, truth: Table | None) -> Table:
    if truth is None:
        return tracks
    return in_classes_of(truth, tracks, parse_class_map(flatten(options.class_map)))


def _class_names(tracks: Table) -> list[str]:
    return list(filter(None, map(tracks.class_name, np.unique(tracks.classes).tolist())))


def _about(options: Options, file: TracksFile, recording: TrackedRecording) -> str:
    truth = options.ground_truth and options.ground_truth.resolve()
    facts = {
        "Camera": file.observed and file.camera,
        "Footage": recording.pictures and recording.pictures.name + ", blurred" * options.blur,
        # A sequence's ground truth is called gt.txt, whichever sequence it is.
        "Ground truth": truth and "/".join(truth.parts[-3 if truth.parent.name == "gt" else -1 :]),
        "Classes": ", ".join(options.only_classes),
    }
    return " · ".join(f"{name}: {value}" for name, value in facts.items() if value)


def _reading_options(
    options: Options, recording: TrackedRecording, observed: Observed | None
) -> list[str]:
    """`count` has no video, so it is told the rate that the report had from there."""
    tracks = recording.tracks
    is_by_rate = not observed and has_even_times(tracks, recording.fps, first_frame(tracks))
    values = {
        "fps": options.fps or (f"{recording.fps:.10g}" if is_by_rate else None),
        "box-format": options.box_format,
        "shape": options.shape,
        "point-size": options.point_size,
        "first-frame": None if options.first_frame is None else str(options.first_frame),
    }
    return [word for name, value in values.items() if value for word in (f"--{name}", str(value))]
