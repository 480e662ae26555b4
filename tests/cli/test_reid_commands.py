"""`--reid` in the commands, on a ResNet-18 with few channels and random weights."""

import json

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.cli import ablate
from cuetrack_jax.cli.main import main
from cuetrack_jax.io.images import read_image
from cuetrack_jax.models.reid import resnet
from cuetrack_jax.pipeline import embedder
from cuetrack_jax.synthetic.benchmark import write_sequence
from cuetrack_jax.synthetic.scene import generate_scene
from cuetrack_jax.table import Table
from tests import mot
from tests.models.reid_files import save_resnet18

SLIM = (8, 16, 24, 32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(resnet, "STAGE_WIDTHS", SLIM)
    monkeypatch.setattr(embedder, "CPU_BATCH_SIZES", (1,))
    save_resnet18(tmp_path / "w.safetensors", SLIM)
    scene = generate_scene(0, frames=24, people=8, width=256, height=160)
    write_sequence(tmp_path / "walk", scene, images=True)
    return tmp_path


def run(line):
    main(line.split())


def test_eval_saves_embeddings_that_repeat_its_result(folder):
    run("eval --data walk --reid w.safetensors --save-detections saved --out first")
    saved = np.load(folder / "saved" / "walk.npy")
    assert (saved[:, mot.FRAME].min(), saved[:, mot.FRAME].max()) == (14, 24)
    embedded = saved[:, mot.COLUMNS :].any(axis=1)
    assert embedded.any() and not embedded.all()
    np.testing.assert_array_equal(
        embedded, saved[:, mot.SCORE] > np.float32(ct.generalist().high_score)
    )
    row = saved[embedded][-1:]
    frame = read_image(folder / "walk" / "img1" / "000024.jpg")
    expected = embedder.load_embedder("w.safetensors")(frame, mot.corners(row))
    np.testing.assert_allclose(row[:, mot.COLUMNS :], expected, atol=1e-5)

    run("eval --data walk --detections saved --out second")
    first, second = (np.loadtxt(f"{out}/walk.txt", delimiter=",") for out in ("first", "second"))
    np.testing.assert_allclose(first, second, atol=1e-3)
    settings = json.loads((folder / "first" / "metrics.json").read_text())["settings"]
    assert settings["reid"] == "w.safetensors"


def test_track_saves_embeddings_into_a_folder(folder):
    run("track walk --detections det --reid w.safetensors --save-detections saved --out a.txt")
    assert np.load(folder / "saved" / "walk.npy").shape[1] == mot.COLUMNS + SLIM[-1]
    run("track walk --detections saved --out b.txt")
    np.testing.assert_allclose(*(np.loadtxt(f"{n}.txt", delimiter=",") for n in "ab"), atol=1e-3)


def test_ablate_adds_the_fusions_when_there_are_embeddings(monkeypatch, capsys):
    given = {}

    def no_tracks(tracker, inputs):
        given[tracker.fusion, tracker.similarity] = inputs[0].detections.embedding_size
        return [Table()]

    monkeypatch.setattr(ablate, "track_recordings", no_tracks)
    run("ablate --data walk")
    assert "ReID" not in capsys.readouterr().out
    run("ablate --data walk --reid w.safetensors")
    assert "ReID, lambda 0.25" in capsys.readouterr().out
    assert given["sum", "hmsiou"] == given["product", "hmsiou"] > given["min", "iou"] == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval --data walk --reid w.safetensors --tracker bytetrack", "does not use appearance"),
        ("eval --data walk --reid typo", "typo: no such file or folder"),
        ("eval --data walk --save-detections out --out out", "choose another"),
        ("track walk/det/det.txt --reid w.safetensors --out a.txt", "which --reid needs"),
        ("track walk --reid w.safetensors --save-detections d.txt --out a.txt", "end in .npy"),
    ],
)
def test_mistakes_end_in_one_line(line, message):
    with pytest.raises(SystemExit, match=message):
        run(line)
