import itertools

import numpy as np
import pytest
import shapely

from cuetrack_jax import InputError, Table
from cuetrack_jax.analysis import Counter, Ground, Line, Zone, count

# Walking down the picture, one's right is the picture's left.
GATE = Line("gate", [300, 100, 300, 400])
ROOM = Zone("room", [200, 200, 400, 200, 400, 400, 200, 400])


def walker(xs, ys=300, frames=None, track=1, **columns):
    """Boxes of 40 x 100 with their feet at these points."""
    x, y = np.broadcast_arrays(np.asarray(xs, float), ys)
    frames = np.arange(1, len(x) + 1) if frames is None else frames
    return Table(np.c_[x - 20, y - 100, x + 20, y], frames=frames, ids=track, **columns)


def happenings(tracks, place=GATE, **options):
    return [(one.frame, one.event) for one in count(tracks, [place], fps=10, **options).events]


def wanderers(seed, noise=0.0, missed=0.0):
    rng, tables = np.random.default_rng(seed), []
    for track in range(20):
        length = rng.integers(2, 150)
        way = rng.uniform(150, 450, 2) + rng.normal(0, 10, (length, 2)).cumsum(axis=0)
        x, y = (way + rng.normal(0, noise, (length, 2))).T
        frames = rng.integers(1, 100) + np.arange(length) + 120 * (np.arange(length) > 100)
        table = walker(x, y, frames, track, classes=rng.integers(2, size=length))
        tables.append(table[rng.random(length) >= missed])
    return Table.concatenate(tables)


def test_forward_is_from_the_walkers_left_to_their_right():
    assert happenings(walker([250, 280, 310, 340])) == [(3, "backward")]
    assert happenings(walker([340, 310, 280, 250])) == [(3, "forward")]
    rightward = Line("kerb", [100, 300, 500, 300])
    assert happenings(walker(300, [250, 290, 350]), rightward) == [(3, "forward")]


def test_lingering_on_a_line_counts_once_and_turning_back_not_at_all():
    swaying = [294, 306] * 30
    assert happenings(walker([250, *swaying, 350])) == [(61, "backward")]
    assert happenings(walker([250, *swaying, 250])) == []
    assert happenings(walker(swaying)) == []
    assert happenings(walker([250, 350, 250])) == [(2, "backward"), (3, "forward")]


def test_a_track_that_begins_or_ends_just_beside_a_line_counts():
    assert happenings(walker([250, 280, 302])) == [(3, "backward")]
    assert happenings(walker([298, 320, 350])) == [(2, "backward")]


def test_stopping_exactly_on_a_slanted_line_counts():
    slanted = Line("slanted", [100, 100, 400, 310])
    for x, way in itertools.product(range(110, 400, 10), (1, -1)):
        tracks = walker(x, 100 + 0.7 * (x - 100) + way * np.array([-50, 0, 50]))
        assert len(happenings(tracks, slanted)) == 1


def test_crossing_while_hidden_counts_unless_the_absence_is_long():
    (event,) = count(walker([205, 405], frames=[1, 21]), [GATE], fps=10).events
    assert (event.frame, event.how, event.time) == (11, "hidden", pytest.approx(1))
    assert happenings(walker([105, 505], frames=[1, 41]), ROOM) == [(11, "enter"), (31, "exit")]
    assert happenings(walker([205, 405], frames=[1, 200])) == []


def test_passing_beyond_an_end_does_not_count():
    assert happenings(walker([250, 350], 405)) == []
    assert happenings(walker([250, 350, 350, 250], [450, 450, 300, 300])) == [(4, "forward")]


def test_the_centre_counts_on_request():
    assert happenings(walker([250, 350], 430), point="centre") == [(2, "backward")]


def test_a_track_counts_under_its_final_class():
    tracks = walker([250, 350, 360], classes=[0, 0, 1], class_names=["van", "car"])
    counts = count(tracks, [GATE], fps=10)
    assert [counts.total("gate", "backward", name) for name in ("van", "car", None)] == [0, 1, 1]


