import contextlib
import dataclasses
import itertools
import re
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import cuetrack_jax as ct
from cuetrack_jax.cli import track
from cuetrack_jax.cli.place_options import PlaceOptions
from cuetrack_jax.cli.track_folder import FolderOptions
from cuetrack_jax.io.tables import read_tracks
from cuetrack_jax.io.tracker_config import DEFAULT_TRACKER, load_tracker
from cuetrack_jax.io.video import open_video
from cuetrack_jax.pipeline import Pipeline, Source, TrackedFrame, refining
from cuetrack_jax.pipeline.drawing import TrackPainter, colour_of
from cuetrack_jax.refinement import recordings
from cuetrack_jax.runtime.recordings import track_recordings
from tests.pipeline.media import find_squares, squares, texture, write_video

LENGTH = 20


def box(index):
    return [20 + 2 * index, 30, 52 + 2 * index, 62]


def walk(seed=0):
    return [squares([box(index)], texture(seed, (160, 96), 4) // 2) for index in range(LENGTH)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video("walk.mp4", walk())
    return tmp_path


def recorder(log, fail_at=None):
    @contextlib.contextmanager
    def sink(source):
        yield lambda frame: log.append(frame.number // (frame.number != fail_at))
        log.append(f"{source.name} ended")

    return sink


def test_it_takes_the_options_of_the_command():
    defaults = {field.name: field.default for field in dataclasses.fields(Pipeline)}
    counting = ["events", *(field.name for field in dataclasses.fields(PlaceOptions))]  # a sink's
    folders = [field.name for field in dataclasses.fields(FolderOptions)]
    own_defaults = ["refine", "no_refine", "stride", "tiles"]
    assert (defaults["refine"], defaults["stride"]) == (False, 1)
    for field in dataclasses.fields(track.Options):
        assert (
            field.name in ("sources", "out", *counting, *folders, *own_defaults)
            or defaults[field.name] == field.default
        )


def test_the_examples_in_the_manual_run(folder):
    write_video("street.mp4", walk())
    page = (Path(__file__).parents[2] / "docs/video.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert len(read_tracks(folder / "tracks.csv")) == LENGTH


def test_frames_carry_the_tracks_that_a_live_tracker_gives(folder):
    pipeline = Pipeline(detector=find_squares, camera_motion="off")
    frames = list(pipeline.run(folder / "walk.mp4"))
    live = ct.LiveTracker(load_tracker(DEFAULT_TRACKER), capacity=64)
    for frame, picture in zip(frames, open_video(folder / "walk.mp4").read(), strict=True):
        result = live.update(*find_squares(picture.image), frame_size=(160, 96))
        assert (frame.source.name, frame.number, frame.time) == (
            "walk",
            picture.number,
            picture.time,
        )
        assert frame.ids.tolist() == [1] and frame.scores.tolist() == [0.9]
        np.testing.assert_array_equal(frame.image, picture.image)
        np.testing.assert_allclose(frame.boxes, result.boxes, atol=1e-3)
    assert [frame.ids[0] for frame in pipeline.run("walk.mp4")] == [1] * LENGTH


def test_classes_are_chosen_by_name_from_a_function_and_from_supervision():
    sv = pytest.importorskip("supervision")
    boxes, scores, names = np.array([box(0), box(40)]), np.array([0.9, 0.8]), ["dog", "cat"]
    found = sv.Detections(boxes, None, scores, np.array([3, 5]), data={"class_name": names})
    for result in ((boxes, scores, names), found):
        *_, last = Pipeline(detector=lambda _, r=result: r, classes=["cat"]).run("walk.mp4")
        assert [last.class_names[label] for label in last.classes] == ["cat"]


def test_leaving_the_loop_keeps_partial_files_and_ends_the_threads(folder):
    threads = set(threading.enumerate())
    for frame in Pipeline(detector=find_squares, out="a.txt", video="a.mp4").run("walk.mp4"):
        if frame.number == 7:
            break
    assert len(read_tracks(folder / "a.partial.txt")) == 7
    assert len(list(open_video(folder / "a.partial.mp4").read())) == 7
    assert not (folder / "a.txt").exists() and not (folder / "a.mp4").exists()
    assert not [one for one in set(threading.enumerate()) - threads if hasattr(one, "feed")]


@pytest.mark.parametrize("refine", [False, True])
def test_a_detector_that_raises_costs_no_earlier_frame(folder, refine):
    calls = iter(range(8, -1, -1))
    pipeline = Pipeline(
        detector=lambda image: 1 / next(calls) and find_squares(image), out="a.txt", refine=refine
    )
    with pytest.raises(ZeroDivisionError):
        pipeline.run("walk.mp4").finish()
    assert len(read_tracks(folder / "a.partial.txt")) == 8


def test_many_recordings_take_turns():
    frames = list(Pipeline(detector=find_squares).run(*["walk.mp4"] * 6))
    sources = [frame.source for frame in frames]
    assert len({*sources[: 3 * LENGTH]}) == 4 and len({*sources}) == 6
    assert [frame.ids.tolist() for frame in frames] == [[1]] * 6 * LENGTH


def test_a_sink_fails_alone_and_is_raised_at_the_end(folder, caplog):
    failing, sound = [], []
    sinks = [recorder(failing, fail_at=3), recorder(sound)]
    with pytest.raises(ZeroDivisionError):
        Pipeline(detector=find_squares, out="a.txt", sinks=sinks).run("walk.mp4").finish()
    assert failing == [1, 2] and sound == [*range(1, LENGTH + 1), "walk ended"]
    assert len(read_tracks(folder / "a.txt")) == LENGTH and "other outputs go on" in caplog.text


def test_a_refiner_that_fails_leaves_the_online_tracks(folder, monkeypatch):
    monkeypatch.setattr(refining, "refine_parts", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        Pipeline(detector=find_squares, out="a.txt", refine=True).run("walk.mp4").finish()
    assert len(read_tracks(folder / "a.txt")) == LENGTH


def test_a_long_recordings_rows_come_before_its_end_and_equal_those_of_the_whole(monkeypatch):
    monkeypatch.setattr(recordings, "_CORE", recordings.Length(0, 50, 10**6))
    write_video("long.mp4", (walk() + walk()[::-1]) * 8, fps=5)
    calls = itertools.count(1)
    pipeline = Pipeline(detector=lambda image: next(calls) and find_squares(image), refine=True)
    with pipeline.run("long.mp4") as run:
        first = next(run)
        assert next(calls) < 200
        tracks = ct.Table.concatenate(frame.tracks for frame in (first, *run))
    (whole,) = recordings.refine_recordings(ct.generalist(), [pipeline.observe("long.mp4")])
    assert tracks.ids.tolist() == whole.ids.tolist() == [1] * 320
    np.testing.assert_allclose(tracks.boxes, whole.boxes, atol=0.1)


def test_blur_hides_an_object_also_where_the_detector_misses_it(folder):
    stripes = np.tile(np.uint8([205, 205, 255, 255])[:, None, None], (8, 32, 3))
    images, calls = walk(), itertools.count()
    for index, image in enumerate(images):
        image[30:62, box(index)[0] : box(index)[2]] = stripes
    write_video("striped.mp4", images)

    def detect(image):
        return ([box(index)], [0.9]) if (index := next(calls)) < LENGTH - 2 else None

    Pipeline(detector=detect, video="a.mp4", blur=True).run("striped.mp4").finish()
    for index, picture in enumerate(open_video(folder / "a.mp4").read()):
        column = picture.image[40:52, box(index)[0] + 16, 1].astype(int)
        assert np.abs(column[2:] - column[:-2]).mean() < 20


def test_a_bad_frame_ends_only_its_source_whose_files_are_completed_at_once(folder):
    write_video("odd.mp4", [*walk()[:3], *(image // 3 for image in walk()[3:])])

    def detect(image):
        return find_squares(image) if image.max() > 200 else ([box(0)], [90])

    seen = []
    with pytest.raises(ct.InputError, match="odd, frame 4: scores run from 90"):
        for frame in Pipeline(detector=detect, out="out").run("walk.mp4", "odd.mp4"):
            seen.append((frame.source.name, (folder / "out/odd.partial.txt").exists()))
    assert seen[-1] == ("walk", True) and len(seen) == LENGTH + 3


@pytest.mark.parametrize("options", [{}, {"refine": True}, {"refine": True, "stride": 3}])
def test_a_cut_ends_the_tracks_though_somebody_stands_in_the_same_place(options):
    write_video("cut.mp4", walk(0)[:11] + walk(1)[11:])
    frames = list(Pipeline(detector=find_squares, **options).run("cut.mp4"))
    assert [frame.number for frame in frames if frame.cut] == [12]
    before, after = (
        {*np.concatenate([f.ids for f in some])} for some in (frames[:11], frames[11:])
    )
    assert (before, after) == ({1}, {2}) and all(frame.image is not None for frame in frames)
    assert options or frames[11].ended.tolist() == [1]
    for frame in frames:
        for row, found in zip(frame.tracks.detection_rows, frame.boxes, strict=True):
            np.testing.assert_allclose(found, box(frame.number - 1), atol=3)
            assert row == (-1 if frame.detections is None else 0)


def test_an_observed_recording_is_tracked_shot_by_shot_too():
    write_video("cut.mp4", walk(0)[:11] + walk(1)[11:])
    observed = Pipeline(detector=find_squares).observe("cut.mp4")
    (tracks,) = track_recordings(load_tracker(DEFAULT_TRACKER), [observed])
    assert tracks.ids.tolist() == [1] * 11 + [2] * 9 and observed.frame_size == (160, 96)
    np.testing.assert_array_equal(observed.detections.frames[tracks.detection_rows], tracks.frames)


@pytest.mark.parametrize(
    "options", [{}, {"camera_motion": "off"}, {"refine": True}, {"refine": True, "stride": 3}]
)
def test_a_change_of_resolution_keeps_the_ids(folder, options):
    scales = [1] * 8 + [3] * (LENGTH - 8)
    (folder / "images").mkdir()
    for index, (image, scale) in enumerate(zip(walk(), scales, strict=True)):
        larger = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST)
        Image.fromarray(larger).save(f"images/{index}.png")
    frames = Pipeline(detector=find_squares, fps=30, **options).run("images")
    for frame, scale in zip(frames, scales, strict=True):
        assert frame.ids.tolist() == [1]
        np.testing.assert_allclose(frame.boxes[0] / scale, box(frame.number - 1), atol=3)


def test_a_file_of_detections_gives_frames_without_images(folder):
    numbers = [5, 4, 2, 1]
    (folder / "d.txt").write_text("".join(f"{n},-1,{n},10,40,100,0.9\n" for n in numbers))
    log = []
    frames = list(Pipeline(fps=10, sinks=[recorder(log)]).run("d.txt"))
    assert [len(frame.ids) for frame in frames] == [1, 1, 0, 1, 1] and log[-2:] == [5, "d ended"]
    last = frames[-1]
    assert (last.time, last.image) == (0.4, None)
    assert last.detections.boxes[last.tracks.detection_rows].tolist() == [[5, 10, 45, 110]]


def test_saved_detections_are_replayed_with_the_frames_that_were_seen():
    found = itertools.cycle([True, True, False])  # An empty frame is not one that was passed over.
    saving = Pipeline(
        detector=lambda image: find_squares(image) if next(found) else None,
        stride=3,
        save_detections="d.txt",
    )
    saved = list(saving.run("walk.mp4"))
    for first, second in zip(saved, Pipeline(detections="d.txt").run("walk.mp4"), strict=True):
        assert (first.detections is None) == (second.detections is None)
        np.testing.assert_allclose(first.boxes, second.boxes, atol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stride": 0.5}, "whole number"),
        ({"camera_motion": "of"}, "did you mean 'off'"),
        ({"set": {"memroy": 1}}, "did you mean 'memory'"),
        ({"set": ["memory"]}, "NAME=VALUE"),
        ({"blur": True}, "name that too"),
        ({"reid": True}, "a file of weights"),
        ({"reconnect": -1}, "at least 0"),
        ({"detector": find_squares, "detections": "d.txt"}, "leave out `detector`"),
    ],
)
def test_a_mistake_shows_at_once_and_names_no_flag(options, message):
    with pytest.raises(ct.InputError, match=message) as error:
        Pipeline(**options)
    assert "--" not in str(error.value)


def test_boxes_and_trails_are_drawn_in_the_colour_of_their_id_and_trails_expire():
    paint, black = TrackPainter(), np.zeros((540, 960, 3), np.uint8)

    def draw(left, time, warp=None):
        tracks = ct.Table([[left, 100, left + 40, 200]], ids=7)
        return paint(TrackedFrame(Source("a", 30), 1, time, black, tracks, None, warp))

    draw(100, 0)
    picture = draw(300, 0.5, warp=np.array([[1.0, 0, -80], [0, 1, 0]]))
    assert tuple(picture[150, 300]) == tuple(picture[200, 60]) == colour_of(7) != colour_of(8)
    assert not draw(300, 5)[200, 60].any() and not black.any()
