"""Typed, nested settings, and the TOML files that hold them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import pydantic
from flax import traverse_util

from cuetrack_jax.errors import InputError, reject_unknown
from cuetrack_jax.io.files import read_toml

CONFIG_VERSION = 1


class ConfigTable(pydantic.BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """One table of a config file. A field that is itself `ConfigTable` is a nested table."""

    @classmethod
    def read(cls, path: Path) -> Self:
        values = read_toml(path)
        if (version := values.pop("version", CONFIG_VERSION)) != CONFIG_VERSION:
            raise InputError(f"{path}: has version {version!r}; this release reads version 1")
        return cls.parse(values, source=str(path))

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str) -> Self:
        """Validates nested `values`; `source` names them in an error."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            key = ".".join(map(str, fault["loc"]))
            if fault["type"] == "extra_forbidden":
                known = cls.dotted_keys()
                # The right name in the wrong table is a likelier slip than a near spelling.
                elsewhere = [name for name in known if name.endswith(f".{fault['loc'][-1]}")]
                if elsewhere:
                    hint = f"did you mean {elsewhere[0]!r}?"
                    raise InputError(f"{source}: key {key!r} is unknown; {hint}") from error
                reject_unknown([key], known, f"{source}: key")
            cause = fault["msg"].removeprefix("Value error, ")
            raise InputError(f"{source}: {key or 'settings'}: {cause}") from error

    @classmethod
    def dotted_keys(cls) -> list[str]:
        keys = []
        for name, field in cls.model_fields.items():
            keys.append(name)
            if isinstance(field.annotation, type) and issubclass(field.annotation, ConfigTable):
                keys += [f"{name}.{key}" for key in field.annotation.dotted_keys()]
        return keys

    def flat(self) -> dict[str, Any]:
        """JSON values by dotted key."""
        return traverse_util.flatten_dict(self.model_dump(mode="json"), sep=".")

    def replace(self, changes: Mapping[str, Any], source: str) -> Self:
        """A copy with new values for some dotted keys."""
        return self.parse(traverse_util.unflatten_dict({**self.flat(), **changes}, sep="."), source)
