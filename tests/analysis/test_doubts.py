import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.analysis.report.doubts import find_doubts


def walk(track, first, last, lane, shift=0):
    """Two pixels a frame to the right, in a lane of its own."""
    frames = np.arange(first, last + 1)
    boxes = np.add([shift, 80 * lane, shift + 20, 80 * lane + 50], np.outer(frames, [2, 0, 2, 0]))
    return ct.Table(boxes, frames=frames, ids=track)


def places(*parts, **extras):
    tracks = ct.Table.concatenate([walk(9, 1, 60, 5), *parts]).with_extras(**extras)
    return [
        (one.kind, one.frame, {one.track, one.other} - {None})
        for one in find_doubts(tracks, 10, (640, 480))
    ]


@pytest.mark.parametrize(
    ("parts", "found"),
    [
        ([walk(1, 1, 30, 0), walk(2, 35, 60, 1)], []),
        ([walk(1, 1, 30, 0), walk(2, 35, 60, 0)], [("break", 35, {1, 2})]),
        ([walk(1, 1, 30, 0), walk(1, 31, 60, 2)], [("leap", 31, {1})]),
        ([walk(1, 20, 21, 0)], [("brief", 20, {1})]),
        (
            [walk(1, 1, 30, 0), walk(2, 1, 30, 1), walk(2, 31, 60, 0), walk(1, 31, 60, 1)],
            [("swap", 31, {1, 2})],
        ),
        ([walk(1, 1, 60, 0), walk(2, 1, 60, 0, shift=3)], [("pass", 1, {1, 2})]),
    ],
)
def test_each_kind_is_listed_once_and_steady_tracks_are_not(parts, found):
    assert places(*parts) == found


def test_hindsights_doubt_adds_places_and_orders_them():
    doubt = np.zeros(120)
    doubt[[10, 11, 12, 40, 100]] = 0.2, 0.5, 0.2, 0.8, np.nan
    assert places(walk(1, 1, 60, 0), doubt=doubt) == [("unsure", 41, {9}), ("unsure", 12, {9})]
