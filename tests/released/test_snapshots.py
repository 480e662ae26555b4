import json
from pathlib import Path

import numpy as np
import pytest

import cuetrack_jax as ct
from tests.scenes import BOX

SNAPSHOTS = Path(__file__).with_name("snapshots")


@pytest.mark.parametrize(
    "name",
    [
        "cuetrack_plus",
        "long_lost",
        "cuetrack",
        "rgtrack",
        "bytetrack",
        "generalist",
        "generalist_3",
    ],
)
def test_a_snapshot_goes_on_as_it_did_in_its_release(name, tmp_path):
    saved, *calls = map(json.loads, (SNAPSHOTS / f"{name}.jsonl").read_text().splitlines())
    tracker = getattr(ct, saved["tracker"])(**saved["settings"])
    opened = ct.LiveTracker.load(SNAPSHOTS / f"{name}.npz")
    assert opened.tracker == tracker
    opened.save(tmp_path / "again.npz")
    for live in opened, ct.LiveTracker.load(tmp_path / "again.npz", tracker):
        for call in calls:
            result = live.update(**call["update"])
            assert result.ids.tolist() == call["ids"]
            assert result.classes.tolist() == call["classes"]
            np.testing.assert_allclose(result.boxes, call["boxes"], atol=0.01)


def test_a_snapshot_keeps_its_clock():
    live = ct.LiveTracker.load(SNAPSHOTS / "cuetrack_plus.npz")
    with pytest.raises(ct.InputError, match=r"backwards, from 1798741235\.933"):
        live.update([], [], timestamp=1_798_741_235.932)


def test_a_snapshot_without_embeddings_goes_on():
    live = ct.LiveTracker.load(SNAPSHOTS / "boxes_only.npz", ct.cuetrack_plus(footing=5.0))
    assert live.update([BOX + 300, BOX], [0.9, 0.9], [2, 0], timestamp=100.2).ids.tolist() == [2, 1]


def test_a_batch_keeps_its_cameras_apart():
    batch = ct.StreamBatch.load(SNAPSHOTS / "batch.npz")
    results = batch.update(dict.fromkeys(batch.cameras, ([BOX + 300], [0.9])))
    assert {camera: r.ids.tolist() for camera, r in results.items()} == {
        "gate": [2],
        ("yard", 2): [1],
    }
