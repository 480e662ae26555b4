"""HOTA on the field and the wild sets, for our trackers and for the peers that are installed.

pip install -e ".[benchmark,field]"  # for all peers; two of them bring PyTorch
python -m benchmarks.field [--data field wild]
"""

import os
import statistics
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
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
from cuetrack_jax.refinement.pairing import spans
from cuetrack_jax.refinement.recordings import refine_recordings
from cuetrack_jax.runtime.recordings import track_recordings
from cuetrack_jax.table import Table

Track = Callable[[list[Recording]], list[Table]]
# A tracker's two columns, online and offline: their headings, and what makes both results.
Entry = tuple[tuple[str, str], Callable[[list[Recording]], tuple[list[Table], list[Table]]]]

_LONGEST_FILL = 20  # frames, as in ByteTrack's interpolation
_SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def main(
    data: tuple[Path, ...] = (),
    sets: tuple[str, ...] = (),
    trackers: tuple[str, ...] = (DEFAULT_TRACKER,),
    peers: tuple[str, ...] = tuple(PEERS),
) -> None:
    """Prints Markdown tables of HOTA, with no camera motion and no appearance.

    Each tracker has an online column and an offline one: ours with hindsight, and a peer's tracks
    with their gaps filled by linear interpolation.

    Args:
        data: Folders of sets, each set a folder of sequences. Default: field and wild in
            $CUETRACK_DATA, or in shared/data beside the checkout.
        sets: Use only these.
        trackers: Ours, each a name or a file of settings.
        peers: Those that are not installed are skipped. With no name after it, none runs.
    """
    root = Path(os.getenv("CUETRACK_DATA") or _SHARED_DATA)
    groups = {folder: find_sets(folder) for folder in data or (root / "field", root / "wild")}
    reject_unknown(sets, [one.name for found in groups.values() for one in found], "the set")
    entries = [*map(our_entry, trackers), *installed_peers(peers)]
    if not entries:
        raise InputError("no tracker is left to score")
    for group, found in groups.items():
        if chosen := [folder for folder in found if not sets or folder.name in sets]:
            print_table(group.name, chosen, entries)


def our_entry(name: str) -> Entry:
    tracker = load_tracker(name)
    return (f"`{name}`", "refined"), lambda inputs: (
        track_recordings(tracker, inputs),
        refine_recordings(tracker, inputs),
    )


def peer_entry(title: str, track: Track) -> Entry:
    def both(inputs: list[Recording]) -> tuple[list[Table], list[Table]]:
        online = track(inputs)
        return online, list(map(interpolated, online))

    return (title, "filled"), both


def interpolated(tracks: Table) -> Table:
    tracks = tracks[np.lexsort((tracks.frames, tracks.ids))]
    gaps = np.diff(tracks.frames, append=0)
    gaps[(np.diff(tracks.ids, append=-1) != 0) | (gaps > _LONGEST_FILL)] = 1
    rows, frames = spans(tracks.frames, tracks.frames + gaps)
    share = ((frames - tracks.frames[rows]) / gaps[rows])[:, None]
    boxes = (1 - share) * tracks.boxes[rows] + share * np.roll(tracks.boxes, -1, axis=0)[rows]
    return tracks[rows].replace(frames=frames, boxes=boxes).in_frame_order()


def print_table(title: str, folders: Sequence[Path], entries: Sequence[Entry]) -> None:
    headings = [heading for pair, _ in entries for heading in pair]
    names = [f"`{folder.name}`" for folder in folders]
    widths = [max(map(len, [title, "mean", *names])), *map(len, headings)]
    print_row(widths, title, headings)
    print_row(widths, "-" * widths[0], ["-" * (width - 1) + ":" for width in widths[1:]])
    rows = []
    for name, folder in zip(names, folders, strict=True):
        rows.append(score_set(folder, entries))
        print_row(widths, name, [f"{hota:.1f}" for hota in rows[-1]])
    means = map(statistics.fmean, zip(*rows, strict=True))
    print_row(widths, "mean", [f"{hota:.1f}" for hota in means])
    print()


def find_sets(data: Path) -> list[Path]:
    if not (folders := [path for path in sorted(data.glob("[!.]*")) if path.is_dir()]):
        raise InputError(f"{data}: is no folder of sets; give one with --data")
    return folders


def installed_peers(names: Sequence[str]) -> list[Entry]:
    """Says which versions run and which peers are skipped."""
    reject_unknown(names, PEERS, "the peer")
    peers = [PEERS[name] for name in names]
    for peer in peers:
        state = peer.version or "is not installed, so it is skipped"
        print(f"{peer.title}: {peer.package} {state}", file=sys.stderr)
    return [peer_entry(peer.title, peer.track) for peer in peers if peer.version]


def score_set(folder: Path, entries: Sequence[Entry]) -> list[float]:
    """Each column's HOTA over the whole sequences of one set."""
    sequences = find_sequences(folder, "train")
    truths = {sequence.name: sequence.ground_truth() for sequence in sequences}
    inputs = [load_recording(sequence, PUBLIC_DETECTIONS, "off") for sequence in sequences]
    inputs = [item.replace(detections=item.detections.replace(embeddings=None)) for item in inputs]

    def hota(results: list[Table]) -> float:
        cases = map(Case, truths.values(), results)
        return score(dict(zip(truths, cases, strict=True)))[COMBINED]["HOTA"]

    with without_notes():  # advice on settings would break up the table
        return [hota(results) for _, track in entries for results in track(inputs)]


def print_row(widths: Sequence[int], name: str, cells: Iterable[str]) -> None:
    padded = [name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]
    print(printable(f"| {' | '.join(padded)} |"), flush=True)


if __name__ == "__main__":
    try:
        with showing_notes(), using_compile_cache():
            tyro.cli(main)
    except InputError as error:
        sys.exit(f"error: {printable(error)}")
