import json

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import cuetrack_jax as ct
from cuetrack_jax.cli.main import main
from cuetrack_jax.export import convert_tracks, write_dataset
from cuetrack_jax.io import masks
from cuetrack_jax.io.sequences import open_sequence
from cuetrack_jax.training.reid import data as reid_data
from cuetrack_jax.training.reid.recipe import ReIDRecipe
from cuetrack_jax.training.rgtrack.data import load_dataset
from cuetrack_jax.training.rgtrack.recipe import RGTrackRecipe
from cuetrack_jax.training.rgtrack.suiting import suited, unfit_share

SIZE, FRAMES = (96, 64), 12
# Three wide objects; the last reaches out of the picture. In frame 2 the first is filled in, and
# in frame 3 all are. The last frame has no rows.
BOXES = np.array([[8, 4, 56, 14], [30, 24, 78, 36], [60, 48, 108, 58]])
TRACKS = ct.Table(
    np.tile(BOXES, (11, 1)),
    frames=np.arange(1, 12).repeat(3),
    ids=[4, 7, 9] * 11,
    classes=[1, 0, 1] * 11,
    class_names=["no", "car"],
    extras={"filled": np.isin(np.arange(33), [3, 6, 7, 8]), "doubt": 0.0},
)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    for frame in range(1, FRAMES + 1):
        image = np.full((*SIZE[::-1], 3), 2 * frame, np.uint8)
        for left, top, right, bottom in BOXES:
            image[top:bottom, left:right] = 250
        Image.fromarray(image).save(folder / f"{frame}.png")
    return folder


@pytest.fixture
def export(video, tmp_path):
    def export(kind, *words, table=TRACKS):
        ct.write_table(tmp_path / "tracks.jsonl", table)
        words = [tmp_path / "tracks.jsonl", "--video", video, "--format", kind, *words]
        main(["convert", *map(str, words), "--out", str(tmp_path / kind)])
        return tmp_path / kind

    return export


def brightness(path, box):
    return np.asarray(Image.open(path).crop(tuple(box))).mean()


def first_labels(folder):
    lines = min(folder.glob("labels/train/*")).read_text().splitlines()
    return [np.array(line.split(), float) for line in lines]


def test_a_sequence_has_every_frame_and_trains_both_networks_on_any_class(export):
    folder = export("mot", "--no-filled", "--classes", "car", "no")
    sequence = open_sequence(folder)
    truth = sequence.ground_truth()
    assert (len(sequence.image_paths()), sequence.frame_size) == (FRAMES, SIZE)
    assert (len(truth), truth.scored.sum(), sequence.own_classes) == (33, 29, ["car", "no"])
    np.testing.assert_array_equal(truth.boxes[:3], BOXES)
    assert (truth.ids[:3].tolist(), truth.classes[:3].tolist()) == ([4, 7, 9], [1, 2, 1])

    dataset = load_dataset([folder], RGTrackRecipe().data, 1)
    frames = [int(sample.image.stem) for sample in dataset.training]
    assert (frames, dataset.training[0].classes.tolist()) == ([1, 2, *range(4, 11)], [0, 1, 0])
    layout = suited(RGTrackRecipe(), dataset, print).network
    assert layout.classes == ("car", "no")
    sizes = (BOXES[:, 2:] - BOXES[:, :2]) * 6
    assert unfit_share(sizes, RGTrackRecipe().network.anchor_sizes()) == 1
    assert unfit_share(sizes, layout.anchor_sizes()) == 0

    people = reid_data.load_dataset([folder], ReIDRecipe(data={"frames_per_second": 30}))
    assert list(map(len, people.people)) == [9, 10]


def test_yolo_paints_over_what_it_leaves_out_and_drops_pictures_without_labels(export):
    folder = export("yolo", "--no-filled")
    images = sorted(folder.glob("images/*/*"))
    assert [int(path.stem[-6:]) for path in images] == [1, 2, *range(4, 12)]
    assert [path.parent.name for path in images].count("val") == 1
    seen = [brightness(path, box) for path in images[:2] for box in BOXES[:2]]
    np.testing.assert_allclose(seen, [250, 250, 114, 250], atol=3)
    settings = dict(line.split(": ") for line in (folder / "data.yaml").read_text().splitlines())
    assert json.loads(settings["names"]) == ["car", "no"]
    wanted = [0, 78 / 96, 53 / 64, 36 / 96, 10 / 64]
    np.testing.assert_allclose(first_labels(folder)[2], wanted, atol=1e-5)


