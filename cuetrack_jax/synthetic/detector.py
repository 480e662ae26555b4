"""A random detector on a random scene: noise, occlusion, doubles, and false boxes that last.

Axes: R sightings, N detections.
"""

from typing import NamedTuple

import numpy as np

from cuetrack_jax.recording import Recording
from cuetrack_jax.refinement.pairing import largest, overlapping
from cuetrack_jax.synthetic.crowds import PICTURE, Dice, Sightings, draw_scene
from cuetrack_jax.table import Table

_MOST_BOXES = 48  # in one frame, so that few sizes of the tracker are compiled


class DetectedScene(NamedTuple):
    recording: Recording  # its detections' `ids` say what caused each; -1 for chance
    truth: Table


def detected_scene(seed: object) -> DetectedScene:
    dice = Dice(seed)
    scene = draw_scene(dice)
    hidden, hiders = _occlusion(dice, scene)
    # A detector that was trained on crowds sees through much of what hides an object.
    obscured = hidden * (dice.between(0.5, 0.95) if dice.chance(0.45) else 1)
    boxes, scores = _seen_boxes(dice, scene, obscured, hiders), _scores(dice, scene, obscured)
    own = Table(boxes, frames=scene.frames + 1, ids=scene.objects + 1, scores=scores)
    found = Table.concatenate([own, *_second_boxes(dice, scene, own), _clutter(dice, own)])
    found = _reported(dice, found)

    # Some data sets label what is wholly hidden, and others do not,
    is_labelled = (hidden < dice.rng.choice([0.9, 2, 2, 2])) | (scores > 0.1)
    is_labelled &= scene.objects < scene.real_objects
    is_labelled &= scene.inside > dice.between(0, 0.5)  # nor slivers at the edge,
    heights = scene.boxes[:, 3] - scene.boxes[:, 1]  # or what is far away
    is_labelled &= heights > dice.rng.choice([0, 0, dice.between(0.3, 0.7)]) * heights.sum() / max(
        len(heights), 1
    )
    truth, size, seen = own.replace(boxes=scene.boxes, scores=1)[is_labelled], PICTURE, None
    if dice.chance(0.15):
        found, truth = (
            table.replace(boxes=table.boxes[:, [1, 0, 3, 2]]) for table in (found, truth)
        )
        size = size[::-1]
    seen = np.arange(1, dice.frames + 1)
    if dice.fps >= 15 and dice.chance(0.25):  # a detector that skips frames, more or fewer by turns
        most = dice.between(2, 0.35 * dice.fps)
        strides = np.ceil(most / (1 + np.exp(-2 * dice.wander(1)))).astype(int)
        seen = strides.cumsum()[strides.cumsum() <= dice.frames]
        found, truth = (table[np.isin(table.frames, seen)] for table in (found, truth))
    frame_size = tuple(size.astype(int).tolist()) if dice.chance(0.85) else None
    return DetectedScene(Recording(found, dice.fps, seen=seen, frame_size=frame_size), truth)


def _process(dice: Dice, scene: Sightings, seconds: float, *shape: int) -> np.ndarray:
    """[R, *shape] noise that is correlated along each object's life."""
    objects, columns = np.unique(scene.objects, return_inverse=True)
    return dice.wander(seconds, len(objects), *shape, smooth=False)[scene.frames, columns]


def _occlusion(dice: Dice, scene: Sightings) -> tuple[np.ndarray, np.ndarray]:
    """The share of each sighting that nearer objects or pillars hide, and the box hiding most."""
    lefts = dice.between(0, PICTURE[0], dice.rng.choice([0, 0, 0, 1, 2, 3]))
    rights = lefts + dice.scale(15, 250, len(lefts))
    pillars = np.c_[lefts, 0 * lefts, rights, 0 * lefts + PICTURE[1]]
    count, frames = len(scene.frames), np.arange(dice.frames).repeat(len(lefts))
    boxes = np.r_[scene.boxes, np.tile(pillars, (dice.frames, 1))]
    depths = np.r_[np.where(scene.objects < scene.real_objects, scene.depths, np.inf), -1 - frames]
    first, second, shared = overlapping(np.r_[scene.frames, frames], boxes.T[:2], boxes.T[2:])
    back, front = np.where(depths[first] > depths[second], [first, second], [second, first])
    shares = shared / (boxes[back, 2:] - boxes[back, :2]).prod(axis=1) * (depths[front] < np.inf)
    visible = np.exp(np.bincount(back, np.log1p(-shares.clip(max=0.999)), len(boxes)))
    hiders, order = np.arange(len(boxes)), np.argsort(shares)
    hiders[back[order]] = front[order]
    return 1 - visible[:count], boxes[hiders[:count]]


def _seen_boxes(dice: Dice, scene: Sightings, hidden: np.ndarray, hiders: np.ndarray) -> np.ndarray:
    boxes, count = scene.boxes, len(scene.boxes)
    sizes = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    # Errors last for a while, flicker, and stay with an object: detectors have their habits.
    shares = np.sqrt(dice.rng.dirichlet([0.1, 3, 0.1] if dice.chance(0.2) else [0.7, 0.6, 0.3]))
    errors = shares[0] * _process(dice, scene, dice.scale(0.05, 0.8), 4)
    errors += shares[1] * 0.8 * dice.rng.standard_t(5, (count, 4))
    errors += shares[2] * _process(dice, scene, 20, 4)
    spread = 1 + dice.between(0.5, 3) * hidden + 1.5 * (scene.objects >= scene.real_objects)
    spread = spread * (sizes.T / (sizes.mean() if count else 1)) ** -dice.between(0, 0.4)
    seen = boxes + errors * spread.T * sizes * dice.scale(0.007, 0.06) * dice.roughness
    # The hidden side is cut off, or the box is drawn towards what hides it.
    sides = (hiders[:, :2] + hiders[:, 2:] < boxes[:, :2] + boxes[:, 2:]) * 1.0
    free = np.maximum(hiders[:, :2] - boxes[:, :2], boxes[:, 2:] - hiders[:, 2:]) / sizes[:, :2]
    axis = (
        np.eye(2)[free.argmax(axis=1)]
        * (dice.rng.choice([0, dice.between(0.1, 0.9)]) * hidden)[:, None]
    )
    seen += np.c_[sides * axis, (sides - 1) * axis] * sizes
    pull = dice.between(0, 0.4) * hidden**2 * dice.between(0, 1, count)
    return seen + ((hiders - boxes) / sizes).clip(-1, 1) * sizes * pull[:, None]


