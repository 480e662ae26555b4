import numpy as np
import pytest

from cuetrack_jax import InputError
from cuetrack_jax.io.mot_arrays import to_mot
from cuetrack_jax.io.splits import find_sequences
from cuetrack_jax.io.warps import write_warps
from cuetrack_jax.synthetic.benchmark import write_sequence
from cuetrack_jax.synthetic.scene import generate_scene

SCENE = generate_scene(0, frames=11)


@pytest.fixture
def folder(tmp_path):
    write_sequence(tmp_path / "rue écartée", SCENE)
    return tmp_path / "rue écartée"


@pytest.mark.parametrize(
    ("split", "first", "last"), [("train_half", 1, 6), ("val_half", 7, 11), ("train", 1, 11)]
)
def test_detections_truth_and_warps_are_cut_alike(folder, split, first, last):
    (sequence,) = find_sequences(folder, split)
    np.testing.assert_allclose(sequence.warps(), SCENE.warps()[first - 1 : last], atol=1e-5)
    for cut, whole in (
        (to_mot(sequence.detections()), to_mot(SCENE.detections())),
        (to_mot(sequence.ground_truth()), to_mot(SCENE.ground_truth())),
    ):
        expected = whole[(whole[:, 0] >= first) & (whole[:, 0] <= last)]
        np.testing.assert_allclose(
            cut[:, :7], expected[:, :7] - np.eye(7)[0] * (first - 1), atol=1e-3
        )


def test_warps_of_the_second_half_alone_serve_that_half(folder):
    write_warps(folder / "warps.txt", SCENE.warps()[6:])
    (half,), (whole,) = find_sequences(folder, "val_half"), find_sequences(folder, "train")
    np.testing.assert_allclose(half.warps(), SCENE.warps()[6:], atol=1e-5)
    with pytest.raises(InputError, match="no row with index 5"):
        whole.warps()


def test_mot17_copies_count_once_unless_asked_for(tmp_path):
    for name in ("MOT17-02-DPM", "MOT17-02-FRCNN", "MOT17-02-SDP", "MOT17-04-SDP"):
        write_sequence(tmp_path / "train" / name, SCENE)

    def names(*asked, **options):
        return [
            sequence.name[6:] for sequence in find_sequences(tmp_path, "train", asked, **options)
        ]

    assert names() == ["02-FRCNN", "04-SDP"]
    assert names("MOT17-02") == ["02-FRCNN"]
    assert names("MOT17-02-DPM") == ["02-DPM"]
    assert len(names(all_copies=True)) == 4
    with pytest.raises(InputError, match="'MOT17-03' is unknown"):
        names("MOT17-02", "MOT17-03")
    with pytest.raises(InputError, match="try `split` train"):
        find_sequences(tmp_path, "test")


def test_dancetrack_comes_in_numbered_parts(tmp_path):
    for name in ("train1/dancetrack0001", "train2/dancetrack0002", "val/dancetrack0004"):
        write_sequence(tmp_path / name, SCENE)
    assert [len(find_sequences(tmp_path, split)) for split in ("train", "val")] == [2, 1]


def test_seqinfo_as_windows_saves_it_broken_or_absent(folder):
    path = folder / "seqinfo.ini"
    path.write_bytes(
        "\ufeff[Sequence]\r\nname=100% é\r\nframeRate = 12.5\r\nseqLength=11\r\n".encode()
    )
    assert find_sequences(folder, "train")[0].fps == 12.5
    path.write_text("[Sequence]\nframeRate=fast\n")
    with pytest.raises(InputError, match=r"seqinfo\.ini: .*'fast'"):
        find_sequences(folder, "train")
    path.unlink()
    assert find_sequences(folder, "train")[0].frames == 11


def test_detections_from_frame_zero_lose_no_frame(folder):
    (sequence,) = find_sequences(folder, "train")
    expected = to_mot(sequence.detections())
    np.savetxt(folder / "det" / "zero.txt", expected - np.eye(10)[0])
    np.testing.assert_allclose(to_mot(sequence.detections("zero")), expected)
    np.savetxt(folder / "det" / "late.txt", expected + np.eye(10)[0])
    with pytest.raises(InputError, match=r"frames 2-12, but the sequence has frames 1-11"):
        sequence.detections("late")


def test_truth_that_may_also_count_from_zero_is_not_guessed(folder):
    truth = to_mot(SCENE.ground_truth()) - np.eye(10)[0]
    np.savetxt(folder / "gt" / "gt.txt", truth[truth[:, 0] > 0])
    np.savetxt(folder / "det" / "det.txt", to_mot(SCENE.detections()) - np.eye(10)[0])
    (sequence,) = find_sequences(folder, "train")
    sequence.ground_truth()
    with pytest.raises(InputError, match=r"frames 0-10 and .*gt\.txt has 1-10"):
        sequence.detections()
