"""HOTA on the field sets, for our trackers and for the peers that are installed.

pip install -e ".[benchmark,field]"  # for all peers; two of them bring PyTorch
python -m benchmarks.field [--data field]
"""

import functools
import os
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import tyro

from benchmarks.field_peers import PEERS
from cuetrack_jax.cli.compile_cache import using_compile_cache
from cuetrack_jax.cli.notes import showing_notes, without_notes
from cuetrack_jax.errors import InputError, printable, reject_unknown
from cuetrack_jax.evaluation.inputs import load_recording
from cuetrack_jax.evaluation.protocol import Case
from cuetrack_jax.evaluation.scoring import COMBINED, score
from cuetrack_jax.io.sequences import PUBLIC_DETECTIONS
from cuetrack_jax.io.splits import find_sequences
from cuetrack_jax.io.tracker_config import DEFAULT_TRACKER, load_tracker
from cuetrack_jax.recording import Recording
from cuetrack_jax.runtime.recordings import track_recordings
from cuetrack_jax.table import Table

Track = Callable[[list[Recording]], list[Table]]

_OUR_TRACKERS = tuple(dict.fromkeys([DEFAULT_TRACKER, "bytetrack", "cuetrack_plus"]))
_SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def main(
    data: Path | None = None,
    sets: tuple[str, ...] = (),
    trackers: tuple[str, ...] = _OUR_TRACKERS,
    peers: tuple[str, ...] = tuple(PEERS),
) -> None:
    """Prints a Markdown table of HOTA: online, with no camera motion and no appearance.

    Args:
        data: A folder of sets, each a folder of sequences. Default: $CUETRACK_DATA/field, or
            shared/data/field beside the checkout.
        sets: Use only these.
        trackers: Ours, each a name or a file of settings.
        peers: Those that are not installed are skipped. With no name after it, none runs.
    """
    folders = find_sets(data or Path(os.getenv("CUETRACK_DATA") or _SHARED_DATA) / "field", sets)
    columns: dict[str, Track] = {
        f"`{name}`": functools.partial(track_recordings, load_tracker(name)) for name in trackers
    }
    columns |= installed_peers(peers)
    if not columns:
        raise InputError("no tracker is left to score")
    names = [f"`{folder.name}`" for folder in folders]
    widths = [max(map(len, ["mean", *names])), *map(len, columns)]
    print_row(widths, "Set", columns)
    print_row(widths, "-" * widths[0], ["-" * (width - 1) + ":" for width in widths[1:]])
    rows = []
    for name, folder in zip(names, folders, strict=True):
        rows.append(score_set(folder, columns).values())
        print_row(widths, name, [f"{hota:.1f}" for hota in rows[-1]])
    means = map(statistics.fmean, zip(*rows, strict=True))
    print_row(widths, "mean", [f"{hota:.1f}" for hota in means])


def find_sets(data: Path, names: Sequence[str]) -> list[Path]:
    folders = {path.name: path for path in sorted(data.glob("[!.]*")) if path.is_dir()}
    if not folders:
        raise InputError(f"{data}: is no folder of sets; give one with --data")
    reject_unknown(names, folders, f"{data}: the set")
    return [folder for name, folder in folders.items() if not names or name in names]


def installed_peers(names: Sequence[str]) -> dict[str, Track]:
    """Says which versions run and which peers are skipped."""
    reject_unknown(names, PEERS, "the peer")
    peers = [PEERS[name] for name in names]
    for peer in peers:
        state = peer.version or "is not installed, so it is skipped"
        print(f"{peer.title}: {peer.package} {state}", file=sys.stderr)
    return {peer.title: peer.track for peer in peers if peer.version}


def score_set(folder: Path, columns: Mapping[str, Track]) -> dict[str, float]:
    """Each column's HOTA over the whole sequences of one set."""
    sequences = find_sequences(folder, "train")
    truths = {sequence.name: sequence.ground_truth() for sequence in sequences}
    inputs = [load_recording(sequence, PUBLIC_DETECTIONS, "off") for sequence in sequences]
    inputs = [item.replace(detections=item.detections.replace(embeddings=None)) for item in inputs]

    def hota(track: Track) -> float:
        with without_notes():  # advice on settings would break up the table
            cases = map(Case, truths.values(), track(inputs))
        return score(dict(zip(truths, cases, strict=True)))[COMBINED]["HOTA"]

    return {title: hota(track) for title, track in columns.items()}


def print_row(widths: Sequence[int], name: str, cells: Iterable[str]) -> None:
    padded = [name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]
    print(printable(f"| {' | '.join(padded)} |"), flush=True)


if __name__ == "__main__":
    try:
        with showing_notes(), using_compile_cache():
            tyro.cli(main)
    except InputError as error:
        sys.exit(f"error: {printable(error)}")
