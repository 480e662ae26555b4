"""Small inputs on which trackers commonly fail, each in several variants, with what is right.

`faults(story, track)` checks any tracker. Every story opens with at least one empty frame.
"""

import dataclasses
import functools
import itertools
from collections import Counter
from typing import NamedTuple

import numpy as np

import cuetrack_jax as ct
from cuetrack_jax.runtime.recordings import track_recordings

FRAME_SIZE = (1920, 1080)
CENTRE = np.array(FRAME_SIZE) / 2
CLUTTER = -1  # the identity of a box that is no object
PERSON, BICYCLE, CAR, BUS, TRUCK, DOG, HORSE = 0, 1, 2, 5, 7, 16, 17
RIGHT, LEFT, DOWN, UP = np.array([[1.0, 0], [-1, 0], [0, 1], [0, -1]])
AXES = {"right": RIGHT, "left": LEFT, "down": DOWN, "up": UP}
DIRECTIONS = AXES | {"down-right": (RIGHT + DOWN) / 2**0.5, "up-left": 0.8 * LEFT + 0.6 * UP}
JITTER = 0.015  # of a box's size, on each edge


class Frame(NamedTuple):
    boxes: np.ndarray  # [N, 4] corners
    scores: np.ndarray
    classes: np.ndarray
    identities: np.ndarray


@dataclasses.dataclass(frozen=True)
class Story:
    """Right is one ID for each true identity, shared with no other, on most of its boxes."""

    kind: str
    variant: str
    frames: list[Frame]
    fps: float = 30
    frame_size: tuple[int, int] | None = None
    clutter_ids: int = 0  # how many IDs clutter may get
    final_class: int | None = None
    most_delay: int | None = None  # frames from an object's first box to its ID

    @property
    def name(self):
        return f"{self.kind}: {self.variant}"

    @functools.cached_property
    def recording(self):
        seen = np.arange(1, len(self.frames) + 1)
        frames = np.repeat(seen, [len(frame.scores) for frame in self.frames])
        boxes, scores, classes, _ = map(np.concatenate, zip(*self.frames, strict=True))
        table = ct.Table(boxes, frames=frames, scores=scores, classes=classes)
        return ct.Recording(table, self.fps, seen=seen, frame_size=self.frame_size)


def faults(story, track):
    """What is wrong, in words. `track(story)` gives each frame's (IDs, classes), row for row.

    A row without a track has a negative ID.
    """
    ids, classes = (np.concatenate(column) for column in zip(*track(story), strict=True))
    truth = np.concatenate([frame.identities for frame in story.frames])
    times = np.repeat(np.arange(len(story.frames)), [len(frame.scores) for frame in story.frames])
    given = {who: set(ids[(truth == who) & (ids >= 0)].tolist()) for who in set(truth.tolist())}
    found = []
    if len(clutter := given.pop(CLUTTER, set())) > story.clutter_ids:
        found.append(f"clutter got {len(clutter)} IDs")
    for who, own in given.items():
        seen, named = np.unique(times[truth == who]), times[(truth == who) & (ids >= 0)]
        if len(own) != 1:
            found.append(f"object {who} got {len(own)} IDs")
        elif len(named) < 0.7 * len(seen):
            found.append(f"object {who} often went without its ID")
        elif story.most_delay is not None and named[0] - seen[0] > story.most_delay:
            found.append(f"object {who} waited {named[0] - seen[0]} frames for its ID")
    owners = Counter(itertools.chain(clutter, *given.values()))
    found += [f"ID {shared} went to {n} objects" for shared, n in owners.items() if n > 1]
    if story.final_class is not None and classes[-1] != story.final_class:
        found.append(f"the class is {classes[-1]}, not {story.final_class}")
    return found


