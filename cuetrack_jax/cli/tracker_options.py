"""The options that choose a tracker, for every command that takes one."""

import itertools
from typing import Annotated

import tyro

from cuetrack_jax.trackers.registry import TRACKERS

TrackerName = Annotated[
    str, tyro.conf.arg(help=f"A tracker's name ({', '.join(TRACKERS)}) or a TOML file of settings.")
]
Overrides = Annotated[
    tuple[tuple[str, ...], ...],
    tyro.conf.UseAppendAction,
    tyro.conf.arg(
        metavar="NAME=VALUE [...]",
        help="Change the tracker's settings, as in: --set memory=3",
        help_behavior_hint="(repeatable)",
    ),
]


def flatten(overrides: Overrides) -> list[str]:
    return list(itertools.chain(*overrides))
