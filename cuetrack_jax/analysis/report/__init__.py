"""A folder that shows tracks, counts and mistakes in a browser, with no server and no network."""

from cuetrack_jax.analysis.recording import TrackedRecording, open_recording
from cuetrack_jax.analysis.report.writing import write_report

__all__ = ["TrackedRecording", "open_recording", "write_report"]
