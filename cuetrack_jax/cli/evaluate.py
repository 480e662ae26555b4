"""`cuetrack eval`: track a benchmark, or take result files, and score them."""

import dataclasses
import logging
import time
from pathlib import Path

import jax

from cuetrack_jax.cli.arguments import parse
from cuetrack_jax.cli.eval_report import write_reports
from cuetrack_jax.cli.notes import without_notes
from cuetrack_jax.cli.scoring_options import ScoringOptions
from cuetrack_jax.cli.tracker_options import TrackerName
from cuetrack_jax.errors import InputError, printable, reject_unknown
from cuetrack_jax.evaluation import outputs
from cuetrack_jax.evaluation.protocol import Case, check_ranges, common_shape
from cuetrack_jax.evaluation.report import print_scores
from cuetrack_jax.evaluation.result_files import read_case, result_files, truth_files
from cuetrack_jax.evaluation.scoring import COMBINED, score
from cuetrack_jax.evaluation.shape_rules import ShapeRules
from cuetrack_jax.io.files import prepare_outputs
from cuetrack_jax.io.reading import Hints
from cuetrack_jax.io.sequences import PUBLIC_DETECTIONS, SequenceFolder
from cuetrack_jax.io.tables import read_truth, table_name
from cuetrack_jax.io.track_files import write_table
from cuetrack_jax.io.tracker_config import DEFAULT_TRACKER, load_tracker
from cuetrack_jax.recording import Recording
from cuetrack_jax.refinement.recordings import refine_recordings
from cuetrack_jax.runtime.recordings import track_recordings
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker

logger = logging.getLogger(__name__)

_NOT_TRACKED = dict.fromkeys(["tracker", "detections", "camera_motion"])
_NO_REPORT = "--report shows the mistakes of upright boxes, scored by their overlap; leave it out"


@dataclasses.dataclass(frozen=True)
class Options(ScoringOptions):
    """Track a benchmark's sequences and score them with TrackEval."""

    tracker: TrackerName = DEFAULT_TRACKER
    refine: bool = False
    """Also refine the tracks with hindsight. Both are scored; the files are the refined ones."""
    out: Path = Path("runs/eval")
    """The folder for result files and metrics.json."""
    save_detections: Path | None = None
    """A folder for the split's detections with their embeddings, to give as --detections later."""
    results: Path | None = None
    """Score these instead of tracking: a folder with a file for each sequence, or one file."""
    ground_truth: Path | None = None
    """A file, or a folder of them, to score --results against, whole, in place of --data."""
    ignore_ranges: bool = False
    """Score results or detections although their frames do not line up with the ground truth's."""
    report: bool = False
    """Also write report/index.html in --out: each sequence's video, and where tracking failed."""


def main(argv: list[str], prog: str) -> None:
    options = parse(Options, argv, prog)
    if options.results and (options.refine or options.set):
        raise InputError("--refine and --set work on tracks that eval makes; leave out --results")
    if options.report and (options.reach is not None or options.shape not in (None, "boxes")):
        raise InputError(_NO_REPORT)
    if options.ground_truth:
        if options.data or not options.results:
            raise InputError("--ground-truth goes with --results and without --data")
        return _score_against(options, options.ground_truth, options.results)
    with options.open_sequences() as sequences:
        if options.results:
            return _score_files(options, sequences, options.results)
        return _track_and_score(options, sequences)


