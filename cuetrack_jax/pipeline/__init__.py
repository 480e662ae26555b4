"""From videos, cameras and files of detections to tracked frames."""

from cuetrack_jax.pipeline.pipeline import Pipeline
from cuetrack_jax.pipeline.run import PipelineRun
from cuetrack_jax.pipeline.sinks import Sink
from cuetrack_jax.pipeline.source_runs import SourceSummary
from cuetrack_jax.pipeline.sources import Source
from cuetrack_jax.pipeline.tracked_frame import TrackedFrame

__all__ = ["Pipeline", "PipelineRun", "Sink", "Source", "SourceSummary", "TrackedFrame"]
