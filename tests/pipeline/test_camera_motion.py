"""Camera motion, cuts and changes of size, between frames."""

import itertools

import cv2
import numpy as np
import pytest

from cuetrack_jax.io.pictures import Picture
from cuetrack_jax.io.video import open_video
from cuetrack_jax.pipeline import continuity
from cuetrack_jax.pipeline.continuity import Continuity
from cuetrack_jax.pipeline.views import fit_motion
from tests.pipeline.media import texture

STILL = np.eye(2, 3)
CORNERS = np.array([[0, 0, 1], [1280, 0, 1], [0, 720, 1], [1280, 720, 1]])
SMALL = (480, 270)


def moved(image, warp):
    return cv2.warpAffine(image, warp, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def shift(across, down=0):
    return np.array([[1.0, 0, across], [0, 1, down]])


def captioned(image):
    return cv2.putText(image.copy(), "12:00:00 CAMERA 1", (10, 20), 0, 0.5, (255, 255, 255))


def changes(images, estimates_motion=True):
    return list(map(Continuity(estimates_motion), (Picture(1, 0, image) for image in images)))


def cuts(images):
    return [index for index, change in enumerate(changes(images, False)) if change.cut]


def assert_within_a_pixel(found, expected):
    np.testing.assert_allclose(CORNERS @ found.T, CORNERS @ expected.T, atol=1)


@pytest.mark.parametrize("seed", range(5))
def test_a_shift_turn_and_zoom_are_found_behind_a_moving_object(seed):
    rng = np.random.default_rng(seed)
    warp = cv2.getRotationMatrix2D((640, 360), rng.uniform(-1, 1), rng.uniform(0.98, 1.02))
    warp[:, 2] += rng.uniform(-20, 20, 2)
    first, coat = texture(seed), texture(99)[:400, :300]
    second = moved(first, warp)
    first[200:600, 100:400], second[200:600, 130:430] = coat, coat
    start, step = changes([first, second])
    np.testing.assert_array_equal(start.warp, STILL)
    assert_within_a_pixel(step.warp, warp)


@pytest.mark.parametrize(("width", "height"), [(240, 270), (400, 230), (600, 270)])
def test_a_bus_that_crosses_the_view_moves_no_fixed_camera(width, height):
    street, bus = texture(0, SMALL, 8) // 2, texture(1, (width, height), 8)
    road = np.zeros((270, 480 + 2 * width, 3), np.uint8)
    images = []
    for left in range(0, 480 + width, 24):
        road[:, width:-width] = street
        road[-height:, left : left + width] = bus
        images.append(road[:, width:-width].copy())
    for warp, cut in changes([images[0], *images]):
        assert not cut and (warp == STILL).all()


@pytest.mark.parametrize("steps", [[0] * 4 + [5] * 8, np.arange(20) * 0.1, [0.15] * 20])
def test_a_camera_that_sets_off_is_followed_despite_its_caption(steps):
    street = texture(0, SMALL, 8)
    images = [captioned(moved(street, shift(x))) for x in np.cumsum([0, *steps])]
    found = sum(change.warp[0, 2] for change in changes(images))
    assert found == pytest.approx(sum(steps), abs=1)


@pytest.mark.parametrize("odd", [np.zeros((720, 1280, 3), np.uint8), texture()[:1, :1]])
def test_motion_is_measured_across_a_blank_frame(odd):
    _, onto, back = changes([texture(), odd, moved(texture(), shift(12, -7))])
    assert_within_a_pixel(back.warp @ np.vstack([onto.warp, [0, 0, 1]]), shift(12, -7))


@pytest.mark.parametrize("estimates_motion", [True, False])
def test_a_new_size_gives_the_warp_that_carries_the_scene_over(estimates_motion):
    scene = texture(grain=32)
    for image, expected in [
        (cv2.resize(scene, (640, 360)), STILL / 2),
        (cv2.resize(scene, (640, 480)), np.diag([1 / 2, 2 / 3, 1])[:2]),
        (scene[:, 160:-160], shift(-160)),
    ]:
        *_, (warp, cut) = changes([scene, scene, image], estimates_motion)
        assert not cut
        np.testing.assert_allclose(CORNERS @ warp.T, CORNERS @ expected.T, atol=3)


@pytest.mark.parametrize(
    "dress",
    [np.copy, captioned, lambda image: np.pad(image[40:-40], ((40, 40), (0, 0), (0, 0)))],
)
def test_a_cut_is_found_behind_captions_bars_and_black(dress):
    one, other = (dress(texture(seed, SMALL, 8)) for seed in (0, 1))
    assert cuts([one] * 3 + [other] * 3 + [0 * one] + [one] * 2) == [3, 7]


def test_a_cut_is_found_after_frames_that_were_only_partly_alike():
    images = [texture(seed, SMALL, 8).copy() for seed in range(5)]
    still = images[0].shape[1] * 2 // 5
    for image in images[1:4]:
        image[:, :still] = images[0][:, :still]
    assert cuts(images) == [4]


def test_light_blur_a_jolt_and_noise_are_no_cuts():
    scene = texture(0, SMALL, 8)
    for odd in (scene // 5, scene // 2 + 127, cv2.blur(scene, (9, 9)), moved(scene, shift(150))):
        assert cuts([scene] * 3 + [odd, scene]) == []
    assert cuts(texture(seed, SMALL, 8) for seed in range(8)) == []


def test_a_camera_that_has_proved_fixed_is_only_watched_until_it_moves_or_cuts(monkeypatch):
    fits = []
    monkeypatch.setattr(continuity, "fit_motion", lambda *flow: fits.append(1) or fit_motion(*flow))
    street, other = texture(0, SMALL, 8), texture(1, SMALL, 8)
    found = changes([street] * 20 + [moved(street, shift(3))] * 20 + [other])
    assert len(fits) < 10 and [change.cut for change in found] == [False] * 40 + [True]
    assert [round(change.warp[0, 2]) for change in found] == [0] * 20 + [3] + [0] * 20


def test_real_footage_has_cuts_only_where_it_is_joined(real_data):
    names = ["MOT15/train/TUD-Campus/video.mp4", "MOT15/train/TUD-Stadtmitte/video.mp4"]
    videos = [open_video(real_data / name) for name in (*names, "clips/car-detection.mp4")]
    shots = [[one.image for one in itertools.islice(video.read(), 0, 160, 4)] for video in videos]
    found = changes(itertools.chain(*shots))
    joints = np.cumsum([len(shot) for shot in shots])[:-1].tolist()
    assert [index for index, change in enumerate(found) if change.cut] == joints
    assert np.abs([change.warp - STILL for change in found]).max() < 2  # the cameras are fixed
