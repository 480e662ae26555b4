"""The classes of the COCO data set, in the order of the detectors trained on it."""

COCO_CLASSES = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat",
    "traffic light", "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog",
    "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella",
    "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports ball", "kite",
    "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle",
    "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange",
    "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch", "potted plant",
    "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard", "cell phone",
    "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase", "scissors",
    "teddy bear", "hair drier", "toothbrush",
)  # fmt: skip

# The data set's own numbers run from 1 to 90, and skip some.
_SKIPPED = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
COCO_CATEGORIES = dict(zip(sorted(set(range(1, 91)) - set(_SKIPPED)), COCO_CLASSES, strict=True))


def guessed_names(count: int) -> tuple[str, ...]:
    """For a file that names no class: COCO's names if it has as many, or else the numbers."""
    return COCO_CLASSES if count == len(COCO_CLASSES) else tuple(map(str, range(count)))
