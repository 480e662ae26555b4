"""Scoring many settings of a tracker in one pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cuetrack_jax.evaluation.protocol import ScoringRules
from cuetrack_jax.evaluation.quick import QuickScorer, hota_and_idf1
from cuetrack_jax.runtime.sequences import Job, map_jobs
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker


class Example(NamedTuple):
    """One labelled sequence."""

    name: str
    detections: Table
    fps: float
    warps: np.ndarray | None
    truth: Table
    frame_size: tuple[int, int] | None = None

    def job(self, tracker: Tracker) -> Job:
        return Job(self.name, tracker, self.detections, self.fps, self.warps, self.frame_size)

    def halves(self) -> tuple["Example", "Example"]:
        middle = int(self.truth.frames.max(initial=0)) // 2

        def part(name: str, after: int, until: float) -> Example:
            def cut(table: Table) -> Table:
                table = table[(table.frames > after) & (table.frames <= until)]
                return table.replace(frames=table.frames - after)

            warps = None if self.warps is None else self.warps[after:]
            return Example(
                name, cut(self.detections), self.fps, warps, cut(self.truth), self.frame_size
            )

        first = part(f"{self.name} up to frame {middle}", 0, middle)
        return first, part(f"{self.name} after frame {middle}", middle, np.inf)


class Objective:
    """The examples' pooled HOTA, by the quick scorer."""

    def __init__(self, examples: Sequence[Example], protocol: ScoringRules) -> None:
        self.examples = examples
        self._scorers = {one.name: QuickScorer(one.truth, protocol) for one in examples}

    def __call__(self, trackers: Sequence[Tracker]) -> list[float]:
        """Settings are pytree leaves, so all share one program: side by side on an accelerator."""
        jobs = [example.job(tracker) for tracker in trackers for example in self.examples]
        tallies = map_jobs(jobs, lambda job, tracks: self._scorers[job.name].tally(tracks))
        size = len(self.examples)
        return [hota_and_idf1(tallies[at : at + size])[0] for at in range(0, len(jobs), size)]
