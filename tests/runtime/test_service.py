"""A live tracker inside a long-running program."""

import copy
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.runtime import programs
from tests.scenes import BOX, frames_of, live_ids, padded, scan, scene_table, unpadded_ids

TRACKER = ct.cuetrack()
FRAMES = [frame[:2] for frame in frames_of(scene_table(3, frames=90)[0])]


def test_threads_get_their_own_rows_back():
    live = ct.LiveTracker(TRACKER)

    def call(at):
        boxes = BOX + 1000 * np.arange(at % 4 * 10, at % 4 * 11 + 1)[:, None]
        return np.allclose(live.update(boxes, np.full(len(boxes), 0.9)).boxes, boxes, atol=1)

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(call, range(3000)))


@pytest.mark.parametrize(
    "twin_of", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_goes_on_alike_and_apart(twin_of):
    live = ct.LiveTracker(TRACKER, fps=25)
    for frame in FRAMES[:40]:
        live.update(*frame)
    twin = twin_of(live)
    rests = [[one.update(*frame).ids.tolist() for frame in FRAMES[40:]] for one in (twin, live)]
    assert rests[0] == rests[1]


def test_every_id_begins_once_and_ends_once():
    live, alive = ct.LiveTracker(TRACKER), set()
    for at, frame in enumerate(FRAMES + [(None, None)] * 60):
        result = live.predict() if at % 5 == 4 else live.update(*frame)
        assert alive >= set(result.ended) and not alive & set(result.began)
        alive = (alive | set(result.began)) - set(result.ended)
        assert alive >= set(result.ids) - {-1}
    assert not alive and live.state.next_id > 10


def test_a_cut_ends_all_tracks_and_reuses_no_id():
    live = ct.LiveTracker(TRACKER)
    live.update([BOX, BOX + 300], [0.9, 0.9])
    assert live.end_tracks().tolist() == [1, 2]
    assert live.update([BOX], [0.9]).ids.tolist() == [3]


def test_a_function_is_asked_only_for_the_embeddings_that_can_matter():
    asked, live = [], ct.LiveTracker(TRACKER)

    def embed(rows):
        asked.append(rows.tolist())
        return np.eye(128)[rows]

    live.update([BOX + 300, BOX], [0.3, 0.9], embeddings=embed)
    live.update([BOX], [0.3], embeddings=embed)
    assert asked == [[1]] and live.state.embeddings[0].argmax() == 1


def test_a_filling_stream_has_its_next_program_compiled_ahead(monkeypatch):
    ahead = []
    monkeypatch.setattr(programs, "compile_ahead", lambda program: ahead.append(program.capacity))
    live = ct.LiveTracker(TRACKER)
    for count in (3, 20):
        assert not ahead
        for _ in range(5):
            live.update(BOX + 200 * np.arange(count)[:, None], np.full(count, 0.9))
            time.sleep(0.01)
    assert [(capacity.detections, capacity.tracks) for capacity in ahead] == [(64, 96)]


def test_no_transfer_is_implicit():
    with jax.transfer_guard("disallow"):
        live = ct.LiveTracker(TRACKER)
        assert live.update([BOX], [0.9]).ids.tolist() == live.predict().ids.tolist() == [1]
        live.reset()


def test_a_forked_child_is_told_at_once():
    script = (
        "import os, cuetrack_jax as ct\n"
        "live = ct.LiveTracker(ct.cuetrack())\n"
        "if os.fork(): os.wait(); os._exit(0)\n"
        "try: live.update([], [])\n"
        "except RuntimeError as error: print(error, flush=True)\n"
        "os._exit(0)"
    )
    assert "spawn" in subprocess.check_output(
        [sys.executable, "-c", script], text=True, timeout=120
    )


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (lambda at: {"scores": [0.45]}, "best score is 0.45"),
        (lambda at: {"scores": [0.05]}, "best score is 0.05"),
        (lambda at: {"boxes": [[300, 200, 40, 90]]}, "x,y,w,h"),
        (lambda at: {"timestamp": 33 * at}, "milliseconds"),
        (lambda at: {}, None),
    ],
)
def test_a_stream_that_gets_no_ids_is_told_why_once(frame, cause, caplog):
    live = ct.LiveTracker(TRACKER)
    for at in range(200):
        live.update(**{"boxes": [BOX], "scores": [0.9]} | frame(at))
    assert [cause in message for message in caplog.messages] == [True] * bool(cause)


