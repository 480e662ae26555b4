"""The generalist in JAX: the small inputs, and agreement with the plain NumPy version."""

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.io.mot_arrays import from_mot, to_mot
from cuetrack_jax.io.sequences import open_sequence
from tests.generalist import reference
from tests.generalist.stories import all_stories, faults
from tests.scenes import frames_of, live_ids, padded, scan, scene_table, unpadded_ids
from tests.trackers.test_crowds import CROWDS

TRACKER = ct.generalist()
STORIES = all_stories()


def live(story):
    tracker = ct.LiveTracker(TRACKER, story.fps, frame_size=story.frame_size)
    results = (tracker.update(*frame[:3]) for frame in story.frames)
    return [(result.ids, result.classes) for result in results]


@pytest.mark.parametrize("kind", sorted({story.kind for story in STORIES}))
def test_small_inputs(kind):
    found = {story.name: faults(story, live) for story in STORIES if story.kind == kind}
    assert not {name: wrong for name, wrong in found.items() if wrong}


def assert_agrees(frames, fps, warps, frame_size, settings=None, seed=0):
    """Some boxes are of another class, and some frames come late or pass undetected."""
    ours = ct.LiveTracker(TRACKER.replace(**settings or {}), fps, frame_size=frame_size)
    plain, rng = reference.Generalist(frame_size, **settings or {}), np.random.default_rng(seed)
    time = 0
    for at, ((boxes, scores, _), warp) in enumerate(zip(frames, warps, strict=False)):
        dt = (2 if at % 11 == 10 else 1) / fps
        time += dt
        if at % 13 == 12:
            ours.predict(time, warp)
            plain.predict(dt, warp)
            continue
        classes = (rng.random(len(scores)) < 0.05).astype(int)
        found = ours.update(boxes, scores, classes, timestamp=time, warp=warp)
        expected = plain.update(boxes, scores, classes, dt=dt, warp=warp)
        assert found.ids.tolist() == expected.ids.tolist(), f"frame {at}"
        assert found.classes.tolist() == expected.classes.tolist()
        np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.05)
    assert plain.next_id > 3


@pytest.mark.parametrize(
    ("seed", "fps", "settings"),
    [(0, 30, {}), (1, 5, {}), (2, 10, {"memory": 1.0, "caution": 2.0, "centre_agility": 0.5})],
)
def test_it_agrees_with_the_reference_on_generated_scenes(seed, fps, settings):
    table, warps = scene_table(seed, frames=90, people=14)
    assert_agrees(frames_of(table), fps, warps, (640, 360), settings, seed)


def test_it_agrees_with_the_reference_on_repeated_pictures():
    frames = frames_of(scene_table(3, frames=40, people=10)[0])
    repeats = [1, 3, 3, 2, 4, 4, 25, 1] * 5
    frames = [frame for frame, times in zip(frames, repeats, strict=True) for _ in range(times)]
    assert_agrees(frames, 30, [None] * len(frames), (640, 360))


@pytest.mark.parametrize("name", ["cars-3fps", "cars-lidar", "dance-timid", "fish"])
def test_it_agrees_with_the_reference_on_field_sets(name, real_data):
    sequence = open_sequence(min((real_data / "field" / name).iterdir()))
    frames = frames_of(to_mot(sequence.detections("det")))[:200]
    assert_agrees(frames, sequence.fps, [None] * 200, sequence.frame_size)


@pytest.mark.parametrize("lazily", [False, True])
def test_it_agrees_with_the_reference_on_appearance(lazily):
    """Halfway, everybody reappears elsewhere, and only recovery can follow."""
    table, _ = scene_table(7, frames=70, people=10)
    (plain_tracks,) = ct.track_sequences(TRACKER, [from_mot(table)])
    who, rng = np.zeros(len(table), int), np.random.default_rng(0)
    who[plain_tracks.detection_rows] = plain_tracks.ids
    looks = rng.normal(size=(who.max() + 1, 128))[who] + rng.normal(0, 0.4, (len(who), 128))
    table[table[:, 0] > 35, 2] += 3000
    ours, plain, asked = ct.LiveTracker(TRACKER), reference.Generalist(), 0
    for boxes, scores, embeddings in frames_of(np.hstack([table, looks])):

        def embed(rows, embeddings=embeddings):
            nonlocal asked
            asked += len(rows) / 2
            return embeddings[rows]

        given = embed if lazily else embeddings
        found, expected = (one.update(boxes, scores, embeddings=given) for one in (ours, plain))
        assert found.ids.tolist() == expected.ids.tolist()
    assert plain.next_id <= who.max() + 3 and asked < len(table) / 3


def test_matrices_give_the_ids_of_the_live_step():
    frames = frames_of(scene_table(4, frames=60, people=16)[0])
    tracks = scan(TRACKER, TRACKER.init(272), padded(frames, 24))[1]
    assert unpadded_ids(tracks, frames) == live_ids(TRACKER, frames)


def test_a_crowd_is_tracked_as_if_all_pairs_were_compared():
    frames = frames_of(CROWDS["spread"])[:12]
    plain, ours = reference.Generalist(), ct.LiveTracker(TRACKER, capacity=320)
    for boxes, scores, _ in frames[:3]:
        assert ours.update(boxes, scores).ids.tolist() == plain.update(boxes, scores).ids.tolist()
    assert plain.next_id > 100


def test_a_high_birth_score_starts_no_track_even_at_once():
    live = ct.LiveTracker(TRACKER.replace(birth_score=0.9))
    for step in range(20):
        boxes = np.array([[0, 0, 50, 100], [300, 0, 350, 100]]) + step
        assert live.update(boxes, [0.95, 0.85]).ids.tolist() == [1, -1]


def test_somebody_hidden_walks_on_while_the_rest_of_the_scene_is_still():
    live, parked = ct.LiveTracker(TRACKER), [900, 0, 1000, 60]
    for step in range(80):
        boxes = [parked, [9 * step, 200, 9 * step + 40, 300]][: 1 if 40 <= step < 70 else 2]
        ids = live.update(boxes, [0.9] * len(boxes)).ids
    assert ids.tolist() == [1, 2]


def test_turning_the_picture_over_sideways_changes_no_id():
    frames = frames_of(scene_table(5)[0])
    mirrored = [(boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1], scores) for boxes, scores, _ in frames]
    assert live_ids(TRACKER, mirrored) == live_ids(TRACKER, frames)


def test_one_stray_high_score_does_not_silence_a_timid_detector():
    frames = [(boxes, scores / 2) for boxes, scores, _ in frames_of(scene_table(6)[0])]
    stray = [(np.array([[5000, 0, 5040, 100]]), np.array([0.99]))]
    plain, upset = (np.concatenate(live_ids(TRACKER, f)[-30:]) for f in (frames, stray + frames))
    assert (upset > 0).sum() > 0.9 * (plain > 0).sum() > 150


def test_a_snapshot_leaves_a_tracker_s_arrays_to_its_owner(tmp_path):
    class Weighted(ct.generalist):
        weights: np.ndarray = np.ones(3)

    ct.LiveTracker(Weighted(memory=2.0)).save(tmp_path / "own.npz")
    other = Weighted(memory=2.0, weights=np.zeros(3))
    assert ct.LiveTracker.load(tmp_path / "own.npz", other).tracker == other
    with pytest.raises(ct.InputError, match="pass it to load"):
        ct.LiveTracker.load(tmp_path / "own.npz")
