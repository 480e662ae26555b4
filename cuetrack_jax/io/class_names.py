"""Numbers for classes that are given by name."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike


class ClassNames:
    """Names by class number. A new name takes the next number, and keeps it.

    `names` is replaced and never changed, so assigning an earlier value forgets the later names.
    """

    def __init__(self, names: Iterable[str] | Mapping[int, str] = ()) -> None:
        self.names: dict[int, str] = {}
        self.learn(names if isinstance(names, Mapping) else dict(enumerate(names)))

    def learn(self, names: Mapping[int, str]) -> None:
        self.names = self.names | {int(number): str(name) for number, name in names.items()}

    def numbers(self, classes: ArrayLike) -> np.ndarray:
        """Classes that are numbers already pass unchanged."""
        classes = np.asarray(classes)
        if not are_names(classes):
            return classes
        known = {name: number for number, name in self.names.items()}
        given = classes.astype(str).ravel().tolist()
        for name in given:
            if name not in known:
                known[name] = max(self.names, default=-1) + 1
                self.learn({known[name]: name})
        return np.array([known[name] for name in given], np.int32).reshape(classes.shape)

    def named(self, numbers: np.ndarray) -> np.ndarray:
        """The reverse of `numbers`. No class, -1, has the empty name."""
        names = self.names | {-1: ""}
        return np.array([names.get(number, str(number)) for number in numbers.tolist()], str)

    def listed(self) -> tuple[str, ...]:
        """A name for every number up to the highest. One without a name is called by its number."""
        count = max(self.names, default=-1) + 1
        return tuple(self.names.get(number, str(number)) for number in range(count))


def are_names(classes: np.ndarray) -> bool:
    # A DataFrame's text arrives as objects.
    is_text = classes.dtype == object and any(isinstance(value, str) for value in classes.flat)
    return is_text or classes.dtype.kind in "SUT"
