"""Trackers' states on disk: a NumPy `.npz` of plain arrays and a JSON header. It runs no code."""

import itertools
import json
import zipfile
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from cuetrack_jax.core.shapes.boxes import BOXES
from cuetrack_jax.core.shapes.names import describe
from cuetrack_jax.core.state import State
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.files import replacing
from cuetrack_jax.trackers.registry import TRACKERS, is_preset, make_tracker
from cuetrack_jax.trackers.tracker import Tracker

VERSION = 3
# Version 2 had the default tracker's arrays side by side, where each is now in a record.
_RECORDS = {
    "TrackHistory": "residual course extent log_agility strength",
    "TrackEvidence": "evidence last_class",
    "TrackEmbeddings": "embedded unembedded",
    "Noise": "votes log_scales log_process log_strength_scale turns speeds",
    "Distances": "same same_samples different different_samples",
    "ScoreCounts": "lasting_hits top_hits middling_strays",
}


class SavedStream(NamedTuple):
    camera: Hashable  # None in a `LiveTracker`
    state: State
    fps: float
    clock: float | None
    frame_size: tuple[float, float]
    origin: list[float] | float  # from which the state's positions count


class Snapshot(NamedTuple):
    tracker: Tracker
    streams: list[SavedStream]
    fps: float  # for cameras that join
    rows: int  # that there was room for in a frame
    max_streams: int | None = None  # None for a `LiveTracker`
    class_names: tuple[str, ...] = ()  # by number, where classes were given by name


def write_snapshot(path: Path, snapshot: Snapshot) -> None:
    tracker, streams, fps, rows, max_streams, class_names = snapshot
    header = {
        "version": VERSION,
        "tracker": tracker.name,
        "preset": is_preset(tracker),
        "settings": _plain_settings(tracker),
        "fps": fps,
        "rows": rows,
        "max_streams": max_streams,
        "class_names": class_names,
        "streams": [stream._replace(state=None)._asdict() for stream in streams],  # type: ignore[arg-type]
    }
    arrays = {
        f"{index}/{name}": array
        for index, stream in enumerate(streams)
        for name, array in _by_name(stream.state).items()
    }
    text = json.dumps(header, default=lambda value: _as_number(value, path))
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, header=text, **arrays)


def read_snapshot(path: Path, tracker: Tracker | None, *, batch: bool) -> Snapshot:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            header, arrays = json.loads(str(archive["header"])), dict(archive)
        if header["version"] == 1:
            header, arrays = _from_version_1(header, arrays, tracker)
        if header["version"] not in (2, VERSION):
            raise InputError(f"has version {header['version']}; this release reads 1 to {VERSION}")
        if batch != (header["max_streams"] is not None):
            raise InputError(f"was saved by a {'LiveTracker' if batch else 'StreamBatch'}")
        tracker = _saving_tracker(header, tracker)
        if header["version"] == 2:
            arrays = _from_version_2(arrays, len(header["streams"]), tracker)
        streams = [
            SavedStream(
                _hashable(stream["camera"]),
                _read_state(arrays, f"{index}/", tracker),
                stream["fps"],
                stream["clock"],
                tuple(stream["frame_size"]),
                stream.get("origin", 0),
            )
            for index, stream in enumerate(header["streams"])
        ]
        sizes, names = (header["rows"], header["max_streams"]), header.get("class_names", ())
        return Snapshot(tracker, streams, header["fps"], *sizes, tuple(names))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: is damaged or not a saved tracker ({error})") from error


def _from_version_1(header: dict, arrays: dict, tracker: Tracker | None) -> tuple[dict, dict]:
    """It held one stream, and a subclass went by the name that it inherited."""
    name, is_stock = header["tracker"], header["tracker"] in TRACKERS
    if tracker and name in [getattr(kind, "name", None) for kind in type(tracker).__mro__]:
        name, is_stock = tracker.name, is_preset(tracker)
    stream = {"camera": None, "fps": header["fps"], "clock": header["clock"], "frame_size": (0, 0)}
    header = header | {"version": 2, "tracker": name, "preset": is_stock, "streams": [stream]}
    header |= {"rows": len(arrays["status"]) // 2, "max_streams": None}
    return header, {f"0/{key}": array for key, array in arrays.items()}


def _from_version_2(arrays: dict, streams: int, tracker: Tracker) -> dict:
    """All classes shared one best score. What a stream did not count yet starts from zero."""
    blank, new = _by_name(tracker.empty_state(1, 0)), {}
    for index, (name, array) in itertools.product(range(streams), blank.items()):
        where, _, rest = name.partition(".")
        record, _, field = rest.partition(".")
        if record == "ClassScores":
            old = "scored_frames" if field == "frames" else "best_score"
            new[f"{index}/{name}"] = np.full_like(array, arrays[f"{index}/{where}.{old}"])
        elif field in _RECORDS.get(record, "").split() and f"{index}/{where}.{field}" in arrays:
            new[f"{index}/{name}"] = arrays[f"{index}/{where}.{field}"]
        elif record in ("Picture", "Births", "ScoreCounts"):
            new[f"{index}/{name}"] = array
    return arrays | new


def _plain_settings(tracker: Tracker) -> dict[str, Any]:
    """Without those that hold arrays, such as a network: its owner passes them to `load`."""
    settings = tracker.settings.items()
    return {key: value for key, value in settings if not any(map(np.ndim, jax.tree.leaves(value)))}


def _saving_tracker(header: dict, tracker: Tracker | None) -> Tracker:
    name, settings = header["tracker"], header["settings"]
    if tracker is None:
        if not header["preset"]:
            raise InputError(f"was saved by a tracker of your own, {name}; pass it to load")
        return make_tracker(name, settings)
    if name != tracker.name:
        raise InputError(f"was saved by {name}, not {tracker.name}")
    shape, own = settings.pop("shape", describe(BOXES)), describe(tracker.shape)
    if shape != json.loads(json.dumps(own)):
        raise InputError(f"was saved with shape = {shape}, not {own}")
    if header["preset"] != is_preset(tracker):
        raise InputError(f"was saved by another tracker that is also called {name}")
    saved = tracker.replace(**settings)
    for key in _plain_settings(saved):
        if getattr(saved, key) != getattr(tracker, key):
            values = f"{getattr(saved, key)!r}, not {getattr(tracker, key)!r}"
            raise InputError(f"was saved with {key} = {values}")
    return tracker


def _by_name(state: State) -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(key, simple=True, separator="."): leaf for key, leaf in leaves}


def _read_state(arrays: Mapping[str, np.ndarray], prefix: str, tracker: Tracker) -> State:
    state = tracker.empty_state(*arrays[f"{prefix}embeddings"].shape)
    for name, array in _by_name(state).items():
        array[...] = arrays[prefix + name].reshape(array.shape)
    return state


def _as_number(value: Any, path: Path) -> Any:
    if not isinstance(value, np.generic | np.ndarray | jax.Array):
        raise InputError(f"{path}: cannot store {value!r}; use strings, numbers or tuples of those")
    return value.tolist()


def _hashable(camera: Any) -> Hashable:
    """JSON has made a list of each tuple."""
    return tuple(map(_hashable, camera)) if isinstance(camera, list) else camera
