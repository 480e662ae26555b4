"""Each way of running a tracker compiles for seconds, so the shapes share the ways out."""

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.io.tracker_config import load_tracker, write_tracker
from tests.scenes import scan

POINTS, ORIENTED, SOLID = ct.Points(3, size=3), ct.OrientedBoxes(), ct.Boxes3D()
FRAMES, OBJECTS = 40, 4


def scene(shape, seed=0):
    """[frames, objects, K]: things that pass each other and spin, in a fickle exporter's rows."""
    rng, size = np.random.default_rng(seed), (FRAMES, OBJECTS)
    time, lane = np.arange(FRAMES)[:, None] / 30, np.arange(OBJECTS)
    x, y, z = rng.normal(0, 0.03, (3, *size))
    x, y = x + (-1) ** lane * 9 * (time - 0.6), y + 5 * lane
    quarters = rng.integers(-4, 5, size)
    angle = 2.8 + (lane - 1) * 2 * time + quarters * np.pi / 2
    length, width = np.where(quarters % 2, 2, 4), np.where(quarters % 2, 4, 2)
    columns = {
        POINTS: (x, y, z),
        ORIENTED: (x, y, length, width, angle),
        SOLID: (x, y, z, length, width, 1.5 + 0 * z, angle),
    }
    return np.stack(columns[shape], axis=-1)


def plain_rows(frames):
    numbers = np.arange(FRAMES).repeat(OBJECTS) + 1
    rows = frames.reshape(len(numbers), -1)
    return np.c_[numbers, -np.ones(len(rows)), rows, np.full(len(rows), 0.9)]


SCORES = np.full(OBJECTS, 0.9)


@pytest.mark.parametrize("shape", [POINTS, ORIENTED])
def test_live_tracks_keep_their_ids_through_a_snapshot(shape, tmp_path):
    live = ct.LiveTracker(ct.generalist(shape=shape))
    for number, rows in enumerate(scene(shape)):
        if number == 20:
            assert live.update([], []).boxes.shape == (0, shape.columns)
            live.save(tmp_path / "live.npz")
            live = ct.LiveTracker.load(tmp_path / "live.npz")
        result = live.update(rows, SCORES, timestamp=number / 30 + 1e-3 * (number >= 20))
        assert result.ids.tolist() == [1, 2, 3, 4]
        # In the convention of the row that was given, whatever its turn.
        np.testing.assert_allclose(result.boxes, rows, atol=0.25)
    with pytest.raises(ct.InputError, match="was saved with shape"):
        ct.LiveTracker.load(tmp_path / "live.npz", ct.generalist())


def test_a_spin_is_followed_across_the_wrap_and_with_the_camera():
    live = ct.LiveTracker(ct.generalist(shape=ORIENTED))
    for rows in scene(ORIENTED):
        live.update(rows, SCORES)
    np.testing.assert_allclose(live.state.motion.velocity[4, :4], [-2, 0, 2, 4], atol=0.1)
    assert np.abs(live.state.motion.mean[4, :4]).max() <= np.pi
    cos, sin = np.cos(0.7), np.sin(0.7)
    rows[:, :2], rows[:, 4] = rows[:, :2] @ [[cos, sin], [-sin, cos]], rows[:, 4] + 0.7
    result = live.update(rows, SCORES, warp=[[cos, -sin, 0], [sin, cos, 0]])
    assert result.ids.tolist() == [1, 2, 3, 4]
    np.testing.assert_allclose(result.boxes[:, 4], rows[:, 4], atol=0.05)


def test_crossed_rods_are_told_apart_by_their_angle():
    live = ct.LiveTracker(ct.generalist(shape=ORIENTED))
    rods = np.array([[0, 0, 8, 1, 0.1], [0, 0, 8, 1, 0.1 + np.pi / 2]])
    for _ in range(5):
        ids = live.update(rods, [0.9, 0.9]).ids
    assert live.update(rods[::-1], [0.9, 0.9]).ids.tolist() == ids[::-1].tolist() == [2, 1]


def test_recordings_come_back_in_the_form_that_they_had():
    tracker, rows = ct.generalist(shape=SOLID), plain_rows(scene(SOLID))
    table = ct.Table(rows[:, 2:9], frames=rows[:, 0], scores=rows[:, 9])
    given = [rows, np.c_[rows, np.full(len(rows), 7)], table, [], ct.Table()]
    plain, classed, named, *empty = ct.track_sequences(tracker, given)
    assert plain[:, 1].tolist() == named.ids.tolist() == [1, 2, 3, 4] * FRAMES
    np.testing.assert_allclose(np.delete(plain, 1, 1), np.delete(rows, 1, 1), atol=0.25)
    np.testing.assert_array_equal(classed, np.c_[plain, np.full(len(rows), 7)])
    assert (empty[0].shape, empty[1].boxes.shape) == ((0, 10), (0, 7))
    with pytest.raises(ct.InputError, match=r"table 0: .* the 7 numbers of boxes_3d"):
        ct.track_sequences(tracker, [rows[:, :8]])
    with pytest.raises(ct.InputError, match="rows have 7 numbers, but the tracker follows boxes"):
        ct.track_sequences(ct.generalist(), [table])


