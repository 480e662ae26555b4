"""How well a trained network tracks."""

from collections.abc import Sequence
from pathlib import Path

from cuetrack_jax.detectors.rgtrack import load_rgtrack_detector
from cuetrack_jax.evaluation.protocol import Case
from cuetrack_jax.evaluation.scoring import Scores, score
from cuetrack_jax.io.sequences import SequenceFolder
from cuetrack_jax.pipeline import Pipeline
from cuetrack_jax.pipeline.sources import sequence_source
from cuetrack_jax.runtime.recordings import track_recordings
from cuetrack_jax.trackers.presets.rgtrack import RGTrack


def tracking_scores(run: Path, sequences: Sequence[SequenceFolder]) -> dict[str, dict[str, Scores]]:
    """RGTrack's scores on the same boxes, with their embeddings and without."""
    pipeline = Pipeline(detector=load_rgtrack_detector(run), reid=None)
    sources = [sequence_source(item, detections=None, camera_motion="auto") for item in sequences]
    observed = [pipeline.observe(source) for source in sources]
    bare = [one.replace(detections=one.detections.replace(embeddings=None)) for one in observed]
    scores = {}
    for label, recordings in (("embeddings on", observed), ("embeddings off", bare)):
        results = zip(sequences, track_recordings(RGTrack(), recordings), strict=True)
        scores[label] = score(
            {item.name: Case(item.ground_truth(), rows) for item, rows in results}
        )
    return scores
