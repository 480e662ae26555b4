import jax
import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.evaluation.quick import QuickScorer, hota_and_idf1
from cuetrack_jax.io.mot_arrays import from_mot, to_mot
from cuetrack_jax.synthetic.scene import generate_scene
from tests import mot
from tests.reference import Kalman
from tests.runtime.test_sequences import random_stream
from tests.scenes import BOX, scene_table


def walker(frames, speed=2.0, x=0.0, label=-1):
    frames = np.array(frames)
    return mot.make_rows(frames, -1, BOX + np.outer(x + speed * frames, [1, 0, 1, 0]), 0.9, label)


def refined(detections, tracker=None, warps=None, **options):
    (tracks,) = ct.track_sequences(tracker or ct.cuetrack(), [detections], warps=[warps])
    return ct.refine(tracks, detections, warps=warps, **options)


def test_frames_before_confirmation_are_restored():
    rows = refined(walker(range(5, 20)), ct.cuetrack(confirm_hits=4))
    assert rows[:, mot.FRAME].tolist() == list(range(5, 20))


def test_a_short_gap_is_filled_along_the_path_under_a_moving_camera():
    shake = np.random.default_rng(0).normal(0, 10, 40)
    warps, truth = np.tile(np.eye(2, 3), (40, 1, 1)), walker(range(1, 41))
    warps[:, 0, 2], truth[:, 2] = shake, truth[:, 2] + shake.cumsum()
    rows = refined(np.delete(truth, slice(15, 25), axis=0), warps=warps)
    np.testing.assert_allclose(rows[:, mot.BOX], truth[:, mot.BOX], atol=1)


@pytest.mark.parametrize(
    ("second", "ids"),
    [
        (walker(range(80, 105)), 1),
        (walker(range(80, 105), x=120), 2),
        (walker(range(80, 105), label=3), 2),
        (walker(range(200, 230)), 2),
    ],
    ids=["on course", "elsewhere", "another class", "too late"],
)
def test_a_broken_track_is_joined_and_its_long_gap_left_open(second, ids):
    rows = refined(np.concatenate([walker(range(1, 30)), second]))
    assert len(np.unique(rows[:, mot.ID])) == ids
    assert len(rows) == 29 + len(second)


@pytest.mark.parametrize("lookalike", [0, 1])
def test_appearance_decides_between_two_that_could_go_on(lookalike):
    parts = [walker(range(1, 30)), *(walker(range(80, 105), x=x) for x in (-22, 22))]
    looks = np.eye(3)[[lookalike, 0, 1]]
    table = np.concatenate(
        [np.c_[p, np.tile(look, (len(p), 1))] for p, look in zip(parts, looks, strict=True)]
    )
    (tracks,) = ct.track_sequences(ct.cuetrack(), [table[:, :10]])
    rows = ct.refine(tracks, table)
    last = rows[(rows[:, mot.ID] == 1) & (rows[:, mot.FRAME] == 104)]
    assert last[:, 2] == pytest.approx(parts[1 + lookalike][-1, 2], abs=2)


