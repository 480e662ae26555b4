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
