"""`cuetrack train refiner`: train hindsight's networks on generated scenes."""

import dataclasses
from pathlib import Path

from cuetrack_jax.cli.arguments import parse
from cuetrack_jax.errors import InputError, printable
from cuetrack_jax.io.files import prepare_outputs, replacing
from cuetrack_jax.refinement.network import save_weights
from cuetrack_jax.training.refiner import Recipe, train_refiner


@dataclasses.dataclass(frozen=True)
class Options(Recipe):
    """Train hindsight's two networks on generated scenes. The shipped ones had the defaults."""

    out: Path = Path("runs/refiner/weights.npz")
    """The file for the weights."""


def main(argv: list[str], prog: str) -> None:
    options = parse(Options, argv, prog)
    for name, least in {"seed": 0, "scenes": 20, "steps": 100, "width": 1}.items():
        if getattr(options, name) < least:
            raise InputError(f"--{name} is {getattr(options, name)}; it must be at least {least}")
    prepare_outputs([options.out])
    weights = train_refiner(options, lambda line: print(line, flush=True))
    with replacing(options.out) as scratch:
        save_weights(scratch, weights)
    print(f"Saved {printable(options.out)}; it can take the place of refinement/weights.npz")
