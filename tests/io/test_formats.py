"""Each format is written here as its makers write it, and must read as the same table."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import supervision as sv

import cuetrack_jax as ct
from cuetrack_jax.io.mot_arrays import to_mot
from cuetrack_jax.io.reading import Hints
from cuetrack_jax.io.tables import read_detections
from cuetrack_jax.synthetic.scene import generate_scene

SCENE = generate_scene(0, frames=12, people=5)
SIZE = SCENE.width, SCENE.height
TRUTH = SCENE.ground_truth()
TABLE = TRUTH.replace(
    scores=np.linspace(0.3, 0.99, len(TRUTH)).round(3),
    classes=TRUTH.ids % 2 * 2,
    class_names=["person", "1", "car"],
    visibility=np.nan,
)
NAMES = [TABLE.class_names[label] for label in TABLE.classes]
X1, Y1, X2, Y2 = TABLE.boxes.T
WIDTHS, HEIGHTS = X2 - X1, Y2 - Y1
XYWH = np.c_[X1, Y1, WIDTHS, HEIGHTS]
SHEET = pd.DataFrame(
    {"frame": TABLE.frames, "track_id": TABLE.ids, "Confidence": TABLE.scores, "label": NAMES}
)
BOXES = {
    "corners": {"x1": X1, "y1": Y1, "x2": X2, "y2": Y2},
    "from zero": {"x0": X1, "y0": Y1, "x1": X2, "y1": Y2},
    "with the image's size": {
        "xmin": X1,
        "ymin": Y1,
        "xmax": X2,
        "ymax": Y2,
        "width": 9,
        "height": 9,
    },
    "sizes": {"BBox X (px)": X1, "BBox Y (px)": Y1, "bbox_w": WIDTHS, "bbox_h": HEIGHTS},
    "centres": {"cx": X1 + WIDTHS / 2, "cy": Y1 + HEIGHTS / 2, "w": WIDTHS, "h": HEIGHTS},
    "lists": {"bbox": XYWH.tolist()},
    "Ultralytics": {
        "box": [dict(zip(("x1", "y1", "x2", "y2"), b, strict=True)) for b in TABLE.boxes.tolist()]
    },
}


def assert_same(found, *, ids=True, names=True):
    found = found.in_frame_order()
    assert found.frames.tolist() == TABLE.frames.tolist()
    np.testing.assert_allclose(found.boxes, TABLE.boxes, atol=0.01)
    np.testing.assert_allclose(found.scores, TABLE.scores, atol=1e-6)
    assert found.ids.tolist() == (TABLE.ids.tolist() if ids else [-1] * len(TABLE))
    if names:
        assert [found.class_name(label) for label in found.classes] == NAMES
    else:
        assert found.classes.tolist() == TABLE.classes.tolist()


@pytest.mark.parametrize("boxes", BOXES)
def test_columns_go_by_name_in_any_order_and_container(boxes, tmp_path):
    sheet = SHEET.assign(**BOXES[boxes], note="#1, or so")
    sheet = sheet[np.random.default_rng(0).permutation(sheet.columns)]
    sheet.to_csv(tmp_path / "a.csv")
    sheet.to_csv(tmp_path / "a.txt", sep=";", decimal=",", index=False)
    sheet.set_index("frame").to_parquet(tmp_path / "a.parquet")
    sheet.to_json(tmp_path / "a.json", orient="records")
    sheet.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for source in (sheet, *tmp_path.iterdir()):
        assert_same(ct.read_table(source, tracks=True))


@pytest.mark.parametrize(
    ("score", "label"), [("det_score", "Object Class"), ("pred_conf", "cls_name")]
)
def test_scores_and_classes_under_longer_headings(score, label):
    sheet = SHEET.assign(**BOXES["corners"]).rename(columns={"Confidence": score, "label": label})
    assert_same(ct.read_table(sheet, tracks=True))


@pytest.mark.parametrize(("sink", "name"), [(sv.CSVSink, "a.csv"), (sv.JSONSink, "a.json")])
@pytest.mark.parametrize("tracked", [False, True])
def test_supervisions_sinks(sink, name, tracked, tmp_path):
    with sink(str(tmp_path / name)) as out:
        for frame, rows in enumerate(TABLE.by_frame(np.arange(1, 13)), start=1):
            data = {"class_name": np.array(TABLE.class_names)[rows.classes]}
            found = sv.Detections(rows.boxes, None, rows.scores, rows.classes, data=data)
            found.tracker_id = rows.ids if tracked else None
            out.append(found, {"frame_index": frame})
    table = ct.read_table(tmp_path / name, tracks=tracked)
    assert_same(table, ids=tracked)
    assert table.class_names == TABLE.class_names


def test_a_dataframe_is_tracked_by_its_headings_and_one_without_as_mot_rows():
    rows, sheet = to_mot(TABLE), SHEET.assign(**BOXES["corners"], class_id=TABLE.classes)
    expected, *others = ct.track_sequences(ct.cuetrack(), [rows, sheet, pd.DataFrame(rows)])
    for tracks in others:
        np.testing.assert_allclose(tracks, expected, atol=1e-3)
    np.testing.assert_allclose(ct.refine(expected, sheet), ct.refine(expected, rows), atol=1e-3)


def test_mot_rows_under_their_usual_headings_keep_class_and_embedding():
    table = TABLE.replace(embeddings=np.eye(len(TABLE), 16))
    headings = ["frame", "id", "bb_left", "bb_top", "bb_width", "bb_height", "conf", *"xyz"]
    sheet = pd.DataFrame(to_mot(table, embeddings=True), columns=[*headings, *range(16)])
    assert_same(ct.read_table(sheet, tracks=True), names=False)
    np.testing.assert_array_equal(ct.read_table(sheet).embeddings, table.embeddings)


def test_coco_results_and_annotations(tmp_path):
    columns = TABLE.frames.tolist(), TABLE.classes.tolist(), XYWH.tolist(), TABLE.scores.tolist()
    keys = "image_id", "category_id", "bbox", "score"
    results = [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]
    (tmp_path / "a.json").write_text(json.dumps(results))
    assert_same(ct.read_table(tmp_path / "a.json"), ids=False, names=False)
    whole = {
        "images": [{"id": 90 - n, "file_name": f"f_{n}_jpg.rf.{n % 5}a.jpg"} for n in range(1, 13)],
        "categories": [{"id": 0, "name": "person"}, {"id": 2, "name": "car"}],
        "annotations": [
            one
            | {
                "iscrowd": "0",
                "id": at,
                "image_id": 90 - one["image_id"],
                "attributes": {"track_id": track},
            }
            for at, (one, track) in enumerate(zip(results, TABLE.ids.tolist(), strict=True))
        ],
    }
    (tmp_path / "a.json").write_text(json.dumps(whole))
    assert_same(ct.read_table(tmp_path / "a.json", tracks=True))


@pytest.mark.parametrize("tracked", [False, True])
def test_ultralytics_label_folders(tracked, tmp_path, caplog):
    (tmp_path / "labels").mkdir()
    shares = np.c_[XYWH[:, :2] + XYWH[:, 2:] / 2, XYWH[:, 2:]] / np.tile(SIZE, 2)
    rows = np.c_[TABLE.classes, shares, TABLE.scores, TABLE.ids][:, : 6 + tracked]
    for frame in range(1, 13):
        np.savetxt(tmp_path / f"labels/cam_2_{frame}.txt", rows[TABLE.frames == frame], "%g")
    assert_same(ct.read_table(tmp_path, tracks=tracked, frame_size=SIZE), ids=tracked, names=False)
    assert ct.read_table(tmp_path).boxes.max() < 1.2 and "frame_size" in caplog.text
    (tmp_path / "labels/other_1.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    with pytest.raises(ct.InputError, match="holds 2 videos"):
        ct.read_table(tmp_path)
    assert len(read_detections(tmp_path, Hints(name="cam_2"))) == len(TABLE)


def test_label_files_follow_the_images_that_they_are_named_for(tmp_path):
    for stem in ("img_0100", "img_0300"):
        (tmp_path / f"{stem}.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    hints = Hints(images=("img_0000", "img_0100", "img_0200", "img_0300"))
    assert read_detections(tmp_path, hints).frames.tolist() == [2, 4]


def test_kitti_labels(tmp_path):
    rest = "1 1 1 0 0 9 0"
    (tmp_path / "0000.txt").write_text(
        f"0 -1 DontCare -1 -1 -10 1 2 3 4 {rest}\n0 0 Car 0 2 0 5 6 7 8 {rest} 0.5\n"
        f"3 1 Van 1 0 0 5 6 7 8 {rest}\n3 2 Bus 0 3 0 5 6 7 8 {rest}\n"
    )
    table = ct.read_table(tmp_path / "0000.txt", tracks=True)
    assert list(map(table.class_name, table.classes)) == ["DontCare", "Car", "Van", "Bus"]
    assert (table.frames.tolist(), table.scored.tolist()) == ([1, 1, 4, 4], [0, 1, 0, 0])
    assert (table.boxes[1].tolist(), table.scores[1]) == ([5, 6, 7, 8], 0.5)


@pytest.mark.parametrize("suffix", [".txt", ".npy", ".csv", ".jsonl", ".parquet"])
def test_saved_detections_keep_class_names_and_numbers(suffix, tmp_path):
    path, embeddings = tmp_path / f"a{suffix}", np.eye(len(TABLE), 3)
    ct.write_table(path, TABLE.replace(ids=-1, embeddings=embeddings))
    assert_same(ct.read_table(path), ids=False)
    assert_same(ct.read_table(path), ids=False, names=False)
    if suffix in (".npy", ".parquet"):
        np.testing.assert_array_equal(ct.read_table(path).embeddings, embeddings)
    for unnamed in (TABLE.replace(ids=-1, class_names=()), ct.Table()):
        ct.write_table(path, unnamed)
        assert (len(ct.read_table(path)), ct.read_table(path).class_names) == (len(unnamed), ())


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_our_tracks_read_back_with_their_times(suffix, tmp_path):
    ct.write_table(tmp_path / f"a{suffix}", TABLE.replace(times=TABLE.frames / 8))
    table = ct.read_table(tmp_path / f"a{suffix}", tracks=True)
    assert_same(table)
    assert table.times.tolist() == (TABLE.frames / 8).tolist()


@pytest.mark.parametrize("suffix", ["txt", "csv", "parquet"])
def test_detections_of_version_1_open(suffix):
    """These files are never written again: a later version needs a migration from them."""
    table = ct.read_table(Path(__file__).parent / f"stored/detections_v1.{suffix}")
    assert (table.class_names, table.classes.tolist()) == (("car", "=bus"), [1, 0])
    assert table.boxes.tolist() == [[1, 2, 30, 40], [5, 6, 70, 80]]


def test_the_first_releases_tracks_open():
    folder = Path(__file__).parents[1] / "released"
    expected = pd.read_csv(folder / "tracks.csv")
    for name in ("tracks.csv", "tracks.jsonl"):
        table = ct.read_table(folder / name, tracks=True)
        found = np.c_[
            table.frames, table.times, table.ids, table.classes, table.scores, table.boxes
        ]
        np.testing.assert_allclose(found, expected.drop(columns="version"))


def test_no_class_name_is_a_formula_and_each_reads_back(tmp_path):
    names = ["=1+1", "+a", "-2", "@SUM(A1)", "\t=1", "'=1", "'tis", "NA", 'a,"b"', "人", "#x"]
    table = TABLE[: len(names)].replace(classes=np.arange(len(names)), class_names=names)
    ct.write_table(tmp_path / "a.csv", table)
    cells = pd.read_csv(tmp_path / "a.csv", keep_default_na=False)["class"]
    assert not cells.str.match(r"\s*[=+\-@]").any()
    found = ct.read_table(tmp_path / "a.csv", tracks=True)
    assert list(map(found.class_name, found.classes)) == names


def test_cvat_is_told_where_each_track_leaves(tmp_path):
    frames, ids = [1, 2, 4, 5, 6, 2, 3], [1] * 5 + [2] * 2
    table = ct.Table(TABLE.boxes[:7], frames=frames, ids=ids, classes=0, class_names=["<a&b>"])
    ct.write_table(tmp_path / "a.xml", table)
    tracks = ElementTree.parse(tmp_path / "a.xml").findall("track")
    assert [track.get("label") for track in tracks] == ["<a&b>"] * 2
    shown = [
        " ".join(box.get("frame") + "x" * int(box.get("outside")) for box in t) for t in tracks
    ]
    assert shown == ["0 1 2x 3 4 5", "1 2 3x"]
    assert float(tracks[0][0].get("xbr")) == pytest.approx(X2[0])


def test_scores_in_percent_read_as_in_0_to_1(tmp_path):
    sheet = SHEET.assign(**BOXES["corners"])
    for scores in (100 * TABLE.scores, [f"{score:.1%}" for score in TABLE.scores]):
        sheet.assign(Confidence=scores).to_csv(tmp_path / "a.csv")
        assert_same(ct.read_table(tmp_path / "a.csv"), ids=False)


def test_corners_without_a_header_are_refused_until_named(tmp_path):
    rows, path = (
        np.c_[TABLE.frames, TABLE.ids, TABLE.boxes, TABLE.scores, TABLE.classes],
        tmp_path / "a.txt",
    )
    np.savetxt(path, rows)
    with pytest.raises(ct.InputError, match=r"a\.txt: .*x1, y1, x2, y2.*box_format"):
        ct.read_table(path)
    assert_same(ct.read_table(path, tracks=True, box_format="xyxy"), names=False)
    np.savetxt(path, rows, header="frame id x1 y1 x2 y2 score class")
    assert_same(ct.read_table(path, tracks=True), names=False)
    np.savetxt(path, np.delete(rows, 1, axis=1))
    with pytest.raises(ct.InputError, match="column 6 looks like a score"):
        ct.read_table(path)


def test_no_real_file_looks_like_corners_until_it_is(real_data):
    for path in real_data.glob("field/*/*/det/det.txt"):
        rows = np.loadtxt(path, delimiter=",", max_rows=3000)
        assert len(ct.read_table(rows)) == len(rows)
        rows[:, 4:6] += rows[:, 2:4]
        with pytest.raises(ct.InputError, match="box_format"):
            ct.read_table(rows)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "x1,y1,x2,y2,score\n1,1,5,5,1", "no heading names the frame"),
        ("a.csv", "frame,x1,y1,x2,y2\n1,1,1,5,5\n\n2,1,x,5,5", "line 4: 'x' under 'y1'"),
        ("a.csv", "frame,x1,y1,x2,y2\n1,1,,5,5", "line 2: the cell under 'y1' is empty"),
        ("a.csv", "frame,x1,y1,x2,y2\n1,1,5,1,5,5,5,5,5", "line 2: has more than"),
        ("a.csv", "frame;x1;y1;x2;y2\n1;1,697;1.5;5;5", "'1,697' under 'x1'.*thousands"),
        ("a.csv", "video,frame,x1,y1,x2,y2\na,1,1,1,5,5\nb,1,1,1,5,5", "holds 2 videos"),
        ("a.csv", "file,ms,x1,y1,x2,y2\na.mp4,40,1,1,5,5", "frame numbers is missing"),
        ("a.jsonl", '{"frame": 1, "bbox": [1, 2, 3, 4]}\n{"fra', "line 2: not valid JSON"),
        ("a.json", '[{"image_id": 1, "bbox": [1, 2]}]', "record 1: .* not a whole box"),
        ("a.json", '{"annotations": [{"image_id": 1}]}', "not COCO's layout, at 'bbox'"),
        ("a.json", '{"a": 1}', "neither"),
        ("a.parquet", "frame,x1", "not a Parquet file"),
    ],
)
def test_bad_files_are_named_with_the_cause(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(ct.InputError, match=f"{name}.*{message}"):
        ct.read_table(tmp_path / name)
