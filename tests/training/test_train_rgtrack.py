"""The command from end to end, on one tiny run: compiling the network is what takes the time."""

import contextlib
import io
import re
import shutil
import types

import jax
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file
from scipy.spatial.distance import pdist

from cuetrack_jax.cli import train_rgtrack, training
from cuetrack_jax.core.similarity import iou
from cuetrack_jax.detectors import load_detector
from cuetrack_jax.errors import InputError
from cuetrack_jax.models.saved_weights import named_variables
from cuetrack_jax.synthetic.benchmark import write_sequence
from cuetrack_jax.synthetic.render import render_frame
from cuetrack_jax.synthetic.scene import generate_scene
from cuetrack_jax.training import loop
from cuetrack_jax.training.checkpoints import Checkpoints
from cuetrack_jax.training.loop import Run
from cuetrack_jax.training.rgtrack import generated, tracking_scores
from cuetrack_jax.training.rgtrack.batches import Batch
from cuetrack_jax.training.rgtrack.data import load_dataset
from cuetrack_jax.training.rgtrack.losses import Targets
from cuetrack_jax.training.rgtrack.task import RGTrackTask
from cuetrack_jax.training.rgtrack.validation import observe

SCENE = generate_scene(1, frames=16, people=3, width=96, height=64, fps=120, pan=0)
RECIPE = """
[network]
input_width = 96
input_height = 64
embedding_size = 16
anchors = [[6, 15], [8, 20], [10, 25], [60, 90], [60, 90], [60, 90], [60, 90], [60, 90], [60, 90]]
[augmentation]
scales = [1]
zoom = [1, 1]
stretch = 0
flip = 0
[optimizer]
learning_rate = 0.06
momentum = 0.9
[loop]
steps = 220
batch_size = 2
average_decay = 0.5
checkpoint_every = 200
"""


def write_scene(folder):
    write_sequence(folder / "a", SCENE, images=True)


def task_on(scene, folder, recipe, init=None):
    write_sequence(folder / "a", scene, images=True)
    return RGTrackTask(recipe, load_dataset([folder / "a"], recipe.data, classes=1), init)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root, seen = tmp_path_factory.mktemp("rgtrack"), types.SimpleNamespace()
    (root / "tiny.toml").write_text(RECIPE)
    seen.argv = ["--config", str(root / "tiny.toml"), "--out", str(root / "run")]

    def keep(name, make):  # so that later tests use what is already compiled
        return lambda *arguments: vars(seen).setdefault(name, make(*arguments))

    def save_and_copy(self, state, history, save=Checkpoints.save):
        save(self, state, history)
        if history.step == 200:  # what a kill at this moment would leave
            shutil.copytree(root / "run", root / "stopped")

    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as out:
        patch.setattr(generated, "write_scenes", write_scene)
        patch.setattr(Checkpoints, "save", save_and_copy)
        patch.setattr(training, "Run", keep("run", Run))
        patch.setattr(training, "keep_freed_memory", lambda: None)
        patch.setattr(tracking_scores, "load_rgtrack_detector", keep("detector", load_detector))
        train_rgtrack.main(seen.argv, "train")
    seen.output = out.getvalue()
    return seen


def test_it_overfits_a_few_frames_until_it_finds_the_people(trained):
    for index in (0, 4, 7):
        (found,) = trained.detector([render_frame(SCENE, index)])
        truth = SCENE.boxes[index][SCENE.ids[index] > 0]
        overlaps = np.asarray(iou(found.boxes[found.scores > 0.5], truth))
        assert len(truth) > 1 and overlaps.shape == (len(truth), len(truth))
        assert overlaps.max(axis=0).min() > 0.6
        assert found.embeddings.shape == (len(found.boxes), 16)


def test_it_reports_the_data_and_ends_with_tracking_scores(trained):
    assert re.search(r"Found 8 images, \d+ boxes .* and \d identities", trained.output)
    assert Image.open(trained.run.folder / "batch.png").size == (192, 64)
    assert trained.run.history.best["ap50"] > 90
    for label in ("on", "off"):
        assert float(re.search(rf"embeddings {label} +([\d.]+)", trained.output)[1]) > 25


def test_the_weights_hold_nothing_that_only_training_needs(trained):
    names = " ".join(load_file(trained.run.folder / "weights.safetensors"))
    assert "embedder.project" in names and not re.search("classifier|variances|bn|pointwise", names)


