import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.runtime.recordings import track_recordings
from cuetrack_jax.tuning.objective import Labelled, Objective


def walker(frames, **columns):
    frames = np.asarray(frames)
    return ct.Table(np.add.outer(frames, [0, 0, 40, 100]), frames=frames, scores=0.9, **columns)


@pytest.mark.parametrize("start", [0.0, 0.6, 1.7e9 + 0.96])
def test_timestamps_in_whole_seconds_are_spread_evenly(start):
    true = start + np.arange(110) / 25
    table = walker(np.arange(1, 111), times=np.floor(true + 1e-6))
    np.testing.assert_allclose(ct.Recording(table).frame_times(), true, atol=1e-4, rtol=0)


def test_frames_before_a_pause_are_not_spread_over_it():
    true = np.r_[np.arange(90) / 25, 600 + np.arange(50) / 25]
    times = ct.Recording(walker(np.arange(1, 141)), times=np.floor(true + 1e-6)).frame_times()
    np.testing.assert_allclose(times, true, atol=1e-6)


def test_an_infinite_time_is_named():
    with pytest.raises(ct.InputError, match="times must be finite"):
        ct.Recording(walker([1, 2]), times=[0, np.inf]).frame_times()


def test_stored_seen_frames_go_before_the_guess_and_warps_are_chained_between_them():
    warps = np.tile(np.eye(2, 3), (12, 1, 1))
    warps[:, 0, 2] = 1
    steps = ct.Recording(walker([1, 2, 9]), 10, warps=warps, seen=[1, 2, 9, 12]).steps()
    assert steps.frames.tolist() == [1, 2, 9, 12]
    assert steps.warps[1:, 0, 2].tolist() == [1, 7, 3]


def test_a_part_counts_its_frames_cuts_and_seen_frames_from_one():
    whole = ct.Recording(walker(range(1, 21)), cuts=(3, 8, 18), seen=np.arange(1, 21))
    part = whole.between(6, 15)
    assert part.cuts == (3,) and part.seen.tolist() == part.frames().tolist() == [*range(1, 11)]


def test_tracking_and_tuning_end_tracks_at_a_cut():
    table, tracker = walker(range(1, 21)), ct.generalist()
    cut, truth = ct.Recording(table, cuts=(11,)), table.replace(ids=1 + (table.frames > 10))
    assert track_recordings(tracker, [cut])[0].ids.tolist() == truth.ids.tolist()
    with_cut, without = (
        Objective([Labelled(one, truth)], "classes")([tracker])[0]
        for one in (cut, cut.replace(cuts=()))
    )
    assert with_cut > without + 20
