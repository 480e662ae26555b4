"""White squares on grey, and a detector that loses them when it shrinks the picture."""

import cv2
import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.detectors import Detector, FrameDetections, load_detector
from cuetrack_jax.detectors.selection import pairwise_iou
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.pictures import Picture
from cuetrack_jax.io.video import open_video
from cuetrack_jax.pipeline import Source, TrackedFrame
from cuetrack_jax.pipeline.drawing import TrackPainter
from cuetrack_jax.pipeline.tiles import Tiler, check_tiles, detect
from cuetrack_jax.pipeline.windows import grid, in_picture, join
from tests.pipeline.media import squares

GREY = np.full((720, 1280, 3), 90, np.uint8)
SMALL = np.array([[x, y, x + 12, y + 24] for x in range(50, 1250, 97) for y in (100, 350, 600)])


def find(image, side=256):
    """Blind to what is under 12 pixels long once the picture is `side` long."""
    _, _, stats, _ = cv2.connectedComponentsWithStats((image[..., 0] > 200).view(np.uint8))
    stats = stats[1:][stats[1:, 2:4].max(axis=1) * side / max(image.shape) >= 12]
    return np.c_[stats[:, :2], stats[:, :2] + stats[:, 2:4]].astype(float), np.full(len(stats), 0.9)


class Shrinking(Detector):
    class_names, input_size = ("square",), (256, 256)

    def __init__(self):
        self.batches = []

    def __call__(self, frames):
        self.batches.append(len(frames))
        return [FrameDetections(*one, np.zeros(len(one[1]), int)) for one in map(find, frames)]


def run(scenes, tiles="auto", detector=None, background=GREY):
    tiler, detector = Tiler(tiles, "a"), detector or Shrinking()
    pictures = (Picture(n, n / 30, squares(boxes, background)) for n, boxes in enumerate(scenes))
    return [detect(detector, [(tiler, one)])[0].boxes for one in pictures], tiler, detector


def assert_same_boxes(found, expected):
    assert sorted(np.asarray(found).tolist()) == sorted(np.asarray(expected).tolist())


def test_small_objects_are_found_from_the_first_frame_and_once_as_they_cross_seams():
    large = [[300, 150, 700, 330]]
    scenes = [np.vstack([SMALL + np.array([7 * n, 0] * 2) % 50, large]) for n in range(8)]
    for found, scene in zip(run(scenes)[0], scenes, strict=True):
        assert_same_boxes(found, scene)
    assert_same_boxes(run(scenes[:1], "off")[0][0], large)


def test_ordinary_footage_is_not_tiled_and_costs_little_more():
    scenes = [
        [[n, y, n + 90, y + 150] for y in (20, 200, 400)] + [SMALL[2]] for n in range(100, 300)
    ]
    _, tiler, detector = run(scenes)
    assert tiler.tiled == 0 and sum(detector.batches) < 1.15 * len(scenes)


def test_tiles_come_with_a_lone_small_walker_skip_empty_ground_and_go_again():
    walk = [[[700 + 3 * n, 500, 712 + 3 * n, 524]] for n in range(30)]
    found, tiler, detector = run([[]] * 10 + walk + [[]] * 40)
    for boxes, scene in zip(found[18:40], walk[8:], strict=True):
        assert_same_boxes(boxes, scene)
    assert tiler.tiled < 60 and detector.batches[-1] == 1
    assert np.median(detector.batches[20:40]) < max(detector.batches) / 4


def test_tiles_that_change_but_stay_empty_are_seldom_detected():
    tiler, detector = Tiler("auto", "a"), Shrinking()
    for n in range(45):
        flickering = GREY - np.uint8(40 * (n % 3))
        (found,) = detect(detector, [(tiler, Picture(n, n / 30, squares(SMALL[:3], flickering)))])
        assert_same_boxes(found.boxes, SMALL[:3])
    assert np.mean(detector.batches[-12:]) < max(detector.batches) / 2


def test_tiles_stay_fine_while_the_objects_happen_to_be_near():
    near = SMALL + np.array([0, 0, 20, 26])
    _, _, detector = run([SMALL] * 48 + [near] * 5 + [SMALL] * 2)
    assert detector.batches[-1] >= detector.batches[20] - 2 > 10


def test_a_lone_box_that_never_moves_brings_no_tiles():
    assert run([SMALL[:1]] * 30)[1].tiled == 0


def test_parts_of_large_objects_bring_no_tiles():
    class SeesParts(Shrinking):
        """From close up, it takes each dark patch on an object for another."""

        def __call__(self, frames):
            return super().__call__(
                [one if one.shape == GREY.shape else (one < 50) * np.uint8(255) for one in frames]
            )

    image = squares([[100, 50, 600, 680]], GREY)
    for left, top, right, bottom in SMALL[(SMALL[:, 0] > 100) & (SMALL[:, 2] < 600)]:
        image[top:bottom, left:right] = 0
    (found,) = detect(SeesParts(), [(tiler := Tiler("auto", "a"), Picture(1, 0, image))])
    assert tiler.tiled == 0 and len(found.boxes) == 1


def test_a_detector_of_one_scale_gets_tiles_only_until_it_finds_something_without():
    detector, large = Shrinking(), [[300, 150, 700, 330]]
    detector.has_one_scale = True
    found, _, _ = run([SMALL, np.vstack([SMALL, large]), SMALL], detector=detector)
    assert [len(found[0]), len(found[2])] == [len(SMALL), 0]


def test_objects_that_the_whole_picture_shows_faintly_bring_tiles():
    class Faint(Shrinking):
        def __call__(self, frames):
            faint = FrameDetections(
                SMALL * 1.0, np.full(len(SMALL), 0.3), np.zeros(len(SMALL), int)
            )
            results = zip(frames, super().__call__(frames), strict=True)
            return [faint if frame.shape == GREY.shape else one for frame, one in results]

    assert run([SMALL], detector=Faint())[1].tiled == 1


