"""Which parts of a picture the detector sees.

A detector shrinks a picture to its input, and small objects vanish. In tiles they stay large, at
the cost of a run for each tile. So `Tiler` surveys the picture at its own resolution, at first all
of it and later a spot now and then, and keeps tiles only while they find more tiny objects than
the whole picture finds objects.

A scale is the number of the detector's pixels to one of the picture's.
"""

import collections
import logging
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from cuetrack_jax.detectors import Detector, FrameDetections
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.pictures import Picture
from cuetrack_jax.pipeline.windows import (
    Changes,
    grid,
    hulls,
    in_picture,
    join,
    lengths,
    overlaps_any,
    share_inside,
)

logger = logging.getLogger(__name__)

Tiles = Literal["auto", "off"] | int | None
_MOST_TILES = 32  # a side

# In the detector's pixels. An object's length is the longer side of its box.
_TINY = 20  # Shorter objects are mostly missed.
_AMPLE = 32  # Tiles make four objects in five this long.
_OVERLAP = 64
_ASSUMED_INPUT = (416, 416)  # of a user's own detector
_LARGEST_SCALE = 1.5
_CLOSE_ENOUGH = 0.75  # From this scale up, a survey would see nothing new.
_SLACK = 0.85  # A scale may fall short by this factor, to save a row or column of tiles.

# The score from which an object counts as found, near or far. One that the whole picture shows only
# faintly comes and goes, which breaks its track.
_SURE = 0.4
_SAME_OBJECT, _PART = 0.3, 0.5  # an IoU, and the share of a box that lies inside another
_GAIN_TO_START, _GAIN_TO_STAY = 1.5, 0.75  # objects missed without tiles, for each one found
_CROWD = 3  # So many missed objects count even if none moves. Fewer may be false boxes.
_OWN_DETECTOR_SIDE, _FAINT = 2048, 0.25  # pixels of the picture, and a score; see `Tiler`

# In detected frames.
_SPOT_EVERY = 6  # in an empty picture, and as many more for each object found
_SPOT_AT_LEAST_EVERY = 60
_MEMORY = 10  # over which the number of objects found is averaged
_PATIENCE = 30  # for which tiles stay without finding more
_RESCALE_EVERY = 50
_SIZE_MEMORY = 300  # over which objects' lengths count. In one frame, all may happen to be near.
_LONGEST_SKIP = 30  # of an empty tile in which nothing changes
_LONGEST_WAIT = 5  # of an empty tile that keeps changing
_REST_PER_TILE = 10  # without a survey, after tiles were tried in vain


def check_tiles(tiles: object) -> None:
    is_count = type(tiles) is int and 1 <= tiles <= _MOST_TILES
    if not is_count and tiles not in (None, "auto", "off"):
        raise InputError(
            f"`tiles` is {tiles!r}; give auto, off or a number from 1 to {_MOST_TILES}"
        )