def broken_stories(tracker):
    """The names of those that this tracker gets wrong."""
    stories, broken = all_stories(), set()
    results = track_recordings(tracker, [story.recording for story in stories])
    for story, tracks in zip(stories, results, strict=True):
        columns = np.full((2, len(story.recording.detections)), -1)
        columns[:, tracks.detection_rows] = tracks.ids, tracks.classes
        if faults(story, lambda _, columns=columns: [columns]):
            broken.add(story.name)
    return broken


@functools.cache
def all_stories():
    """Each plot exactly and at once, then with jitter and after a second of nothing."""
    plots = itertools.chain(
        _scores(), _gaps(), _slow_cameras(), _sudden_moves(), _rows(), _occlusions(), _classes()
    )
    plots = itertools.chain(plots, _exits(), _dim(), _doubles(), _false_boxes(), _repeats())
    stories = []
    for seed, (kind, variant, frames, options) in enumerate(plots):
        for manner, jitter, wait in (("exact", 0, 1), ("jittered", JITTER, 30)):
            rng = np.random.default_rng(seed)
            built = [_frame(rows, jitter, rng) for rows in [[]] * wait + frames]
            stories.append(Story(kind, f"{variant}, {manner}", built, **options))
    stories += [repeated(story, 6) for story in stories if story.kind == "cars at 5 a second"]
    return stories + [_clutter(seed) for seed in range(6)] + [rain(seed) for seed in range(6)]


def repeated(story, times):
    """Stored at a higher rate, so that each picture comes several times."""
    frames = [frame for frame in story.frames for _ in range(times)]
    return dataclasses.replace(
        story, kind="repeated pictures", frames=frames, fps=story.fps * times
    )


def _frame(rows, jitter, rng):
    rows = np.array([row for row in rows if row is not None]).reshape(-1, 7)
    sizes = np.tile(rows[:, 2:4] - rows[:, :2], 2)
    boxes = rows[:, :4] + jitter * sizes * rng.standard_normal(sizes.shape)
    return Frame(boxes, rows[:, 4], rows[:, 5].astype(int), rows[:, 6].astype(int))


def _row(centre, size, score=0.9, label=0, who=0):
    half = np.array(size) / 2
    return [*(centre - half), *(centre + half), score, label, who]


def _cut(row, axis, low, high, least=12):
    """The part of a box between two lines, if it is enough to be detected."""
    row = list(row)
    row[axis], row[axis + 2] = max(row[axis], low), min(row[axis + 2], high)
    return row if row[axis + 2] - row[axis] >= least else None


def _in_view(row, clipped):
    """Cut at the frame's edge, or whole for as long as its centre is inside."""
    if not clipped:
        centre = (np.array(row[:2]) + row[2:4]) / 2
        return row if (abs(centre - CENTRE) < CENTRE).all() else None
    row = _cut(row, 0, 0, FRAME_SIZE[0])
    return row and _cut(row, 1, 0, FRAME_SIZE[1])


def _path(steps, size):
    """One object that takes these steps, around the middle of the frame."""
    places = np.cumsum(steps, axis=0)
    return [[_row(place, size)] for place in places - places.mean(axis=0) + CENTRE]


def _scored(scores, size=(60, 120), step=0 * RIGHT):
    """One object with these scores; 0 is a miss."""
    return [[_row(CENTRE + t * step, size, s)] if s else [] for t, s in enumerate(scores)]


def _scores():
    for score in (0.47, 0.65):
        yield "modest score", f"{score}", _scored([score] * 60), {}
    four = enumerate((0.47, 0.6, 0.65, 0.9))
    rows = [_row(CENTRE + 200 * who * LEFT, (60, 120), score, who=who) for who, score in four]
    yield "modest score", "four objects", [rows] * 60, {}
    stray = _row(CENTRE / 2, (60, 120), 1.0, who=1)
    yield "modest score", "after a stray 1", [[stray], *_scored([0.35] * 60)], {}
    for speed in (0, 3):
        step = speed * RIGHT
        yield "weak return", f"{speed} px", _scored([0.9] * 10 + [0] + [0.5] * 20, step=step), {}
        yield "scores in turn", f"{speed} px", _scored([0.75, 0.55] * 20, step=step), {}


