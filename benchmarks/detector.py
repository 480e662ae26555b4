"""YOLOX on its two runtimes, and what tiles find.

python -m benchmarks.detector --data DATA

DATA holds `weights/yolox_nano.onnx`, `weights/yolo11n_int8.onnx` and `MOT15/train/PETS09-S2L1`.
"""

import dataclasses
import functools
import time
import timeit
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import tyro

from cuetrack_jax.evaluation.quick import QuickScorer, hota_and_idf1
from cuetrack_jax.io.pictures import Picture, Pictures
from cuetrack_jax.io.tables import read_tracks
from cuetrack_jax.io.video import open_video
from cuetrack_jax.models.yolox.runners import on_flax, on_onnx_runtime
from cuetrack_jax.pipeline import Pipeline, Source
from cuetrack_jax.pipeline.tiles import Tiles
from cuetrack_jax.table import Table

_FPS, _WIDTH, _HEIGHT = 7, 768, 576  # PETS09's


class Mosaic(NamedTuple):
    """Copies of the clip on a grey picture."""

    size: tuple[int, int]  # width, height
    corners: list[tuple[int, int]]
    shrink: int = 1


CLIP = Mosaic((_WIDTH, _HEIGHT), [(0, 0)])
THREE_BY_THREE = Mosaic(
    (3 * _WIDTH, 3 * _HEIGHT), [(_WIDTH * i, _HEIGHT * j) for i in range(3) for j in range(3)]
)
TINY_IN_4K = Mosaic((3840, 2160), [(x, y) for x in (300, 1700, 3100) for y in (200, 1400)], 4)


def main(data: Path, frames: int = 795, frames_in_4k: int = 60) -> None:
    """Times YOLOX-nano at 832x480, then scores PETS09's people at three sizes."""
    nano, fixed = data / "weights/yolox_nano.onnx", data / "weights/yolo11n_int8.onnx"
    compare_runtimes(nano)
    cases: list[tuple[str, Mosaic, Path, Tiles, int]] = [
        ("the clip", CLIP, fixed, "auto", frames),
        ("3x3 copies", THREE_BY_THREE, fixed, "off", frames),
        ("3x3 copies", THREE_BY_THREE, fixed, "auto", frames),
        ("20 px in 4K", TINY_IN_4K, nano, "off", frames_in_4k),
        ("20 px in 4K", TINY_IN_4K, nano, "auto", frames_in_4k),
        ("20 px in 4K", TINY_IN_4K, fixed, "auto", frames_in_4k),
    ]
    print(f"{'picture':<13}{'detector':<14}{'tiles':<6}{'HOTA':>6}{'IDF1':>6}{'CPU s':>7}")
    for name, mosaic, weights, tiles, count in cases:
        pipeline = Pipeline(
            detector=weights, classes=["person"], reid="off", camera_motion="off", tiles=tiles
        )
        start = time.process_time()
        hota, idf1 = score(pipeline, data / "MOT15/train/PETS09-S2L1", mosaic, count)
        spent = time.process_time() - start
        print(f"{name:<13}{weights.stem:<14}{tiles:<6}{hota:6.1f}{idf1:6.1f}{spent:7.0f}")


def compare_runtimes(weights: Path) -> None:
    images = np.random.default_rng(0).uniform(0, 255, (1, 3, 480, 832)).astype(np.float32)
    for runner in filter(None, (on_onnx_runtime(weights), on_flax(weights))):
        seconds = timeit.repeat(functools.partial(runner.run, images), number=1, repeat=30)
        print(f"YOLOX-nano on {runner.device}: {1000 * np.median(seconds):.1f} ms")


def score(pipeline: Pipeline, sequence: Path, mosaic: Mosaic, frames: int) -> tuple[float, float]:
    """HOTA and IDF1 on the mosaic's first frames."""
    clip = open_video(sequence / "video.avi").between(1, frames).at_rate(_FPS)
    width, height = _WIDTH // mosaic.shrink, _HEIGHT // mosaic.shrink

    def read() -> Pictures:
        for picture in clip.read():
            small = cv2.resize(picture.image, (width, height), interpolation=cv2.INTER_AREA)
            image = np.full((*mosaic.size[::-1], 3), 110, np.uint8)
            for x, y in mosaic.corners:
                image[y : y + height, x : x + width] = small
            yield Picture(picture.number, picture.time, image)

    source = Source("mosaic", _FPS, dataclasses.replace(clip, read=read))
    tracks = Table.concatenate([frame.tracks for frame in pipeline.run(source)])
    truth = read_tracks(sequence / "gt/gt.txt")
    truth = truth[truth.frames <= frames]
    copies = [
        truth.replace(
            boxes=truth.boxes / mosaic.shrink + np.tile(corner, 2), ids=truth.ids + 100 * index
        )
        for index, corner in enumerate(mosaic.corners)
    ]
    return hota_and_idf1([QuickScorer(Table.concatenate(copies), "MOT15").tally(tracks)])


if __name__ == "__main__":
    tyro.cli(main)
