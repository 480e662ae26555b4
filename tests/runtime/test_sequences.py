import tracemalloc

import jax
import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.io.mot_arrays import from_mot, to_mot
from cuetrack_jax.recording import guess_seen_frames
from cuetrack_jax.runtime import devices, programs
from tests import mot
from tests.scenes import BOX, frames_of, live_ids, scene_table

TRACKER = ct.cuetrack()


def still(frames, score=0.9):
    return mot.make_rows(np.array(frames), -1, np.tile(BOX, (len(frames), 1)), score)


def random_stream(seed):
    """Boxes that come and go at random on top of each other: far harder than any video."""
    rng = np.random.default_rng(seed)
    corner = rng.uniform(0, 300, (3000, 2))
    boxes = np.hstack([corner, corner + rng.uniform(60, 90, (3000, 2))])
    return mot.make_rows(rng.integers(1, 300, 3000), -1, boxes, rng.random(3000))


@pytest.mark.parametrize("seed", range(4))
def test_random_streams_equal_live_tracking_and_never_repeat_an_id(seed):
    tracker, table = TRACKER.replace(memory=0.2), random_stream(seed)
    (rows,) = ct.track_sequences(tracker, [table])
    expected = [at for ids in live_ids(tracker, frames_of(table)) for at in ids if at > 0]
    assert rows[:, mot.ID].tolist() == expected
    assert len(np.unique(rows[:, :2], axis=0)) == len(rows)
    for track in np.unique(rows[:, mot.ID]):  # an ID that outlived the memory would be a reuse
        assert np.diff(rows[rows[:, mot.ID] == track, mot.FRAME]).max(initial=0) <= 7


@pytest.mark.parametrize("side_by_side", [False, True])
def test_batches_equal_separate_runs(side_by_side, monkeypatch):
    scenes = [scene_table(seed, frames=40 + 150 * seed) for seed in range(3)]
    tables, warps = map(list, zip(*scenes, strict=True))
    # So dense that a call's rows are used up before its frames are.
    tables[2] = np.vstack([tables[2] + 2000 * copy * np.eye(10)[2] for copy in range(7)])
    assert np.count_nonzero(tables[2][:, mot.FRAME] <= 256) > 256 * 40
    rates = [30, 10, 25]
    alone = [
        ct.track_sequences(TRACKER, [table], fps, warps=[warp])[0]
        for table, fps, warp in zip(tables, rates, warps, strict=True)
    ]
    if side_by_side:  # an accelerator's way, on the CPU
        monkeypatch.setattr(devices.Place, "is_accelerator", True)
        monkeypatch.setattr(programs, "_compiled", {})
    chosen = jax.local_devices()[:1] if side_by_side else None
    together = ct.track_sequences(TRACKER, tables, rates, warps=warps, devices=chosen)
    for rows, expected in zip(together, alone, strict=True):
        np.testing.assert_allclose(rows, expected, atol=1e-2)


