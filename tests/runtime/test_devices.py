"""Which device gets which work. The accelerator is a mock, or the CPU in its place."""

import types

import jax
import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.io.mot_arrays import from_mot
from cuetrack_jax.runtime import devices, recordings
from tests.scenes import scene_table

GPU = types.SimpleNamespace(platform="gpu")


@pytest.fixture
def gpu_and_eight_cores(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "local_devices", lambda: [GPU, GPU])
    monkeypatch.setattr(devices, "cores", lambda: 8)


@pytest.mark.parametrize(
    ("cameras", "place"), [(2, ((), 1)), (63, ((), 7)), (400, ((), 8)), (1024, ((GPU,), 1))]
)
def test_only_very_many_cameras_go_to_a_gpu(cameras, place, gpu_and_eight_cores):
    assert devices.place_for_cameras(cameras, None) == place
    assert devices.place_for_cameras(cameras, [GPU, GPU]).devices == (GPU, GPU)


@pytest.mark.parametrize(
    ("lengths", "is_on_gpu"),
    [
        ([500] * 7, False),  # a benchmark
        ([500] * 7 * 200, False),  # a search, which is over before a GPU has compiled
        ([10**7] * 8, False),
        ([10**7] + [100] * 1000, False),  # the GPU would take all the long one's steps
        ([10**5] * 1024, True),
    ],
)
def test_only_many_long_recordings_go_to_a_gpu(lengths, is_on_gpu, gpu_and_eight_cores):
    assert devices.place_for_recordings(len(lengths), lengths, None).is_accelerator == is_on_gpu


def test_little_work_does_not_even_start_the_gpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", pytest.fail)
    assert not devices.place_for_cameras(2, None).devices
    assert not devices.place_for_recordings(7, [500] * 7, None).devices


def test_without_an_accelerator_all_work_stays_on_the_cores(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    assert not devices.place_for_cameras(10**5, None).devices


def test_groups_on_a_device_fit_in_a_gigabyte(monkeypatch):
    def sizes_of_groups(embedding):
        sizes = []
        table = ct.Table(np.tile([0, 0, 9, 9], (60, 1)), embeddings=np.ones((60, embedding)))
        monkeypatch.setattr(
            recordings, "_track_group", lambda runs, *_: sizes.append(len(runs)) or runs
        )
        runs = [recordings.Run(ct.cuetrack(), ct.Recording(table))] * 1500
        recordings.map_runs(runs, lambda *_: None, jax.local_devices()[:1])
        assert sum(sizes) == 1500
        return max(sizes)

    chunk_bytes = 256 * 32 * 512 * 4  # frames, rows, numbers
    assert sizes_of_groups(0) == 1024
    assert 2**29 < sizes_of_groups(512) * chunk_bytes <= 2**30


def test_runs_that_share_a_recording_equal_separate_ones(caplog):
    table = from_mot(scene_table(0)[0][::-1])
    recording = ct.Recording(table, cuts=(30,))
    trackers = [ct.cuetrack(low_score=low, memory=low) for low in (0.05, 0.3, 0.55)]
    trackers.append(ct.cuetrack(birth_score=1))
    runs = [recordings.Run(tracker, recording, quiet=True) for tracker in trackers]
    together = recordings.map_runs(runs, lambda _, tracks: tracks)
    assert len(set(map(len, together))) == 4 and not caplog.messages
    for tracker, found in zip(trackers, together, strict=True):
        (alone,) = recordings.track_recordings(tracker, [recording])
        np.testing.assert_array_equal(found.ids, alone.ids)
        np.testing.assert_array_equal(found.detection_rows, alone.detection_rows)
        assert not set(found.ids[found.frames < 30]) & set(found.ids[found.frames >= 30])
