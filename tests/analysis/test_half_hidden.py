import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.analysis import Line, count
from tests.generalist.stories import all_stories


@pytest.mark.parametrize("frames", [450, 490], ids=["ends whole", "ends hidden"])
def test_a_waiting_car_that_is_half_hidden_now_and_then_crosses_once(frames):
    stories = [story for story in all_stories() if story.kind == "half hidden"]
    for tracks in ct.track_sequences(ct.generalist(), [s.recording.detections for s in stories]):
        for y in 520, 545, 570:
            counts = count(tracks[tracks.frames < frames], [Line("l", [0, y, 1920, y])], fps=30)
            assert [event.event for event in counts.events] == ["forward"]


def test_a_car_that_crosses_as_it_is_hidden_and_drives_on_is_counted():
    top = 500 - 4.0 * np.arange(80)
    boxes = np.c_[0 * top, top, 0 * top + 160, top + np.where(top > 420, 120, 60)]
    tracks = ct.Table(boxes, frames=np.arange(1, 81), ids=1)
    counts = count(tracks, [Line("l", [0, 520, 900, 520])], fps=30)
    assert [event.event for event in counts.events] == ["backward"]
