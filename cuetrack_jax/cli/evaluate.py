"""`cuetrack eval`: track a benchmark, or take result files, and score them."""

import dataclasses
import time
from pathlib import Path

import jax
import tyro

from cuetrack_jax.cli.benchmark_options import BenchmarkOptions
from cuetrack_jax.cli.notes import without_notes
from cuetrack_jax.errors import InputError
from cuetrack_jax.evaluation import outputs
from cuetrack_jax.evaluation.inputs import SequenceInput, refine_inputs, track_inputs
from cuetrack_jax.evaluation.protocol import Case, ScoringRules, check_ranges, choose_protocol
from cuetrack_jax.evaluation.report import print_scores
from cuetrack_jax.evaluation.scoring import COMBINED, score
from cuetrack_jax.io.files import prepare_outputs
from cuetrack_jax.io.sequences import SequenceFolder
from cuetrack_jax.io.tables import read_tracks
from cuetrack_jax.io.track_files import write_table
from cuetrack_jax.io.tracker_config import DEFAULT_TRACKER, load_tracker
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker

_NOT_TRACKED = dict.fromkeys(["tracker", "detections", "camera_motion"])


@dataclasses.dataclass(frozen=True)
class Options(BenchmarkOptions):
    """Track a benchmark's sequences and score them with TrackEval."""

    tracker: str = DEFAULT_TRACKER
    """A tracker's name (cuetrack_plus, cuetrack, rgtrack, bytetrack) or a TOML file of settings."""
    refine: bool = False
    """Also refine the tracks with hindsight. Both are scored; the files are the refined ones."""
    out: Path = Path("runs/eval")
    """The folder for result files and metrics.json."""
    save_detections: Path | None = None
    """A folder for the split's detections with their embeddings, to give as --detections later."""
    results: Path | None = None
    """Score these instead of tracking: a folder with <sequence>.txt, or one file."""
    ground_truth: Path | None = None
    """One ground-truth file to score --results against, whole, in place of --data."""
    protocol: ScoringRules | None = None
    """The scoring rules. Default: those that fit the ground truth."""
    ignore_ranges: bool = False
    """Score results or detections although their frames do not line up with the ground truth's."""


def main(argv: list[str], prog: str) -> None:
    options = tyro.cli(Options, args=argv, prog=prog, config=(tyro.conf.FlagCreatePairsOff,))
    if options.refine and options.results:
        raise InputError("--refine works on the tracks that it makes; leave out --results")
    if options.ground_truth:
        if options.data or not options.results:
            raise InputError("--ground-truth goes with --results FILE and without --data")
        return _score_one_file(options, options.ground_truth, options.results)
    with options.open_sequences() as sequences:
        if options.results:
            return _score_files(options, sequences, options.results)
        return _track_and_score(options, sequences)


def _track_and_score(options: Options, sequences: list[SequenceFolder]) -> None:
    tracker = load_tracker(options.tracker)
    labelled = any(sequence.ground_truth_path.exists() for sequence in sequences)
    truths = [sequence.ground_truth() for sequence in sequences if labelled]
    paths = _prepare_outputs(options, sequences)
    inputs = options.load_inputs(sequences, tracker)
    if labelled and not (options.detector or options.ignore_ranges):
        for item, truth in zip(inputs, truths, strict=True):
            where = str(item.sequence.detections_path(options.detections))
            check_ranges(Case(truth, item.detections), where, item.sequence.frames, "detections")
    if options.save_detections:
        for item in inputs:
            outputs.write_detections(options.save_detections, item.sequence, item.detections)
    versions = {"online": track_inputs(tracker, inputs)}
    if options.refine:
        versions["refined"] = refine_inputs(versions["online"], inputs)
    *_, final = versions.values()
    for path, rows in zip(paths, final, strict=True):
        write_table(path, rows)
    heading = f"{tracker.name} on {options.describe(inputs)}"
    settings = {
        "tracker": {"name": tracker.name, **tracker.settings},
        "camera_motion": {item.sequence.name: item.camera_motion for item in inputs},
        "detections": None if options.detector else options.detections,
        "device": jax.local_devices()[0].device_kind,
    }
    if not labelled:
        outputs.write_metrics(options.out, dataclasses.asdict(options) | settings, {})
        outputs.write_submission(options.out, dict(zip(sequences, final, strict=True)))
        print(f"{heading}\nNo ground truth; submit {options.out / outputs.SUBMISSION_FILE}")
        return
    cases = {
        kind: {s.name: Case(*pair) for s, *pair in zip(sequences, truths, results, strict=True)}
        for kind, results in versions.items()
    }
    _report(options, heading, cases, settings, _frame_rates(tracker, inputs))


