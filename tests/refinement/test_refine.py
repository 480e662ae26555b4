import jax
import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.evaluation.quick import QuickScorer, hota_and_idf1
from cuetrack_jax.io.mot_arrays import from_mot, to_mot
from cuetrack_jax.refinement import recordings
from cuetrack_jax.refinement.recordings import Length, refine_recordings
from cuetrack_jax.runtime.recordings import track_recordings
from cuetrack_jax.synthetic.scene import generate_scene
from tests import mot
from tests.runtime.test_sequences import random_stream
from tests.scenes import BOX, scene_table


def walker(frames, speed=2.0, x=0.0, label=-1, score=0.9):
    frames = np.array(frames)
    boxes = BOX + np.outer(x + speed * frames, [1, 0, 1, 0])
    return mot.make_rows(frames, -1, boxes, score, label)


def refined(detections, tracker=None, warps=None, **options):
    (tracks,) = ct.track_sequences(tracker or ct.generalist(), [detections], warps=[warps])
    return ct.refine(tracks, detections, warps=warps, **options)


def hindsight(rows, tracker=None, **recording):
    table = rows if isinstance(rows, ct.Table) else from_mot(rows)
    return refine_recordings(tracker or ct.generalist(), [ct.Recording(table, **recording)])[0]


@pytest.mark.parametrize(("restore", "first"), [(np.inf, 5), (1 / 30, 7), (0, 8)])
def test_frames_before_confirmation_are_restored_as_far_as_allowed(restore, first):
    rows = refined(walker(range(5, 20)), ct.cuetrack(confirm_hits=4), restore=restore)
    assert rows[:, mot.FRAME].tolist() == list(range(first, 20))


@pytest.mark.parametrize(("fill", "count"), [(np.inf, 40), (0.4, 40), (0.3, 30)])
def test_a_gap_is_filled_along_the_path_under_a_moving_camera(fill, count):
    shake = np.random.default_rng(0).normal(0, 10, 40)
    warps, truth = np.tile(np.eye(2, 3), (40, 1, 1)), walker(range(1, 41))
    warps[:, 0, 2], truth[:, 2] = shake, truth[:, 2] + shake.cumsum()
    rows = refined(np.delete(truth, slice(15, 25), axis=0), warps=warps, fill=fill)
    assert len(rows) == count
    expected = truth[rows[:, mot.FRAME].astype(int) - 1]
    np.testing.assert_allclose(rows[:, mot.BOX], expected[:, mot.BOX], atol=0.1)


@pytest.mark.parametrize(
    ("second", "options", "ids"),
    [
        (walker(range(80, 105)), {}, 1),
        (walker(range(80, 105)), {"join": 1}, 2),
        (walker(range(80, 105), x=400), {}, 2),
        (walker(range(80, 105), label=3), {}, 2),
        (walker(range(400, 430)), {}, 2),
    ],
    ids=["on course", "past the limit", "elsewhere", "another class", "too late"],
)
def test_a_broken_track_is_joined(second, options, ids):
    rows = refined(np.concatenate([walker(range(1, 30)), second]), ct.cuetrack(), **options)
    assert len(np.unique(rows[:, mot.ID])) == ids


@pytest.mark.parametrize("lookalike", [0, 1])
def test_appearance_decides_between_two_that_could_go_on(lookalike):
    parts = [walker(range(1, 30)), *(walker(range(80, 105), x=x) for x in (-22, 22))]
    looks = np.eye(128)[[lookalike, 0, 1]]
    table = np.concatenate(
        [np.c_[p, np.tile(look, (len(p), 1))] for p, look in zip(parts, looks, strict=True)]
    )
    (tracks,) = ct.track_sequences(ct.cuetrack(), [table[:, :10]])
    rows = ct.refine(tracks, table)
    last = rows[(rows[:, mot.ID] == 1) & (rows[:, mot.FRAME] == 104)]
    assert last[:, 2] == pytest.approx(parts[1 + lookalike][-1, 2], abs=2)


def test_someone_found_far_away_by_looks_is_drawn_there_and_nowhere_between():
    parts = [
        walker(range(1, 40), 0),
        walker(range(43, 80), 0, x=1400),
        walker(range(1, 80), 0, x=700),
    ]
    looks = np.eye(128)[[0, 0, 1]]
    table = np.concatenate(
        [np.c_[p, np.tile(look, (len(p), 1))] for p, look in zip(parts, looks, strict=True)]
    )
    rows = refined(table)
    np.testing.assert_allclose(rows[rows[:, mot.ID] == 1, 2], [100] * 39 + [1500] * 37, atol=0.1)


