import numpy as np
import pytest

from tests.generalist.reference import Generalist
from tests.generalist.stories import all_stories, faults

STORIES = all_stories()


def by_reference(story):
    tracker = Generalist(story.frame_size)
    reports = (tracker.update(*frame[:3], dt=1 / story.fps) for frame in story.frames)
    return [(report.ids, report.classes) for report in reports]


@pytest.mark.parametrize("kind", sorted({story.kind for story in STORIES}))
def test_the_reference_gets_the_small_inputs_right(kind):
    variants = [story for story in STORIES if story.kind == kind][::3]  # it is slow
    found = {story.name: faults(story, by_reference) for story in variants}
    assert not {name: wrong for name, wrong in found.items() if wrong}


def walk_apart(looks, asked=None):
    """Two people; the second vanishes, then returns far away. Gives the IDs of each frame."""
    tracker, ids = Generalist(), []
    for t in range(80):
        places = [100 + t] + [400] * (t < 40) + [1500] * (t >= 50)
        embeddings = looks(len(places))

        def embed(rows, embeddings=embeddings):
            asked.extend(rows)
            return embeddings[rows]

        boxes = [[x, 100, x + 50, 220] for x in places]
        given = embeddings if asked is None else embed
        ids.append(tracker.update(boxes, [0.9] * len(boxes), embeddings=given).ids.tolist())
    return ids


def test_looks_bring_a_track_back_from_few_embeddings():
    asked = []
    assert walk_apart(lambda n: np.eye(n, 8), asked)[-1] == [1, 2]
    assert len(asked) < 150 / 4


@pytest.mark.parametrize("kind", ["zero", "constant", "random"])
def test_an_embedder_that_tells_nobody_apart_changes_nothing(kind):
    rng = np.random.default_rng(0)
    make = {"zero": np.zeros, "constant": np.ones, "random": rng.standard_normal}[kind]
    plain = walk_apart(lambda n: None)
    assert plain[-1] == [1, 3]
    assert walk_apart(lambda n: make((n, 16))) == plain
