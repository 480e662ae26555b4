"""The files of tracks in folders, their cameras, and which of them continue each other."""

import collections
import dataclasses
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from natsort import natsorted

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.clock import camera_folder
from cuetrack_jax.io.label_folders import is_label_folder
from cuetrack_jax.io.observed import ENDING, Observed, read_observed
from cuetrack_jax.io.tables import is_table, table_name

_LARGEST_LABELS = 2**20  # bytes, of one frame's
_UNFINISHED = re.compile(r"\.partial(-\d+)?\.")
# How the files that counting writes begin: events, occupancy, positions, totals and movements.
_OUR_RESULTS = re.compile(
    rb"frame,time,(id,class,(place|ground_x)|place,inside),|(\xef\xbb\xbf)?start,end,source,"
)


@dataclasses.dataclass(frozen=True)
class TracksFile:
    path: Path
    name: str  # its path without the suffix, from the folder that was given
    camera: str
    observed: Observed | None


def find_tracks(
    paths: Sequence[str | os.PathLike],
    *,
    on_error: Callable[[InputError], None] | None = None,
) -> list[TracksFile]:
    """The files among `paths`, and those in folders and their subfolders, each once.

    A camera's name is in the file's `.observed.json`. Without one, it is that of the file's
    folder, without any days, or of the file if that is the only one given.
    """
    given = [Path(path) for path in paths]
    tables = [path for path in given if not path.is_dir() or _holds_labels(path)]
    # A shell's pattern, such as tracks/*, also names the files that go with the tables.
    tables = [path for path in tables if not _goes_with_a_table(path)] or tables
    top = Path(os.path.commonpath([_full(path).parent for path in given]))
    found, named = [], set(tables)
    for path in given:
        if path in named:
            found.append((path, top))
        elif path.is_dir():
            inside = list(_tables_in(path))
            if not inside:
                report(InputError(f"{path}: holds no file of tracks; see cuetrack track"), on_error)
            found += [(one, _full(path) if len(given) == 1 else top) for one in inside]
    found = list({path.resolve(): (path, root) for path, root in found}.values())
    folders = [_full(path).parent.relative_to(root) for path, root in found]
    names = [folder / table_name(path) for folder, (path, _) in zip(folders, found, strict=True)]
    uses, files = collections.Counter(names), []
    for (path, root), folder, name in zip(found, folders, names, strict=True):
        try:
            observed = read_observed(path)
        except (InputError, OSError) as error:
            report(error, on_error)
            continue
        camera = name.name if given == [path] else camera_folder(folder.as_posix()).strip(".")
        camera = camera or root.name
        name = name if uses[name] == 1 else folder / path.name
        files.append(
            TracksFile(path, name.as_posix(), observed.camera if observed else camera, observed)
        )
    return files


def joined(files: Sequence[TracksFile]) -> list[list[TracksFile]]:
    """Each recording's files in order: a file follows the one that it `continues`."""
    by_path = {_full(file.path): file for file in files}
    following: dict = {}
    for file in files:
        if file.observed and file.observed.continues:
            before = by_path.get(_full(file.path.parent / file.observed.continues))
            if before and before.observed:
                following.setdefault(before.path, file)
    later = {file.path for file in following.values()}
    recordings, done = [], set()
    # The later ones come again so that none is lost if files name each other in a circle.
    for first in sorted(files, key=lambda file: file.path in later):
        recording, next_file = list[TracksFile](), first
        while next_file.path not in done:
            recording.append(next_file)
            done.add(next_file.path)
            next_file = following.get(next_file.path, next_file)
        recordings += [recording] * bool(recording)
    return recordings


def report(error: InputError | OSError, on_error: Callable[[InputError], None] | None) -> None:
    """Tells `on_error` of a bad file, or raises if there is nobody to tell."""
    if on_error is None:
        raise error
    if isinstance(error, OSError):
        error = InputError(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    on_error(error)


def _tables_in(folder: Path) -> Iterator[Path]:
    for path in natsorted(folder.iterdir(), key=str):
        if path.name.startswith(".") or _UNFINISHED.search(path.name):
            continue
        if path.is_dir() and not _holds_labels(path):
            if not (path.is_symlink() and folder.resolve().is_relative_to(path.resolve())):
                yield from _tables_in(path)
        elif (path.is_dir() or is_table(path)) and not (
            _goes_with_a_table(path) or _is_our_result(path)
        ):
            yield path


def _holds_labels(folder: Path) -> bool:
    """Telling reads a whole file, so large ones are not tried. Nor does a bad one hide the rest."""
    try:
        sizes = (path.stat().st_size for path in folder.glob("*.txt"))
        return all(size < _LARGEST_LABELS for size in sizes) and is_label_folder(folder)
    except (InputError, OSError):
        return False


def _goes_with_a_table(path: Path) -> bool:
    return path.name.endswith((ENDING, ".classes.json", ".frames.json"))


def _is_our_result(path: Path) -> bool:
    if path.suffix.lower() != ".csv" or not os.access(path, os.R_OK) or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_OUR_RESULTS.match(file.read(64)))


def _full(path: Path) -> Path:
    """Absolute and without dots, but with its links as they are: they may give the names."""
    return Path(os.path.normpath(path.absolute()))
