"""Small videos of squares that cross the picture, and ways to track a folder of them."""

import contextlib
import csv
import itertools
import json
import os
import signal
from pathlib import Path

import av
import numpy as np

from cuetrack_jax.archive import detecting, joining
from cuetrack_jax.cli.track_folder import FolderOptions, track_folder
from tests.pipeline.media import find_squares, squares, texture

FPS, SIZE = 10, (128, 96)
CROSSING = 37  # frames. A square sets off every 20, so that one is under way at every cut.
_BACKGROUND = texture(size=SIZE) // 2


def boxes_in(frame):
    """By the square's number. Even ones take the upper lane, and odd ones the lower."""
    numbers = [n for n in (frame // 20 - 1, frame // 20) if n >= 0 and frame - 20 * n < CROSSING]
    corners = {n: (3 * (frame - 20 * n), 16 + 44 * (n % 2)) for n in numbers}
    return {n: (x, y, x + 16, y + 20) for n, (x, y) in corners.items()}


def record(path, first, stop, *, created=None, codec="libx264", zoom=1, pause=None, **options):
    """Frames `first` up to `stop` of the one endless scene, without loss unless `options` say.

    `pause` is a frame and the seconds for which the recorder waits before it.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        container.metadata.update({"creation_time": created} if created else {})
        options = options or {"qp": "0", "g": "15", "preset": "ultrafast"}
        stream = container.add_stream(codec, FPS, options)
        stream.width, stream.height = zoom * SIZE[0], zoom * SIZE[1]
        for frame in range(first, stop):
            image = squares(boxes_in(frame).values(), _BACKGROUND)
            picture = av.VideoFrame.from_ndarray(image.repeat(zoom, 0).repeat(zoom, 1), "rgb24")
            picture.pts = frame - first + (pause[1] * FPS if pause and frame >= pause[0] else 0)
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


def find_cars(image):
    boxes, scores = find_squares(image)
    return boxes, scores, np.where(boxes[:, 1] < 48, 0, 1)


def dying_once(image):
    """The first process to come to its 20th frame is killed there, in the middle of a part."""
    if next(_frames_seen) == 20:
        with contextlib.suppress(FileExistsError):
            Path(os.environ["DEATH_NOTE"]).touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)
    return find_cars(image)


_frames_seen = itertools.count(1)
find_cars.class_names = dying_once.class_names = ("car", "bus")


def shorten(patch):
    """Parts and stretches of seconds in place of minutes."""
    patch(detecting, "PART_SECONDS", 4.0)
    patch(joining, "_STRETCH_SECONDS", 5.0)


def track(source, out, detector=find_cars, stride="auto", reid="auto", **options):
    """As the command does, for a detector that has no name there."""
    keywords = {
        "detector": detector,
        "out": Path(out),
        "refine": "auto",
        "stride": stride,
        "reid": reid,
    }
    paths, failure = track_folder([str(source)], FolderOptions(**options), keywords)
    if failure:
        raise failure
    return paths


def results(folder):
    """All that the user sees in an output folder."""
    paths = (path for path in Path(folder).rglob("*") if ".cuetrack" not in path.parts)
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in paths if path.is_file()
    }


def rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def ids(path):
    return {int(row["id"]) for row in rows(path)}


def observed(path):
    return json.loads(Path(f"{path}.observed.json").read_text())
