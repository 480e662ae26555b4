"""`cuetrack tune`: search for a tracker's best settings on labelled sequences."""

import contextlib
import dataclasses
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from cuetrack_jax.cli.arguments import parse
from cuetrack_jax.cli.notes import without_notes
from cuetrack_jax.cli.scoring_options import ScoringOptions
from cuetrack_jax.errors import InputError, printable, reject_unknown
from cuetrack_jax.evaluation import outputs
from cuetrack_jax.evaluation.protocol import Case, Rules
from cuetrack_jax.evaluation.report import print_scores
from cuetrack_jax.evaluation.scoring import COMBINED, Scores, score
from cuetrack_jax.io.files import prepare_outputs
from cuetrack_jax.io.splits import Split
from cuetrack_jax.io.tracker_config import DEFAULT_TRACKER, load_tracker, override, write_tracker
from cuetrack_jax.runtime.recordings import track_recordings
from cuetrack_jax.trackers.tracker import Tracker
from cuetrack_jax.tuning.objective import Labelled, Objective
from cuetrack_jax.tuning.search import Search, least_demanding, stored_start


@dataclasses.dataclass(frozen=True)
class Options(ScoringOptions):
    """Search for the settings with the best HOTA. Run the same command again to go on."""

    split: Split = "train_half"
    """Which frames to use. The halves are cut from the training sequences."""
    tracker: str | None = None
    """Where to start: a name or a TOML file. Default: where --out's search did, or generalist."""
    trials: int = 200
    """How many settings to try in all."""
    hold_out: tuple[str, ...] = ()
    """Sequences to keep from the search and report on. Default: every third, or half of one."""
    seed: int = 0
    out: Path = Path("runs/tune")
    """The folder for tracker.toml, metrics.json and the search's journal."""


def main(argv: list[str], prog: str) -> None:
    options = parse(Options, argv, prog)
    if options.trials < 1:
        raise InputError(f"--trials is {options.trials}; it must be at least 1")
    config, journal = options.out / "tracker.toml", options.out / "search.log"
    named = options.tracker or DEFAULT_TRACKER
    prepare_outputs([config, journal, options.out / outputs.METRICS_FILE], [Path(named)])
    stored = None if options.tracker else stored_start(journal)
    start = override(stored or load_tracker(named), options.overrides)
    options = dataclasses.replace(options, tracker=options.tracker or start.name)
    with options.open_sequences() as sequences:
        truths = [sequence.ground_truth() for sequence in sequences]
        inputs = options.load_recordings(sequences, least_demanding(start))
        motions = options.camera_motions(sequences)
    start = options.tracker_for(start, inputs)
    examples = [
        Labelled(item.replace(detections=options.in_classes_of(truth, item.detections)), truth)
        for item, truth in zip(inputs, truths, strict=True)
    ]
    tuned_on, held_out = _divide(examples, options.hold_out)
    protocol = options.rules(_cases(start, examples), start)
    search = Search(start, Objective(tuned_on, protocol), journal, options.seed)
    _search(search, options.trials)
    write_tracker(config, search.best)
    lines = {
        f"{part}, {when}": _confirm(tracker, some, protocol)
        for part, some in (("tuned on", tuned_on), ("held out", held_out))
        for when, tracker in (("before", start), ("after", search.best))
    }
    settings = dataclasses.asdict(options) | {"hold_out": [one.name for one in held_out]}
    outputs.write_metrics(options.out, settings | {"trials": search.trials}, {"scores": lines})
    print_scores(f"{start.name} on {options.describe(motions)}", lines, "Sequences")
    print(printable(f"Held out: {', '.join(settings['hold_out'])}"))
    if lines["held out, after"]["HOTA"] < lines["held out, before"]["HOTA"]:
        print("The held-out sequences got worse, so this gain is unlikely to carry over.")
    print(f"After {search.trials} trials; use with --tracker {printable(config)}")


def _divide(
    examples: list[Labelled], names: tuple[str, ...]
) -> tuple[list[Labelled], list[Labelled]]:
    reject_unknown(names, [example.name for example in examples], "the sequence to hold out")
    if len(examples) == 1:
        first, second = examples[0].halves()
        return [first], [second]
    names = names or tuple(example.name for example in examples[1::3])
    tuned_on = [example for example in examples if example.name not in names]
    if not tuned_on:
        raise InputError("--hold-out leaves no sequence to tune on")
    return tuned_on, [example for example in examples if example.name in names]


def _search(search: Search, total: int) -> None:
    """A stop signal ends the search early; the best so far is still confirmed and written."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with (
        Progress(*columns, console=Console(stderr=True), transient=True) as progress,
        without_notes(),
        contextlib.suppress(KeyboardInterrupt),
    ):
        task = progress.add_task("searching", total=total, completed=search.trials)
        for best in search.run(total):
            progress.update(task, completed=search.trials, description=f"best HOTA {best:.2f}")
    if not search.trials:
        raise KeyboardInterrupt


def _cases(tracker: Tracker, examples: list[Labelled]) -> dict[str, Case]:
    results = track_recordings(tracker, [example.recording for example in examples])
    return {one.name: Case(one.truth, rows) for one, rows in zip(examples, results, strict=True)}


def _confirm(tracker: Tracker, examples: list[Labelled], protocol: Rules) -> Scores:
    with without_notes():
        return score(_cases(tracker, examples), protocol)[COMBINED]
