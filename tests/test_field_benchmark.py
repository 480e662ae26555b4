import json

import numpy as np
import tyro

from benchmarks import field
from cuetrack_jax import Table
from cuetrack_jax.cli.main import main as cuetrack
from cuetrack_jax.synthetic.benchmark import write_sequence
from cuetrack_jax.synthetic.scene import generate_scene


def test_the_table_has_the_scores_of_eval_and_their_mean(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUETRACK_DATA", str(tmp_path))
    # The scenes pan and have warps.txt, so using it, or another rate, would change the scores.
    for seed, (folder, fps) in enumerate([("fast/a", 30), ("slow/a", 5), ("slow/b", 8)]):
        write_sequence(tmp_path / "field" / folder, generate_scene(seed, frames=40, fps=fps))
    (tmp_path / "field" / "unused").mkdir()
    (tmp_path / "strict.toml").write_text('tracker = "cuetrack"\nbirth_score = 0.85\n')
    sets, trackers = ["fast", "slow"], ["cuetrack", "strict.toml"]

    tyro.cli(
        field.main, args=["--data", "field", "--sets", *sets, "--trackers", *trackers, "--peers"]
    )
    lines = capsys.readouterr().out.strip().splitlines()
    heading, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines)

    def hota(name, tracker):
        options = f"--split train --data field/{name} --camera-motion off --tracker {tracker}"
        cuetrack(["eval", *options.split(), "--refine", "--out", "out"])
        metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
        return [metrics["online"]["combined"]["HOTA"], metrics["combined"]["HOTA"]]

    expected = {name: [x for tracker in trackers for x in hota(name, tracker)] for name in sets}
    assert len(np.unique(np.round(list(expected.values()), 1))) >= 7  # no cell passes for another
    expected["mean"] = np.mean(list(expected.values()), axis=0)
    assert heading == ["field", "cuetrack", "refined", "strict.toml", "refined"]
    assert rows == [[name, *(f"{value:.1f}" for value in row)] for name, row in expected.items()]


def test_a_peers_short_gaps_are_filled_along_a_straight_line():
    tracks = Table(
        [[0, 0, 9, 9], [3, 0, 12, 9], [50, 0, 59, 9], [7, 7, 8, 8]],
        frames=[1, 4, 50, 6],
        ids=[1, 1, 1, 2],
    )
    filled = field.interpolated(tracks)
    assert filled.frames.tolist() == [1, 2, 3, 4, 6, 50]
    np.testing.assert_allclose(filled.boxes[:, 0], [0, 1, 2, 3, 7, 50])