def test_the_tiles_of_several_sources_and_frames_make_one_batch():
    detector, tilers = Shrinking(), [Tiler(4, "a"), Tiler("off", "b")]
    picture = Picture(1, 0, squares(SMALL, GREY))
    first, second, third = detect(detector, [(tilers[n], picture) for n in (0, 1, 0)])
    assert detector.batches == [17 + 1 + 17] and len(second.boxes) == 0
    assert_same_boxes(first.boxes, SMALL)
    assert_same_boxes(third.boxes, SMALL)


def test_every_frame_of_the_batch_that_brings_tiles_gets_them():
    tiler, picture = Tiler("auto", "a"), Picture(1, 0, squares(SMALL, GREY))
    for found in detect(Shrinking(), [(tiler, picture)] * 3):
        assert_same_boxes(found.boxes, SMALL)


@pytest.mark.parametrize("seed", range(20))
def test_the_pieces_of_objects_of_any_size_are_joined(seed):
    rng, windows = np.random.default_rng(seed), grid((900, 900), (4, 3), 0.2)
    cells = np.array([[x, y] for x in (0, 450) for y in (0, 450)])
    sides = rng.uniform(10, 400, (4, 2))
    corners = cells + rng.uniform(0, 440 - sides)
    boxes, parts = np.c_[corners, corners + sides], []
    for window in windows:
        pieces = boxes.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))
        pieces = pieces[(pieces[:, 2:] > pieces[:, :2]).all(axis=1)]
        parts.append(FrameDetections(pieces, rng.random(len(pieces)), np.zeros(len(pieces), int)))
    assert_same_boxes(join(parts, windows, (900, 900)).boxes, boxes)


def test_an_oriented_box_in_two_tiles_is_one_and_keeps_its_embedding():
    windows = np.array([[0, 0, 120, 100], [80, 0, 200, 100]])
    parts = [
        FrameDetections(np.array([[x, 50, 20, 8, 0.5]]), np.array([score]), np.zeros(1), row)
        for x, score, row in ((100, 0.5, np.eye(2)[:1]), (20, 0.8, np.eye(2)[1:]))
    ]
    found = join(list(map(in_picture, parts, windows, [(200, 100)] * 2)), windows, (200, 100))
    assert found.boxes.tolist() == [[100, 50, 20, 8, 0.5]] and found.embeddings.tolist() == [[0, 1]]


def test_by_default_a_function_gets_tiles_only_of_large_pictures_in_which_it_finds_nothing():
    shapes, large = [], np.full((720, 2560, 3), 90, np.uint8)
    function = load_detector(lambda image: shapes.append(image.shape) or find(image, 416))
    run([SMALL] * 3, None, function)
    run([[[0, 0, 300, 300]], [], SMALL], None, function, large)
    assert shapes == [GREY.shape] * 3 + [large.shape] * 3
    assert_same_boxes(run([SMALL], None, function, large)[0][0], SMALL)
    assert_same_boxes(run([SMALL], "auto", function)[0][0], SMALL)


def test_a_function_with_a_mask_of_the_pictures_size_keeps_running(caplog):
    large = np.full((720, 2560, 3), 90, np.uint8)
    function = load_detector(lambda image: find(image * np.ones_like(large)))
    found, _, _ = run([[], [[0, 0, 300, 300]]], None, function, large)
    assert len(found[1]) == 1 and caplog.text.count("takes only whole pictures") == 1


@pytest.mark.parametrize("tiles", [0, 33, True, "on", 2.0])
def test_a_wrong_setting_is_refused(tiles):
    with pytest.raises(InputError, match="give auto, off or a number"):
        check_tiles(tiles)


@pytest.mark.parametrize("weights", ["yolox_nano.onnx", "yolo11n_int8.onnx"])
def test_real_detectors_find_people_20_pixels_tall(real_data, weights):
    folder = real_data / "MOT15/train/PETS09-S2L1"
    image = next(open_video(folder / "video.avi").read()).image
    truth = np.loadtxt(folder / "gt/gt.txt", delimiter=",")
    corner, size = np.hsplit(truth[truth[:, 0] == 1, 2:6] / 4, 2)
    places = np.array([[x, y] for x in range(0, 1920, 192) for y in (0, 144)])
    people = (np.c_[corner, corner + size] + np.tile(places, 2)[:, None]).reshape(-1, 4)
    small = cv2.resize(image, (192, 144), interpolation=cv2.INTER_AREA)
    detector = load_detector(real_data / "weights" / weights, classes=["person"])
    (found,) = detect(detector, [(Tiler(None, "a"), Picture(1, 0, np.tile(small, (2, 10, 1))))])
    overlaps = pairwise_iou(people, found.boxes[found.scores > 0.3])
    assert (overlaps.max(axis=1) > 0.4).mean() > 0.8 and overlaps.shape[1] < 1.2 * len(people)


def test_outlines_and_labels_scale_with_the_object():
    black = np.zeros((2160, 3840, 3), np.uint8)

    def drawn(box):
        tracks = ct.Table([box], ids=123, classes=0, class_names=("person", "car"))
        frame = TrackedFrame(Source("a", 30), 1, 0, black, tracks, None)
        return TrackPainter()(frame)[:1000, :1000].any(axis=2)

    small, large = drawn([500, 500, 508, 520]), drawn([500, 500, 700, 990])
    assert not small[502:518, 502:507].any() and small.sum() < 2 * 8 * 20
    assert large[700, 490:510].sum() >= 7 and large[:495].sum() > 5000
