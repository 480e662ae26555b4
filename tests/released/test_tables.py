from pathlib import Path

import numpy as np
import pytest

import cuetrack_jax as ct

HERE = Path(__file__).parent


def assert_same(found, expected, *columns):
    for column in ("frames", "boxes", "scores", *columns):
        np.testing.assert_allclose(getattr(found, column), getattr(expected, column), atol=0.01)


def test_tracks_in_parquet_open_whole():
    files = "tables/tracks.parquet", "tracks.csv"
    found, expected = (ct.read_table(HERE / name, tracks=True) for name in files)
    assert_same(found, expected, "ids", "classes", "times")


@pytest.mark.parametrize(("suffix", "columns"), [("parquet", ["embeddings"]), ("txt", [])])
def test_detections_open_with_their_class_names(suffix, columns):
    found = ct.read_table(HERE / f"tables/detections.{suffix}")
    expected = ct.read_table(HERE / "scenes/a/det/embedded.npy")
    assert_same(found, expected[expected.frames <= 4], *columns)
    assert found.class_names == ("person", "Fahrrad, groß", "=car")
    assert found.classes.tolist() == [0, 1, 2, 0, 1, 2, 0, 1]