def test_masks_become_polygons_and_run_lengths(export):
    pixels = np.zeros(SIZE[::-1], np.uint8)
    pixels[4:30, 8:30] = pixels[6:12, 40:56] = 1
    pixels[10:20, 14:22] = 0
    cells = np.where(TRACKS.extras["filled"], None, masks.encode_mask(pixels))
    table = TRACKS.with_extras(mask=cells)
    corners = first_labels(export("yolo", table=table))[0][1:].reshape(-1, 2) * SIZE
    drawn = cv2.fillPoly(np.zeros_like(pixels), [corners.astype(np.int32)], 1)
    assert (drawn >= pixels).all() and (drawn > pixels).sum() <= 12  # the line between the parts

    folder = export("coco", "--every", 3, table=table)
    coco = COCO(folder / "annotations.json")
    assert [one["frame_id"] for one in coco.imgs.values()] == [1, 4, 7, 10]
    assert brightness(folder / "images" / coco.imgs[7]["file_name"], (0, 40, 20, 64)) == 14
    assert [one["track_id"] for one in coco.imgToAnns[4]] == [4, 7, 9]
    assert (coco.annToMask(coco.anns[1]) == pixels).all()


def test_key_points_out_of_sight_are_not_labelled(export):
    points = np.tile([[48, 8, 0.9], [20, 8, 0.1], [100, 8, 0.9]], (33, 1, 1))
    folder = export("yolo", table=TRACKS.with_extras(keypoints=points))
    assert first_labels(folder)[0][5:].tolist() == [0.5, 0.125, 2, *[0] * 6]
    assert "kpt_shape: [3, 3]" in (folder / "data.yaml").read_text()


def test_crops_train_the_appearance_network(export):
    folder = export("crops", "--frames", 4, 9)
    assert Image.open(folder / "0007" / "000006.jpg").size == (48, 12)
    dataset = reid_data.load_dataset([folder], ReIDRecipe())
    assert (list(map(len, dataset.people)), len(dataset.queries)) == ([6, 6], 4)


def test_tracks_of_a_smaller_copy_are_scaled_but_their_masks_are_refused(export, video, tmp_path):
    half = TRACKS.replace(boxes=TRACKS.boxes / 2)
    crop = Image.open(export("crops", "--frame-size", "48x32", table=half) / "0007/000006.jpg")
    assert crop.size == (48, 12) and np.mean(crop) > 240
    masked = half.with_extras(mask=masks.encode_mask(np.ones((32, 48), bool)))
    with pytest.raises(
        SystemExit, match="made on pictures of 48 x 32, and the --video has 96 x 64"
    ):
        export("coco", table=masked)
    with pytest.raises(ct.InputError, match="made on pictures of 48 x 32"):
        convert_tracks(tmp_path / "tracks.jsonl", tmp_path / "tracks.json", video)


def test_a_folder_in_use_is_refused_and_a_failure_leaves_nothing(export, video, tmp_path):
    (tmp_path / "yolo").mkdir()
    export("yolo")
    with pytest.raises(SystemExit, match="not an empty folder"):
        export("yolo")
    with pytest.raises(SystemExit, match="outside the picture of 96 x 64; give the --frame-size"):
        export("coco", table=TRACKS.replace(boxes=TRACKS.boxes * 3))
    with pytest.raises(SystemExit, match="ends with frame 12, but the tracks reach 13"):
        export("coco", table=TRACKS.replace(frames=TRACKS.frames + 2))
    with pytest.raises(ZeroDivisionError):
        write_dataset(
            tmp_path / "tracks.jsonl", video, tmp_path / "a", "mot", advance=lambda _: 1 / 0
        )
    assert {path.name for path in tmp_path.iterdir()} == {"yolo", "tracks.jsonl"}
