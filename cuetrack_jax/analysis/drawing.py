"""Lines, zones and their running counts drawn on a frame."""

import cv2
import numpy as np

from cuetrack_jax.analysis.counter import Counter
from cuetrack_jax.analysis.paths import points_of
from cuetrack_jax.analysis.places import Line, Zone
from cuetrack_jax.errors import printable
from cuetrack_jax.pipeline.drawing import draw_label
from cuetrack_jax.table import Table

_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)


def draw_counts(canvas: np.ndarray, counter: Counter, tracks: Table) -> None:
    """In white, which no track has. A line's arrow points forward."""
    thickness = max(round(max(canvas.shape[:2]) / 480), 1)
    totals = []
    for place in counter.places:
        corners = place.points.round().astype(np.int32)
        figures = [f"{counter.totals[place.name, event]} {event}" for event in place.events]
        if isinstance(place, Zone):
            inside = place.contains(points_of(tracks, counter.point)).sum()
            figures = [f"{counter.totals[place.name, 'enter']} entered", f"{inside} inside"]
        for colour, width in ((_BLACK, thickness + 2), (_WHITE, thickness)):
            cv2.polylines(canvas, [corners], isinstance(place, Zone), colour, width, cv2.LINE_AA)
            if isinstance(place, Line):
                ends = place.points.mean(axis=0) + np.outer([0, 14 * thickness], place.forward)
                tail, tip = ends.round().astype(int).tolist()
                cv2.arrowedLine(canvas, tail, tip, colour, width, cv2.LINE_AA, tipLength=0.35)
        left, top = corners[corners[:, 1].argmin()].tolist()
        draw_label(canvas, printable(place.name), left, top, _WHITE)
        totals.append(f"{printable(place.name)}: {', '.join(figures)}")
    height = 0
    for line, text in enumerate(totals, start=1):  # in the corner, where they cannot collide
        height = draw_label(canvas, text, 0, line * height, _WHITE)
