"""Accuracy on the real benchmarks must not slip."""

import functools

import pytest

import cuetrack_jax as ct
from cuetrack_jax.evaluation.inputs import load_recording
from cuetrack_jax.evaluation.protocol import Case
from cuetrack_jax.evaluation.scoring import COMBINED, score
from cuetrack_jax.io.splits import find_sequences
from cuetrack_jax.refinement.recordings import refine_recordings
from cuetrack_jax.runtime.recordings import track_recordings

MOT17, DANCETRACK = ("MOT17", "val_half"), ("DanceTrack", "val")


@pytest.fixture(scope="module")
def scores(real_data):
    @functools.cache
    def load(benchmark, split, detections, camera_motion, names):
        sequences = find_sequences(real_data / benchmark, split, names)
        inputs = [load_recording(sequence, detections, camera_motion) for sequence in sequences]
        return inputs, {sequence.name: sequence.ground_truth() for sequence in sequences}

    def run(tracker, data, camera_motion="file", detections="yolox", names=(), refine=False):
        inputs, truths = load(*data, detections, camera_motion, names)
        track = refine_recordings if refine else track_recordings
        results = dict(zip(truths, track(tracker, inputs), strict=True))
        return score({name: Case(truths[name], results[name]) for name in truths})[COMBINED]

    return run


def test_bytetrack_reproduces_its_authors_scores(scores):
    found = scores(ct.bytetrack(), MOT17, "off")
    assert found["HOTA"] == pytest.approx(67.8, abs=0.6)
    assert found["IDF1"] == pytest.approx(79.9, abs=0.8)
    assert found["IDSW"] <= 185


@pytest.mark.parametrize(
    ("camera_motion", "hota", "idf1", "switches"),
    [("off", 68.1, 79.9, 160), ("file", 69.0, 81.4, 125)],
)
def test_cuetrack_on_mot17(scores, camera_motion, hota, idf1, switches):
    found = scores(ct.cuetrack(), MOT17, camera_motion)
    assert found["HOTA"] >= hota and found["IDF1"] >= idf1 and found["IDSW"] <= switches


def test_cuetrack_on_dancetrack(scores):
    assert scores(ct.cuetrack(), DANCETRACK)["HOTA"] >= 51.3


@pytest.mark.parametrize(
    ("data", "refine", "hota"),
    [(MOT17, False, 69.1), (MOT17, True, 70.7), (DANCETRACK, False, 54.5)],
)
def test_cuetrack_plus(scores, data, refine, hota):
    assert scores(ct.cuetrack_plus(), data, refine=refine)["HOTA"] >= hota


def test_cuetrack_plus_is_no_worse_on_the_public_detections(scores):
    ours, papers = (
        scores(kind(), MOT17, detections="det") for kind in (ct.cuetrack_plus, ct.cuetrack)
    )
    assert ours["HOTA"] >= papers["HOTA"]


def test_rgtrack_on_mot17(scores):
    assert scores(ct.rgtrack(), MOT17)["HOTA"] >= 66.5


@pytest.mark.parametrize("tracker", [ct.cuetrack(), ct.rgtrack()], ids=lambda tracker: tracker.name)
def test_real_embeddings_keep_identities_better(scores, tracker):
    with_looks, without = (
        scores(tracker, ("MOT17", "train"), detections=source, names=("MOT17-05", "MOT17-09"))
        for source in ("deepsort", "det")
    )
    assert with_looks["IDF1"] > without["IDF1"]


@pytest.mark.parametrize(("name", "hota"), [("cars-3fps", 81), ("dance-timid", 65), ("fish", 56)])
def test_the_default_on_field_sets(scores, name, hota):
    assert scores(ct.generalist(), (f"field/{name}", "train"), "off", "det")["HOTA"] >= hota


def test_the_default_on_mot17(scores):
    found = scores(ct.generalist(), MOT17)
    assert found["HOTA"] >= 69.7 and found["IDF1"] >= 82 and found["IDSW"] <= 165


@pytest.mark.parametrize(("data", "hota"), [(MOT17, 72), (DANCETRACK, 58)])
def test_hindsight_on_the_benchmarks(scores, data, hota):
    assert scores(ct.generalist(), data, refine=True)["HOTA"] >= hota


@pytest.mark.parametrize("name", ["field/cars-3fps", "field/street-2fps", "wild/traffic-3fps"])
def test_hindsight_gains_at_low_frame_rates(scores, name):
    online, refined = (
        scores(ct.generalist(), (name, "train"), "off", "det", refine=on) for on in (False, True)
    )
    assert refined["HOTA"] > online["HOTA"] + 0.5
