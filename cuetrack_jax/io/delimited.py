"""Text with a header row, such as CSV, into pandas."""

import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.headings import are_enough, check_fits_mot, find_roles, stand_as_in_mot
from cuetrack_jax.io.mot_arrays import COLUMNS
from cuetrack_jax.io.number_rows import COMMENT, delimiter_of, is_number, split_fields
from cuetrack_jax.io.reading import Origin

_LINES_SEARCHED = 50


class Header(NamedTuple):
    line: int  # from 1
    delimiter: str
    fields: list[str]


def find_header(text: str, path: Path) -> Header | None:
    """The first line that names a frame and a box: below any title, or in a comment."""
    above: list[list[str]] = []
    for number, line in enumerate(text.split("\n", _LINES_SEARCHED)[:_LINES_SEARCHED], start=1):
        is_comment, line = COMMENT.match(line), line.strip("\n ").lstrip("# ")
        fields = split_fields(line)
        if are_enough(find_roles(fields)):
            return Header(number, delimiter_of(line), fields)
        if is_comment or len(fields) < 4:
            continue
        if sum(map(is_number, fields)) >= 4:
            break
        above.append(fields)
    for fields in above[-1:]:
        check_fits_mot(fields, str(path))
    return None


def read_delimited(text: str, header: Header, path: Path) -> tuple[Any, Origin]:
    """A DataFrame with a row for each line below the header, blank ones included."""
    import pandas as pd

    body = "".join(text.split("\n", header.line)[header.line :])
    roles, names = find_roles(header.fields), [field.strip() for field in header.fields]
    names += [""] * (COLUMNS - len(names)) * stand_as_in_mot(roles)  # seldom are all ten headed
    width = len(names)
    try:
        sheet = pd.read_csv(
            # The first row sets the width, with one spare column to show rows that are too long.
            io.StringIO(header.delimiter.join("0" * (width + 1)) + "\n" + COMMENT.sub("", body)),
            sep=r"\s+" if header.delimiter == " " else header.delimiter,
            index_col=False,
            usecols=range(width + 1),
            dtype={roles[role]: "string" for role in ("class", "class name") if role in roles},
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
    return sheet.iloc[:, :width].set_axis(names, axis=1), origin
