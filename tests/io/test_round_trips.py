"""What we write reads back: every shape, extra columns, and the frames that were seen."""

import bz2
import gzip
import json
import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cuetrack_jax as ct
from cuetrack_jax.io.sequences import open_sequence
from cuetrack_jax.io.splits import cut
from cuetrack_jax.io.tables import find_table, open_detections, table_name
from cuetrack_jax.io.track_files import write_recording, writing_tracks

STORED = Path(__file__).parent / "stored"
HEADED = [".csv", ".jsonl", ".parquet"]
ROWS = {
    "boxes": [10, 20, 50, 120],
    "points": [10.5, -20],
    "points_3d": [10.5, -20, 3],
    "oriented_boxes": [50, 20, 4.5, 1.75, -3],
    "boxes_3d": [50, 20, -1, 4.5, 1.75, 1.5, 2.5],
}
EXTRAS = {
    "doubt": np.float32([0.1, 0.25, 1]),
    "filled": [False, True, False],
    "count": [3, -(2**60), 0],
    "speed": [1.5, np.nan, 1e-9],
    "plate": ["007", "12", "1e3"],
    "note": ["=SUM(A1)", "", 'a, "b"\n# c'],
    "answer": ["true", "'False", "[1]"],
    "name": ["Zoë", " NA", "'tis"],  # another program's heading for the class
    "=a;b": [1, 2, 3],
    "key points": np.arange(12.0).reshape(3, 2, 2),
}


def table_of(shape, **columns):
    rows = np.add.outer([0, 0.25, 0.5], ROWS[shape])
    given = {"frames": [3, 4, 6], "times": [0.2, 0.3, 0.5], "ids": 7, "scores": 0.75, "classes": 0}
    return ct.Table(rows, **given | columns, class_names=["fish"])


def assert_same(found, table):
    assert (found.shape, list(found.extras)) == (table.shape, list(table.extras))
    for column in ("frames", "ids", "scores", "boxes"):
        np.testing.assert_array_equal(getattr(found, column), getattr(table, column))
    for name, values in table.extras.items():
        kind = values.dtype.kind.replace("U", "O")
        assert found.extras[name].dtype.kind == kind, name
        np.testing.assert_array_equal(found.extras[name].astype(values.dtype), values)


@pytest.mark.parametrize("suffix", [*HEADED, ".txt"])
@pytest.mark.parametrize("shape", ROWS)
@pytest.mark.parametrize("ids", [7, -1])
def test_every_shape_reads_back_without_being_named(shape, suffix, ids, tmp_path):
    table, path = table_of(shape, ids=ids), tmp_path / f"a{suffix}"
    ct.write_table(path, table, keep_angles=True)
    found = ct.read_table(path, tracks=ids > 0)
    assert_same(found, table)
    assert found.classes.tolist() == [0] * 3
    assert found.class_names == (("fish",) if ids < 0 or suffix in HEADED else ())
    if suffix != ".jsonl":
        ct.write_table(path, table[:0], keep_angles=True)
        assert_same(ct.read_table(path), table[:0])


@pytest.mark.parametrize("suffix", HEADED)
@pytest.mark.parametrize("shape", ["boxes", "points", "oriented_boxes"])
@pytest.mark.parametrize("live", [False, True])
def test_extras_read_back_when_written_by_frame_after_empty_ones(suffix, shape, live, tmp_path):
    table, path = table_of(shape, extras=EXTRAS), tmp_path / f"a{suffix}"
    with writing_tracks(path, live=live) as write:
        for part in (ct.Table(), *table.by_frame(range(2, 8)), ct.Table()):
            write(part)
    assert_same(ct.read_table(path, tracks=True), table)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", HEADED)
def test_columns_that_come_late_or_stop_lose_nothing(suffix, tmp_path):
    table, path = table_of("boxes"), tmp_path / f"a{suffix}"
    with writing_tracks(path) as write:
        write(table[:1].with_extras(note="a\nb"))
        write(table[1:2].with_extras(doubt=0.5, filled=True))
        write(table[2:])
    late = {
        "note": ["a\nb", "", ""],
        "doubt": [np.nan, 0.5, np.nan],
        "filled": [False, True, False],
    }
    assert_same(ct.read_table(path, tracks=True), table.with_extras(**late))


def test_other_programs_read_our_extras_and_run_none(tmp_path):
    ct.write_table(tmp_path / "a.csv", table_of("boxes", extras=EXTRAS))
    sheet = pd.read_csv(tmp_path / "a.csv", keep_default_na=False)
    assert sheet["doubt"][sheet["filled"]].tolist() == [0.25]
    assert not any(text.startswith("=") for text in (*sheet.columns, *sheet["note"]))


@pytest.mark.parametrize("suffix", HEADED)
def test_ground_truth_keeps_its_flags(suffix, tmp_path):
    table = table_of("boxes", scored=[True, False, True], visibility=[1, 0.25, np.nan])
    ct.write_table(tmp_path / f"gt{suffix}", table)
    found = ct.read_table(tmp_path / f"gt{suffix}", tracks=True)
    np.testing.assert_array_equal(
        [found.scored, found.visibility], [table.scored, table.visibility]
    )


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("a.csv", table_of("points", extras={"z": 1}), "cannot be called 'z'"),
        ("a.jsonl", table_of("boxes", extras={"score": 1}), "cannot be called 'score'"),
        ("a.xml", table_of("points"), "cannot hold points"),
        ("a.npy", table_of("boxes_3d", ids=-1), "cannot hold boxes_3d"),
        ("a.csv", ct.Table(np.ones((1, 3)), shape="circles"), "save other rows with NumPy"),
    ],
)
def test_what_would_not_read_back_is_refused(name, table, message, tmp_path):
    with pytest.raises(ct.InputError, match=f"{name}: .*{message}"):
        ct.write_table(tmp_path / name, table)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", HEADED)
