"""A tracker is a shape, a motion model, stages and a life cycle, joined by one step."""

import functools
import logging
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from cuetrack_jax.core import appearance, lifecycle
from cuetrack_jax.core.barriers import barrier, phase
from cuetrack_jax.core.detections import Detections
from cuetrack_jax.core.indexing import NONE, count, joined, take
from cuetrack_jax.core.kalman import Agility
from cuetrack_jax.core.lifecycle import Sighting
from cuetrack_jax.core.rowwise import invert, row_of
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.shapes.boxes import BOXES
from cuetrack_jax.core.shapes.names import as_shape, describe
from cuetrack_jax.core.state import FREE, State, Tracks
from cuetrack_jax.core.varying import varying_like
from cuetrack_jax.errors import InputError
from cuetrack_jax.trackers.association import Association, associate
from cuetrack_jax.trackers.classic_parts import FrameNoise, RunningAverage, RunOfHits
from cuetrack_jax.trackers.gradients import without_padding
from cuetrack_jax.trackers.parts import AppearanceModel, Camera, LifeCycle, MotionModel
from cuetrack_jax.trackers.settings import Settings, fraction
from cuetrack_jax.trackers.solvers import Solver
from cuetrack_jax.trackers.stages import HIGH, Features, Stage, stage_gains

logger = logging.getLogger(__name__)


