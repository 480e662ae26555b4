"""Which frames the detector sees with `stride="auto"`."""

import weakref

import numpy as np
import pytest

from cuetrack_jax.io.pictures import Picture, PictureReader, RgbPixels
from cuetrack_jax.pipeline import Pipeline, Source, pipeline, stride, tiles
from cuetrack_jax.pipeline.stillness import Stillness
from tests.pipeline.media import find_squares, squares, texture

STREET = texture(0, (640, 360), 8) // 2


def source_of(draw, length, fps=30, **kind):
    def read():
        return (Picture(index + 1, index / fps, draw(index)) for index in range(length))

    reader = PictureReader("scene", fps, None if kind else length, read, **kind)
    return Source("scene", fps, reader, estimates_motion=True)


def scene(boxes_at, length, **options):
    return source_of(lambda index: squares(boxes_at(index), STREET), length, **options)


def track(source, detector=find_squares, refine=True):
    """The frames, and how many were detected."""
    run = Pipeline(detector=detector, stride="auto", refine=refine).run(source)
    return list(run), run.summaries[0].detected


def square(x, y, side=40):
    return [int(x), int(y), int(x) + side, int(y) + side]


def walker(index):
    return [square(20 + 3 * index, 30)]


def noisy(image, index, deviation):
    noise = np.random.default_rng(index).normal(0, deviation, image.shape[:2])
    return (image + noise[..., None]).clip(0, 255).astype(np.uint8)


def test_a_steady_walker_needs_few_frames_and_has_a_box_in_all():
    frames, detected = track(scene(walker, 150))
    assert detected == sum(frame.detections is not None for frame in frames) < 55
    for index, frame in enumerate(frames):
        assert frame.ids.tolist() == [1]
        np.testing.assert_allclose(frame.boxes, walker(index), atol=1.5)
    np.testing.assert_array_equal(frames[100].image, squares(walker(100), STREET))
    np.testing.assert_array_equal(frames[50].image, squares(walker(50), STREET))


def test_things_that_keep_turning_get_every_frame():
    def dancer(index):
        return [square(300 + 60 * np.cos(index / 5), 150 + 60 * np.sin(index / 5))]

    frames, _ = track(scene(dancer, 90))
    assert all(frame.detections is not None for frame in frames[30:])


def test_a_rough_detector_gets_every_frame():
    rng = np.random.default_rng(0)

    def rough(image):
        boxes, scores = find_squares(image)
        return boxes + rng.normal(0, 3, boxes.shape), scores

    crowd = scene(lambda index: [square(20 + 3 * index, y) for y in range(10, 320, 60)], 60)
    assert track(crowd, rough)[1] == 60


@pytest.mark.parametrize("fps", [30, 120])
@pytest.mark.parametrize("first", [80, 82])
def test_what_crosses_a_crowd_in_four_frames_is_tracked_in_each(first, fps):
    def boxes(index):
        crowd = [square(x + index, y, 20) for x in range(0, 480, 40) for y in (10, 50, 90)]
        return crowd + [square(150 * (index - first), 200, 150)] * (0 <= index - first < 4)

    frames, detected = track(scene(boxes, 120, fps=fps))
    assert [len(frame.ids) for frame in frames[first - 1 : first + 5]] == [36, *[37] * 4, 36]
    assert detected < 90


@pytest.mark.parametrize("first", range(40, 44))
def test_a_track_begins_and_ends_in_the_right_frame(first):
    def boxes(index):
        return walker(index) + [square(3 * index, 200)] * (first <= index < first + 31)

    frames, _ = track(scene(boxes, 90))
    both = [index for index, frame in enumerate(frames) if len(frame.ids) == 2]
    assert both == list(range(first, first + 31))


def test_both_sides_of_a_cut_are_detected():
    other = texture(1, (640, 360), 8) // 2
    source = source_of(lambda at: squares(walker(at), STREET if at < 41 else other), 60)
    frames, _ = track(source)
    assert [frame.number for frame in frames if frame.cut] == [42]
    assert [frame.ids.tolist() for frame in frames] == [[1]] * 41 + [[2]] * 19


@pytest.mark.parametrize("kind", [{}, {"repeatable": False}])
def test_a_still_noisy_scene_is_hardly_detected_and_its_tracks_stay(kind):
    parked = squares(walker(0), STREET)
    source = source_of(lambda index: noisy(parked, index, 6), 100, **kind)
    frames, detected = track(source, refine="auto")
    assert detected == 2 and [frame.ids.tolist() for frame in frames] == [[1]] * 100


