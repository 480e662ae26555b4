"""Random scenes of moving objects, as boxes without pictures: the truth that hindsight trains on.

Every scene draws its own kind of motion, viewpoint and frame rate from wide ranges, so that what
is learnt from them holds for footage of any kind. Axes: F frames, K objects, R rows. The world's
unit is an object's usual height.
"""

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
        self.crowd = self.scale(2, 36)  # about this many objects are there at once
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


def draw_scene(dice: Dice) -> Sightings:
    view = dice.rng.choice(["above", "side", "driving"], p=[0.27, 0.55, 0.18])
    is_enclosed = view != "driving" and dice.chance(0.45)  # a stage, a pitch, a tank
    at_once = dice.crowd
    real = round(at_once if is_enclosed else at_once * dice.between(1.5, 5))
    count = real + dice.rng.poisson(at_once * dice.scale(0.05, 3))
    moments = dice.rng.integers(0, dice.frames, count)  # at which each is at its starting place
    # Companions take their leader's way, close beside it.
    leaders = np.arange(count)
    follows = (
        dice.chance(dice.rng.choice([0, 0.3, 0.5]), count) & (leaders < real) & (leaders % 3 > 0)
    )
    leaders[follows] -= leaders[follows] % 3
    moments = moments[leaders]
    ways = np.cumsum(_velocities(dice, real, leaders, is_enclosed), axis=0) / dice.fps
    ways -= ways[moments, np.arange(count)]
    ways += follows[:, None] * dice.normal(count, 2) * dice.between(0.3, 1)
    sizes = _sizes(dice, count, is_upright=view == "side" and dice.chance(0.75))
    if view == "above":
        centres, sizes, depths = _from_above(dice, ways, sizes, leaders, at_once, is_enclosed)
    else:
        is_driving = view == "driving"
        centres, sizes, depths = _in_perspective(
            dice, ways, sizes, leaders, moments, is_enclosed, is_driving
        )
    if view == "driving" or dice.chance(0.45):  # a camera whose motion nobody tells us
        pan = (
            dice.wander(dice.scale(0.5, 5), 1, 2)
            * dice.scale(5, 300)
            * [1, dice.between(0.05, 0.5)]
        )
        centres = centres + pan + dice.normal(dice.frames, 1, 2) * dice.scale(0.1, 3)

    whole = np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)
    cropped = whole.clip(0, np.tile(PICTURE, 2))
    inside = (cropped[..., 2:] - cropped[..., :2]).prod(axis=-1) / sizes.prod(axis=-1).clip(1e-9)
    lives = np.where(np.arange(count) < real, np.inf, dice.scale(0.03, 15, count) * dice.fps)
    if view == "above" and not is_enclosed and dice.chance(0.5):  # into holes, or out of focus
        lives[:real] = dice.frames * dice.scale(0.1, 1, real)
    present = np.abs(np.arange(dice.frames)[:, None] - moments) < lives
    frames, objects = rows = np.nonzero(present & (inside > dice.between(0.1, 0.5)))
    boxes = cropped if dice.chance(0.7) else whole
    return Sightings(frames, objects, boxes[rows], depths[rows], inside[rows], real)


def _velocities(dice: Dice, real: int, leaders: np.ndarray, is_enclosed: bool) -> np.ndarray:
    """[F, K, 2] in heights a second."""
    count, patience = len(leaders), dice.scale(0.2, 6)
    restlessness = dice.between(0.5, 1) if is_enclosed else dice.scale(0.03, 0.7)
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


def _sizes(dice: Dice, count: int, is_upright: bool) -> np.ndarray:
    """[F, K, 2] widths and heights, which change as limbs swing and bodies turn."""
    aspects = dice.scale(0.3, 0.55) if is_upright else dice.scale(0.5, 2.5)
    aspects = aspects * np.exp(dice.normal(count) * dice.between(0.03, 0.25))
    heights = np.exp(dice.normal(count) * dice.between(0.02, 0.18))
    swing = dice.scale(0.01, 0.3) * np.array([1, dice.between(0.1, 0.6) if is_upright else 1])
    changes = dice.wander(dice.scale(0.15, 3), count, 2) * swing
    return np.c_[aspects * heights, heights] * np.exp(changes)


def _bounced(places: np.ndarray, length: Any) -> np.ndarray:
    return length - np.abs(places % (2 * length) - length)


def _from_above(
    dice: Dice,
    ways: np.ndarray,
    sizes: np.ndarray,
    leaders: np.ndarray,
    at_once: float,
    is_enclosed: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    pixels = dice.scale(20, 180)
    ground = PICTURE / pixels * min(1, np.sqrt(at_once) * dice.scale(1.8, 8) * pixels / 1200)
    places = ways + (dice.between(0, 1, (len(leaders), 2)) * ground)[leaders]
    places = _bounced(places, ground) if is_enclosed else places
    depths = np.broadcast_to(dice.between(0, 1, len(leaders)), ways.shape[:2])
    return (places - ground / 2) * pixels + PICTURE / 2, sizes * pixels, depths


def _in_perspective(
    dice: Dice,
    ways: np.ndarray,
    sizes: np.ndarray,
    leaders: np.ndarray,
    moments: np.ndarray,
    is_enclosed: bool,
    is_driving: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, focal = len(leaders), dice.between(800, 1800)
    height = (
        dice.between(0.8, 1.5)
        if is_driving
        else dice.scale(0.4, 1.3)
        if dice.chance(0.5)
        else dice.scale(1, 6)
    )  # of the camera
    near = max(focal * height / PICTURE[1] / dice.between(0.7, 1.2), focal / dice.between(250, 650))
    far = near * (dice.between(1.3, 2.5) if is_enclosed else dice.between(2, 8))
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
    zoom = focal / depths.clip(0.3)
    sizes = sizes * (zoom * ((depths > 0.4 * near) & (depths < 1.5 * far)))[..., None]
    hops = np.abs(dice.wander(0.2, count)) * dice.scale(0.001, 0.06)
    horizon = 0.9 * PICTURE[1] - focal * height / near * dice.between(0.7, 1)
    rows = horizon + (height - hops) * zoom - sizes[..., 1] / 2
    return np.stack([PICTURE[0] / 2 + across * zoom, rows], axis=-1), sizes, depths
