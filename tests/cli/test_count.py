import csv
from pathlib import Path

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.analysis import Line, LiveCounter
from cuetrack_jax.cli.main import main
from cuetrack_jax.io.pictures import Picture, PictureReader
from cuetrack_jax.io.video import open_video
from cuetrack_jax.pipeline import Pipeline, Source
from tests.pipeline.media import write_video

FRAMES = np.arange(1, 41)
PLACES = ["--line", "gate=161,20,161,170", "--zone", "room=101,60,221,60,221,170,101,170"]
GROUND = ["--ground", "0,0=0,0", "300,0=30,0", "300,150=30,15", "0,150=0,15"]


@pytest.fixture(autouse=True)
def tracks(tmp_path, monkeypatch):
    """One object that goes to the right by 5 pixels a frame, at 20 frames a second."""
    monkeypatch.chdir(tmp_path)
    boxes = np.add([40, 100, 80, 150], np.outer(FRAMES, [5, 0, 5, 0]))
    table = ct.Table(boxes, frames=FRAMES, times=(FRAMES - 1) / 20, ids=1, scores=0.9, classes=0)
    table = table.replace(class_names=["=car"])
    ct.write_table("tracks.csv", table)
    return table


def rows_of(name, *fields):
    with Path(name).open(encoding="utf-8", newline="") as file:
        return [tuple(row[field] for field in fields) for row in csv.DictReader(file)]


@pytest.mark.parametrize("suffix", [".txt", ".csv", ".jsonl", ".parquet"])
def test_events_are_written_and_summed_up(tracks, suffix, capsys):
    ct.write_table(f"own{suffix}", tracks)
    rate = ["--fps", "20"] if suffix == ".txt" else []
    main(["count", f"own{suffix}", *rate, *PLACES, "--out", "events.csv"])
    assert rows_of("events.csv", "frame", "time", "id", "place", "event", "seconds") == [
        ("9", "0.4", "1", "room", "enter", ""),
        ("21", "1.0", "1", "gate", "backward", ""),
        ("33", "1.6", "1", "room", "exit", "1.2"),
    ]
    assert (
        Path("events.csv")
        .read_text()
        .startswith(
            "frame,time,id,class,place,event,how,x,y,seconds,ground_x,ground_y,speed,version\n"
        )
    )
    assert "gate: forward 0, backward 1\n" in capsys.readouterr().out


def test_names_are_no_formulas_and_the_ground_gives_speeds():
    line = ["--line", "=1+1=161,20,161,170", "--out", "events.csv"]
    files = ["--positions", "positions.csv", "--occupancy", "inside.csv"]
    main(["count", "tracks.csv", *line, *PLACES, *GROUND, *files])
    assert ("'=1+1", "'=car", "10.0") in rows_of("events.csv", "place", "class", "speed")
    positions = rows_of("positions.csv", "ground_x", "ground_y", "speed")
    assert positions[:2] == [("6.5", "15.0", ""), ("7.0", "15.0", "10.0")]
    assert rows_of("inside.csv", "frame", "inside") == [("9", "1"), ("33", "0")]


def test_a_file_without_rows_counts_nothing(capsys):
    Path("empty.txt").touch()
    main(["count", "empty.txt", *PLACES, "--out", "events.csv"])
    assert "room: enter 0, exit 0" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name a --line or a --zone"),
        ([*PLACES, "--frame-size", "200x100"], "outside the picture, which is 200 x 100"),
        ([*PLACES, "--out", "tracks.csv"], "is also an input"),
        ([*PLACES, "--fps", "0"], "fps"),
        (["--positions", "positions.csv"], "--ground"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    with pytest.raises(SystemExit, match=cause):
        main(["count", "tracks.csv", *arguments])


@pytest.fixture
def track_command(tracks):
    write_video("street.mp4", [np.full((180, 320, 3), 90, np.uint8)] * len(FRAMES), 20)
    ct.write_table("boxes.csv", tracks.replace(ids=-1))
    return [
        "track",
        "street.mp4",
        "--detections",
        "boxes.csv",
        "--reid",
        "off",
        "--out",
        "found.csv",
    ]


def test_tracking_counts_as_the_command_does_and_draws_the_places(track_command):
    main([*track_command, *PLACES, "--events", "live.csv", "--video", "drawn.mp4"])
    main(["count", "found.csv", *PLACES, "--out", "later.csv"])
    fields = ("frame", "time", "class", "place", "event", "seconds")
    assert len(rows_of("live.csv", *fields)) == 3
    assert rows_of("live.csv", *fields) == rows_of("later.csv", *fields)
    image = next(open_video(Path("drawn.mp4")).read()).image
    assert image[120:160, 161].min() > 170
    assert image[120:160, 180].max() < 110


def test_tracking_refuses_a_place_outside_the_picture_before_it_starts(track_command):
    with pytest.raises(SystemExit, match="400,20 is outside the picture, which is 320 x 180"):
        main([*track_command, "--line", "gate=400,20,161,170"])
    assert not Path("found.csv").exists()


def test_a_cameras_events_are_on_disk_once_their_track_has_ended(tracks):
    def read():
        for index in range(300):
            yield Picture(index + 1, index / 20, np.zeros((180, 320, 3), np.uint8))

    pictures = PictureReader("camera", 20, None, read, repeatable=False)
    camera = Source("camera", 20, pictures, tracks.replace(ids=-1))
    counter = LiveCounter([Line("gate", [161, 20, 161, 170])], "events.csv")
    for frame in Pipeline(reid="off", sinks=[counter]).run(camera):
        if frame.number == 30:
            assert counter.counters[camera].totals["gate", "backward"] == 1
        if frame.number == 299:
            assert rows_of("events.partial.csv", "event") == [("backward",)]
    assert rows_of("events.csv", "event") == [("backward",)]
