"""Frozen dataclasses of settings that are pytrees: numbers are leaves, the rest is structure."""

import dataclasses
import inspect
import math
import numbers
import typing
from typing import Any, ClassVar, Literal, Self

import jax

from cuetrack_jax.errors import InputError, reject_unknown

_PLAIN_TYPES = {"float": float, "int": int, "bool": bool}


def fraction(default: float) -> Any:
    """A setting that lies in 0..1."""
    return dataclasses.field(default=default, metadata={"most": 1})


@dataclasses.dataclass(frozen=True, init=False)
class Settings:
    """Each subclass is a frozen dataclass whose `float` and `int` fields are pytree leaves.

    A field whose default is itself `Settings` is a part. Its settings are read and changed as if
    they were the whole's own.
    """

    _types: ClassVar[dict[str, Any]]
    _parts: ClassVar[list[str]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True, init=False, kw_only=True)  # type: ignore[call-overload]
        fields = dataclasses.fields(cls)
        cls._types = _field_types(cls)
        cls._parts = [field.name for field in fields if isinstance(field.default, Settings)]
        numeric = [name for name, kind in cls._types.items() if kind in (float, int)]
        _register(cls, leaves=[*numeric, *cls._parts])
        cls.__signature__ = _signature(cls)  # type: ignore[attr-defined]

    def __init__(self, **settings: Any) -> None:
        values = _defaults(type(self)) | {k: v for k, v in settings.items() if k in self._types}
        known = list(self._types)
        for name in self._parts:
            if not isinstance(values[name], Settings):
                raise InputError(f"{name} is {values[name]!r}; it must be a part of a tracker")
            theirs = values[name].settings
            known += theirs
            changes = {key: value for key, value in (values | settings).items() if key in theirs}
            values[name] = values[name].replace(**changes)
        reject_unknown(settings, known, "the setting")
        if missing := self._types.keys() - values.keys():
            raise InputError(f"{', '.join(sorted(missing))} must be given")
        self.__dict__.update(values)
        self.__post_init__()

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            _check(field, self._types[field.name], getattr(self, field.name))

    def __getattr__(self, name: str) -> Any:
        for part in self.parts.values():
            if not name.startswith("_") and hasattr(part, name):
                return getattr(part, name)
        raise AttributeError(f"{type(self).__name__} has no setting {name!r}")

    @property
    def parts(self) -> dict[str, "Settings"]:
        return {name: getattr(self, name) for name in self._parts}

    @property
    def settings(self) -> dict[str, Any]:
        """The parts' settings and its own, by name."""
        theirs = [item for part in self.parts.values() for item in part.settings.items()]
        own = {name: getattr(self, name) for name in self._types if name not in self._parts}
        return dict(theirs) | own

    def replace(self, **settings: Any) -> Self:
        """A copy with these settings, or whole parts, changed."""
        return type(self)(**{name: getattr(self, name) for name in self._types} | settings)


def _field_types(cls: type) -> dict[str, Any]:
    """Under `from __future__ import annotations` they are text, which may name local types."""
    written = {field.name: field.type for field in dataclasses.fields(cls)}
    try:
        resolved = typing.get_type_hints(cls)
    except NameError:
        return {name: _PLAIN_TYPES.get(str(kind), kind) for name, kind in written.items()}
    return {name: resolved[name] for name in written}


def _defaults(cls: type) -> dict[str, Any]:
    defaults = {}
    for field in dataclasses.fields(cls):
        if field.default is not dataclasses.MISSING:
            defaults[field.name] = field.default
        elif field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = field.default_factory()
    return defaults


def _signature(cls: type[Settings]) -> inspect.Signature:
    """So that `help` lists the parts' settings too."""
    own = _defaults(cls)
    theirs = [item for part in cls._parts for item in own.pop(part).settings.items()]
    return inspect.Signature(
        [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in (dict(theirs) | own).items()
        ]
    )


def _register(cls: type[Settings], leaves: list[str]) -> None:
    structure = [name for name in cls._types if name not in leaves]

    def flatten(settings: Settings) -> tuple[list, tuple]:
        children = [(jax.tree_util.GetAttrKey(name), getattr(settings, name)) for name in leaves]
        return children, tuple(getattr(settings, name) for name in structure)

    def unflatten(choices: tuple, children: Any) -> Settings:
        settings = object.__new__(cls)  # unchecked: inside a transformation a leaf can be anything
        settings.__dict__.update(zip([*structure, *leaves], [*choices, *children], strict=True))
        return settings

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)


def _check(field: dataclasses.Field, kind: Any, value: Any) -> None:
    """Looks at plain values only: a number may also be a traced array."""
    if kind in (float, int):
        most = field.metadata.get("most", math.inf)
        if isinstance(value, str | list | dict | None) or (
            isinstance(value, numbers.Real) and not 0 <= float(value) <= most
        ):
            raise InputError(f"{field.name} is {value!r}; it must be a number from 0 to {most}")
    elif kind is bool and not isinstance(value, bool):
        raise InputError(f"{field.name} is {value!r}; it must be true or false")
    elif typing.get_origin(kind) is Literal:
        reject_unknown([str(value)], typing.get_args(kind), field.name)
