"""Editing tracks in the page, and saving them."""

import json

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.cli.main import main
from cuetrack_jax.evaluation.protocol import Case
from cuetrack_jax.evaluation.scoring import COMBINED, score
from cuetrack_jax.io.sidecars import write_class_names
from cuetrack_jax.synthetic.scene import generate_scene


def open_report(open_page, path):
    main(["report", str(path), "--fps", "10", "--out", str(path.parent / "out")])
    return open_page(path.parent / "out")


def test_a_swap_and_a_break_are_found_mended_and_score_as_before(open_page, tmp_path):
    truth = generate_scene(0, frames=60).ground_truth()
    tracks = truth[truth.scored].replace(visibility=np.nan)
    one, two, three = np.unique(tracks.ids)[np.unique(tracks.ids, return_counts=True)[1] == 60][:3]
    ids, late = tracks.ids.copy(), tracks.frames > 20
    ids[late & (tracks.ids == one)], ids[late & (tracks.ids == two)] = two, one
    ids[(tracks.frames > 40) & (tracks.ids == three)] = 99
    ct.write_table(untouched := tmp_path / "untouched.txt", tracks)
    ct.write_table(spoilt := tmp_path / "spoilt.txt", tracks.replace(ids=ids))
    page = open_report(open_page, spoilt)
    assert sorted(page.texts("#list b")[:2]) == ["Break?", "Swap?"]
    page.wait("document.querySelectorAll('.crops canvas[data-frame]').length >= 4")
    page.click(".entry:nth-child(1) .cure")
    page.reload().click(".entry:nth-child(2) .cure")
    assert page.texts("#list mark") == ["mended"] * 2
    page.click("#mend-save")
    mended = page.downloaded("spoilt-mended.txt")
    before, between, after = (
        score({"": Case(truth, ct.read_table(path, tracks=True))}, "classes")[COMBINED]
        for path in (untouched, spoilt, mended)
    )
    assert after == before and between["IDSW"] == before["IDSW"] + 3
    assert mended.read_bytes() == untouched.read_bytes()


def rows_of(row, changes=None):
    """Tracks 1 to 4 in frames 1 to 4. `changes` has an ID and a class, or None, for a row."""
    places = [(frame, track) for frame in range(1, 5) for track in range(1, 5)]
    cells = [(changes or {}).get(place, (place[1], "car")) for place in places]
    pairs = zip(places, cells, strict=True)
    return "".join(row(frame, 50 * track, *own) for (frame, track), own in pairs if own)


def test_each_edit_changes_its_own_cells_and_nothing_else(open_page, tmp_path):
    def text(changes=None):
        def row(frame, left, track, name):
            return (
                f'"a;""b""\r\nsecret";{frame};{track};{left},123456789012;5;20,0;30;{name};007\r\n'
            )

        return "\ufeffnote;frame;track_id;left;top;width;height;class;code\r\n" + rows_of(
            row, changes
        )

    (path := tmp_path / "own.csv").write_bytes(text().encode())
    page = open_report(open_page, path)
    assert not any(b"secret" in one.read_bytes() for one in (tmp_path / "out").rglob("*.*"))
    page.seek(3)
    for track, other, kind in (
        (1, "", "split"),
        (2, 3, "swap"),
        (4, "", "delete"),
        (5, "", "delete"),
        (2, "", "undo"),
    ):
        page.choose("#mend-track", track)
        page.choose("#mend-other", other)
        page.click(f"#mend-{kind}")
    page.choose("#mend-track", 5)
    page.find("#mend-name").send_keys("=big; red\n")
    page.wait("views.boxes[0].tracks.map(({id}) => id).join() === '5,3,2'")
    (tmp_path / "other.csv").write_text(text())
    with (tmp_path / "other.csv").open("a") as file:
        file.write("\n")
    page.find("#mend-file").send_keys(str(tmp_path / "other.csv"))
    page.wait("byId('mend-status').textContent.startsWith('Not saved')")
    page.find("#mend-file").send_keys(str(path))
    changes = dict.fromkeys((frame, 4) for frame in range(1, 5))
    for frame in (3, 4):
        changes |= {
            (frame, 1): (5, '"\'=big; red"'),
            (frame, 2): (3, "car"),
            (frame, 3): (2, "car"),
        }
    mended = page.downloaded("own-mended.csv")
    assert mended.read_bytes() == text(changes).encode()
    assert ct.read_table(mended, tracks=True).class_names == ("=big; red", "car")


def json_row(frame, left, track, name):
    numbers = {"x1": left + 1 / 3, "y1": 5, "x2": left + 20, "y2": 30}
    return json.dumps({"class": name, "frame": frame, "id": track, **numbers}) + "\n"


