"""The one command for anybody with a GPU: checks its IDs, times it, and writes a file to send us.

python -m benchmarks.gpu [--data MOT17] [--quick]

Without a GPU, it prints what the compiler plans for an H100. `--quick` also runs on a CPU.
"""

import functools
import itertools
import json
import os
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tyro
from flax import nnx

import cuetrack_jax as ct
from benchmarks import h100, peers, workloads
from benchmarks.timing import race
from cuetrack_jax.detectors.rgtrack import RGTrackDetector
from cuetrack_jax.models.rgtrack.network import RGTrackNetwork
from cuetrack_jax.runtime import steps
from cuetrack_jax.runtime.capacity import Capacity
from cuetrack_jax.runtime.devices import Place, cores, place_for_cameras
from cuetrack_jax.runtime.engine import Engine
from cuetrack_jax.synthetic.benchmark import write_sequence
from cuetrack_jax.synthetic.render import render_frame
from cuetrack_jax.synthetic.scene import generate_scene
from cuetrack_jax.training.devices import Devices
from cuetrack_jax.training.reid import data as reid_data
from cuetrack_jax.training.reid import generated as reid_generated
from cuetrack_jax.training.reid.recipe import ReIDRecipe
from cuetrack_jax.training.reid.task import ReIDTask
from cuetrack_jax.training.rgtrack import data as rgtrack_data
from cuetrack_jax.training.rgtrack import generated as rgtrack_generated
from cuetrack_jax.training.rgtrack.recipe import RGTrackRecipe
from cuetrack_jax.training.rgtrack.task import RGTrackTask
from cuetrack_jax.training.step import Stepper

ROWS, SLOTS = 64, 128
_FRAMES = 100
_SOLVERS = ("auction", "kernel")
_CONFIGS = Path(__file__).parents[1] / "configs"

Check = tuple[str, Callable[[], dict[str, Any]]]  # a name, and what measures it


