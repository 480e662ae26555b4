"""`cuetrack demo`: a generated scene with its tracks, with nothing to download."""

import dataclasses
from pathlib import Path

import tyro
from PIL import Image

from cuetrack_jax.cli.frame_progress import frame_progress
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.files import prepare_outputs, replacing
from cuetrack_jax.io.mot_arrays import from_mot
from cuetrack_jax.io.pictures import Picture, PictureReader, Pictures
from cuetrack_jax.io.track_files import writing_tracks
from cuetrack_jax.io.tracker_config import DEFAULT_TRACKER, load_tracker
from cuetrack_jax.io.video_writer import writing_video
from cuetrack_jax.pipeline.drawing import TrackPainter
from cuetrack_jax.pipeline.feeds import Feed
from cuetrack_jax.pipeline.observing import observe
from cuetrack_jax.pipeline.sources import Source
from cuetrack_jax.pipeline.tracking import SourceTracker
from cuetrack_jax.synthetic.render import render_frame
from cuetrack_jax.synthetic.scene import Scene, generate_scene


@dataclasses.dataclass(frozen=True)
class Options:
    """Track generated walkers from noisy detections, under a camera that pans."""

    out: Path = Path("runs/demo")
    """The folder for demo.mp4, demo.png and tracks.txt."""
    tracker: str = DEFAULT_TRACKER
    """A tracker's name (cuetrack, rgtrack, bytetrack) or a TOML file of settings."""
    frames: int = 300
    """The scene's length, at 30 a second."""
    seed: int = 0
    """Another number gives another scene."""


def main(argv: list[str], prog: str) -> None:
    options = tyro.cli(Options, args=argv, prog=prog)
    if not 1 <= options.frames <= 100_000 or options.seed < 0:
        raise InputError("--frames must be from 1 to 100,000, and --seed at least 0")
    scene = generate_scene(options.seed, frames=options.frames, width=960, height=540)
    track, paint = SourceTracker(load_tracker(options.tracker), scene.fps), TrackPainter()
    paths = [options.out / name for name in ("demo.mp4", "demo.png", "tracks.txt")]
    prepare_outputs(paths)
    most_tracks = 0
    with (
        writing_video(paths[0], scene.fps) as write_image,
        replacing(paths[1]) as still,
        writing_tracks(paths[2]) as write_tracks,
        frame_progress("rendering", scene.frames) as advance,
    ):
        for observation in observe([Feed(_as_source(scene))], detector=None):
            frame, rows = observation.frame, track(observation)
            picture = paint(frame.image, rows, frame.time, observation.warp)
            write_tracks(from_mot(rows))
            write_image(picture, frame.time)
            if len(rows) >= most_tracks:
                most_tracks, busiest = len(rows), picture
            advance()
        Image.fromarray(busiest).save(still)
    print(f"{scene.frames} generated frames, {track.tracks} tracks -> {', '.join(map(str, paths))}")


def _as_source(scene: Scene) -> Source:
    """The camera's motion is estimated from the pictures, as it is for a real video."""

    def read() -> Pictures:
        for index in range(scene.frames):
            yield Picture(index + 1, index / scene.fps, render_frame(scene, index))

    frames = PictureReader("demo", scene.fps, scene.frames, read)
    return Source(frames.name, scene.fps, frames, scene.detections(), estimates_motion=True)