class Tracker(Settings):
    """A subclass lists its `stages`, and may choose other parts and add settings.

    The parts' settings count as the tracker's own: `Tracker(memory=2)` sets the life cycle's.

    Attributes:
        shape: What is tracked.
        motion: Where tracks are expected.
        appearance: What they keep of embeddings.
        life: When tracks begin, get their IDs and end.
        detection_share: A reported box is this much the detection, and the rest the filter's.
        match_classes: Whether classes matter to matching.
        class_groups: Classes that count as one, such as `[[2, 7]]` for COCO's cars and trucks.

    >>> import cuetrack_jax as ct
    >>> class Sort(Tracker):
    ...     def stages(self):
    ...         return [Stage(HIGH, ct.TENTATIVE | ct.TRACKED, ct.OverlapCost(), limit=0.7)]
    >>> Sort(memory=2.0).life.memory
    2.0
    """

    name: ClassVar[str]
    solver: ClassVar[Solver] = "auction"

    shape: Shape = BOXES
    motion: MotionModel = FrameNoise()
    appearance: AppearanceModel = RunningAverage()
    life: LifeCycle = RunOfHits()
    detection_share: float = fraction(0.0)
    match_classes: bool = True
    class_groups: Sequence[Sequence[int]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.name = vars(cls).get("name", cls.__name__)  # a file must not reload as the parent

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "shape", as_shape(self.shape))
        try:
            groups = tuple(tuple(map(int, group)) for group in self.class_groups)
        except (TypeError, ValueError):
            raise InputError("class_groups must be lists of class numbers, like [[2, 7]]") from None
        object.__setattr__(self, "class_groups", groups)  # a pytree's structure must be hashable
        for conflict in (*self.motion.conflicts(), *self.life.conflicts()):
            logger.warning("%s", conflict)

    @property
    def settings(self) -> dict[str, Any]:
        """As files hold them. Boxes go without saying."""
        settings = super().settings | {"shape": describe(self.shape)}
        if self.shape == BOXES:
            del settings["shape"]
        return settings

    def stages(self) -> Sequence[Stage]:
        raise NotImplementedError

    def agility(self) -> Agility:
        return Agility()

    def trust(self, state: State) -> Array:
        """A factor in 0..1 on each track's gains. It settles contests and forbids no match."""
        return jnp.ones_like(state.scores)

    def cues(
        self, state: State, detections: Features, tracks: Features
    ) -> tuple[Features, Features]:
        """The two sides, with the `cues` that the stages' costs read and the `reach` they need."""
        return detections, tracks

    def is_in_doubt(self, state: State, detections: Features, tracks: Features) -> Array:
        """The detections for which geometry alone is not enough."""
        return jnp.ones_like(detections.embedded)

    def init(self, max_tracks: int = 128, embedding_size: int = 0) -> State:
        """A state with no tracks. Lost and tentative tracks take up slots too.

        >>> Tracker().init(max_tracks=4).ids.tolist()
        [-1, -1, -1, -1]
        """
        return jax.device_put(self.empty_state(max_tracks, embedding_size))

    def empty_state(self, max_tracks: int, embedding_size: int) -> State:
        """As `init`, in NumPy arrays."""
        state = State.empty(max_tracks, embedding_size)
        for part in self.motion, self.appearance, self.life:
            state = part.prepare(self.shape, state)
        return state

    @jax.jit
    def step(
        self,
        state: State,
        detections: Detections,
        dt: ArrayLike = 1 / 30,
        warp: ArrayLike | None = None,
        frame_size: Any = None,
    ) -> tuple[State, Tracks]:
        """Tracks one frame. Pure: it works under `jit`, `vmap` and `scan`.

        Args:
            state: From `init` or the last step.
            detections: From `Detections.pad`.
            dt: Seconds since the last frame.
            warp: The camera's motion, as a 2x3 affine map from the last frame to this one.
            frame_size: The picture's width and height, by which a tracker knows who has left.

        >>> import cuetrack_jax as ct
        >>> tracker, frame = ct.generalist(), Detections.pad([[0, 0, 10, 20]], [0.9], capacity=2)
        >>> state, tracks = tracker.step(tracker.init(max_tracks=4), frame)
        >>> tracks.detection_ids.tolist()
        [1, -1]
        """
        camera = Camera.of(dt, warp, frame_size)
        before, detections, camera = varying_like((state, detections, camera), self)
        stages, life = self._stages_for(before), self.life
        state, delay, is_copy = self.motion.time_step(before, detections, camera.dt)
        state, found, expected = self._features(
            self._advance(state, camera._replace(delay=delay)), detections
        )

        review = functools.partial(life.review, self.shape, state)
        match = associate(stages, found, expected, review, self.solver)
        predicted, state = state, life.miss(state, match.rows != NONE)

        newborn = (match.slots == NONE) & life.may_start(state, found.weights, found.kinds)
        new_slots, dropped = lifecycle.find_slots(state, newborn, found.weights)
        sighting = self._sight(predicted, detections, found, match, new_slots)
        news, seconds = sighting.only_births(is_copy), camera.dt + delay
        state = self._observe(state, news, found.embeddings, seconds)
        state = life.judge(self.shape, state, news, match.findings, seconds)

        slots = jnp.maximum(match.slots, new_slots)
        tracks = self._report(before, state, detections, slots, self._blend(state, sighting))
        tracks = tracks._replace(dropped_tracks=dropped, rounds=match.rounds)
        return state._replace(last_dt=camera.dt), tracks

    @jax.jit
    def predict(
        self,
        state: State,
        dt: ArrayLike = 1 / 30,
        warp: ArrayLike | None = None,
        frame_size: Any = None,
    ) -> tuple[State, Tracks]:
        """Passes a frame on which the detector did not run. No track counts it as a miss."""
        before, camera = varying_like((state, Camera.of(dt, warp, frame_size)), self)
        state = self._advance(before, camera)
        nothing = Detections.pad([], [], capacity=0, shape=self.shape)
        geometry = self.shape.geometry(state.motion.mean)
        return state, self._report(before, state, nothing, jnp.zeros(0, jnp.int32), geometry)

    @jax.jit
    def wants_embeddings(
        self,
        state: State,
        detections: Detections,
        dt: ArrayLike = 1 / 30,
        warp: ArrayLike | None = None,
        frame_size: Any = None,
    ) -> Array:
        """Before such a `step`, [D] flags for the rows whose appearance could matter to it."""
        camera = Camera.of(dt, warp, frame_size)
        state, detections, camera = varying_like((state, detections, camera), self)
        state, delay, _ = self.motion.time_step(state, detections, camera.dt)
        state, found, expected = self._features(
            self._advance(state, camera._replace(delay=delay)), detections
        )
        return (found.kinds == HIGH) & self.is_in_doubt(state, found, expected)

    @jax.jit
    def gains(
        self,
        state: State,
        detections: Detections,
        dt: ArrayLike = 1 / 30,
        warp: ArrayLike | None = None,
        frame_size: Any = None,
    ) -> Array:
        """[D, T]: the matrix that the first stage of such a `step` would solve.

        A pair above 0 is worth matching, and one at -inf is forbidden. The matrix is
        differentiable in the boxes, the embeddings and the tracker's settings.

        >>> import cuetrack_jax as ct
        >>> tracker, frame = ct.generalist(), Detections.pad([[0, 0, 10, 20]], [0.9], capacity=2)
        >>> state, _ = tracker.step(tracker.init(max_tracks=4), frame)
        >>> (tracker.gains(state, frame) > 0).tolist()
        [[True, False, False, False], [False, False, False, False]]
        """
        self, state, detections = without_padding(self, state, detections)
        camera = Camera.of(dt, warp, frame_size)
        state, detections, camera = varying_like((state, detections, camera), self)
        state, delay, _ = self.motion.time_step(state, detections, camera.dt)
        state, found, expected = self._features(
            self._advance(state, camera._replace(delay=delay)), detections
        )
        return stage_gains(self._stages_for(state)[0], found, expected)

    def _stages_for(self, state: State) -> list[Stage]:
        return [s for s in self.stages() if state.embeddings.size or not s.needs_embeddings]

    def _dormancy(self, state: State) -> ArrayLike | None:
        wanted = [stage.dormancy for stage in self._stages_for(state) if stage.dormancy is not None]
        return functools.reduce(jnp.maximum, wanted) if wanted else None

    @phase
    def _advance(self, state: State, camera: Camera) -> State:
        """Predicts the tracks, and ends those that cannot be found any more."""
        state = self.motion.predict(self.shape, state, camera, self.agility())
        state = self.life.expire(self.shape, state, camera, self._dormancy(state))
        return lifecycle.remove(state, ~self.shape.geometry(state.motion.mean).is_proper)

    @phase
    def _features(self, state: State, detections: Detections) -> tuple[State, Features, Features]:
        """The detections and the predicted tracks, as the stages see them."""

        def side(geometry: Any, kinds: Array, classes: Array, *rest: Array) -> Features:
            geometry = self.motion.widen(geometry)
            return Features(
                geometry, self.shape.bounds(geometry), kinds, self.groups(classes), *rest
            )

        scores = jnp.where(detections.usable(self.shape), detections.scores, -1)
        state, levels, strengths = self.life.grade(state, scores, self.groups(detections.classes))
        # A weak detection is mostly a hidden object, whose crop shows what hides it.
        size = state.embeddings.shape[1]
        embedded = appearance.of_detections(detections.embeddings, levels == HIGH, size)
        geometry = self.shape.split(detections.boxes)
        found = side(geometry, levels, detections.classes, strengths, *embedded)
        embedded = state.embeddings, self.appearance.is_known(state)
        geometry = self.shape.geometry(state.motion.mean)
        expected = side(geometry, state.status, state.classes, self.trust(state), *embedded)
        return state, *self.cues(state, found, expected)

    @phase
    def _sight(
        self,
        predicted: State,
        detections: Detections,
        found: Features,
        match: Association,
        new_slots: Array,
    ) -> Sighting:
        """Gathers each slot's detection, for the matched tracks and the newborn alike."""
        rows = jnp.maximum(match.rows, invert(new_slots, len(match.rows)))
        expected = self.shape.geometry(predicted.motion.mean)
        geometry = row_of(self.shape.split(detections.boxes), rows)
        # Padding, though never read, would make gradients NaN.
        geometry = jax.tree.map(functools.partial(jnp.where, rows != NONE), geometry, expected)
        return Sighting(
            rows,
            born=rows != match.rows,
            missed=(rows == NONE) & (predicted.status != FREE),
            was_missing=lifecycle.is_missing(predicted),
            recovered=match.recovered,
            confident=take(found.kinds, rows) == HIGH,
            embedded=take(found.embedded, rows),
            geometry=geometry,
            scores=take(detections.scores, rows),
            strengths=take(found.weights, rows),
            classes=take(detections.classes, rows),
            groups=take(found.groups, rows),
        )

    @phase
    def _observe(self, state: State, sighting: Sighting, embeddings: Array, dt: Array) -> State:
        may_jump = self._dormancy(state) is not None
        state = self.motion.update(self.shape, state, sighting, dt, may_jump=may_jump)
        if embeddings.size:
            state = self.appearance.remember(state, sighting, embeddings)
        return lifecycle.record_hits(state, sighting)

    def _blend(self, state: State, sighting: Sighting) -> Any:
        """The geometry to report: `detection_share` of the way from the filter to the detection."""

        def between(filtered: Array, detected: Array) -> Array:
            towards = jnp.where(sighting.seen, detected - filtered, 0)
            return filtered + self.detection_share * towards

        own = self.shape.geometry(state.motion.mean)
        aligned = self.shape.align(own, sighting.geometry)
        if aligned is not own:  # the detector's convention, such as for angles, is the user's
            own = jax.tree.map(functools.partial(jnp.where, sighting.seen), aligned, own)
        return jax.tree.map(between, own, sighting.geometry)

    def _report(
        self, before: State, state: State, detections: Detections, slots: Array, geometry: Any
    ) -> Tracks:
        """The result for each slot, and for each detection, whose track is in `slots`."""
        ids = jnp.where(self.life.is_shown(state), state.ids, NONE)
        boxes = jnp.where((state.status != FREE)[:, None], geometry.stack(), 0)
        detection_ids = barrier(jnp.where(slots != NONE, take(ids, slots), NONE))
        tracked = detection_ids != NONE
        columns = zip(jnp.unstack(geometry.stack(), axis=1), detections.boxes.T, strict=True)
        rows = joined(
            [jnp.where(tracked, take(barrier(own), slots), given) for own, given in columns]
        ).T
        return Tracks(
            ids=ids,
            boxes=boxes,
            scores=state.scores,
            classes=state.classes,
            detection_ids=detection_ids,
            detection_boxes=rows,
            detection_classes=jnp.where(tracked, take(state.classes, slots), detections.classes),
            dropped_tracks=jnp.int32(0),
            dropped_detections=detections.dropped,
            invalid_detections=count(detections.valid & ~detections.usable(self.shape)),
            rounds=jnp.int32(0),
            ended_ids=jnp.where(before.ids != state.ids, before.ids, NONE),
        )

    def groups(self, classes: Array) -> Array:
        """Equal for classes that count as one."""
        if not self.match_classes:
            return jnp.zeros_like(classes)
        for group in self.class_groups:
            for member in group:
                classes = jnp.where(classes == member, group[0], classes)
        return classes
