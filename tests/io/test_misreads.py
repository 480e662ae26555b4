"""Files that could be misread without a word: each is read right, or refused with the cause."""

import json

import numpy as np
import pandas as pd
import pytest
import supervision as sv

import cuetrack_jax as ct
from cuetrack_jax.io.reading import Hints
from cuetrack_jax.io.sequences import open_sequence
from cuetrack_jax.io.tables import open_detections

BOX, OTHER = [10, 20, 30, 60], [100, 20, 30, 60]  # left, top, width, height


def read(tmp_path, text, name="a.csv", **options):
    (tmp_path / name).write_text(text)
    return ct.read_table(tmp_path / name, **options)


@pytest.mark.parametrize(
    ("header", "row", "asked", "shape", "numbers"),
    [
        ("frame,x,y", "1,5,6", None, "points", [5, 6]),
        ("Frame;ID;Position X;Position Y;Conf", "1;1;5,5;6;0,9", None, "points", [5.5, 6]),
        ("frame,id,x,y,z,score", "1,1,5,6,7,1", None, "points", [5, 6, 7]),
        ("frame,id,x,y,z,score", "1,1,5,6,7,1", "points", "points", [5, 6]),
        ("frame,id,x,y,vx,vy,score", "1,1,5,6,2,2,1", "points", "points", [5, 6]),
        ("frame,cx,cy,w,h,theta", "1,5,6,4,2,0.5", None, "oriented_boxes", [5, 6, 4, 2, 0.5]),
        (
            "frame,cx,cy,w,h,angle (deg)",
            "1,5,6,4,2,180",
            None,
            "oriented_boxes",
            [5, 6, 4, 2, np.pi],
        ),
        ("frame,cx,cy,w,h,angle", "1,5,6,4,2,45", "boxes", "boxes", [3, 5, 7, 7]),
        ("frame,x,y,w,h,angle", "1,5,6,4,2,1", None, "boxes", [5, 6, 9, 8]),
        ("frame,x,y,w,h,angle", "1,5,6,4,2,1", "oriented_boxes", "oriented_boxes", [5, 6, 4, 2, 1]),
        ("frame,h,w,l,x,y,z,yaw", "1,6,5,4,1,2,3,0", None, "boxes_3d", [1, 2, 3, 4, 5, 6, 0]),
        ("frame,id,a,b,c,d,conf,x,y,z", "1,1,5,6,4,2,1,8.5,8.5,0", None, "boxes", [5, 6, 9, 8]),
        ("", "1,-1,5,6,0.9", ct.Points(size=1), "points", [5, 6]),
        ("", "1 -1 5 6 7 0.9 2", "points_3d", "points", [5, 6, 7]),
        ("", "1,-1,1,2,3,4,5,6,0,0.9", "boxes_3d", "boxes_3d", [1, 2, 3, 4, 5, 6, 0]),
    ],
)
def test_the_shape_goes_by_headings_or_by_its_name(header, row, asked, shape, numbers, tmp_path):
    table = read(tmp_path, f"{header}\n{row}\n", shape=asked)
    assert (table.shape, table.boxes.tolist()) == (shape, [numbers])


@pytest.mark.parametrize(
    ("text", "asked", "message"),
    [
        ("frame,id,x,y,breite,hoehe,score\n1,1,5,6,20,20,1", None, "say `shape` points"),
        ("frame,x,y,width\n1,5,6,20", None, "no heading names the box"),
        ("frame,cx,cy,w,h,angle\n1,5,6,4,2,45", None, "line 2: .*looks like degrees"),
        ("1,-1,5,6,0.9", None, "line 1: has 5 columns.*see `shape`"),
        ("1,-1,5,6,4.5,1.8,2.1,0.9", None, "`shape` oriented_boxes or boxes"),
        ("1,-1,5,6,-1,4.5,1.8,1.5,2.1,0.9", None, "`shape` boxes_3d or boxes"),
        ("1,-1,5,6,0.5,0.9", "points", "line 1: the class is not a whole number"),
        ("1,-1,5,6,7,8,0.9", "points", "line 1: has 7 columns; rows are frame, id, x, y, score"),
    ],
)
def test_a_shape_in_doubt_is_refused(text, asked, message, tmp_path):
    with pytest.raises(ct.InputError, match=rf"a\.csv.*{message}"):
        read(tmp_path, text, shape=asked)


def frames_beside_footage(path, length=9, **hints):
    return open_detections(path, Hints(**hints)).from_frame_1(length).table.frames.tolist()


@pytest.mark.parametrize(("sink", "name"), [(sv.CSVSink, "det.csv"), (sv.JSONSink, "det.json")])
def test_supervisions_indices_count_from_0_though_that_frame_is_empty(sink, name, tmp_path, caplog):
    found = sv.Detections(np.array([[10.0, 20, 40, 80]]), confidence=np.array([0.9]))
    with sink(str(tmp_path / name)) as out:
        for index, own in enumerate([sv.Detections.empty(), found, found]):
            out.append(own, {"frame_index": index})
    assert frames_beside_footage(tmp_path / name) == [2, 3] and "`first_frame`" in caplog.text
    assert frames_beside_footage(tmp_path / name, first_frame=1) == [1, 2]
    assert frames_beside_footage(tmp_path / name, length=2) == [1, 2]
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=10\nseqLength=9\n")
    assert open_sequence(tmp_path).detections().frames.tolist() == [2, 3]


