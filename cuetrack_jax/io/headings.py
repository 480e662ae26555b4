"""What tables commonly call their columns."""

import re
from collections.abc import Sequence

from cuetrack_jax.errors import InputError

# Our own files' columns. Tracks lack the last.
FIELDS = ("frame", "time", "id", "class", "score", "x1", "y1", "x2", "y2", "version", "class_id")
VERSION = 1

# Role -> its headings, without case or punctuation. Of two that a table has, the earlier counts.
_HEADINGS = {
    "frame": "frame frameid frameindex frameidx framenumber framenum frameno framenr frames "
    "imageid image imagename imagepath filename file path",
    "id": "trackid trackerid trackingid objectid objid instanceid id identity targetid track",
    "x1": "x1 xmin minx left xtl topleftx x0",
    "y1": "y1 ymin miny top ytl toplefty y0",
    "x2": "x2 xmax maxx right xbr bottomrightx",
    "y2": "y2 ymax maxy bottom ybr bottomrighty",
    "cx": "cx xc xcenter xcentre centerx centrex",
    "cy": "cy yc ycenter ycentre centery centrey",
    "x": "x",
    "y": "y",
    "width": "width w",
    "height": "height h",
    "box": "xyxy xywh bbox box",  # all four numbers in one cell
    "score": "score confidence conf scores confidencescore probability prob",
    "class": "classid categoryid labelid clsid class cls category label",
    "class name": "classname clsname categoryname labelname name label category class type",
    "flag": "flag scored consider notignored",
    "visibility": "visibility",
    "embedding": "embedding embeddings",
    "time": "time",
    "version": "version",
    "video": "video videoid videoname sequence camera cameraid",
}
_NOISE = re.compile(r"\(.*\)|\[.*\]|[^a-z0-9]")
_OWNER_PREFIX = re.compile(r"(?:detection|detected|det|prediction|predicted|pred|object|obj)(?=.)")
_BOX_PREFIX = re.compile(r"(?:boundingbox|bbox|box|bb)(?=.)")

_BOX_LAYOUTS = (
    ("x1", "y1", "x2", "y2"),
    ("x1", "y1", "width", "height"),
    ("cx", "cy", "width", "height"),
    ("x", "y", "width", "height"),
    ("box",),
)
_MOT_ROLES = ("frame", "id", "x1", "y1", "width", "height", "score")

Roles = dict[str, int]  # role -> column


def find_roles(header: Sequence[object]) -> Roles:
    words = [_NOISE.sub("", str(heading).lower()) for heading in header]
    of_box = {
        _BOX_PREFIX.sub("", word, 1): at for at, word in enumerate(words) if _BOX_PREFIX.match(word)
    }
    places = {word: at for at, word in reversed(list(enumerate(words)))} | of_box
    # As in det_score. A detection_id is no track's, so only these roles may have such a prefix.
    owned = {
        _OWNER_PREFIX.sub("", word, 1): at
        for word, at in places.items()
        if _OWNER_PREFIX.match(word)
    }
    roles: Roles = {}
    for role, headings in _HEADINGS.items():
        searched = (places, owned) if role in ("score", "class", "class name") else (places,)
        free = (among.get(word) for among in searched for word in headings.split())
        if found := [at for at in free if at is not None and at not in roles.values()]:
            roles[role] = found[0]
    if "x0" in places and "x1" in places and "x2" not in roles and {"y0", "y1"} <= places.keys():
        roles |= {"x1": places["x0"], "y1": places["y0"], "x2": places["x1"], "y2": places["y1"]}
    return roles


def box_roles(roles: Roles) -> tuple[str, ...]:
    """Those that make up the box, or none."""
    return next((layout for layout in _BOX_LAYOUTS if roles.keys() >= set(layout)), ())


def are_enough(roles: Roles) -> bool:
    return "frame" in roles and bool(box_roles(roles))


def stand_as_in_mot(roles: Roles) -> bool:
    box = box_roles(roles)
    return [roles[role] for role in ("frame", *box)] == [0, 2, 3, 4, 5] and "width" in box


def check_fits_mot(header: Sequence[object], where: str) -> None:
    """A header that names too little may stand over MOT rows, unless it says otherwise."""
    roles = find_roles(header)
    expected = {role: at for at, role in enumerate(_MOT_ROLES)}
    foreign = roles.keys() & {"x2", "y2", "cx", "cy", "box"}
    if foreign or any(roles[role] != expected[role] for role in roles.keys() & expected.keys()):
        require_enough(header, where)


def require_enough(header: Sequence[object], where: str) -> None:
    if not are_enough(roles := find_roles(header)):
        raise InputError(
            f"{where}: no heading names the {'box' if 'frame' in roles else 'frame'} among "
            f"{', '.join(map(repr, header))[:200]}; a table needs frame, with x1, y1, x2, y2 or "
            "with left, top, width, height"
        )
