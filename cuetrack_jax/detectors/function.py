"""A user's own function of one image as a `Detector`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cuetrack_jax.core.precision import on_host
from cuetrack_jax.detectors.extras import as_extras, foreign_extras
from cuetrack_jax.detectors.protocol import Detector, FrameDetections, class_indices
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.class_names import ClassNames, are_names
from cuetrack_jax.io.foreign import Columns, foreign_columns, is_foreign
from cuetrack_jax.models.coco import answers_to

_ULTRALYTICS_SIZE = (640, 640)
_MAX_CLASS_NUMBER = 99_999  # `class_names` has an entry for every number below the highest


class FunctionDetector(Detector):
    """`function` takes [H, W, 3] RGB bytes. It returns `(boxes, scores)` or `(boxes, scores,
    classes)`, a `supervision.Detections`, an Ultralytics result, or None for nothing found. After
    the classes may come a dict of further columns, such as `mask` [N, H, W] and `keypoints`.

    Classes are numbers or names. Numbers are named by the result, or else by the function's
    `class_names` or `names` attribute.
    """

    def __init__(self, function: Callable[[np.ndarray], Any], classes: Sequence[str] = ()) -> None:
        self._function, self._classes = function, tuple(classes)
        self.oriented = getattr(function, "task", None) == "obb"  # as Ultralytics' models tell
        self.input_size = _ULTRALYTICS_SIZE if _is_ultralytics(function) else None
        declared = getattr(function, "class_names", getattr(function, "names", None))
        self._names = ClassNames(() if declared is None else declared)
        self.class_names = self._names.listed()
        if self.class_names:
            class_indices(classes, self.class_names)

    def __call__(self, frames: Sequence[np.ndarray]) -> list[FrameDetections]:
        return [self._detect(frame) for frame in frames]

    def _detect(self, frame: np.ndarray) -> FrameDetections:
        result, size = _call(self._function, frame), (frame.shape[1], frame.shape[0])
        boxes, scores, classes, names = _columns(result)
        if boxes.shape[1] == 5 and not self.oriented:
            raise InputError("the function gives oriented boxes; pass the Ultralytics model itself")
        self._names.learn(names)
        numbers = self._numbers(np.zeros(len(scores)) if classes is None else classes)
        if is_foreign(result):
            extras = foreign_extras(result, boxes, size)
        else:
            extras = as_extras(result[3], len(boxes), size) if len(result or ()) == 4 else {}
        found = FrameDetections(boxes, scores, numbers, extras=extras or None)
        if not self._classes or not len(numbers):
            return found
        if not self._names.names and not all(map(str.isdigit, self._classes)):
            raise InputError("the detector does not name its classes; ask for them by number")
        known, asked = self.class_names, set(self._classes)
        wanted = [n for n in set(numbers) if {str(n), *answers_to(known[n], known)} & asked]
        return found.select(np.isin(numbers, wanted))

    def _numbers(self, classes: np.ndarray) -> np.ndarray:
        numbers = self._names.numbers(classes)
        if not ((numbers % 1 == 0) & (numbers >= 0) & (numbers <= _MAX_CLASS_NUMBER)).all():
            raise InputError(
                f"the detector's classes must be names or whole numbers, 0 to {_MAX_CLASS_NUMBER}"
            )
        numbers, named = numbers.astype(np.int32), self._names.listed()
        count = max(len(self.class_names), numbers.max(initial=-1) + 1)
        self.class_names = (*named, *map(str, range(len(named), count)))
        return numbers


def _is_ultralytics(function: object) -> bool:
    return any(kind.__module__.startswith("ultralytics.") for kind in type(function).__mro__)


def _call(function: Callable[..., Any], frame: np.ndarray) -> Any:
    if _is_ultralytics(function):
        # Its models read an array as BGR, and print a line for each.
        return function(np.ascontiguousarray(frame[..., ::-1]), verbose=False)
    return function(frame)


def _columns(result: Any) -> Columns:
    if is_foreign(result):
        return foreign_columns(result)
    result = ((), ()) if result is None else result
    if not isinstance(result, tuple | list) or len(result) not in (2, 3, 4):
        raise InputError(
            f"the detector returned {type(result).__name__}; expected (boxes, scores), "
            "(boxes, scores, classes), a supervision.Detections or an Ultralytics result"
        )
    boxes, scores = (on_host(() if part is None else part).astype(float) for part in result[:2])
    boxes = boxes if boxes.size else boxes.reshape(0, 4)
    classes = on_host(result[2]) if len(result) > 2 and result[2] is not None else None
    shapes = [part.shape for part in (boxes, scores, classes) if part is not None]
    if boxes.shape[1:] != (4,) or set(shapes[1:]) != {boxes.shape[:1]}:
        raise InputError(
            f"the detector returned the shapes {', '.join(map(str, shapes))}; "
            "expected boxes [N, 4], scores [N] and perhaps classes [N]"
        )
    if classes is not None and not are_names(classes):
        classes = classes.astype(float)
    return Columns(boxes, scores, classes, {})