def test_a_daemon_thread_may_be_tracking_at_exit():
    script = (
        "import threading, time, cuetrack_jax as ct\n"
        "live, begun = ct.LiveTracker(ct.cuetrack()), threading.Event()\n"
        "def camera():\n"
        "    while live.update([[0, 0, 9, 9]], [0.9]): begun.set()\n"
        "threading.Thread(target=camera, daemon=True).start()\n"
        "begun.wait(); time.sleep(0.05)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, b"")


def crowd(count):
    return BOX + 200 * np.arange(count)[:, None], np.full(count, 0.9)


def test_a_refused_frame_leaves_no_class_name_and_no_size_behind():
    live = ct.LiveTracker(TRACKER)
    with pytest.raises(ct.InputError, match="scores run"):
        live.update([BOX], [90], ["car"], np.ones((1, 128)))
    assert live.state.embeddings.shape == (48, 0)
    assert live.update([BOX], [0.9], [3]).classes.tolist() == [3]


@pytest.mark.parametrize("bad", [{"scores": [90]}, {"timestamp": np.nan}])
def test_a_refused_camera_leaves_no_class_name_behind(bad):
    batch, named = ct.StreamBatch(TRACKER, 5), ct.Frame([BOX], [0.9], ["car"])._replace(**bad)
    batch.join("a"), batch.join("b")
    with pytest.raises(ct.InputError):
        batch.update({"a": named})
    assert batch.update({"a": named, "b": ([BOX], [0.9], [3])})["b"].classes.tolist() == [3]
    with pytest.raises(ct.InputError):
        batch.update_arrays([[BOX]], [[90]], [1])
    assert batch.cameras == ["a", "b"]


@pytest.mark.parametrize("way", ["waiting", "reset", "copy"])
def test_a_crowd_that_has_gone_leaves_no_large_arrays(way):
    live, (boxes, scores) = ct.LiveTracker(TRACKER), crowd(110)
    ct.LiveTracker(TRACKER).update([], [])  # compiles the small size
    assert live.update(boxes, scores).ids[-1] == 110 and len(live.state.ids) > 110
    if way == "reset":
        live.reset()
    live = copy.copy(live) if way == "copy" else live
    results = [live.update(boxes[-1:] + at / 10, [0.9]) for at in range(210 * (way != "reset") + 1)]
    assert {result.ids[0] for result in results} == {1 if way == "reset" else 110}
    np.testing.assert_allclose(results[-1].boxes, boxes[-1:] + (len(results) - 1) / 10, atol=0.05)
    assert live._engine.store.capacity[:2] == (48, 32)


@pytest.mark.parametrize("fps", [25, 30])
def test_timestamps_in_whole_seconds_are_spread_evenly(fps):
    live = ct.LiveTracker(TRACKER, fps)
    named, arrays = ct.StreamBatch(TRACKER, 5, fps), ct.StreamBatch(TRACKER, 5, fps)
    named.join(0)
    times, steps = 1.8e9 + np.r_[20:150, 200:250] / 25, []  # begins late in a second, and stalls
    for stamp in np.floor(times):
        live.update([BOX], [0.9], timestamp=stamp)
        named.update({0: ct.Frame([BOX], [0.9], timestamp=stamp)})
        arrays.update_arrays([[BOX]], [[0.9]], [1], timestamps=stamp)
        steps.append([one._engine.state(0).last_dt for one in (live, named, arrays)])
    right = np.tile(np.diff(times)[:, None], 3)
    np.testing.assert_allclose(steps[1:], right, rtol=0.2)
    np.testing.assert_allclose(steps[31:], right[30:], rtol=1e-4)


def test_one_repeated_timestamp_does_not_change_a_slow_cameras_steps():
    live = ct.LiveTracker(TRACKER)
    for stamp in 0, 5, 5, 10, 15:
        live.update([BOX], [0.9], timestamp=stamp)
    assert live.state.last_dt == 5


class Learnt(ct.Tracker):
    """Its cost is a network of the overlap, with leaves of several dtypes."""

    weights: dict

    def stages(self):
        def cost(pairs):
            overlap, weights = ct.iou(pairs.detection, pairs.track), self.weights
            hidden = overlap[..., None] * weights["in"][weights["order"]].astype(np.float32)
            return 1 - (hidden * weights["on"] * weights["out"][0]).sum(axis=-1)

        return [ct.Stage(ct.HIGH, ct.TENTATIVE | ct.TRACKED | ct.LOST, cost, 0.8)]


def test_a_trackers_leaves_may_be_arrays():
    def learnt(scale):
        weights = {"in": jax.numpy.array([1, 0.5, 9], "bfloat16"), "order": np.array([1, 0, 2])}
        weights |= {"on": np.array([True, True, False]), "out": np.full((2, 3), scale)}
        return Learnt(weights=weights)

    table, found = scene_table(3, frames=90)[0], []
    for tracker in learnt(2 / 3), learnt(0.2):
        _, tracks = scan(tracker, tracker.init(96), padded(FRAMES, 32))
        found.append(expected := unpadded_ids(tracks, FRAMES))
        assert live_ids(tracker, FRAMES) == expected
        batch = ct.StreamBatch(tracker, 1)
        batch.join("a")
        assert [batch.update({"a": frame})["a"].ids.tolist() for frame in FRAMES] == expected
        (rows,) = ct.track_sequences(tracker, [table])
        assert rows[:, 1].tolist() == [at for ids in expected for at in ids if at > 0]
    assert found[0] != found[1]
