"""Random scenes of moving objects, as boxes without pictures: the truth that hindsight trains on.

Every scene draws its own kind of motion, viewpoint and frame rate from wide ranges, so that what
is learnt from them holds for footage of any kind. Axes: F frames, K objects, R rows. The world's
unit is an object's usual height.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import lfilter

PICTURE = np.array([1600.0, 1000.0])
_RATES = (2, 3, 4, 5, 5, 7, 10, 10, 15, 20, 25, 25, 30, 30, 30, 60)


class Dice:
    """Random numbers and random processes over one scene's frames."""

    def __init__(self, seed: Any) -> None:
        self.rng = np.random.default_rng(seed)
        self.fps = float(self.rng.choice(_RATES))
        self.crowd = self.scale(1.2, 36)  # about this many objects are there at once
        # A factor on all that is irregular: some footage is as tidy as a conveyor belt.
        self.roughness = self.scale(0.01, 0.5) if self.chance(0.15) else 1.0
        self.frames = int(np.clip(self.fps * self.between(8, 25), 60, min(450, 3500 / self.crowd)))

    def chance(self, probability: float, shape: Any = None) -> Any:
        return self.rng.random(shape) < probability

    def between(self, low: Any, high: Any, shape: Any = None) -> Any:
        return self.rng.uniform(low, high, shape)

    def scale(self, low: float, high: float, shape: Any = None) -> Any:
        """Even in the logarithm."""
        return np.exp(self.between(np.log(low), np.log(high), shape))

    def normal(self, *shape: int) -> np.ndarray:
        return self.rng.standard_normal(shape)

    def wander(self, seconds: float, *shape: int, smooth: bool = True) -> np.ndarray:
        """[F, *shape] Ornstein-Uhlenbeck noise of variance 1 that forgets in about `seconds`."""
        keep = np.exp(-1 / (self.fps * seconds))
        shocks = self.normal(self.frames, *shape)
        shocks[1:] *= np.sqrt(1 - keep**2)
        values = lfilter([1], [1, -keep], shocks, axis=0)
        if not smooth:
            return values
        lag = keep ** (1 / self.between(0.1, 0.7))
        values = lfilter([1 - lag], [1, -lag], values, axis=0, zi=lag * values[:1])[0]
        return values / np.sqrt((1 - lag) * (1 + lag * keep) / (1 + lag) / (1 - lag * keep))


class Sightings(NamedTuple):
    """A row for each object in each frame in which enough of it is inside the picture."""

    frames: np.ndarray  # [R] from 0
    objects: np.ndarray  # [R]
    boxes: np.ndarray  # [R, 4]
    depths: np.ndarray  # [R] the nearer hides the farther
    inside: np.ndarray  # [R] the share in the picture
    real_objects: int  # those from this number on only fool the detector


class _Projection(NamedTuple):
    centres: np.ndarray  # [F, K, 2] in pixels
    sizes: np.ndarray  # [F, K, 2]; 0 where it is out of range
    depths: np.ndarray  # [F, K]
    real_objects: int
    moments: np.ndarray  # [K] the frame in the middle of each one's life,
    lives: np.ndarray  # [K] which lasts this many frames either way


class _Lens(NamedTuple):
    """A level camera above flat ground, in which objects show between two distances."""

    focal: float  # in pixels
    height: float
    near: float
    far: float

    @staticmethod
    def draw(dice: Dice, height: float, depth_ratio: float) -> "_Lens":
        focal = dice.between(800, 1800)
        near = focal * max(height / PICTURE[1] / dice.between(0.7, 1.2), 1 / dice.between(250, 650))
        return _Lens(focal, height, near, near * depth_ratio)

    def project(
        self, dice: Dice, across: np.ndarray, depths: np.ndarray, sizes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        zoom = self.focal / depths.clip(0.3)
        sizes = sizes * (zoom * ((depths > 0.4 * self.near) & (depths < 1.5 * self.far)))[..., None]
        hops = np.abs(dice.wander(0.2, depths.shape[1])) * dice.scale(0.001, 0.06) * dice.roughness
        horizon = 0.9 * PICTURE[1] - self.focal * self.height / self.near * dice.between(0.7, 1)
        rows = horizon + (self.height - hops) * zoom - sizes[..., 1] / 2
        return np.stack([PICTURE[0] / 2 + across * zoom, rows], axis=-1), sizes, depths


def draw_scene(dice: Dice) -> Sightings:
    view = dice.rng.choice(["above", "side", "driving", "road"], p=[0.22, 0.42, 0.14, 0.22])
    draw = _road if view == "road" else functools.partial(_open_ground, view=view)
    centres, sizes, depths, real, moments, lives = draw(dice)
    if view == "driving" or dice.chance(
        0.2 if view == "road" else 0.45
    ):  # a camera whose motion nobody tells us
        pan = (
            dice.wander(dice.scale(0.5, 5), 1, 2)
            * dice.scale(5, 300)
            * [1, dice.between(0.05, 0.5)]
        )
        centres = centres + pan + dice.normal(dice.frames, 1, 2) * dice.scale(0.03, 3)

    whole = np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)
    cropped = whole.clip(0, np.tile(PICTURE, 2))
    inside = (cropped[..., 2:] - cropped[..., :2]).prod(axis=-1) / sizes.prod(axis=-1).clip(1e-9)
    present = np.abs(np.arange(dice.frames)[:, None] - moments) < lives
    frames, objects = rows = np.nonzero(present & (inside > dice.between(0.1, 0.4)))
    boxes = cropped if dice.chance(0.7) else whole
    return Sightings(frames, objects, boxes[rows], depths[rows], inside[rows], real)