def _scores(dice: Dice, scene: Sightings, hidden: np.ndarray) -> np.ndarray:
    """0 where the detector misses."""
    count, is_false = scene.objects.max(initial=0) + 1, scene.objects >= scene.real_objects
    levels = dice.between(0.65, 0.97) - np.abs(dice.normal(count)) * dice.between(0.01, 0.25)
    false_levels = dice.between(0.05, dice.between(0.3, 0.9), count)
    flicker = _process(dice, scene, dice.scale(0.05, 1.5))
    flicker += dice.normal(len(hidden)) * dice.between(0.3, 1)
    flicker *= dice.scale(0.015, 0.15) * dice.roughness
    flicker = np.where(
        is_false,
        flicker + 0.1 * dice.roughness * _process(dice, scene, 0.3),
        flicker * (1 + 2 * hidden),
    )
    sides = np.sqrt((scene.boxes[:, 2:] - scene.boxes[:, :2]).prod(axis=1))
    scores = np.where(is_false, false_levels[scene.objects], levels[scene.objects]) + flicker
    scores *= (1 - dice.between(0.2, 1) * hidden ** dice.between(1, 4)) * scene.inside**0.3
    scores -= 0.3 * (dice.rng.choice([0, dice.between(10, 45)]) / sides) ** 2
    alertness = dice.between(1.2, 3.4) - is_false * dice.between(0.5, 2.5) - hidden
    alertness += 3 * (1 - dice.roughness)
    missed = _process(dice, scene, dice.scale(0.03, 1.5)) > alertness
    missed |= dice.chance(dice.scale(0.002, 0.12) * dice.roughness, len(hidden))
    missed |= hidden > dice.between(0.55, 1.1) + flicker
    return np.where(missed, 0, scores)


def _second_boxes(dice: Dice, scene: Sightings, own: Table) -> list[Table]:
    """Runs of a shifted double, and of a box on a part of the object."""
    sizes, tables = np.tile(own.boxes[:, 2:] - own.boxes[:, :2], 2), []
    shifts = _process(dice, scene, 0.5, 4) * dice.between(0.08, 0.3)
    parts = shifts / 4 + np.eye(4)[dice.rng.integers(4)] * [1, 1, -1, -1] * dice.between(0.3, 0.55)
    for offsets in shifts, parts:
        rarity = dice.rng.choice([5, 5, 2.6, dice.between(0.4, 2.3)])
        shows = _process(dice, scene, dice.scale(0.03, 1.5)) > rarity
        scores = own.scores * dice.between(0.3, 1) * dice.between(0.6, 1.05, len(own))
        tables.append(own.replace(boxes=own.boxes + offsets * sizes, scores=scores)[shows])
    return tables


def _clutter(dice: Dice, own: Table) -> Table:
    """Boxes that last one frame, near an object or anywhere."""
    near = own[dice.chance(dice.scale(0.002, 0.2), len(own))]
    sizes, count = (near.boxes[:, 2:] - near.boxes[:, :2]), len(near)
    beside = near.boxes[:, :2] + dice.normal(count, 2) * sizes / 2
    corners = np.where(dice.chance(0.5, (count, 1)), beside, dice.between(0, PICTURE, (count, 2)))
    boxes = np.c_[corners, corners + sizes * dice.scale(0.6, 1.5, (count, 2))]
    return near.replace(boxes=boxes, ids=-1, scores=0.1 + 0.7 * dice.rng.beta(1, 4, count))


def _reported(dice: Dice, found: Table) -> Table:
    """After the detector's threshold and suppression, with scores on its own scale or none."""
    style = dice.rng.choice(["plain", "timid", "saturated", "none"], p=[0.6, 0.15, 0.13, 0.12])
    least = dice.rng.choice([0.3, 0.4, 0.55] if style == "none" else [0.1, 0.1, 0.1, 0.3, 0.5])
    sizes = found.boxes[:, 2:] - found.boxes[:, :2]
    found = found[(found.scores > least) & (sizes.min(axis=1) > 2)]
    found = found[np.lexsort((-found.scores, found.frames))]
    first, second, shared = overlapping(found.frames, found.boxes.T[:2], found.boxes.T[2:])
    areas = (found.boxes[:, 2:] - found.boxes[:, :2]).prod(axis=1)
    iou = shared / (areas[first] + areas[second] - shared)
    found = found[largest(np.maximum(first, second), iou, len(found)) < dice.between(0.5, 0.9)]
    found = found[np.arange(len(found)) - found.frames.searchsorted(found.frames) < _MOST_BOXES]
    scores = found.scores.clip(max=0.99)
    if style == "saturated":
        scores = 1 / (1 + np.exp(-(scores - dice.between(0.2, 0.4)) * dice.between(8, 16)))
    if style == "timid":
        scores = scores * dice.between(0.5, 0.9)
    return found.replace(scores=1.0 if style == "none" else scores)
