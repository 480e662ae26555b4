"""Running any number of frames, of any sizes, through few compiled shapes."""

import collections
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

# Each compiles once, and any number of frames is a sum of them. A CPU gains nothing from a batch,
# which only overflows its caches.
ACCELERATOR_BATCH_SIZES, CPU_BATCH_SIZES = (16, 8, 4, 2, 1), (1,)

Output = TypeVar("Output")


def run_in_batches(
    shapes: Sequence[Hashable],
    run: Callable[[list[int]], Iterable[Output]],
    batch_sizes: Sequence[int] = ACCELERATOR_BATCH_SIZES,
) -> list[Output]:
    """Calls `run` with the indices of frames that share a shape; the outputs are in frame order.

    `batch_sizes` descend to 1.
    """
    groups = collections.defaultdict(list)
    for index, shape in enumerate(shapes):
        groups[shape].append(index)
    outputs: dict[int, Output] = {}
    for group in groups.values():
        while group:
            count = next(size for size in batch_sizes if size <= len(group))
            batch, group = group[:count], group[count:]
            outputs.update(zip(batch, run(batch), strict=True))
    return [outputs[index] for index in range(len(shapes))]
