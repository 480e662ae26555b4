"""From one source's observations to its tracked frames."""

import functools
import logging

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.pipeline.appearance import Appearance
from cuetrack_jax.pipeline.sources import Source
from cuetrack_jax.pipeline.stride import Observation
from cuetrack_jax.pipeline.tracked_frame import TrackedFrame, chain_warps
from cuetrack_jax.refinement.votes import prepare_to_vote
from cuetrack_jax.runtime.live import LiveTracker
from cuetrack_jax.runtime.results import Result, why_no_tracks
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker

logger = logging.getLogger(__name__)

_CAPACITY = 64  # boxes and tracks; few videos outgrow it and pause to compile again


class SourceTracker:
    """Call with each of a source's observations in turn.

    Detections are embedded when the tracker asks, or with `embed_all` whenever it could. Where the
    detector did not run, the tracks have their predicted boxes and their last scores. Without
    `predicts`, for frames that hindsight will fill, they only stay as they were.
    """

    def __init__(
        self,
        source: Source,
        tracker: Tracker,
        appearance: Appearance,
        *,
        embed_all: bool = False,
        predicts: bool = True,
    ) -> None:
        self._source, self._appearance, self._embed_all = source, appearance, embed_all
        self.tracker, self._predicts = tracker, predicts
        self._warps: list[np.ndarray | None] = []  # of the frames since the tracker's last step
        self._embeddings: np.ndarray | None = None  # of the last detections
        self._last = Table()  # the tracks of the last frame with detections
        self._invalid = 0  # detections passed over for their box or score
        self._best_score = -np.inf
        self._is_hindsight_prepared = predicts
        tracker.empty_state(1, 0)  # so that a tracker which cannot follow its shape is refused now

    @functools.cached_property
    def live(self) -> LiveTracker:
        """Made on first use, since a source may wait long for its turn."""
        return LiveTracker(self.tracker, self._source.fps, capacity=_CAPACITY)

    def close(self) -> None:
        vars(self).pop("live", None)

    def __call__(self, observation: Observation) -> TrackedFrame:
        picture, warp, cut, detections, _ = observation
        number, time, ended = picture.number, picture.time, np.empty(0, int)
        if cut:
            ended, self._last = self.live.end_tracks(), self._last[:0]
        self._warps.append(warp)
        try:
            if detections is not None:
                result, detections = self._update(observation, detections)
                tracks = self._last = self._matched(result, detections)
                ended = np.concatenate([ended, result.ended])
            elif self._predicts:
                result = self.live.predict(time, self._take_warp(), frame_size=picture.size)
                tracks, ended = self._predicted(result), np.concatenate([ended, result.ended])
            else:
                tracks = self._last
        except InputError as error:
            raise InputError(f"{self._source.name}, frame {number}: {error}") from None
        if detections is None:
            tracks = tracks.replace(frames=number, times=time, detection_rows=-1)
            tracks = tracks.with_empty_extras()  # a mask, say, shows an earlier frame
        return TrackedFrame(
            self._source,
            number,
            time,
            lambda: picture.image,
            tracks,
            detections,
            warp,
            cut,
            ended,
            picture.size,
        )

    def warn(self, has_tracks: bool) -> None:
        """Of what went wrong with the frames so far."""
        name = self._source.name
        if self._invalid:
            logger.warning(
                "%s: %d empty or non-finite detections were ignored", name, self._invalid
            )
        if not has_tracks:
            reason = why_no_tracks(self.tracker, self._best_score)
            logger.warning("%s: no tracks, because %s", name, reason)

    def _predicted(self, result: Result) -> Table:
        _, rows, last = np.intersect1d(result.ids, self._last.ids, return_indices=True)
        return self._last[last].replace(boxes=result.boxes[rows], classes=result.classes[rows])

    def _take_warp(self) -> np.ndarray | None:
        warps, self._warps = self._warps, []
        return warps[0] if len(warps) == 1 else chain_warps(warps)

    def _update(self, observation: Observation, detections: Table) -> tuple[Result, Table]:
        """Also gives the detections with the embeddings that were made for them."""
        picture, embed = observation.picture, None
        if observation.repeated:
            detections = detections.replace(embeddings=self._embeddings)
        elif self._embed_all:
            detections = self._appearance.embed_all(picture, detections)
        else:
            detections, embed = self._appearance.on_demand(picture, detections)
        self._embeddings = detections.embeddings
        if len(detections) and not self._is_hindsight_prepared:
            self._is_hindsight_prepared = True
            prepare_to_vote(self.tracker, detections)
        result = self.live.update(
            detections.boxes,
            detections.scores,
            detections.classes,
            embed or (detections.embeddings if detections.embeddings.any() else None),
            timestamp=picture.time,
            warp=self._take_warp(),
            frame_size=picture.size,
        )
        return result, detections

    def _matched(self, result: Result, detections: Table) -> Table:
        rows, scores = np.flatnonzero(result.ids > 0), detections.scores
        self._invalid += result.invalid
        self._best_score = scores.max(where=np.isfinite(scores), initial=self._best_score)
        return detections[rows].replace(
            boxes=result.boxes[rows],
            ids=result.ids[rows],
            classes=result.classes[rows],
            embeddings=None,
            detection_rows=rows,
        )
