"""Converting shapes to and from what files hold: a name, or a name with settings."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.shapes.boxes import Boxes
from cuetrack_jax.core.shapes.boxes3d import Boxes3D
from cuetrack_jax.core.shapes.oriented import OrientedBoxes
from cuetrack_jax.core.shapes.points import Points
from cuetrack_jax.errors import InputError, reject_unknown

SHAPES: dict[str, Any] = {kind.name: kind for kind in (Boxes, Points, OrientedBoxes, Boxes3D)}


def describe(shape: Any) -> dict[str, Any]:
    return {"name": shape.name, **dataclasses.asdict(shape)}


def as_shape(given: Any) -> Shape:
    """Accepts a shape, its name, or a dictionary from `describe`."""
    if dataclasses.is_dataclass(given) and not isinstance(given, type):
        return given  # type: ignore[return-value]
    if not isinstance(given, str | Mapping):
        raise InputError(f"shape is {given!r}; pass one such as ct.OrientedBoxes()")
    settings = {"name": given} if isinstance(given, str) else dict(given)
    reject_unknown([name := str(settings.pop("name", ""))], SHAPES, "the shape")
    try:
        return SHAPES[name](**settings)
    except TypeError as error:
        raise InputError(f"the shape {name}: {error}") from None
