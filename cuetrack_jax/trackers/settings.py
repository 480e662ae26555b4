"""The base class of trackers and their parts: a frozen dataclass that is also a pytree."""

import copy
import dataclasses
import functools
import inspect
import math
import numbers
import operator
import typing
from typing import Any, ClassVar, Literal, Self

import jax
import numpy as np

from cuetrack_jax.errors import InputError, reject_unknown

_PLAIN_TYPES = {"float": float, "int": int, "bool": bool}
_flatten = operator.attrgetter("_flat")  # kept ready, since every call of a jitted step needs it


def fraction(default: float) -> Any:
    """Declares a setting that must lie in 0..1."""
    return dataclasses.field(default=default, metadata={"most": 1})


def constant(default: float) -> Any:
    """Declares a setting that is seldom changed.

    Until it is given, it is compiled into the step, and `settings` and files leave it out.
    """
    return dataclasses.field(default=default, repr=False, metadata={"constant": True})


@dataclasses.dataclass(frozen=True, init=False, eq=False)
class Settings:
    """Every subclass becomes a frozen dataclass and a pytree.

    Its leaves are the `float` and `int` fields, and any field that holds arrays: an array, a
    dictionary of weights, or a Flax NNX module. These can be differentiated, and changed without
    compiling again. All other fields are static.

    A field whose default is itself `Settings` is a part. A part's settings can be read and
    changed as if they belonged to the whole.

    >>> class Scaled(Settings):
    ...     limit: float = 0.5
    ...     weights: jax.Array = np.ones(2)
    >>> jax.tree.leaves(Scaled(limit=0.7))
    [0.7, array([1., 1.])]
    """

    _types: ClassVar[dict[str, Any]]
    _parts: ClassVar[list[str]]
    _constants: ClassVar[set[str]]

    def __init_subclass__(cls) -> None:
        for name, hint in inspect.get_annotations(cls).items():
            default = vars(cls).get(name)  # a dataclass refuses one that it cannot hash
            if type(default).__hash__ is None and "ClassVar" not in str(hint):
                factory = functools.partial(copy.copy, default)
                setattr(cls, name, dataclasses.field(default_factory=factory))
        dataclasses.dataclass(cls, frozen=True, init=False, eq=False, kw_only=True)  # type: ignore[call-overload]
        cls._types = _field_types(cls)
        cls._parts = [f.name for f in dataclasses.fields(cls) if isinstance(f.default, Settings)]
        cls._constants = {f.name for f in dataclasses.fields(cls) if "constant" in f.metadata}
        cls.__signature__ = _signature(cls)  # type: ignore[attr-defined]
        jax.tree_util.register_pytree_with_keys(cls, _flatten_with_keys, cls._unflatten, _flatten)

    def __init__(self, **settings: Any) -> None:
        values = _defaults(type(self)) | {k: v for k, v in settings.items() if k in self._types}
        known = list(self._types)
        for name in self._parts:
            if not isinstance(values[name], Settings):
                raise InputError(f"{name} is {values[name]!r}; it must be a part of a tracker")
            theirs = values[name].settings | values[name].constants
            known += theirs
            changes = {key: value for key, value in (values | settings).items() if key in theirs}
            values[name] = values[name].replace(**changes)
        reject_unknown(settings, known, "the setting")
        if missing := self._types.keys() - values.keys() - self._constants:
            raise InputError(f"{', '.join(sorted(missing))} must be given")
        self.__dict__.update(values)
        self.__post_init__()
        leaves, static = {}, []
        for name, value in self._own().items():
            if self._types[name] is float and type(value) is int:
                leaves[name] = float(value)  # `jax.grad` would refuse an int
            elif self._types[name] in (float, int) or _has_leaves(name, value):
                leaves[name] = value
            else:
                static.append((name, value))
        self.__dict__["_flat"] = tuple(leaves.values()), (tuple(leaves), tuple(static))

    @classmethod
    def _unflatten(cls, structure: tuple, children: Any) -> Self:
        (names, static), children = structure, tuple(children)
        settings = object.__new__(cls)  # unchecked: inside a transformation a leaf can be anything
        vars(settings).update(static, _flat=(children, structure))
        vars(settings).update(zip(names, children, strict=True))
        return settings

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            _check(field, self._types[field.name], getattr(self, field.name))

    def __eq__(self, other: object) -> bool:
        (ours, structure), (theirs, other_structure) = map(jax.tree.flatten, (self, other))
        return structure == other_structure and all(map(np.array_equal, ours, theirs))  # type: ignore[operator]

    def __hash__(self) -> int:
        return hash(type(self))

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
        return dict(theirs) | {k: v for k, v in self._own().items() if k not in self._parts}

    @property
    def constants(self) -> dict[str, Any]:
        """The seldom changed settings, its parts' too, whether they were given or not."""
        theirs = [item for part in self.parts.values() for item in part.constants.items()]
        return dict(theirs) | {n: getattr(self, n) for n in self._types if n in self._constants}

    def replace(self, **settings: Any) -> Self:
        """A copy with these settings, or whole parts, changed."""
        return type(self)(**self._own() | settings)

    def _own(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self._types if name in vars(self)}


def _field_types(cls: type) -> dict[str, Any]:
    """Resolves annotations that are text, as under `from __future__ import annotations`."""
    written = {field.name: field.type for field in dataclasses.fields(cls)}
    try:
        resolved = typing.get_type_hints(cls)
    except NameError:
        return {name: _PLAIN_TYPES.get(str(kind), kind) for name, kind in written.items()}
    return {name: resolved[name] for name in written}


def _defaults(cls: type) -> dict[str, Any]:
    defaults = {}
    for field in dataclasses.fields(cls):
        if "constant" in field.metadata:  # read from the class until it is given
            continue
        if field.default is not dataclasses.MISSING:
            defaults[field.name] = field.default
        elif field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = field.default_factory()
    return defaults


def _signature(cls: type[Settings]) -> inspect.Signature:
    """The constructor's signature for `help`, with the parts' settings included."""
    own = _defaults(cls)
    theirs = [item for part in cls._parts for item in own.pop(part).settings.items()]
    keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    return inspect.Signature([keyword(k, default=v) for k, v in (dict(theirs) | own).items()])


def _flatten_with_keys(settings: Settings) -> tuple[list, tuple]:
    children, structure = _flatten(settings)
    return list(zip(map(jax.tree_util.GetAttrKey, structure[0]), children, strict=True)), structure


def _has_leaves(name: str, value: Any) -> bool:
    """Whether a field is a part or holds arrays. Arrays that JAX cannot reach are an error."""
    leaves = jax.tree.leaves(value)
    for leaf in leaves:
        fields = dataclasses.fields(leaf) if dataclasses.is_dataclass(leaf) else ()
        if any(map(_is_array, jax.tree.leaves([getattr(leaf, f.name, None) for f in fields]))):
            raise InputError(
                f"{name} holds arrays in a {type(leaf).__name__}, which is not a pytree; "
                "decorate that class with jax.tree_util.register_dataclass"
            )
    return isinstance(value, Settings) or any(map(_is_array, leaves))


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | jax.Array)


def _check(field: dataclasses.Field, kind: Any, value: Any) -> None:
    """Rejects a value of the wrong type or range. Arrays pass, since they may be traced."""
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
