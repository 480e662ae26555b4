"""Scores as a table on the terminal."""

from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cuetrack_jax.errors import printable
from cuetrack_jax.evaluation.scoring import COMBINED

_NEVER_WRAPPED = 500  # columns: a cut number is worse than a long line


def print_scores(heading: str, lines: Mapping[str, Mapping[str, float]], label: str) -> None:
    """Floats are percentages and get two decimals; a line may lack a column."""
    columns = list(dict.fromkeys(name for scores in lines.values() for name in scores))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    table.add_column(label)
    for name in columns:
        table.add_column(name, justify="right")
    for name, scores in lines.items():
        cells = [_format(scores.get(column)) for column in columns]
        table.add_row(Text(printable(name)), *cells, style="bold" if name == COMBINED else None)
    console = Console(width=_NEVER_WRAPPED)
    console.print(Text(printable(heading)))
    console.print(table)


def _format(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.2f}" if isinstance(value, float) else str(value)