class Tiler:
    """One source's choice of tiles. Its pictures may come in any order, and with gaps.

    None is "auto", but for a user's own detector, which may count its calls or hold a mask of the
    picture's size. That gets only whole pictures, unless they are over 2,048 pixels long and it
    has never found anything in them. A detector that `has_one_scale` gets tiles from "auto" only
    until it first finds something in a whole picture.
    """

    def __init__(self, tiles: Tiles, name: str) -> None:
        self.tiled = 0  # frames that were detected in tiles
        self._tiles, self._name = tiles, name
        self._search: _Search | None = None

    def windows(self, detector: Detector, picture: Picture) -> np.ndarray:
        """[N, 4] x1, y1, x2, y2: the whole picture, and then any tiles."""
        tiles = np.empty((0, 4), int)
        if isinstance(self._tiles, int) and self._tiles > 1:
            tiles = grid(picture.size, [self._tiles] * 2, _overlap_share(detector))
        elif self._search and self._search.size == picture.size:
            tiles = self._search.due_tiles(picture)
        return np.vstack([[0, 0, *picture.size], tiles])

    def finish(
        self,
        detector: Detector,
        picture: Picture,
        windows: np.ndarray,
        parts: list[FrameDetections],
    ) -> FrameDetections:
        """The picture's objects, from those of its `windows`. It may look closer first."""
        is_narrow = self._tiles in (None, "auto") and getattr(detector, "has_one_scale", False)
        if is_narrow and (parts[0].scores >= _SURE).any():
            self._tiles, self._search = "off", None
        is_wary = self._tiles is None and getattr(detector, "input_size", None) is None
        is_tiled = self._search is not None and self._search.is_tiled
        if is_wary and not is_tiled:
            finds_objects = bool((parts[0].scores >= _FAINT).any())
            if finds_objects or max(picture.size) <= _OWN_DETECTOR_SIDE:
                self._tiles, self._search = "off", None
        if is_tiled and len(parts) == 1:  # Tiles began with an earlier picture of this batch.
            windows = self.windows(detector, picture)
            parts = parts + _detect_in(detector, [(picture, windows[1:])])[0]
        found = _joined(detector, picture, windows, parts)
        if self._tiles not in (None, "auto"):
            self.tiled += len(parts) > 1
            return found
        if self._search is None or self._search.size != picture.size:
            self._search = _Search(detector, picture.size)
        try:
            found = self._search.review(picture, parts[0], found)
        except Exception as error:  # A user's function may raise anything.
            if not is_wary:
                raise
            message = "%s: the detector takes only whole pictures (%r); small objects may be missed"
            logger.warning(message, self._name, error)
            self._tiles, self._search = "off", None
        self.tiled += self._search is not None and self._search.is_tiled
        return found


def detect(detector: Detector, requests: Sequence[tuple[Tiler, Picture]]) -> list[FrameDetections]:
    """One result for each picture. The pictures and their tiles make one batch."""
    views = [(picture, tiler.windows(detector, picture)) for tiler, picture in requests]
    results = zip(requests, views, _detect_in(detector, views), strict=True)
    return [tiler.finish(detector, *view, parts) for (tiler, _), view, parts in results]


def _detect_in(
    detector: Detector, views: Sequence[tuple[Picture, np.ndarray]]
) -> list[list[FrameDetections]]:
    """For each picture and each of its windows, the objects in the picture's pixels."""
    images = [_cut_out(picture.image, window) for picture, windows in views for window in windows]
    results = iter(detector(images) if images else ())
    return [
        [in_picture(next(results), window, picture.size) for window in windows]
        for picture, windows in views
    ]


def _cut_out(image: np.ndarray, window: np.ndarray) -> np.ndarray:
    """The whole picture stays the same array, by which `SideBySide` knows it."""
    left, top, right, bottom = window
    part = image[top:bottom, left:right]
    return np.ascontiguousarray(image if part.shape == image.shape else part)


def _joined(
    detector: Detector, picture: Picture, windows: np.ndarray, parts: list[FrameDetections]
) -> FrameDetections:
    """The whole picture gives only its larger boxes, since the tiles place the others better."""
    whole, *tiled = parts
    if not tiled:
        return whole
    small = lengths(whole) * _whole_scale(detector, picture.size) < _AMPLE
    small &= overlaps_any(hulls(whole), windows[1:], 0)
    return join([whole.select(~small), *tiled], windows, picture.size)


def _input_of(detector: Detector) -> np.ndarray:
    """Width and height."""
    return np.array(getattr(detector, "input_size", None) or _ASSUMED_INPUT)[::-1]


def _whole_scale(detector: Detector, size: tuple[int, int]) -> float:
    return float((_input_of(detector) / size).min())


def _overlap_share(detector: Detector) -> float:
    return min(_OVERLAP / _input_of(detector).max(), 0.25)


