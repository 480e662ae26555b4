import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

import cuetrack_jax as ct
from cuetrack_jax.cli.main import main
from cuetrack_jax.io import masks
from cuetrack_jax.io.observed import Observed, Span, read_observed, write_observed
from cuetrack_jax.io.oriented import outlines

SIZE = 64, 48
STORED = Path(__file__).parent / "stored"


def example():
    """Tracks with gaps, a change of class, masks and key points; the fourth row has neither."""
    rng = np.random.default_rng(0)
    corners = rng.integers(4, 120, (8, 2)) / 4
    pixels = rng.random((8, *SIZE[::-1])) > 0.5
    pixels[:, :30] = pixels[:, 34:] = pixels[:, :, 12:] = False
    cells = masks.mask_column(map(masks.encode_mask, pixels))
    points = rng.integers(0, 64, (8, 2, 3)) / [1, 1, 64]
    cells[3], points[3] = None, np.nan
    return ct.Table(
        np.c_[corners, corners + 10.5],
        frames=[2, 2, 3, 3, 4, 6, 7, 9],
        ids=[0, 41, 0, 41, 41, 0, 0, 41],
        scores=[0.5, 0.25] * 4,
        classes=[2, 1, 2, 1, 2, 2, 2, 1],
        class_names=["0", "<a&b>", "Zoë"],
        extras={"mask": cells, "keypoints": points, "plate": "007", "doubt": np.arange(8) / 8},
    ).with_extras(filled=np.arange(8) == 3)


def convert(*words):
    main(["convert", *map(str, words)])


def assert_same(found, table):
    found, table = (one[np.lexsort((one.ids, one.frames))] for one in (found, table))
    for column in ("frames", "ids", "scores", "boxes", "scored"):
        np.testing.assert_allclose(getattr(found, column), getattr(table, column), atol=1e-4)
    assert list(map(found.class_name, found.classes)) == list(map(table.class_name, table.classes))
    assert found.extras.keys() == table.extras.keys()
    for name, column in table.extras.items():
        if name == "mask":
            assert [one or None for one in found.extras[name]] == column.tolist()
        else:
            np.testing.assert_array_equal(found.extras[name], column)


@pytest.mark.parametrize("suffix", [".xml", ".json", ".parquet", ".csv", ".jsonl"])
def test_tracks_survive_a_round_trip(tmp_path, suffix):
    ct.write_table(tmp_path / "a.csv", example())
    convert(tmp_path / "a.csv", "--out", tmp_path / f"b{suffix}")
    convert(tmp_path / f"b{suffix}", "--out", tmp_path / "c.csv")
    assert_same(ct.read_table(tmp_path / "c.csv", tracks=True), example())


@pytest.mark.parametrize("name", ["tracks.xml", "tracks.json"])
def test_stored_files_still_open(name):
    assert_same(ct.read_table(STORED / name, tracks=True), example())


@pytest.mark.parametrize("suffix", [".xml", ".json"])
@pytest.mark.parametrize("classes", [-1, [7, 0, 7]])
@pytest.mark.parametrize("frames", [[1, 2, 5], [4, 7, 13]])
def test_mot_text_comes_back_to_the_letter(tmp_path, suffix, classes, frames):
    table = ct.Table([[1, 2, 30, 40.5]] * 3, frames=frames, ids=9, classes=classes)
    table = table.replace(scored=[True, False, True], scores=[0.5, 0, 1])
    ct.write_table(tmp_path / "a.txt", table)
    convert(tmp_path / "a.txt", "--out", tmp_path / f"b{suffix}")
    convert(tmp_path / f"b{suffix}", "--out", tmp_path / "c.txt")
    assert (tmp_path / "c.txt").read_text() == (tmp_path / "a.txt").read_text()


@pytest.mark.parametrize("suffix", [".xml", ".json", ".txt"])
def test_oriented_boxes_keep_their_angles(tmp_path, suffix):
    table = ct.Table([[20, 20, 10, 4, -0.5], [22, 20, 10, 4, 1.25]], frames=[1, 2], ids=3)
    ct.write_table(tmp_path / "a.csv", table)
    convert(tmp_path / "a.csv", "--out", tmp_path / f"b{suffix}")
    assert_same(ct.read_table(tmp_path / f"b{suffix}", tracks=True), table)


@pytest.mark.parametrize("suffix", [".xml", ".json", ".txt", ".parquet"])
def test_a_file_without_tracks_converts(tmp_path, suffix):
    (tmp_path / "a.txt").touch()
    convert(tmp_path / "a.txt", "--out", tmp_path / f"b{suffix}")
    assert not len(ct.read_table(tmp_path / f"b{suffix}", tracks=True))


