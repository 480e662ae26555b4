"""The options that `eval` and `tune` share beyond their data."""

import dataclasses
from collections.abc import Mapping, Sequence

import tyro

from cuetrack_jax.cli.benchmark_options import BenchmarkOptions
from cuetrack_jax.cli.tracker_options import Overrides, flatten
from cuetrack_jax.core.shapes.names import as_shape
from cuetrack_jax.core.shapes.points import Points
from cuetrack_jax.errors import InputError
from cuetrack_jax.evaluation.classes import in_classes_of, only_classes, parse_class_map
from cuetrack_jax.evaluation.protocol import (
    Case,
    Rules,
    ScoringRules,
    choose_protocol,
    common_shape,
)
from cuetrack_jax.evaluation.shape_rules import ShapeRules
from cuetrack_jax.io.shapes import check_point_size
from cuetrack_jax.io.tracker_config import tracker_for
from cuetrack_jax.recording import Recording
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker


@dataclasses.dataclass(frozen=True)
class ScoringOptions(BenchmarkOptions):
    set: Overrides = ()
    protocol: ScoringRules | None = None
    """The scoring rules. Default: those that fit the ground truth."""
    reach: float | None = None
    """Score by the distance of centres, not by overlap: a match is worth 0 at this distance."""
    only_classes: tuple[str, ...] = ()
    """Score only these classes of the results, by name or number."""
    class_map: tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]] = ()
    """Score a class as one of the ground truth's, by name or number: 2=1 person=pedestrian."""

    @property
    def overrides(self) -> list[str]:
        return flatten(self.set)

    def tracker_for(self, tracker: Tracker, recordings: Sequence[Recording]) -> Tracker:
        """The tracker, made to follow the shape of these detections."""
        examples = Table.concatenate(one.detections[:1] for one in recordings)
        return tracker_for(examples, tracker, self.point_size)

    def rules(self, cases: Mapping[str, Case], tracker: Tracker | None = None) -> Rules:
        """Those that were asked for, or that fit. A `tracker` of points knows their size."""
        name = common_shape(cases)
        if self.protocol and (self.reach is not None or name not in ("boxes", "oriented_boxes")):
            raise InputError("--protocol is for boxes that are scored by their overlap")
        if self.protocol or (name == "boxes" and self.reach is None):
            return self.protocol or choose_protocol(cases)
        if not name.startswith("points"):
            if name == "boxes" and any(t.shape != name for case in cases.values() for t in case):
                raise InputError("--reach needs the ground truth and the results in one shape")
            return ShapeRules(as_shape(name), self.reach)
        own_size = getattr(tracker.shape, "size", None) if tracker else None
        size = check_point_size(
            self.point_size or own_size or self.reach, "without `reach`, scoring"
        )
        return ShapeRules(Points(2 + (name == "points_3d"), size=size), self.reach)

    def in_classes_of(self, truth: Table, table: Table) -> Table:
        table = only_classes(table, self.only_classes)
        return in_classes_of(truth, table, parse_class_map(flatten(self.class_map)))
