"""Finding a benchmark's sequences and cutting them to a split."""

import dataclasses
import re
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from cuetrack_jax.errors import InputError, reject_unknown
from cuetrack_jax.io.sequences import SequenceFolder, is_sequence, open_sequence

Split = Literal["val_half", "train_half", "train", "val", "test"]

_COPY_SUFFIX = re.compile(r"-(DPM|FRCNN|SDP)$")  # MOT17 has each video once for each detector


def find_sequences(
    root: Path,
    split: Split,
    names: Collection[str] = (),
    *,
    all_copies: bool = False,
    shape: str | None = None,
) -> list[SequenceFolder]:
    """The sequences under `root`: a benchmark, a folder of sequences or one sequence.

    Of MOT17's three copies of a video only one is returned, unless they are asked for by their
    full names or with `all_copies`. `shape` is that of their files' rows.
    """
    folders = _sequence_folders(root, split)
    videos: dict[str, list[Path]] = {}
    for folder in folders:
        videos.setdefault(_COPY_SUFFIX.sub("", folder.name), []).append(folder)
    reject_unknown(names, [*videos, *(folder.name for folder in folders)], f"{root}: sequence")
    sequences = []
    for video, copies in videos.items():
        chosen = [folder for folder in copies if folder.name in names]
        if not chosen and (not names or video in names):
            preferred = max(copies, key=lambda folder: folder.name.endswith("FRCNN"))
            chosen = copies if all_copies else [preferred]
        left_out = tuple(folder.name for folder in copies if folder not in chosen)
        for folder in chosen:
            sequences.append(
                dataclasses.replace(cut(open_sequence(folder, shape), split), copies=left_out)
            )
    return sequences


def cut(sequence: SequenceFolder, split: Split) -> SequenceFolder:
    """ByteTrack's halves: of N frames, 1 to N//2+1 are for training and the rest for validation."""
    middle = sequence.total_frames // 2 + 1
    if split == "train_half":
        return dataclasses.replace(sequence, last=middle)
    if split == "val_half":
        if middle >= sequence.total_frames:
            raise InputError(f"{sequence.folder}: is too short to have a val_half")
        return dataclasses.replace(sequence, first=middle + 1)
    return sequence


def _sequence_folders(root: Path, split: Split) -> list[Path]:
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    if is_sequence(root):
        return [root]
    part = split if split in ("val", "test") else "train"
    # DanceTrack downloads as train1, train2, val, test1 and test2.
    parents = [path for path in root.iterdir() if re.fullmatch(rf"{part}\d?", path.name)] or [root]
    folders = [path for parent in parents for path in parent.iterdir() if is_sequence(path)]
    if not folders:
        others = [name for name in ("train", "val", "test") if any(root.glob(f"{name}*/*"))]
        hint = (
            f"try `split` {' or '.join(others)}" if others else "a sequence has det/, gt/ or img1/"
        )
        raise InputError(f"{root}: holds no sequences for the split {split}; {hint}")
    return sorted(folders, key=lambda folder: folder.name)