def test_noise_is_smoothed_away_and_real_jumps_are_not():
    rng, truth = np.random.default_rng(1), walker(range(1, 201))
    noisy = truth.copy()
    noisy[:, mot.BOX] += rng.normal(0, 1.5, (200, 4))
    errors = [np.abs(rows - truth)[:, mot.BOX].mean() for rows in (refined(noisy), noisy)]
    assert errors[0] < 0.5 * errors[1]
    truth[:, 2] = 400 + 60 * np.sin(np.arange(200) * 0.9)
    tracks = hindsight(truth, fps=4)
    assert (
        np.median(np.abs(tracks.boxes - mot.corners(truth)[tracks.frames - 1])[:, 0]) < 4
    )  # of 60


@pytest.mark.parametrize("seed", range(3))
def test_no_id_or_detection_appears_twice_in_a_frame(seed):
    table = random_stream(seed)
    table[::50, 4] = np.nan
    tracks = hindsight(table)
    assert len(np.unique(np.c_[tracks.frames, tracks.ids], axis=0)) == len(tracks) > 100
    used = tracks.detection_rows[~tracks.extras["filled"]]
    assert len(set(used)) == len(used) and used.min() >= 0
    assert np.isfinite(tracks.boxes).all() and (np.diff(tracks.frames) >= 0).all()
    assert ((tracks.extras["doubt"] >= 0) & (tracks.extras["doubt"] <= 1)).all()


@pytest.mark.parametrize("tracker", [ct.generalist(), ct.cuetrack()], ids=lambda one: one.name)
def test_it_raises_hota_on_a_generated_scene(tracker):
    scene = generate_scene(5, frames=150, people=14)
    scorer = QuickScorer(scene.ground_truth(), "MOT17")

    def hota(refine):
        given = [scene.detections()]
        (tracks,) = ct.track_sequences(tracker, given, warps=[scene.warps()], refine=refine)
        return hota_and_idf1([scorer.tally(tracks)])[0]

    assert hota(refine=True) > hota(refine=False) + 3


def test_tables_rounded_rows_and_track_sequences_refine_alike():
    table = from_mot(scene_table(3)[0])
    table = table[np.random.default_rng(0).permutation(len(table))].replace(class_names=["ant"])
    table = table.with_extras(row=np.arange(len(table)))
    (tracks,) = ct.track_sequences(ct.generalist(), [table])
    better = ct.refine(tracks, table)
    found = better[better.detection_rows >= 0]
    assert better.class_names == ("ant",) and 0.95 * len(tracks) < len(found) < len(better)
    np.testing.assert_array_equal(table.frames[found.detection_rows], found.frames)
    np.testing.assert_array_equal(better.extras["row"], better.detection_rows)
    for rows in (to_mot(tracks), to_mot(tracks).round(2), to_mot(tracks.replace(scores=1))):
        np.testing.assert_allclose(ct.refine(rows, to_mot(table)), to_mot(better), atol=1e-3)
    (direct,) = ct.track_sequences(ct.generalist(), [table], refine=True)
    np.testing.assert_allclose(direct.boxes, better.boxes)


def test_skipped_frames_are_filled_and_marked():
    tracks = hindsight(walker(range(7, 40, 3)))
    assert tracks.frames.tolist() == list(range(7, 38))
    assert tracks.frames[~tracks.extras["filled"]].tolist() == list(range(7, 40, 3))
    np.testing.assert_allclose(tracks.boxes, mot.corners(walker(range(7, 38))), atol=0.1)


def test_a_slow_camera_stored_at_a_higher_rate_is_refined_as_it_was_taken():
    slow = walker(range(1, 21), speed=25)
    stored = np.repeat(slow, 6, axis=0)
    stored[:, mot.FRAME] = np.arange(1, 121)
    tracks = hindsight(stored)
    assert tracks.detection_rows.tolist() == list(range(120)) and set(tracks.ids) == {1}
    np.testing.assert_allclose(tracks.boxes, mot.corners(stored), atol=0.1)