def _open_ground(dice: Dice, view: str) -> _Projection:
    is_enclosed = (
        view != "driving" and dice.crowd > 2 and dice.chance(0.45)
    )  # a stage, a pitch, a tank
    real = round(dice.crowd if is_enclosed else dice.crowd * dice.between(1.5, 5))
    count = real + dice.rng.poisson(dice.crowd * dice.scale(0.05, 3))
    # Companions take their leader's way, close beside it.
    leaders = np.arange(count)
    follows = dice.chance(dice.rng.choice([0, 0.3, 0.5]), count) & (leaders < real)
    follows &= leaders % 3 > 0
    leaders[follows] -= leaders[follows] % 3
    moments = dice.rng.integers(0, dice.frames, count)[leaders]
    ways = np.cumsum(_velocities(dice, real, leaders, is_enclosed), axis=0) / dice.fps
    ways -= ways[moments, np.arange(count)]
    ways += follows[:, None] * dice.normal(count, 2) * dice.between(0.3, 1)
    sizes = _sizes(dice, count, is_upright=view == "side" and dice.chance(0.75))
    lives = _lives(dice, real, count)
    if view != "above":
        seen = _from_the_side(dice, ways, sizes, leaders, moments, is_enclosed, view == "driving")
        return _Projection(*seen, real, moments, lives)
    if not is_enclosed and dice.chance(0.5):  # into holes, or out of focus
        lives[:real] = dice.frames * dice.scale(0.1, 1, real)
    return _Projection(*_from_above(dice, ways, sizes, leaders, is_enclosed), real, moments, lives)


def _road(dice: Dice) -> _Projection:
    """Cars or walkers in lanes, both ways. One leaves just where the next one enters."""
    are_cars, lens = dice.chance(0.65), _Lens.draw(dice, dice.scale(1, 8), dice.between(2.5, 9))
    speed = dice.scale(1.5, 12) if are_cars else dice.between(0.5, 1.2)
    angle = dice.normal(1)[0] * 0.4 if dice.chance(0.6) else dice.between(0, np.pi)  # from the view
    along, across = np.array([[np.sin(angle), np.cos(angle)], [np.cos(angle), -np.sin(angle)]])
    length = lens.far * (1.5 if abs(along[1]) > 0.7 else 0.6)
    travel, lanes = speed * dice.frames / dice.fps, int(dice.rng.integers(1, 4))
    real = int(np.clip(dice.crowd * (1 + travel / length), 3, 150))
    count = real + dice.rng.poisson(dice.crowd * dice.scale(0.05, 2))
    directions = np.where(dice.chance(dice.rng.choice([0.5, 0.5, 0.5, 0, 1]), count), 1, -1)
    lane, width = dice.rng.integers(0, lanes, count), 2.2 if are_cars else dice.between(0.3, 1)
    offsets = directions * (lane + 0.5) * width + dice.normal(count) * width * dice.between(
        0.05, 0.3
    )
    offsets = offsets + dice.wander(5, count) * width * dice.scale(0.02, 0.4) * dice.roughness
    # A lane keeps its pace, as in a queue at the lights.
    paces = np.exp(dice.wander(6, 2 * lanes) * dice.between(0, 0.8))[
        :, lane + lanes * (directions > 0)
    ]
    paces = (
        paces * np.exp(dice.wander(8, count) * dice.between(0.03, 0.25)) * (np.arange(count) < real)
    )
    moments = dice.rng.integers(0, dice.frames, count)
    ways = np.cumsum(paces * speed / dice.fps, axis=0)
    starts = dice.between(-length / 2 - travel * (np.arange(count) < real), length / 2)
    places = (directions * (ways + starts))[..., None] * along + offsets[..., None] * across
    places += [dice.normal(1)[0] * 0.15 * lens.near, np.sqrt(lens.near * lens.far)]
    sizes = _sizes(dice, count, is_upright=not are_cars, most_swing=0.04 if are_cars else 0.2)
    seen = lens.project(dice, places[..., 0], places[..., 1], sizes)
    return _Projection(*seen, real, moments, _lives(dice, real, count))


