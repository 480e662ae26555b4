"""`cuetrack report`: from a file of tracks to a page that shows them."""

import dataclasses
from pathlib import Path

import numpy as np
import tyro

from cuetrack_jax.analysis.recording import TrackedRecording, open_recording, read_shown
from cuetrack_jax.analysis.report import write_report
from cuetrack_jax.analysis.report.folder import INDEX, check_folder
from cuetrack_jax.cli.arguments import parse
from cuetrack_jax.cli.file_options import TableOptions
from cuetrack_jax.cli.frame_progress import frame_progress
from cuetrack_jax.cli.place_options import PlaceOptions
from cuetrack_jax.cli.tracker_options import flatten
from cuetrack_jax.errors import printable
from cuetrack_jax.evaluation.classes import in_classes_of, only_classes, parse_class_map
from cuetrack_jax.evaluation.protocol import ScoringRules, check_ranges
from cuetrack_jax.evaluation.report import print_scores
from cuetrack_jax.evaluation.result_files import read_case
from cuetrack_jax.io.tables import read_truth
from cuetrack_jax.table import Table


@dataclasses.dataclass(frozen=True)
class Options(TableOptions, PlaceOptions):
    """Write a folder that shows tracks, counts and mistakes in a browser, with no server."""

    tracks: tyro.conf.Positional[Path]
    """A file of tracks: MOT or KITTI text, CSV, JSON Lines, Parquet or a folder of labels."""
    out: Path
    """The report's folder. Open its index.html."""
    video: Path | None = None
    """The footage: a video, a folder of images or a sequence folder. The report holds a copy."""
    ground_truth: Path | None = None
    """A file to score against. Every ID switch, lost stretch and false track is then listed."""
    compare: Path | None = None
    """A second file of tracks, to lay beside the first."""
    fps: float | None = None
    """Frames a second, in place of the file's or the video's own."""
    protocol: ScoringRules | None = None
    """The scoring rules. Default: those that fit the ground truth."""
    only_classes: tuple[str, ...] = ()
    """Show and score only these classes of the tracks, by name or number."""
    class_map: tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]] = ()
    """Score a class as one of the ground truth's, by name or number: 2=1 person=pedestrian."""
    ignore_ranges: bool = False
    """Score the tracks although their frames do not line up with the ground truth's."""


def main(argv: list[str], prog: str) -> None:
    options = parse(Options, argv, prog)
    places, counting = options.places, options.counting
    paths = [path for path in (options.tracks, options.compare) if path]
    check_folder(options.out, filter(None, [*paths, options.video, options.ground_truth]))
    recording = open_recording(
        options.tracks,
        options.video,
        fps=options.fps,
        box_format=options.box_format,
        frame_size=options.frame_size,
        shape=options.shape,
        first_frame=options.first_frame,
        truth_path=options.ground_truth,
    )
    recording.check(places)
    hints = options.hints._replace(frame_size=recording.frame_size)
    truth = read_truth(options.ground_truth, hints) if options.ground_truth else None
    first, *others = (_result(options, recording, path, truth) for path in paths)
    length = recording.pictures.length if recording.pictures else None
    with frame_progress("writing the report", length) as advance:
        scores = write_report(
            options.out,
            first,
            places,
            truth=truth,
            protocol=options.protocol,
            compare=others[0] if others else None,
            advance=advance,
            point_size=options.point_size,
            **counting,
        )
    if scores:
        lines = dict(zip(map(str, paths), scores, strict=True))
        print_scores(f"Against {options.ground_truth}", lines, "Tracks")
    print(printable(f"Open {options.out / INDEX}"))


def _result(
    options: Options, recording: TrackedRecording, path: Path, truth: Table | None
) -> TrackedRecording:
    """With ground truth, a file is read as `eval` reads it, so that the scores are the same."""
    hints = options.hints._replace(frame_size=recording.frame_size)
    if truth is None:
        tracks = (
            recording.tracks
            if path == options.tracks
            else read_shown(path, hints, recording.length)
        )
        tracks = only_classes(tracks, options.only_classes)
    else:
        case = read_case(truth, path, hints, recording.length)
        if not options.ignore_ranges:
            check_ranges(case, str(path), recording.length)
        tracks = only_classes(case.results, options.only_classes)
        tracks = in_classes_of(truth, tracks, parse_class_map(flatten(options.class_map)))
        tracks = tracks.replace(times=np.nan) if options.fps else tracks
    # Two runs' files often differ only in their folder.
    namesakes = options.compare and options.compare.name == options.tracks.name
    name = "/".join(path.resolve().parts[-2 if namesakes else -1 :])
    return dataclasses.replace(recording, name=name, tracks=tracks)
