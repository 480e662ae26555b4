"""Published weights, fetched once into the user's cache."""

import hashlib
import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import huggingface_hub
import platformdirs
from huggingface_hub import constants as hub_settings

from cuetrack_jax.errors import InputError

_SECONDS_TO_CONNECT, _SECONDS_OF_SILENCE = 3, 30
_REMEDY = "fetch it another way and give its path"
# The prefix is required: a mistyped path must not fetch a stranger's model.
_HUB_NAME = re.compile(
    r"(?:hf://|(?:https://)?huggingface\.co/)(?P<repository>[\w.-]+/[\w.-]+)"
    r"(?:(?:@|/(?:blob|resolve)/)(?P<revision>[\w.-]+))?(?:/(?P<file>[^?]+\.onnx))?/?(?:\?.*)?"
)
USUAL_MODELS = ("onnx/model.onnx", "model.onnx")
# What transformers' exports keep beside the model, or one folder above it.
COMPANION_FILES = ("config.json", "preprocessor_config.json")


class DownloadError(InputError):
    """Weights that have a name could not be had."""


class Release(NamedTuple):
    url: str
    sha256: str


def fetch(release: Release) -> Path:
    """The cached file. It is downloaded if it is missing or fails its checksum."""
    path = _cache_folder() / release.url.rpartition("/")[2]
    if not (path.is_file() and sha256_of(path) == release.sha256):
        _download(release, path)
    return path


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _download(release: Release, path: Path) -> None:
    # Imported late: they take longer to load than a cached file takes to check.
    import pooch
    import requests
    import tqdm

    on_hub = release.url.startswith(hub_settings.ENDPOINT)
    if on_hub and hub_settings.HF_HUB_OFFLINE and not path.exists():
        raise DownloadError(f"{release.url}: is not downloaded while HF_HUB_OFFLINE is set")
    timeout = (_SECONDS_TO_CONNECT, _SECONDS_OF_SILENCE)
    # The delay keeps the bar from showing for a cached file or a refused connection.
    title = f"Downloading {path.name[:24]}"
    bar = tqdm.tqdm(desc=title, total=1, unit="B", unit_scale=True, delay=0.01, leave=False)
    download = pooch.HTTPDownloader(progressbar=bar, timeout=timeout)
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(release.url, release.sha256, path.name, path.parent, downloader=download)
    except requests.RequestException as error:
        # The error's own text is long, and can hold a proxy's password.
        cause = type(error).__name__ if error.response is None else error.response.reason
        raise DownloadError(f"{release.url}: cannot be downloaded ({cause}); {_REMEDY}") from None
    except OSError as error:
        raise DownloadError(f"{path.parent}: cannot keep a download ({error}); {_REMEDY}") from None
    except ValueError as error:
        raise DownloadError(f"{release.url}: the file has the wrong SHA-256; {_REMEDY}") from error
    finally:
        bar.close()


def is_hub_name(name: str | Path) -> bool:
    # A Path has lost one slash of the two.
    return bool(re.match(r"hf:/|(https://?)?huggingface\.co/", Path(name).as_posix()))


def fetch_onnx(name: str | Path) -> Path:
    """The model of `hf://OWNER/REPOSITORY[@REVISION][/FILE.onnx]`, or of its page's address.

    Its external weights and its `COMPANION_FILES` come with it.
    """
    name = re.sub(":/+", "://", Path(name).as_posix(), count=1)
    match = _HUB_NAME.fullmatch(name)
    if not match or ".." in name.split("/"):
        raise InputError(f"{name}: write it as hf://OWNER/REPOSITORY[@REVISION][/FILE.onnx]")
    revision = match["revision"] or "main"
    # A plain folder, because ONNX Runtime refuses external weights behind the hub cache's links.
    folder = _cache_folder() / match["repository"] / revision
    models = [match["file"]] if match["file"] else USUAL_MODELS
    wanted = [*COMPANION_FILES]
    for model in map(PurePosixPath, models):
        wanted += [
            str(model),
            f"{model}?data*",
            *(str(model.with_name(n)) for n in COMPANION_FILES),
        ]
    try:
        huggingface_hub.snapshot_download(
            match["repository"], revision=revision, allow_patterns=wanted, local_dir=folder
        )
    except Exception as error:  # The client's failures share no base class.
        cause = type(error).__name__
        raise DownloadError(
            f"{name}: cannot be downloaded ({cause}); check the name, or {_REMEDY}"
        ) from None
    if found := [folder / model for model in models if (folder / model).is_file()]:
        return found[0]
    raise DownloadError(f"{name}: the repository has no {' or '.join(models)}; name its ONNX file")


def _cache_folder() -> Path:
    return platformdirs.user_cache_path("cuetrack") / "weights"
