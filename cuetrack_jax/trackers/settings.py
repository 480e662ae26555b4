"""The base class of trackers and their parts: a frozen dataclass that is also a pytree."""

import copy
import dataclasses
import functools
import inspect
import math
import numbers
import typing
from typing import Any, ClassVar, Literal, Self

import jax
import numpy as np

from cuetrack_jax.errors import InputError, reject_unknown

_PLAIN_TYPES = {"float": float, "int": int, "bool": bool}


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
    _dynamic: ClassVar[tuple[str, ...]]  # the fields that hold leaves; each instance has its own
    _whole: ClassVar[set[str]] = set()  # `float` fields given an int, which `jax.grad` would refuse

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
        jax.tree_util.register_pytree_with_keys(cls, _flatten, functools.partial(_unflatten, cls))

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
        numeric = [name for name in self._own() if self._types[name] in (float, int)]
        others = [
            n for n, value in self._own().items() if n not in numeric and _has_leaves(n, value)
        ]
        whole = {n for n in numeric if self._types[n] is float and type(values[n]) is int}
        self.__dict__.update(_dynamic=(*numeric, *others), _whole=whole)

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
    return inspect.Signature(
        [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in (dict(theirs) | own).items()
        ]
    )


def _flatten(settings: Settings) -> tuple[list, tuple]:
    values, dynamic = vars(settings), settings._dynamic
    static = tuple(item for item in settings._own().items() if item[0] not in dynamic)
    leaves = [float(values[name]) if name in settings._whole else values[name] for name in dynamic]
    return list(zip(map(jax.tree_util.GetAttrKey, dynamic), leaves, strict=True)), (dynamic, static)


def _unflatten(cls: type[Settings], structure: tuple, children: Any) -> Settings:
    dynamic, static = structure
    settings = object.__new__(cls)  # unchecked: inside a transformation a leaf can be anything
    vars(settings).update([*static, *zip(dynamic, children, strict=True)], _dynamic=dynamic)
    return settings


def _has_leaves(name: str, value: Any) -> bool:
    """Whether a field is a part or holds arrays. Arrays that JAX cannot reach are an error."""
    if isinstance(value, Settings):
        return True
    leaves = jax.tree.leaves(value)
    for leaf in leaves:
        fields = dataclasses.fields(leaf) if dataclasses.is_dataclass(leaf) else ()
        if any(map(_is_array, jax.tree.leaves([getattr(leaf, f.name, None) for f in fields]))):
            raise InputError(
                f"{name} holds arrays in a {type(leaf).__name__}, which is not a pytree; "
                "decorate that class with jax.tree_util.register_dataclass"
            )
    return any(map(_is_array, leaves))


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
