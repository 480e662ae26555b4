import json
import tarfile
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

from cuetrack_jax.cli import training
from cuetrack_jax.cli.main import main
from cuetrack_jax.detectors import load_detector
from cuetrack_jax.models.reid import resnet
from cuetrack_jax.models.rgtrack import network
from cuetrack_jax.pipeline.embedder import load_embedder
from cuetrack_jax.training.reid.recipe import ReIDRecipe
from cuetrack_jax.training.rgtrack.recipe import RGTrackRecipe

HERE = Path(__file__).parent
RECIPES = json.loads((HERE / "recipes/settings.json").read_text())


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """The stored networks have every layer but few channels, which keeps their files small."""
    monkeypatch.setitem(network.DEPTH_AND_WIDTH, "n", (0.33, 1 / 64))
    monkeypatch.setattr(resnet, "STAGE_WIDTHS", (4, 5, 6, 8))
    monkeypatch.setattr(training, "keep_freed_memory", lambda: None)

    def enter(name):
        with tarfile.open(HERE / f"{name}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        monkeypatch.chdir(tmp_path / name)
        return json.loads(Path("expected.json").read_text())

    jax.config.update("jax_disable_most_optimizations", True)  # each program runs once or thrice
    yield enter
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_means_what_it_did(name):
    recipe = (ReIDRecipe if name.startswith("reid") else RGTrackRecipe).read(
        HERE / "recipes" / name
    )
    assert {key: recipe.flat()[key] for key in RECIPES[name]} == RECIPES[name]


def test_rgtrack_weights_detect_what_they_did(unpack):
    expected = unpack("rgtrack")["on frame.png"]
    (found,) = load_detector("run")([np.array(Image.open("frame.png"))])
    for name, best_three in expected.items():
        np.testing.assert_allclose(getattr(found, name)[:3], best_three, atol=2e-3)


def test_reid_weights_embed_as_they_did(unpack):
    expected = unpack("reid")["on frame.png"]
    embeddings = load_embedder("run")(np.array(Image.open("frame.png")), expected["boxes"])
    # Crops are rounded to bytes, which 0.1.0 did not do.
    np.testing.assert_allclose(embeddings, expected["embeddings"], atol=0.015)


@pytest.mark.parametrize("name", ["reid", "rgtrack"])
def test_a_stopped_run_resumes_with_the_losses_of_its_release(name, unpack, capsys):
    expected = unpack(name)["history at the end"]
    main(["train", name, "--config", "recipe.toml", "--data", "data", "--out", "run"])
    assert "Resuming at step 600 of 603" in capsys.readouterr().out
    history = json.loads(Path("run/checkpoints/last/603/record/metadata").read_text())["history"]
    assert history["skipped"] == 0
    assert history["training"][:-1] == expected["training"][:-1]
    # Releases of OpenCV round the resized pictures differently.
    assert history["training"][-1] == pytest.approx(expected["training"][-1], rel=0.01)
    assert history["validation"][-1] == pytest.approx(expected["validation"][-1], abs=1)
