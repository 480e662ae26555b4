"""Line counts from our tracks and from Roboflow's, against those from the ground truth.

python -m benchmarks.counting --data FOLDER   # holds MOT15/train and MOT17/train
python -m benchmarks.counting                 # the CPU time for generated tracks
"""

import logging
import time
from pathlib import Path

import numpy as np
import tyro

from cuetrack_jax.analysis import Line, Zone, count
from cuetrack_jax.analysis.recording import without_ignored
from cuetrack_jax.evaluation.inputs import load_recording
from cuetrack_jax.io.sequences import SequenceFolder, open_sequence
from cuetrack_jax.io.tracker_config import DEFAULT_TRACKER, load_tracker
from cuetrack_jax.runtime.recordings import track_recordings
from cuetrack_jax.table import Table

_RUNS = (
    ("MOT15/train/PETS09-S2L1", "det"),
    ("MOT17/train/MOT17-09-FRCNN", "det"),
    ("MOT17/train/MOT17-09-FRCNN", "yolox"),
)


def main(data: Path | None = None, tracker: str = DEFAULT_TRACKER) -> None:
    """Errors are summed over the lines and both directions."""
    logging.disable(logging.WARNING)
    if data is None:
        return _print_times()
    for folder, detections in _RUNS:
        sequence = open_sequence(data / folder)
        item = load_recording(sequence, detections, "off")
        (ours,) = track_recordings(load_tracker(tracker), [item])
        theirs = _roboflow_tracks(item.detections, sequence)
        truth = without_ignored(sequence.ground_truth())
        counters = {
            f"{tracker}, count": grid_totals(ours, sequence),
            "Roboflow's ByteTrack, count": grid_totals(theirs, sequence),
            "Roboflow's ByteTrack, LineZone on the foot": _their_totals(
                theirs, sequence, foot=True
            ),
            "Roboflow's ByteTrack, LineZone's defaults": _their_totals(
                theirs, sequence, foot=False
            ),
        }
        # Each side's rule gives a reference, so that neither wins by its definition of a crossing.
        references = [grid_totals(truth, sequence)]
        references += [_their_totals(truth, sequence, foot=foot) for foot in (True, False)]
        print(f"{sequence.name}, {detections}")
        print(f"  {'ground truth counted by':<44}{'count':>9}{'foot':>9}{'defaults':>9}")
        print(f"  {'crossings':<44}", *(f"{one.sum():>9}" for one in references), sep="")
        for name, totals in counters.items():
            print(f"  {name:<44}", *(f"{abs(totals - one).sum():>9}" for one in references), sep="")
    return None


def grid(width: int, height: int) -> list[Line]:
    """Nine upright and nine level lines, at each tenth of the picture."""
    tenths = range(1, 10)
    upright = [Line(f"x{n}", [width * n // 10, 0, width * n // 10, height]) for n in tenths]
    level = [Line(f"y{n}", [0, height * n // 10, width, height * n // 10]) for n in tenths]
    return upright + level


def grid_totals(tracks: Table, sequence: SequenceFolder) -> np.ndarray:
    """[18, 2] the crossings of each line of the grid, in each direction."""
    assert sequence.frame_size
    counts = count(tracks, grid(*sequence.frame_size), fps=sequence.fps)
    return np.array([[counts.total(at.name, way) for way in at.events] for at in counts.places])


def _their_totals(tracks: Table, sequence: SequenceFolder, *, foot: bool) -> np.ndarray:
    import supervision as sv

    assert sequence.frame_size
    options: dict = {"triggering_anchors": [sv.Position.BOTTOM_CENTER]} if foot else {}
    zones = [
        sv.LineZone(sv.Point(*line.points[0]), sv.Point(*line.points[1]), **options)
        for line in grid(*sequence.frame_size)
    ]
    for rows in tracks.by_frame(np.arange(1, sequence.frames + 1)):
        found = sv.Detections(rows.boxes, tracker_id=rows.ids)
        for zone in zones:
            zone.trigger(found)
    return np.array([[zone.out_count, zone.in_count] for zone in zones])


def _roboflow_tracks(detections: Table, sequence: SequenceFolder) -> Table:
    import supervision as sv
    import trackers

    tracker, tables = trackers.ByteTrackTracker(frame_rate=sequence.fps), []
    for frame, rows in enumerate(detections.by_frame(np.arange(1, sequence.frames + 1)), start=1):
        found = tracker.update(sv.Detections(rows.boxes.copy(), confidence=rows.scores))
        tables.append(Table(found.xyxy, frames=frame, ids=np.asarray(found.tracker_id)))
    tracks = Table.concatenate(tables)
    return tracks[tracks.ids >= 0]


def generated_tracks(frames: int, objects: int = 20) -> Table:
    """Shaky walkers who take 20 seconds across 1920 x 1080, and are missed in a tenth of frames."""
    rng = np.random.default_rng(0)
    frame, walker = np.divmod(np.arange(frames * objects), objects)
    lap, step = np.divmod(frame + 600 * walker // objects, 600)
    ids = lap * objects + walker + 1
    start, end = rng.uniform(200, 1000, (2, ids.max() + 1))[:, ids]
    x, y = 1920 * np.abs(step / 600 - ids % 2), start + (end - start) * step / 600
    boxes = np.c_[x - 30, y - 150, x + 30, y] + rng.normal(0, 2, (len(ids), 4))
    return Table(boxes, frames=frame + 1, ids=ids)[rng.random(len(ids)) > 0.1]


def _print_times() -> None:
    square = Zone("square", [600, 400, 1300, 350, 1400, 900, 500, 950])
    places = [Line("across", [900, 100, 1000, 1050]), Line("along", [0, 600, 1920, 600]), square]
    for frames in (25_000, 50_000, 100_000):
        tracks = generated_tracks(frames)
        start = time.process_time()
        counts = count(tracks, places, fps=30)
        seconds = time.process_time() - start
        print(f"{frames:,} frames, {len(counts.events):,} events: {seconds:.1f} s of CPU")


if __name__ == "__main__":
    tyro.cli(main)