def _paths_to_save(options: Options, sequences: list[SequenceFolder]) -> list[Path]:
    if (folder := options.save_detections) is None:
        return []
    paths = [outputs.detections_path(folder, sequence) for sequence in sequences]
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


def _frame_rates(tracker: Tracker, inputs: list[SequenceInput]) -> dict[str, int]:
    """Of the tracker alone, on a second pass: the first one includes compiling."""
    seconds = {}
    with without_notes():
        for item in inputs:
            start = time.perf_counter()
            track_inputs(tracker, [item])
            seconds[item.sequence.name] = time.perf_counter() - start
    frames = {item.sequence.name: item.sequence.frames for item in inputs}
    rates = {name: round(frames[name] / seconds[name]) for name in frames}
    return rates | {COMBINED: round(sum(frames.values()) / sum(seconds.values()))}


def _score_files(options: Options, sequences: list[SequenceFolder], results: Path) -> None:
    single = results.is_file() and len(sequences) == 1
    paths = [results if single else outputs.result_path(results, item) for item in sequences]
    if missing := [s.name for s, path in zip(sequences, paths, strict=True) if not path.is_file()]:
        raise InputError(f"{results}: has no results for {', '.join(missing)}; see --sequences")
    prepare_outputs([options.out / outputs.METRICS_FILE], inputs=paths)
    cases = {
        sequence.name: _read_case(options, sequence.ground_truth(), path, sequence.frames)
        for sequence, path in zip(sequences, paths, strict=True)
    }
    _report(
        options, f"{results} on {options.describe_data()}", {"as given": cases}, _NOT_TRACKED, {}
    )


def _score_one_file(options: Options, ground_truth: Path, results: Path) -> None:
    prepare_outputs([options.out / outputs.METRICS_FILE], inputs=[ground_truth, results])
    cases = {results.stem: _read_case(options, read_tracks(ground_truth), results, None)}
    _report(
        options,
        f"{results} on {ground_truth}",
        {"as given": cases},
        _NOT_TRACKED | {"split": None},
        {},
    )


def _read_case(options: Options, truth: Table, results: Path, frames: int | None) -> Case:
    case = Case(truth, read_tracks(results))
    if not options.ignore_ranges:
        check_ranges(case, str(results), frames)
    return case


def _report(
    options: Options,
    heading: str,
    versions: dict[str, dict[str, Case]],
    settings: dict,
    rates: dict[str, int],
) -> None:
    """A table for each version of the results. The last one is that of the result files."""
    scores = {}
    for kind, cases in versions.items():
        protocol = options.protocol or choose_protocol(cases)
        lines = score(cases, protocol)
        for name in rates if kind == "online" else ():
            lines[name]["FPS"] = rates[name]
        scores[kind] = {
            "combined": lines[COMBINED],
            "sequences": {name: lines[name] for name in cases},
            "classes": {name: lines[name] for name in lines if name not in (*cases, COMBINED)},
        }
        print_scores(f"{heading}, {kind}", lines, "Sequence")
    settings = dataclasses.asdict(options) | settings
    settings |= {"protocol": protocol, "synthetic": not (options.data or options.ground_truth)}
    outputs.write_metrics(options.out, settings, {"kind": kind, **scores.pop(kind), **scores})
    print(f"Saved in {options.out}")
