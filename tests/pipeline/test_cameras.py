"""Live sources, against cameras that the tests serve on loopback."""

import contextlib
import subprocess
import sys
import threading

import av
import numpy as np
import pytest

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.files import replacing
from cuetrack_jax.io.pictures import Picture, PictureReader
from cuetrack_jax.io.tables import read_tracks
from cuetrack_jax.io.track_files import writing_tracks
from cuetrack_jax.pipeline import Pipeline, feeds
from cuetrack_jax.pipeline.reconnecting import reconnecting
from cuetrack_jax.table import Table
from tests.pipeline.cameras import Camera
from tests.pipeline.media import find_squares, squares, texture

SCENE = squares([[40, 30, 72, 62]], texture(0, (160, 96), 4) // 2)
PATIENCE = 120  # seconds, after which a test that would hang fails


@contextlib.contextmanager
def running(*cameras, **options):
    with Pipeline(detector=find_squares, **options).run(*(one.url for one in cameras)) as run:
        watchdog = threading.Timer(PATIENCE, run.stop)
        watchdog.start()
        try:
            yield run
        finally:
            watchdog.cancel()
    assert not run.stopped


def is_of(frame, camera):
    return frame.source.name.endswith(f"-{camera.server_address[1]}")


@pytest.mark.parametrize(("kind", "other"), [("rtsp", "mjpeg"), ("mjpeg", "rtsp")])
def test_a_camera_that_drops_is_reported_at_once_and_comes_back(tmp_path, caplog, kind, other):
    frames = []
    with (
        Camera(kind, SCENE) as flaky,
        Camera(other, SCENE) as steady,
        running(flaky, steady, out=tmp_path) as run,
    ):
        for frame in run:
            frames += [frame] * is_of(frame, flaky)
            if len(frames) == 5 and flaky.calls == 1:
                flaky.on = False
            if flaky.calls > 1 and not flaky.on:  # A first try has failed, while the other ran.
                assert caplog.text.count("; reconnecting") == 1
                flaky.on = True
            if any(one.cut for one in frames) and len(frames[-1].ids):
                break
    assert "is back after" in caplog.text and "secret" not in caplog.text
    (back,) = [index for index, frame in enumerate(frames) if frame.cut]
    assert 0 < max(frame.ids.max(initial=0) for frame in frames[:back]) < frames[-1].ids[0]
    assert (np.diff([frame.number for frame in frames]) > 0).all()
    assert frames[back].time - frames[back - 1].time > 1.4  # two pauses
    assert [len(read_tracks(path)) > 0 for path in tmp_path.iterdir()] == [True, True]


@pytest.mark.parametrize("kind", ["rtsp", "mjpeg"])
def test_a_camera_that_stays_away_is_given_up_and_its_tracks_are_kept(tmp_path, kind):
    count = 0
    with (
        Camera(kind, SCENE) as camera,
        pytest.raises(InputError, match=r"given up after 0\.1 seconds"),
        running(camera, out=tmp_path / "a.csv", reconnect=0.1) as run,
    ):
        for frame in run:
            count += len(frame.ids)
            camera.on = count < 3
    assert len(read_tracks(tmp_path / "a.csv")) == count and len(list(tmp_path.iterdir())) == 1


def test_a_recording_served_as_a_stream_is_read_once():
    with Camera("rtsp", SCENE, seconds=0.4) as camera, running(camera) as run:
        assert list(run) and camera.calls == 1


def test_a_camera_that_falls_silent_is_reported(monkeypatch, caplog):
    monkeypatch.setattr(feeds, "_SILENT_SECONDS", 0.2)
    with Camera("mjpeg", SCENE) as silent, Camera("mjpeg", SCENE) as steady:
        with running(silent, steady) as run:
            for frame in run:
                silent.frozen |= is_of(frame, silent)
                if f"-{silent.server_address[1]}: no frame for" in caplog.text:
                    silent.frozen = False
                    break
        assert silent.calls == 1


def test_the_pauses_between_tries_double_up_to_a_limit_and_start_again():
    pauses, lengths = [], iter([2, *[0] * 7, 1, 0])

    class Unwanted(threading.Event):
        def wait(self, seconds):
            pauses.append(seconds)
            return len(pauses) == 10

    def read():
        yield from (Picture(n + 1, n / 30, SCENE) for n in range(next(lengths)))
        raise InputError("gone")

    reader = PictureReader("camera", 30, None, read, live=True)
    pictures = list(reconnecting(reader, np.inf, Unwanted(), lambda: None))
    assert [picture.number for picture in pictures] == [1, 2, 3]
    assert pauses == [0.5, 1, 2, 4, 8, 15, 15, 15, 0.5, 1]


def test_tracks_and_video_outlive_a_kill_under_names_that_can_be_found(tmp_path):
    script = """
import sys
from cuetrack_jax.pipeline import Pipeline
from tests.pipeline.media import find_squares

pipeline = Pipeline(detector=find_squares, out=sys.argv[2] + ".csv", video=sys.argv[2] + ".mp4")
count = 0
for frame in pipeline.run(sys.argv[1]):
    count += len(frame.ids)
    if count == 70:
        print("done", flush=True)
        sys.stdin.read()
"""
    with Camera("rtsp", SCENE) as camera:
        line = [sys.executable, "-c", script, camera.url, tmp_path / "a"]
        with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdout.readline() == b"done\n"
            process.kill()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.partial.csv", "a.partial.mp4"]
    assert len(read_tracks(tmp_path / "a.partial.csv")) == 70
    with av.open(tmp_path / "a.partial.mp4") as video:
        assert len(list(video.decode(video=0))) >= 20


@pytest.mark.parametrize("suffix", [".txt", ".jsonl", ".parquet", ".xml"])
def test_live_rows_can_be_read_at_any_time_and_spare_those_of_an_earlier_run(tmp_path, suffix):
    kept = suffix if suffix in (".txt", ".jsonl") else ".csv"
    (tmp_path / f"a.partial{kept}").write_text("earlier")
    with writing_tracks(tmp_path / f"a{suffix}", live=True) as write:
        write(Table([[1, 2, 30, 40]], ids=7, times=0))
        assert read_tracks(tmp_path / f"a.partial-2{kept}").ids.tolist() == [7]
    assert {path.name for path in tmp_path.iterdir()} == {f"a{suffix}", f"a.partial{kept}"}
    assert (tmp_path / f"a.partial{kept}").read_text() == "earlier"


def test_a_full_disk_keeps_what_a_live_source_has_written(tmp_path):
    message = r"a\.txt: cannot be written: No space; a\.partial\.txt holds the start"
    with pytest.raises(InputError, match=message), replacing(tmp_path / "a.txt", keep=True) as path:
        path.write_text("so far")
        raise OSError(28, "No space")
    assert path.read_text() == "so far"
