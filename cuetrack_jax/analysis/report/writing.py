"""Putting a report together."""

import dataclasses
import html
import math
import os
import string
import urllib.parse
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cuetrack_jax.analysis.counter import MARGIN, Counter
from cuetrack_jax.analysis.counts import Counts
from cuetrack_jax.analysis.ground import Ground
from cuetrack_jax.analysis.matching import IGNORED, match
from cuetrack_jax.analysis.mistakes import list_mistakes
from cuetrack_jax.analysis.paths import PointName, points_of
from cuetrack_jax.analysis.places import Place
from cuetrack_jax.analysis.recording import TrackedRecording, picture_size
from cuetrack_jax.analysis.report import data, pictures
from cuetrack_jax.analysis.report.folder import INDEX, PAGE, check_folder, replacing_report
from cuetrack_jax.analysis.timing import first_frame, with_times
from cuetrack_jax.errors import InputError, printable
from cuetrack_jax.evaluation.protocol import Case, ScoringRules, choose_protocol
from cuetrack_jax.evaluation.scoring import COMBINED, Scores, score
from cuetrack_jax.io.shapes import as_boxes
from cuetrack_jax.table import Table

VERSION = 1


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
    advance: Callable[[int], None] = lambda frames: None,
) -> list[Scores]:
    """Writes `folder/index.html`, and returns each result's scores if there is a `truth`.

    `compare` is a second result to lay beside the first. `advance` is told of the video's frames
    as they are written. For the other options see `Counter`. Every row is drawn and judged as an
    upright box: the one around an oriented box, or a square of `point_size` around a point.
    """
    folder, footage, fps = Path(folder), recording.pictures, recording.fps
    check_folder(folder, footage.files if footage else ())
    given = [recording, *filter(None, [compare])]
    if recording.tracks.shape == "points":
        point = "centre"
    if truth is not None and "points" in (truth.shape, recording.tracks.shape):
        raise InputError(f"{recording.name}: mistakes are listed for boxes; score points with eval")
    truth = None if truth is None else as_boxes(truth)
    results = [dataclasses.replace(one, tracks=as_boxes(one.tracks, point_size)) for one in given]
    tables = [*(one.tracks for one in results), *([] if truth is None else [truth])]
    first, last = first_frame(*tables), max(int(table.frames.max(initial=1)) for table in tables)
    size = recording.frame_size or (picture_size(footage) if footage else None)
    counter = Counter(
        places,
        fps,
        point=point,
        margin=margin,
        ground=ground,
        frame_size=size,
        point_size=point_size,
    )
    size = size or _extent(tables, places)
    if footage and footage.length and last - first > footage.length:  # a length may be one short
        raise _too_short_error(recording, last, footage.length)
    if truth is not None and protocol is None:
        protocol = choose_protocol({recording.name: Case(truth, recording.tracks)})
    described, layers = zip(*(_judge(one, truth, protocol, point) for one in results), strict=True)
    with replacing_report(folder, (PAGE / INDEX).read_text(encoding="utf-8")) as files:
        if footage:
            length = pictures.write_video(files, footage, fps, advance)
            if last - first > length:
                raise _too_short_error(recording, last, length)
            last = max(last, first + length - 1)
        frames = range(first, last + 1)
        counts = _count(counter, recording, frames)
        pictures.write_heat_map(files, points_of(recording.tracks, point), size)
        content = {
            "version": VERSION,
            "first": first,
            "last": last,
            "fps": fps,
            "size": size,
            "hasVideo": footage is not None,
            "protocol": None if truth is None else protocol,
            "results": described,
            "pieces": data.write_boxes(files, [layer for pair in layers for layer in pair]),
            "inView": data.in_view(recording.tracks, frames),
            "places": [data.describe_place(place, counts, frames) for place in places],
            "events": data.describe_events(counts),
        }
        data.write_script(files / "data.js", "const report = {};", content)
    return [one["scores"] for one in described if truth is not None]


def write_overview(folder: Path, lines: Mapping[str, Scores]) -> None:
    """A page of scores, with links to the reports in the folders that the lines are named for."""
    check_folder(folder)
    columns = list(lines[COMBINED])
    rows = []
    for name, scores in lines.items():
        label = html.escape(printable(name))
        if (folder / name / INDEX).exists():
            label = f'<a href="./{urllib.parse.quote(os.fsencode(name))}/{INDEX}">{label}</a>'
        values = (scores.get(column, "") for column in columns)
        cells = (f"<td>{v:.1f}</td>" if isinstance(v, float) else f"<td>{v}</td>" for v in values)
        rows.append(f"<tr><th>{label}</th>{''.join(cells)}</tr>")
    page = string.Template((PAGE / "overview.html").read_text(encoding="utf-8")).substitute(
        headings="".join(f"<th>{column}</th>" for column in columns),
        rows="\n".join(rows),
    )
    with replacing_report(folder, page):
        pass


def _count(counter: Counter, recording: TrackedRecording, frames: range) -> Counts:
    """The footage may go on after the last track."""
    tracks = with_times(recording.tracks, recording.fps, frames.start)
    if len(tracks):
        end_time = tracks.times.max() + (frames[-1] - tracks.frames.max()) / recording.fps
        counter.update(tracks, now=(frames[-1], float(end_time)))
    return counter.finish()


def _judge(
    result: TrackedRecording, truth: Table | None, protocol: ScoringRules | None, point: PointName
) -> tuple[dict[str, Any], tuple[data.Layer, data.Layer]]:
    """A result's description, and its own boxes and the true ones as they fared against it."""
    tracks = data.describe_tracks(result.tracks, result.fps, point)
    described: dict[str, Any] = {"name": printable(result.name), "tracks": tracks, "mistakes": []}
    if truth is None or protocol is None:
        own = data.Layer(result.tracks, np.zeros(len(result.tracks), int))
        return described, (own, data.Layer(Table(), np.empty(0, int)))
    case = Case(truth, result.tracks)
    matching = match(case, protocol)
    described["scores"] = score({result.name: case}, protocol)[COMBINED]
    described["mistakes"] = [mistake._asdict() for mistake in list_mistakes(matching)]
    judged = matching.found_by != IGNORED
    true = data.Layer(matching.truth[judged], matching.found_by[judged])
    return described, (data.Layer(matching.results, matching.found), true)


def _extent(tables: Sequence[Table], places: Sequence[Place]) -> tuple[int, int]:
    """A picture that holds the places and all but the wildest boxes."""
    corners = [np.quantile(table.boxes[:, 2:], 0.999, axis=0) for table in tables if len(table)]
    corners += [place.points.max(axis=0) for place in places]
    width, height = np.max(corners, axis=0).clip(16) if corners else (640, 360)
    return math.ceil(width), math.ceil(height)


def _too_short_error(recording: TrackedRecording, last: int, length: int) -> InputError:
    return InputError(f"{recording.name}: the boxes reach frame {last}, but the video has {length}")
