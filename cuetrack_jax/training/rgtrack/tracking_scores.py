"""How well a trained network tracks."""

from collections.abc import Sequence
from pathlib import Path

from cuetrack_jax.detectors.rgtrack import load_rgtrack_detector
from cuetrack_jax.evaluation.protocol import Case
from cuetrack_jax.evaluation.scoring import Scores, score
from cuetrack_jax.io import sequences as io
from cuetrack_jax.pipeline.observing import observe_whole
from cuetrack_jax.pipeline.sources import sequence_source
from cuetrack_jax.rows import COLUMNS
from cuetrack_jax.runtime.sequences import track_sequences
from cuetrack_jax.trackers.rgtrack import RGTrack


def tracking_scores(run: Path, sequences: Sequence[io.Sequence]) -> dict[str, dict[str, Scores]]:
    """RGTrack's scores on the same boxes, with their embeddings and without."""
    detector = load_rgtrack_detector(run)
    sources = [sequence_source(item, detections=None, camera_motion="auto") for item in sequences]
    tables, warps = zip(*(observe_whole(source, detector) for source in sources), strict=True)
    scores = {}
    for label, columns in (("embeddings on", None), ("embeddings off", COLUMNS)):
        fed, rates = [table[:, :columns] for table in tables], [item.fps for item in sequences]
        results = zip(sequences, track_sequences(RGTrack(), fed, rates, warps=warps), strict=True)
        scores[label] = score(
            {item.name: Case(item.ground_truth(), rows) for item, rows in results}
        )
    return scores
