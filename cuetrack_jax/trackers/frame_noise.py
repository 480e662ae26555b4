"""ByteTrack's motion model."""

from jax import Array

from cuetrack_jax.core import kalman
from cuetrack_jax.core.corners import Corners, has_jumped
from cuetrack_jax.core.lifecycle import Sighting, is_missing
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.shapes.boxes import Boxes
from cuetrack_jax.core.state import FREE, State
from cuetrack_jax.errors import InputError
from cuetrack_jax.trackers.parts import Camera, MotionModel


class FrameNoise(MotionModel):
    """A box at constant velocity, with a fixed amount of noise in each frame.

    Attributes:
        box_padding: Boxes are compared grown by this share of their size on every side, which
            helps objects that move further than their own size between frames.
    """

    box_padding: float = 0.0

    def prepare(self, shape: Shape, state: State) -> State:
        if not isinstance(shape, Boxes):
            raise InputError(f"this tracker follows only boxes; for {shape.name}, use generalist")
        return state

    def predict(self, shape: Shape, state: State, camera: Camera, agility: kalman.Agility) -> State:
        motion = kalman.hold_size(state.motion, is_missing(state))
        motion = kalman.predict(motion, camera.dt, camera.warp, agility)
        return state._replace(motion=kalman.select(state.status != FREE, motion, state.motion))

    def update(
        self, shape: Shape, state: State, sighting: Sighting, dt: Array, *, may_jump: bool
    ) -> State:
        boxes, restart = sighting.geometry, sighting.born
        if may_jump:
            restart |= has_jumped(state.motion.corners, boxes)
        motion = kalman.select(restart, kalman.initiate(boxes), kalman.update(state.motion, boxes))
        return state._replace(motion=kalman.select(sighting.seen, motion, state.motion))

    def widen(self, geometry: Corners) -> Corners:
        return geometry.padded(self.box_padding)
