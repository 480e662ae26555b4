"""The options that `eval` and `tune` share beyond their data."""

import dataclasses

import tyro

from cuetrack_jax.cli.benchmark_options import BenchmarkOptions
from cuetrack_jax.cli.tracker_options import Overrides, flatten
from cuetrack_jax.evaluation.classes import in_classes_of, only_classes, parse_class_map
from cuetrack_jax.evaluation.protocol import ScoringRules
from cuetrack_jax.table import Table


@dataclasses.dataclass(frozen=True)
class ScoringOptions(BenchmarkOptions):
    set: Overrides = ()
    protocol: ScoringRules | None = None
    """The scoring rules. Default: those that fit the ground truth."""
    only_classes: tuple[str, ...] = ()
    """Score only these classes of the results, by name or number."""
    class_map: tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]] = ()
    """Score a class as one of the ground truth's, by name or number: 2=1 person=pedestrian."""

    @property
    def overrides(self) -> list[str]:
        return flatten(self.set)

    def in_classes_of(self, truth: Table, table: Table) -> Table:
        table = only_classes(table, self.only_classes)
        return in_classes_of(truth, table, parse_class_map(flatten(self.class_map)))
