"""HOTA of the generalist on points, oriented boxes and 3D boxes, by the distance of centres.

python -m benchmarks.shapes DATA/shapes
"""

from pathlib import Path

import tyro

import cuetrack_jax as ct
from cuetrack_jax.evaluation.scoring import COMBINED
from cuetrack_jax.evaluation.shapes import score_shapes
from cuetrack_jax.io.reading import make_hints
from cuetrack_jax.io.splits import find_sequences

# Each folder's shape, and the distance at which a track no longer counts as on its object.
KINDS: dict[str, tuple[ct.Shape, float]] = {
    "points": (ct.Points(size=180), 40),
    "oriented": (ct.OrientedBoxes(), 2),
    "boxes3d": (ct.Boxes3D(), 2),
}


def measure(folder: Path, shape: ct.Shape, reach: float) -> dict[str, dict[str, float]]:
    """Scores with the detections' own rows, as the peers' are, and with the filtered ones."""
    hints = make_hints(None, None, shape)
    sequences = [one.with_hints(hints) for one in find_sequences(folder, "train")]
    detections = [sequence.detections() for sequence in sequences]
    truths = [sequence.ground_truth() for sequence in sequences]
    rates = [sequence.fps for sequence in sequences]
    filtered = ct.track_sequences(ct.generalist(shape=shape), detections, rates)
    detected = [
        tracks.replace(boxes=table.boxes[tracks.detection_rows])
        for tracks, table in zip(filtered, detections, strict=True)
    ]

    def score(tracks: list[ct.Table]) -> dict[str, float]:
        cases = {one.name: (a, b) for one, a, b in zip(sequences, truths, tracks, strict=True)}
        return score_shapes(cases, shape, reach=reach)[COMBINED]

    return {"detected": score(detected), "filtered": score(filtered)}


def main(data: Path, /, kinds: tuple[str, ...] = tuple(KINDS)) -> None:
    """Prints a Markdown table.

    Args:
        data: Holds KIND/SEQUENCE/ with det.txt, gt.txt and seqinfo.ini.
        kinds: The folders to score.
    """
    print("| Set | HOTA | DetA | AssA | IDF1 | HOTA of filtered rows |\n" + "|---" * 6 + "|")
    for kind in kinds:
        scores = measure(data / kind, *KINDS[kind])
        figures = [scores["detected"][name] for name in ("HOTA", "DetA", "AssA", "IDF1")]
        cells = " | ".join(f"{figure:.1f}" for figure in [*figures, scores["filtered"]["HOTA"]])
        print(f"| {kind} | {cells} |")


if __name__ == "__main__":
    tyro.cli(main)