def _gaps():
    for every, speed in itertools.product((2, 3), (0, 4)):
        frames = _scored(([0.9] + [0] * (every - 1)) * 20, step=speed * RIGHT)
        yield "flicker", f"every {every} frames, {speed} px", frames, {}
    for seconds in (2.5, 5):
        scores = [0.9] * 30 + [0] * int(30 * seconds) + [0.9] * 30
        yield "still and hidden", f"{seconds} s", _scored(scores, (120, 70)), {}
    for seen in (1, 2):
        yield "glimpses", f"{seen} in 3 s", _scored(([0.9] * seen + [0] * (90 - seen)) * 5), {}


def _slow_cameras():
    movers = [("car", (200, 100), 600, (5, 3, 2)), ("walker", (60, 170), 140, (3, 2, 1))]
    for (what, size, speed, rates), way in itertools.product(movers, ("right", "up", "up-left")):
        for fps in rates:
            frames = _path([DIRECTIONS[way] * speed / fps] * 8, size)
            yield f"{what} at a low rate", f"{fps} a second, {way}", frames, {"fps": fps}


def _sudden_moves():
    for way, unit in DIRECTIONS.items():
        rest = [0 * unit] * 30
        yield "ball sets off", way, _path(rest + [12 * unit] * 25, (20, 20)), {}
        yield "small and fast", way, _path([26 * unit] * 30, (10, 10)), {}
        yield "animal darts", way, _path(rest + [15 * unit] * 10 + rest, (40, 40)), {}
    for speed, way in itertools.product((12, 20), ("right", "down")):
        there = [speed * AXES[way]] * 15
        steps = (there + [-step for step in there]) * 2
        yield "ball bounces", f"off walls, {speed} px {way}", _path(steps, (30, 30)), {}
    for speed in (15, 25):
        arc = [5 * RIGHT + fall * DOWN for fall in np.linspace(-speed, speed, 31)]
        yield "ball bounces", f"off the ground, {speed} px", _path(arc[15:] + arc * 2, (30, 30)), {}


def _procession(unit, size, spacing, speed, count, clipped, ahead=0):
    """Like objects in a line that cross the frame; the first starts `ahead` px inside it."""
    half = abs(unit) @ CENTRE
    starts = [CENTRE + unit * (ahead - half - 30 - who * spacing) for who in range(count)]
    return [
        [
            _in_view(_row(at + t * speed * unit, size, who=who), clipped)
            for who, at in enumerate(starts)
        ]
        for t in range(int((2 * half - ahead + count * spacing) / speed) + 3)
    ]


def _rows():
    for way, unit in AXES.items():
        frames = _procession(unit, (80, 60), 100, 50, 12, clipped=way in ("left", "up"))
        yield "belt", way, frames, {"fps": 10}
    loaded = _procession(RIGHT, (80, 60), 100, 50, 14, clipped=False, ahead=650)
    yield "belt", "loaded from the start", loaded, {"fps": 10}
    passes = [("left", 10, 60, 0), ("right", 30, 40, 0), ("left", 10, 70, 900), ("down", 5, 60, 0)]
    for (way, fps, speed, ahead), clipped in itertools.product(passes, (False, True)):
        size, spacing = ((160, 90), 190) if way != "down" else ((90, 160), 190)
        frames = _procession(AXES[way], size, spacing, speed, 12, clipped, ahead)
        variant = f"{way}, {speed} px at {fps} a second, {'cut' if clipped else 'whole'}"
        yield "parked cars", variant, frames, {"fps": fps}


