import json

import numpy as np
import tyro

from benchmarks import field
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
    (tmp_path / "strict.toml").write_text('tracker = "bytetrack"\nbirth_score = 0.85\n')
    sets, trackers = ["fast", "slow"], ["bytetrack", "strict.toml"]

    tyro.cli(field.main, args=["--sets", *sets, "--trackers", *trackers, "--peers"])
    lines = capsys.readouterr().out.splitlines()
    heading, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines)

    def hota(name, tracker):
        options = f"--split train --data field/{name} --camera-motion off --tracker {tracker}"
        cuetrack(["eval", *options.split(), "--out", "out"])
        return json.loads((tmp_path / "out" / "metrics.json").read_text())["combined"]["HOTA"]

    expected = {name: [hota(name, tracker) for tracker in trackers] for name in sets}
    assert len(np.unique(np.round(list(expected.values()), 1))) == 4  # no cell passes for another
    expected["mean"] = np.mean(list(expected.values()), axis=0)
    assert heading == ["Set", *trackers]
    assert rows == [[name, *(f"{value:.1f}" for value in row)] for name, row in expected.items()]