def test_a_camera_skips_no_frame_in_which_something_moves():
    assert track(scene(walker, 60, repeatable=False), refine="auto")[1] == 60


def stills(images):
    compare = Stillness()
    return [compare(Picture(1, 0, image)).still for image in images]


def test_small_faint_and_merely_coloured_things_are_not_still():
    large = np.full((2160, 3840, 3), 76, np.uint8)
    small = large[:360, :640]
    assert not any(stills(squares([[x, 900, x + 8, 920]], large) for x in (500, 501, 502)))
    red, faint = small.copy(), small.copy()
    red[100:140, 100:140], faint[100:200, 100:200] = (255, 0, 0), 76 + 14
    assert stills([small, small, red]) == [False, True, False]
    assert stills(noisy(one, n, 16) for n, one in enumerate([small, small, faint]))[1:] == [
        True,
        False,
    ]


def test_slow_motion_adds_up():
    plain = np.full((360, 640, 3), 76, np.uint8)
    assert stills(plain + level for level in range(0, 20, 4)) == [False, True, True, False, True]


@pytest.mark.parametrize("refine", [False, True])
def test_five_pictures_a_second_stored_at_thirty_are_tracked_as_at_five(refine):
    road = texture(0, (1280, 360), 8) // 2

    def draw(step):
        lefts = [(150 * (step - start), y) for start, y in ((0, 20), (3, 190), (7, 20), (10, 190))]
        return squares([[x, y, x + 200, y + 120] for x, y in lefts if 0 <= x < 1080], road)

    slow, _ = track(source_of(draw, 18, fps=5), refine=refine)
    stored, detected = track(source_of(lambda index: draw(index // 6), 6 * 18), refine=refine)
    assert detected == 18 and len({*np.concatenate([frame.ids for frame in slow])}) == 4
    for index, frame in enumerate(stored):
        assert frame.ids.tolist() == slow[index // 6].ids.tolist()
        np.testing.assert_allclose(frame.boxes, slow[index // 6].boxes, atol=1)


def test_only_detected_frames_have_their_colours_converted():
    converted = set()

    class Watched(RgbPixels):
        def __init__(self, index):
            super().__init__(squares(walker(index), STREET))
            self.index, self.shrunk = index, RgbPixels(super().image).shrunk

        @property
        def image(self):
            converted.add(self.index)
            return super().image

    _, detected = track(source_of(Watched, 60))
    assert len(converted) == detected < 35


@pytest.mark.parametrize("every", ["auto", 1, 3])
def test_an_accelerator_gets_batches_from_a_bounded_number_of_frames(monkeypatch, every):
    monkeypatch.setattr(pipeline, "_batch_size", lambda *_: 8)
    monkeypatch.setattr(stride, "_HELD_PIXELS", 40 * 640 * 360)
    alive, sizes, most_alive = weakref.WeakSet(), [], 0
    detect = tiles.detect

    def draw(index):
        alive.add(pixels := RgbPixels(squares(walker(index), STREET)))
        return pixels

    def count(detector, requests):
        nonlocal most_alive
        sizes.append(len(requests))
        most_alive = max(most_alive, len(alive))
        return detect(detector, requests)

    monkeypatch.setattr(tiles, "detect", count)
    frames = list(
        Pipeline(detector=find_squares, stride=every, refine=True).run(source_of(draw, 190))
    )
    assert np.median(sizes) == 8 and most_alive <= 40 + 32 + 8
    assert sum(sizes) < {"auto": 75, 1: 191, 3: 65}[every]
    for index, frame in enumerate(frames):
        np.testing.assert_allclose(frame.boxes, walker(index), atol=1.5)


def test_what_moves_too_faintly_to_show_is_followed_once_the_detector_has_noticed():
    def draw(index):
        image = np.full((180, 640, 3), 100, np.uint8)
        image[60:100, 20 + 2 * index : 60 + 2 * index] = 105
        return image

    def find_faint(image):
        y, x = np.nonzero(image[..., 0] > 102)
        return [[x.min(), y.min(), x.max() + 1, y.max() + 1]], [0.9]

    frames, _ = track(source_of(draw, 250), find_faint)
    for index in range(70, 250):
        np.testing.assert_allclose(frames[index].boxes, [square(20 + 2 * index, 60)], atol=2)
