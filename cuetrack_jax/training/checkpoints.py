"""The last and the best checkpoint of a run, and the check that it is the same run."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
import orbax.checkpoint as ocp

from cuetrack_jax.errors import InputError
from cuetrack_jax.training.history import History
from cuetrack_jax.training.step import TrainState

CHECKPOINT_VERSION = 1


class Checkpoints:
    """A folder that keeps its newest checkpoint. Use it in a `with` block.

    Orbax renames a checkpoint into place before it deletes the one before, so a kill at any
    moment leaves a whole one.
    """

    def __init__(self, folder: Path, description: Mapping[str, Any]) -> None:
        self._folder = folder
        self._description = json.loads(json.dumps(description))  # as it will read back
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(1),
            cleanup_tmp_directories=True,
            enable_async_checkpointing=False,
        )
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._manager.close()

    def save(self, state: TrainState, history: History) -> None:
        """Does nothing if this step is already saved."""
        record = {
            "version": CHECKPOINT_VERSION,
            "description": self._description,
            "history": dataclasses.asdict(history),
        }
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(state), record=ocp.args.JsonSave(record)
        )
        try:
            self._manager.save(history.step, args=items)
        except ValueError as error:  # how TensorStore reports a full disk
            raise InputError(f"{self._folder}: cannot be written: {_cause(error)}") from error

    def read_history(self) -> History | None:
        """None if nothing is saved. Refuses the checkpoint of a different run."""
        if self._manager.latest_step() is None:
            return None
        record = _read_record(self._newest)
        if changes := _differences(record["description"], self._description):
            raise InputError(
                f"{self._folder}: cannot resume, because {changes}. "
                "Undo the change, or start a new run with another --out"
            )
        return History(**record["history"])

    def read_state(self, like: TrainState) -> TrainState:
        shapes = jax.tree.map(ocp.utils.to_shape_dtype_struct, like)
        return _restore(self._newest, "state", ocp.args.StandardRestore(shapes))

    @property
    def _newest(self) -> Path:
        return self._folder / str(self._manager.latest_step())


def best_checkpoint(run: Path) -> Path:
    """Nothing in `run` is changed, so it may be read-only or still in training."""
    steps = [path for path in run.glob("checkpoints/best/*") if path.name.isdecimal()]
    if not steps:
        raise InputError(f"{run}: has no checkpoints/best; a run writes it at its first validation")
    return max(steps, key=lambda path: int(path.name))


def read_description(checkpoint: Path) -> dict[str, Any]:
    return _read_record(checkpoint)["description"]


def read_average(checkpoint: Path, names: Iterable[str]) -> dict[str, np.ndarray]:
    """These arrays of the weight average, whatever devices saved them."""
    how = {"average": dict.fromkeys(names, ocp.RestoreArgs(restore_type=np.ndarray))}
    wanted = ocp.args.PyTreeRestore(how, restore_args=how, partial_restore=True)
    return _restore(checkpoint, "state", wanted)["average"]


def _read_record(checkpoint: Path) -> dict[str, Any]:
    record = _restore(checkpoint, "record", ocp.args.JsonRestore())
    if record["version"] != CHECKPOINT_VERSION:
        raise InputError(
            f"{checkpoint.parent}: has version {record['version']}; upgrade to read it"
        )
    return record


def _restore(checkpoint: Path, item: str, how: ocp.args.CheckpointArgs) -> Any:
    try:
        with ocp.Checkpointer(ocp.CompositeCheckpointHandler()) as reader:
            return reader.restore(checkpoint.resolve(), ocp.args.Composite(**{item: how}))[item]
    except Exception as error:  # Orbax wraps read failures in a bare Exception
        raise InputError(f"{checkpoint}: is damaged: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0][:200]


def _differences(saved: Mapping[str, Any], now: Mapping[str, Any], most: int = 4) -> str:
    changes = [
        f"{key} was {saved.get(key, 'absent')} and is now {now.get(key, 'absent')}"
        for key in sorted(saved.keys() | now.keys())
        if saved.get(key) != now.get(key)
    ]
    more = [f"and {len(changes) - most} more differ"] if len(changes) > most else []
    return "; ".join(changes[:most] + more)
