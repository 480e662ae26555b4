"""Our trackers against trackforge and Roboflow's, NumPy in to NumPy out.

python -m benchmarks.speed [--data MOT17]
"""

import functools
import os
import resource
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import tyro
from matplotlib.figure import Figure

import cuetrack_jax as ct
from benchmarks import peers, workloads
from benchmarks.timing import race
from cuetrack_jax.io.mot_arrays import ID, to_mot
from cuetrack_jax.io.tracker_config import load_tracker
from cuetrack_jax.runtime.capacity import size_for
from cuetrack_jax.trackers.registry import DEFAULT_TRACKER, TRACKERS

Tables = list[ct.Table]
Run = Callable[[], list[np.ndarray]]  # gives each stream's IDs, in order of frames and rows
_CROWD_FRAMES = 200
_WINDOW = 3000  # frames; hindsight takes a longer recording in several windows


def main(
    data: Path | None = None,
    detections: str = "yolox",
    tracker: str = DEFAULT_TRACKER,
    rounds: int = 9,
    plot: Path = Path("runs/scaling.png"),
) -> None:
    """Prints microseconds a frame, and how many times as fast as each peer that is.

    Args:
        data: MOT17's folder. Default: generated scenes.
        detections: The file in each sequence's det/.
        tracker: A name or a file of settings.
        rounds: Timed rounds; the median counts.
        plot: Where to draw time against the size of a crowd.
    """
    tables = workloads.load_tables(data, detections)
    densest = max(tables, key=lambda table: len(table) / _frames([table]))
    bench = Bench(load_tracker(tracker), rounds)
    print(f"{tracker} on {data or 'generated scenes'}, jax {jax.__version__}", end=", ")
    print(f"device {jax.local_devices()[0].device_kind}, {os.cpu_count()} cores")
    for peer in {peers.TRACKFORGE, peers.ROBOFLOW} - set(bench.peers):
        print(f"{peer} is not installed and is skipped")
    print(f"{'':38}{'us/frame':>9}{'cores':>7}{'compile s':>11}   peers")
    bench.compare(f"track_sequences, {len(tables)} sequences", recorded, tables)
    bench.compare(f"track_sequences, {9 * len(tables)} streams", recorded, tables, repeats=9)
    bench.compare("LiveTracker.update", live, tables, with_roboflow=True)
    bench.compare(f"StreamBatch.update, {9 * len(tables)} cameras", cameras, tables, repeats=9)
    bench.compare(f"update_arrays, {9 * len(tables)} cameras", arrays, tables, repeats=9)
    _embeddings(bench, tables)
    _trackers(tables, rounds)
    _crowds(bench, densest[densest.frames <= _CROWD_FRAMES], plot)
    _length(bench, workloads.end_to_end(densest, 4))
    _hindsight(bench, tables)
    sparse = min(tables, key=lambda table: len(table) / _frames([table]))
    _length(bench, workloads.end_to_end(sparse, 1 + _WINDOW // _frames([sparse])), refine=True)
    print(f"Peak memory of this process: {resource.getrusage(0).ru_maxrss / 1024:.0f} MB")


def recorded(tracker: ct.Tracker, tables: Tables) -> Run:
    arrays = list(map(to_mot, tables))
    return lambda: [rows[:, ID] for rows in ct.track_sequences(tracker, arrays)]


def live(tracker: ct.Tracker, tables: Tables) -> Run:
    def track(frames: list[tuple]) -> np.ndarray:
        update = ct.LiveTracker(tracker).update
        return np.concatenate([update(*frame).ids for frame in frames])

    streams = list(map(_live_frames, tables))
    return lambda: list(map(track, streams))


def cameras(tracker: ct.Tracker, tables: Tables) -> Run:
    streams = list(map(_live_frames, tables))
    calls = [
        {camera: frames[at] for camera, frames in enumerate(streams) if at < len(frames)}
        for at in range(max(map(len, streams)))
    ]

    def run() -> list[np.ndarray]:
        batch = ct.StreamBatch(tracker, len(streams))
        for camera in range(len(streams)):
            batch.join(camera)
        results = list(map(batch.update, calls))
        return [
            np.concatenate([result[camera].ids for result in results[: len(frames)]])
            for camera, frames in enumerate(streams)
        ]

    return run


def arrays(tracker: ct.Tracker, tables: Tables) -> Run:
    rows = size_for(max(np.bincount(table.frames).max() for table in tables))
    frames = max(table.frames.max() for table in tables)
    calls = list(zip(*workloads.padded(tables, frames, rows), strict=True))

    def run() -> list[np.ndarray]:
        update = ct.StreamBatch(tracker, len(tables)).update_arrays
        return list(np.stack([update(*call).ids for call in calls], axis=1))

    return run


class Bench:
    def __init__(self, tracker: ct.Tracker, rounds: int) -> None:
        self.tracker, self.rounds = tracker, rounds
        self.peers = list(filter(peers.is_installed, (peers.TRACKFORGE, peers.ROBOFLOW)))

    def compare(
        self,
        label: str,
        prepare: Callable[[ct.Tracker, Tables], Run],
        tables: Tables,
        repeats: int = 1,
        with_roboflow: bool = False,
    ) -> dict[str, float]:
        """Prints a line, and returns everybody's microseconds a frame."""
        ours = prepare(self.tracker, tables * repeats)
        runs: dict[str, Callable[[], object]] = {"ours": ours}
        if peers.TRACKFORGE in self.peers:
            runs[peers.TRACKFORGE] = peers.trackforge_run(tables, repeats)
        if with_roboflow and peers.ROBOFLOW in self.peers:
            runs[peers.ROBOFLOW] = peers.roboflow_run(tables)
        timings = race(runs, self.rounds)
        expected = [self._plain_ids(table) for table in tables] * repeats
        for ids, plain in zip(ours(), expected, strict=True):
            if not np.array_equal(ids[ids > 0], plain):
                raise SystemExit(f"{label}: the timed path and the plain step disagree")
        micros = {name: t.seconds * 1e6 / _frames(tables) / repeats for name, t in timings.items()}
        ratios = [
            f"{micros[p] / micros['ours']:.2f}x {p} ({micros[p]:.0f})" for p in list(runs)[1:]
        ]
        cores, compiling = timings["ours"].cores, timings["ours"].first_extra
        print(
            f"{label:38}{micros['ours']:9.1f}{cores:7.1f}{compiling:11.1f}  ", *ratios, flush=True
        )
        return micros

    def _plain_ids(self, table: ct.Table) -> np.ndarray:
        """From the pure step, one call a frame, as JAX compiles it by default."""
        frames = _live_frames(table)
        capacity = size_for(max(64, *(len(scores) for _, scores, *_ in frames)))
        state, ids = self.tracker.init(2 * capacity), []
        for boxes, scores, *_ in frames:
            state, tracks = self.tracker.step(state, ct.Detections.pad(boxes, scores, capacity))
            ids += [found for found in tracks.detection_ids.tolist() if found > 0]
        return np.array(ids)


def _embeddings(bench: Bench, tables: Tables) -> None:
    """Each box looks like the track that geometry gives it, with noise."""
    rng, embedded = np.random.default_rng(0), []
    for table, tracks in zip(tables, ct.track_sequences(bench.tracker, tables), strict=True):
        ids = np.zeros(len(table), int)
        ids[tracks.detection_rows] = tracks.ids
        looks = rng.normal(size=(ids.max() + 1, 512))[ids] + rng.normal(0, 0.5, (len(ids), 512))
        embedded.append(table.replace(embeddings=looks))
    runs = {"with": live(bench.tracker, embedded), "without": live(bench.tracker, tables)}
    timings = race(runs, bench.rounds)
    ratio = timings["with"].seconds / timings["without"].seconds
    print(f"A live call with 512-number embeddings: {ratio:.2f} times the time without")


def _trackers(tables: Tables, rounds: int) -> None:
    timings = race({name: recorded(kind(), tables) for name, kind in TRACKERS.items()}, rounds)
    ratios = (
        f"{name} {t.seconds / timings['cuetrack'].seconds:.2f}" for name, t in timings.items()
    )
    print("Time against cuetrack's:", ", ".join(ratios))


def _crowds(bench: Bench, table: ct.Table, plot: Path) -> None:
    times = {}
    for copies in (2, 6, 20):
        crowd = workloads.side_by_side(table, copies)
        boxes = round(len(crowd) / _frames([crowd]))
        times[boxes] = bench.compare(f"crowd of {boxes}", recorded, [crowd])
    fewest, *_, most = times
    ratio = times[most]["ours"] / times[fewest]["ours"]
    print(f"{fewest} to {most} boxes: {ratio:.1f} times the time")
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "boxes a frame", "ylabel": "microseconds a frame"})
    for name in times[most]:
        label = bench.tracker.name if name == "ours" else name
        axes.loglog(list(times), [micros[name] for micros in times.values()], "o-", label=label)
    axes.set_xticks(list(times), list(map(str, times)))
    axes.set_xticks([], minor=True)
    axes.grid(alpha=0.3)
    axes.legend()
    plot.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(plot)