def _occlusions():
    for way, least, bus_seen in [("right", 12, 0), ("left", 30, 1), ("down", 20, 0), ("up", 12, 1)]:
        unit = AXES[way]
        axis = int(unit[1] != 0)
        order = slice(None, None, -1 if axis else 1)
        length = 11 * 8 + 120 - 2 * least  # hides the car for 11 frames
        near, far = CENTRE[axis] - length / 2, CENTRE[axis] + length / 2
        bus = _row(CENTRE, (length, 130)[order], label=BUS, who=1) if bus_seen else None
        cars = [_row(CENTRE + 8 * t * unit, (120, 70)[order], label=CAR) for t in range(-50, 45)]
        frames = [
            [_cut(car, axis, -np.inf, near, least) or _cut(car, axis, far, np.inf, least), bus]
            for car in cars
        ]
        yield "behind a bus", way, frames, {}


def _classes():
    for runs, speed in [((10, 40, 10, 40), 4), ((40, 10, 30, 20), 0), ((20, 25, 20, 25), 10)]:
        labels = np.repeat([TRUCK, CAR, TRUCK, CAR], runs)
        frames = [
            [_row(CENTRE + (t - 50) * speed * RIGHT, (160, 90), label=label)]
            for t, label in enumerate(labels)
        ]
        majority = int(np.bincount(labels).argmax())
        yield "truck or car", f"runs of {runs}", frames, {"final_class": majority}
    person = _row(CENTRE, (60, 170), label=PERSON)
    dogs = [(0, (90, 60), 55), (5, (70, 90), 0), (0, (60, 80), 45), (3, (60, 170), 0)]
    for gap, size, lower in dogs:
        dog = _row(CENTRE + lower * DOWN, size, label=DOG, who=1)
        frames = [[person]] * 30 + [[]] * gap + [[dog]] * 30
        yield "dog after person", f"{size} after {gap} frames", frames, {}
    for size, higher in [((70, 150), 70), ((130, 170), 25)]:
        frames = []
        for t in range(60):
            at = CENTRE + 5 * t * RIGHT
            horse = _row(at, (200, 160), label=HORSE) if t % 20 != 12 else None
            rider = _row(at + higher * UP, size, label=PERSON, who=1) if t % 20 != 17 else None
            frames.append([horse, rider])
        yield "rider on a horse", f"{size}", frames, {}


def _exits():
    for (way, unit), (speed, clipped) in itertools.product(AXES.items(), [(5, True), (12, False)]):
        edge = CENTRE + unit * CENTRE
        places = [edge + speed * t * unit for t in range(-40, 20)]
        leaves, enters = (
            [[row] for at in places if (row := _in_view(_row(at, (120, 70), who=who), clipped))]
            for who in (0, 1)
        )
        frames = leaves + [[]] * 45 + enters[::-1]
        yield "one leaves, one enters", f"{way}, {speed} px", frames, {"frame_size": FRAME_SIZE}


def _clutter(seed):
    rng = np.random.default_rng(seed)
    extent, sizes = [((1920, 1080), (30, 200)), ((1280, 720), (40, 120)), ((640, 480), (20, 100))][
        seed % 3
    ]

    def box():
        centre, size = rng.uniform(0, extent), rng.uniform(*sizes, 2)
        return _row(centre, size, rng.uniform(0.1, 0.4), who=CLUTTER)

    frames = [[]] + [[box() for _ in range(3)] for _ in range(900)]
    return Story("clutter", f"seed {seed}", [_frame(f, 0, rng) for f in frames], clutter_ids=2)


def rain(seed):
    """Boxes that last for one frame, with scores that a timid detector gives to real objects."""
    rng = np.random.default_rng(seed)
    most, fps = [(0.55, 30), (0.55, 10), (0.7, 30)][seed % 3]

    def box():
        centre, size = rng.uniform(0, (1280, 720)), rng.uniform(30, 120, 2)
        return _row(centre, size, rng.uniform(0.25, most), who=CLUTTER)

    frames = [[]] + [[box() for _ in range(rng.poisson(2))] for _ in range(900)]
    return Story("rain", f"seed {seed}", [_frame(f, 0, rng) for f in frames], fps, clutter_ids=5)


