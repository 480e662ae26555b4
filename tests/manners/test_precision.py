"""Map coordinates, x64 and half precision."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.io.mot_arrays import from_mot
from cuetrack_jax.runtime.engine import Engine
from tests import reference
from tests.scenes import BOX, scene_table

FAR = np.array([691_234.5, 5_335_678.25])
CORNERS = np.tile(FAR, 2)
METRES = 1 / 50  # a pixel of the generated scenes, so that people are under a metre wide


@pytest.fixture(scope="module")
def scene():
    """Detections in metres and their warps, at 0 and on a map."""
    rows, warps = scene_table(0, frames=40, people=8)
    near, warps = from_mot(rows), warps * np.array([1, 1, METRES])
    near, far_warps = near.replace(boxes=near.boxes * METRES), warps.copy()
    far_warps[:, :, 2] += FAR - warps[:, :, :2] @ FAR
    return (near, warps), (near.replace(boxes=near.boxes + CORNERS), far_warps)


def frames_of(table, warps):
    rows = table.by_frame(np.arange(1, len(warps) + 1))
    return [ct.Frame(one.boxes, one.scores, warp=w) for one, w in zip(rows, warps, strict=True)]


def assert_same_place(far, near):
    np.testing.assert_array_equal(far.ids, near.ids)
    np.testing.assert_allclose(far.boxes - CORNERS, near.boxes, atol=1e-3)


@pytest.mark.parametrize("tracker", [ct.generalist(), ct.bytetrack()])
def test_live_tracks_are_the_same_on_a_map(scene, tracker, tmp_path):
    near, far = ct.LiveTracker(tracker), ct.LiveTracker(tracker)
    for number, (here, there) in enumerate(zip(*(frames_of(*one) for one in scene), strict=True)):
        if number == 20:
            far.save(tmp_path / "far.npz")
            far = ct.LiveTracker.load(tmp_path / "far.npz")
        assert_same_place(far.update(*there), last := near.update(*here))
    assert (last.ids > 0).sum() > 3 and last.boxes.dtype == np.float32
    np.testing.assert_allclose(far.origin, FAR, atol=20)
    far.reset()
    assert not far.origin.any() and not near.origin.any()


def test_the_origin_follows_a_long_journey_but_no_stray_row():
    live, origins = ct.LiveTracker(ct.generalist(), fps=1), set()
    for second in range(60):  # the camera pans by 3,000 boxes a second
        box = np.array([0, 0, 0.4, 0.4]) + 1234.56 * second + CORNERS
        warp = [[1, 0, 1234.56], [0, 1, 1234.56]]
        if second == 30:
            live.update([[9e7, 9e7, 9e7 + 1, 9e7 + 1]], [0.2], warp=warp)
            continue
        result = live.update([box], [0.9], warp=warp)
        assert result.ids.tolist() == [1]
        np.testing.assert_allclose(result.boxes[0], box, rtol=0, atol=2e-3)
        origins.add(live.origin[0])
    assert 3 < len(origins) < 20 and max(origins) < 1e6


def test_each_camera_of_a_batch_has_its_own_origin(scene):
    batch = ct.StreamBatch(ct.generalist(), 2)
    for number, pair in enumerate(zip(*(frames_of(*one) for one in scene), strict=True)):
        if number % 2:
            near, far = batch.update(dict(enumerate(pair))).values()
        else:
            boxes, scores, *_, warps, _ = map(np.array, zip(*pair, strict=True))
            found = batch.update_arrays(boxes, scores, [scores.shape[1]] * 2, warps=warps)
            near, far = (ct.Result(found.ids[at], found.boxes[at], None, 0) for at in range(2))
        assert_same_place(far, near)
        batch = pickle.loads(pickle.dumps(batch)) if number == 20 else batch
    assert (near.ids > 0).sum() > 3


def test_recordings_their_refinement_and_their_files_are_the_same_on_a_map(scene, tmp_path):
    tables, warps = zip(*scene, strict=True)
    near, far = tracks = ct.track_sequences(ct.generalist(), tables, warps=warps)
    assert len(near) > 100
    assert_same_place(far, near)
    near, far = (
        ct.refine(*one[:2], warps=one[2]) for one in zip(tracks, tables, warps, strict=True)
    )
    assert_same_place(far, near)
    for name in ("tracks.txt", "tracks.csv"):
        ct.write_table(tmp_path / name, far)
        assert_same_place(ct.read_table(tmp_path / name, tracks=True), near)


@pytest.mark.parametrize("name", ["iou", "giou", "diou", "hmsiou"])
def test_overlaps_follow_their_inputs_precision(name):
    a, b = np.array([0.1, 0.1, 0.9, 1.8]), np.array([0.3, 0.3, 1.1, 2.0])
    measure = jax.jit(getattr(ct, name))
    with jax.enable_x64():
        found = measure(a[None] + CORNERS, b[None] + CORNERS)
        assert found.dtype == np.float64
        assert found.item() == pytest.approx(getattr(reference, name)(a, b), abs=1e-8)
        for dtype in (np.float32, jnp.bfloat16, np.int64):
            assert measure.eval_shape(*[BOX[None].astype(dtype)] * 2).dtype == np.float32


def test_the_filter_the_auction_and_rotated_iou_follow_it_too():
    @jax.jit
    def filtered(box):
        motion = ct.kalman.predict(ct.kalman.initiate(box), 0.04, np.eye(2, 3))
        return ct.kalman.update(motion, box + 0.05).boxes

    with jax.enable_x64():
        box = BOX * METRES
        np.testing.assert_allclose(filtered(box + CORNERS) - CORNERS, filtered(box), atol=1e-7)
        assert filtered.eval_shape(box.astype(np.float32)).dtype == np.float32
        cost = 1e9 + np.array([[0.2, 0.1], [0.1, 0.2]])
        assert jax.jit(ct.auction)(cost, np.inf).columns.tolist() == [1, 0]
        a, b = np.array([[[*FAR, 0.4, 0.2, 0]], [[FAR[0], FAR[1] + 0.1, 0.4, 0.2, 0]]])
        assert ct.rotated_iou(a, b).item() == pytest.approx(1 / 3, abs=1e-7)


class Bfloat16Tensor:
    """What NumPy meets in torch's."""

    dtype = "torch.bfloat16"

    def __init__(self, values):
        self.detach = self.cpu = lambda: self
        self.float = lambda: np.array(values, np.float32)

    def __array__(self, *_, **__):
        raise TypeError("Got unsupported ScalarType BFloat16")