def test_names_and_the_clock_go_along_and_rows_can_be_chosen(tmp_path):
    ct.write_table(tmp_path / "a.csv", example())
    observed = Observed("gate", None, SIZE, (Span(None, 0, 1, 1, 9),))
    write_observed(tmp_path / "a.csv", observed)
    convert(tmp_path / "a.csv", "--out", tmp_path / "b.txt", "--no-filled", "--max-doubt", 0.7)
    wanted = example()[[0, 1, 2, 4, 5]].replace(extras=None)
    assert_same(ct.read_table(tmp_path / "b.txt", tracks=True), wanted)
    assert read_observed(tmp_path / "b.txt") == observed
    convert(tmp_path / "a.csv", "--out", tmp_path / "b.txt", "--classes", "Zoë", "--frames", 3, 6)
    assert ct.read_table(tmp_path / "b.txt", tracks=True).frames.tolist() == [1, 2, 4]
    assert read_observed(tmp_path / "b.txt") is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--out", "a.txt"], "is also an input"),
        (["--out", "folder"], "give --format and --video"),
        (["--out", "folder", "--format", "yolo"], "give --video"),
        (["--out", "b.csv", "--no-filled"], "has no column filled"),
        (["--out", "b.csv", "--classes", "cat"], "the class 'cat' is unknown"),
    ],
)
def test_what_cannot_be_done_is_refused(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_text("1,1,5,5,10,20,1,3\n")
    with pytest.raises(SystemExit, match=message):
        convert("a.txt", *words)
    assert [path.name for path in tmp_path.iterdir()] == ["a.txt"]


def test_masks_are_encoded_as_pycocotools_does():
    rng = np.random.default_rng(0)
    for density in [0, 1, *rng.random(40)]:
        patch = masks.Patch(rng.random(rng.integers(1, 9, 2)) < density, *rng.integers(-3, 6, 2))
        whole = np.zeros((30, 30), np.uint8)
        rows, columns = np.nonzero(patch.pixels)
        whole[rows + patch.top + 10, columns + patch.left + 10] = 1
        wanted = coco_mask.encode(np.asfortranarray(whole[10:15, 10:17]))
        assert json.loads(masks.from_patch(patch, (7, 5)))["counts"] == wanted["counts"].decode()


def test_pycocotools_reads_our_coco_and_we_read_its_polygons(tmp_path):
    ct.write_table(tmp_path / "a.json", example())
    coco = COCO(tmp_path / "a.json")
    assert (coco.anns[2]["track_id"], coco.cats[coco.anns[2]["category_id"]]["name"]) == (
        41,
        "<a&b>",
    )
    assert (coco.annToMask(coco.anns[1]) == masks.decode_mask(example().extras["mask"][0])).all()
    coco.anns[1]["segmentation"] = [[2, 3, 30, 5, 12, 40], [40, 40, 50, 40, 50, 45]]
    (tmp_path / "b.json").write_text(json.dumps(coco.dataset | {"info": {}}))
    found = ct.read_table(tmp_path / "b.json", tracks=True).extras["mask"][0]
    assert (masks.decode_mask(found) == coco.annToMask(coco.anns[1])).all()


def box(frame, left, **more):
    fields = {"frame": frame, "xtl": left, "ytl": 0, "xbr": left + 10, "ybr": 20} | more
    return "<box " + " ".join(f'{name}="{value}"' for name, value in fields.items()) + "/>"


def cvat(body, task="<size>10</size><stop_frame>10</stop_frame>"):
    labels = "<labels><label><name>dog</name></label><label><name>cat</name></label></labels>"
    return f"<annotations><meta><task>{task}{labels}</task></meta>{body}</annotations>"


def read_cvat(tmp_path, text):
    (tmp_path / "a.xml").write_text(text)
    return ct.read_table(tmp_path / "a.xml", tracks=True)


def test_cvat_interpolates_up_to_an_outside_shape_and_holds_the_last(tmp_path):
    shapes = box(0, 0) + box(2, 10) + box(4, 30, outside=1) + box(7, 50, occluded=1)
    found = read_cvat(tmp_path, cvat(f'<track id="5" label="cat">{shapes}</track>'))
    assert found.frames.tolist() == [1, 2, 3, 4, 8, 9, 10]
    assert found.boxes[:, 0].tolist() == [0, 5, 10, 20, 50, 50, 50]
    assert found.extras["occluded"].tolist() == [False] * 4 + [True] * 3
    assert (set(found.ids), set(found.classes), found.class_names) == ({5}, {1}, ("dog", "cat"))
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.write(tmp_path / "a.xml", "annotations.xml")
    assert_same(ct.read_table(tmp_path / "export.zip", tracks=True), found)


def test_cvat_turns_the_shorter_way_and_keeps_to_the_task_s_step(tmp_path):
    shapes = box(10, 0, rotation=350) + box(20, 0, rotation=30)
    task = "<start_frame>10</start_frame><stop_frame>27</stop_frame>"
    task += "<frame_filter>step=5</frame_filter>"
    found = read_cvat(tmp_path, cvat(f'<track id="0" label="dog">{shapes}</track>', task))
    assert found.frames.tolist() == [11, 16, 21, 26]
    np.testing.assert_allclose(np.degrees(found.boxes[:, 4]), [-10, 10, 30, 30])


def test_cvat_for_images_gives_masks_polygons_and_skeletons(tmp_path):
    def shape(tag, fields, track, inner=""):
        return f'<{tag} label="dog" {fields}>{inner}<attribute name="track_id">{track}</attribute></{tag}>'  # noqa: E501

    joints = '<points points="1,2"/><points points="5,8"/><points points="0,0" outside="1"/>'
    shapes = shape("mask", 'rle="1, 3, 2" left="4" top="1" width="3" height="2"', 1)
    shapes += shape("polygon", 'points="0,0;4,0;4,2;0,2"', 2) + shape("skeleton", "", 3, joints)
    found = read_cvat(tmp_path, cvat(f'<image id="3" width="8" height="9">{shapes}</image>'))
    assert found.boxes.tolist() == [[4, 1, 7, 3], [0, 0, 4, 2], [1, 2, 5, 8]]
    first, second, third = map(masks.decode_mask, found.extras["mask"])
    assert np.argwhere(first).tolist() == [[1, 5], [1, 6], [2, 4]]
    assert (second.shape, second.sum(), third) == ((9, 8), 8, None)
    assert found.extras["keypoints"][2].tolist() == [[1, 2, 1], [5, 8, 1], [0, 0, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<annotations><track>", "not valid XML"),
        ("<annotation/>", "not CVAT's"),
        (cvat('<track id="1" label="a"><box frame="0"/></track>'), "lacks its 'xtl'"),
        (cvat(f'<track id="1" label="a">{box(10**9, 0)}</track>'), "past the limit"),
        (
            cvat(f'<track id="1" label="a">{box(1, 0) * 2}</track>'),
            "frame 1: this ID appears twice",
        ),
        (cvat('<track task_id="1"/><track task_id="2"/>'), "holds 2 videos"),
    ],
)
def test_faulty_cvat_files_are_named(tmp_path, text, message):
    with pytest.raises(ct.InputError, match=rf"a\.xml.*{message}"):
        read_cvat(tmp_path, text)


def save_txt(folder, shapes, ending):
    """A frame for each row, as Ultralytics writes it."""
    for frame, numbers in enumerate(shapes, start=1):
        row = [2, *np.ravel(numbers), *ending]
        (folder / f"clip_{frame}.txt").write_text(" ".join(f"{one:g}" for one in row) + "\n")
    found = ct.read_table(folder, tracks=5 in ending, frame_size=SIZE)
    assert set(found.scores) == {0.75 if 0.75 in ending else 1}
    assert set(found.ids) == {5 if 5 in ending else -1}
    return found


ENDINGS = pytest.mark.parametrize("ending", [(), (0.75,), (5,), (0.75, 5)])


@ENDINGS
@pytest.mark.parametrize("counts", [(12, 12, 12), (9, 14, 3)])
def test_save_txt_with_polygons(tmp_path, ending, counts):
    turns = [np.linspace(0, 2 * np.pi, count, endpoint=False) for count in counts]
    rings = [np.c_[30 + 12 * np.cos(one), 24 + 10 * np.sin(one)] for one in turns]
    found = save_txt(tmp_path, [ring / SIZE for ring in rings], ending)
    hulls = [np.r_[ring.min(axis=0), ring.max(axis=0)] for ring in rings]
    np.testing.assert_allclose(found.boxes, hulls, atol=1e-3)
    assert masks.decode_mask(found.extras["mask"][1]).sum() == pytest.approx(np.pi * 120, rel=0.07)


@ENDINGS
@pytest.mark.parametrize("each", [2, 3])
def test_save_txt_with_key_points(tmp_path, ending, each):
    points = np.random.default_rng(0).uniform([0.6, 0.3, 0.2], [0.8, 0.7, 1], (3, 17, 3))
    rows = [np.r_[0.7, 0.5, 0.2, 0.4, one[:, :each].ravel()] for one in points]
    found = save_txt(tmp_path, rows, ending)
    np.testing.assert_allclose(found.boxes[0], [38.4, 14.4, 51.2, 33.6])
    wanted = points[..., :each] * np.r_[SIZE, 1][:each]
    np.testing.assert_allclose(found.extras["keypoints"][..., :each], wanted, atol=1e-3)


@ENDINGS
def test_save_txt_with_oriented_boxes(tmp_path, ending):
    boxes = np.array([[30, 20, 24, 6, 0.7], [3, 20, 24, 6, -1.2]])
    found = save_txt(tmp_path, outlines(boxes) / SIZE, ending)
    np.testing.assert_allclose(found.boxes, boxes, atol=1e-3)
    with pytest.raises(ct.InputError, match="need the `frame_size`"):
        ct.read_table(tmp_path)
