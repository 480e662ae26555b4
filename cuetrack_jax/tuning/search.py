"""Optuna's search over a tracker's settings, kept in a file so that it can be resumed."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.trial import TrialState

from cuetrack_jax.errors import InputError
from cuetrack_jax.trackers.registry import make_tracker
from cuetrack_jax.trackers.tracker import Tracker
from cuetrack_jax.tuning.objective import Labelled, Objective

VERSION = 2
_BATCH = 8  # trials a pass: more would have Optuna suggest with less to go on

# What is searched, if the tracker has it.
RANGES = {
    "high_score": (0.2, 0.9),
    "low_score": (0.05, 0.4),
    "birth_score": (0.2, 0.95),
    "memory": (0.2, 4.0),
    "box_padding": (0.0, 0.5),
    "high_limit": (0.4, 1.0),
    "low_limit": (0.2, 0.9),
    "tentative_limit": (0.4, 0.95),
    "alpha": (0.0, 2.0),
    "detection_share": (0.0, 1.0),
    "footing": (0.0, 12.0),
    "centre_agility": (0.2, 2.0),
    "size_agility": (0.2, 2.0),
    "eg_limit": (0.5, 1.2),
    "confirmation": (0.1, 1.5),
    "caution": (0.0, 5.0),
}
APPEARANCE_RANGES = {
    "embedding_momentum": (0.5, 0.99),
    "appearance_weight": (0.2, 2.0),
    "appearance_max_distance": (0.1, 0.8),
    "appearance_min_iou": (0.05, 0.7),
    "appearance_max_ratio": (0.1, 0.9),
    "recovery_limit": (0.2, 0.9),
}


class Search:
    """The first trial is the starting tracker itself, so the best is never worse on these data."""

    def __init__(self, start: Tracker, objective: Objective, path: Path, seed: int) -> None:
        self._objective, examples = objective, objective.examples
        self._start, self._space = start, _space(start, examples)
        self._study = _open_study(path)
        task = _describe(start, examples)
        if self._study.user_attrs.get("format version") == 1:
            task = self._as_version_1(task)
        _check_same_task(self._study, task, path)
        # A resumed search must not draw the same points again.
        self._study.sampler = optuna.samplers.TPESampler(
            seed=(seed + len(self._study.trials)) % 2**32
        )
        if not self.trials:
            self._study.enqueue_trial({name: start.settings[name] for name in self._space})

    @property
    def trials(self) -> int:
        return len(self._study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]))

    @property
    def best(self) -> Tracker:
        return self._tracker(self._study.best_params)

    def run(self, total: int) -> Iterator[float]:
        """Goes on until there are `total` trials, and yields the best score after each pass."""
        while (left := total - self.trials) > 0:
            trials = [self._study.ask(self._space) for _ in range(min(left, _BATCH))]
            scores = self._objective([self._tracker(trial.params) for trial in trials])
            for trial, score in zip(trials, scores, strict=True):
                self._study.tell(trial, score)
            yield self._study.best_value

    def _as_version_1(self, task: dict[str, Any]) -> dict[str, Any]:
        """Its digest covered columns that tables lack, so its data are known by their scores."""
        done = self._study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        trials = [done[0], self._study.best_trial] if done else []
        stored, data = self._study.user_attrs, "content of the data"
        task = task | {"format version": 1}
        if all(
            name in stored and _meaning(name, stored[name]) == _meaning(name, task[name])
            for name in task.keys() - {data}
        ):
            scores = self._objective([self._tracker(trial.params) for trial in trials])
            if np.allclose(scores, [trial.values[0] for trial in trials], rtol=0, atol=0.02):
                del task[data]
        return task

    def _tracker(self, settings: Mapping[str, float]) -> Tracker:
        return self._start.replace(**{name: round(value, 3) for name, value in settings.items()})


def stored_start(path: Path) -> Tracker | None:
    """The tracker that the search in this journal began with, if there is one."""
    stored = _open_study(path).user_attrs.get("starting tracker") if path.is_file() else None
    return None if stored is None else make_tracker(*json.loads(stored))


def least_demanding(start: Tracker) -> Tracker:
    """Finds every detection confident that some trial might."""
    name = "high_score" if "high_score" in start.settings else "birth_score"
    return start.replace(**{name: min(start.settings[name], RANGES[name][0])})


def _open_study(path: Path) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    if path.exists():  # a kill or a full disk may have left half a line
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
    storage = optuna.storages.JournalStorage(
        JournalFileBackend(str(path), JournalFileOpenLock(str(path), grace_period=3))
    )
    return optuna.create_study(
        storage=storage, study_name="tune", direction="maximize", load_if_exists=True
    )


def _space(start: Tracker, examples: Sequence[Labelled]) -> dict[str, BaseDistribution]:
    has_embeddings = any(example.recording.detections.embedding_size for example in examples)
    ranges, settings = RANGES | (APPEARANCE_RANGES if has_embeddings else {}), start.settings
    return {
        name: FloatDistribution(min(low, settings[name]), max(high, settings[name]))
        for name, (low, high) in ranges.items()
        if name in settings and np.isfinite(settings[name])
    }


def _describe(start: Tracker, examples: Sequence[Labelled]) -> dict[str, Any]:
    digest = hashlib.sha256()
    for example in examples:
        found, truth = example.recording.detections, example.truth
        parts = [found.frames, found.boxes, found.scores, found.classes, found.embeddings]
        parts += [truth.frames, truth.boxes, truth.ids, truth.classes, truth.scored]
        for part in (*parts, example.recording.warps, example.recording.fps):
            digest.update(np.ascontiguousarray(0 if part is None else part).tobytes())
    return {
        "format version": VERSION,
        "starting tracker": json.dumps([start.name, start.settings]),
        "set of sequences": [example.name for example in examples],
        "content of the data": digest.hexdigest(),
    }


def _check_same_task(study: optuna.Study, task: Mapping[str, Any], path: Path) -> None:
    for name, value in task.items():
        if name not in study.user_attrs:
            study.set_user_attr(name, value)
        elif _meaning(name, study.user_attrs[name]) != _meaning(name, value):
            raise InputError(f"{path}: holds a search with another {name}; choose a new --out")


def _meaning(name: str, value: Any) -> Any:
    """The order of a tracker's settings means nothing."""
    return json.loads(value) if name == "starting tracker" else value