def test_nothing_is_linked_or_filled_across_a_cut():
    rows = walker([*range(1, 40, 2), *range(45, 80, 2)])
    tracks = hindsight(rows, cuts=(42,), seen=rows[:, mot.FRAME])
    assert set(tracks.ids[tracks.frames < 42]) == {1} and set(tracks.ids[tracks.frames > 42]) == {2}
    assert not set(tracks.frames) & {42, 43, 44}


def test_nothing_is_filled_outside_the_picture():
    pan = np.zeros(100)
    pan[40:50], pan[50:60] = -30, 30
    warps, rows = np.tile(np.eye(2, 3), (100, 1, 1)), walker(range(1, 101), speed=0.2)
    warps[:, 0, 2], rows[:, 2] = pan, rows[:, 2] + pan.cumsum()
    rows = rows[rows[:, 2] > 0]
    tracks = hindsight(rows, warps=warps, frame_size=(640, 480))
    assert (tracks.boxes[:, 0] + tracks.boxes[:, 2]).min() >= 0 and len(tracks) >= len(rows)


def test_no_gap_is_filled_over_which_objects_stray_by_more_than_their_size():
    rows = walker(range(1, 601))
    rows[:, 2] = 500 + 150 * np.sin(np.arange(600) / 10)
    tracks = hindsight(np.delete(rows, [100, *range(300, 363)], axis=0))
    assert tracks.frames[tracks.extras["filled"]].tolist() == [101]


@pytest.mark.parametrize(
    "rows",
    [
        walker([1]),
        walker([1, 2]),
        walker(range(1, 6), speed=0),
        walker(range(1, 300), speed=0, score=0.6),
        walker(range(1, 60), score=0.35),
    ],
    ids=["one box", "two", "still", "parked", "weak"],
)
def test_a_lone_object_that_is_tracked_online_stays(rows):
    tracks = hindsight(rows)
    assert len(tracks) == len(rows) and set(tracks.ids) == {1}


def test_a_weak_object_beside_strong_ones_stays():
    rows = [
        walker(range(1, 90), x=300 * at, label=min(at, 1), score=0.92 if at else 0.35)
        for at in range(4)
    ]
    assert len(hindsight(np.concatenate(rows))) == 4 * 89


@pytest.mark.parametrize("pause", [0, 10, 60])
@pytest.mark.parametrize("speed", [4, -4])
def test_walkers_in_turn_stay_apart(pause, speed):
    """Each starts where the first did, or comes back along the way that the last one left by."""
    starts, rows = np.arange(6) * (100 + pause), []
    for at, start in enumerate(starts):
        way = speed if at % 2 else 4
        rows.append(walker(start + np.arange(1, 101), way, x=(600 if way < 0 else 0) - way * start))
    tracks = hindsight(np.concatenate(rows), frame_size=(1280, 720))
    (online,) = ct.track_sequences(ct.generalist(), [np.concatenate(rows)])
    assert tracks.ids.max() >= online[:, mot.ID].max()


def test_ids_carry_across_windows(monkeypatch):
    scene = generate_scene(2, frames=400, people=10)
    recording = ct.Recording(scene.detections(), 5, warps=scene.warps())
    (whole,) = refine_recordings(ct.generalist(), [recording])
    monkeypatch.setattr(recordings, "_CORE", Length(0, 50, 10**6))
    (parts,) = refine_recordings(ct.generalist(), [recording])
    assert len(np.unique(np.c_[parts.frames, parts.ids], axis=0)) == len(parts)
    assert hota_and_idf1([QuickScorer(whole, "classes").tally(parts)])[1] > 93
    assert np.unique(parts.ids).tolist() == list(range(1, parts.ids.max() + 1))


def test_doubt_is_highest_where_two_objects_meet():
    frames = np.arange(1, 201)
    apart = np.abs(frames - 100).clip(5) - 5
    rows = [walker(frames, speed=0, x=500 + way * 1.5 * apart) for way in (-1, 1)]
    rows = np.concatenate([rows[0], rows[1][apart > 8]])
    rows[:, mot.BOX] += np.random.default_rng(0).normal(0, 1, (len(rows), 4))
    tracks = hindsight(rows)
    doubt, near = tracks.extras["doubt"], np.abs(tracks.frames - 100) < 25
    assert doubt[near].max() > 5 * doubt[~near].max()


