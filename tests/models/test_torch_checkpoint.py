import collections
import os
import pickle
import zipfile

import numpy as np
import pytest

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.torch_checkpoint import read_checkpoint
from tests.models.torch_files import Strided, save_checkpoint


@pytest.mark.parametrize("zipped", [True, False])
def test_nested_tensors_keep_their_values_and_types(tmp_path, zipped):
    weights = collections.OrderedDict(a=np.arange(6, dtype="f4").reshape(2, 3), n=np.array(7))
    weights._metadata = {"": {"version": 1}}
    half = np.array([0.5, -2], "f2")
    content = {"model": weights, "rank1": np.float32(0.5), "state": {0: half}}
    save_checkpoint(tmp_path / "a.pth", content, zipped)
    tensors = read_checkpoint(tmp_path / "a.pth")
    assert list(tensors) == ["model.a", "model.n", "state.0"]
    for found, saved in zip(tensors.values(), [*weights.values(), half], strict=True):
        np.testing.assert_array_equal(found, saved, strict=True)


def test_a_view_follows_its_offset_and_strides(tmp_path):
    storage = np.arange(8, dtype="f4")
    save_checkpoint(tmp_path / "a.pth", {"t": Strided(storage, 2, (3, 2), (1, 3))})
    assert read_checkpoint(tmp_path / "a.pth")["t"].tolist() == [[2, 5], [3, 6], [4, 7]]
    save_checkpoint(tmp_path / "a.pth", {"t": Strided(storage, 3, (3, 2), (1, 3))})
    with pytest.raises(InputError, match=r"a\.pth"):
        read_checkpoint(tmp_path / "a.pth")


@pytest.mark.parametrize("zipped", [True, False])
def test_a_callable_named_in_the_file_is_not_called(tmp_path, zipped):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    save_checkpoint(tmp_path / "a.pth", {"hook": MakesFolder(), "w": np.ones(2, "f4")}, zipped)
    assert list(read_checkpoint(tmp_path / "a.pth")) == ["w"]
    assert not (tmp_path / "made").exists()


def test_other_files_are_refused_by_name(tmp_path):
    (tmp_path / "bare.pth").write_bytes(pickle.dumps({"a": 1}))
    with zipfile.ZipFile(tmp_path / "other.pth", "w") as archive:
        archive.writestr("notes.txt", "hello")
    save_checkpoint(tmp_path / "empty.pth", {"epoch": 1})
    save_checkpoint(cut := tmp_path / "cut.pth", {"w": np.ones(9, "f4")}, zipped=False)
    cut.write_bytes(cut.read_bytes()[:-4])
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=path.name):
            read_checkpoint(path)


def test_a_pickled_module_has_its_published_parameter_count(real_data):
    tensors = read_checkpoint(real_data / "weights" / "yolov5n.pt")
    learned = [tensor for key, tensor in tensors.items() if key.endswith((".weight", ".bias"))]
    assert sum(tensor.size for tensor in learned) == 1_872_157
    assert tensors["model.model.0.conv.weight"].shape == (16, 3, 6, 6)
