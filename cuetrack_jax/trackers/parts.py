"""The parts of a tracker that have a memory: of motion, of appearance and of a track's life."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from cuetrack_jax.core.assignment.auction import Match
from cuetrack_jax.core.detections import Detections
from cuetrack_jax.core.kalman import Agility
from cuetrack_jax.core.lifecycle import Sighting
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.state import TRACKED, State
from cuetrack_jax.trackers.settings import Settings
from cuetrack_jax.trackers.stages import Comparison


class Camera(NamedTuple):
    """What has changed since the last frame."""

    dt: Float[Array, ""]  # seconds
    warp: Float[Array, "2 3"] | None
    frame_size: Float[Array, " 2"] | None  # width and height; 0 where unknown
    delay: Any = 0.0  # seconds more for the tracks in sight: see `MotionModel.time_step`

    @staticmethod
    def of(dt: ArrayLike, warp: ArrayLike | None, frame_size: Any) -> "Camera":
        given = (None if x is None else jnp.asarray(x, jnp.float32) for x in (warp, frame_size))
        return Camera(jnp.asarray(dt, jnp.float32), *given)


class Part(Settings):
    def prepare(self, shape: Shape, state: State) -> State:
        """An empty state, with this part's records of NumPy arrays added: see `State.adding`.

        They must not depend on its numeric settings.
        """
        return state

    def conflicts(self) -> list[str]:
        """A message for each setting that another one disables."""
        return []


class MotionModel(Part):
    """Where each track is expected, and how a detection changes that."""

    def time_step(self, state: State, detections: Detections, dt: Array) -> tuple[State, Any, Any]:
        """Before `predict`: the frame's `Camera.delay`, and whether it is a copy of the last one.

        A model can hold the tracks in sight still while a picture repeats, and catch up after it.
        No track counts a copy as a hit or a miss.
        """
        return state, 0.0, False

    def predict(self, shape: Shape, state: State, camera: Camera, agility: Agility) -> State:
        raise NotImplementedError

    def update(
        self, shape: Shape, state: State, sighting: Sighting, dt: Array, *, may_jump: bool
    ) -> State:
        """Follows the matched tracks and starts the newborn ones.

        With `may_jump`, a stage can find a track anywhere, and such a leap is not its speed.
        """
        raise NotImplementedError

    def widen(self, geometry: Any) -> Any:
        """Tracks or detections as they are compared."""
        return geometry


class AppearanceModel(Part):
    """What a track keeps of its detections' embeddings."""

    def is_known(self, state: State) -> Bool[Array, " T"]:
        """The live tracks that have an embedding."""
        raise NotImplementedError

    def remember(self, state: State, sighting: Sighting, embeddings: Float[Array, "D E"]) -> State:
        raise NotImplementedError


class LifeCycle(Part):
    """Which detections count, and when a track begins, gets its ID and ends."""

    def expire(
        self, shape: Shape, state: State, camera: Camera, dormancy: ArrayLike | None
    ) -> State:
        """Ages the predicted tracks, and removes those that can no longer be found."""
        raise NotImplementedError

    def grade(
        self, state: State, scores: Float[Array, " D"], groups: Array
    ) -> tuple[State, Array, Array]:
        """Each detection's level (HIGH, LOW or 0) and its strength, which costs see as its score.

        Unusable rows come with a score of -1. `groups` are equal for classes that count as one.
        """
        raise NotImplementedError

    def review(self, shape: Shape, state: State, comparison: Comparison, match: Match) -> Any:
        """Whatever `judge` needs to know about pairs: its `findings`."""
        return ()

    def miss(self, state: State, matched: Bool[Array, " T"]) -> State:
        """Deals with the tracks that got no detection."""
        raise NotImplementedError

    def may_start(self, state: State, strengths: Array, levels: Array) -> Bool[Array, " D"]:
        """The detections that start a track unless they are matched."""
        raise NotImplementedError

    def judge(
        self, shape: Shape, state: State, sighting: Sighting, findings: Any, dt: Array
    ) -> State:
        """Confirms or removes tracks, once all have had their detections."""
        raise NotImplementedError

    def is_shown(self, state: State) -> Bool[Array, " T"]:
        """The tracks whose IDs are reported."""
        return state.status == TRACKED

    def why_no_tracks(self, best_score: float) -> str:
        """The likely cause, given the best score of any detection."""
        raise NotImplementedError
