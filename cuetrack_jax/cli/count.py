"""`cuetrack count`: from files of tracks to crossings, visits, movements and speeds."""

import collections
import contextlib
import dataclasses
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import tyro
from tqdm import tqdm

from cuetrack_jax.analysis import count_files
from cuetrack_jax.analysis.counter import Counter
from cuetrack_jax.analysis.folders import TracksFile, find_tracks
from cuetrack_jax.analysis.plans import CameraPlan, Plan
from cuetrack_jax.analysis.sources import OnRows, SourceCounts, count_sources
from cuetrack_jax.analysis.totals import MovementTotal, Total, movements, totals
from cuetrack_jax.cli.arguments import parse
from cuetrack_jax.cli.file_options import TableOptions
from cuetrack_jax.cli.notes import with_flags
from cuetrack_jax.cli.place_options import SiteOptions, print_counts
from cuetrack_jax.errors import InputError, printable
from cuetrack_jax.io.files import prepare_outputs
from cuetrack_jax.io.observed import Observed
from cuetrack_jax.io.spreadsheets import WriteRows
from cuetrack_jax.table import Table


@dataclasses.dataclass(frozen=True)
class Options(TableOptions, SiteOptions):
    """Count who crosses lines and visits zones, in the tracks of any tracker."""

    tracks: tyro.conf.Positional[tuple[Path, ...]]
    """Files of tracks (MOT or KITTI text, CSV, JSON, Parquet, COCO, CVAT), or folders of them."""
    totals: Path | None = None
    """A CSV or xlsx file of counts by interval, place, direction and class."""
    movements: Path | None = None
    """A CSV or xlsx file of who went from which place to which, by interval and class."""
    out: Path | None = None
    """A CSV file with a row for each event."""
    fps: float | None = None
    """Frames a second, in place of the files' own times."""
    occupancy: Path | None = None
    """A CSV file with the number inside each zone, whenever it changes."""
    positions: Path | None = None
    """A CSV file with every box's position and speed on the --ground."""

    @property
    def outputs(self) -> list[Path]:
        paths = self.totals, self.movements, self.out, self.occupancy, self.positions
        return [path for path in paths if path]


def main(argv: list[str], prog: str) -> None:
    run(parse(Options, argv, prog))


def run(options: Options) -> None:
    plan = options.plan
    _check(options, plan)
    errors = []

    def on_error(error: InputError) -> None:
        if str(error) not in errors:  # A fault of the site comes with each of a camera's files.
            tqdm.write(f"error: {printable(with_flags(str(error)))}", sys.stderr)
        errors.append(str(error))

    is_many = len(options.tracks) > 1 or options.tracks[0].is_dir()
    files = find_tracks(options.tracks, on_error=on_error if is_many else None)
    is_one_file = len(files) == 1 and not errors
    prepare_outputs(
        options.outputs, [*(file.path for file in files), *filter(None, [options.site])]
    )
    with (
        contextlib.ExitStack() as stack,
        tqdm(total=len(files), unit="file", leave=False, disable=is_one_file or None) as bar,
    ):
        outputs = _Outputs(options, stack, files)
        for source in count_sources(
            files,
            plan,
            hints=options.hints,
            fps=options.fps,
            point_size=options.point_size,
            on_error=None if is_one_file else on_error,
            on_file=lambda file: bar.update(),
            on_recording=outputs.positions if options.positions else None,
        ):
            outputs.write(source)
            with tqdm.external_write_mode():
                _print(source, options, is_named=not is_one_file or _has_many_videos(files[0]))
        if not outputs.has_sources:
            raise InputError("nothing could be counted")
    if options.outputs:
        print(printable(f"Saved {', '.join(map(str, options.outputs))}"))
    if errors:
        raise InputError(f"{len(errors)} of the files could not be counted; the others were")


