import jax
import numpy as np
import pytest
import shapely
from shapely import affinity

import cuetrack_jax as ct
from cuetrack_jax.evaluation.shapes import score_shapes


def polygon(x, y, width, height, angle):
    upright = shapely.box(-width / 2, -height / 2, width / 2, height / 2)
    return affinity.translate(affinity.rotate(upright, angle, (0, 0), use_radians=True), x, y)


def shared_areas(a, b):
    first, second = (np.array([polygon(*row) for row in rows]) for rows in (a, b))
    return shapely.area(shapely.intersection(first[:, None], second[None], grid_size=1e-9))


def random_rows(seed):
    return np.random.default_rng(seed).uniform([-5, -5, 0.2, 0.2, -7], [5, 5, 9, 9, 7], (40, 5))


def grid_rows(seed):
    """Their edges and corners often coincide."""
    rows = np.random.default_rng(seed).integers([-2, -2, 1, 1, -4], [3, 3, 4, 4, 5], (40, 5))
    return rows * [1, 1, 2, 2, np.pi / 4]


@pytest.mark.parametrize("rows", [random_rows, grid_rows])
@pytest.mark.parametrize("unit", [1, 1e-4, 1e4])
def test_rotated_iou_agrees_with_shapely(rows, unit):
    a, b = rows(0), np.vstack([rows(1)[:30], rows(0)[:10]])
    shared, scale = shared_areas(a, b), [unit] * 4 + [1]
    expected = shared / ((a[:, 2] * a[:, 3])[:, None] + b[:, 2] * b[:, 3] - shared)
    found = np.asarray(ct.rotated_iou(a * scale, b * scale))
    np.testing.assert_allclose(found, expected, atol=1e-5)
    if rows is random_rows:
        assert ((found == 0) == (expected == 0)).all()


def test_half_turns_and_swapping_quarter_turns_change_no_box():
    rows = random_rows(2)
    for same in (rows + np.pi * np.eye(5)[4], rows[:, [0, 1, 3, 2, 4]] - np.pi / 2 * np.eye(5)[4]):
        np.testing.assert_allclose(np.diag(ct.rotated_iou(rows, same)), 1, atol=1e-4)


def test_iou_of_volumes_agrees_with_shapely():
    a, b, rng = random_rows(3), random_rows(4), np.random.default_rng(5)
    (z_a, z_b), (h_a, h_b) = rng.normal(size=(2, 40)), rng.uniform(0.5, 3, (2, 40))
    tops = np.minimum.outer(z_a + h_a / 2, z_b + h_b / 2)
    shared = shared_areas(a, b) * (tops - np.maximum.outer(z_a - h_a / 2, z_b - h_b / 2)).clip(0)
    joint = np.add.outer(a[:, 2] * a[:, 3] * h_a, b[:, 2] * b[:, 3] * h_b) - shared
    solid_a, solid_b = (
        np.insert(a, [2, 4], np.c_[z_a, h_a], 1),
        np.insert(b, [2, 4], np.c_[z_b, h_b], 1),
    )
    np.testing.assert_allclose(ct.iou_3d(solid_a, solid_b), shared / joint, atol=1e-5)


def test_the_gradient_of_rotated_iou_is_its_slope_and_padding_does_no_harm():
    a, b = np.array([[0.3, 0.2, 4, 2, 0.4], [0] * 5]), np.array([[1, 0.5, 3, 2.5, -0.3], [0] * 5])

    def reference(row):
        first, second = polygon(*row), polygon(*b[0])
        return (first & second).area / (first | second).area

    slopes = [(reference(a[0] + step) - reference(a[0] - step)) / 2e-6 for step in np.eye(5) * 1e-6]
    gradient = jax.jit(jax.grad(lambda a: ct.rotated_iou(a, b)[0, 0]))(a)
    np.testing.assert_allclose(gradient, [slopes, [0] * 5], atol=1e-4)


def test_scores_by_overlap_and_by_distance():
    truth = np.array([[frame, 1, 5e6 + frame, 0, 4, 2, 0, 1] for frame in range(1, 11)])
    tracks = truth + np.eye(8)[2] * 0.9  # an IoU of 3.1 / 4.9
    tracks[5:, 1] = 2
    cases = {"switch": (truth, tracks), "nothing": (truth, [])}
    by_overlap = score_shapes(cases, ct.OrientedBoxes())
    assert by_overlap["switch"]["HOTA"] == pytest.approx(100 * np.sqrt(0.5) * 12 / 19)
    assert (by_overlap["COMBINED"]["IDSW"], by_overlap["COMBINED"]["FN"]) == (1, 10)
    by_distance = score_shapes(cases, ct.OrientedBoxes(), reach=1.1)
    assert by_distance["switch"]["HOTA"] == pytest.approx(100 * np.sqrt(0.5) * 3 / 19)
    with pytest.raises(ct.InputError, match="twice: an ID appears twice"):
        score_shapes({"twice": (truth, np.vstack([tracks, tracks]))}, ct.OrientedBoxes())
