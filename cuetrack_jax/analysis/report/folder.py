"""A report's folder, in which only an earlier report is ever replaced."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.files import prepare_outputs, write_text

INDEX, FILES = "index.html", "report-files"
PAGE = resources.files(__package__) / "page"
_MARK = b'<meta name="generator" content="CueTrack-JAX">'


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

    Nothing of an earlier report stays, such as a video that is no longer meant to be sent.
    """
    with tempfile.TemporaryDirectory(dir=folder, prefix=f".{FILES}.") as scratch:
        files = Path(scratch, FILES)
        files.mkdir()
        for source in PAGE.iterdir():
            if source.name.endswith((".css", ".js")):
                (files / source.name).write_bytes(source.read_bytes())
        yield files
        if (folder / FILES).exists():
            shutil.move(folder / FILES, Path(scratch, "old"))
        files.rename(folder / FILES)
        write_text(folder / INDEX, html)
