"""From one source's observations to its tracked frames."""

import logging

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.pipeline.appearance import Appearance
from cuetrack_jax.pipeline.observing import Observation
from cuetrack_jax.pipeline.sources import Source
from cuetrack_jax.pipeline.tracked_frame import TrackedFrame
from cuetrack_jax.runtime.live import LiveTracker
from cuetrack_jax.runtime.results import Result
from cuetrack_jax.runtime.watch import why_no_tracks
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker

logger = logging.getLogger(__name__)

_CAPACITY = 64  # boxes and tracks; few videos outgrow it and pause to compile again


class SourceTracker:
    """Call with each of a source's observations in turn.

    Where the detector did not run, the tracks have their predicted boxes and their last scores.
    Detections are embedded when the tracker asks, or with `embed_all` whenever it could.
    """

    def __init__(
        self, source: Source, tracker: Tracker, appearance: Appearance, embed_all: bool = False
    ) -> None:
        self._source, self._appearance, self._embed_all = source, appearance, embed_all
        self._live = LiveTracker(tracker, source.fps, capacity=_CAPACITY)
        self.tracker = tracker
        self._last = Table()  # the tracks of the last frame with detections
        self._has_tracked = False
        self._invalid = 0  # detections passed over for their box or score
        self._best_score = -np.inf

    def __call__(self, observation: Observation) -> TrackedFrame:
        picture, warp, cut, detections = observation
        number, time, image = picture.number, picture.time, picture.image
        ended = self._live.end_tracks() if cut else np.empty(0, int)
        try:
            if detections is None:
                result = self._live.predict(time, warp, frame_size=image.shape[1::-1])
                tracks = self._predicted(result)
            else:
                result, detections = self._update(observation, detections)
                tracks = self._last = self._matched(result, detections)
        except InputError as error:
            raise InputError(f"{self._source.name}, frame {number}: {error}") from None
        tracks, ended = tracks.replace(frames=number, times=time), np.r_[ended, result.ended]
        return TrackedFrame(self._source, number, time, image, tracks, detections, warp, cut, ended)

    def warn(self) -> None:
        """Of what went wrong with the frames so far."""
        name = self._source.name
        if self._invalid:
            logger.warning(
                "%s: %d empty or non-finite detections were ignored", name, self._invalid
            )
        if not self._has_tracked:
            reason = why_no_tracks(self._live.tracker, self._best_score)
            logger.warning("%s: no tracks, because %s", name, reason)

    def _predicted(self, result: Result) -> Table:
        scores = dict(zip(self._last.ids, self._last.scores, strict=True))
        rows = [row for row, track in enumerate(result.ids) if track in scores]
        return Table(
            result.boxes[rows],
            ids=result.ids[rows],
            scores=[scores[track] for track in result.ids[rows]],
            classes=result.classes[rows],
            class_names=self._last.class_names,
        )

    def _update(self, observation: Observation, detections: Table) -> tuple[Result, Table]:
        """Also gives the detections with the embeddings that were made for them."""
        time, image, embed = observation.picture.time, observation.picture.image, None
        if self._embed_all:
            detections = self._appearance.embed_all(image, detections)
        else:
            detections, embed = self._appearance.on_demand(image, detections)
        result = self._live.update(
            detections.boxes,
            detections.scores,
            detections.classes,
            embed or (detections.embeddings if detections.embeddings.any() else None),
            timestamp=time,
            warp=observation.warp,
            frame_size=image.shape[1::-1],
        )
        return result, detections

    def _matched(self, result: Result, detections: Table) -> Table:
        rows, scores = np.flatnonzero(result.ids > 0), detections.scores
        self._has_tracked |= len(rows) > 0
        self._invalid += result.invalid
        self._best_score = scores.max(where=np.isfinite(scores), initial=self._best_score)
        return Table(
            result.boxes[rows],
            ids=result.ids[rows],
            scores=scores[rows],
            classes=result.classes[rows],
            detection_rows=rows,
            class_names=detections.class_names,
        )
