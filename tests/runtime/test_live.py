"""What people really feed a tracker."""

import subprocess
import sys

import jax
import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.trackers.registry import DEFAULT_TRACKER, TRACKERS
from tests.scenes import BOX, frames_of, live_ids, scene_table

FRAMES = [frame[:2] for frame in frames_of(scene_table(3, frames=90)[0])]
SEEN, EMPTY = ([BOX], [0.9]), ([], [])


@pytest.fixture(params=sorted({"cuetrack", DEFAULT_TRACKER}))
def tracker(request):
    return TRACKERS[request.param]()


def moved(dx, box=BOX):
    return box + np.array([dx, 0, dx, 0])


def is_finite(state):
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))


@pytest.mark.parametrize("nothing", [[], np.empty(0), np.empty((0, 4))])
def test_empty_frames_work_and_age_the_tracks(tracker, nothing):
    live = ct.LiveTracker(tracker.replace(memory=1.0))
    first = live.update(nothing, [], classes=[], embeddings=[])
    assert (first.ids.shape, first.boxes.shape) == ((0,), (0, 4))
    story = [SEEN] * 2 + [(nothing, [])] * 30 + [SEEN] + [(nothing, [])] * 31 + [SEEN] * 2
    ids = [at for frame in story for at in live.update(*frame).ids]
    assert (ids[1], ids[2], ids[4]) == (1, 1, 2)


@pytest.mark.parametrize(
    "bad", [(70, 720, 130, 720), (140, 100, 100, 200), (np.nan, 0, 5, 5), (0, 0, np.inf, 5)]
)
def test_a_bad_box_is_counted_and_harms_no_other_row(tracker, bad):
    clean, dirty = ct.LiveTracker(tracker), ct.LiveTracker(tracker)
    for boxes, scores in FRAMES[:30]:
        expected = clean.update(boxes, scores)
        result = dirty.update(np.vstack([bad, boxes]), np.r_[0.99, scores])
        assert (result.ids[0], result.invalid) == (-1, 1)
        np.testing.assert_array_equal(result.ids[1:], expected.ids)
        np.testing.assert_array_equal(result.boxes[1:], expected.boxes)
    assert dirty.update([bad], [0.9]).ids.tolist() == [-1]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"boxes": [[300, 200, 40, 90], [500, 250, 40, 90]], "scores": [0.9, 0.9]}, "x,y,w,h"),
        ({"scores": [87.0]}, "must lie in 0..1"),
        ({"scores": [-1.0]}, "pass ones"),
        ({"scores": [0.9, 0.8]}, r"boxes \[N, 4\] and scores \[N\]"),
        ({"classes": ["car", "bus"]}, "expected 1 classes"),
        ({"embeddings": np.ones((2, 8))}, r"embeddings \[1, E\]"),
        ({"timestamp": 9.0}, "time runs backwards"),
        ({"timestamp": np.nan}, "finite"),
        ({"warp": np.full((2, 3), np.nan)}, "2x3"),
        ({"boxes": np.tile(BOX, (10_000, 1)), "scores": np.ones(10_000)}, "limit is 8,192"),
    ],
)
def test_a_refused_frame_changes_nothing(frame, message):
    live = ct.LiveTracker(ct.cuetrack())
    live.update(*SEEN, timestamp=10.0)
    before = live.state
    with pytest.raises(ct.InputError, match=message):
        live.update(**{"boxes": [BOX], "scores": [0.9], **frame})
    jax.tree.map(np.testing.assert_array_equal, live.state, before)
    assert live.update(*SEEN, timestamp=10.01).ids.tolist() == [1]


def test_shrinking_vanishing_and_centred_boxes_leave_a_finite_state(tracker):
    live = ct.LiveTracker(tracker)
    for height in (60, 45, 30, 15):
        live.update([[0, 100, 30, 100 + height], [200, -20, 220, 20]], [0.9, 0.9])
    for _ in range(25):
        assert live.update([[200, -20, 220, 20]], [0.9]).ids.tolist() == [2]
    assert is_finite(live.state)
    assert (live.state.motion.mean[2:4] > 0).all()


def test_100_000_still_frames(tracker):
    live = ct.LiveTracker(tracker)
    for _ in range(100_000):
        result = live.update(*SEEN)
    assert result.ids.tolist() == [1] and is_finite(live.state)
    np.testing.assert_allclose(result.boxes, [BOX])


def test_units_and_dtypes_do_not_matter_and_inputs_stay_unchanged(tracker):
    pixels = [(boxes.round(), scores.copy()) for boxes, scores in FRAMES]
    for boxes, scores in pixels:
        boxes.flags.writeable = scores.flags.writeable = False
    expected = live_ids(tracker, pixels)
    for convert in (lambda boxes: boxes / 1000, np.int32, np.float32, jax.numpy.asarray):
        assert live_ids(tracker, [(convert(boxes), scores) for boxes, scores in pixels]) == expected


@pytest.mark.parametrize("dip", [0.18, "low_score", "high_score"])
def test_weak_scores_and_scores_on_a_threshold_keep_the_id(tracker, dip):
    scores = [0.9] * 5 + [getattr(tracker, str(dip), dip)] * 4 + [0.9]
    assert live_ids(tracker, [([BOX], [score]) for score in scores]) == [[1]] * 10


def test_shuffled_rows_keep_their_ids(tracker):
    rng, plain, shuffled = (
        np.random.default_rng(0),
        ct.LiveTracker(tracker),
        ct.LiveTracker(tracker),
    )
    pairs = set()
    for boxes, scores in FRAMES:
        order = rng.permutation(len(scores))
        ids = shuffled.update(boxes[order], scores[order]).ids
        pairs |= set(zip(plain.update(boxes, scores).ids[order], ids, strict=True))
    assert len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs}) > 5


