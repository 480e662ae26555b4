"""Parsing a command's arguments, in the same way for every command."""

import dataclasses
from pathlib import Path
from typing import TypeVar, get_args

import tyro

Options = TypeVar("Options")

_CONFIG = (tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone)
# These take any number of NAME=VALUE, and these any number of words.
_PAIR_OPTIONS = {"--set", "--line", "--zone", "--ground", "--class-map"}
_WORD_OPTIONS = {"--classes", "--only-classes"}


def parse(options: type[Options], argv: list[str], prog: str) -> Options:
    """`options` is a dataclass. Its positional arguments may follow an option that takes a list."""
    fields = dataclasses.fields(options)  # type: ignore[arg-type]
    if any(tyro.conf.Positional in get_args(field.type) for field in fields):
        argv = _positionals_first(argv)
    return tyro.cli(options, args=argv, prog=prog, config=_CONFIG)


def _positionals_first(argv: list[str]) -> list[str]:
    """Such an option would take all the words that follow it, so sources are moved out of it."""
    front: list[str] = []
    rest: list[str] = []
    option, taken = None, 0
    for word in argv:
        if word.startswith("--") or word == "-h":
            option, equals, _ = word.replace("_", "-").partition("=")
            taken = len(equals)
            rest.append(word)
        elif option is None or (taken and _is_source(word, option)):
            front.append(word)
        else:
            taken += 1
            rest.append(word)
    return front + rest


def _is_source(word: str, option: str) -> bool:
    """Whether a word after the first value of `option` cannot be another of its values."""
    is_file = "://" in word or (("/" in word or "." in word) and Path(word).exists())
    if option in _PAIR_OPTIONS:
        return is_file or "=" not in word
    return option in _WORD_OPTIONS and is_file
