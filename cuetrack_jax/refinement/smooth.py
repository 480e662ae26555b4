"""The Kalman filter run forwards over whole tracks, then backwards (Rauch-Tung-Striebel)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cuetrack_jax.core import kalman
from cuetrack_jax.core.kalman import Motion
from cuetrack_jax.refinement.footage import Footage, moved
from cuetrack_jax.refinement.pairing import spans

# Two passes smooth twice, so each follows the boxes more closely than an online filter.
_AGILITY = kalman.Agility(centre=1.5, size=1.5, centre_velocity=1.0, size_velocity=0.5)
_STEP_SIZES, _SIZES_A_SECOND = 3, 3


class SmoothPaths(NamedTuple):
    """A row for each frame from a track's first detection to its last, track by track."""

    ids: np.ndarray
    frames: np.ndarray
    sources: np.ndarray  # the track's latest detection
    measured: np.ndarray  # whether that detection is of this frame
    gaps: np.ndarray  # the length in seconds of the gap that the row fills, or 0
    boxes: np.ndarray  # [N, 4]
    velocities: np.ndarray  # [N, 2] of the centre, per second, with the camera's motion taken out


def smooth(footage: Footage, ids: np.ndarray) -> SmoothPaths:
    seen = np.flatnonzero(ids > 0)
    seen = seen[np.argsort(ids[seen], kind="stable")]
    frames, boxes = footage.frames[seen], footage.boxes[seen]
    pause = np.roll(footage.times[frames], -1) - footage.times[frames]
    goes_on = np.r_[np.diff(ids[seen]) == 0, False] & ~_teleports(boxes, pause)
    until = np.where(goes_on, np.roll(frames, -1), frames + 1)
    latest, path_frames = spans(frames, until)
    measured = path_frames == frames[latest]
    starts = measured & ~np.roll(goes_on, 1)[latest]
    dts = np.diff(footage.times, prepend=footage.times[0])[path_frames]
    # Each part is smoothed about its first corner, so that float32 serves anywhere on a map.
    origins, warps = boxes[latest[starts], :2][starts.cumsum() - 1], footage.warps[path_frames]
    warps[:, :, 2] = moved(origins, warps) - origins
    measures = (boxes[latest] - np.tile(origins, 2), warps, dts)
    steps = (*(measure.astype(np.float32) for measure in measures), measured, starts)
    # Padded with one-row tracks to a power of two, so that few sizes are compiled.
    count = len(latest)
    padding = max(2 ** (count - 1).bit_length(), 4096) - count
    padded = [np.concatenate([step, step[:1].repeat(padding, axis=0)]) for step in steps]
    boxes, velocities = (np.asarray(part)[:count] for part in _smooth(*padded))
    boxes = boxes + np.tile(origins, 2)
    gaps = np.where(measured, 0, pause[latest])
    return SmoothPaths(
        ids[seen[latest]], path_frames, seen[latest], measured, gaps, boxes, velocities
    )


def _teleports(boxes: np.ndarray, pause: np.ndarray) -> np.ndarray:
    """Whether the next box is further off than anything travels: appearance linked the two."""
    steps = np.abs(np.roll(boxes, -1, axis=0) - boxes).max(axis=1)
    sizes = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    return steps > sizes * (_STEP_SIZES + _SIZES_A_SECOND * pause)


@jax.jit
def _smooth(
    boxes: Array, warps: Array, dts: Array, measured: Array, starts: Array
) -> tuple[Array, Array]:
    def forwards(motion: Motion, step: tuple) -> tuple[Motion, tuple[Motion, Motion]]:
        box, warp, dt, is_measured, is_start = step
        predicted = kalman.predict(kalman.hold_size(motion, ~is_measured), dt, warp, _AGILITY)
        motion = kalman.select(is_measured, kalman.update(predicted, box), predicted)
        motion = kalman.select(is_start, kalman.initiate(box), motion)
        return motion, (predicted, motion)

    def backwards(correction: Array, step: tuple) -> tuple[Array, Motion]:
        predicted, filtered, dt, is_start = step
        # The correction arrives as inverse(P') (smoothed - predicted); P F^T takes it from there.
        back = correction[0], dt * correction[0] + correction[1]
        smoothed = filtered._replace(
            mean=filtered.mean + filtered.mean_variance * back[0] + filtered.covariance * back[1],
            velocity=filtered.velocity
            + filtered.covariance * back[0]
            + filtered.velocity_variance * back[1],
        )
        return jnp.where(is_start, 0, _weigh(predicted, smoothed)), smoothed

    steps = (boxes, warps, dts, measured, starts)
    predicted, filtered = lax.scan(forwards, kalman.initiate(boxes[0]), steps)[1]
    nothing = jnp.zeros((2, 4), jnp.float32)
    smoothed = lax.scan(
        backwards, nothing, (predicted, filtered, jnp.roll(dts, -1), starts), reverse=True
    )[1]
    return jax.tree.map(jnp.transpose, smoothed).boxes, smoothed.velocity[:, :2]


def _weigh(predicted: Motion, smoothed: Motion) -> Array:
    """Solves the 2x2 system P' x = smoothed - predicted, in a form that cannot overflow."""
    mean, velocity = smoothed.mean - predicted.mean, smoothed.velocity - predicted.velocity
    slope = predicted.covariance / predicted.mean_variance
    second = (velocity - slope * mean) / (
        predicted.velocity_variance - slope * predicted.covariance
    )
    return jnp.stack([mean / predicted.mean_variance - slope * second, second])
