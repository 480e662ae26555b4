"""Real detections, dimmed or repeated, must be tracked about as well as before."""

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.evaluation.quick import QuickScorer, hota_and_idf1
from cuetrack_jax.io.splits import find_sequences
from cuetrack_jax.runtime.recordings import track_recordings


@pytest.fixture
def hota(real_data):
    """Of a field set, after `change` to its detections and `undo` to its tracks."""

    def scored(name, change, undo=lambda tracks, frames: tracks, speed=1):
        tallies = []
        for sequence in find_sequences(real_data / "field" / name, "train"):
            found = sequence.detections("det")
            frames = int(found.frames.max())
            table = change(found, frames)
            seen = np.arange(1, table.frames.max() + 1)
            recording = ct.Recording(table, sequence.fps * speed, seen=seen)
            (tracks,) = track_recordings(ct.generalist(), [recording])
            tallies.append(
                QuickScorer(sequence.ground_truth(), "MOT17").tally(undo(tracks, frames))
            )
        return hota_and_idf1(tallies)[0]

    return scored


def dimmed(table, factor):
    return table.replace(scores=table.scores * factor)


def test_after_nightfall_it_soon_does_as_well_as_a_fresh_tracker(hota):
    """Both are scored from three seconds after the change."""

    def day_and_night(found, frames):
        return ct.Table.concatenate(
            [found, dimmed(found, 0.4).replace(frames=found.frames + frames)]
        )

    def from_frame(first, tracks):
        return tracks[tracks.frames > first + 30].replace(
            frames=tracks.frames[tracks.frames > first + 30] - first
        )

    fresh = hota(
        "cars", lambda found, _: dimmed(found, 0.4), lambda tracks, _: from_frame(0, tracks)
    )
    assert (
        hota("cars", day_and_night, lambda tracks, frames: from_frame(frames, tracks))
        > fresh - 1
        > 65
    )


def test_one_sure_still_box_does_not_silence_a_timid_detector(hota):
    def with_box(found, frames):
        box = ct.Table([[-200, 10, -150, 60]] * frames, frames=np.arange(frames) + 1, scores=0.97)
        return ct.Table.concatenate([dimmed(found, 0.6), box])

    alone = hota("bees", lambda found, _: dimmed(found, 0.6))
    beside = hota("bees", with_box, lambda tracks, _: tracks[tracks.boxes[:, 0] > -100])
    assert beside > alone - 2 > 74


def test_a_slow_camera_stored_at_a_higher_rate_is_tracked_as_at_its_own(hota):
    def six_times(found, _):
        return ct.Table.concatenate(found.replace(frames=6 * found.frames - n) for n in range(6))

    def first_of_six(tracks, _):
        tracks = tracks[tracks.frames % 6 == 1]
        return tracks.replace(frames=(tracks.frames + 5) // 6)

    plain = hota("cars-turned", lambda found, _: found)
    assert hota("cars-turned", six_times, first_of_six, speed=6) > plain - 0.5 > 80
