"""The options of `cuetrack report`."""

import dataclasses
from pathlib import Path

import tyro

from cuetrack_jax.cli.file_options import TableOptions
from cuetrack_jax.cli.place_options import SiteOptions
from cuetrack_jax.evaluation.protocol import ScoringRules


@dataclasses.dataclass(frozen=True)
class Options(TableOptions, SiteOptions):
    """Write a folder that shows tracks, counts and mistakes in a browser, with no server."""

    tracks: tyro.conf.Positional[tuple[Path, ...]]
    """Files of tracks (MOT or KITTI text, CSV, JSON, Parquet, COCO, CVAT), or folders of them."""
    out: Path
    """The report's folder. Open its index.html."""
    video: Path | None = None
    """The footage: a video, or a folder of images or of recordings. The report holds a copy."""
    blur: bool = False
    """Hide the tracked objects in the report's video and in all its pictures."""
    pages: int = 3
    """Of many files: how many of each camera's get a page with a player."""
    ground_truth: Path | None = None
    """A file to score against. Every ID switch, lost stretch and false track is then listed."""
    compare: Path | None = None
    """A second file of tracks, to lay beside the first."""
    fps: float | None = None
    """Frames a second, in place of the file's or the video's own."""
    protocol: ScoringRules | None = None
    """The scoring rules. Default: those that fit the ground truth."""
    only_classes: tuple[str, ...] = ()
    """Show and score only these classes of the tracks, by name or number."""
    class_map: tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]] = ()
    """Score a class as one of the ground truth's, by name or number: 2=1 person=pedestrian."""
    ignore_ranges: bool = False
    """Score the tracks although their frames do not line up with the ground truth's."""