@pytest.mark.parametrize("half", [Bfloat16Tensor, lambda x: np.array(x, jnp.bfloat16)])
def test_bfloat16_is_read(half):
    frame = half([BOX]), half([0.875]), half([3])
    result = ct.LiveTracker(ct.generalist()).update(*frame, warp=half(np.eye(2, 3)))
    assert (result.ids.tolist(), result.classes.tolist()) == ([1], [3])
    np.testing.assert_array_equal(ct.Detections.pad(*frame[:2], 1).boxes, [BOX])
    batch = ct.StreamBatch(ct.generalist(), 2)
    assert batch.update_arrays(half([[BOX]]), half([[0.875]]), [1]).ids.tolist() == [[1]]


def test_objects_that_no_one_origin_suits_leave_it_alone():
    batch, centred = ct.StreamBatch(ct.generalist(), 2), [[-1, -1, 1, 1], [-3, -3, 3, 3]]
    for _ in range(2):
        batch.update_arrays([centred], [[0.9, 0.9]], [2])
    found = batch.update_arrays([[CORNERS + BOX]], [[0.9]], [1])
    assert (found.ids.tolist(), found.boxes.dtype) == ([[3]], np.float32)


def walkers(places):
    """Eight boxes of 0.4 m in each frame, around that frame's place."""
    frames, people = np.divmod(np.arange(8 * len(places)), 8)
    corners = np.array(places)[frames] + np.column_stack([2.0 * people, 0.03 * frames])
    return ct.Table(np.hstack([corners, corners + 0.4]), frames=frames + 1, scores=0.9)


@pytest.mark.parametrize(
    ("before", "after", "count"),
    [([np.nan] * 2, FAR, 8), ([0, 0], FAR, 16), (FAR, [0, 0], 24)],  # 8 while the origin waits
    ids=["no position at first", "no fix at first", "a leap"],
)
def test_a_recording_moves_its_origin_in_the_frame_in_which_a_live_stream_does(
    before, after, count
):
    table, live = walkers([before] * 20 + [after] * 60), ct.LiveTracker(ct.generalist())
    results = [live.update(rows.boxes, rows.scores) for rows in table.by_frame(np.arange(1, 81))]
    ids, boxes = (np.concatenate([result[at] for result in results]) for at in range(2))
    (tracks,) = ct.track_sequences(ct.generalist(), [table])
    np.testing.assert_array_equal(tracks.ids, ids[ids > 0])
    np.testing.assert_allclose(tracks.boxes, boxes[ids > 0], rtol=0, atol=1e-3)
    assert len(set(tracks.ids)) == count


def test_a_recording_that_no_one_origin_suits_is_still_tracked_in_long_runs(monkeypatch):
    runs, run = [], Engine.run
    monkeypatch.setattr(Engine, "run", lambda engine: runs.append(1) or run(engine))
    table = ct.Table.concatenate([walkers([place] * 2000) for place in ([5e4, 0], [-5e4, 0])])
    (tracks,) = ct.track_sequences(ct.generalist(), [table])
    assert len(set(tracks.ids)) == 16 and len(runs) < 100


def test_rows_that_the_tracker_ignores_have_no_say_in_the_origin():
    tracker = ct.generalist(shape=ct.Points(size=0.1))
    live, batch = ct.LiveTracker(tracker), ct.StreamBatch(tracker, 1)
    scores = np.r_[[0.9] * 8, np.zeros(12)]  # a detector's own padding
    for rows in walkers([FAR] * 30).by_frame(np.arange(1, 31)):
        points = np.vstack([rows.boxes[:, :2], np.zeros((12, 2))])
        in_batch = batch.update_arrays(points[None], scores[None], [20])
        for found in live.update(points, scores).boxes, in_batch.boxes[0]:
            np.testing.assert_allclose(found[:8], points[:8], rtol=0, atol=0.01)
