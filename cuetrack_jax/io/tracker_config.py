"""Trackers by name, and TOML files that name a tracker and its settings."""

import contextlib
import json
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cuetrack_jax.core.shapes.points import Points
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.files import read_toml, write_text
from cuetrack_jax.io.shapes import check_point_size, shape_name
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.registry import DEFAULT_TRACKER, TRACKERS, make_tracker
from cuetrack_jax.trackers.tracker import Tracker

__all__ = ["DEFAULT_TRACKER", "load_tracker", "override", "write_tracker"]

VERSION = 1


def load_tracker(name_or_file: str, overrides: Sequence[str] = ()) -> Tracker:
    return override(_named_tracker(name_or_file), overrides)


def override(tracker: Tracker, overrides: Sequence[str]) -> Tracker:
    """`overrides` are NAME=VALUE, with values as in a tracker file; a word needs no quotes."""
    return tracker.replace(**dict(map(_setting, overrides))) if overrides else tracker


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"{text!r} sets nothing; write NAME=VALUE, as in memory=3")
    try:
        return name, tomllib.loads(f"value = {value.lower()}")["value"]
    except tomllib.TOMLDecodeError:
        with contextlib.suppress(ValueError):  # TOML has no .3
            return name, float(value)
        return name, value


def _named_tracker(name_or_file: str) -> Tracker:
    path = Path(name_or_file)
    if name_or_file in TRACKERS or not (path.suffix or path.is_file()):
        return make_tracker(name_or_file, {})
    settings = read_toml(path)
    try:
        if (version := settings.pop("version", VERSION)) != VERSION:
            raise InputError(f"has version {version!r}; this release reads the number {VERSION}")
        if "tracker" not in settings:
            raise InputError(f'names no tracker; add a line such as tracker = "{DEFAULT_TRACKER}"')
        return make_tracker(str(settings.pop("tracker")), settings)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def write_tracker(path: Path, tracker: Tracker) -> None:
    """Writes every setting, so that the file means the same if a default changes."""
    entries = {"version": VERSION, "tracker": tracker.name, **tracker.settings}
    write_text(path, "".join(f"{_entry(*entry)}\n" for entry in entries.items()))


def _entry(key: str, value: Any) -> str:
    if isinstance(value, dict):
        return f"{key} = {{ {', '.join(_entry(*entry) for entry in value.items())} }}"
    return f"{key} = {json.dumps(value).replace('Infinity', 'inf')}"


def tracker_for(detections: Table, tracker: Tracker, point_size: float | None = None) -> Tracker:
    """The tracker, made to follow the shape that the detections have.

    Points need the size of an object: `point_size`, or else that of the tracker's own shape.
    """
    if detections.shape == "points":
        size = getattr(tracker.shape, "size", None) if point_size is None else point_size
        size = check_point_size(size, "tracking")
        return tracker.replace(shape=Points(detections.boxes.shape[1], size=size))
    is_telling = len(detections) or detections.shape != "boxes"
    if not is_telling or shape_name(detections) == shape_name(tracker.shape):
        return tracker
    return tracker.replace(shape=detections.shape)
