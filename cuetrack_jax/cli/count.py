"""`cuetrack count`: from a file of tracks to crossings, visits and speeds."""

import dataclasses
from pathlib import Path

import tyro

from cuetrack_jax.analysis import count_files
from cuetrack_jax.analysis.counter import Counter
from cuetrack_jax.analysis.recording import open_recording
from cuetrack_jax.cli.arguments import parse
from cuetrack_jax.cli.file_options import TableOptions
from cuetrack_jax.cli.place_options import PlaceOptions, print_counts
from cuetrack_jax.errors import InputError, printable
from cuetrack_jax.io.files import prepare_outputs


@dataclasses.dataclass(frozen=True)
class Options(TableOptions, PlaceOptions):
    """Count who crosses lines and visits zones, in the tracks of any tracker."""

    tracks: tyro.conf.Positional[Path]
    """A file of tracks: MOT or KITTI text, CSV, JSON Lines, Parquet or a folder of labels."""
    out: Path | None = None
    """A CSV file with a row for each event."""
    fps: float | None = None
    """Frames a second, in place of the file's own times."""
    occupancy: Path | None = None
    """A CSV file with the number inside each zone, whenever it changes."""
    positions: Path | None = None
    """A CSV file with every box's position and speed on the --ground."""


def main(argv: list[str], prog: str) -> None:
    options = parse(Options, argv, prog)
    places, counting = options.places, options.counting
    if not (places or options.positions):
        raise InputError("name a --line or a --zone; cuetrack report lets you draw them")
    if options.positions and not options.ground:
        raise InputError("--positions needs four or more --ground points")
    if options.occupancy and not options.zone:
        raise InputError("--occupancy needs a --zone")
    outputs = [path for path in (options.out, options.occupancy, options.positions) if path]
    for path in outputs:
        count_files.check_csv_name(path)
    prepare_outputs(outputs, [options.tracks])
    recording = open_recording(
        options.tracks,
        fps=options.fps,
        box_format=options.box_format,
        frame_size=options.frame_size,
        shape=options.shape,
        first_frame=options.first_frame,
    )
    recording.check(places)
    tracks, size = recording.tracks, recording.frame_size
    counter = Counter(
        places, recording.fps, frame_size=size, point_size=options.point_size, **counting
    )
    counter.update(tracks if places else tracks[:0])
    counts = counter.finish()
    if options.out:
        count_files.write_events(options.out, counts)
    if options.occupancy:
        count_files.write_occupancy(options.occupancy, counts)
    if options.positions:
        ground = counting["ground"]
        count_files.write_positions(options.positions, tracks, ground, options.point, size)
    print_counts(counts)
    if outputs:
        print(printable(f"Saved {', '.join(map(str, outputs))}"))