def test_smoothing_matches_the_textbook_backward_pass():
    table = walker(range(1, 31))
    table[:, mot.BOX] += np.random.default_rng(1).normal(0, 1.5, (30, 4))
    first, *rest = mot.corners(table)
    single, steps = Kalman(first), []
    for box in rest:
        before = single.x, single.p
        single.predict(1 / 30, agility=(1.5, 1.5, 1, 0.5))
        steps.append((*before, single.x, single.p))
        single.update(box)
    states, f = [single.x], np.eye(8) + np.eye(8, k=4) / 30
    for x, p, predicted_x, predicted_p in reversed(steps):
        states.insert(0, x + p @ f.T @ np.linalg.solve(predicted_p, states[0] - predicted_x))
    rows = refined(table)
    centred = np.c_[rows[:, 2:4] + rows[:, 4:6] / 2, rows[:, 4:6]]
    np.testing.assert_allclose(centred, np.array(states)[:, :4], atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_no_id_appears_twice_in_a_frame(seed):
    table = random_stream(seed)
    table[::50, 4] = np.nan
    rows = refined(table, ct.cuetrack(memory=0.2))
    assert len(np.unique(rows[:, :2], axis=0)) == len(rows) > 100
    assert np.isfinite(rows).all()


def test_it_raises_hota_on_a_generated_scene():
    scene = generate_scene(5, frames=150, people=14)
    detections, scorer = scene.detections(), QuickScorer(scene.ground_truth(), "MOT17")
    (online,) = ct.track_sequences(ct.cuetrack(), [detections], warps=[scene.warps()])
    better = ct.refine(online, detections, warps=scene.warps())
    assert hota_and_idf1([scorer.tally(better)])[0] > hota_and_idf1([scorer.tally(online)])[0] + 3


def test_tables_and_rounded_rows_refine_alike():
    table = from_mot(scene_table(3)[0])
    table = table[np.random.default_rng(0).permutation(len(table))].replace(class_names=["ant"])
    (tracks,) = ct.track_sequences(ct.cuetrack(), [table])
    better = ct.refine(tracks, table)
    found = better[better.detection_rows >= 0]
    assert better.class_names == ("ant",) and len(tracks) < len(found) < len(better)
    np.testing.assert_array_equal(table.frames[found.detection_rows], found.frames)
    for rows in (to_mot(tracks), to_mot(tracks).round(2), to_mot(tracks.replace(scores=1))):
        np.testing.assert_allclose(ct.refine(rows, to_mot(table)), to_mot(better), atol=1e-3)
    np.testing.assert_allclose(ct.refine(tracks, table[::-1]).boxes, better.boxes, atol=1e-3)


def test_frames_that_the_detector_skipped_are_restored_across_and_filled():
    rows = refined(walker(range(7, 40, 3)), ct.cuetrack(confirm_hits=3))
    assert rows[:, mot.FRAME].tolist() == list(range(7, 38))


def test_it_gives_the_same_under_x64():
    table = walker([*range(1, 9), 12, 13])
    (tracks,) = ct.track_sequences(ct.cuetrack(), [table])
    with jax.enable_x64():
        rows = ct.refine(tracks, table)
    np.testing.assert_allclose(rows, ct.refine(tracks, table), atol=1e-3)


def test_no_tracks_and_foreign_tracks():
    assert ct.refine([], walker([1])).shape == (0, 10)
    with pytest.raises(ct.InputError, match="none of the detections"):
        ct.refine(refined(walker(range(1, 9))), walker(range(11, 19)))


def test_someone_found_far_away_by_looks_is_drawn_there_and_nowhere_between():
    parts = [
        walker(range(1, 20), 0),
        walker(range(23, 40), 0, x=1400),
        walker(range(1, 40), 0, x=700),
    ]
    looks = np.eye(128)[[0, 0, 1]]
    table = np.concatenate(
        [np.c_[p, np.tile(look, (len(p), 1))] for p, look in zip(parts, looks, strict=True)]
    )
    (online,) = ct.track_sequences(ct.cuetrack_plus(), [table])
    for rows in (online, ct.refine(online, table)):
        np.testing.assert_allclose(
            rows[rows[:, mot.ID] == 1, 2], [100] * 19 + [1500] * 17, atol=0.1
        )


def test_a_pause_in_the_recording_is_neither_joined_nor_filled():
    table = walker([*range(1, 26), *range(36, 61)], speed=0)
    (tracks,) = ct.track_sequences(ct.cuetrack(memory=0.1), [table])
    times = np.arange(60) / 30 + 600 * (np.arange(60) >= 30)
    assert len(ct.refine(tracks, table)) == 60
    assert ct.refine(tracks, table, times=times)[:, mot.ID].tolist() == [1] * 25 + [2] * 25
