import copy
import datetime
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import cuetrack_jax as ct
from tests.scenes import BOX, frames_of, live_ids, scene_table

TRACKER = ct.cuetrack()


def check_against_separate_trackers(devices=None):
    """Five cameras at their own rates join, stall, reset, leave and send bad boxes at random."""
    rng, batch, alone = np.random.default_rng(0), ct.StreamBatch(TRACKER, 5, devices=devices), {}
    scenes = {f"camera {seed}": scene_table(seed, frames=80) for seed in range(5)}
    videos = {name: frames_of(table) for name, (table, _) in scenes.items()}
    compiled, compared = [], 0
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compiled.append(event) if "backend_compile" in event else None
    )
    for index in range(80):
        frames = {}
        for at, name in enumerate(scenes):
            event = rng.choice(["frame", "stall", "reset", "leave"], p=[0.8, 0.14, 0.03, 0.03])
            if name not in alone:
                batch.join(name, fps=10 + 5 * at)
                alone[name] = ct.LiveTracker(TRACKER, fps=10 + 5 * at)
            elif event == "leave":
                batch.leave(name)
                del alone[name]
                continue
            elif event == "reset":
                batch.reset(name)
                alone[name].reset()
            if event != "stall":
                boxes, scores, _ = videos[name][index]
                boxes[0, 0] = np.nan if at == 0 else boxes[0, 0]
                time = 1e9 * at + index / 20 if at % 2 else None
                frames[name] = ct.Frame(boxes, scores, timestamp=time, warp=scenes[name][1][index])
        results = batch.update(frames)
        assert list(results) == list(frames)
        for name, frame in frames.items():
            expected = alone[name].update(*frame)
            assert results[name].ids.tolist() == expected.ids.tolist()
            np.testing.assert_allclose(results[name].boxes, expected.boxes, atol=1e-2)
            compared += (expected.ids > 0).sum()
        if index == 0:
            compiled.clear()
    assert compared > 1000 and not compiled


def test_cameras_equal_separate_trackers_and_nothing_recompiles():
    check_against_separate_trackers()


def test_sharded_over_four_devices():
    script = (
        "import jax; from tests.runtime import test_streams\n"
        "test_streams.check_against_separate_trackers(jax.devices()); print(len(jax.devices()))"
    )
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).strip() == b"4"


def joined(names="abcde"):
    batch = ct.StreamBatch(TRACKER, 5)
    for name in names:
        batch.join(name)
    return batch


def test_mistakes_name_the_camera_and_change_no_camera():
    batch = joined()
    with pytest.raises(ct.InputError, match="max_streams is 5"):
        batch.join("f")
    with pytest.raises(ct.InputError, match="camera 'f' has not joined"):
        batch.update({"a": ([BOX + 500], [0.9]), "f": ([], [])})
    with pytest.raises(ct.InputError, match="camera 'a': scores run from 90"):
        batch.update({"a": ([BOX + 500], [90])})
    assert batch.update({"a": ([BOX], [0.9])})["a"].ids.tolist() == [1]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (([BOX + 500], [90]), "scores run from 90"),
        (([BOX], [0.9, 0.9]), "expected boxes"),
        (([[1, 2, 3, 4], [1]], [0.9, 0.9]), "inhomogeneous"),
        (ct.Frame([BOX], [0.9], timestamp=np.nan), "finite"),
        (ct.Frame([BOX], [0.9], timestamp=datetime.date(2020, 1, 1)), "date"),
        (None, "NoneType"),
    ],
)
def test_a_bad_frame_fails_its_camera_alone(bad, message, caplog):
    batch = joined()
    results = batch.update({"a": ([BOX], [0.9]), "b": bad})
    assert (results["a"].ids.tolist(), results["a"].error) == ([1], None)
    assert message in str(results["b"].error) and "camera 'b'" in caplog.text
    results = batch.update({"a": ([BOX + 500], [0.9]), "b": ([BOX], [0.9])})
    assert [result.ids.tolist() for result in results.values()] == [[-1], [1]]


def test_one_thread_a_camera():
    batch = joined()
    videos = {name: frames_of(scene_table(at)[0]) for at, name in enumerate(batch.cameras)}

    def track(name):
        return [batch.update({name: frame[:2]})[name].ids.tolist() for frame in videos[name]]

    with ThreadPoolExecutor(5) as threads:
        assert list(threads.map(track, videos)) == [live_ids(TRACKER, v) for v in videos.values()]


def test_predict_equals_a_live_trackers():
    batch, live = joined(), ct.LiveTracker(TRACKER)
    for frame in frames_of(scene_table(0)[0])[:10]:
        batch.update({"a": frame[:2], "b": frame[:2]})
        live.update(*frame[:2])
    expected, found = live.predict(), batch.predict()
    assert len(expected.ids) > 5 and not len(found["c"].ids)
    np.testing.assert_array_equal(found["b"].ids, expected.ids)
    np.testing.assert_allclose(found["b"].boxes, expected.boxes, atol=1e-3)
    shifted = batch.predict({"a": ct.Frame(warp=[[1, 0, 50], [0, 1, 0]])})
    np.testing.assert_allclose(shifted["a"].boxes[:, 0], live.predict().boxes[:, 0] + 50, atol=1e-2)


def test_predict_takes_a_name_for_one_camera():
    batch = ct.StreamBatch(TRACKER, 5)
    batch.join("gate")
    assert list(batch.predict("gate")) == ["gate"]


def saved_and_loaded(batch, path):
    batch.save(path)
    return ct.StreamBatch.load(path)


@pytest.mark.parametrize("way", ["file", "pickle", "copy"])
def test_a_copy_goes_on_alike_and_apart(way, tmp_path):
    names, frames = ["gate", 3, ("yard", 2)], frames_of(scene_table(1)[0])
    batch = joined(names)
    for at, frame in enumerate(frames[:20]):
        batch.update(dict.fromkeys(names[: 1 + at % 3], ct.Frame(*frame[:2], timestamp=at / 9)))
    twin = {
        "file": lambda: saved_and_loaded(batch, tmp_path / "batch.npz"),
        "pickle": lambda: pickle.loads(pickle.dumps(batch)),
        "copy": lambda: copy.copy(batch),
    }[way]()

    def rest(batch):
        calls = [batch.update(dict.fromkeys(names, frame[:2])) for frame in frames[20:]]
        return [{name: result.ids.tolist() for name, result in call.items()} for call in calls]

    assert twin.cameras == names
    with pytest.raises(ct.InputError, match="backwards"):
        twin.update({"gate": ct.Frame(timestamp=0)})
    assert rest(twin) == rest(batch)
