import contextlib
import csv
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.cli.main import main
from cuetrack_jax.detectors import Detector, FrameDetections
from cuetrack_jax.io.mot_arrays import to_mot
from cuetrack_jax.io.tables import read_detections
from cuetrack_jax.io.video import open_video
from cuetrack_jax.pipeline import pipeline
from cuetrack_jax.synthetic.benchmark import write_sequence
from cuetrack_jax.synthetic.scene import generate_scene
from tests.models.torch_files import save_checkpoint, yolox_state_dict
from tests.mot import BOX, FRAME, ID
from tests.pipeline.media import serving, write_video

LENGTH = 40
KINDS = [(10, "cat"), (200, "dog")]


class SquareFinder(Detector):
    """Finds the white square of `square.mp4`, and calls it a car."""

    class_names = ("person", "car")

    def __init__(self):
        self.batches = []
        self.on_call = lambda: None

    def __call__(self, frames):
        self.batches.append(len(frames))
        self.on_call()
        return [self._find(frame) for frame in frames]

    def _find(self, frame):
        y, x = np.nonzero(frame.min(axis=2) > 200)
        box = np.array([[x.min(), y.min(), x.max() + 1, y.max() + 1]], "f4")
        return FrameDetections(box, np.array([0.9], "f4"), np.array([1]), np.ones((1, 3), "f4"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with a video of a square that moves 2 pixels a frame, at 20 a second."""
    monkeypatch.chdir(tmp_path)
    images = np.random.default_rng(0).integers(0, 100, (LENGTH, 64, 128, 3), np.uint8)
    for index, image in enumerate(images):
        image[16:48, 2 * index : 2 * index + 32] = 255
    write_video(tmp_path / "square.mp4", images, 20)
    return tmp_path


@pytest.fixture
def finder(monkeypatch):
    detector = SquareFinder()
    monkeypatch.setattr(pipeline, "load_detector", lambda *_, **__: detector)
    return detector


def read_rows(path):
    return np.loadtxt(path, delimiter=",", ndmin=2)


def track(line):
    main(["track", *line.split()])


def failure(line):
    with pytest.raises(SystemExit) as stopped:
        track(line)
    message = stopped.value.code
    assert message.startswith("error: ") and "\n" not in message
    return message


@contextlib.contextmanager
def handled(number, handler):
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


def frame_count(path):
    return sum(1 for _ in open_video(path).read())


def test_a_video_gives_the_same_tracks_in_each_format(folder, finder, capsys):
    for outputs in ("a.txt --video a.mp4", "a.csv", "a.jsonl"):
        track(f"square.mp4 --out {outputs}")
    rows = read_rows(folder / "a.txt")
    assert rows[:, FRAME].tolist() == list(range(1, LENGTH + 1)) and (rows[:, ID] == 1).all()
    np.testing.assert_allclose(rows[-1, BOX], [78, 16, 32, 32], atol=1)
    records = [json.loads(line) for line in (folder / "a.jsonl").read_text().splitlines()]
    assert {"time": 1.95, "class": "car", "score": 0.9, "filled": False}.items() <= records[
        -1
    ].items()
    assert [record["x1"] for record in records] == pytest.approx(rows[:, 2])
    table = list(csv.DictReader((folder / "a.csv").read_text().splitlines()))
    for row, record in zip(table, records, strict=True):
        assert row == {key: str(value) for key, value in record.items()} | {"filled": row["filled"]}
    assert frame_count(folder / "a.mp4") == LENGTH
    summary = capsys.readouterr().out
    assert "square: 40 frames, 1 track ->" in summary and len(finder.batches) < 3 * 25
    assert f"{len(finder.batches) // 3} of 40 frames detected" in summary


@pytest.mark.parametrize("option", ["--no-refine", "--save-detections d.txt", "--stride 1"])
def test_these_options_skip_no_frame_in_which_something_moves(finder, option):
    track(f"square.mp4 --out a.txt {option}")
    assert len(finder.batches) == LENGTH


def test_counts_are_those_of_the_refined_tracks_that_are_written(folder, finder, capsys):
    track("square.mp4 --out a.csv --line gate=61,0,61,64 --events e.csv --video a.mp4")
    main(["count", "a.csv", "--line", "gate=61,0,61,64", "--out", "again.csv"])
    (event,), (again,) = (
        list(csv.DictReader((folder / name).read_text().splitlines()))
        for name in ("e.csv", "again.csv")
    )
    assert event["frame"] == again["frame"] == "24" and len(finder.batches) < LENGTH


def test_a_stride_predicts_the_frames_between(folder, finder):
    track("square.mp4 --out a.txt --stride 3 --no-refine")
    rows = read_rows(folder / "a.txt")
    assert len(finder.batches) == 14 and len(rows) == LENGTH and (rows[:, ID] == 1).all()
    np.testing.assert_allclose(rows[20:, 2], 2 * np.arange(20, LENGTH), atol=1)


@pytest.mark.parametrize("saved", ["d.txt", "d.npy"])
def test_saved_detections_give_the_same_tracks_without_the_detector(folder, finder, saved):
    track(f"square.mp4 --out a.txt --save-detections {saved} --camera-motion off")
    track(f"square.mp4 --out b.txt --detections {saved} --camera-motion off")
    track(f"{saved} --out c.txt --fps 20")
    assert len(finder.batches) == LENGTH
    for name in ("b.txt", "c.txt"):
        np.testing.assert_allclose(read_rows(folder / name), read_rows(folder / "a.txt"), 1e-4)
    assert saved == "d.txt" or np.load(saved).shape == (LENGTH, 13)


def test_sources_share_batches_and_a_truncated_one_keeps_its_tracks(folder, finder):
    content = (folder / "square.mp4").read_bytes()
    (folder / "cut").mkdir()
    (folder / "cut/square.mp4").write_bytes(content[: len(content) // 2])
    message = failure("square.mp4 cut/square.mp4 --out out --video out --no-refine")
    assert "cut/square.mp4: is truncated" in message
    whole, cut = (read_rows(folder / f"out/square-{end}.txt") for end in ("1", "2.partial"))
    assert len(whole) == LENGTH and 5 < len(cut) < LENGTH
    np.testing.assert_array_equal(cut[:5], whole[:5])
    assert finder.batches.count(2) == len(cut) == frame_count(folder / "out/square-2.partial.mp4")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_keeps_everything_so_far_and_replaces_no_earlier_result(folder, finder, number):
    line = "square.mp4 --out a.txt --video a.mp4 --save-detections d.npy"
    line += " --line gate=20,0,20,64 --events e.csv"
    track(line)
    finished = {path: path.read_bytes() for path in folder.iterdir()}
    finder.on_call = lambda: len(finder.batches) == LENGTH + 10 and os.kill(os.getpid(), number)
    with handled(number, signal.default_int_handler), pytest.raises(SystemExit) as stopped:
        track(line)
    assert stopped.value.code == 130
    assert {path: path.read_bytes() for path in finished} == finished
    assert len(read_rows(folder / "a.partial.txt")) == len(np.load("d.partial.npy")) == 10
    assert frame_count(folder / "a.partial.mp4") == 10
    assert read_detections(folder / "d.partial.npy").class_names == finder.class_names
    assert len((folder / "e.partial.csv").read_text().splitlines()) == 2
    assert not list(folder.glob(".*"))


def test_under_nohup_a_closed_terminal_stops_nothing(folder, finder):
    finder.on_call = lambda: os.kill(os.getpid(), signal.SIGHUP)
    with handled(signal.SIGHUP, signal.SIG_IGN):
        track("square.mp4 --out a.txt")
    assert len(read_rows(folder / "a.txt")) == LENGTH


@pytest.mark.parametrize("name", ["a\x1b[2J\x9b\nb", os.fsdecode(b"caf\xe9")])
def test_odd_file_names_work_and_are_shown_as_text(folder, finder, capsys, name):
    (folder / "square.mp4").rename(f"{name}.mp4")
    main(["track", f"{name}.mp4", "--out", "out", "--video", "out", "--save-detections", "saved"])
    assert frame_count(folder / "out" / f"{name}.mp4") == LENGTH
    main(["track", f"saved/{name}.txt", "--out", f"{name}.parquet"])
    with pytest.raises(SystemExit) as stopped:
        main(["track", f"{name}.avi", "--out", "out"])
    for shown in (*capsys.readouterr(), stopped.value.code):
        assert ascii(name)[1:-1] in shown and shown.replace("\n", "").isprintable()


def test_a_folder_of_labels_in_shares_is_tracked_in_pixels(folder):
    (folder / "labels").mkdir()
    for number in range(1, 6):
        (folder / f"labels/square_{number}.txt").write_text("0 0.5 0.5 0.25 0.5 0.9\n")
    for source in ("square.mp4 --detections labels", "labels --frame-size 128x64"):
        track(f"{source} --out a.txt")
        np.testing.assert_allclose(
            read_rows(folder / "a.txt")[:, BOX], [[48, 16, 32, 32]] * 5, atol=1
        )


def test_a_file_keeps_its_own_times_and_classes_unless_told_otherwise(folder, capsys):
    rows = [f"{n},{n / 4},{x},10,{x + 40},90,0.9,{kind},1" for n in (1, 2, 3) for x, kind in KINDS]
    (folder / "d.csv").write_text("\n".join(["frame,time,x1,y1,x2,y2,score,class,version", *rows]))
    for option, last in (("", 0.75), ("--fps 20", 0.1)):
        track(f"d.csv --classes dog --out a.jsonl {option}")
        records = list(map(json.loads, (folder / "a.jsonl").read_text().splitlines()))
        assert [record["class"] for record in records] == ["dog"] * 3
        assert records[-1]["time"] == last and not capsys.readouterr().err


def test_settings_change_without_a_file(folder, capsys):
    write_detections(folder, [*range(1, 6), *range(66, 71)])
    for settings, ids in [("memory=0.1 low_score=0.2", 2), ("memory=9 --set low_score=0.2", 1)]:
        track(f"d.txt --out a.txt --tracker bytetrack --set {settings}")
        assert f"70 frames, {ids} track" in capsys.readouterr().out
    assert "did you mean 'memory'" in failure("d.txt --out a.txt --set memroy=3")


def test_a_stream_is_tracked_and_its_secrets_appear_nowhere(folder, finder, capfd):
    with serving(folder) as url:
        url = url.replace("://", "://me:secret@")
        track(f"{url}/square.mp4?key=secret --out out")
        message = failure(f"{url}/secret.mp4 --out out")
    (path,) = (folder / "out").iterdir()
    assert len(read_rows(path)) == LENGTH and "404" in message
    assert "secret" not in message + path.name + "".join(capfd.readouterr())


def test_a_sequence_folder_is_tracked_as_the_library_tracks_it(folder):
    scene = generate_scene(frames=20, width=320, height=180, fps=10)
    write_sequence(folder / "seq", scene)
    track("seq --out a.txt --no-refine")
    write_sequence(folder / "seq", scene, images=True)
    track("seq --out b.txt --detections det --no-refine")
    (rows,) = ct.track_sequences(
        ct.generalist(),
        [to_mot(scene.detections())],
        10,
        warps=[scene.warps()],
        frame_sizes=[(320, 180)],
    )
    for name in ("a.txt", "b.txt"):
        np.testing.assert_allclose(read_rows(folder / name), rows, atol=0.01)
    assert "is also an input" in failure("seq --out seq/gt/gt.txt")


def write_detections(folder, frames, score=0.9):
    (folder / "d.txt").write_text("".join(f"{n},-1,10,10,40,100,{score}\n" for n in frames))


def test_a_long_gap_in_a_detections_file_gives_two_ids(folder):
    write_detections(folder, [*range(1, 6), *range(400, 406)])
    track("d.txt --out a.txt")
    assert set(read_rows(folder / "a.txt")[:, ID]) == {1, 2}


@pytest.mark.parametrize("source", ["d.txt", "square.mp4 --detections d.txt"])
@pytest.mark.parametrize("score", [0.9, -1])
def test_detections_from_frame_zero_or_without_scores_lose_nothing(folder, source, score):
    write_detections(folder, range(5), score)
    track(f"{source} --out a.csv")
    table = list(csv.DictReader((folder / "a.csv").read_text().splitlines()))
    assert len(table) == 5 and float(table[0]["time"]) == 0


@pytest.mark.parametrize("source", ["d.txt", "square.mp4 --detections d.txt"])
def test_a_run_without_tracks_says_why_and_replaces_the_old_output(folder, source, capsys):
    write_detections(folder, range(1, 6), score=0.05)
    (folder / "a.txt").write_text("old")
    track(f"{source} --out a.txt")
    assert "no tracks, because the best score is 0.05" in capsys.readouterr().err
    assert (folder / "a.txt").read_text() == ""


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("gone.mp4", "gone.mp4: cannot be opened: No such file"),
        ("junk.mp4", "junk.mp4: cannot be opened: not a video"),
        ("square.mp4 --detector junk.mp4", "junk.mp4: neither an ONNX model nor"),
        ("square.mp4 --detector gone.pth", "gone.pth: no such weights"),
        ("square.mp4 --detections d.txt --video square.mp4", "square.mp4: is also an input"),
        ("square.mp4 --detections d.txt --save-detections d.txt", "d.txt: is also an input"),
        ("square.mp4 --detections d.txt --video junk.mp4/a.mp4", "cannot be written"),
        ("square.mp4 --detections d.txt --video a.gif", "a.gif: this output's name must end in"),
        ("square.mp4 --detections d.txt --classes person", "no classes to choose from"),
        ("square.mp4 --detector gone.pth --input-size 99999", "each side must be"),
        ("d.txt --video a.mp4", "d.txt: no images or video, which --video needs"),
        ("d.txt --refine --no-refine", "not both"),
        ("d.txt --fps 0", "above 0"),
        ("far.txt", "far.txt, line 1: the frame number is past the limit"),
    ],
)
def test_a_mistake_is_one_line_and_changes_no_file(folder, line, complaint):
    write_detections(folder, range(1, 6))
    (folder / "junk.mp4").write_bytes(bytes(range(7, 256)) * 20)
    (folder / "far.txt").write_text("2000000000,-1,10,10,40,100,0.9\n")
    (folder / "a.txt").write_text("old")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert complaint in failure(f"{line} --out a.txt")
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_checkpoint_runs_as_the_detector_and_a_misspelt_class_gets_a_hint(folder):
    save_checkpoint(folder / "own.pth", {"model": yolox_state_dict()})
    line = "square.mp4 --detector own.pth --input-size 64 --out a.txt --save-detections d.npy"
    assert "did you mean 'person'" in failure(f"{line} --classes persen")
    track(line)
    assert np.unique(np.load("d.npy")[:, FRAME]).tolist() == list(range(1, LENGTH + 1))


def run_in_new_process(folder, setup, line):
    code = f"{setup}\nfrom cuetrack_jax.cli.main import main\nmain()"
    arguments = [sys.executable, "-c", code, "track", *line.split()]
    return subprocess.run(arguments, cwd=folder, capture_output=True, text=True)


def test_a_video_that_fills_the_disk_costs_only_itself(folder):
    write_detections(folder, range(1, 6))
    setup = (
        "import jax, resource; jax.config.update('jax_enable_compilation_cache', False);"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))"
    )
    line = "square.mp4 --detections d.txt --out a.txt --video a.mp4 --tracker bytetrack"
    done = run_in_new_process(folder, setup, line)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "a.mp4: cannot be written" in done.stderr.splitlines()[-1]
    assert sorted(path.name for path in folder.iterdir()) == ["a.txt", "d.txt", "square.mp4"]
    assert len(read_rows(folder / "a.txt")) == 5


def test_a_cache_entry_that_was_cut_short_is_replaced(folder):
    script = """
import jax
from cuetrack_jax.cli.compile_cache import using_compile_cache
from pathlib import Path

def compile_again():
    jax.clear_caches()
    with using_compile_cache():
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.jit(lambda x: x + 1)(1)

compile_again()
(entry,) = Path("cache").iterdir()
entry.write_bytes(entry.read_bytes()[:50])
compile_again()
jax.config.update("jax_raise_persistent_cache_errors", True)
assert entry.stat().st_size > 50
compile_again()
"""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": "cache"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_without_libgl_a_video_says_what_to_install(folder):
    (folder / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object')")
    done = run_in_new_process(folder, "", "square.mp4 --detector gone.onnx --out a.txt")
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1
    assert "apt-get install libgl1" in done.stderr
