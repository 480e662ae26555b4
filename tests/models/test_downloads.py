import fnmatch
import hashlib
from pathlib import Path

import huggingface_hub
import platformdirs
import pytest

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.downloads import Release, fetch, fetch_onnx
from tests.pipeline.media import serving

CONTENT = b"weights" * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
    (tmp_path / "net.onnx").write_bytes(CONTENT)
    return tmp_path


def test_a_file_is_downloaded_once_and_again_only_if_damaged(site):
    with serving(site) as url:
        release = Release(f"{url}/net.onnx", SHA256)
        fetch(release).write_bytes(b"damaged")
        assert fetch(release).read_bytes() == CONTENT
    assert fetch(release).read_bytes() == CONTENT


def test_a_wrong_checksum_leaves_nothing_in_the_cache(site):
    with serving(site) as url, pytest.raises(InputError, match="wrong SHA-256"):
        fetch(Release(f"{url}/net.onnx", "0" * 64))
    assert not [path for path in (site / "cache").rglob("*") if path.is_file()]


def test_a_failed_download_names_the_url_and_the_remedy(site):
    with serving(site) as url, pytest.raises(InputError, match=f"{url}/gone.onnx.*give its path"):
        fetch(Release(f"{url}/gone.onnx", SHA256))


@pytest.fixture
def hub(site, monkeypatch):
    """One repository, whose files hold the revision that was asked for."""
    files = ["config.json", "onnx/model.onnx", "onnx/model.onnx_data", "onnx/int8.onnx", "a.pt"]

    def download(repository, revision, allow_patterns, local_dir):
        if repository != "maker/net":
            raise OSError("via user:secret@proxy")
        (local_dir / "onnx").mkdir(parents=True)
        for file in files:
            if any(fnmatch.fnmatch(file, pattern) for pattern in allow_patterns):
                (local_dir / file).write_text(revision)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)


@pytest.mark.parametrize(
    ("name", "revision", "files"),
    [
        ("hf://maker/net", "main", ["model.onnx", "model.onnx_data"]),
        (Path("hf://maker/net@0a1b/onnx/int8.onnx"), "0a1b", ["int8.onnx"]),
        ("https://huggingface.co/maker/net/blob/v2/onnx/int8.onnx?download=1", "v2", ["int8.onnx"]),
    ],
)
def test_a_hub_model_comes_with_what_it_needs_and_no_more(hub, name, revision, files):
    model = fetch_onnx(name)
    assert (model.name, model.read_text()) == (files[0], revision)
    assert sorted(path.name for path in model.parent.iterdir()) == files
    assert {path.name for path in model.parents[1].iterdir()} == {"config.json", "onnx"}


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("hf://maker/other", "cannot be downloaded"),
        ("hf://maker/net/big.onnx", r"has no big\.onnx"),
        ("hf://maker/net/a.pt", "write it as"),
    ],
)
def test_a_hub_model_that_cannot_be_had_is_named_without_secrets(hub, name, complaint):
    with pytest.raises(InputError, match=f"{name}: .*{complaint}") as caught:
        fetch_onnx(name)
    assert "secret" not in str(caught.value)
