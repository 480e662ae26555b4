"""`cuetrack train reid`: train the appearance network on pictures of people."""

import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cuetrack_jax.cli.arguments import parse
from cuetrack_jax.cli.training import TrainingArguments, say, train
from cuetrack_jax.models.reid.weights import open_reid
from cuetrack_jax.training.reid import generated
from cuetrack_jax.training.reid.data import load_dataset
from cuetrack_jax.training.reid.recipe import ReIDRecipe
from cuetrack_jax.training.reid.task import MATCHES_PICTURE, ReIDTask


@dataclasses.dataclass(frozen=True)
class Arguments(TrainingArguments):
    """Train the appearance network. Running the same command again resumes."""

    data: tuple[Path, ...] = ()
    """Market-1501 folders, and MOT or DanceTrack folders. Default: generated scenes."""
    init: str | None = None
    """In place of the recipe's start: osnet, timm/NAME, a checkpoint, or a run folder."""


def main(argv: list[str], prog: str) -> None:
    arguments = parse(Arguments, argv, prog)
    arguments.set_up_process()
    recipe = arguments.recipe(ReIDRecipe() if arguments.data else generated.BRIEF_RECIPE)
    if arguments.init is not None:
        recipe = recipe.replace({"init": arguments.init}, source="--init")
    if arguments.init and not arguments.config:
        recipe = recipe.suiting(open_reid(arguments.init).layout)
    if arguments.data:
        folder = arguments.out or Path("runs/reid")
        _train(recipe, arguments.data, folder)
        say(f"Track with: cuetrack track VIDEO --reid {folder} --out OUT")
    else:
        say("Training on SYNTHETIC scenes; pass --data for real ones.")
        with tempfile.TemporaryDirectory() as scratch:
            generated.write_scenes(Path(scratch))
            _train(recipe, [Path(scratch)], arguments.out or Path("runs/reid-generated"))


def _train(recipe: ReIDRecipe, data: Sequence[Path], folder: Path) -> None:
    dataset = load_dataset(data, recipe)
    say(dataset.summary())
    train(ReIDTask(recipe, dataset, say), folder)
    say(f"Queries and their nearest matches: {folder / MATCHES_PICTURE}")
