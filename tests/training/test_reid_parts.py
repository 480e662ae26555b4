"""The appearance network's data, batches, losses and validation."""

import io
import math
import shutil
from collections import Counter
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.mot_arrays import to_mot
from cuetrack_jax.models.imagenet import PIXEL_MEAN
from cuetrack_jax.synthetic.benchmark import write_sequence
from cuetrack_jax.synthetic.scene import generate_scene
from cuetrack_jax.training.reid import losses, validation
from cuetrack_jax.training.reid.batches import augmented, make_batch
from cuetrack_jax.training.reid.crops import Crop
from cuetrack_jax.training.reid.data import Dataset, load_dataset
from cuetrack_jax.training.reid.recipe import AugmentationSettings, LossSettings, ReIDRecipe
from tests.training.market import write_market

RECIPE = ReIDRecipe().replace({"loop.batch_size": 8, "data.held_out_identities": 3}, "test")


def identities(crops):
    return sorted({crop.identity for crop in crops})


def test_the_highest_identities_are_held_out(tmp_path):
    write_market(tmp_path / "bounding_box_train", range(2, 24, 2))
    (tmp_path / "bounding_box_train" / "Thumbs.db").touch()
    dataset = load_dataset([tmp_path], RECIPE)
    assert [identities(person) for person in dataset.people] == [[n] for n in range(2, 18, 2)]
    assert identities(dataset.queries) == identities(dataset.gallery) == [18, 20, 22]
    assert load_dataset([tmp_path / "bounding_box_train"], RECIPE) == dataset


def test_markets_own_test_is_used_without_its_junk(tmp_path):
    write_market(tmp_path / "bounding_box_train", [2, 7, 10])
    write_market(tmp_path / "query", [1, 3])
    write_market(tmp_path / "bounding_box_test", [-1, 0, 1, 3])
    dataset = load_dataset([tmp_path], RECIPE)
    assert len(dataset.people) == 3
    assert (identities(dataset.queries), identities(dataset.gallery)) == ([1, 3], [0, 1, 3])


def test_sources_keep_their_people_apart_and_may_not_repeat(tmp_path):
    write_market(tmp_path / "a", [1, 2, 3])
    write_market(tmp_path / "b", [1, 2, 3], seed=1)
    dataset = load_dataset([tmp_path / "a", tmp_path / "b"], RECIPE)
    assert len(dataset.people) + len(identities(dataset.gallery)) == 6
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    with pytest.raises(InputError, match="copy: repeats the crops of"):
        load_dataset([tmp_path / "a", tmp_path / "copy"], RECIPE)


def test_mot_crops_are_the_visible_people_of_the_first_half(tmp_path):
    scene = generate_scene(0, frames=40, people=9, width=256, height=160)
    write_sequence(tmp_path / "walk", scene, images=True)
    for late in sorted((tmp_path / "walk" / "img1").iterdir())[21:]:
        late.write_bytes(b"never read")
    dataset = load_dataset([tmp_path], RECIPE)
    truth = to_mot(scene.ground_truth())
    truth = truth[np.isin(truth[:, 0], [1, 7, 13, 19]) & (truth[:, 8] >= 0.4)]
    shown = Counter(truth[:, 1])
    assert {person[0].identity: len(person) for person in dataset.people} == {
        identity: shown[identity] for identity in sorted(shown)[: len(dataset.people)]
    }
    assert {crop.camera for crop in dataset.gallery} == {0, 1}
    row = truth[truth[:, 1] == dataset.people[0][0].identity][0]
    with Image.open(tmp_path / "walk" / "img1" / f"{row[0]:06.0f}.jpg") as frame:
        expected = frame.crop(
            np.r_[row[2:4], row[2:4] + row[4:6]].clip(0, [256, 160] * 2).astype(int).tolist()
        )
    with Image.open(io.BytesIO(dataset.people[0][0].encoded)) as cut:
        assert np.abs(np.asarray(cut, float) - np.asarray(expected.resize(cut.size))).mean() < 6


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "0001_c1s1_0.jpg").write_bytes(b"x"), "0001_c1s1_0.jpg: not a"),
        (lambda folder: (folder / "me.jpg").touch(), "me.jpg: is not named IDENTITY_cCAMERA"),
        (lambda folder: [p.unlink() for p in folder.glob("*_c2*")], "seen by two cameras"),
        (lambda folder: [p.unlink() for p in folder.glob("000[2-6]*")], "too few people"),
        (lambda folder: [p.unlink() for p in folder.glob("*")], "crops: holds neither"),
        (shutil.rmtree, "crops: no such folder"),
    ],
)
def test_bad_data_is_named(tmp_path, spoil, message):
    write_market(tmp_path / "crops", range(1, 7))
    spoil(tmp_path / "crops")
    with pytest.raises(InputError, match=message):
        load_dataset([tmp_path / "crops"], RECIPE)


