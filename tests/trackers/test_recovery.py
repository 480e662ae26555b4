"""Appearance brings people back, at any embedder's scale, and a poor embedder does no harm."""

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.evaluation.quick import QuickScorer, hota_and_idf1
from cuetrack_jax.io.mot_arrays import to_mot
from cuetrack_jax.io.sequences import open_sequence
from cuetrack_jax.synthetic.scene import generate_scene
from cuetrack_jax.trackers.appearance_costs import relative_distances
from tests import mot
from tests.scenes import BOX

SIZE = 128
TRACKER = ct.cuetrack()


def stand(person, left, frames, shared=0.0):
    """Rows for somebody standing still. `shared` is what all embeddings have in common."""
    rows = mot.make_rows(
        np.array(frames), -1, np.tile(BOX + np.array([left, 0] * 2), (len(frames), 1)), 0.9
    )
    noise = np.random.default_rng([person, frames[0]]).normal(0, 0.02, (len(frames), SIZE))
    return np.hstack([rows, np.eye(SIZE)[person] + noise + shared])


def last_id(*people, tracker=TRACKER):
    (rows,) = ct.track_sequences(tracker, [np.concatenate(people)])
    return rows[rows[:, mot.FRAME].argmax(), mot.ID]


@pytest.mark.parametrize("gone", [0, 15, 90])
def test_somebody_who_returns_elsewhere_keeps_their_id(gone):
    before, after = stand(0, 0, range(1, 11)), stand(0, 600, range(11 + gone, 16 + gone))
    assert last_id(before, after) == 1
    assert last_id(before[:, : mot.COLUMNS], after[:, : mot.COLUMNS]) == 2


@pytest.mark.parametrize("shared", [0, 0.1, 1])
def test_only_the_right_person_returns_whatever_the_scale_of_distances(shared):
    others = [stand(person, 200 * person, range(1, 65), shared) for person in (1, 2)]
    before = stand(0, 0, range(1, 11), shared)
    assert last_id(before, *others, stand(0, 700, range(60, 66), shared)) == 1
    assert last_id(before, *others, stand(3, 60, range(60, 66), shared)) == 4


def test_past_the_memory_overlap_alone_brings_nobody_back():
    before = stand(0, 0, range(1, 11))
    assert last_id(before, stand(1, 0, range(20, 25))) == 1
    assert last_id(before, stand(1, 0, range(60, 65))) == 2


def test_recovery_ends_with_its_memory_and_can_be_switched_off():
    people = stand(0, 0, range(1, 11)), stand(0, 600, range(100, 105))
    assert last_id(*people, tracker=TRACKER.replace(recovery_memory=2.0)) == 2
    assert last_id(*people, tracker=TRACKER.replace(recovery=False)) == 2


def test_another_class_is_not_brought_back():
    before, after = stand(0, 0, range(1, 11)), stand(0, 600, range(20, 25))
    before[:, mot.CLASS], after[:, mot.CLASS] = 0, 16
    assert last_id(before, after) == 2


def test_a_dormant_track_does_not_remove_whoever_stands_in_its_place():
    first, newcomer = stand(0, 0, range(1, 41)), stand(1, 0, range(90, 100))
    (rows,) = ct.track_sequences(TRACKER, [np.concatenate([first, newcomer])])
    assert rows[rows[:, mot.FRAME] > 40, mot.ID].tolist() == [2] * 9


def test_a_track_past_its_memory_is_dormant():
    live = ct.LiveTracker(TRACKER)
    live.update([BOX], [0.9], embeddings=np.ones((1, SIZE)))
    statuses = []
    for second in range(1, 15):
        live.update([], [], timestamp=second / 2)
        statuses.append(live.state.status[0])
    assert statuses == [ct.LOST] * 3 + [ct.DORMANT] * 8 + [ct.FREE] * 3


@pytest.mark.parametrize("setting", ["memory", "recovery_memory"])
def test_a_long_memory_lasts_as_long_as_it_says(setting):
    people = stand(0, 0, range(1, 11)), stand(0, 0, range(1500, 1505))
    assert last_id(*people, tracker=ct.cuetrack_plus(**{setting: 60.0})) == 1


def test_relative_distances_match_a_loop():
    distances = np.random.default_rng(0).uniform(0.1, 1, (5, 6)).astype("f4")
    distances[1], distances[:, 4] = np.inf, np.inf
    result = np.asarray(relative_distances(distances))
    for (row, column), distance in np.ndenumerate(distances):
        others = np.r_[np.delete(distances[row], column), np.delete(distances[:, column], row)]
        expected = distance / others[np.isfinite(others)].mean() if distance < 2 else np.inf
        assert result[row, column] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("shared", "noise"), [(1, 0), (1, 0.05), (0, 1)])
def test_an_embedder_that_tells_nobody_apart_changes_nothing(seed, shared, noise):
    table = to_mot(generate_scene(seed, frames=90, people=14).detections())
    looks = shared + np.random.default_rng(seed).normal(0, noise, (len(table), SIZE))
    without, poor = ct.track_sequences(TRACKER, [table, np.hstack([table, looks])])
    np.testing.assert_allclose(poor, without, atol=0.01)


def test_deepsorts_embeddings_raise_idf1(real_data):
    tallies = {0: [], None: []}
    for name in ("MOT17-05-FRCNN", "MOT17-09-FRCNN"):
        sequence = open_sequence(real_data / "MOT17/train" / name)
        table, scorer = (
            sequence.detections("deepsort"),
            QuickScorer(sequence.ground_truth(), "MOT17"),
        )
        for columns, found in tallies.items():
            (rows,) = ct.track_sequences(
                TRACKER,
                [table.replace(embeddings=table.embeddings[:, :columns])],
                sequence.fps,
                warps=[sequence.warps()],
            )
            found.append(scorer.tally(rows))
    (_, geometry), (_, appearance) = map(hota_and_idf1, tallies.values())
    assert appearance > geometry + 2
