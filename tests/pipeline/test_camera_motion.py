import cv2
import numpy as np
import pytest

from cuetrack_jax.pipeline.camera_motion import CameraMotion
from cuetrack_jax.pipeline.drawing import TrackPainter, colour_of
from tests.mot import make_rows

STILL = np.eye(2, 3)
CORNERS = np.array([[0, 0, 1], [1280, 0, 1], [0, 720, 1], [1280, 720, 1]])


def texture(seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (45, 80, 3), np.uint8)
    return cv2.resize(coarse, (1280, 720), interpolation=cv2.INTER_CUBIC)


def moved(image, warp):
    return cv2.warpAffine(image, warp, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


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
    motion = CameraMotion()
    np.testing.assert_array_equal(motion(first), STILL)
    assert_within_a_pixel(motion(second), warp)


@pytest.mark.parametrize(
    "odd",
    [np.zeros((720, 1280, 3), np.uint8), texture()[:400, :500], texture(1), texture()[:1, :1]],
)
def test_a_black_frame_a_new_size_or_a_cut_gives_the_identity_and_recovers(odd):
    motion, shift = CameraMotion(), np.array([[1.0, 0, 12], [0, 1, -7]])
    motion(texture())
    np.testing.assert_array_equal(motion(odd), STILL)
    motion(texture())
    assert_within_a_pixel(motion(moved(texture(), shift)), shift)


def test_boxes_and_trails_are_drawn_in_the_colour_of_their_id_and_trails_expire():
    paint, black = TrackPainter(), np.zeros((540, 960, 3), np.uint8)

    def draw(left, time, warp=None):
        rows = make_rows(1, 7, np.array([[left, 100, left + 40, 200]]), 0.9)
        return paint(black, rows, time, warp)

    draw(100, 0)
    picture = draw(300, 0.5, warp=np.array([[1.0, 0, -80], [0, 1, 0]]))
    assert tuple(picture[150, 300]) == tuple(picture[200, 60]) == colour_of(7) != colour_of(8)
    assert not draw(300, 5)[200, 60].any() and not black.any()
