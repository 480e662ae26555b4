"""`cuetrack demo`: a generated scene with its tracks, with nothing to download."""

import dataclasses
import functools
from pathlib import Path

from cuetrack_jax.cli.arguments import parse
from cuetrack_jax.cli.track import track_with_progress
from cuetrack_jax.cli.tracker_options import Overrides, TrackerName, flatten
from cuetrack_jax.errors import InputError, printable
from cuetrack_jax.io.files import prepare_outputs
from cuetrack_jax.io.pictures import Picture, PictureReader, Pictures
from cuetrack_jax.io.tracker_config import DEFAULT_TRACKER
from cuetrack_jax.pipeline import Pipeline, Source
from cuetrack_jax.pipeline.writers import still_sink
from cuetrack_jax.synthetic.render import render_frame
from cuetrack_jax.synthetic.scene import Scene, generate_scene


@dataclasses.dataclass(frozen=True)
class Options:
    """Track generated walkers from noisy detections, under a camera that pans."""

    out: Path = Path("runs/demo")
    """The folder for demo.mp4, demo.png and tracks.txt."""
    tracker: TrackerName = DEFAULT_TRACKER
    set: Overrides = ()
    frames: int = 300
    """The scene's length, at 30 a second."""
    seed: int = 0
    """Another number gives another scene."""


def main(argv: list[str], prog: str) -> None:
    options = parse(Options, argv, prog)
    if not 1 <= options.frames <= 100_000 or options.seed < 0:
        raise InputError("--frames must be from 1 to 100,000, and --seed at least 0")
    pipeline = Pipeline(
        tracker=options.tracker,
        set=flatten(options.set),
        out=options.out / "tracks.txt",
        video=options.out / "demo.mp4",
        sinks=[functools.partial(still_sink, options.out / "demo.png")],
    )
    prepare_outputs([options.out / "demo.png"])
    scene = generate_scene(options.seed, frames=options.frames, width=960, height=540)
    track_with_progress(pipeline.run(_as_source(scene)))
    print(printable(f"Its busiest frame is {options.out / 'demo.png'}"))


def _as_source(scene: Scene) -> Source:
    """The camera's motion is estimated from the pictures, as it is for a real video."""

    def read() -> Pictures:
        for index in range(scene.frames):
            yield Picture(index + 1, index / scene.fps, render_frame(scene, index))

    pictures = PictureReader("generated scene", scene.fps, scene.frames, read)
    return Source(pictures.name, scene.fps, pictures, scene.detections(), estimates_motion=True)
