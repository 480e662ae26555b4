"""A progress bar over frames, with their rate and the time left."""

import contextlib
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console
from rich.text import Text


class _RateColumn(progress.ProgressColumn):
    def render(self, task: progress.Task) -> Text:
        rate = task.finished_speed or task.speed
        return Text(f"{rate:.1f} frames/s" if rate else "", style="progress.data.speed")


@contextlib.contextmanager
def frame_progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yields a function to tell of frames done. The bar is on standard error, if a terminal."""
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        _RateColumn(),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda frames: bar.advance(task, frames)