def test_blips_use_up_no_ids_and_trackers_share_nothing(tracker):
    live, other = ct.LiveTracker(tracker), ct.LiveTracker(tracker)
    live.update(*SEEN)
    for blip in range(1, 16):
        assert live.update([BOX, moved(300 * blip)], [0.9, 0.72]).ids.tolist() == [1, -1]
        other.update(*FRAMES[blip])
    ids = [live.update([BOX, moved(-300)], [0.9, 0.9]).ids.tolist() for _ in range(3)]
    assert ids[-1] == [1, 2]


def test_another_class_gets_a_new_id():
    live = ct.LiveTracker(ct.cuetrack())
    assert [live.update(*SEEN, [label]).ids[0] for label in (0, 0, 16, 16)] == [1, 1, -1, 2]


@pytest.mark.parametrize("settings", [{"match_classes": False}, {"class_groups": [[2, 7]]}])
def test_a_flickering_class_is_one_track_with_the_majority_label(settings):
    live = ct.LiveTracker(ct.cuetrack(**settings))
    results = [live.update(*SEEN, [label]) for label in (7, 2, 2, 7, 2)]
    assert [result.ids[0] for result in results] == [1] * 5
    assert results[-1].classes.tolist() == [2]


@pytest.mark.parametrize("epoch", [0, 1_798_741_234.567])
def test_uneven_timestamps(tracker, epoch):
    live = ct.LiveTracker(tracker)
    for time in (0, 0.04, 0.08, 0.12, 0.16, 0.2, 0.7, 0.74):
        assert live.update([moved(150 * time)], [0.9], timestamp=epoch + time).ids.tolist() == [1]


def test_a_frame_without_a_detector_run_is_no_miss(tracker):
    live = ct.LiveTracker(tracker)
    for frame in range(20):
        live.update([moved(frame)], [0.9])
    for _ in range(45):
        predicted = live.predict()
    assert predicted.ids.tolist() == [1]
    np.testing.assert_allclose(predicted.boxes, [moved(64)], atol=3)
    # Only a track that was never lost can take a weak detection.
    assert live.update([moved(65)], [0.3]).ids.tolist() == [1]


def test_padding_follows_a_box_that_moves_further_than_its_size():
    frames = [EMPTY] + [([moved(26 * at, np.array([0, 0, 10, 10]))], [0.9]) for at in range(20)]
    assert live_ids(ct.cuetrack(box_padding=4.0), frames)[2:] == [[1]] * 19


def test_a_duplicate_track_is_removed_and_the_older_one_stays():
    live = ct.LiveTracker(ct.cuetrack())
    for frame in [SEEN] * 3 + [([BOX, moved(1)], [0.9, 0.9])] * 3 + [SEEN]:
        live.update(*frame)
    assert live.state.next_id == 3
    assert live.state.ids[live.state.status != ct.FREE].tolist() == [1]


def test_reset_starts_again():
    live = ct.LiveTracker(ct.cuetrack())
    live.update(*FRAMES[0], timestamp=50.0)
    live.reset()
    assert live.update(*SEEN, timestamp=0.0).ids.tolist() == [1]


def test_saving_and_loading_in_a_new_process_changes_nothing(tracker, tmp_path):
    live = ct.LiveTracker(tracker, fps=25)
    for frame in FRAMES[:37]:
        live.update(*frame)
    live.save(tmp_path / "state.npz")
    script = (
        "import sys, cuetrack_jax as ct; live = ct.LiveTracker.load(sys.argv[1])\n"
        f"frames = {[(boxes.tolist(), scores.tolist()) for boxes, scores in FRAMES[37:]]}\n"
        "print([(r.ids.tolist(), r.boxes.tolist()) for r in (live.update(*f) for f in frames)])"
    )
    rest = [live.update(*frame) for frame in FRAMES[37:]]
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "state.npz"], text=True
    )
    assert printed.strip() == str([(r.ids.tolist(), r.boxes.tolist()) for r in rest])


def test_a_stall_ends_the_tracks_but_a_slow_detector_does_not(tracker):
    stalling, slow = ct.LiveTracker(tracker), ct.LiveTracker(tracker, fps=0.2)
    times = [0, 0.03, 0.06, 3600, 3600.03]
    ids = [stalling.update(*SEEN, timestamp=time).ids[0] for time in times]
    assert (ids[2], ids[4]) == (1, 2)
    assert [slow.update(*SEEN, timestamp=time).ids[0] for time in (0, 5, 11, 15)] == [1] * 4


@pytest.mark.parametrize(
    "boxes",
    [
        [np.array([0, 18 * at, 60, 60 + 18 * at]) for at in range(30)],
        [BOX] * 10 + [BOX - np.array([0, 0, 0, 30])] * 10,
    ],
    ids=["falling", "legs hidden"],
)
def test_a_moving_lower_edge_keeps_the_id(tracker, boxes):
    assert live_ids(tracker, [([box], [0.9]) for box in boxes]) == [[1]] * len(boxes)


def test_the_embedding_size_is_fixed_only_by_embeddings_that_were_kept():
    live = ct.LiveTracker(ct.cuetrack_plus())
    with pytest.raises(ct.InputError, match="scores run"):
        live.update([BOX], [90], embeddings=np.ones((1, 4)))
    live.update(*SEEN, embeddings=np.ones((1, 128)))
    with pytest.raises(ct.InputError, match="size 4; earlier ones had 128"):
        live.update(*SEEN, embeddings=np.ones((1, 4)))