def kitti_row(frame, left, track, name):
    return f"{frame - 1} {track} {name} 0 0 -1.5 {left}.000 5 {left + 20} 30 1 2 3 4 5 6 7\n"


@pytest.mark.parametrize(("name", "row"), [("own.jsonl", json_row), ("own.txt", kitti_row)])
def test_a_join_keeps_one_box_a_frame_in_other_formats(open_page, tmp_path, name, row):
    absent = dict.fromkeys([(4, 1), (1, 2), (2, 2)])
    (path := tmp_path / name).write_text(rows_of(row, absent))
    page = open_report(open_page, path)
    page.choose("#mend-track", 2)
    page.choose("#mend-other", 1)
    page.click("#mend-join")
    page.find("#mend-name").send_keys("Van\n")
    if page.value("source.isHeld"):
        page.click("#mend-save")
    else:
        page.find("#mend-file").send_keys(str(path))
    changes = dict.fromkeys([(1, 1), (2, 1), (3, 1), (4, 2)], (1, "Van")) | {(3, 2): None}
    assert page.downloaded(name.replace(".", "-mended.")).read_text() == rows_of(
        row, absent | changes
    )


def test_parquet_is_saved_as_csv_with_every_digit(open_page, tmp_path):
    boxes = np.random.default_rng(0).uniform(0, 9, (4, 4)) + np.array([0, 0, 20, 20])
    extras = {"doubt": [0, 0, 0.95, 0], "filled": [False, True, False, False]}
    ct.write_table(
        path := tmp_path / "own.parquet", ct.Table(boxes, frames=range(1, 5), ids=7, extras=extras)
    )
    page = open_report(open_page, path)
    page.click(".cure")
    page.click("#mend-save")
    mended = ct.read_table(page.downloaded("own-mended.csv"), tracks=True)
    assert mended.ids.tolist() == [7, 7, 8, 8] and mended.boxes == pytest.approx(boxes, rel=1e-14)
    assert {name: own.tolist() for name, own in mended.extras.items()} == extras


def edited(ids, frames, edit, new_id):
    """The same edit on plain rows. A deleted row's ID is -1."""
    own, others, late = (
        ids == edit["track"],
        ids == edit.get("other"),
        frames >= edit.get("frame", 0),
    )
    if edit["kind"] == "join":
        return np.where(others, np.where(np.isin(frames, frames[own]), -1, edit["track"]), ids)
    goal = {"split": new_id, "delete": -1, "swap": edit.get("other")}[edit["kind"]]
    return np.select([own & late, others & late], [goal, edit["track"]], ids)


def test_random_edits_equal_those_on_plain_rows(open_page, tmp_path):
    rng = np.random.default_rng(0)
    frames, ids = np.nonzero(rng.random((40, 30)) < 0.4)
    frames = 1 + frames + frames // 2  # some frames were never seen
    tracks = ct.Table(np.add([9, 9, 20, 20], np.arange(len(ids))[:, None]), frames=frames, ids=ids)
    ct.write_table(path := tmp_path / "own.txt", tracks)
    page = open_report(open_page, path)
    kinds = rng.choice(["split", "swap", "join", "delete"], 40, p=[0.35, 0.35, 0.25, 0.05])
    wishes = [[kind, *rng.integers(0, 45, 2).tolist(), int(rng.integers(1, 60))] for kind in kinds]
    page.value(
        f"{json.dumps(wishes)}.forEach((wish) => editOf(...wish) && edits.add(editOf(...wish)))"
    )
    page.click("#mend-save")
    new_id, made = 30, page.value("edits.list")
    for edit in made:
        ids, new_id = edited(ids, frames, edit, new_id), new_id + (edit["kind"] == "split")
    mended = ct.read_table(page.downloaded("own-mended.txt"), tracks=True)
    assert len(made) > 15 and mended.ids.tolist() == ids[ids >= 0].tolist()
    assert mended.boxes.tolist() == tracks.boxes[ids >= 0].tolist()


def test_the_page_tells_of_mixed_classes_and_of_names_in_a_file_beside(open_page, tmp_path):
    tracks = ct.Table([[0, 0, 9, 9]] * 2, frames=[1, 2], ids=[1, 2], classes=[0, 1])
    ct.write_table(path := tmp_path / "own.txt", tracks)
    write_class_names(path, ["car", "van"])
    page = open_report(open_page, path)
    page.choose("#mend-track", 1)
    page.choose("#mend-other", 2)
    page.click("#mend-join")
    assert "its rows stay car and van" in page.texts("#mend-status")[0]
    page.click("#mend-save")
    page.wait("byId('mend-status').textContent.includes('own.txt.classes.json')")
