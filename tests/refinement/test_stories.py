"""The command refines by default, so hindsight must get the online tracker's stories right too."""

import dataclasses

import numpy as np

import cuetrack_jax as ct
from cuetrack_jax.refinement.recordings import refine_recordings
from tests.generalist.stories import all_stories, faults


def test_small_inputs():
    # A false box that stays may be tracked on either side of the walker that hides it.
    stories, found = (
        [
            dataclasses.replace(story, clutter_ids=2)
            if story.kind == "a false box stays"
            else story
            for story in all_stories()
        ],
        {},
    )
    results = refine_recordings(ct.generalist(), [story.recording for story in stories])
    for story, tracks in zip(stories, results, strict=True):
        columns, tracks = (
            np.full((2, len(story.recording.detections)), -1),
            tracks[~tracks.extras["filled"]],
        )
        columns[:, tracks.detection_rows] = tracks.ids, tracks.classes
        if wrong := faults(story, lambda _, columns=columns: [columns]):
            found[story.name] = wrong
    assert not found, "\n".join(f"{name}: {wrong[:3]}" for name, wrong in found.items())
