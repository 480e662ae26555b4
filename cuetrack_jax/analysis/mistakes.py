"""Every ID switch, lost stretch and false track, with what it costs and its likely cause."""

import collections
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from cuetrack_jax.analysis import causes
from cuetrack_jax.analysis.matching import UNMATCHED, Matching, match
from cuetrack_jax.evaluation.protocol import Case, ScoringRules, choose_protocol
from cuetrack_jax.refinement.pairing import paired_iou
from cuetrack_jax.table import Table

_SAME_SWITCH_SECONDS, _SAME_BOX_OVERLAP = 0.5, 0.3


class Glimpse(NamedTuple):
    frame: int
    box: list[float]


class Mistake(NamedTuple):
    kind: Literal["switch", "lost", "false"]
    first: int  # frames
    last: int
    # In boxes. For a switch, the shorter of the object's stretches under the two IDs.
    harm: int
    cause: str
    object: int | None  # the true ID
    track: int | None  # the new one, or the false one
    old_track: int | None  # the one that had the object until then
    before: Glimpse
    after: Glimpse


def find_mistakes(
    truth: Table, tracks: Table, protocol: ScoringRules | None = None
) -> list[Mistake]:
    """The most harmful come first.

    There are as many switches as TrackEval's IDSW. The harm of the lost stretches adds up to its
    FN, and that of the false ones to its FP.
    """
    case = Case(truth, tracks)
    return list_mistakes(match(case, protocol or choose_protocol({"the ground truth": case})))


def list_mistakes(matching: Matching) -> list[Mistake]:
    mistakes = [*_switches(matching), *_lost(matching), *_false(matching)]
    return sorted(mistakes, key=lambda one: (-one.harm, one.first))


def are_shared(
    mistakes: Sequence[Mistake], others: Sequence[Mistake], other: Matching, fps: float
) -> list[bool]:
    """Whether another result, with `others` as its mistakes, makes each of these too.

    It does if it switches the same object within half a second, loses it in some of the same
    frames, or has a false box where the false stretch has its middle one.
    """
    by_object = collections.defaultdict(list)
    for one in others:
        by_object[one.kind, one.object].append(one)
    false = other.results[other.found == UNMATCHED].in_frame_order()

    def is_shared(mistake: Mistake) -> bool:
        if mistake.kind == "false":
            frame, box = mistake.after
            boxes = false.boxes[slice(*false.frames.searchsorted([frame, frame + 1]))]
            overlaps = paired_iou(boxes, np.broadcast_to(box, boxes.shape))
            return bool((overlaps > _SAME_BOX_OVERLAP).any())
        slack = _SAME_SWITCH_SECONDS * fps * (mistake.kind == "switch")
        return any(
            one.first - slack <= mistake.last and mistake.first <= one.last + slack
            for one in by_object[mistake.kind, mistake.object]
        )

    return list(map(is_shared, mistakes))


def _switches(matching: Matching) -> Iterator[Mistake]:
    truth, matched = matching.truth, np.flatnonzero(matching.found_by >= 0)
    holders = np.full(len(truth), -1)
    holders[matched] = matching.results.ids[matching.found_by[matched]]
    earlier = matching.earlier[matched]
    switched = (earlier >= 0) & (holders[earlier] != holders[matched])
    stretches = np.zeros(len(truth), int)  # each is one object under one ID
    stretches[matched] = (switched | (earlier < 0)).cumsum()
    lengths = np.bincount(stretches[matched])
    rows = matched[switched]
    for row, cause in zip(rows.tolist(), causes.of_switches(matching, rows).tolist(), strict=True):
        old, frame = matching.earlier[row], int(truth.frames[row])
        harm = int(min(lengths[stretches[old]], lengths[stretches[row]]))
        who = int(truth.ids[row]), int(holders[row]), int(holders[old])
        glimpses = glimpse(truth, old), glimpse(truth, row)
        yield Mistake("switch", frame, frame, harm, cause, *who, *glimpses)


def _lost(matching: Matching) -> Iterator[Mistake]:
    truth, rows = matching.truth, np.flatnonzero(matching.found_by == UNMATCHED)
    for start, one in _stretches("lost", truth, rows, causes.of_lost_rows(matching, rows)):
        held = matching.found_by[start - 1] if _continues(truth, start) else -1
        old_track = int(matching.results.ids[held]) if held >= 0 else None
        yield one._replace(object=int(truth.ids[start]), old_track=old_track)


def _false(matching: Matching) -> Iterator[Mistake]:
    results, rows = matching.results, np.flatnonzero(matching.found == UNMATCHED)
    for start, one in _stretches("false", results, rows, causes.of_false_rows(matching, rows)):
        yield one._replace(track=int(results.ids[start]))


def _stretches(
    kind: Literal["lost", "false"], table: Table, rows: np.ndarray, row_causes: np.ndarray
) -> Iterator[tuple[int, Mistake]]:
    """Each run of one ID's rows, with its first row. Its cause is that of most of its rows."""
    breaks = np.flatnonzero((np.diff(rows) != 1) | (np.diff(table.ids[rows]) != 0)) + 1
    for run, own in zip(np.split(rows, breaks), np.split(row_causes, breaks), strict=True):
        if not len(run):
            continue
        start, (first, last) = int(run[0]), table.frames[run[[0, -1]]].tolist()
        ((cause, _),) = collections.Counter(own.tolist()).most_common(1)
        before = glimpse(table, start - _continues(table, start))
        before = before._replace(frame=min(before.frame, first - 1))
        after = glimpse(table, run[len(run) // 2])
        yield start, Mistake(kind, first, last, len(run), cause, None, None, None, before, after)


def _continues(table: Table, row: int) -> bool:
    return bool(row > 0 and table.ids[row - 1] == table.ids[row])


def glimpse(table: Table, row: int) -> Glimpse:
    return Glimpse(int(table.frames[row]), [round(side, 1) for side in table.boxes[row].tolist()])
