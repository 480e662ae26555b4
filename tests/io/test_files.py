import errno
import json

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.io.files import prepare_outputs, replacing
from cuetrack_jax.io.tracker_config import load_tracker, write_tracker
from tests.scenes import BOX


def test_a_full_disk_leaves_the_old_file_and_no_scrap(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")
    with pytest.raises(ct.InputError, match=r"out\.txt.*No space"), replacing(path) as scratch:
        scratch.write_text("half")
        assert path.read_text() == "old"
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.txt", "old")]


def test_unwritable_outputs_and_inputs_are_refused(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to(tmp_path / "file")
    for output, message in ("file/out.txt", "cannot be written"), ("link", "also an input"):
        with pytest.raises(ct.InputError, match=message):
            prepare_outputs([tmp_path / output], inputs=[tmp_path / "file"])


def test_a_tracker_file_reads_back_also_as_windows_saves_it(tmp_path):
    path, tracker = tmp_path / "mine.toml", ct.cuetrack(memory=np.inf, class_groups=[[2, 7]])
    write_tracker(path, tracker)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_tracker(str(path)) == tracker


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('tracker = "cuetrack"\nalfa = 1', "did you mean 'alpha'"),
        ('tracker = "bytetrak"', "did you mean 'bytetrack'"),
        ('version = 2\ntracker = "cuetrack"', "version 2"),
        ("alpha = 1", "names no tracker"),
        ("alpha = ", "not valid TOML"),
    ],
)
def test_mistakes_in_a_tracker_file(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(ct.InputError, match=rf"mine\.toml: .*{message}"):
        load_tracker(str(tmp_path / "mine.toml"))


@pytest.fixture
def saved(tmp_path):
    live = ct.LiveTracker(ct.cuetrack(alpha=0.7))
    live.update([BOX], [0.9], embeddings=np.ones((1, 128)), timestamp=1_798_741_234.567)
    live.save(tmp_path / "state")
    return tmp_path / "state"


def test_a_snapshot_keeps_settings_embeddings_and_clock(saved):
    live = ct.LiveTracker.load(saved, ct.cuetrack(alpha=0.7))
    assert live.state.embeddings[0] == pytest.approx(128**-0.5)
    with pytest.raises(ct.InputError, match=r"backwards, from 1798741234\.567"):
        live.update([], [], timestamp=1_798_741_234.566)


@pytest.mark.parametrize(
    ("tracker", "reason"),
    [(ct.rgtrack(), "by cuetrack, not rgtrack"), (ct.cuetrack(), "alpha = 0.7")],
)
def test_a_snapshot_refuses_another_tracker(saved, tracker, reason):
    with pytest.raises(ct.InputError, match=reason):
        ct.LiveTracker.load(saved, tracker)


@pytest.mark.parametrize(
    ("header", "message"),
    [(json.dumps({"version": 99}), "version 99"), (np.array([{}]), "damaged")],
)
def test_newer_and_pickled_snapshots_are_refused(header, message, tmp_path):
    np.savez(tmp_path / "state.npz", header=header)
    with pytest.raises(ct.InputError, match=message):
        ct.LiveTracker.load(tmp_path / "state.npz")


def test_a_truncated_snapshot_is_refused(saved):
    saved.write_bytes(saved.read_bytes()[:500])
    with pytest.raises(ct.InputError, match="damaged"):
        ct.LiveTracker.load(saved)
