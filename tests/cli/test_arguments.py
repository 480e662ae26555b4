import dataclasses
from pathlib import Path

import pytest
import tyro

from cuetrack_jax.cli.arguments import parse
from cuetrack_jax.cli.main import main
from cuetrack_jax.cli.place_options import PlaceOptions
from cuetrack_jax.cli.tracker_options import Overrides, flatten


@dataclasses.dataclass(frozen=True)
class Options(PlaceOptions):
    sources: tyro.conf.Positional[tuple[str, ...]]
    set: Overrides = ()
    classes: tuple[str, ...] = ()
    out: Path | None = None


@pytest.mark.parametrize(
    ("line", "sources", "values"),
    [
        ("--set memory=3 det.csv", "det.csv", "memory=3"),
        ("--set a=1 b=0.5 0 missing.mp4 --out o.txt", "0 missing.mp4", "a=1 b=0.5"),
        (
            "first.mp4 --set a=1 rtsp://host/cam?channel=1",
            "first.mp4 rtsp://host/cam?channel=1",
            "a=1",
        ),
        ("--set a=1 day=2.csv --set b=2", "day=2.csv", "a=1 b=2"),
        ("--line a=1,2,3,4 det.csv", "det.csv", "a=1,2,3,4"),
        ("--classes person 2 det.csv", "det.csv", "person 2"),
        ("--out o.txt det.csv --classes 2", "det.csv", "2"),
    ],
)
def test_a_source_may_follow_a_list(line, sources, values, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("det.csv", "day=2.csv", "person"):
        Path(name).touch()
    options = parse(Options, line.split(), "test")
    assert list(options.sources) == sources.split()
    assert [*flatten(options.set), *flatten(options.line), *options.classes] == values.split()


@pytest.mark.parametrize("command", ["count", "report", "eval", "ablate", "track", "tune"])
def test_help_offers_no_none(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    text = capsys.readouterr().out
    assert "--frame-size STR" in text and "{None" not in text