def test_stays_and_occupancy():
    through = walker([150, *[250] * 20, 450, 460])
    vanishing = walker([250] * 5, frames=np.arange(5, 10), track=2)
    remaining = walker([150, 250, 250, 250], frames=[20, 21, 22, 23], track=3)
    counts = count(Table.concatenate([through, vanishing, remaining]), [ROOM], fps=10)
    assert [one.how for one in counts.events] == ["seen", "appeared", "vanished", "seen", "seen"]
    assert counts.stays("room") == pytest.approx([0.5, 2.0, 0.3])
    changes = [(frame, inside) for frame, _, inside in counts.occupancy("room")]
    assert changes == [(2, 1), (5, 2), (10, 1), (21, 2), (22, 1)]


def test_swaying_on_a_zones_edge_is_one_visit_and_a_narrow_zone_is_entered():
    tracks = walker([150, *[205, 195] * 10, 150])
    assert happenings(tracks, ROOM) == [(2, "enter"), (21, "exit")]
    slit = Zone("slit", [298, 200, 304, 200, 304, 400, 298, 400])
    assert happenings(walker(np.arange(250, 350, 5)), slit) == [(11, "enter"), (12, "exit")]


@pytest.mark.parametrize("seed", range(5))
def test_without_a_margin_every_step_through_the_line_counts(seed):
    tracks, expected = wanderers(seed, noise=3), []
    feet = np.c_[tracks.boxes[:, [0, 2]].mean(axis=1), tracks.boxes[:, 3]]
    for row in np.flatnonzero((np.diff(tracks.ids) == 0) & (np.diff(tracks.frames) == 1)):
        if shapely.LineString(feet[row : row + 2]).crosses(shapely.LineString(GATE.points)):
            way = "forward" if feet[row + 1, 0] < 300 else "backward"
            expected.append((tracks.frames[row + 1], way))
    assert expected
    assert sorted(happenings(tracks, margin=0)) == sorted(expected)


@pytest.mark.parametrize("seed", range(3))
def test_a_frame_at_a_time_gives_the_same_as_all_at_once(seed):
    tracks = wanderers(seed, noise=4, missed=0.3)
    ground = Ground([(0, 0), (600, 0), (900, 600), (0, 600)], [(0, 0), (9, 0), (9, 9), (0, 9)])
    counter = Counter([GATE, ROOM], 10, ground=ground)
    for frame in tracks.by_frame(np.arange(1, tracks.frames.max() + 1)):
        counter.update(frame)
    whole = count(tracks, [GATE, ROOM], fps=10, ground=ground)
    assert len(whole.events) > 10
    for live, recorded in zip(counter.finish().events, whole.events, strict=True):
        assert tuple(live) == pytest.approx(tuple(recorded), nan_ok=True)
    assert counter.totals["room", "exit"] == whole.total("room", "exit")


def seen_by_a_camera(metres):
    """A pinhole 5 m above the origin, tilted down by 0.4 rad."""
    x, y = np.asarray(metres, float).T
    depth, down = y * np.cos(0.4) + 5 * np.sin(0.4), 5 * np.cos(0.4) - y * np.sin(0.4)
    return np.c_[640 + 800 * x / depth, 360 + 800 * down / depth]


