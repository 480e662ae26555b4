"""`Tracker.gains`: what the first stage solves, and its gradients."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import cuetrack_jax as ct

ROWS, SLOTS, SIZE, OBJECTS = 6, 8, 4, 4
PAPERS = [ct.bytetrack(), ct.cuetrack_plus(), ct.rgtrack(confirm_hits=2)]
SHAPES = [ct.Boxes(), ct.Points(size=40), ct.Boxes3D()]  # the last uses the oriented boxes too
TRACKERS = [*PAPERS, *(ct.generalist(shape=shape) for shape in SHAPES)]

quick_jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
step = quick_jit(ct.Tracker.step)


def frame(shape, time):
    """Four objects that overlap, then padding that holds zeros and NaN."""
    rng = np.random.default_rng(time)
    x, y = 100 + 15.0 * np.arange(OBJECTS) + 2 * time, np.full(OBJECTS, 100.0)
    sides = np.tile([40, 80], (OBJECTS, 1))
    rows = {
        "boxes": np.c_[x, y, x + 40, y + 80],
        "points": np.c_[x, y],
        "boxes_3d": np.c_[x, y, y, sides, sides[:, 0], y / 200],
    }[shape.name]
    rows += rng.normal(0, 0.01, rows.shape) * np.minimum(rows, 50)
    looks = np.eye(SIZE) + rng.normal(0, 0.15, (OBJECTS, SIZE))
    looks[3] = 0  # none
    found = ct.Detections.pad(rows, rng.uniform(0.8, 0.9, OBJECTS), ROWS, embeddings=looks)
    return found._replace(
        boxes=found.boxes.at[-1].set(np.nan), embeddings=found.embeddings.at[-1].set(np.nan)
    )


@quick_jit
def total_and_gradients(tracker, state, detections):
    def total(tracker, boxes, embeddings, remembered):
        given = detections._replace(boxes=boxes, embeddings=embeddings)
        gains = tracker.gains(state._replace(embeddings=remembered), given)
        return jnp.where(jnp.isfinite(gains), gains, 0).sum(), gains

    inputs = tracker, detections.boxes, detections.embeddings, state.embeddings
    return jax.value_and_grad(total, (0, 1, 2, 3), has_aux=True)(*inputs)


@pytest.fixture(scope="module", params=TRACKERS, ids=lambda t: f"{t.name}-{t.shape.name}")
def case(request):
    tracker = request.param
    state = tracker.init(SLOTS, SIZE)
    for time in range(8):
        state, _ = step(tracker, state, frame(tracker.shape, time))
    return tracker, state, frame(tracker.shape, 8)


def test_the_best_matching_of_the_gains_is_the_steps(case):
    tracker, state, detections = case
    gains = np.asarray(total_and_gradients(*case)[0][1])
    assert (gains[OBJECTS:] == -np.inf).all() and (gains[:, state.status == 0] == -np.inf).all()
    assert (gains > 0).sum() > OBJECTS  # there is a choice
    slots = linear_sum_assignment(gains.clip(0), maximize=True)[1][:OBJECTS]
    ids = step(tracker, state, detections)[1].detection_ids[:OBJECTS]
    assert ids.tolist() == state.ids[slots].tolist() and min(ids) > 0


def test_gradients_are_the_slopes_despite_padding(case):
    tracker, state, detections = case
    gradients = total_and_gradients(*case)[1]
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
    assert any(jax.tree.leaves(gradients[0]))
    for name, gradient, nudge in ("boxes", gradients[1], 0.01), ("embeddings", gradients[2], 0.003):
        assert not gradient[OBJECTS:].any()
        if name == "embeddings" and tracker.name == "bytetrack":
            continue
        values, length = getattr(detections, name), np.linalg.norm(gradient)
        ahead, behind = (
            total_and_gradients(tracker, state, detections._replace(**{name: moved}))[0][0]
            for moved in (values + sign * nudge * gradient / length for sign in (1, -1))
        )
        assert (ahead - behind) / (2 * nudge) == pytest.approx(length, rel=0.1)


def test_without_tracks_or_detections_gradients_are_zero(case):
    tracker, state, detections = case
    nothing = jax.tree.map(jnp.zeros_like, detections)
    for given in (tracker.init(SLOTS, SIZE), detections), (state, nothing):
        (_, gains), gradients = total_and_gradients(tracker, *given)
        assert (gains == -np.inf).all() and not any(map(np.any, jax.tree.leaves(gradients)))


def test_gains_are_the_limit_less_the_cost():
    tracker, detections = ct.bytetrack(), frame(ct.Boxes(), 0)
    state, _ = step(tracker, tracker.init(SLOTS, SIZE), detections)
    gains = total_and_gradients(tracker, state, detections)[0][1]
    boxes, scores = detections.boxes[:OBJECTS], detections.scores[:OBJECTS, None]
    expected = tracker.high_limit - (1 - ct.iou(boxes, boxes) * scores)
    np.testing.assert_allclose(gains[:OBJECTS, :OBJECTS], expected, atol=1e-5)


def test_gradients_reach_the_embeddings_of_earlier_frames():
    tracker = ct.generalist()
    frames = jax.tree.map(lambda *x: np.nan_to_num(x), *(frame(ct.Boxes(), t) for t in range(6)))

    @quick_jit
    @jax.value_and_grad
    def total(embeddings):
        state, _ = jax.lax.scan(tracker.step, start, frames._replace(embeddings=embeddings))
        return jnp.diag(tracker.gains(state, last))[:3].sum()

    start, last = tracker.init(SLOTS, SIZE), frame(ct.Boxes(), 6)
    gradient = total(frames.embeddings)[1]
    length = np.linalg.norm(gradient)
    ahead, behind = (total(frames.embeddings + s * gradient / length)[0] for s in (0.003, -0.003))
    assert (ahead - behind) / 0.006 == pytest.approx(length, rel=0.1)
