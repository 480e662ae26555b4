"""The detectors that have a short name. Each is pinned, by its checksum or by its commit."""

from pathlib import Path

from cuetrack_jax.models.downloads import Release, sha256_of

_YOLOX = "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0"
_YOLOX_SHA256 = {
    "nano": "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d",
    "tiny": "427cc366d34e27ff7a03e2899b5e3671425c262ea2291f88bb942bc1cc70b0f7",
    "s": "c5c2d13e59ae883e6af3b45daea64af4833a4951c92d116ec270d9ddbe998063",
    "m": "21ff6cfdeb53b013bac2249599e55f00bff3cfdfdab37ed7a4620818c1d15b3f",
    "l": "7860ae79de6c89a3c1eb72ae9a2756c0ccfbe04b7791bb5880afabd97855a411",
    "x": "c892d7aaf1c4746d8a4d675bec669a4db4f434b4ee1efb654bc9b353379c7c55",
}

RELEASES: dict[str, Release | str] = {
    **{
        f"yolox-{size}": Release(f"{_YOLOX}/yolox_{size}.onnx", sha256)
        for size, sha256 in _YOLOX_SHA256.items()
    },
    "dfine-nano": "hf://onnx-community/dfine_n_coco-ONNX@380d2839c327efaf65dd0fe0c2c10ab7fadd5473",
}


def is_yolox_release(path: Path) -> bool:
    """Whether the file is one of the pinned ones, under whatever name."""
    return sha256_of(path) in _YOLOX_SHA256.values()
