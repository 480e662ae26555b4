"""Text with a header row, such as CSV, into pandas."""

import csv
import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.extras import from_csv_column
from cuetrack_jax.io.headings import (
    are_enough,
    check_fits_mot,
    find_layout,
    find_roles,
    own_shape,
    stand_as_in_mot,
)
from cuetrack_jax.io.mot_arrays import COLUMNS, LEAST_EMBEDDING
from cuetrack_jax.io.number_rows import COMMENT, delimiter_of, is_number, split_fields
from cuetrack_jax.io.reading import Origin
from cuetrack_jax.io.spreadsheets import unguarded

_LINES_SEARCHED = 50
_QUOTED_OR_COMMENT = re.compile(
    f'((?<![^,;\t|])"[^"]*(?:""[^"]*)*")|{COMMENT.pattern}', re.MULTILINE
)


class Header(NamedTuple):
    line: int  # from 1
    delimiter: str
    fields: list[str]


def find_header(text: str, path: Path, shape: str | None = None) -> Header | None:
    """The first line that names a frame and a box: below any title, or in a comment."""
    above: list[list[str]] = []
    for number, line in enumerate(text.split("\n", _LINES_SEARCHED)[:_LINES_SEARCHED], start=1):
        is_comment, line = COMMENT.match(line), line.strip("\n ").lstrip("# ")
        if own_shape(fields := next(csv.reader([line[: csv.field_size_limit()]]), [])):
            return Header(number, ",", fields)  # whatever marks the extra headings have in them
        fields = split_fields(line)
        if are_enough([field.strip() for field in fields], shape):
            return Header(number, delimiter_of(line), fields)
        if is_comment or len(fields) < 4:
            continue
        if sum(map(is_number, fields)) >= 4:
            break
        above.append(fields)
    for fields in above[-1:] if shape in (None, "boxes") else ():
        check_fits_mot(fields, str(path))
    return None


def read_delimited(text: str, header: Header, path: Path, shape: str | None) -> tuple[Any, Origin]:
    """A DataFrame with a row for each line below the header, blank ones included."""
    import pandas as pd

    body = "".join(text.split("\n", header.line)[header.line :])
    body = _QUOTED_OR_COMMENT.sub(r"\1", body) if "#" in body else body
    names = [unguarded(field.strip()) for field in header.fields]
    roles, layout = find_roles(names), find_layout(names, shape)
    is_like_mot = layout is not None and stand_as_in_mot(roles, layout)
    names += [""] * (COLUMNS - len(names)) * is_like_mot  # seldom are all ten headed
    width = len(names)
    # These are read as text first, so that a code such as 007 stays one.
    unknown = [at for at in range(width) if at not in roles.values()]
    if is_like_mot and max(roles.values()) < COLUMNS <= width - LEAST_EMBEDDING:
        unknown = [at for at in unknown if at < COLUMNS]  # the rest is an embedding
    texts = [*unknown, *(roles[role] for role in ("class", "class name") if role in roles)]
    try:
        sheet = pd.read_csv(
            # The first row sets the width, with one spare column to show rows that are too long.
            io.StringIO(header.delimiter.join("0" * (width + 1)) + "\n" + body),
            sep=r"\s+" if header.delimiter == " " else header.delimiter,
            index_col=False,
            usecols=range(width + 1),
            dtype=dict.fromkeys(texts, "string"),
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise InputError(
            f"{path}: not readable as CSV: {re.sub('.*: ', '', str(error))}"
        ) from error
    origin = Origin(str(path), header.line + 1 + np.arange(len(sheet)), "line")
    origin.require(
        sheet.iloc[:, width].isna().to_numpy(), f"has more than the header's {width} cells"
    )
    for at in unknown:
        sheet.isetitem(at, from_csv_column(sheet.iloc[:, at], header.delimiter != ","))
    return sheet.iloc[:, :width].set_axis(names, axis=1), origin
