"""A report's folder, in which only an earlier report is ever replaced."""

import contextlib
import logging
import shutil
from collections.abc import Collection, Iterable, Iterator
from importlib import resources
from pathlib import Path

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.files import prepare_outputs, write_text

logger = logging.getLogger(__name__)

INDEX, FILES = "index.html", "report-files"
PAGE = resources.files(__package__) / "page"
_MARK = b'<meta name="generator" content="CueTrack-JAX">'
_OVERVIEW_MARK = b'<body class="overview">'
_SCRATCH = f"{FILES}.partial"  # not hidden, so that what a kill leaves is seen


def check_folder(folder: Path, inputs: Iterable[Path] = ()) -> None:
    index, files, inputs = folder / INDEX, folder / FILES, list(inputs)
    prepare_outputs([index], inputs)
    if index.exists() and _MARK not in index.read_bytes():
        raise InputError(f"{index}: exists and is not a report; choose another folder")
    if files.exists() and not (files / "style.css").exists():
        raise InputError(f"{files}: exists and is not a report's; choose another folder")
    for path in inputs:
        if path.resolve().is_relative_to(files.resolve()):
            raise InputError(f"{path}: is part of the report to be replaced; choose another folder")


@contextlib.contextmanager
def replacing_report(folder: Path, html: str) -> Iterator[Path]:
    """Yields a folder with the page's styles and scripts, for the data to join them.

    Nothing of an earlier report stays, such as a video that is no longer meant to be sent. That
    includes what a killed one left, and the reports behind a page of scores.
    """
    scratch, index = folder / _SCRATCH, folder / INDEX
    try:
        for leftover in _leftovers(folder):
            shutil.rmtree(leftover)
        (files := scratch / FILES).mkdir(parents=True)
        for source in PAGE.iterdir():
            if source.name.endswith((".css", ".js")):
                (files / source.name).write_bytes(source.read_bytes())
        yield files
        if has_overview(folder) and _OVERVIEW_MARK.decode() not in html:
            remove_reports_in(folder)
        if (folder / FILES).exists():
            (folder / FILES).rename(scratch / "old")
        files.rename(folder / FILES)
        write_text(index, html)
    except OSError as error:
        if error.filename and not Path(error.filename).is_relative_to(folder):
            raise
        raise InputError(f"{folder}: cannot be written: {error.strerror or error}") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def has_overview(folder: Path) -> bool:
    """Whether its page stands over reports in its subfolders."""
    return (folder / INDEX).exists() and _OVERVIEW_MARK in (folder / INDEX).read_bytes()


def remove_reports_in(folder: Path, keep: Collection[str] = ()) -> None:
    """Those in its subfolders, but for the ones named `keep`. Other files stay."""
    for inner in filter(_is_own_folder, sorted(folder.glob("*"))):
        if inner.name in (*keep, FILES, _SCRATCH):
            continue
        is_report = (inner / INDEX).is_file() and _MARK in (inner / INDEX).read_bytes()
        parts = _leftovers(inner) + [inner / FILES] * (inner / FILES / "style.css").exists()
        if not parts:
            continue
        for part in parts:
            shutil.rmtree(part)
        if is_report:
            (inner / INDEX).unlink()
        if not any(inner.iterdir()):
            inner.rmdir()
        logger.warning("%s: this part of an earlier report is removed", inner)


def _leftovers(folder: Path) -> list[Path]:
    """What killed reports left, under today's name or the hidden ones of the first release."""
    return list(filter(_is_own_folder, [folder / _SCRATCH, *folder.glob(f".{FILES}.*")]))


def _is_own_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