def test_a_batch_takes_frames_and_arrays(tmp_path):
    batch, frames = ct.StreamBatch(ct.generalist(shape=POINTS), 2), scene(POINTS)
    for rows in frames[:-1]:
        found = batch.update_arrays(np.stack([rows, rows[::-1]]), [SCORES] * 2, [4, 3])
        assert found.ids.tolist() == [[1, 2, 3, 4], [1, 2, 3, -1]]
    batch.save(tmp_path / "batch.npz")
    results = ct.StreamBatch.load(tmp_path / "batch.npz").update({1: (frames[-1, 1:], SCORES[1:])})
    assert results[1].ids.tolist() == [3, 2, 1]


def test_the_pure_step_pads_any_width_and_passes_over_bad_rows():
    tracker, frames = ct.generalist(shape=ct.Points(size=3)), scene(POINTS)[..., :2]
    frames[10, 2] = np.nan
    each = [ct.Detections.pad(rows, SCORES, 6) for rows in frames]
    each += [ct.Detections.pad(np.empty((0, 2)), [], 6)]
    each += [ct.Detections.pad([], [], 6, shape=tracker.shape)]
    detections = ct.Detections(*map(np.stack, zip(*each, strict=True)))
    _, tracks = scan(tracker, tracker.init(8), detections)
    expected = np.tile([1, 2, 3, 4, -1, -1], (FRAMES + 2, 1))
    expected[10, 2] = expected[FRAMES:] = -1
    np.testing.assert_array_equal(tracks.detection_ids, expected)
    assert np.flatnonzero(tracks.invalid_detections).tolist() == [10]
    assert np.isfinite(np.asarray(ct.Detections.pad(frames[10], SCORES, 3).boxes)).all()
    with pytest.raises(ct.InputError, match=r"shape=tracker\.shape"):
        tracker.step(tracker.init(8), ct.Detections.pad([], [], 6))


@pytest.mark.parametrize("shape", [ct.Boxes(), POINTS, ORIENTED, SOLID])
def test_a_tracker_file_holds_the_shape(shape, tmp_path):
    tracker = ct.generalist(shape=shape, memory=2.0)
    write_tracker(tmp_path / "tracker.toml", tracker)
    assert load_tracker(str(tmp_path / "tracker.toml")) == tracker
    assert ("shape" in tracker.settings) == (shape != ct.Boxes())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ct.Points(size=0), "size is 0"),
        (lambda: ct.Points(4, size=1), "2 or 3"),
        (lambda: ct.generalist(shape=ct.Boxes3D), "pass one such as"),
        (lambda: ct.generalist(shape="points"), "size"),
        (lambda: ct.generalist(shape="oriented"), "oriented_boxes"),
        (lambda: ct.LiveTracker(ct.bytetrack(shape=ORIENTED)), "use generalist"),
    ],
)
def test_a_wrong_shape_is_explained(make, message):
    with pytest.raises(ct.InputError, match=message):
        make()


@pytest.mark.parametrize(("real_score", "is_saturated"), [(0.999, True), (0.9, False)])
def test_a_middling_object_is_passed_over_if_real_scores_saturate(real_score, is_saturated):
    live, rng = ct.LiveTracker(ct.generalist(shape=POINTS)), np.random.default_rng(0)
    frames, steady = list(scene(POINTS)), np.array([[2000, 0, 0], [0, 2000, 0]])
    for at, rows in enumerate(frames):
        clutter = rng.uniform(100, 1000, (2, 3)) if at < len(frames) - 10 else steady
        ids = live.update(np.vstack([rows, clutter]), [real_score] * 4 + [0.58] * 2).ids
    assert ids[:4].tolist() == [1, 2, 3, 4]
    assert (ids[4:] == -1).tolist() == [is_saturated] * 2


def test_a_faint_object_is_kept_beside_saturated_ones_if_there_is_no_clutter():
    live = ct.LiveTracker(ct.generalist(shape=POINTS))
    for number, rows in enumerate(scene(POINTS)):
        ids = live.update(rows, [1, 1, 1, 0.6 * (number > 20)]).ids
    assert ids.tolist() == [1, 2, 3, 4]
