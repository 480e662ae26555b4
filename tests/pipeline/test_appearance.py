"""Who gets embedded, with the mean colour of a box as its embedding."""

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.io.tables import read_detections
from cuetrack_jax.io.tracker_config import DEFAULT_TRACKER, load_tracker
from cuetrack_jax.pipeline import Pipeline, appearance
from tests.pipeline.media import texture, write_video

LENGTH = 30
BOXES = np.array([[10, 20, 40, 80], [110, 20, 140, 80]])


class Colours:
    size = 3

    def __init__(self):
        self.loaded, self.boxes = [], []

    def __call__(self, image, boxes):
        self.boxes += boxes.tolist()
        crops = [image[y1:y2, x1:x2] for x1, y1, x2, y2 in boxes.astype(int)]
        return np.reshape([crop.mean(axis=(0, 1)) / 255 for crop in crops], (-1, 3))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = texture(0, (160, 96), 4)
    image[20:80, 10:40], image[20:80, 110:140] = (255, 0, 0), (0, 0, 255)
    write_video("two.mp4", [image] * LENGTH)
    return tmp_path


@pytest.fixture
def colours(monkeypatch):
    embedder = Colours()
    monkeypatch.setattr(
        appearance, "_load_embedder", lambda n: embedder.loaded.append(n) or embedder
    )
    return embedder


def finding(*names):
    return lambda image: (BOXES, [0.9, 0.9], names)


def test_by_default_people_are_embedded_and_only_when_the_tracker_asks(colours):
    frames = list(Pipeline(detector=finding("Person", "car")).run("two.mp4"))
    assert colours.loaded == ["osnet"] and frames[-1].ids.tolist() == [1, 2]
    live, asked = ct.LiveTracker(load_tracker(DEFAULT_TRACKER), capacity=64), []

    def embed(rows):
        asked.extend(rows)
        return np.array([[1, 0, 0], [0, 0, 0]])[rows]

    for _ in frames:
        live.update(BOXES, [0.9, 0.9], [0, 1], embed, frame_size=(160, 96))
    assert colours.boxes == [BOXES[0].tolist()] * asked.count(0) != []
    assert sum(frame.detections.embeddings.any() for frame in frames) == len(colours.boxes)


def test_a_named_embedder_serves_every_class(colours):
    Pipeline(detector=finding("dog", "car"), reid="mine.onnx").run("two.mp4").finish()
    assert colours.loaded == ["mine.onnx"] and np.array_equal(
        np.unique(colours.boxes, axis=0), BOXES
    )


@pytest.mark.parametrize(
    "options",
    [
        {"detector": finding("dog", "car")},
        {"detector": finding(0, 1)},
        {"detector": finding("person", "car"), "reid": "off"},
        {"detector": finding("person", "car"), "tracker": "bytetrack"},
    ],
)
def test_nothing_is_loaded_where_it_would_not_be_used(colours, options):
    assert Pipeline(**options).run("two.mp4").finish()[0].tracks == 2 and not colours.loaded


def test_saved_detections_are_all_embedded_and_a_replay_uses_them_unless_told_not_to(colours):
    Pipeline(detector=finding("person", "car"), save_detections="d.npy").run("two.mp4").finish()
    assert read_detections("d.npy").embeddings.any(axis=1).tolist() == [True, False] * LENGTH
    for reid, size in (("auto", 3), ("off", 0)):
        for source, replayed in (("two.mp4", "d.npy"), ("d.npy", None)):
            *_, last = Pipeline(detections=replayed, reid=reid).run(source)
            assert last.detections.embedding_size == size
    assert len(colours.boxes) == LENGTH


def test_a_file_stays_whole_when_people_turn_up_late(colours):
    names = iter([("dog", "car")] * 5 + [("person", "car")] * LENGTH)
    pipeline = Pipeline(
        detector=lambda image: finding(*next(names))(image), save_detections="d.npy"
    )
    pipeline.run("two.mp4").finish()
    np.testing.assert_array_equal(read_detections("d.npy").boxes, np.tile(BOXES, (LENGTH, 1)))


def test_without_the_weights_it_says_so_once_and_tracks_by_geometry(folder, monkeypatch, caplog):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: folder / name)
    summaries = Pipeline(detector=finding("person", "person")).run("two.mp4", "two.mp4").finish()
    assert [summary.tracks for summary in summaries] == [2, 2]
    assert caplog.text.count("tracking by geometry alone") == 1


def test_refining_keeps_the_embeddings_that_are_saved(colours):
    for name, refine in (("a.npy", False), ("b.npy", True)):
        pipeline = Pipeline(detector=finding("person", "car"), save_detections=name, refine=refine)
        pipeline.run("two.mp4").finish()
    np.testing.assert_array_equal(np.load("a.npy"), np.load("b.npy"))