def main(
    data: Path | None = None,
    detections: str = "yolox",
    streams: tuple[int, ...] = (64, 1024),
    rounds: int = 5,
    quick: bool = False,
    out: Path = Path("runs/gpu.json"),
) -> None:
    """Runs the default tracker with room for 64 detections and 128 tracks, and both networks.

    Args:
        data: MOT17's folder. Default: generated scenes.
        detections: The file in each sequence's det/.
        streams: How many to track at once.
        rounds: Timed rounds; the median counts.
        quick: Four streams, one solver, small networks and two rounds, to see that all of it runs.
        out: The file of results. It holds the machine's kind, figures, and errors' first lines.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # so that peaks can be read
    if jax.default_backend() == "cpu" and not quick:
        if not h100.is_available():
            raise SystemExit("JAX sees no GPU: see docs/gpu.md, or pass --quick to try the CPU")
        return _describe(streams)
    clips, device = _clips(workloads.load_tables(data, detections)), jax.local_devices()[0]
    streams, solvers, rounds = ((4,), _SOLVERS[:1], 2) if quick else (streams, _SOLVERS, rounds)
    machine = {"device": device.device_kind, "cores": cores(), "jax": jax.__version__}
    machine |= {"scenes": "real" if data else "generated", "quick": quick}
    results: dict[str, dict] = {"machine": machine}
    print(*machine.values(), sep=", ")
    out.parent.mkdir(parents=True, exist_ok=True)
    for name, measure in [*_tracking(clips, streams, solvers, rounds), *_networks(quick, rounds)]:
        results[name] = {"error": "the process ended here"}
        out.write_text(json.dumps({"version": 1} | results, indent=1))
        try:
            results[name] = measure()
        except Exception as error:  # the other checks can still tell us something
            traceback.print_exc()
            results[name] = {"error": f"{type(error).__name__}: {error}".splitlines()[0][:300]}
        print(f"{name:42}", ", ".join(f"{k}: {v}" for k, v in results[name].items()), flush=True)
    machine["peak GB"] = round((device.memory_stats() or {}).get("peak_bytes_in_use", 0) / 1e9, 1)
    out.write_text(json.dumps({"version": 1} | results, indent=1))
    print(f"Wrote {out}")
    if failed := [
        name for name, one in results.items() if one.get("error") or one.get("other IDs")
    ]:
        raise SystemExit(f"failed: {'; '.join(failed)}")
    return None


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


def _tracking(
    clips: list[ct.Table], streams: tuple[int, ...], solvers: tuple[str, ...], rounds: int
) -> Iterator[Check]:
    def measure(way: Callable, solver: str, count: int, devices: Any) -> dict[str, Any]:
        numbers = [stream % len(clips) for stream in range(count)]
        run = way(ct.generalist(solver=solver), [clips[at] for at in numbers], devices)
        timing = race({"run": run}, rounds)["run"]
        pairs = zip(run()(), numbers, strict=True)
        return {
            "frames/s": round(count * _FRAMES / timing.seconds),
            "compile s": round(timing.first_extra, 1),
            "other IDs": sum(not np.array_equal(ids, expected(at)) for ids, at in pairs),
        }

    def peer() -> dict[str, Any]:
        seconds = race({"run": peers.trackforge_run(clips)}, rounds)["run"].seconds
        return {"frames/s": round(len(clips) * _FRAMES / seconds)}

    expected = functools.cache(lambda number: _on_a_cpu(clips[number]).ids)
    on_cpu = min(8 * cores(), max(streams))  # the runtime gives so few to no accelerator
    for name, way in _WAYS.items():
        if way is not _scan:
            yield (
                f"CPU, {on_cpu} streams, {name}",
                functools.partial(measure, way, "auction", on_cpu, None),
            )
    for solver, count, (name, way) in itertools.product(solvers, streams, _WAYS.items()):
        check = functools.partial(measure, way, solver, count, jax.local_devices()[:1])
        yield f"{count} streams, {name}, {solver}", check
    chosen = {str(count): place_for_cameras(count, None).is_accelerator for count in streams}
    yield "cameras that go to the GPU by default", chosen.copy
    if peers.is_installed(peers.TRACKFORGE):
        yield "one core of trackforge", peer


# Each way gives a run to time, which gives a function that fetches each stream's IDs.


def _scan(tracker: ct.Tracker, clips: list[ct.Table], devices: Any) -> Callable:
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


def _update(tracker: ct.Tracker, clips: list[ct.Table], devices: Any) -> Callable:
    frames = functools.cache(lambda clip: [(f.boxes, f.scores) for f in peers.split_frames(clip)])
    calls = [dict(enumerate(call)) for call in zip(*map(frames, clips), strict=True)]
    batch = ct.StreamBatch(tracker, len(clips), capacity=ROWS, devices=devices)
    for camera in calls[0]:
        batch.join(camera)

    def run() -> Callable:
        batch.reset()
        results = list(map(batch.update, calls))
        each = (np.concatenate([found[camera].ids for found in results]) for camera in calls[0])
        return lambda: [ids[ids > 0] for ids in each]

    return run


def _update_arrays(tracker: ct.Tracker, clips: list[ct.Table], devices: Any) -> Callable:
    frames = list(zip(*workloads.padded(clips, _FRAMES, ROWS), strict=True))
    frames = jax.device_put(frames) if devices else frames
    batch = ct.StreamBatch(tracker, len(clips), capacity=ROWS, devices=devices)

    def run() -> Callable:
        batch.reset()
        ids = [batch.update_arrays(*frame).ids for frame in frames]
        return functools.partial(_by_stream, jax.block_until_ready(ids))

    return run


def _track_sequences(tracker: ct.Tracker, clips: list[ct.Table], devices: Any) -> Callable:
    def run() -> Callable:
        results = ct.track_sequences(tracker, clips, devices=devices)
        return lambda: [rows.ids for rows in results]

    return run


_WAYS: dict[str, Callable] = {
    "scan": _scan,
    "update": _update,
    "update_arrays": _update_arrays,
    "track_sequences": _track_sequences,
}


def _networks(quick: bool, rounds: int) -> Iterator[Check]:
    """The papers' recipes, or the brief ones, with random weights on generated pictures."""

    def inference() -> dict[str, Any]:
        layout = rgtrack.network
        network = RGTrackNetwork(layout, dtype=rgtrack.loop.dtype, rngs=nnx.Rngs(0))
        network.eval()
        detector = RGTrackDetector(nnx.jit(RGTrackNetwork.fuse)(network))
        scene = generate_scene(frames=1, width=layout.input_width, height=layout.input_height)
        run = functools.partial(detector, [render_frame(scene, 0)])
        return {"frames/s": round(1 / race({"run": run}, 10 * rounds)["run"].seconds, 1)}

    def training(make_task: Callable[[list[Path]], Any]) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            scene = generate_scene(1, frames=24, people=24, width=768, height=512)
            write_sequence(Path(folder), scene, images=True)
            task = make_task([Path(folder)])
            devices = Devices(task.loop.batch_size)
            batches = itertools.repeat(task.batch(0, devices.rows))
        stepper = Stepper(task, task.build(), devices)
        losses: list[float] = []
        state = stepper.initial_state()

        def step() -> None:
            nonlocal state
            state, scalars = stepper.step(state, batches, len(losses))
            if scalars is None:
                raise FloatingPointError(f"step {len(losses)} was not finite")
            losses.append(round(scalars["loss"], 3))

        timing = race({"step": step}, 2 * rounds)["step"]
        rate = task.loop.batch_size * task.loop.accumulate / timing.seconds
        figures = {"images/s": round(rate, 1), "compile s": round(timing.first_extra, 1)}
        return figures | {"first and last loss": [losses[0], losses[-1]]}

    def rgtrack_task(folders: list[Path]) -> RGTrackTask:
        classes = len(rgtrack.network.classes)
        return RGTrackTask(rgtrack, rgtrack_data.load_dataset(folders, rgtrack.data, classes))

    def reid_task(folders: list[Path]) -> ReIDTask:
        return ReIDTask(reid, reid_data.load_dataset(folders, reid))

    rgtrack, reid = rgtrack_generated.BRIEF_RECIPE, reid_generated.BRIEF_RECIPE
    if not quick:
        rgtrack = RGTrackRecipe.read(_CONFIGS / "rgtrack_paper.toml")
        rgtrack = rgtrack.replace({"augmentation.scales": [1.0]}, "the benchmark")
        reid = ReIDRecipe.read(_CONFIGS / "reid_paper.toml").replace({"init": ""}, "the benchmark")
    yield "RGTrack, a frame to boxes", inference
    yield "RGTrack, a training step", functools.partial(training, rgtrack_task)
    yield "embedder, a training step", functools.partial(training, reid_task)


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
