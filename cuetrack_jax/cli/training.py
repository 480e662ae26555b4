"""What the training commands share: arguments, progress and closing messages."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import jax
import rich.progress
from rich.console import Console

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.config import ConfigTable
from cuetrack_jax.models.saved_weights import WEIGHTS_FILE
from cuetrack_jax.training.devices import is_first_host, join_hosts, keep_freed_memory
from cuetrack_jax.training.loop import Run
from cuetrack_jax.training.task import Task

Recipe = TypeVar("Recipe", bound=ConfigTable)


@dataclasses.dataclass(frozen=True)
class TrainingArguments:
    config: Path | None = None
    """A TOML recipe."""
    data: tuple[Path, ...] = ()
    """The data to train on. Without it, generated scenes."""
    init: str | None = None
    """Pretrained weights to start from."""
    steps: int | None = None
    """Optimiser updates, in place of the recipe's length."""
    out: Path | None = None
    """The run folder; by default one under runs/. The same command again resumes it."""
    coordinator: str | None = None
    """HOST:PORT of process 0, to train on several hosts that share the run folder."""
    processes: int = 1
    """How many processes take part."""
    process_id: int = 0
    """Which of them this is, from 0."""

    def set_up_process(self) -> None:
        """Must come before any use of JAX."""
        keep_freed_memory()
        if self.coordinator:
            join_hosts(self.coordinator, self.processes, self.process_id)
        elif (self.processes, self.process_id) != (1, 0):
            raise InputError("--processes and --process-id need --coordinator HOST:PORT")

    def recipe(self, default: Recipe) -> Recipe:
        recipe = type(default).read(self.config) if self.config else default
        if self.steps is None:
            return recipe
        return recipe.replace({"loop.steps": self.steps}, source="--steps")


def say(message: str) -> None:
    """Prints once, however many hosts take part."""
    if is_first_host():
        print(message, flush=True)


def train(task: Task, folder: Path, on_start: Callable[[], None] = lambda: None) -> None:
    """Runs `task` to its end. `on_start` may write to the folder, which is then known to be its."""
    with Run(task, folder) as run:
        if is_first_host():
            on_start()
        if run.history.step == task.steps:
            say(f"{folder} has already finished its {task.steps} steps.")
        else:
            verb = f"Resuming at step {run.history.step} of" if run.history.step else "Training for"
            devices = f"{jax.device_count()} {jax.default_backend()} device(s)"
            say(f"{verb} {task.steps} steps on {devices}.")
            say("The first steps compile, which is slow. If stopped, run this again to resume.")
            _show_progress(run)
        if run.history.skipped:
            say(f"{run.history.skipped} steps were not finite and were left out.")
        say(f"Best: {_format(run.history.best or {})}\nWeights: {folder / WEIGHTS_FILE}")


def _show_progress(run: Run) -> None:
    history, loop, steps = run.history, run.task.loop, run.task.steps
    console = Console(quiet=not is_first_host())
    columns = (
        *rich.progress.Progress.get_default_columns(),
        rich.progress.TextColumn("left"),
        rich.progress.MofNCompleteColumn(),
    )
    with rich.progress.Progress(
        *columns, console=console, speed_estimate_period=120, refresh_per_second=1, transient=True
    ) as progress:
        bar = progress.add_task("compiling", total=steps, completed=history.step)
        for scalars in run.train():
            label = f"loss {scalars['loss']:.3f}" if scalars else "not finite"
            progress.update(bar, completed=history.step, description=label)
            if not console.is_terminal and history.step % loop.log_every == 0:  # a log has no bar
                seconds = progress.tasks[0].time_remaining or 0
                say(f"step {history.step}/{steps}, {label}, {seconds / 60:.1f} min left")
            if history.validation and history.validation[-1]["step"] == history.step:
                say(f"Validation: {_format(history.validation[-1])}")


def _format(row: Mapping[str, float]) -> str:
    return ", ".join(
        f"{name} {value}" if name == "step" else f"{name} {value:.1f}"
        for name, value in row.items()
    )
