"""The slowest frames of a live stream whose crowd grows from 1 to 130 over a minute.

python -m benchmarks.stalls

It needs a process of its own, with no compilation cache, so that every program is new.
"""

import time

import jax
import numpy as np
import tyro

import cuetrack_jax as ct
from cuetrack_jax.io.tracker_config import DEFAULT_TRACKER, load_tracker


def main(
    tracker: str = DEFAULT_TRACKER, people: int = 130, seconds: int = 60, fps: int = 30
) -> None:
    """Feeds a `LiveTracker` in real time."""
    jax.config.update("jax_enable_compilation_cache", False)
    live, rng = ct.LiveTracker(load_tracker(tracker), fps), np.random.default_rng(0)
    places = np.stack(np.divmod(np.arange(people), 13), axis=1) * [120, 200]
    taken: list[float] = []
    for count in np.linspace(1, people, seconds * fps).astype(int):
        corners = places[:count] + rng.normal(0, 1, (count, 2)) + len(taken) / 2
        start = time.perf_counter()
        live.update(np.hstack([corners, corners + np.array([40, 100])]), np.full(count, 0.9))
        taken.append(time.perf_counter() - start)
        time.sleep(max(1 / fps - taken[-1], 0))
    first, *rest = 1000 * np.array(taken)
    slowest = ", ".join(f"{ms:.0f}" for ms in sorted(rest)[:-4:-1])
    print(f"First frame {first:.0f} ms; then a median of {np.median(rest):.2f}, at most {slowest}")


if __name__ == "__main__":
    tyro.cli(main)