def test_capacity_grows_in_mid_sequence_and_drops_nothing():
    frames = np.repeat(np.arange(1, 9), 12)
    boxes = BOX + 200 * (np.tile(np.arange(12), 8) + 12 * ((frames - 1) // 2))[:, None]
    table = np.concatenate([mot.make_rows(frames + at, -1, boxes + 500 * at, 0.9) for at in (0, 8)])
    table[:, 3] += 1e4 * (table[:, 0] > 8)
    assert ct.track_sequences(TRACKER, [table])[0][:, mot.ID].max() == 96


def test_a_gap_in_the_frame_numbers_is_time_passing():
    (rows,) = ct.track_sequences(TRACKER, [still([*range(1, 6), *range(400, 406)])])
    assert rows[:, mot.ID].tolist() == [1] * 5 + [2] * 5


def test_a_table_gives_a_table_that_knows_its_names_and_detections():
    rows = random_stream(0)
    table = from_mot(rows).replace(classes=1, class_names=["car", "bus"])
    tracks, expected = ct.track_sequences(TRACKER, [table, to_mot(table)], fps=10)
    np.testing.assert_allclose(to_mot(tracks), expected, atol=1e-3)
    assert tracks.class_names == ("car", "bus")
    np.testing.assert_array_equal(table.scores[tracks.detection_rows], tracks.scores)
    np.testing.assert_allclose(tracks.times, (tracks.frames - 1) / 10)
    (timed,) = ct.track_sequences(TRACKER, [table.replace(times=5 + table.frames / 10)])
    assert timed.ids.tolist() == tracks.ids.tolist()


@pytest.mark.parametrize("step", [2, 5, 2.5, 1.5])
def test_frames_that_the_detector_never_saw_are_no_misses(step, caplog):
    rows, warps = scene_table(0, frames=120)
    seen, table = np.arange(1, 120, step).astype(int), from_mot(rows)
    table = table[np.isin(table.frames, seen)]
    camera = warps[:, :, 2].cumsum(axis=0)[seen - 1]
    between = np.tile(np.eye(2, 3), (len(seen), 1, 1))
    between[1:, :, 2] = np.diff(camera, axis=0)
    renumbered = table.replace(frames=seen.searchsorted(table.frames) + 1, times=table.frames / 30)
    tracks, expected = ct.track_sequences(TRACKER, [table, renumbered], warps=[warps, between])
    assert tracks.ids.tolist() == expected.ids.tolist()
    np.testing.assert_allclose(tracks.boxes, expected.boxes, atol=0.01)
    assert f"only {len(seen)} of" in caplog.text


def test_a_long_gap_among_skipped_frames_still_holds_misses_and_clutter_is_no_pattern():
    counts = np.zeros(31, int)
    counts[[6, 9, 12, 15, 27, 30]] = 1
    assert guess_seen_frames(counts).tolist() == list(range(0, 31, 3))
    assert len(guess_seen_frames(np.random.default_rng(0).random(900) < 0.05)) == 900


def test_frame_zero_is_kept_and_seven_columns_are_enough():
    (rows,) = ct.track_sequences(TRACKER, [still([0, 1, 2])[:, :7]])
    np.testing.assert_allclose(
        rows, [[at, 1, 100, 100, 40, 100, 0.9, -1, -1, -1] for at in range(3)]
    )


def test_column_eight_is_a_class_only_if_it_holds_whole_numbers():
    table = still([1, 2, 3, 4])
    table[:, mot.CLASS] = [0, 0, 5, 5]
    assert ct.track_sequences(TRACKER, [table])[0][:, mot.ID].tolist() == [1, 1, 2]
    table[:, mot.CLASS] += 0.25
    assert ct.track_sequences(TRACKER, [table])[0][:, mot.ID].tolist() == [1] * 4


@pytest.mark.parametrize(
    ("table", "reason"),
    [([], "no detections"), (still([1, 2], 0.4), "best score is 0.4"), (still([3, 6]), "in a row")],
)
def test_a_run_without_tracks_says_why(table, reason, caplog):
    assert ct.track_sequences(TRACKER, [table])[0].shape == (0, 10)
    assert reason in caplog.text


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (still([1, 2_000_000_000]), "table 1: row 1 has frame 2000000000"),
        (still([1.5]), "whole numbers"),
        (still([1], 139), "must lie in 0..1"),
        (still([4] * 9000), "frame 4 has 9,000 boxes"),
        (still([1])[0], "list of tables"),
    ],
)
def test_bad_tables_are_named(table, message):
    with pytest.raises(ct.InputError, match=message):
        ct.track_sequences(TRACKER, [still([1]), table])


def test_500_000_frames_with_a_new_object_every_four():
    frames = np.arange(1, 500_001)
    table = mot.make_rows(frames, -1, BOX + 200 * ((frames - 1) // 4 % 50)[:, None], 0.9)
    compiled = len(programs._compiled)
    (rows,) = ct.track_sequences(TRACKER, [table])
    assert rows[:, mot.ID].tolist() == [1, *np.repeat(np.arange(1, 125_001), 3)]
    assert len(programs._compiled) <= compiled + 1  # it never had to grow


def test_a_live_stream_keeps_nothing_from_frame_to_frame():
    live = ct.LiveTracker(TRACKER)
    live.update([BOX], [0.9])
    tracemalloc.start()
    for frame in range(8000):
        live.update([BOX + 200 * (frame // 4 % 50)], [0.9])
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 100_000
    assert (live.state.next_id, len(live.state.ids)) == (2001, 48)


@pytest.mark.filterwarnings("error")
def test_one_broken_row_leaves_the_others_their_class():
    rows = still(range(1, 6))
    rows[:, mot.CLASS], rows[-1, [2, 4, mot.CLASS]] = 2, (np.inf, -np.inf, np.nan)
    assert ct.track_sequences(TRACKER, iter([rows]))[0][:, mot.CLASS].tolist() == [2] * 4


def test_a_table_without_a_list_is_refused():
    with pytest.raises(ct.InputError, match="a list of tables"):
        ct.track_sequences(TRACKER, from_mot(still([1, 2])))


def test_rows_that_hindsight_filled_in_are_no_detections():
    extras = {"filled": [False, True, False], "doubt": [0.1, 0.9, 0.1], "own": [7, 8, 9]}
    refined = ct.Table([BOX] * 3, frames=[1, 2, 3], ids=5, extras=extras)
    (tracks,) = ct.track_sequences(TRACKER, [refined])
    assert tracks.detection_rows.tolist() == [0, 2]
    assert {name: column.tolist() for name, column in tracks.extras.items()} == {"own": [7, 9]}
