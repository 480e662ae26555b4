"""The one exception for mistakes that the user can put right."""

import difflib
from collections.abc import Collection, Iterable
from unicodedata import category


class InputError(ValueError):
    """Bad input. The message is one line: where, the cause and, if there is one, the remedy."""


def reject_unknown(names: Iterable[str], known: Collection[str], what: str) -> None:
    """Raises for the first name that is not known, suggesting the nearest one that is."""
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {nearest[0]!r}?" if nearest else f"known: {', '.join(known)}"
            raise InputError(f"{what} {name!r} is unknown; {hint}")


def printable(text: object) -> str:
    """Control codes, and bytes of a file name that are not UTF-8, written out as escapes."""
    return "".join(
        letter if letter.isprintable() or category(letter) == "Zs" else ascii(letter)[1:-1]
        for letter in str(text)
    )