def test_positions_and_speeds_are_in_metres():
    marks = [(-3, 8), (3, 8), (4, 20), (-4, 20), (0, 12)]
    ground = Ground(seen_by_a_camera(marks), marks)
    x, y = seen_by_a_camera([(1, 9 + 0.14 * step) for step in range(60)]).T
    line = Line("kerb", seen_by_a_camera([(-3, 13.1), (3, 13.1)]))
    (event,) = count(walker(x, y), [line], fps=10, ground=ground).events
    assert (event.ground_x, event.ground_y, event.speed) == pytest.approx((1, 13.2, 1.4))
    assert np.isnan(ground.positions(np.array([[640.0, 0]]))).all()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Line.parse("1,2,3,4"), "has no name"),
        (lambda: Line.parse("a=1,2,3"), "write it as"),
        (lambda: Line.parse("a=1,2,3,x"), "write it as"),
        (lambda: Line.parse("a=1,2,3,nan"), "not finite"),
        (lambda: Line.parse("a=5,5,5,5"), "no length"),
        (lambda: Zone.parse("a=0,0,5,5,9,9"), "no area"),
        (lambda: Zone.parse("a=0,0,5,5"), "no area"),
        (lambda: Zone.parse("a=0,0,9,9,9,0,0,9"), "edges cross"),
        (lambda: Counter([GATE, GATE], 10), "own name"),
        (lambda: Counter([GATE], 10, frame_size=(640, 360)), "300,400 is outside"),
        (lambda: Counter([Line("a", [-1, 0, 5, 5])], 10), "outside"),
        (lambda: Counter([Line("a", [0.5, 0, 0.5, 1])], 10), "shares"),
        (lambda: Ground.parse(["0,0=0,0"] * 3), "four or more"),
        (lambda: Ground.parse(["0,0=0,0", "5,0=1,0", "9,0=2,0", "0,9=0,2"]), "one line"),
        (lambda: Ground.parse(["0,0=0,0", "9,0=1,0", "8,9=0,1", "0,7=1,1"]), "exchanged"),
    ],
)
def test_mistakes_are_named(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def driving_across(direction, noise=0.0):
    """A 200x100 car at 12 m/s over a 1280x720 picture of 40 pixels a metre, cut by its edges."""
    travelled = np.arange(-180, 1260, 16.0)
    x = travelled if direction == "right" else 1080 - travelled
    boxes = np.c_[x, x * 0 + 300, x + 200, x * 0 + 400].clip(0, 1280)
    if direction == "up":
        boxes = np.c_[x * 0 + 300, x, x * 0 + 400, x + 200].clip(0, 720)
        boxes = boxes[(boxes[:, 3] > boxes[:, 1])]
    boxes += np.random.default_rng(0).normal(0, noise, boxes.shape)
    return Table(boxes, frames=np.arange(len(boxes)) + 1, ids=1)


@pytest.mark.parametrize("frame_size", [(1280, 720), None])
@pytest.mark.parametrize("point", ["foot", "centre"])
@pytest.mark.parametrize("direction", ["right", "left", "up"])
def test_a_box_cut_by_the_edge_gives_the_right_speed_or_none(direction, point, frame_size):
    ground = Ground([(0, 0), (400, 0), (400, 400), (0, 400)], [(0, 0), (10, 0), (10, 10), (0, 10)])
    if direction == "up":
        lines = [Line(str(y), [0, y, 1280, y]) for y in range(120, 700, 40)]
    else:
        lines = [Line(str(x), [x, 0, x, 720]) for x in range(40, 1280, 40)]
    options = {"ground": ground, "point": point, "frame_size": frame_size}
    events = count(driving_across(direction, noise=0.5), lines, fps=30, **options).events
    speeds = np.array([event.speed for event in events])
    assert speeds[~np.isnan(speeds)] == pytest.approx(12, rel=0.03)
    assert np.isnan(speeds).mean() < 0.5


@pytest.mark.parametrize(
    ("xs", "ys", "note"),
    [
        (range(320, 600, 10), 300, "3 of the tracks begin beyond it"),
        (range(600, 320, -10), 300, "2 of the tracks end before it"),
        (range(250, 600, 10), 300, None),  # they cross
        (range(320, 600, 10), 450, None),  # they come from past its end
        (320, range(150, 400, 10), None),  # they walk along it
    ],
)
def test_a_line_that_tracks_never_reach_gets_a_note(xs, ys, note, caplog):
    one = walker(xs, ys)
    tracks = Table.concatenate(one.replace(ids=at, frames=one.frames + 9 * at) for at in range(3))
    count(tracks, [GATE], fps=10)
    assert note in caplog.text if note else not caplog.text


def test_one_missing_time_costs_no_other():
    times = np.array([0, 2, np.nan, 6])
    (event,) = count(walker([250, 280, 310, 340], times=times), [GATE]).events
    assert event.time == 4
    with pytest.raises(InputError, match="the time of frame 2 is infinite"):
        count(walker([250, 350], times=[0, np.inf]), [GATE])
