"""Traces the library with its annotations enforced and no implicit promotion. Nothing compiles.

A script, because the annotations are hooked when the package is first imported.
"""

import jax
import numpy as np
from jaxtyping import AbstractArray, TypeCheckError, install_import_hook, jaxtyped

import tests.manners.checker  # noqa: F401 (the hook finds it by name)

CHECKED = ["cuetrack_jax.core", "cuetrack_jax.trackers"]

with install_import_hook(CHECKED, "tests.manners.checker.shapes_only"):
    import cuetrack_jax as ct
    from cuetrack_jax.core.indexing import largest_at


def floats(*shape):
    return jax.ShapeDtypeStruct(shape, np.float32)


def check_fields(*records):
    """The hook sees no named tuple. An axis's letter means one size in all of these."""
    with jaxtyped("context"):
        for record in records:
            for name, hint in type(record).__annotations__.items():
                if isinstance(hint, type) and issubclass(hint, AbstractArray):
                    assert isinstance(getattr(record, name), hint), name


def trace_tracker(tracker, rows=6, slots=10, embedding=0):
    def run(state, boxes, scores, embeddings, warp):
        detections = ct.Detections.pad(boxes, scores, rows, embeddings=embeddings)
        tracker.wants_embeddings(state, detections)
        state, tracks = tracker.step(state, detections, 0.1, warp, (640, 480))
        check_fields(detections, state, state.motion, tracks)
        return tracker.predict(state)[0]

    state = tracker.empty_state(slots, embedding)
    frame = floats(rows + 1, tracker.shape.columns), floats(rows + 1), floats(rows + 1, embedding)
    after = jax.eval_shape(run, state, *frame, floats(2, 3))
    assert jax.tree.all(jax.tree.map(lambda a, b: a.dtype == b.dtype, state, after))


def trace_building_blocks(dtype):
    def run(a, b):
        motion = ct.kalman.predict(ct.kalman.initiate(a[:, :4]), 0.1, np.eye(2, 3))
        found = ct.kalman.update(motion, a[:, :4]).boxes
        cost = sum(measure(found, b[:, :4]) for measure in (ct.iou, ct.giou, ct.diou, ct.hmsiou))
        cost += ct.rotated_iou(a[:, :5], b[:, :5]) + ct.iou_3d(a, b)
        return cost, ct.auction(cost, 0.5)

    assert jax.eval_shape(run, np.ones((3, 7), dtype), np.ones((5, 7), dtype))[0].dtype == dtype


def main():
    jax.config.update("jax_numpy_dtype_promotion", "strict")
    jax.config.update("jax_numpy_rank_promotion", "raise")
    jax.config.update("jax_enable_x64", True)  # so that a default dtype shows as a mismatch
    trace_building_blocks(np.float32)
    trace_building_blocks(np.float64)
    for shape in (ct.Points(size=1), ct.OrientedBoxes(), ct.Boxes3D()):
        trace_tracker(ct.generalist(shape=shape))
    with jax.enable_x64(False):
        trace_tracker(ct.generalist(solver="kernel"))
    trace_tracker(ct.generalist(), rows=264, slots=280, embedding=3)
    trace_tracker(ct.bytetrack())
    for preset in (ct.cuetrack, ct.cuetrack_plus, ct.rgtrack):
        trace_tracker(preset(), embedding=3)
    try:
        largest_at(jax.numpy.zeros(3, "i4"), jax.numpy.zeros(1, "i4"), 2)
    except TypeCheckError:
        print("annotations are enforced")


if __name__ == "__main__":
    main()
