"""Spreadsheets: xlsx workbooks, and keeping users' text in CSV from running as a formula."""

import contextlib
import datetime
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from cuetrack_jax.io.files import replacing

WriteRows = Callable[[Iterable[Sequence]], None]

SHEET_ROWS = 2**20 - 1  # below the headings
_WIDEST = 50  # characters
_SHOWN = {
    str: "@",
    int: "0",
    float: "0.00",
    "share": "0.00%",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
}

# Leading apostrophes are counted in, so that a name which has them also reads back.
_FORMULA = re.compile(r"'*[\s=+\-@]")


def guarded(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


@contextlib.contextmanager
def writing_sheet(
    path: Path, fields: Sequence[str], title: str, shares: Sequence[str] = ()
) -> Iterator[WriteRows]:
    """An xlsx workbook. Text is stored as text, so it needs no guard; None is an empty cell.

    Rows go to disk as they come. Those that one sheet cannot hold go on in the next. The fields
    that are `shares` are shown in per cent.
    """
    import xlsxwriter

    with replacing(path) as scratch, tempfile.TemporaryDirectory() as folder:
        book = xlsxwriter.Workbook(scratch, {"constant_memory": True, "tmpdir": folder})
        bold = book.add_format({"bold": True, "bottom": 1, "align": "center"})
        formats = {
            kind: book.add_format({"num_format": shown, "align": "center"})
            for kind, shown in _SHOWN.items()
        }
        widths = [len(field) + 2 for field in fields]  # with room for the filter's button
        lengths: list[int] = []  # of the sheets, without their headings

        def add_sheet() -> None:
            sheet = book.add_worksheet(f"{title} {len(lengths) + 1}" if lengths else title)
            sheet.write_row(0, 0, fields, bold)
            sheet.freeze_panes(1, 0)
            lengths.append(0)

        def write(rows: Iterable[Sequence]) -> None:
            for row in rows:
                if lengths[-1] == SHEET_ROWS:
                    add_sheet()
                lengths[-1] += 1
                sheet, at = book.worksheets()[-1], lengths[-1]
                for column, cell in enumerate(row):
                    look = formats.get("share" if fields[column] in shares else type(cell))
                    if isinstance(cell, str):
                        sheet.write_string(at, column, cell, look)
                    elif cell is not None:
                        sheet.write(at, column, cell, look)
                    widths[column] = max(widths[column], len(str(cell)))

        add_sheet()
        try:
            yield write
        finally:  # also after a failure, since closing is what releases its files
            for sheet, length in zip(book.worksheets(), lengths, strict=True):
                sheet.autofilter(0, 0, length, len(fields) - 1)
                for column, width in enumerate(widths):
                    sheet.set_column(column, column, min(width + 2, _WIDEST))
            try:
                book.close()
            except xlsxwriter.exceptions.FileCreateError as error:
                raise error.args[0] from None