@pytest.mark.parametrize(
    ("shape", "row"),
    [
        (ct.Points(size=10), [5e6, 7e6]),
        (ct.Points(3, size=10), [50, 60, 70]),
        (ct.OrientedBoxes(), [100, 100, 40, 12, 1.5]),
        (ct.Boxes3D(), [10, 10, 1, 8, 3, 2, 1.5]),
    ],
    ids=["points on a map", "points in space", "oriented", "3D"],
)
def test_other_shapes_are_filled_in_their_own_convention(shape, row):
    frames, turned = np.arange(1, 41), len(row) > 3
    truth = np.tile(np.array(row, float), (40, 1))
    truth[:, 0] += 0.3 * frames
    if turned:  # the angle passes the place where the detector's convention wraps
        truth[:, -1] = (truth[:, -1] + 0.004 * frames + np.pi / 2) % np.pi - np.pi / 2
    rows = np.delete(np.c_[frames, -np.ones(40), truth, np.full(40, 0.9)], slice(25, 29), axis=0)
    tracker = ct.generalist(shape=shape)
    (online,), (direct,) = (ct.track_sequences(tracker, [rows], refine=on) for on in (False, True))
    for tracks in direct, ct.refine(online, rows, tracker=tracker):
        np.testing.assert_allclose(tracks[:, 2:-1], truth, atol=0.02, rtol=0)


def test_it_gives_the_same_under_x64():
    table = walker([*range(1, 9), 12, 13])
    (tracks,) = ct.track_sequences(ct.generalist(), [table])
    with jax.enable_x64():
        rows = ct.refine(tracks, table)
    np.testing.assert_allclose(rows, ct.refine(tracks, table), atol=1e-3)


def test_no_tracks_and_foreign_tracks():
    assert ct.refine([], walker([1])).shape == (0, 10)
    assert ct.track_sequences(ct.generalist(), [[]], refine=True)[0].shape == (0, 10)
    with pytest.raises(ct.InputError, match="none of the detections"):
        ct.refine(refined(walker(range(1, 9))), walker(range(11, 19)))


def test_a_pause_in_the_recording_is_neither_joined_nor_filled():
    table = walker([*range(1, 26), *range(36, 61)], speed=0)
    (tracks,) = ct.track_sequences(ct.cuetrack(memory=0.1), [table])
    times = np.arange(60) / 30 + 600 * (np.arange(60) >= 30)
    assert len(ct.refine(tracks, table)) == 60
    assert ct.refine(tracks, table, times=times)[:, mot.ID].tolist() == [1] * 25 + [2] * 25


def test_a_long_memory_is_honoured():
    rows = walker([*range(1, 60), *range(660, 720)], speed=0)
    assert set(hindsight(rows, ct.generalist(memory=30)).ids) == {1}
    assert set(track_recordings(ct.generalist(), [ct.Recording(from_mot(rows))])[0].ids) == {1, 2}


@pytest.mark.parametrize("seed", range(4))
def test_a_noisy_vehicle_that_is_given_twice_is_one_track(seed):
    rng, frames = np.random.default_rng(seed), np.arange(1, 151)
    car, truck = (
        ct.Table(
            np.outer(frames, [4, 0, 4, 0]) + box + rng.normal(0, 2, (150, 4)),
            frames=frames,
            scores=score,
            classes=label,
        )
        for box, score, label in (([0, 300, 90, 355], 0.85, 2), ([-2, 297, 92, 357], 0.65, 7))
    )
    tracks = hindsight(ct.Table.concatenate([car, truck[rng.random(150) < 0.8]]), fps=25)
    assert set(tracks.ids) == {1} and len(tracks) == 150


def test_things_that_cross_in_four_frames_are_not_joined():
    frames = (41 * np.arange(1, 5)[:, None] + np.arange(4)).ravel()
    boxes = np.tile(np.outer([0, 74, 150, 224], [1, 0, 1, 0]), (4, 1)) + np.array([20, 20, 60, 44])
    fast = mot.make_rows(frames, -1, boxes, 0.9, -1)
    tracks = hindsight(np.concatenate([fast, walker(range(1, 200), 0.5)]))
    assert tracks.ids[tracks.boxes[:, 1] < 60].tolist() == np.repeat([2, 3, 4, 5], 4).tolist()