@pytest.mark.parametrize("lacking", ["boxes", "identities"])
def test_a_batch_with_nothing_to_learn_has_finite_gradients(trained, lacking):
    run = trained.run
    images = np.stack([render_frame(SCENE, index) for index in range(2)])
    capacity = max(len(sample.boxes) for sample in run.task.dataset.training)
    targets = Targets(
        np.tile(np.float32([30, 30, 8, 20]), (2, capacity, 1)),
        np.zeros((2, capacity), np.int32),
        np.full((2, capacity), -1, np.int32),
        np.full((2, capacity), lacking != "boxes"),
    )
    state, scalars = run.stepper.step(run.state, iter([Batch(images, targets)]), 0)
    assert scalars["identity"] == 0 and (scalars["box"] == 0) == (lacking == "boxes")
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))


def test_resuming_on_other_data_is_refused(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "keep_freed_memory", lambda: None)
    write_sequence(tmp_path / "b", generate_scene(2, frames=20, width=96, height=64), images=True)
    with pytest.raises(InputError, match=r"data source 1 was a \(9 images.* now b \(11 images"):
        train_rgtrack.main([*trained.argv, "--data", str(tmp_path)], "train")


def test_resuming_gives_the_losses_and_weights_of_an_unbroken_run(trained, tmp_path, monkeypatch):
    unbroken = trained.run
    monkeypatch.setattr(loop, "Stepper", lambda *_: unbroken.stepper)  # already compiled
    task = task_on(SCENE, tmp_path, unbroken.task.recipe)
    with Run(task, unbroken.folder.with_name("stopped")) as resumed:
        assert len(list(resumed.train())) == 20
    assert resumed.history == unbroken.history
    jax.tree.map(np.testing.assert_array_equal, resumed.state, unbroken.state)


def test_learnt_embeddings_tell_people_apart_better_than_a_random_head(trained, tmp_path):
    """On the frames after those trained on. The random head sits on the same trained body."""
    run, recipe = trained.run, trained.run.task.recipe.replace({"data.split": "train"}, "test")
    later = task_on(SCENE, tmp_path, recipe).dataset.training[10:]

    def confusion(arrays):
        """The distance between views of one person, as a share of that between people."""
        model = run.stepper.averaged_model(run.state._replace(average=arrays))
        images = list(observe(model.network, later))
        people = np.concatenate([image.identities for image in images])
        distances = pdist(np.concatenate([image.embeddings for image in images])[people >= 0])
        same = pdist(people[people >= 0, None]) == 0
        return distances[same].mean() / distances[~same].mean()

    at_random = run.stepper.initial_state().trained
    random_head = {name: array for name, array in at_random.items() if ".embedder." in name}
    assert confusion(run.state.average) < 0.5 * confusion(run.state.average | random_head)


def test_a_run_starts_from_an_earlier_one_with_other_people(trained, tmp_path, capsys):
    earlier, crowd = trained.run, generate_scene(2, frames=16, people=9, width=96, height=64)
    task = task_on(crowd, tmp_path, earlier.task.recipe, init=earlier.folder)
    model = task.build()
    task.initialise(model)
    assert "the whole network. New: the identity classifier" in capsys.readouterr().out
    assert task.dataset.identities > earlier.task.dataset.identities
    assert model.identity_loss.classifier.kernel.shape == (16, task.dataset.identities)
    for name, variable in named_variables(model.network).items():
        np.testing.assert_array_equal(variable[...], earlier.state.average[f"network.{name}"])
    assert (
        task.describe()["the digest of --init"] != earlier.task.describe()["the digest of --init"]
    )


@pytest.mark.parametrize(
    ("path", "changes", "complaint"),
    [
        ("", {"network.size": "s"}, "has network.size = n, and the recipe has s"),
        ("", {"network.classes": ["car", "bus"]}, r"has network.classes = \['person'\]"),
        ("weights.safetensors", {}, "give its run folder"),
        ("tensorboard", {}, "has no checkpoints/best"),
    ],
)
def test_an_earlier_run_that_does_not_fit_is_explained(trained, path, changes, complaint):
    task = trained.run.task
    with pytest.raises(InputError, match=complaint):
        RGTrackTask(task.recipe.replace(changes, "test"), task.dataset, trained.run.folder / path)
