"""Keeping users' text from running as a formula when a CSV file is opened in a spreadsheet."""

import re

# Leading apostrophes are counted in, so that a name which has them also reads back.
_FORMULA = re.compile(r"'*[\s=+\-@]")


def guarded(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text
