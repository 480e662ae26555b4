"""Tracking a window many times, forwards and backwards. Each pass votes on who is who.

The passes differ in their settings and in a jitter on the boxes, so they make different mistakes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.frame_index import above_low_score
from cuetrack_jax.recording import Recording
from cuetrack_jax.refinement.window import EMBEDDING_SIZE, Window, centres_and_extents
from cuetrack_jax.runtime.recordings import Run, compile_ahead_for, map_runs
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker


class Pass(NamedTuple):
    """Factors on a tracker's settings, where it has them, and the noise added to its boxes."""

    jitter: float  # a deviation, in sizes
    centre_agility: float = 1.0
    birth_score: float = 1.0
    confirmation: float = 1.0


# Each runs forwards, and then each backwards. The first is the tracker as it would run online.
PASSES = (
    Pass(0.0),
    Pass(0.01, centre_agility=2.5, birth_score=0.7, confirmation=0.2),
    Pass(0.01, centre_agility=0.4, birth_score=0.9, confirmation=0.2),
    Pass(0.025, birth_score=0.8, confirmation=0.2),
    Pass(0.015, centre_agility=5.0, confirmation=0.2),
    Pass(0.015, centre_agility=0.2, birth_score=0.65, confirmation=0.2),
)

_NOISE = np.random.default_rng(0).standard_normal((4099, 8))


def vote(tracker: Tracker, windows: Sequence[Window], devices: Any = None) -> list[np.ndarray]:
    """For each window, [P, N]: the ID that each pass gives each detection, or 0.

    All passes of all windows run as one batch.
    """
    trackers = [_varied(tracker, one) for one in PASSES]
    runs = [
        Run(varied, recording, quiet=True)
        for window in windows
        for varied, recording in zip(trackers * 2, _recordings(window), strict=True)
    ]

    def ids_of(run: Run, tracks: Table) -> np.ndarray:
        ids = np.zeros(len(run.recording.detections), np.int32)
        ids[tracks.detection_rows] = tracks.ids
        return ids

    found, count = map_runs(runs, ids_of, devices), len(PASSES)
    return [
        np.stack(found[at : at + count] + [ids[::-1] for ids in found[at + count : at + 2 * count]])
        for at in range(0, len(found), 2 * count)
    ]


def prepare_to_vote(tracker: Tracker, frame: Table) -> None:
    """Has the passes' program compiled while a video is still being detected, from one frame's
    detections. If the crowd outgrows that frame's, `vote` compiles another."""
    rows = np.count_nonzero(above_low_score(frame.scores, tracker.low_score))
    compile_ahead_for(tracker, int(rows), min(frame.embedding_size, EMBEDDING_SIZE))


def _varied(tracker: Tracker, one: Pass) -> Tracker:
    if "centre_agility" not in (settings := tracker.settings) or "confirmation" not in settings:
        return tracker
    changes = {name: settings[name] * getattr(one, name) for name in Pass._fields[1:]}
    least = min(tracker.low_score, settings["birth_score"])
    return tracker.replace(**changes | {"birth_score": max(changes["birth_score"], least)})


def _recordings(window: Window) -> list[Recording]:
    """One for each pass, with a frame for each step."""
    table, steps = window.detections, len(window.step_times)
    cuts = np.flatnonzero(np.diff(window.shots)) + 2
    forwards = Recording(
        table.replace(frames=table.frames + 1),
        1 / window.pace,
        name=window.recording.name,
        times=window.step_times,
        warps=window.step_warps,
        cuts=tuple(cuts.tolist()),
        seen=np.arange(1, steps + 1),
        frame_size=window.recording.frame_size,
    )
    backwards = forwards.replace(
        detections=table[::-1].replace(frames=steps - table.frames[::-1]),
        times=-window.step_times[::-1],
        warps=None if window.step_warps is None else _reversed(window.step_warps),
        cuts=tuple((steps + 2 - cuts[::-1]).tolist()),
    )
    return [*_jittered(window, forwards, 0), *_jittered(window, backwards, len(PASSES))]


def _reversed(warps: np.ndarray) -> np.ndarray:
    linear = np.linalg.pinv(warps[:0:-1, :, :2])
    inverses = np.concatenate([linear, -linear @ warps[:0:-1, :, 2:]], axis=2)
    return np.concatenate([np.eye(2, 3)[None], inverses])


def _jittered(window: Window, recording: Recording, seed: int) -> list[Recording]:
    """Noise is dealt from left to right, so the order of a frame's rows does not matter."""
    table, axes = recording.detections, window.shape.column_axes
    extents = centres_and_extents(window.shape, table.boxes)[1]
    sizes = np.stack([0 * extents[0] if axis is None else extents[axis] for axis in axes], axis=1)
    keys = np.empty(len(table), int)
    keys[np.lexsort((table.boxes[:, 0], table.frames))] = np.arange(len(table))
    noise = _NOISE[:, np.arange(len(axes)) % _NOISE.shape[1]]

    def boxes(number: int, jitter: float) -> np.ndarray:
        drawn = (jitter * noise).take((keys + 131 * number) % len(noise), axis=0)
        return table.boxes + drawn * sizes

    return [
        recording.replace(detections=table.replace(boxes=boxes(number, one.jitter)))
        if one.jitter
        else recording
        for number, one in enumerate(PASSES, seed)
    ]
