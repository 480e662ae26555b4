"""Walkers that cross and hide each other under a panning camera, and a noisy detector."""

import dataclasses

import numpy as np

from cuetrack_jax.table import Table

_ASPECT = 0.4  # a walker's width over height
_LEAST_VISIBLE = 0.15  # the detector misses anyone who shows less than this


@dataclasses.dataclass(frozen=True)
class Scene:
    """F frames of P people. Whoever leaves the picture is replaced by somebody new."""

    seed: int
    width: int
    height: int
    fps: float
    boxes: np.ndarray  # [F, P, 4] x1, y1, x2, y2 in pixels
    ids: np.ndarray  # [F, P] from 1; -1 while outside the picture
    visibility: np.ndarray  # [F, P] the share that is neither hidden nor outside
    camera: np.ndarray  # [F, 2] the picture's offset in the world, in pixels

    @property
    def frames(self) -> int:
        return len(self.boxes)

    def ground_truth(self) -> Table:
        """Everybody is of MOT17's class 1, the pedestrians."""
        frame, person = np.nonzero(self.ids > 0)
        return Table(
            self.boxes[frame, person],
            frames=frame + 1,
            ids=self.ids[frame, person],
            classes=1,
            visibility=self.visibility[frame, person].round(3),
        )

    def warps(self) -> np.ndarray:
        """[F, 2, 3], each from the previous frame to this one."""
        warps = np.tile(np.eye(2, 3), (self.frames, 1, 1))
        warps[1:, :, 2] = -np.diff(self.camera, axis=0)
        return warps

    def detections(self) -> Table:
        """Weaker and shakier for hidden people, with misses and false alarms."""
        rng = np.random.default_rng([self.seed, 1])
        seen = (self.ids > 0) & (self.visibility > _LEAST_VISIBLE)
        frame, person = np.nonzero(seen & (rng.random(seen.shape) > 0.03))
        boxes, visibility = self.boxes[frame, person], self.visibility[frame, person]
        sizes = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        noise = (0.06 - 0.04 * visibility[:, None]) * sizes * rng.standard_normal(boxes.shape)
        scores = (0.1 + 0.82 * visibility + rng.normal(0, 0.05, len(boxes))).clip(0.02, 0.99)
        false_count = len(boxes) // 25
        false_boxes = boxes[rng.integers(len(boxes), size=false_count)]
        false_boxes += np.tile(rng.normal(0, 0.1 * self.height, (false_count, 2)), 2)
        table = Table(
            np.concatenate([boxes + noise, false_boxes]).round(2),
            frames=np.concatenate([frame, rng.integers(self.frames, size=false_count)]) + 1,
            scores=np.concatenate([scores, rng.uniform(0.1, 0.75, false_count)]).round(3),
        )
        return table[np.lexsort((-table.scores, table.frames))]


def generate_scene(
    seed: int = 0,
    *,
    frames: int = 300,
    people: int = 10,
    width: int = 640,
    height: int = 360,
    fps: float = 30.0,
    pan: float = 0.08,
) -> Scene:
    """`pan` is how far the camera swings to each side, as a share of the width."""
    rng = np.random.default_rng([seed, 0])
    seconds = np.arange(frames)[:, None] / fps
    camera = pan * width * np.sin(seconds * [1.1, 2.3] + rng.uniform(0, 6, 2)) * [1, 0.1]
    margin = pan * width + 0.1 * height
    speed = rng.choice([-1, 1], people) * rng.uniform(0.1, 0.3, people) * height
    walked = rng.uniform(0, width + 2 * margin, people) + speed * seconds
    walked += 0.05 * height * np.sin(rng.uniform(0.5, 1.5, people) * seconds)
    lap, x = np.divmod(walked, width + 2 * margin)
    depth = rng.uniform(0.1, 0.9, people) + 0.1 * np.sin(0.4 * seconds + rng.uniform(0, 6, people))
    tall = height * (0.2 + 0.2 * depth) * rng.uniform(0.9, 1.1, people)
    x, feet = x - margin - camera[:, :1], height * (0.48 + 0.48 * depth) - camera[:, 1:]
    boxes = np.stack([x - _ASPECT * tall / 2, feet - tall, x + _ASPECT * tall / 2, feet], axis=-1)
    inside = (x > 0) & (x < width)
    ids = np.full(x.shape, -1)
    ids[inside] = np.unique((lap * people + np.arange(people))[inside], return_inverse=True)[1] + 1
    visibility = np.stack([_visibility(frame, width, height) for frame in boxes])
    return Scene(seed, width, height, fps, boxes.round(2), ids, visibility, camera)


def _visibility(boxes: np.ndarray, width: int, height: int) -> np.ndarray:
    """Treats each nearer person as hiding an independent share of the box."""
    low, high = boxes[:, :2], boxes[:, 2:]
    area = (high - low).prod(axis=1)
    shared = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
    hidden = shared.clip(0).prod(axis=2) / area[:, None] * (high[:, 1] > high[:, None, 1])
    in_picture = (np.minimum(high, [width, height]) - low.clip(0)).clip(0).prod(axis=1) / area
    return in_picture * (1 - hidden).prod(axis=1)