def _track_and_score(options: Options, sequences: list[SequenceFolder]) -> None:
    tracker = load_tracker(options.tracker, options.overrides)
    labelled = any(sequence.ground_truth_path.exists() for sequence in sequences)
    truths = [sequence.ground_truth() for sequence in sequences if labelled]
    paths = _prepare_outputs(options, sequences)
    inputs = options.load_recordings(sequences, tracker)
    tracker = options.tracker_for(tracker, inputs)
    pairs = zip(inputs, truths, strict=False)
    scored_as = common_shape({item.name: Case(truth, item.detections) for item, truth in pairs})
    if labelled and not (options.detector or options.ignore_ranges):
        for sequence, item, truth in zip(sequences, inputs, truths, strict=True):
            where = str(sequence.detections_path(options.detections))
            check_ranges(Case(truth, item.detections), where, sequence.frames, "detections")
    if options.save_detections:
        for sequence, item in zip(sequences, inputs, strict=True):
            saved = outputs.detections_path(options.save_detections, sequence, tracker.shape.name)
            outputs.write_detections(saved, sequence, item)
    versions = {"online": track_recordings(tracker, inputs)}
    if options.refine:
        versions["refined"] = refine_recordings(tracker, inputs)
    *_, final = versions.values()
    for path, rows in zip(paths, final, strict=True):
        write_table(path, rows, keep_angles=scored_as != "boxes" or not labelled)
    motions = options.camera_motions(sequences)
    heading = f"{tracker.name} on {options.describe(motions)}"
    settings = {
        "tracker": {"name": tracker.name, **tracker.settings},
        "camera_motion": motions,
        "detections": None if options.detector else options.detections,
        "device": jax.local_devices()[0].device_kind,
    }
    if not labelled:
        outputs.write_metrics(options.out, dataclasses.asdict(options) | settings, {})
        submitted = dict(zip(sequences, final, strict=True))
        outputs.write_submission(
            options.out, submitted | _training_results(options, tracker, sequences)
        )
        print(printable(heading))
        print(printable(f"No ground truth; submit {options.out / outputs.SUBMISSION_FILE}"))
        return
    cases = {
        kind: {
            s.name: Case(truth, options.in_classes_of(truth, tracks))
            for s, truth, tracks in zip(sequences, truths, results, strict=True)
        }
        for kind, results in versions.items()
    }
    rates = _frame_rates(tracker, inputs, sequences)
    _report(options, heading, cases, settings, rates, sequences, tracker)


def _training_results(
    options: Options, tracker: Tracker, tested: list[SequenceFolder]
) -> dict[SequenceFolder, Table]:
    """MOTChallenge's server wants these in a submission too."""
    benchmark = tested[0].name.partition("-")[0]
    if options.split != "test" or options.sequences or not benchmark.startswith("MOT"):
        return {}
    public = options.detections == PUBLIC_DETECTIONS and not options.detector
    training = dataclasses.replace(options, split="train", all_copies=options.all_copies or public)
    try:
        with training.open_sequences() as found:
            others = [
                s for s in found if s.name.startswith(benchmark) and s.ground_truth_path.exists()
            ]
            if not others:
                raise InputError(f"{options.data}: has none of {benchmark} under train/")
            inputs = training.load_recordings(others, tracker)
    except InputError as error:
        logger.warning(
            "the server also wants the training sequences, which the zip lacks: %s", error
        )
        return {}
    track = refine_recordings if options.refine else track_recordings
    return dict(zip(others, track(tracker, inputs), strict=True))


def _paths_to_save(options: Options, sequences: list[SequenceFolder]) -> list[Path]:
    if (folder := options.save_detections) is None:
        return []
    shapes = ("boxes", "points")  # which of the two formats it will be is known only later
    paths = [outputs.detections_path(folder, one, shape) for one in sequences for shape in shapes]
    if any(path.with_suffix(".txt").exists() for path in paths):
        raise InputError(f"{folder}: --detections would read <sequence>.txt here; choose another")
    return paths


def _prepare_outputs(options: Options, sequences: list[SequenceFolder]) -> list[Path]:
    """Checks every output before the work starts, and returns the result files' paths."""
    out = options.out
    for folder in filter(None, (Path(options.detections), options.save_detections)):
        if out.resolve() == folder.resolve():  # results would later be read as detections
            raise InputError(
                f"{out}: is also an input, the detections' folder; choose another --out"
            )
    paths = [outputs.result_path(out, sequence) for sequence in sequences]
    reports = [out / outputs.METRICS_FILE, out / outputs.SUBMISSION_FILE]
    prepare_outputs(
        [*paths, *_paths_to_save(options, sequences), *reports],
        inputs=[s.detections_path(options.detections) for s in sequences if not options.detector],
    )
    return paths