def test_a_frame_0_without_boxes_shows_how_a_file_counts(tmp_path):
    (tmp_path / "a.csv").write_text("frame,x1,y1,x2,y2\n0,,,,\n1,1,1,5,5\n")
    (tmp_path / "a.jsonl").write_text('{"frame":0,"boxes":[]}\n{"frame":1,"boxes":[[1,1,5,5]]}')
    (labels := tmp_path / "labels").mkdir()
    (labels / "f_0.txt").write_text("")
    (labels / "f_1.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    assert [frames_beside_footage(path) for path in tmp_path.iterdir()] == [[2]] * 3
    with pytest.raises(ct.InputError, match="has a frame 0, but `first_frame` is 1"):
        frames_beside_footage(tmp_path / "a.csv", first_frame=1)
    (tmp_path / "a.txt").write_text("1,-1,1,1,5,5,1\n")
    assert frames_beside_footage(tmp_path / "a.txt") == [1]
    assert frames_beside_footage(tmp_path / "a.txt", first_frame=0) == [2]


@pytest.mark.parametrize("column", ["time", "version"])
@pytest.mark.parametrize("row", range(5))
def test_an_empty_cell_costs_no_time(column, row, tmp_path):
    frames, path = np.array([1, 2, 2, 4, 5]), tmp_path / "a.csv"
    ct.write_table(path, ct.Table([[1, 1, 5, 5]] * 5, frames=frames, times=frames / 5))
    sheet = pd.read_csv(path)
    sheet.loc[row, column] = np.nan
    sheet.to_csv(path, index=False)
    np.testing.assert_allclose(ct.read_table(path).times, frames / 5)
    sheet.loc[row, "time"] = np.inf
    sheet.to_csv(path, index=False)
    with pytest.raises(ct.InputError, match=rf"a\.csv, line {row + 2}: the time is infinite"):
        ct.read_table(path)


@pytest.mark.parametrize(("stray", "count"), [(2**24, 2), (2**24, 50), (-2, 50), (0.5, 8)])
def test_one_stray_class_is_named_instead_of_costing_all(stray, count, tmp_path):
    rows = np.array([[1, -1, *BOX, 0.9, 3]] * count)
    rows[1, 7] = stray
    np.savetxt(tmp_path / "a.txt", rows)
    with pytest.raises(ct.InputError, match=rf"a\.txt, line 2: the class is {stray}"):
        ct.read_table(tmp_path / "a.txt")
    with pytest.raises(ct.InputError, match=f"row 1: the class is {stray}"):
        ct.track_sequences(ct.cuetrack(), [rows])


@pytest.mark.parametrize(
    ("ids", "noted"), [([1, 2, 1, 2], True), ([-1] * 4, False), ([0] * 4, False), (range(4), False)]
)
def test_ids_that_are_dropped_get_a_note(ids, noted, tmp_path, caplog):
    read(tmp_path, "".join(f"{at // 2 + 1},{one},1,1,5,5,1\n" for at, one in enumerate(ids)))
    assert ("its IDs are not kept" in caplog.text) == noted


def test_numbering_the_rows_of_each_frame_makes_no_ids(tmp_path, caplog):
    counts = enumerate([3, 2, 3, 1, 2, 1], start=1)
    read(tmp_path, "".join(f"{at},{row},1,1,5,5,1\n" for at, n in counts for row in range(n)))
    assert not caplog.text


OBJECTS = [
    [{"bbox": BOX, "score": 0.5}, {"bbox": OTHER, "score": 0.75}],
    [],
    [{"bbox": BOX, "score": 1}],
]
NESTED = [{"frame": at, "id": 9, "objects": own} for at, own in enumerate(OBJECTS, start=1)]
LISTED = [
    {"frame": at, "boxes": [o["bbox"] for o in own], "scores": [o["score"] for o in own]}
    for at, own in enumerate(OBJECTS, start=1)
]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.ndjson", "a.txt"])
@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(json.dumps, NESTED)),
        "\n".join(map(json.dumps, LISTED)),
        json.dumps(NESTED, indent=1),
        json.dumps({"video": "a.mp4", "frames": LISTED}),
        json.dumps(dict(enumerate(OBJECTS, start=1))),
    ],
    ids=["objects", "lists", "array", "under a key", "by frame"],
)
def test_json_with_boxes_nested_under_frames(name, text, tmp_path):
    table = read(tmp_path, text, name)
    assert (table.frames.tolist(), table.scores.tolist()) == ([1, 1, 3], [0.5, 0.75, 1])
    assert table.boxes[1].tolist() == [100, 20, 130, 80]


@pytest.mark.parametrize(
    "record",
    [
        {"frame": 1, "things": [{"outline": "M 1 2"}]},
        {"frame": 1, "cars": [{"bbox": BOX}], "people": [{"bbox": BOX}]},
        {"frame": 1, "boxes": [BOX, BOX], "scores": [1]},
    ],
)
def test_json_that_is_not_understood_is_called_json(record, tmp_path):
    with pytest.raises(ct.InputError, match=r"a\.txt.*JSON"):
        read(tmp_path, f"{json.dumps(record)}\n" * 2, "a.txt")
