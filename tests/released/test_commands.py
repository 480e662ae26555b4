import csv
import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cuetrack_jax.cli.main import main

pytestmark = pytest.mark.usefixtures("in_a_copy")


def run(command):
    main(command.split())


def read_json(path):
    return json.loads(Path(path).read_text())


def read_toml(path):
    return tomllib.loads(Path(path).read_text())


def read_records(path):
    lines = Path(path).read_text().splitlines()
    return list(csv.DictReader(lines) if path.endswith(".csv") else map(json.loads, lines))


def assert_holds(new, old, but=("version", "packages", "FPS", "device", "out"), within=0.01):
    """Everything in `old` is still there, under its name and with its value."""
    for key in old.keys() - but:
        if isinstance(old[key], dict):
            assert_holds(new[key], old[key], within=within)
        elif isinstance(old[key], float):
            assert new[key] == pytest.approx(old[key], abs=within), key
        else:
            assert new[key] == old[key], key


@pytest.mark.parametrize(
    ("folder", "options"),
    [
        ("search", ""),
        ("search_generalist", ""),
        ("search_embedded", "--tracker cuetrack --detections embedded"),
    ],
)
def test_a_search_goes_on_with_the_tracker_that_it_began_with(folder, options):
    """The first began with its release's default tracker, which need not be today's."""
    best, metrics = read_toml(f"{folder}/tracker.toml"), read_json(f"{folder}/metrics.json")
    journal, trials = Path(folder, "search.log").read_text(), metrics["settings"]["trials"]
    command = f"tune --data scenes --split train --out {folder} {options}"

    Path(folder, "tracker.toml").unlink()
    run(f"{command} --trials {trials}")
    assert_holds(read_toml(f"{folder}/tracker.toml"), best)
    scores = read_json(f"{folder}/metrics.json")["scores"]
    if best["tracker"] == "generalist":  # it has been changed since, and the papers' have not
        metrics["scores"] = {name: {"HOTA": old["HOTA"]} for name, old in metrics["scores"].items()}
    assert_holds(scores, metrics["scores"], within=2.5 if best["tracker"] == "generalist" else 0.01)

    run(f"{command} --trials {trials + 2}")
    extended = Path(folder, "search.log").read_text()
    assert extended.startswith(journal) and extended.count('"values":[') == trials + 2
    assert read_toml(f"{folder}/tracker.toml")["tracker"] == best["tracker"]


def test_a_tuned_tracker_file_gives_the_same_results_and_metrics():
    run("eval --data scenes --split train --tracker search/tracker.toml --out today")
    assert_holds(read_json("today/metrics.json"), read_json("eval/metrics.json"))
    new, old = (np.loadtxt(f"{folder}/a.txt", delimiter=",") for folder in ("today", "eval"))
    np.testing.assert_allclose(new, old, atol=0.01)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_tracks_keep_their_fields(suffix):
    online = "--tracker search/tracker.toml --no-refine"
    run(f"track scenes/a --detections classes {online} --out today.{suffix}")
    for new, old in zip(*map(read_records, (f"today.{suffix}", f"tracks.{suffix}")), strict=True):
        for key in old.keys() - {"version"}:
            assert float(new[key]) == pytest.approx(float(old[key]), abs=1e-3), key
        assert new["class"] == old["class"]


def test_counts_keep_their_fields():
    run(
        "count tracks.csv --line gate=70,0,70,360 --zone left=60,0,300,0,300,360,60,360 "
        "--ground 0,100=0,12 640,100=20,12 640,360=16,0 0,360=4,0 "
        "--out events.csv --occupancy occupancy.csv --positions positions.csv"
    )
    for name in "events.csv", "occupancy.csv", "positions.csv":
        new, old = pd.read_csv(name), pd.read_csv(f"tables/{name}").drop(columns="version")
        pd.testing.assert_frame_equal(new[old.columns], old, atol=1e-3)