def test_refined_tracks_as_detections_lose_what_hindsight_added(suffix, tmp_path, caplog):
    ct.write_table(tmp_path / f"a{suffix}", table_of("boxes", extras=EXTRAS))
    found = ct.read_table(tmp_path / f"a{suffix}")
    assert (found.frames.tolist(), found.extras["plate"].tolist()) == ([3, 6], ["007", "1e3"])
    assert not {"doubt", "filled"} & set(found.extras)
    assert "its IDs are not kept, nor its 1 filled rows" in caplog.text


def test_extras_read_the_same_after_a_european_spreadsheet(tmp_path):
    table = table_of("points", extras={name: EXTRAS[name] for name in ("doubt", "filled")})
    ct.write_table(path := tmp_path / "a.csv", table)
    saved = path.read_text().replace(",", ";").replace(".", ",").replace("True", "TRUE")
    path.write_text(saved)
    assert_same(ct.read_table(path, tracks=True), table)


def test_a_strangers_unknown_columns_are_extras_that_we_can_write(tmp_path):
    (tmp_path / "a.csv").write_text(
        ",frame,time,xmin,ymin,xmax,ymax,width,length,plate,filled,moving\n"
        "0,1,12:00,1,2,30,40,640,4.5,007,True,yes\n1,2,12:01,1,2,30,40,640,,12,False,\n"
    )
    table = ct.read_table(tmp_path / "a.csv")
    extras = {"length": [4.5, np.nan], "plate": ["007", "12"], "moving": ["yes", ""]}
    expected = ct.Table([[1, 2, 30, 40]] * 2, frames=[1, 2], extras=extras)
    assert_same(table, expected)
    ct.write_table(tmp_path / "b.csv", table)
    assert_same(ct.read_table(tmp_path / "b.csv"), expected)


@pytest.mark.parametrize("suffix", [".txt", ".npy", *HEADED])
@pytest.mark.parametrize(("packed", "codec"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma)])
def test_compressed_tables_are_found_and_read(suffix, packed, codec, tmp_path):
    table, plain = table_of("boxes", ids=-1), tmp_path / f"det{suffix}"
    ct.write_table(plain, table)
    path = tmp_path / f"{plain.name}{packed}"
    path.write_bytes(codec.compress(plain.read_bytes()))
    plain.unlink()
    assert (find_table(tmp_path, "det"), table_name(path)) == (path, "det")
    assert_same(found := ct.read_table(path), table)
    assert found.class_names == ("fish",)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ct.InputError, match=f"{path.name}: not a whole"):
        ct.read_table(path)


@pytest.mark.parametrize("suffix", [".txt", ".npy", *HEADED])
def test_seen_frames_and_cuts_are_stored_for_just_these_rows(suffix, tmp_path, caplog):
    table, seen, path = table_of("boxes", ids=-1), [1, 3, 4, 5, 6, 9], tmp_path / f"det{suffix}"
    write_recording(path, ct.Recording(table, seen=seen, cuts=(4, 8)))
    file = open_detections(path)
    assert (file.seen.tolist(), file.cuts) == (seen, (4, 8))
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=10\nseqLength=9\n")
    half = cut(open_sequence(tmp_path), "val_half").open_detections()
    assert (half.table.frames.tolist(), half.seen.tolist(), half.cuts) == ([1], [1, 4], (3,))

    ct.write_table(tmp_path / f"other{suffix}", table[:2])
    (tmp_path / f"other{suffix}").replace(path)
    assert open_detections(path).seen is None and "was written for 3 rows" in caplog.text
    ct.write_table(path, table)
    assert open_detections(path).seen is None


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 2}, "has version 2"), ({"seen": [[5, 1]]}, "must rise"), ({"cuts": "x"}, "list")],
)
def test_a_broken_list_of_frames_is_named(change, message, tmp_path):
    write_recording(tmp_path / "a.csv", ct.Recording(table_of("boxes"), seen=[3, 4, 6]))
    path = tmp_path / "a.csv.frames.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ct.InputError, match=rf"a\.csv\.frames\.json: .*{message}"):
        open_detections(tmp_path / "a.csv")


def test_only_what_version_1_cannot_hold_is_version_2(tmp_path):
    path = tmp_path / "a.csv"
    tables = table_of("oriented_boxes"), table_of("points"), table_of("boxes", extras={"doubt": 0})
    for table, version in zip(tables, (1, 2, 2), strict=True):
        ct.write_table(path, table)
        assert set(pd.read_csv(path)["version"]) == {version}
    pd.read_csv(path).assign(version=3).to_csv(path, index=False)
    with pytest.raises(ct.InputError, match=r"a\.csv: has version 3"):
        ct.read_table(path)


@pytest.mark.parametrize("suffix", HEADED)
def test_files_of_version_2_open(suffix):
    """These files are never written again: a later version needs a migration from them."""
    found = ct.read_table(STORED / f"tracks_v2{suffix}", tracks=True)
    assert_same(found, table_of("boxes_3d", extras=EXTRAS))
    assert found.times.tolist() == [0.2, 0.3, 0.5]


def test_plain_rows_and_seen_frames_of_version_1_open():
    file = open_detections(STORED / "points_v1.txt")
    assert_same(file.table, table_of("points", ids=-1))
    assert (file.seen.tolist(), file.cuts, file.table.class_names) == (
        [1, 3, 4, 6],
        (4,),
        ("fish",),
    )
