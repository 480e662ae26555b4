"""`cuetrack report`: from files of tracks to a page that shows them."""

import sys
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from cuetrack_jax.analysis.folders import TracksFile, find_tracks
from cuetrack_jax.analysis.report.folder import (
    FILES,
    INDEX,
    check_folder,
    has_overview,
    remove_reports_in,
)
from cuetrack_jax.analysis.report.overviews import describe_source, write_sources
from cuetrack_jax.analysis.sources import count_sources
from cuetrack_jax.cli.arguments import parse
from cuetrack_jax.cli.notes import with_flags
from cuetrack_jax.cli.report_options import Options
from cuetrack_jax.cli.report_page import Cameras, write_page
from cuetrack_jax.errors import InputError, printable
from cuetrack_jax.evaluation.report import print_scores
from cuetrack_jax.io.label_folders import is_label_folder

_HEAVY_BYTES = 50_000_000  # about a million rows


def main(argv: list[str], prog: str) -> None:
    options = parse(Options, argv, prog)
    if not options.tracks:
        raise InputError("name a file of tracks, or a folder of them")
    inputs = [*options.tracks, options.compare, options.video, options.ground_truth, options.site]
    _ = options.interval  # so that a mistake in it is told before any work is done
    check_folder(options.out, filter(None, inputs))
    path, *others = options.tracks
    if others or (path.is_dir() and not is_label_folder(path)):
        _report_many(options)
    else:
        _report_one(options)


def _report_one(options: Options) -> None:
    (file,) = find_tracks(options.tracks)
    cameras = Cameras(options.plan, [file])
    if scores := write_page(options, file, cameras, options.out, is_one_of_many=False):
        lines = dict(zip(map(str, [file.path, options.compare]), scores, strict=False))
        print_scores(f"Against {options.ground_truth}", lines, "Tracks")
    print(printable(f"Open {options.out / INDEX}"))


def _report_many(options: Options) -> None:
    """A bad file is told of, and the others go on."""
    if options.ground_truth or options.compare or options.only_classes:
        raise InputError(
            "--ground-truth, --compare and --only-classes are for one file; for many, see "
            "cuetrack eval --report, and the classes of a --site"
        )
    if options.video and not options.video.is_dir():
        raise InputError(f"{options.video}: for many files, name the folder of their videos")
    errors = []

    def on_error(error: InputError) -> None:
        if str(error) not in errors:  # A fault of the site comes with each of a camera's files.
            tqdm.write(f"error: {printable(with_flags(str(error)))}", sys.stderr)
        errors.append(str(error))

    files = find_tracks(options.tracks, on_error=on_error)
    cameras, subfolders = Cameras(options.plan, files), _subfolders(files)
    by_path, sources, shown = {file.path: file for file in files}, [], []
    with tqdm(total=len(files), unit="file", leave=False, disable=None) as bar:
        for source in count_sources(
            files,
            cameras.plan,
            hints=options.hints,
            fps=options.fps,
            point_size=options.point_size,
            on_error=on_error,
            on_file=lambda file: bar.update(),
        ):
            paths = dict.fromkeys(path for one in source.recordings for path in one.files)
            chosen = sorted(paths, key=_page_rank)[: max(options.pages, 0)]
            own = [by_path[path] for path in paths if path in chosen]
            pages = {file.name: subfolders[file.path] for file in own}
            sources.append((describe_source(source, options.interval), pages))
            shown += [(file, pages) for file in own]
    if not sources:
        raise InputError("none of the files could be read")
    notes = [f"{len(errors)} of the files could not be read, and are left out."] * bool(errors)

    def write_overview() -> None:
        if has_overview(options.out):
            remove_reports_in(options.out, [one for _, own in sources for one in own.values()])
        write_sources(options.out, _title(options.tracks), sources, notes)

    write_overview()  # first, so that a later run knows these pages as its own if this is killed
    for file, pages in shown:
        try:
            write_page(options, file, cameras, options.out / pages[file.name], is_one_of_many=True)
        except InputError as error:
            on_error(error)
            del pages[file.name]
            write_overview()
    print(printable(f"Open {options.out / INDEX}"))
    if errors:
        raise InputError(f"{len(errors)} of the files could not be shown; the others were")


def _page_rank(path: Path) -> int:
    """The busiest files come first, but for those that would make a slow page."""
    size = path.stat().st_size
    return size if size > _HEAVY_BYTES else -size


def _subfolders(files: Sequence[TracksFile]) -> dict[Path, str]:
    """For each file's page. They differ also where a file system ignores case."""
    taken, names = {"..", FILES, f"{FILES}.partial", INDEX}, {}
    for file in files:
        name = file.name.replace("/", "-")
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        names[file.path] = name
    return names


def _title(paths: Sequence[Path]) -> str:
    first = paths[0].resolve().name
    return first if len(paths) == 1 else f"{first} and {len(paths) - 1} more"
