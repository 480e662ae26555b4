"""Putting a recording's report together."""

import dataclasses
import hashlib
import json
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cuetrack_jax.analysis.counter import MARGIN, Counter
from cuetrack_jax.analysis.counts import Counts
from cuetrack_jax.analysis.ground import Ground
from cuetrack_jax.analysis.matching import IGNORED, match
from cuetrack_jax.analysis.mistakes import are_shared, list_mistakes
from cuetrack_jax.analysis.paths import PointName, points_of
from cuetrack_jax.analysis.picture_size import Size, extent, find_misfit
from cuetrack_jax.analysis.places import Place
from cuetrack_jax.analysis.plans import CameraPlan
from cuetrack_jax.analysis.recording import TrackedRecording, picture_size
from cuetrack_jax.analysis.report import clock, data, pictures
from cuetrack_jax.analysis.report.background import Background, counting_options, site_entry
from cuetrack_jax.analysis.report.doubts import find_doubts
from cuetrack_jax.analysis.report.folder import INDEX, PAGE, check_folder, replacing_report
from cuetrack_jax.analysis.report.intervals import describe_totals
from cuetrack_jax.analysis.report.source import find_source
from cuetrack_jax.analysis.sources import SourceCounts
from cuetrack_jax.analysis.timing import first_frame, with_times
from cuetrack_jax.errors import InputError, printable
from cuetrack_jax.evaluation.protocol import Case, ScoringRules, choose_protocol
from cuetrack_jax.evaluation.scoring import COMBINED, Scores, score
from cuetrack_jax.io.masks import mask_size
from cuetrack_jax.io.shapes import as_boxes
from cuetrack_jax.io.sidecars import sidecars
from cuetrack_jax.pipeline.blur import boxes_to_hide
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)

VERSION = 2
_NO_BACKGROUND = Background()
_MOST_MENDED_ROWS = 2_000_000  # The page holds the file as one string, and those end at 512 MB.
_TOO_LONG = f"Tracks can be mended here only in a file of up to {_MOST_MENDED_ROWS:,} rows."
_CANNOT_SAVE = (
    "These tracks cannot be mended here: the page cannot write this file's format, and a copy "
    "would lose the rows or columns that are not shown. Make a CSV file with cuetrack convert, "
    "and report that."
)


