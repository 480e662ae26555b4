"""Lets `jax.export` store functions that take or give our named tuples."""

from jax import export

from cuetrack_jax.core.assignment.auction import Match
from cuetrack_jax.core.detections import Detections
from cuetrack_jax.core.kalman import Agility, Motion
from cuetrack_jax.core.state import State, Tracks

for kind in (Agility, Detections, Match, Motion, State, Tracks):
    export.register_namedtuple_serialization(kind, serialized_name=f"cuetrack_jax.{kind.__name__}")