def _walk(score, who, frames, height=0):
    start = CENTRE + height * DOWN
    return [_row(start + 4 * t * RIGHT, (60, 170), score, who=who) for t in range(frames)]


def _dim():
    walkers = [_walk(0.9 if who == 0 else 0.38, who, 150, who % 3 * 200 - 200) for who in range(5)]
    frames = [[row] for walker in walkers for row in walker + [None] * 10]
    yield "nightfall", "walkers in turn", frames, {}
    cars = [_row(CENTRE + 300 * n * UP / 2, (160, 90), 0.92, CAR, n) for n in (1, 2, 3)]
    for speed, wait in itertools.product((0, 4), (0, 60)):
        bicycle = [_row(CENTRE + speed * t * RIGHT, (60, 90), 0.35, BICYCLE) for t in range(60)]
        frames = [cars] * wait + [[*cars, row] for row in bicycle]
        yield "a weak class", f"{speed} px after {wait} frames", frames, {"most_delay": 7}
    for others in ([], cars):
        parked = _scored([0.9] * 150 + [0.3, 0] * 150, (160, 90))
        frames = [[*others, *([*row[:5], CAR, 0] for row in rows)] for rows in parked]
        yield "parked at dusk", f"beside {len(others)} cars", frames, {"fps": 5}


def _doubles():
    def beside(*others, score=0.9, size=(60, 170), label=PERSON, start=0):
        """One object, and for each of the others (offset, size, score, label, who) a box."""
        places = [CENTRE + 3 * t * RIGHT for t in range(90)]
        return [
            [_row(at + np.array(offset), *rest) for offset, *rest in others if t >= start]
            + [_row(at, size, score, label)]
            for t, at in enumerate(places)
        ]

    for start in (0, 20):
        car = {"size": (160, 90), "label": CAR, "start": start}
        yield "double", f"truck from {start}", beside(((2, 1), (164, 94), 0.6, TRUCK), **car), {}
        yield "double", f"same from {start}", beside(((0, 0), (160, 90), 0.9, CAR), **car), {}
        yield "double", f"torso from {start}", beside(((0, -40), (56, 90), 0.5), start=start), {}
        for score in (0.5, 0.85):
            pairs = {
                "couple": ((35, 3), (58, 164), score, PERSON, 1),
                "child": ((5, 40), (42, 100), score, PERSON, 1),
            }
            for name, other in pairs.items():
                yield "no double", f"{name} at {score} from {start}", beside(other, start=start), {}


def _false_boxes():
    for size, is_covered in itertools.product([(60, 170), (70, 130)], (False, True)):
        walker = [_row(CENTRE + 3 * t * RIGHT, (60, 170)) for t in range(-120, 1)] + [None] * 300
        false = _row(CENTRE, size, 0.35, who=CLUTTER)
        frames = [
            [row, None if is_covered and 105 < t <= 120 else false] for t, row in enumerate(walker)
        ]
        variant = f"{size}, {'hidden' if is_covered else 'seen'} under the walker"
        yield "a false box stays", variant, frames, {"clutter_ids": 1}
    for share in (0.5, 0.4):
        yield "half hidden", f"{share} is seen", waiting_car(share), {}


def waiting_car(share):
    """It drives down over y = 540 and waits. In 30 of each 100 frames, only its top is seen."""
    cars = [_row(CENTRE + min(4 * t - 200, -20) * DOWN, (160, 120), label=CAR) for t in range(500)]
    hidden = [_cut(car, 1, 0, car[1] + 120 * share) for car in cars]
    return [[hidden[t] if t % 100 >= 70 else cars[t]] for t in range(500)]


def _repeats():
    for size, spacing, ahead in [((160, 90), 500, 0), ((100, 60), 400, 900), ((80, 50), 600, 0)]:
        frames = _procession(RIGHT, size, spacing, 150, 8, False, ahead)
        yield "cars at 5 a second", f"{size}", frames, {"fps": 5}