def test_batches_are_balanced_repeatable_and_split_between_hosts(tmp_path):
    write_market(tmp_path, range(9), each=3)
    people = load_dataset([tmp_path], RECIPE).people
    batches = [make_batch(people, RECIPE, index, range(8)) for index in range(20)]
    assert all(sorted(Counter(batch.identities).values()) == [4, 4] for batch in batches)
    assert {int(n) for batch in batches for n in batch.identities} == set(range(6))
    crowded = make_batch(people[:3], RECIPE.replace({"loop.batch_size": 16}, "test"), 0, range(16))
    assert sorted(Counter(crowded.identities).values()) == [4, 4, 8]
    halves = [make_batch(people, RECIPE, 5, rows) for rows in (range(4), range(4, 8))]
    for whole, *parts in zip(batches[5], *halves, strict=True):
        np.testing.assert_array_equal(whole, np.concatenate(parts))


def test_augmentation_flips_shifts_and_erases():
    image = np.arange(1, 97, dtype="u1").reshape(8, 4, 3)

    def results(**settings):
        settings = AugmentationSettings(**{"flip": 0, "padding": 0, "erasing": 0, **settings})
        return [augmented(image, settings, np.random.default_rng(seed)) for seed in range(80)]

    np.testing.assert_array_equal(results(flip=1)[0], image[:, ::-1])
    assert len({result.tobytes() for result in results(padding=1)}) == 9
    changed = np.concatenate([one[(one != image).any(axis=2)] for one in results(erasing=1)])
    assert len(changed) > 80 and (changed == PIXEL_MEAN.round()).all()


def test_circle_softmax_and_its_gradient_by_hand():
    cosines = np.array([[0.5, 0.1, -0.6]], "f4")
    weights = 64 * np.array([0.85, 0.45, 0])
    logits, targets = weights * [-0.15, -0.25, -0.95], np.array([0.9, 0.05, 0.05])
    shares = np.exp(logits) / np.exp(logits).sum()
    loss, gradient = jax.jit(jax.value_and_grad(losses.circle_softmax), static_argnums=2)(
        cosines, np.array([0]), LossSettings()
    )
    assert loss == pytest.approx(-targets @ np.log(shares), rel=1e-5)
    np.testing.assert_allclose(gradient[0], weights * (shares - targets), rtol=1e-4)


def test_triplet_loss_matches_a_loop_and_survives_equal_crops():
    features = np.random.default_rng(0).normal(size=(9, 5)).astype("f4")
    labels = np.repeat([4, 0, 2], 3)
    features[3:6] = features[3]
    gaps = [
        max(math.dist(anchor, f) for f in features[labels == label])
        - min(math.dist(anchor, f) for f in features[labels != label])
        for anchor, label in zip(features, labels, strict=True)
    ]
    loss, gradient = jax.jit(jax.value_and_grad(losses.batch_hard_triplet))(features, labels)
    assert loss == pytest.approx(np.log1p(np.exp(gaps)).mean(), abs=1e-3)
    assert np.isfinite(gradient).all()


def test_retrieval_scores_by_hand(monkeypatch):
    def at_angles(_, crops):
        angles = np.radians([int(crop.encoded) for crop in crops])
        return np.column_stack([np.cos(angles), np.sin(angles)])

    monkeypatch.setattr(validation, "_embed", at_angles)
    gallery = [Crop(b"1", 1, 1), Crop(b"10", 2, 1), Crop(b"20", 1, 2), Crop(b"30", 0, 2)]
    gallery += [Crop(b"40", 1, 3), Crop(b"90", 3, 1)]
    # Right at ranks 2 and 4 once its own camera is left out; right at rank 1; not answerable.
    queries = [Crop(b"0", 1, 1), Crop(b"11", 2, 2), Crop(b"90", 3, 1)]
    scores = validation.validate(None, Dataset([], queries, gallery, {}))
    assert (scores["rank1"], scores["map"]) == pytest.approx((50, 75))


def test_the_shipped_recipes_read():
    configs = Path(__file__).parents[2] / "configs"
    paper, cpu = (ReIDRecipe.read(configs / f"reid_{name}.toml") for name in ("paper", "cpu"))
    assert (paper.network.backbone, cpu.network.backbone) == ("resnest50", "resnet18")
    with pytest.raises(InputError, match="2 or more times"):
        paper.replace({"loop.batch_size": 40}, "test")
    with pytest.raises(InputError, match="frozen weights would be random"):
        cpu.replace({"init": ""}, "test")
