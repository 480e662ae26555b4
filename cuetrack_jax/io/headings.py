"""What tables commonly call their columns."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.shapes import SHAPE_FIELDS

# Our own files have these columns, then a shape's numbers and `version`, and then perhaps more.
LEADING_FIELDS = ("frame", "time", "id", "class", "score")
OWN_FIELDS = (*LEADING_FIELDS, "version", "class_id", "flag", "visibility", "embedding")
# Version 1 has upright or oriented boxes. Version 2 adds the other shapes and further columns.
VERSIONS = (1, 2)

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
    "cz": "cz zc zcenter zcentre centerz centrez",
    "x": "x posx positionx xpos xposition",
    "y": "y posy positiony ypos yposition",
    "z": "z posz positionz zpos zposition",
    "length": "length l",
    "width": "width w",
    "height": "height h",
    "angle": "angle theta rotation yaw heading angledeg angledegrees anglerad angleradians "
    "yawdeg yawrad headingdeg headingrad",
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

Roles = dict[str, int]  # role -> column


class Layout(NamedTuple):
    """The roles that make up a row of some shape."""

    shape: str
    roles: tuple[str, ...]
    is_evident: bool = True  # if not, the headings could mean another shape, so it must be named


# Of two that a table has, the earlier counts.
_LAYOUTS = (
    Layout("boxes", ("x1", "y1", "x2", "y2")),
    Layout("boxes", ("x1", "y1", "width", "height")),
    Layout("boxes_3d", ("cx", "cy", "cz", "length", "width", "height", "angle")),
    Layout("boxes_3d", ("x", "y", "z", "length", "width", "height", "angle")),
    Layout("oriented_boxes", ("cx", "cy", "width", "height", "angle")),
    Layout("boxes", ("cx", "cy", "width", "height")),
    Layout("boxes", ("x", "y", "width", "height")),
    Layout("boxes", ("box",)),
    Layout("oriented_boxes", ("x", "y", "width", "height", "angle"), is_evident=False),
    Layout("oriented_boxes", ("cx", "cy", "length", "width", "angle")),
    Layout("oriented_boxes", ("x", "y", "length", "width", "angle")),
    Layout("points_3d", ("x", "y", "z")),
    Layout("points_3d", ("cx", "cy", "cz")),
    Layout("points", ("x", "y")),
    Layout("points", ("cx", "cy")),
)
_MOT_ROLES = ("frame", "id", "x1", "y1", "width", "height", "score")
_PARTS_OF_A_BOX = {"x1", "y1", "x2", "y2", "width", "height"}


def own_shape(header: Sequence[object]) -> str | None:
    """The shape in a file with our own headings, or None for any other file."""
    names = set(header)
    if not names >= {*LEADING_FIELDS, "version"}:
        return None
    has = {shape for shape, fields in SHAPE_FIELDS.items() if names >= set(fields)}
    if "boxes" in has:  # an oriented box is written after the upright one around it
        return "oriented_boxes" if "oriented_boxes" in has else "boxes"
    return next((shape for shape in ("boxes_3d", "points_3d", "points") if shape in has), None)


def may_be_extra(name: str) -> bool:
    """Whether another program's attribute could be written beside our own columns."""
    is_plain = bool(name) and name == name.strip() and name.isprintable()
    taken = {*OWN_FIELDS, *SHAPE_FIELDS["boxes"], "cx", "cy", "track_id"}
    return is_plain and name not in taken


def find_roles(header: Sequence[object]) -> Roles:
    """Our own headings count only as they are written, so an extra column can have any other."""
    if (shape := own_shape(header)) is None:
        return _guess_roles(header)
    upright = SHAPE_FIELDS["boxes"] * (shape == "oriented_boxes")
    renamed = {"class": "class name", "class_id": "class", "yaw": "angle"}
    fields = [name for name in (*OWN_FIELDS, *upright, *SHAPE_FIELDS[shape]) if name in header]
    return {renamed.get(name, name): list(header).index(name) for name in fields}


def video_column(header: Sequence[object]) -> int | None:
    return _guess_roles(header).get("video")


def _guess_roles(header: Sequence[object]) -> Roles:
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


def find_layout(header: Sequence[object], shape: str | None = None) -> Layout | None:
    """How the columns make up a row: as `shape` if they can, and otherwise as they suggest."""
    roles = find_roles(header)
    fitting = [layout for layout in _LAYOUTS if roles.keys() >= set(layout.roles)]
    for wanted in (shape, own_shape(header)):
        if found := [layout for layout in fitting if layout.shape == wanted]:
            return found[0]
    layout = next((layout for layout in fitting if layout.is_evident), None)
    if layout and layout.shape.startswith("points") and _may_be_boxes(layout, roles, len(header)):
        return None
    return layout


def _may_be_boxes(points: Layout, roles: Roles, width: int) -> bool:
    """Whether x and y may belong to a box whose size is under a heading that we do not know."""
    if roles.keys() & _PARTS_OF_A_BOX:
        return True
    known, x = set(roles.values()), roles[points.roles[0]]
    # MOT rows have the box in columns 3 to 6, and may have a place in the world after the score.
    return width >= 6 and x in (2, 7) and not known & {4, 5}


def are_enough(header: Sequence[object], shape: str | None = None) -> bool:
    return "frame" in find_roles(header) and find_layout(header, shape) is not None


def stand_as_in_mot(roles: Roles, layout: Layout) -> bool:
    places = [roles[role] for role in ("frame", *layout.roles)]
    return places == [0, 2, 3, 4, 5] and "width" in layout.roles


def check_fits_mot(header: Sequence[object], where: str) -> None:
    """A header that names too little may stand over MOT rows, unless it says otherwise."""
    roles = find_roles(header)
    expected = {role: at for at, role in enumerate(_MOT_ROLES)}
    foreign = roles.keys() & {"x2", "y2", "cx", "cy", "box"} or roles.get("x", 7) != 7
    if foreign or any(roles[role] != expected[role] for role in roles.keys() & expected.keys()):
        require_enough(header, where)


def require_enough(header: Sequence[object], where: str, shape: str | None = None) -> None:
    if are_enough(header, shape):
        return
    missing = "box" if "frame" in find_roles(header) else "frame"
    if_points = "; if x and y are all, say `shape` points" * are_enough(header, "points")
    raise InputError(
        f"{where}: no heading names the {missing} among {', '.join(map(repr, header))[:200]}; "
        f"a table needs frame, with x1, y1, x2, y2 or with left, top, width, height{if_points}"
    )
