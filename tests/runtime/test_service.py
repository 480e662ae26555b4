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
from tests.scenes import BOX, frames_of, scene_table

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
