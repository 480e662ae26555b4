"""A brief run on generated scenes, which needs no download."""

from pathlib import Path

from cuetrack_jax.models.rgtrack.network import RGTrackLayout
from cuetrack_jax.synthetic.benchmark import write_sequence
from cuetrack_jax.synthetic.scene import generate_scene
from cuetrack_jax.training.rgtrack.recipe import (
    AugmentationSettings,
    OptimizerSettings,
    RGTrackRecipe,
)
from cuetrack_jax.training.task import LoopSettings

SCENES, FRAMES = 4, 160

# The walkers are 25 to 50 pixels tall. A brief run learns them best at the finest level alone.
_ANCHORS = ((11, 28), (15, 38), (19, 48), *[(96, 128)] * 6)

BRIEF_RECIPE = RGTrackRecipe(
    network=RGTrackLayout(input_width=192, input_height=128, anchors=_ANCHORS),
    augmentation=AugmentationSettings(scales=(1.0,), zoom=(0.9, 1.3)),
    optimizer=OptimizerSettings(
        learning_rate=0.05, identity_rate_gain=3, warmup_steps=30, momentum=0.9
    ),
    loop=LoopSettings(
        steps=400, batch_size=8, average_decay=0.95, average_warmup=50, validate_every=200
    ),
)


def write_scenes(root: Path) -> None:
    """The same files every time, so a run on them can resume."""
    for seed in range(SCENES):
        scene = generate_scene(seed, frames=FRAMES, people=6, width=384, height=256, pan=0.03)
        write_sequence(root / f"generated-{seed + 1}", scene, images=True)