def _hindsight(bench: Bench, tables: Tables) -> None:
    runs: dict[str, Callable] = {
        "ours": functools.partial(ct.track_sequences, bench.tracker, tables, refine=True)
    }
    if peers.ROBOFLOW in bench.peers:
        runs[peers.ROBOFLOW] = peers.roboflow_run(tables)
    timings = race(runs, bench.rounds)
    ours = timings.pop("ours")
    micros = ours.seconds * 1e6 / sum(map(len, tables))
    ratios = [f"{t.seconds / ours.seconds:.2f}x {peer} online" for peer, t in timings.items()]
    print(f"With hindsight: {micros:.1f} us a box on {ours.cores:.1f} cores", *ratios, sep=", ")


def _length(bench: Bench, table: ct.Table, refine: bool = False) -> None:
    tables = {"short": table, "long": workloads.end_to_end(table, 10)}
    given = {key: one if refine else to_mot(one) for key, one in tables.items()}
    track = functools.partial(ct.track_sequences, bench.tracker, refine=refine)
    runs = {key: functools.partial(track, [one]) for key, one in given.items()}
    timings, megabytes = race(runs, min(bench.rounds, 3) if refine else bench.rounds), []
    for key, run in runs.items():
        tracemalloc.start()
        _results = run()  # still held, so that they are not counted
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        megabytes.append(f"{(peak - kept) / 1e6:.1f} MB for {_frames([tables[key]])} frames")
    ratio = timings["long"].seconds / timings["short"].seconds
    label = "10 times the frames" + ", with hindsight" * refine
    print(f"{label}: {ratio:.1f} times the time; working memory", ", ".join(megabytes))


def _live_frames(table: ct.Table) -> list[tuple]:
    return [
        (
            rows.boxes.copy(),
            rows.scores.copy(),
            None,
            rows.embeddings if rows.embedding_size else None,
        )
        for rows in peers.split_frames(table)
    ]


def _frames(tables: Tables) -> int:
    return int(sum(table.frames.max() for table in tables))


if __name__ == "__main__":
    tyro.cli(main)
