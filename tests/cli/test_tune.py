import json
import signal
from pathlib import Path

import pytest

from cuetrack_jax.cli.main import main
from cuetrack_jax.io.track_files import write_table
from cuetrack_jax.synthetic.benchmark import write_sequence
from cuetrack_jax.synthetic.scene import generate_scene
from cuetrack_jax.tuning.objective import Objective


@pytest.fixture(autouse=True)
def timid_detector(tmp_path, monkeypatch):
    """Its scores are so low that ByteTrack's thresholds start few tracks."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abc"):
        scene = generate_scene(seed, frames=40, people=8)
        write_sequence(tmp_path / "data" / name, scene)
        rows = scene.detections()
        rows = rows.replace(scores=0.7 * rows.scores)
        write_table(tmp_path / "data" / name / "det/det.txt", rows)


def run(command, arguments):
    main([command, "--data", "data", "--split", "train", "--out", command, *arguments.split()])
    return json.loads(Path(command, "metrics.json").read_text())


def test_the_written_file_gives_the_reported_held_out_score():
    tuned = run("tune", "--trials 16 --tracker cuetrack_plus")
    scores = {name: line["HOTA"] for name, line in tuned["scores"].items()}
    assert tuned["settings"]["hold_out"] == ["b"]
    assert scores["tuned on, after"] > scores["tuned on, before"] + 10
    again = run("eval", "--sequences b --tracker tune/tracker.toml")
    assert again["combined"]["HOTA"] == pytest.approx(scores["held out, after"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_search_goes_on_and_never_sees_the_held_out_data(number, monkeypatch):
    tried, evaluate = [], Objective.__call__

    def stopping(self, trackers):
        assert [example.name for example in self.examples] == ["a", "b"]
        if len(tried) == 8 and len(trackers) == 8:
            signal.raise_signal(number)
        tried.extend(trackers)
        return evaluate(self, trackers)

    monkeypatch.setattr(Objective, "__call__", stopping)
    assert run("tune", "--trials 20 --hold-out c")["settings"]["trials"] == 8
    with Path("tune/search.log").open("a") as journal:
        journal.write('{"op_code": 4, "worker')  # as a kill leaves it
    assert run("tune", "--trials 12 --hold-out c")["settings"]["trials"] == 12
    assert len(set(tried)) == 12
    with pytest.raises(SystemExit, match="another set of sequences"):
        run("tune", "--hold-out a")


def test_one_sequence_holds_out_its_second_half():
    tuned = run("tune", "--trials 2 --sequences a")
    assert tuned["settings"]["hold_out"] == ["a after frame 20"]
