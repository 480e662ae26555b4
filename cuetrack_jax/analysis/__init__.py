"""From tracks to answers: counts, errors against ground truth, and a report of both."""

from cuetrack_jax.analysis.counter import Counter, count
from cuetrack_jax.analysis.counts import Counts, Event, Movement
from cuetrack_jax.analysis.ground import Ground
from cuetrack_jax.analysis.live import LiveCounter
from cuetrack_jax.analysis.places import Line, Zone

__all__ = [
    "Counter",
    "Counts",
    "Event",
    "Ground",
    "Line",
    "LiveCounter",
    "Movement",
    "Zone",
    "count",
]