def write_report(
    folder: str | os.PathLike,
    recording: TrackedRecording,
    places: Sequence[Place] = (),
    *,
    truth: Table | None = None,
    protocol: ScoringRules | None = None,
    compare: TrackedRecording | None = None,
    point: PointName = "foot",
    margin: float = MARGIN,
    ground: Ground | None = None,
    point_size: float | None = None,
    blur: bool = False,
    background: Background = _NO_BACKGROUND,
    advance: Callable[[int], None] = lambda frames: None,
) -> list[Scores]:
    """Writes `folder/index.html`, and returns each result's scores if there is a `truth`.

    `compare` is a second result to lay beside the first. `blur` hides the objects of both, and of
    the truth, in every picture. `advance` is told of the video's frames as they are written. For
    the other options see `Counter`. Every row is drawn and judged as an upright box: the one
    around an oriented box, or a square of `point_size` around a point.
    """
    folder, footage, fps = Path(folder), recording.pictures, recording.fps
    check_folder(folder, footage.files if footage else ())
    if truth is not None and "points" in (truth.shape, recording.tracks.shape):
        raise InputError(f"{recording.name}: mistakes are listed for boxes; score points with eval")
    truth = None if truth is None else as_boxes(truth)
    results = [
        dataclasses.replace(one, tracks=as_boxes(one.tracks, point_size))
        for one in filter(None, [recording, compare])
    ]
    tables = [*(one.tracks for one in results), *([] if truth is None else [truth])]
    spans = background.observed.spans if background.observed else ()
    first, start = (spans[0].first_frame, spans[0].time) if spans else (first_frame(*tables), 0.0)
    last = max(int(table.frames.max(initial=first)) for table in tables)
    last = max(last, spans[-1].first_frame + spans[-1].frames - 1) if spans else last
    if footage and footage.length and last - first > footage.length:  # a length may be one short
        raise _too_short_error(recording, last, footage.length)
    size, notes = _fitting_size(
        results, background.is_size_known or bool(mask_size(recording.tracks)), blur
    )
    reading = list(background.reading_options)
    # A size that the file records is left out, so that the options suit other cameras' files too.
    if size and not (background.observed and background.observed.frame_size == tuple(size)):
        reading += ["--frame-size", "{}x{}".format(*size)]
    counting: dict[str, Any] = {"point": point, "margin": margin, "ground": ground}
    plan = CameraPlan(tuple(places), counting, background.entry)
    point = "centre" if recording.tracks.shape == "points" else point
    rules: dict[str, Any] = counting | {"point": point}
    counter = Counter(places, fps, frame_size=size, point_size=point_size, **rules)
    size = size or extent(tables, places)
    if truth is not None and protocol is None:
        protocol = choose_protocol({recording.name: Case(truth, recording.tracks)})
    described, layers = _judge(results, truth, protocol, point)
    if footage and blur:
        tables += [as_boxes(table, point_size) for table in background.also_blurred]
        hidden = Table.concatenate(boxes_to_hide(table, fps) for table in tables)
        footage = pictures.blurred(footage, hidden, first, size)
    source, is_long = None, len(recording.tracks) > _MOST_MENDED_ROWS
    if not is_long:
        source = find_source(recording.tracks, recording.name, background.path, background.hints)
    if len(recording.tracks) and not source:
        notes.append(_TOO_LONG if is_long else _CANNOT_SAVE)
    timed = with_times(recording.tracks, fps, first)
    with replacing_report(folder, (PAGE / INDEX).read_text(encoding="utf-8")) as files:
        video_times = pictures.write_video(files, footage, fps, advance) if footage else None
        if video_times is not None:
            if last - first > len(video_times):
                raise _too_short_error(recording, last, len(video_times))
            last = max(last, first + len(video_times) - 1)
        frames = range(first, last + 1)
        counts = _count(counter, timed, fps, frames, plan, is_alone=not background.has_overview)
        pictures.write_heat_map(files, points_of(recording.tracks, point), size)
        if source and source.is_shown:
            data.write_script(files / "source.js", "receiveSource({});", source.text)
        fingerprint = _digest(recording.name, source.text if source else described[0]["tracks"])
        site = _describe_site(recording.name, plan, background, fingerprint)
        doubts = find_doubts(results[0].tracks, fps, size) if truth is None else []
        content = {
            "version": VERSION,
            "about": printable(background.about),
            "hasOverview": background.has_overview,
            "notes": notes,
            "first": first,
            "last": last,
            "fps": fps,
            "times": clock.frame_times(timed, fps, frames, start, video_times),
            "clock": clock.clock_settings(background.observed),
            "size": size,
            "hasVideo": footage is not None,
            "protocol": None if truth is None else protocol,
            "results": described,
            "doubts": [doubt._asdict() for doubt in doubts],
            "source": source and source.describe() | {"sidecars": _sidecar_names(background.path)},
            "fingerprint": _digest(fingerprint, first, len(timed)),
            "pieces": data.write_boxes(files, layers),
            "inView": data.in_view(recording.tracks, frames),
            "places": [data.describe_place(place, counts, frames) for place in places],
            "events": data.describe_events(counts),
            "totals": describe_totals(
                SourceCounts.of(recording.name, counts, background.observed), background.every
            ),
            "site": site,
            "options": {"counting": counting_options(site["entry"]), "reading": reading},
        }
        data.write_script(files / "data.js", "const report = {};", content)
    return [one["scores"] for one in described if truth is not None]