def _check(options: Options, plan: Plan) -> None:
    """So that a mistake in the options is told once, and before any work is done."""
    if not options.tracks:
        raise InputError("name a file of tracks, or a folder of them")
    cameras = [plan.for_camera(name) for name in (plan.site.cameras if plan.site else [""])]
    kinds = {place.kind for camera in cameras for place in camera.places}
    if not (kinds or options.positions):
        raise InputError(
            "name a --line or a --zone, or a --site; cuetrack report lets you draw them"
        )
    if options.positions and not any(camera.counting["ground"] for camera in cameras):
        raise InputError("--positions needs four or more --ground points")
    if options.occupancy and "zone" not in kinds:
        raise InputError("--occupancy needs a --zone")
    if options.interval and not (options.totals or options.movements):
        raise InputError("--every needs a file for --totals or --movements")
    Counter((), 1 if options.fps is None else options.fps, **options.counting)
    for path in options.outputs:
        is_sheet = path in (options.totals, options.movements)
        (count_files.check_sheet_name if is_sheet else count_files.check_csv_name)(path)


def _has_many_videos(file: TracksFile) -> bool:
    """Then it may hold several sources."""
    return bool(file.observed and len({span.video for span in file.observed.spans}) > 1)


def _print(source: SourceCounts, options: Options, *, is_named: bool) -> None:
    indent = "  " * is_named
    if is_named:
        files = len({path for one in source.recordings for path in one.files})
        seconds = sum(span.seconds for one in source.recordings for span in one.observed.spans)
        unit, size = ("h", 3600) if seconds >= 3600 else ("min", 60) if seconds >= 60 else ("s", 1)
        length = f"{seconds / size:.1f} {unit}"
        print(printable(f"{source.name}: {files} file{'s' * (files != 1)}, {length}"))
    print_counts(*(one.counts for one in source.recordings), indent=indent)
    ways = collections.Counter[tuple[str, str]]()
    for row in movements(source) if options.movements else ():
        ways[row.origin, row.destination] += row.count or 0
    for (origin, destination), count in ways.items():
        print(printable(f"{indent}{origin} to {destination}: {count}"))


class _Outputs:
    """The files, which get a source at a time, and their names when the `stack` closes."""

    def __init__(
        self, options: Options, stack: contextlib.ExitStack, files: list[TracksFile]
    ) -> None:
        self._options, self._stack, self._is_many = options, stack, len(files) > 1
        self._writers: dict[Path, WriteRows] = {}
        self.has_sources = False

    def write(self, source: SourceCounts) -> None:
        options, self.has_sources = self._options, True
        for counts, observed, _ in source.recordings:
            if options.out:
                self._rows(
                    options.out, count_files.EVENT_FIELDS, counts.events, source.name, observed
                )
            if options.occupancy:
                rows = count_files.occupancy_rows(counts)
                self._rows(
                    options.occupancy, count_files.OCCUPANCY_FIELDS, rows, source.name, observed
                )
            if options.positions:  # so that it is written even if there was no row
                self._rows(
                    options.positions, count_files.POSITION_FIELDS, [], source.name, observed
                )
        for path, row_type, title, make in (
            (options.totals, Total, "Totals", totals),
            (options.movements, MovementTotal, "Movements", movements),
        ):
            if path:
                writing = count_files.writing_intervals(path, row_type._fields, title)
                self._writer(path, writing)(make(source, options.interval))

    def positions(self, source: str, plan: CameraPlan) -> OnRows:
        path, ground, measurer = self._options.positions, plan.counting["ground"], None

        def write(tracks: Table, observed: Observed) -> None:
            nonlocal measurer
            if path and ground:
                point, size = plan.counting["point"], observed.frame_size
                measurer = measurer or count_files.Positions(ground, point, size)
                self._rows(
                    path, count_files.POSITION_FIELDS, measurer.rows(tracks), source, observed
                )

        return write

    def _rows(
        self,
        path: Path,
        fields: tuple[str, ...],
        rows: Iterable[Sequence],
        source: str,
        observed: Observed,
    ) -> None:
        if self._is_many or observed.clock(0):
            fields += count_files.SOURCE_FIELDS
            rows = count_files.with_source(rows, source, observed)
        self._writer(path, count_files.writing_rows(path, fields))(rows)

    def _writer(
        self, path: Path, writing: contextlib.AbstractContextManager[WriteRows]
    ) -> WriteRows:
        if path not in self._writers:
            self._writers[path] = self._stack.enter_context(writing)
        return self._writers[path]