class _Search:
    """The search for small objects in the pictures of one size."""

    def __init__(self, detector: Detector, size: tuple[int, int]) -> None:
        self._detector, self.size = detector, size
        self._whole_scale = self._scale = _whole_scale(detector, size)
        self._tiles: Changes | None = None
        self._looks_in_vain = np.empty(0, int)  # at each tile, since it last held a small object
        self._small = self._large = np.empty((0, 4))  # the boxes of the last picture
        self._spots = Changes(self._grid(1, overlap=0))
        self._missed = [np.empty(0)] * len(self._spots.windows)  # lengths, as each spot last was
        self._lengths = collections.deque[np.ndarray](maxlen=_SIZE_MEMORY)  # found with tiles
        self._usual_count = 0.0  # of the objects found
        self._frame = self._next_spot = self._useful_at = self._scaled_at = 0

    @property
    def is_tiled(self) -> bool:
        return self._tiles is not None

    def due_tiles(self, picture: Picture) -> np.ndarray:
        """The tiles that hold a small object, have changed, or have gone unseen for longest.

        One that keeps changing and stays empty, as under a tree, waits longer and longer.
        """
        if (tiles := self._tiles) is None:
            return np.empty((0, 4), int)
        due = overlaps_any(tiles.windows, self._small, 0)
        self._looks_in_vain[due] = 0
        due[np.argsort(-tiles.ages)[: math.ceil(len(due) / _LONGEST_SKIP)]] = True
        rested = ~due & (tiles.ages >= np.minimum(self._looks_in_vain // 2, _LONGEST_WAIT))
        due[rested] = tiles.changed_cells(picture, np.flatnonzero(rested), self._large) > 0
        tiles.note(picture, np.flatnonzero(due))
        self._looks_in_vain += due
        return tiles.windows[due]

    def review(
        self, picture: Picture, whole: FrameDetections, found: FrameDetections
    ) -> FrameDetections:
        """Learns from what was `found`, of which `whole` came without tiles. Returns that, or more
        where a closer look has paid."""
        self._frame += 1
        count = int((found.scores >= _SURE).sum())
        self._usual_count += (count - self._usual_count) / min(self._frame, _MEMORY)
        if self.is_tiled:
            self._review_tiles(whole, found)
        if self._scale < _CLOSE_ENOUGH and self._frame >= self._next_spot:
            self._next_spot = self._frame + min(_SPOT_EVERY * (1 + count), _SPOT_AT_LEAST_EVERY)
            if self._survey(picture, found):
                found = self._try_tiles(picture, whole, found)
        is_small = lengths(found) * self._whole_scale < _AMPLE
        self._small, self._large = hulls(found)[is_small], hulls(found)[~is_small]
        return found

    def _review_tiles(self, whole: FrameDetections, found: FrameDetections) -> None:
        missed = _missed(found, whole, self._whole_scale, _AMPLE)
        self._note_lengths(found)
        if len(missed) > _GAIN_TO_STAY * (whole.scores >= _SURE).sum():
            self._useful_at = self._frame
        if self._frame - self._useful_at >= _PATIENCE:
            self._use(self._whole_scale, None)
            self._lengths.clear()
        elif self._frame - self._scaled_at >= _RESCALE_EVERY and len(missed):
            self._rescale()

    def _note_lengths(self, found: FrameDetections) -> None:
        self._lengths.append(lengths(found)[found.scores >= _SURE])

    def _rescale(self) -> None:
        """Takes more tiles as soon as the objects need them, and fewer only for far larger ones."""
        scale, self._scaled_at = _suiting(np.concatenate(self._lengths)), self._frame
        tiles = self._grid(scale, _overlap_share(self._detector))
        is_finer = self._tiles is not None and len(tiles) > len(self._tiles.windows)
        if is_finer or self._whole_scale < scale < _SLACK**2 * self._scale:
            self._use(scale, Changes(tiles))

    def _survey(self, picture: Picture, found: FrameDetections) -> bool:
        """Looks at every spot the first time, and then at one. Tells whether tiles seem to pay."""
        spots, is_first = self._spots, self._frame == 1
        chosen = np.arange(len(spots.windows))
        if not is_first:
            # Change that no box explains is where a small object has come. The age gives every spot
            # its turn, even beside waving trees.
            changes = spots.changed_cells(picture, chosen, apart_from=hulls(found))
            chosen = np.argmax((np.log1p(changes) + 0.01) * (spots.ages + 1), keepdims=True)
        (parts,) = _detect_in(self._detector, [(picture, spots.windows[chosen])])
        moves = False
        for spot, part in zip(chosen.tolist(), parts, strict=True):
            missed = _missed(part, found, self._scale, _TINY)
            if not is_first and len(missed) > len(self._missed[spot]):
                self._next_spot = self._frame + 1  # There may be more in the other spots.
            moves = moves or spots.has_changed_in(picture, spot, missed)
            self._missed[spot] = (missed[:, 2:] - missed[:, :2]).max(axis=1)
        spots.note(picture, chosen)
        count = sum(map(len, self._missed))
        return count > _GAIN_TO_START * self._usual_count and (moves or count >= _CROWD)

    def _try_tiles(
        self, picture: Picture, whole: FrameDetections, found: FrameDetections
    ) -> FrameDetections:
        scale = _suiting(np.concatenate(self._missed))
        tiles = self._grid(scale, _overlap_share(self._detector))
        (parts,) = _detect_in(self._detector, [(picture, tiles)])
        windows = np.vstack([[0, 0, *self.size], tiles])
        closer = _joined(self._detector, picture, windows, [whole, *parts])
        self._missed = [np.empty(0)] * len(self._missed)
        if len(_missed(closer, found, self._scale, _TINY)) <= _GAIN_TO_START * self._usual_count:
            self._next_spot = self._frame + _REST_PER_TILE * len(tiles)
            return found
        seen = Changes(tiles)
        seen.note(picture, np.arange(len(tiles)))
        self._use(scale, seen)
        self._note_lengths(closer)
        self._rescale()  # The survey's spots cut objects, which made them seem smaller.
        self._usual_count = float((closer.scores >= _SURE).sum())
        self._useful_at, self._next_spot = self._frame, self._frame + _SPOT_EVERY
        return closer

    def _use(self, scale: float, tiles: Changes | None) -> None:
        self._scale, self._tiles, self._scaled_at = scale, tiles, self._frame
        self._looks_in_vain = np.zeros(len(tiles.windows) if tiles else 0, int)

    def _grid(self, scale: float, overlap: float) -> np.ndarray:
        sides = _input_of(self._detector) / (_SLACK * scale)
        counts = [max(math.ceil((one - overlap) / (1 - overlap)), 1) for one in self.size / sides]
        return grid(self.size, counts, overlap)


def _missed(
    closer: FrameDetections, found: FrameDetections, scale: float, length: float
) -> np.ndarray:
    """[N, 4] the objects that only a closer look has, and that at `scale` are below `length`.

    A box that lies mostly inside a found one of its class is taken for a part of that object: from
    close up, a weak detector sees people in a sleeve or a leg.
    """
    closer = closer.select((closer.scores >= _SURE) & (lengths(closer) * scale < length))
    found = found.select(found.scores >= _SURE)
    boxes, known = hulls(closer), hulls(found)
    is_part = (share_inside(boxes, known) > _PART) & (closer.classes[:, None] == found.classes)
    return boxes[~overlaps_any(boxes, known, _SAME_OBJECT) & ~is_part.any(axis=1)]


def _suiting(object_lengths: np.ndarray) -> float:
    """The scale for objects of these lengths in the picture."""
    return min(_AMPLE / max(float(np.quantile(object_lengths, 0.2)), 1), _LARGEST_SCALE)
