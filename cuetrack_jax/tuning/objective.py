"""Scoring many settings of a tracker in one pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cuetrack_jax.evaluation.protocol import Rules
from cuetrack_jax.evaluation.quick import QuickScorer, hota_and_idf1
from cuetrack_jax.recording import Recording
from cuetrack_jax.runtime.recordings import Run, map_runs
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker


class Labelled(NamedTuple):
    """A recording with its ground truth."""

    recording: Recording
    truth: Table

    @property
    def name(self) -> str:
        return self.recording.name

    def halves(self) -> tuple["Labelled", "Labelled"]:
        middle = int(self.truth.frames.max(initial=0)) // 2

        def part(name: str, first: int, last: float) -> Labelled:
            recording = self.recording.between(first, last).replace(name=f"{self.name} {name}")
            return Labelled(recording, self.truth.between(first, last))

        first = part(f"up to frame {middle}", 1, middle)
        return first, part(f"after frame {middle}", middle + 1, np.inf)


class Objective:
    """The examples' pooled HOTA, by the quick scorer."""

    def __init__(self, examples: Sequence[Labelled], protocol: Rules) -> None:
        self.examples = examples
        self._scorers = {one.name: QuickScorer(one.truth, protocol) for one in examples}

    def __call__(self, trackers: Sequence[Tracker]) -> list[float]:
        """Settings are pytree leaves, so all share one program: side by side on an accelerator."""
        runs = [
            Run(tracker, example.recording) for tracker in trackers for example in self.examples
        ]
        tallies = map_runs(
            runs, lambda run, tracks: self._scorers[run.recording.name].tally(tracks)
        )
        size = len(self.examples)
        return [hota_and_idf1(tallies[at : at + size])[0] for at in range(0, len(runs), size)]
