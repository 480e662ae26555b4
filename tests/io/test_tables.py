import numpy as np
import pytest

from cuetrack_jax import InputError
from cuetrack_jax.io.mot_arrays import from_mot, to_mot
from cuetrack_jax.io.tables import read_detections, read_tracks
from cuetrack_jax.io.track_files import write_table
from cuetrack_jax.io.warps import read_warps
from tests.mot import make_rows

ROWS = [[1, 4, 10.5, 20, 30.25, 40, 0.9], [1, 5, -3, 2e-3, 7, 8, 0.5], [2, 4, 11, 21, 30, 40, 1]]
HEADER = "frame,id,bb_left,bb_top,bb_width,bb_height,conf"


def spell(rows, rng):
    """The rows as some program might save them."""
    delimiter = rng.choice([",", ", ", ";", "\t", " ", "   "])
    number = rng.choice(["{:g}", "{:.4f}", "{:.6e}", '"{:g}"' if delimiter in ",;" else "{}"])
    lines = [delimiter.join(map(number.format, row)) for row in rows]
    if delimiter in ";\t" and rng.random() < 0.5:
        lines = [line.replace(".", ",") for line in lines]
    lines = [line + rng.choice(["", " ", delimiter]) for line in lines]
    lines.insert(rng.integers(len(lines) + 1), rng.choice(["", "  ", "#run 3"]))
    if rng.random() < 0.5:
        lines.insert(0, HEADER.replace(",", delimiter))
    newline = rng.choice(["\n", "\r\n", "\r"])
    return (rng.choice(["", "\ufeff"]) + newline.join(lines) + rng.choice(["", newline])).encode()


@pytest.mark.parametrize("read", [read_detections, read_tracks])
def test_any_spelling_reads_like_the_clean_file(read, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "vidéo 1.txt"
    for _ in range(200):
        path.write_bytes(spell([row + [-1] * rng.integers(4) for row in ROWS], rng))
        np.testing.assert_allclose(to_mot(read(path))[:, 2:7], np.array(ROWS)[:, 2:])


@pytest.mark.parametrize("delimiter", [",", ", ", ";", "\t", "  "])
@pytest.mark.parametrize("gap", ["", "\n"])
def test_a_file_of_even_rows_keeps_its_values_and_line_numbers(delimiter, gap, tmp_path):
    path, lines = tmp_path / "gt.txt", [delimiter.join(map(str, row)) + "\n" for row in ROWS]
    path.write_text(gap.join(lines))
    np.testing.assert_allclose(to_mot(read_tracks(path)), [row + [-1] * 3 for row in ROWS])
    path.write_text(gap.join([*lines, lines[0]]))
    with pytest.raises(InputError, match=f"line {7 if gap else 4}: this ID appears twice"):
        read_tracks(path)


def test_warps_in_any_spelling_and_order(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "warps.txt"
    warps = rng.normal(size=(4, 6)).round(3)
    for _ in range(50):
        path.write_bytes(spell(rng.permutation(np.c_[np.arange(4), warps]).tolist(), rng))
        np.testing.assert_allclose(read_warps(path, 4), warps.reshape(4, 2, 3))
    with pytest.raises(InputError, match="no row with index 4"):
        read_warps(path, 5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2,1,10,abc,5,5,1", "'abc' in column 4 is not a number"),
        ("#N/A,1,10,10,5,5,1", "'#N/A' in column 1"),
        ("2;1;1,697;10.5;5;5;1", "'1,697' in column 3"),
        ("2,1,10,,5,5,1", "column 4"),
        ("2,1,10,10", "has 4 columns"),
        ("2,1,10,5,10,5,5,5,5,5,0,9", "has 12 columns"),
        (HEADER, "'frame' in column 1"),
        ("2.5,1,10,10,5,5,1", "frame is not a whole number"),
        ("-2,1,10,10,5,5,1", "negative"),
        ("2000000000,1,10,10,5,5,1", "past the limit of 10,000,000"),
        ("1,1,10,10,5,5,1", "ID appears twice"),
        ("2,-1,10,10,5,5,1", "are these detections"),
        ("2,1,nan,10,5,5,1", "not finite"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(line, message, tmp_path):
    (tmp_path / "gt.txt").write_text(f"1,1,10,10,5,5,1\n\n{line}\n")
    with pytest.raises(InputError, match=rf"gt\.txt, line 3: .*{message}"):
        read_tracks(tmp_path / "gt.txt")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"frame,id,a,b,x2,y2,score\n1,1,5,5,9,9,1", "no heading names the box"),
        (b"id,step,x,y,w,h,score\n1,1,5,5,9,9,1", "no heading names the frame"),
        ("1,1,5,5,9,9,1".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_files_that_would_be_misread_are_refused(content, message, tmp_path):
    (tmp_path / "det.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_detections(tmp_path / "det.txt")


@pytest.mark.parametrize(
    ("scores", "expected"), [([-0.5, 4.8, 1.0], [0.5, 0.9, 0.7]), ([-1, -1, -1], [1, 1, 1])]
)
def test_scores_that_are_no_probabilities_are_mapped_aloud(scores, expected, tmp_path, caplog):
    (tmp_path / "det.txt").write_text("".join(f"1,-1,5,5,9,9,{score}\n" for score in scores))
    np.testing.assert_allclose(read_detections(tmp_path / "det.txt").scores, expected)
    assert "det.txt" in caplog.text


def test_one_stray_score_is_named_instead_of_rescaling_the_rest(tmp_path):
    (tmp_path / "det.txt").write_text("1,-1,5,5,9,9,0.02\n" * 40 + "1,-1,5,5,9,9,1.01\n")
    with pytest.raises(InputError, match="line 41: the score is outside"):
        read_detections(tmp_path / "det.txt")


def test_npy_files_keep_their_embeddings_and_run_no_code(tmp_path):
    rows = np.c_[ROWS, -np.ones((3, 3)), np.eye(3)]
    np.save(tmp_path / "det.npy", rows)
    np.testing.assert_array_equal(read_detections(tmp_path / "det.npy").embeddings, np.eye(3))
    np.save(tmp_path / "det.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match="not a NumPy array of numbers"):
        read_detections(tmp_path / "det.npy")


def test_written_rows_read_back_in_any_unit(tmp_path):
    rows = make_rows(
        9_999_999, np.array([1, 2**31 - 1]), np.array([[1, 2, 3, 4]]) * [[1e-4], [1e3]], 0.5
    )
    write_table(tmp_path / "out.txt", from_mot(rows))
    np.testing.assert_allclose(to_mot(read_tracks(tmp_path / "out.txt")), rows, rtol=1e-9)