def _frame_rates(
    tracker: Tracker, inputs: list[Recording], sequences: list[SequenceFolder]
) -> dict[str, int]:
    """Of the tracker alone, on a second pass: the first one includes compiling."""
    seconds = {}
    with without_notes():
        for item in inputs:
            start = time.perf_counter()
            track_recordings(tracker, [item])
            seconds[item.name] = time.perf_counter() - start
    frames = {sequence.name: sequence.frames for sequence in sequences}
    rates = {name: round(frames[name] / seconds[name]) for name in frames}
    return rates | {COMBINED: round(sum(frames.values()) / sum(seconds.values()))}


def _score_files(options: Options, sequences: list[SequenceFolder], results: Path) -> None:
    paths = result_files(results, [sequence.name for sequence in sequences])
    prepare_outputs([options.out / outputs.METRICS_FILE], inputs=paths)
    cases = {
        sequence.name: _read_case(
            options, sequence.ground_truth(), path, sequence.hints, sequence.frames
        )
        for sequence, path in zip(sequences, paths, strict=True)
    }
    heading = f"{results} on {options.describe_data()}"
    _report(options, heading, {"as given": cases}, _NOT_TRACKED, {}, sequences)


def _score_against(options: Options, ground_truth: Path, results: Path) -> None:
    truths = truth_files(ground_truth, table_name(results))
    reject_unknown(options.sequences, truths, f"{ground_truth}: sequence")
    truths = {name: truths[name] for name in options.sequences or truths}
    paths = result_files(results, list(truths))
    prepare_outputs([options.out / outputs.METRICS_FILE], inputs=[*truths.values(), *paths])
    cases = {
        name: _read_case(options, read_truth(truth, options.hints), path, options.hints, None)
        for (name, truth), path in zip(truths.items(), paths, strict=True)
    }
    _report(
        options,
        f"{results} on {ground_truth}",
        {"as given": cases},
        _NOT_TRACKED | {"split": None},
        {},
        [],
    )


def _read_case(
    options: Options, truth: Table, results: Path, hints: Hints, frames: int | None
) -> Case:
    case = read_case(truth, results, hints, frames)
    if not options.ignore_ranges:
        check_ranges(case, str(results), frames)
    return Case(truth, options.in_classes_of(truth, case.results))


def _report(
    options: Options,
    heading: str,
    versions: dict[str, dict[str, Case]],
    settings: dict,
    rates: dict[str, int],
    sequences: list[SequenceFolder],
    tracker: Tracker | None = None,
) -> None:
    """A table for each version of the results. The last one is that of the result files."""
    scores = {}
    for kind, cases in versions.items():
        protocol = options.rules(cases, tracker)
        lines = score(cases, protocol)
        for name in rates if kind == "online" else ():
            lines[name]["FPS"] = rates[name]
        scores[kind] = {
            "combined": lines[COMBINED],
            "sequences": {name: lines[name] for name in cases},
            "classes": {name: lines[name] for name in lines if name not in (*cases, COMBINED)},
        }
        measure = f", {protocol}" if isinstance(protocol, ShapeRules) else ""
        print_scores(f"{heading}{measure}, {kind}", lines, "Sequence")
    settings = dataclasses.asdict(options) | settings
    settings |= {"protocol": str(protocol), "synthetic": not (options.data or options.ground_truth)}
    outputs.write_metrics(options.out, settings, {"kind": kind, **scores.pop(kind), **scores})
    print(printable(f"Saved in {options.out}"))
    if options.report:
        if isinstance(protocol, ShapeRules):
            raise InputError(_NO_REPORT)
        write_reports(options.out / "report", versions, lines, protocol, sequences, settings)
