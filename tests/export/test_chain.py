"""Track, export and train, as docs/labels.md shows it, up to the batches that the loop is fed."""

import numpy as np

from cuetrack_jax.cli import train_rgtrack
from cuetrack_jax.cli.main import main
from cuetrack_jax.detectors.selection import pairwise_iou
from cuetrack_jax.io.sequences import open_sequence
from cuetrack_jax.synthetic.benchmark import write_sequence
from cuetrack_jax.synthetic.scene import generate_scene


def test_rgtrack_is_taught_the_true_objects_without_any_label(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene = generate_scene(1, frames=20, people=3, width=384, height=256, pan=0)
    write_sequence(tmp_path / "scene", scene, images=True)
    truth = open_sequence(tmp_path / "scene").ground_truth()
    (tmp_path / "scene" / "gt" / "gt.txt").unlink()
    tasks = []
    monkeypatch.setattr(train_rgtrack, "train", lambda task, *_, **__: tasks.append(task))

    main(["track", "scene/det/det.txt", "--no-refine", "--out", "tracks.csv"])
    main(["convert", "tracks.csv", "--video", "scene", "--format", "mot", "--out", "labels"])
    main(["train", "rgtrack", "--data", "labels", "--out", "run"])

    (task,) = tasks
    assert len(task.dataset.training) >= 16  # not only the first half
    assert task.batch(0, range(2)).targets.valid.any()
    pairs = set()
    for sample in task.dataset.training:
        true = truth[truth.frames == int(sample.image.stem)]
        overlaps = pairwise_iou(sample.boxes * np.array([384, 256] * 2), true.boxes)
        assert (overlaps.max(axis=1) > 0.5).all()
        pairs |= set(zip(sample.identities, true.ids[overlaps.argmax(axis=1)], strict=True))
    assert len(pairs) == task.dataset.identities >= 2