def _fitting_size(
    results: Sequence[TrackedRecording], is_known: bool, blur: bool
) -> tuple[Size | None, list[str]]:
    """The size of the picture in which the tracks were made, if known, and notes on misfits."""
    first = results[0]
    size = first.frame_size or (picture_size(first.pictures) if first.pictures else None)
    notes = []
    for result in results:
        misfit = size and find_misfit(result.tracks, size)
        if not misfit or (is_known and not misfit.likely_size):
            continue
        note = f"{result.name}: {misfit.note}"
        if blur and first.pictures and not is_known:
            raise InputError(f"{note}, so blurring could miss; give the tracks' own `frame_size`")
        if misfit.likely_size and result is first and not is_known:
            size = misfit.likely_size
            note += ", so they are drawn as if made at {} x {}".format(*size)
        logger.warning("%s; see `frame_size`", note)
        notes.append(printable(f"{note}. Give the size that they were made at with --frame-size."))
    return size, notes


def _count(
    counter: Counter, tracks: Table, fps: float, frames: range, plan: CameraPlan, *, is_alone: bool
) -> Counts:
    """The footage may go on after the last track. One file of many gets no advice on its lines."""
    if len(tracks):
        end_time = tracks.times.max() + (frames[-1] - tracks.frames.max()) / fps
        counter.update(plan.without_ignored(tracks), now=(frames[-1], float(end_time)))
    return plan.of_its_classes(counter.finish(notes=is_alone))


def _judge(
    results: Sequence[TrackedRecording],
    truth: Table | None,
    protocol: ScoringRules | None,
    point: PointName,
) -> tuple[list[dict[str, Any]], list[data.Layer]]:
    """Each result's description, and two layers for each: its own boxes, and the true ones."""
    described: list[dict[str, Any]] = [
        {
            "name": printable(one.name),
            "tracks": data.describe_tracks(one.tracks, one.fps, point),
            "mistakes": [],
        }
        for one in results
    ]
    if truth is None or protocol is None:
        tables = [table for one in results for table in (one.tracks, Table())]
        return described, [data.Layer(table, np.zeros(len(table), int)) for table in tables]
    matchings = [match(Case(truth, one.tracks), protocol) for one in results]
    mistakes, layers = list(map(list_mistakes, matchings)), []
    for at, (result, matching) in enumerate(zip(results, matchings, strict=True)):
        shared = are_shared(mistakes[at], mistakes[at - 1], matchings[at - 1], result.fps)
        cases = {result.name: Case(truth, result.tracks)}
        described[at]["scores"] = score(cases, protocol)[COMBINED]
        described[at]["mistakes"] = [
            mistake._asdict() | ({"whose": "both" if both else "own"} if len(results) > 1 else {})
            for mistake, both in zip(mistakes[at], shared, strict=True)
        ]
        judged = matching.found_by != IGNORED
        layers.append(data.Layer(matching.results, matching.found))
        layers.append(data.Layer(matching.truth[judged], matching.found_by[judged]))
    return described, layers


def _describe_site(
    name: str, plan: CameraPlan, background: Background, fingerprint: str
) -> dict[str, Any]:
    """Drawings are stored under `key`, which the pages of a site share until the site changes."""
    camera = printable(background.camera or Path(name).stem)
    entry = site_entry(plan)
    if background.only_classes:
        entry.setdefault("classes", background.only_classes)
    is_shared = background.has_overview and background.site
    key = _digest(dict(background.site)) if is_shared else _digest(fingerprint, camera, entry)
    others = [pair for pair in background.site.items() if pair[0] != camera]
    return {"key": key, "camera": camera, "entry": entry, "others": others}


def _sidecar_names(path: Path | None) -> list[str]:
    """Of the files that go with the tracks by their name, and so not with a renamed copy."""
    files = sidecars(path) if path and path.is_file() else []
    return [printable(one.name) for one in files if one.exists()]


def _digest(*contents: Any) -> str:
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:20]


def _too_short_error(recording: TrackedRecording, last: int, length: int) -> InputError:
    return InputError(f"{recording.name}: the boxes reach frame {last}, but the video has {length}")
