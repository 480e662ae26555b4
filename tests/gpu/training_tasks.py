"""Each network's training task in bfloat16, on one batch of generated pictures."""

from cuetrack_jax.synthetic.benchmark import write_sequence
from cuetrack_jax.synthetic.scene import generate_scene
from cuetrack_jax.training.reid import data as reid_data
from cuetrack_jax.training.reid import generated as reid_generated
from cuetrack_jax.training.reid.task import ReIDTask
from cuetrack_jax.training.rgtrack import data as rgtrack_data
from cuetrack_jax.training.rgtrack import generated as rgtrack_generated
from cuetrack_jax.training.rgtrack.task import RGTrackTask
from tests.training.market import write_market

LOOP = {"loop.precision": "bfloat16", "loop.steps": 40}


def rgtrack_task(folder, **changes):
    recipe = rgtrack_generated.BRIEF_RECIPE.replace(LOOP | changes, "test")
    write_sequence(folder, generate_scene(1, frames=24, width=384, height=256), images=True)
    return RGTrackTask(recipe, rgtrack_data.load_dataset([folder], recipe.data, classes=1))


def reid_task(folder, **changes):
    recipe = reid_generated.BRIEF_RECIPE.replace(LOOP | changes, "test")
    write_market(folder, range(24))
    return ReIDTask(recipe, reid_data.load_dataset([folder], recipe))
