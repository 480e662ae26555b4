"""`train.reid` from end to end, on a ResNet-18 with few channels."""

import json
import re

import numpy as np
import pytest
from PIL import Image

from cuetrack_jax.cli.main import main
from cuetrack_jax.cli.training import TrainingArguments
from cuetrack_jax.models.reid import resnet
from cuetrack_jax.pipeline.embedder import load_embedder
from cuetrack_jax.training.loop import Run
from cuetrack_jax.training.reid.data import load_dataset
from cuetrack_jax.training.reid.recipe import ReIDRecipe
from cuetrack_jax.training.reid.task import ReIDTask
from tests.models.reid_files import save_resnet18
from tests.training.market import write_market

SLIM = (8, 16, 24, 32)
CONFIG = """
[network]
input_height = 32
input_width = 32
[augmentation]
padding = 1
erasing = 0
[optimizer]
learning_rate = 0.003
frozen_stages = 2
frozen_steps = 3
weight_decay = 5e-4
[loop]
steps = 150
batch_size = 32
average_decay = 0
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(resnet, "STAGE_WIDTHS", SLIM)
    monkeypatch.setattr(TrainingArguments, "set_up_process", lambda _: None)
    monkeypatch.chdir(tmp_path)
    write_market(tmp_path / "market" / "bounding_box_train", range(90))
    save_resnet18(tmp_path / "start.safetensors", SLIM)
    (tmp_path / "recipe.toml").write_text(f'init = "start.safetensors"\n{CONFIG}')
    return tmp_path


def test_freezes_resumes_and_learns(files, capsys):
    recipe = ReIDRecipe.read(files / "recipe.toml").replace({"loop.checkpoint_every": 4}, "test")
    task = ReIDTask(recipe, load_dataset([files / "market"], recipe))
    with Run(task, files / "run") as run:
        start, moved = run.state.trained | run.state.others, []
        for _ in zip(range(4), run.train(), strict=False):
            now = run.state.trained | run.state.others
            changed = (name for name in now if not np.array_equal(now[name], start[name]))
            moved.append(
                {re.sub(r"network\.|backbone\.stages\.", "", n).split(".")[0] for n in changed}
            )
    assert moved == [{"head", "classes"}] * 3 + [{"head", "classes", "2", "3", "4"}]
    untrained = float(re.search(r"map ([\d.]+)", capsys.readouterr().out)[1])

    command = ["train", "reid", "--config", "recipe.toml", "--data", "market", "--out", "run"]
    main(command)
    assert "Resuming at step 4 of 150" in capsys.readouterr().out
    metrics = json.loads((files / "run" / "metrics.json").read_text())
    assert metrics["map"] > untrained + 20 and metrics["rank1"] > 15
    with Image.open(files / "run" / "matches.png") as picture:
        assert {(0, 255, 0), (255, 0, 0)} <= {colour for _, colour in picture.getcolors(10**6)}
    assert load_embedder(files / "run").size == SLIM[-1]

    save_resnet18(files / "other.safetensors", SLIM, **{"bn1.bias": np.ones(8, "f4")})
    with pytest.raises(SystemExit, match="cannot resume, because init was"):
        main([*command, "--init", "other.safetensors"])


def test_the_rate_warms_up_holds_and_falls(files):
    changes = {"loop.steps": 1000, "optimizer.hold_share": 0.5, "optimizer.final_learning_rate": 0}
    recipe = ReIDRecipe.read(files / "recipe.toml").replace(changes, "test")
    task = ReIDTask(recipe, load_dataset([files / "market"], recipe))
    rates = task.learning_rate(np.array([0, 50, 100, 500, 750, 1000])) / 0.003
    np.testing.assert_allclose(rates, [0.1, 0.55, 1, 1, 0.5, 0], atol=1e-5)


def test_weights_of_the_other_backbone_are_refused(files):
    (files / "big.toml").write_text('[network]\nbackbone = "resnest50"')
    options = ["--config", "big.toml", "--data", "market", "--init", "start.safetensors"]
    with pytest.raises(SystemExit, match=r"is a resnet18, but network\.backbone is resnest50"):
        main(["train", "reid", *options])
