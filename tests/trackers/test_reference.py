import pytest

import cuetrack_jax as ct
from cuetrack_jax.io.mot_arrays import to_mot
from cuetrack_jax.io.sequences import open_sequence
from tests import reference
from tests.scenes import frames_of, live_ids, scene_table

AS_PUBLISHED = [ct.bytetrack(), ct.cuetrack(relative_gate=False, recovery=False), ct.rgtrack()]
each_tracker = pytest.mark.parametrize("tracker", AS_PUBLISHED, ids=lambda tracker: tracker.name)


def assert_same_ids(tracker, table, fps, warps):
    frames = frames_of(table)
    warps = warps[: len(frames)]
    expected = list(reference.track(tracker.name, frames, fps, warps))
    assert max(map(max, filter(None, expected))) > 5
    assert live_ids(tracker, frames, fps, warps) == expected


@each_tracker
@pytest.mark.parametrize(("seed", "fps", "embedding"), [(0, 30, 0), (1, 10, 0), (2, 30, 128)])
def test_generated_scenes(tracker, seed, fps, embedding):
    table, warps = scene_table(seed, frames=90, people=16, embedding=embedding)
    assert_same_ids(tracker, table, fps, warps)


@each_tracker
def test_real_detections_with_real_embeddings(tracker, real_data):
    sequence = open_sequence(real_data / "MOT17/train/MOT17-05-FRCNN")
    table = to_mot(sequence.detections("deepsort"), embeddings=True)
    assert_same_ids(tracker, table[table[:, 0] <= 300], sequence.fps, sequence.warps())
