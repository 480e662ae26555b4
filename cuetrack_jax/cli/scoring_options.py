"""The options that `eval` and `tune` share beyond their data."""

import dataclasses
import itertools

import tyro

from cuetrack_jax.cli.benchmark_options import BenchmarkOptions
from cuetrack_jax.evaluation.classes import in_classes_of, parse_class_map
from cuetrack_jax.evaluation.protocol import ScoringRules
from cuetrack_jax.table import Table

# NAME=VALUE texts, several after one flag or with the flag repeated.
Pairs = tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]]


@dataclasses.dataclass(frozen=True)
class ScoringOptions(BenchmarkOptions):
    set: Pairs = ()
    """Change the tracker's settings, as in: --set birth_score=0.3 memory=2."""
    protocol: ScoringRules | None = None
    """The scoring rules. Default: those that fit the ground truth."""
    class_map: Pairs = ()
    """Score a class as one of the ground truth's, by name or number: 2=1 person=pedestrian."""

    @property
    def overrides(self) -> list[str]:
        return list(itertools.chain(*self.set))

    def in_classes_of(self, truth: Table, table: Table) -> Table:
        return in_classes_of(truth, table, parse_class_map(itertools.chain(*self.class_map)))
