"""Many streams on a GPU: timed where there is one, and otherwise compiled for an H100.

python -m benchmarks.gpu [--data MOT17]
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tyro

import cuetrack_jax as ct
from benchmarks import h100, peers, workloads
from benchmarks.timing import race
from cuetrack_jax.runtime import steps
from cuetrack_jax.runtime.capacity import Capacity
from cuetrack_jax.runtime.devices import Place
from cuetrack_jax.runtime.engine import Engine

ROWS, SLOTS = 64, 128
_FRAMES = 100
_SOLVERS = ("auction", "kernel")


def main(
    data: Path | None = None,
    detections: str = "yolox",
    streams: tuple[int, ...] = (1024,),
    rounds: int = 5,
) -> None:
    """Runs the default tracker with room for 64 detections and 128 tracks a stream.

    Args:
        data: MOT17's folder. Default: generated scenes.
        detections: The file in each sequence's det/.
        streams: How many to track at once.
        rounds: Timed rounds; the median counts.
    """
    if jax.default_backend() == "gpu":
        _time(workloads.load_tables(data, detections), streams, rounds)
    elif h100.is_available():
        _describe(streams)
    else:
        raise SystemExit("no GPU, and no CUDA compiler either; see benchmarks/h100.py")


def paths(tracker: ct.Tracker, streams: int) -> dict[str, tuple]:
    """What each way of tracking compiles: a function of all streams, then its arguments."""
    one = tracker.empty_state(SLOTS, 0), ct.Detections.pad([], [], ROWS)
    found = {"vmap(step)": (jax.vmap(tracker.step), *_repeated(one, streams))}
    for name, frames in ("update_arrays", 1), ("track_sequences", 256):
        engine = Engine([tracker], Capacity(SLOTS, ROWS, 0, frames), Place())
        function = steps.track_frame if frames == 1 else steps.track_frames_in_step
        program = engine.store.program._replace(function=function, streams=streams)
        layouts = (program.inputs, "f4"), (program.settings, "i4"), (program.state, "i4")
        vectors = (np.zeros((streams, layout.size), dtype) for layout, dtype in layouts)
        found[name] = (jax.vmap(program.for_one_stream), *vectors)
    return found


def _describe(streams: tuple[int, ...]) -> None:
    print(f"Compiled for an H100 by jax {jax.__version__}; nothing is run. A loop counts once.")
    print(f"{'':44}{'launches':>9}{'host waits':>12}{'MB written':>12}{'MB scratch':>12}")
    for count in streams:
        for solver in _SOLVERS:
            for name, path in paths(ct.generalist(solver=solver), count).items():
                sizes = h100.footprint(h100.compile_for_h100(*path))
                label = f"{count} streams, {name}, {solver}"
                print(f"{label:44}" + "{:9}{:12}{:12.0f}{:12.1f}".format(*sizes), flush=True)


def _time(tables: list[ct.Table], streams: tuple[int, ...], rounds: int) -> None:
    print(f"{jax.local_devices()[0].device_kind}, jax {jax.__version__}")
    print(f"{'':44}{'frames/s':>12}{'compile s':>11}   against one core of trackforge")
    clips = _clips(tables)
    expected = [rows.ids for rows in map(_on_a_cpu, clips)]
    for count in streams:
        chosen = [clips[stream % len(clips)] for stream in range(count)]
        runs: dict[str, Callable] = {
            f"{way.__name__.strip('_')}, {solver}": way(ct.generalist(solver=solver), chosen)
            for way in (_scan, _update_arrays, _track_sequences)
            for solver in _SOLVERS
        }
        peer = (
            {peers.TRACKFORGE: peers.trackforge_run(clips)}
            if peers.is_installed(peers.TRACKFORGE)
            else {}
        )
        timings = race(runs | peer, rounds)
        for name, run in runs.items():
            rate = count * _FRAMES / timings[name].seconds
            ratios = [f"{rate * timings[p].seconds / len(clips) / _FRAMES:.0f}x" for p in peer]
            same = sum(map(np.array_equal, run()(), expected))
            print(
                f"{f'{count} streams, {name}':44}{rate:12,.0f}{timings[name].first_extra:11.1f}  ",
                *ratios,
                f"({same} of {min(count, len(clips))} clips have the CPU's IDs)",
                flush=True,
            )


# Each way gives a run to time, which gives a function that fetches each stream's IDs.


def _scan(tracker: ct.Tracker, clips: list[ct.Table]) -> Callable:
    @jax.jit
    def track(states: ct.State, frames: ct.Detections) -> jax.Array:
        def step(states: ct.State, frame: ct.Detections) -> tuple[ct.State, jax.Array]:
            states, tracks = jax.vmap(tracker.step)(states, frame)
            return states, tracks.detection_ids

        return jax.lax.scan(step, states, frames)[1]

    boxes, scores, counts = workloads.padded(clips, _FRAMES, ROWS)
    nothing = _repeated(_repeated(ct.Detections.pad([], [], ROWS), len(clips)), _FRAMES)
    frames = nothing._replace(boxes=boxes, scores=scores, valid=np.arange(ROWS) < counts[..., None])
    given = jax.device_put((_repeated(tracker.empty_state(SLOTS, 0), len(clips)), frames))
    return lambda: functools.partial(_by_stream, track(*given).block_until_ready())


def _update_arrays(tracker: ct.Tracker, clips: list[ct.Table]) -> Callable:
    frames = jax.device_put(list(zip(*workloads.padded(clips, _FRAMES, ROWS), strict=True)))
    batch = ct.StreamBatch(tracker, len(clips), capacity=ROWS)
    batch.update_arrays(frames[0][0], frames[0][1], np.full(len(clips), -1))  # joins the cameras

    def run() -> Callable:
        batch.reset()
        ids = [batch.update_arrays(*frame).ids for frame in frames]
        return functools.partial(_by_stream, jax.block_until_ready(ids))

    return run


def _track_sequences(tracker: ct.Tracker, clips: list[ct.Table]) -> Callable:
    def run() -> Callable:
        results = ct.track_sequences(tracker, clips)
        return lambda: [rows.ids for rows in results]

    return run


def _clips(tables: list[ct.Table]) -> list[ct.Table]:
    clips = []
    for table in tables:
        for start in range(0, table.frames.max() - _FRAMES + 1, _FRAMES):
            clip = table[(table.frames > start) & (table.frames <= start + _FRAMES)]
            if np.bincount(clip.frames).max() <= ROWS:
                clips.append(clip.replace(frames=clip.frames - start))
    return clips


def _on_a_cpu(clip: ct.Table) -> ct.Table:
    live = ct.LiveTracker(ct.generalist(), capacity=ROWS)
    ids = np.concatenate([live.update(f.boxes, f.scores).ids for f in peers.split_frames(clip)])
    return clip.in_frame_order().replace(ids=ids)[ids > 0]


def _by_stream(ids: Any) -> list[np.ndarray]:
    return [stream[stream > 0] for stream in np.array(jax.device_get(ids)).swapaxes(0, 1)]


def _repeated(tree: Any, count: int) -> Any:
    return jax.tree.map(lambda leaf: np.broadcast_to(leaf, (count, *leaf.shape)), tree)


if __name__ == "__main__":
    tyro.cli(main)
