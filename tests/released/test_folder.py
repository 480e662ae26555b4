"""A folder's run that was stopped with a release goes on with this one."""

import os
import shutil
from pathlib import Path

import pytest

from cuetrack_jax.archive import detecting, store
from tests.archive.footage import ids, rows, shorten, track

_STORED = Path(__file__).parent / "folder"


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """Git keeps no times, and a video is known by its size and time."""
    shorten(monkeypatch.setattr)
    shutil.copytree(_STORED, tmp_path, dirs_exist_ok=True)
    for video in tmp_path.glob("in/*.mp4"):
        os.utime(video, (1_800_000_000, 1_800_000_000))
    return tmp_path


def test_stored_detections_and_tracks_open(copy):
    (first,) = copy.glob("out/.cuetrack/*080000mp4-*")
    (part,), (tracks,) = first.glob("detections-*"), first.glob("tracks-*")
    assert detecting.Detected(**store.read_header(part)).frames == 50
    (block,) = store.read_blocks(part)
    assert block["pictures"].dtype == detecting.FRAME and block["pictures"]["seen"].all()
    assert store.as_table(block).class_names == ("car", "bus")
    (block,) = store.read_blocks(tracks)
    written = rows(copy / "out/20261025_080000.csv")
    assert store.as_table(block).ids.tolist() == [int(row["id"]) for row in written]


def test_a_stopped_run_goes_on_without_detecting_again(copy, monkeypatch):
    monkeypatch.setattr(detecting, "detect", lambda *_: pytest.fail("detected again"))
    track(copy / "in", copy / "out", stride=1, reid="off")
    assert ids(copy / "out/20261025_080000.csv") == {1, 2, 3}
    assert ids(copy / "out/20261025_080005.csv") == {2, 3, 4, 5, 6, 7}
