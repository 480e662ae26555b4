"""The text into which the report's page saves."""

import gzip
import re

import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.analysis.report.source import find_source
from cuetrack_jax.io.reading import Hints


def source_of(path):
    return find_source(ct.read_table(path, tracks=True), path.name, path, Hints())


@pytest.mark.parametrize(
    ("name", "text", "has_classes", "is_shown"),
    [
        ("a.txt", "1,7,5,5,9,9,1,-1,-1,-1\r2,7,5,5,9,9,1,-1,-1,-1", True, True),
        ("a.txt", "1.0e+00 7.0e+00 5 5 9 9 1 2\n 2  7 5 5 9 9 1 2 \n", True, True),
        ("a.txt", "1, 7, 5, 5, 9, 9\n\n2, 7, 5, 5, 9, 9\n", False, True),
        ("a.txt", "1,7,5,5,9,9,1,3.25,4.5,0\n2,7,5,5,9,9,1,3.5,4.5,0\n", False, True),
        ("a.txt.gz", "# mine\n1\t7\t5\t5\t9\t9\t1\n2\t7\t5\t5\t9\t9\t1\n", False, False),
        ("a.txt", "# frame,id,x,y,score,class\n1,7,5,5,1,0\n2,7,5,5,1,0\n", True, True),
        ("a.csv", 'id,x1,y1,x2,y2,frame\n"7",5,5,9,9,"1"\n7,5,5,9,9,2\n', False, True),
        ("a.csv", "frame,id,x1,y1,x2,y2,plate\n1,7,5,5,9,9,B1\n2,7,5,5,9,9,B1\n", False, False),
    ],
)
def test_the_rows_of_a_users_own_text_are_found(tmp_path, name, text, has_classes, is_shown):
    (tmp_path / name).write_bytes((gzip.compress if ".gz" in name else bytes)(text.encode()))
    source = source_of(tmp_path / name)
    rows = [(float(row["frame"]), float(row["id"])) for row in re.finditer(source.pattern, text)]
    assert (source.text, rows, source.next_id) == (text, [(1, 7), (2, 7)], 8)
    assert (bool(source.class_cells), source.is_shown) == (has_classes, is_shown)


def test_another_format_is_held_only_if_nothing_is_lost_or_given_away(tmp_path):
    tracks = ct.Table([[5, 5, 9, 9]] * 2, frames=[1, 2], ids=[7, 8])
    ct.write_table(path := tmp_path / "a.parquet", tracks)
    assert source_of(path).name == "a.csv"
    assert find_source(tracks[:1], "a", path, Hints()) is None
    ct.write_table(path, tracks.with_extras(plate=np.array(["B1", "B2"])))
    assert source_of(path) is None
