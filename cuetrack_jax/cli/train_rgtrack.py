"""`cuetrack train rgtrack`: train RGTrack's network on labelled video."""

import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cuetrack_jax.cli.arguments import parse
from cuetrack_jax.cli.training import TrainingArguments, say, train
from cuetrack_jax.evaluation.report import print_scores
from cuetrack_jax.evaluation.scoring import COMBINED
from cuetrack_jax.io.splits import find_sequences
from cuetrack_jax.training.devices import is_first_host
from cuetrack_jax.training.rgtrack import generated
from cuetrack_jax.training.rgtrack.batches import draw_batch
from cuetrack_jax.training.rgtrack.data import load_dataset
from cuetrack_jax.training.rgtrack.recipe import RGTrackRecipe
from cuetrack_jax.training.rgtrack.task import RGTrackTask
from cuetrack_jax.training.rgtrack.tracking_scores import tracking_scores

_PICTURED_IMAGES = 16


@dataclasses.dataclass(frozen=True)
class Arguments(TrainingArguments):
    """Train RGTrack's network. Running the same command again resumes."""

    data: tuple[Path, ...] = ()
    """MOT or DanceTrack folders, and JDE list or JSON files. Default: generated scenes."""
    init: str | None = None
    """Where to start: an earlier run's folder, or YOLOv5 weights such as yolov5n.pt."""


def main(argv: list[str], prog: str) -> None:
    arguments = parse(Arguments, argv, prog)
    arguments.set_up_process()
    if not arguments.data:
        return _train_on_generated_scenes(arguments)
    folder = arguments.out or Path("runs/rgtrack")
    _train(arguments, arguments.recipe(RGTrackRecipe()), arguments.data, folder)
    return say(f"Track with: cuetrack track VIDEO --detector {folder} --tracker rgtrack --out OUT")


def _train_on_generated_scenes(arguments: Arguments) -> None:
    folder = arguments.out or Path("runs/rgtrack-generated")
    recipe = arguments.recipe(generated.BRIEF_RECIPE)
    say("Training on SYNTHETIC scenes; pass --data for real ones.")
    with tempfile.TemporaryDirectory() as scratch:
        generated.write_scenes(Path(scratch))
        # Whatever the recipe says, the frames that are scored below stay unseen.
        recipe = recipe.replace({"data.split": "train_half"}, source="generated scenes")
        _train(arguments, recipe, [Path(scratch)], folder)
        if is_first_host():
            scores = tracking_scores(folder, find_sequences(Path(scratch), "val_half"))
            lines = {label: by_sequence[COMBINED] for label, by_sequence in scores.items()}
            print_scores("rgtrack on the SYNTHETIC scenes' val_half", lines, "")


def _train(arguments: Arguments, recipe: RGTrackRecipe, data: Sequence[Path], folder: Path) -> None:
    dataset = load_dataset(data, recipe.data, len(recipe.network.classes))
    say(dataset.summary())
    task = RGTrackTask(recipe, dataset, Path(arguments.init) if arguments.init else None, say)

    def show_batch() -> None:
        rows = range(min(recipe.loop.batch_size, _PICTURED_IMAGES))
        draw_batch(folder / "batch.png", task.batch(0, rows))
        say(f"One augmented batch: {folder / 'batch.png'}")

    train(task, folder, on_start=show_batch)
