"""The classes of the COCO data set, in the order of the detectors trained on it."""

from collections.abc import Sequence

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

# RT-DETR's and Darknet's files spell six of them as PASCAL VOC does.
_COCO_SPELLINGS = {
    "motorbike": "motorcycle",
    "aeroplane": "airplane",
    "sofa": "couch",
    "pottedplant": "potted plant",
    "diningtable": "dining table",
    "tvmonitor": "tv",
}


def answers_to(name: str, class_names: Sequence[str]) -> set[str]:
    """What a class may be called: its name, and COCO's for it unless another class has that."""
    usual = _COCO_SPELLINGS.get(name, name)
    return {name} if usual in class_names else {name, usual}


def guessed_names(count: int) -> tuple[str, ...]:
    """For a file that names no class: COCO's names if it has as many, or else the numbers."""
    return COCO_CLASSES if count == len(COCO_CLASSES) else tuple(map(str, range(count)))
