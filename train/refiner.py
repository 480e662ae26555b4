"""`python -m train.refiner` is `cuetrack train refiner`."""

import sys

from cuetrack_jax.cli.main import run

if __name__ == "__main__":
    run("train refiner", sys.argv[1:], prog="python -m train.refiner")
