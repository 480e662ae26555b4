"""A brief run on generated scenes, which needs no download."""

from pathlib import Path

from cuetrack_jax.models.reid.network import ReIDLayout
from cuetrack_jax.synthetic.benchmark import write_sequence
from cuetrack_jax.synthetic.scene import generate_scene
from cuetrack_jax.training.reid.recipe import (
    AugmentationSettings,
    DataSettings,
    OptimizerSettings,
    ReIDRecipe,
)
from cuetrack_jax.training.task import LoopSettings

SCENES, FRAMES = 8, 60

BRIEF_RECIPE = ReIDRecipe(
    init="",
    network=ReIDLayout(input_height=64, input_width=32),
    data=DataSettings(split="train", frames_per_second=10),
    augmentation=AugmentationSettings(padding=2),
    optimizer=OptimizerSettings(learning_rate=5e-4),
    loop=LoopSettings(steps=150, batch_size=32, average_decay=0.9, average_warmup=20),
)


def write_scenes(root: Path) -> None:
    """The same files every time, so a run on them can resume."""
    for seed in range(SCENES):
        scene = generate_scene(seed, frames=FRAMES, people=12, width=384, height=256)
        write_sequence(root / f"generated-{seed + 1}", scene, images=True)
