"""A GPU must give the CPU's tracks."""

import jax
import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.trackers.registry import TRACKERS
from tests import mot
from tests.runtime.test_arrays import check_against_live_trackers
from tests.runtime.test_streams import check_against_separate_trackers
from tests.scenes import frames_of, live_ids, padded, scan, scene_table, unpadded_ids
from tests.trackers.test_crowds import CAPACITY, CROWDS

pytestmark = pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")


@pytest.mark.parametrize(
    ("kind", "embedding"),
    [*((kind, 0) for kind in TRACKERS.values()), (ct.generalist, 128), (ct.cuetrack, 128)],
)
def test_recorded_sequences(kind, embedding):
    tables = [scene_table(seed, embedding=embedding)[0] for seed in range(8)]
    found = ct.track_sequences(kind(), tables, devices=jax.local_devices())
    for rows, table in zip(found, tables, strict=True):
        on_cpu = np.concatenate(live_ids(kind(), frames_of(table)))  # LiveTracker is on the CPU
        assert rows[:, mot.ID].tolist() == on_cpu[on_cpu > 0].tolist()


def test_cameras():
    check_against_separate_trackers(jax.local_devices())


@pytest.mark.parametrize("solver", ["auction", "kernel"])
def test_arrays_stay_on_the_device(solver):
    tracker = ct.generalist(solver=solver)
    check_against_live_trackers(tracker, 9, jax.numpy.asarray, jax.local_devices()[:1])


@pytest.mark.parametrize("name", ["spread", "one box over all"])
def test_crowds(name):
    tracker, frames = ct.generalist(), frames_of(CROWDS[name])
    tracks = scan(tracker, tracker.init(CAPACITY), padded(frames, CAPACITY))[1]
    assert unpadded_ids(tracks, frames) == live_ids(tracker, frames)