def _lives(dice: Dice, real: int, count: int) -> np.ndarray:
    return np.where(np.arange(count) < real, np.inf, dice.scale(0.03, 15, count) * dice.fps)


def _velocities(dice: Dice, real: int, leaders: np.ndarray, is_enclosed: bool) -> np.ndarray:
    """[F, K, 2] in heights a second."""
    count, patience = len(leaders), dice.scale(0.2, 6)
    restlessness = dice.between(0.5, 1) if is_enclosed else dice.scale(0.03, 0.7) * dice.roughness
    velocities = dice.wander(patience, count, 2) * restlessness
    if dice.chance(0.4):  # darting and resting
        velocities *= 0.7 * np.exp(
            dice.wander(dice.scale(0.2, 2), count, 1) * dice.between(0.3, 1.1)
        )
    if not is_enclosed:
        headings = dice.between(0, 2 * np.pi) + np.pi * dice.chance(0.5, count)
        headings += dice.normal(count) * dice.scale(0.02, 2)
        paces = dice.between(0.4, 1.3, (count, 1)) * np.exp(
            dice.wander(4, count, 1) * dice.between(0, 0.5)
        )
        velocities += np.c_[np.cos(headings), np.sin(headings)] * paces
    velocities += (velocities[:, leaders] - velocities) * dice.between(0.85, 1)
    velocities *= ~dice.chance(dice.rng.choice([0, 0, 0.3]), (count, 1))[leaders]  # parked
    if dice.chance(0.3):  # a herd, or a team
        velocities[:, :real] += dice.wander(patience, 1, 2) * dice.between(0.2, 0.8)
    velocities[:, real:] *= dice.chance(0.35, (count - real, 1))
    return velocities * dice.scale(0.15, 3.5)


def _sizes(dice: Dice, count: int, is_upright: bool, most_swing: float = 0.3) -> np.ndarray:
    """[F, K, 2] widths and heights, which change as limbs swing and bodies turn."""
    aspects = dice.scale(0.3, 0.55) if is_upright else dice.scale(0.5, 2.5)
    aspects = aspects * np.exp(dice.normal(count) * dice.between(0.03, 0.25))
    heights = np.exp(dice.normal(count) * dice.between(0.02, 0.18))
    swing = dice.scale(0.01, most_swing) * np.array(
        [1, dice.between(0.1, 0.6) if is_upright else 1]
    )
    changes = dice.wander(dice.scale(0.15, 3), count, 2) * swing * dice.roughness
    return np.c_[aspects * heights, heights] * np.exp(changes)


def _bounced(places: np.ndarray, length: Any) -> np.ndarray:
    return length - np.abs(places % (2 * length) - length)


def _from_above(
    dice: Dice,
    ways: np.ndarray,
    sizes: np.ndarray,
    leaders: np.ndarray,
    is_enclosed: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    pixels = dice.scale(20, 180)
    ground = PICTURE / pixels * min(1, np.sqrt(dice.crowd) * dice.scale(1.8, 8) * pixels / 1200)
    places = ways + (dice.between(0, 1, (len(leaders), 2)) * ground)[leaders]
    places = _bounced(places, ground) if is_enclosed else places
    depths = np.broadcast_to(dice.between(0, 1, len(leaders)), ways.shape[:2])
    return (places - ground / 2) * pixels + PICTURE / 2, sizes * pixels, depths


def _from_the_side(
    dice: Dice,
    ways: np.ndarray,
    sizes: np.ndarray,
    leaders: np.ndarray,
    moments: np.ndarray,
    is_enclosed: bool,
    is_driving: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    height = dice.scale(0.4, 1.3) if dice.chance(0.5) else dice.scale(1, 6)
    ratio = dice.between(1.3, 2.5) if is_enclosed else dice.between(2, 8)
    lens, count = (
        _Lens.draw(dice, dice.between(0.8, 1.5) if is_driving else height, ratio),
        len(leaders),
    )
    focal, _, near, far = lens
    starts = dice.between(near, far, count)[leaders]
    reach = PICTURE[0] / 2 / focal * (near if is_enclosed else starts) * dice.between(0.3, 1)
    across = ways[..., 0] + dice.between(-1, 1, count)[leaders] * reach
    depths = ways[..., 1] + starts
    if is_enclosed:
        across = _bounced(across + reach, 2 * reach) - reach
        depths = near + _bounced(depths - near, far - near)
    if is_driving:
        driven = np.cumsum(dice.scale(0.5, 7) * np.exp(0.4 * dice.wander(5))) / dice.fps
        closing = np.where(dice.chance(0.3, count), dice.between(-0.1, 0.1, count), 1)[leaders]
        depths = depths - (driven[:, None] - driven[moments]) * closing
    return lens.project(dice, across, depths, sizes)
