"""What the runtime does to XLA on a CPU must change nothing but speed."""

import copy
import gc
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.core import rowwise
from cuetrack_jax.core.barriers import natively
from cuetrack_jax.runtime import engine, programs
from cuetrack_jax.runtime.devices import mesh_of, sharding_of
from cuetrack_jax.runtime.xla import compiler
from tests.scenes import BOX, frames_of, live_ids, padded, scan, scene_table, unpadded_ids

TRACKER = ct.generalist()


def compiled_text(function, *arrays):
    mesh = mesh_of(jax.local_devices(backend="cpu")[:1])
    arrays = jax.device_put(arrays, sharding_of(mesh))
    compiled = compiler.compile_native(partial(programs._in_turn, function), mesh, *arrays)
    return compiled.as_text(), jax.device_get(compiled(*arrays))


def test_the_default_step_is_one_native_function_with_shared_reducers():
    live = ct.LiveTracker(TRACKER)
    live.update([BOX], [0.9])
    store = live._engine.store
    vectors = store.buffers.vectors, live._engine._settings, store.states()
    text, _ = compiled_text(store.program.for_one_stream, *vectors)
    assert 'xla_cpu_small_call="true"' in text.split("\nENTRY ")[1]
    reducers = re.findall(r" reduce\(.*?to_apply=([^,\s]+)", text)
    assert len(set(reducers)) <= 5 < len(reducers) / 4


def test_around_a_sort_only_the_loops_are_native():
    def function(values):
        grown = jax.lax.while_loop(lambda x: x.sum() < 1e6, lambda x: 2 * x + 1, values)
        return jnp.sort(grown), grown.max()

    values = np.random.default_rng(0).random((3, 5000), np.float32)
    text, found = compiled_text(function, values)
    assert "small_call" in text and "small_call" not in text.split("\nENTRY ")[1]
    jax.tree.map(np.testing.assert_array_equal, found, jax.vmap(function)(values))


class Unusual(ct.Tracker):
    """It sorts, scatters, multiplies matrices, reduces in a way of its own, and calls back."""

    def stages(self):
        def cost(pairs):
            apart = jnp.abs(pairs.detection.x1 - pairs.track.x1).clip(max=1e4)
            apart = jnp.nan_to_num(apart, nan=1e4) @ jnp.eye(apart.shape[1])
            least, _ = jax.lax.reduce((apart, -apart), (1e4, 0.0), _least_with_partner, (1,))
            jax.debug.callback(CALLS.append, 1, ordered=True)
            shift = jnp.sort(apart)[:, 0] - least
            return apart + shift.at[jnp.argsort(least)[:2]].add(0.5)[:, None]

        return [ct.Stage(ct.HIGH, ct.TENTATIVE | ct.TRACKED | ct.LOST, cost, 20)]


CALLS = []


def _least_with_partner(a, b):
    return jnp.minimum(a[0], b[0]), jnp.where(a[0] < b[0], a[1], b[1])


def test_a_cost_may_use_any_operation():
    frames = [(BOX + at + np.outer([0, 90, 200], [1, 0, 1, 0]), [0.9] * 3) for at in range(5)]
    frames[3] = frames[3][0][::-1], frames[3][1]
    expected = unpadded_ids(scan(Unusual(), Unusual().init(48), padded(frames, 32))[1], frames)
    CALLS.clear()
    assert live_ids(Unusual(), frames) == expected and expected[3] == [3, 2, 1]
    assert len(CALLS) >= len(frames)


@pytest.mark.parametrize("size", [5, 300])
def test_ranks_equal_numpys_either_way(size):
    def all_three(rows, places, index):
        return (
            rowwise.rank(rows),
            rowwise.pair_in_order(rows, places),
            rowwise.invert(index, size + 3),
        )

    rng, jitted = np.random.default_rng(size), jax.jit(all_three)
    for share in 0, 0.05, 0.5, 1:
        rows = rng.random(size) < share
        places = rng.permutation(size + 3) < rng.integers(rows.sum(), size + 4)
        index = np.where(rows, rng.permutation(size + 3)[:size], -1).astype(np.int32)
        paired, inverse = np.full(size, -1), np.full(size + 3, -1)
        paired[rows] = np.flatnonzero(places)[: rows.sum()]
        inverse[index[rows]] = np.flatnonzero(rows)
        expected = (np.where(rows, rows.cumsum() - 1, -1), rows.sum()), paired, inverse
        for is_native in False, True:
            with natively(is_native):
                jax.tree.map(np.testing.assert_array_equal, jitted(rows, places, index), expected)


def test_results_outlive_the_memory_that_calls_share():
    frames = [frame[:2] for frame in frames_of(scene_table(0)[0])]
    live, batch, kept = ct.LiveTracker(TRACKER), ct.StreamBatch(TRACKER, 1), []
    for boxes, scores in frames:
        in_batch = batch.update_arrays(boxes[None], scores[None], [len(scores)])
        results = live.update(boxes, scores), live.predict(), live.state, in_batch
        kept.append((results, copy.deepcopy(results)))
    for results, copies in kept:
        jax.tree.map(np.testing.assert_array_equal, results, copies)


def test_a_recording_leaves_nothing_for_the_next_in_its_place():
    plain, _ = scene_table(1)
    (expected,) = ct.track_sequences(TRACKER, [plain])
    other, warps = scene_table(2)
    other[:, 7] = 3
    ct.track_sequences(TRACKER, [other], warps=[warps + 0.1], frame_sizes=[(99, 99)])
    np.testing.assert_array_equal(ct.track_sequences(TRACKER, [plain])[0], expected)


def test_trackers_on_many_threads_have_written_when_they_return():
    videos = [[frame[:2] for frame in frames_of(scene_table(seed)[0])] for seed in range(6)] * 4
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(live_ids, [TRACKER] * len(videos), videos))
    assert found == [live_ids(TRACKER, video) for video in videos]


class Marked(ct.Tracker):
    def empty_state(self, *sizes):
        return super().empty_state(*sizes)._replace(per_stream={"mark": np.int32(0)})

    def step(self, *arguments):
        state, tracks = ct.bytetrack().step(*arguments)
        return state.with_arrays(mark=jnp.int32(7)), tracks


def test_a_constant_integer_keeps_its_value_even_with_jit_disabled():
    live = ct.LiveTracker(Marked())
    with jax.disable_jit():
        assert live.update([BOX, BOX + 300], [0.9, 0.9]).ids.tolist() == [1, 2]
    assert live.state.per_stream["mark"] == 7


def test_an_interruption_while_growing_loses_no_track(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    live = ct.LiveTracker(TRACKER)
    live.update([BOX + 300, BOX], [0.9, 0.9])
    monkeypatch.setattr(engine.Store, "set_states", interrupt)
    with pytest.raises(KeyboardInterrupt):
        live.update(np.tile(BOX, (40, 1)), np.ones(40))
    assert live.update([BOX], [0.9]).ids.tolist() == [2]


def test_the_heap_is_hidden_only_while_compiling_ahead(monkeypatch):
    frozen = []
    monkeypatch.setattr(programs, "compiled", lambda _: frozen.append(gc.get_freeze_count()))
    programs._compile_unnoticed(None)
    assert frozen[0] > 10_000 > gc.get_freeze_count()


def test_an_application_that_freezes_the_heap_meanwhile_keeps_it_so(monkeypatch):
    monkeypatch.setattr(programs, "compiled", lambda _: gc.freeze())
    programs._compile_unnoticed(None)
    frozen = gc.get_freeze_count()
    gc.unfreeze()
    assert frozen > 10_000
