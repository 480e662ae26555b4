"""The generalist tracker in plain float64 NumPy, one track at a time: the specification.

Each track has five independent constant-velocity filters: centre x and y, log width, log height
and lower edge. Means are in the caller's units, but all variances are in sizes squared, so no
constant knows a unit. A detection's `strength` is its score over its class's usual best score.
"""

import dataclasses
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

NONE = -1
X, Y, LOG_WIDTH, LOG_HEIGHT, LOWER_EDGE = range(5)
IS_PLACE = np.array([True, True, False, False, True])


def per_filter(centre, size, lower_edge):
    return np.array([centre, centre, size, size, lower_edge])


# Motion. Standard deviations in sizes.
MEASUREMENT_NOISE = per_filter(0.045, 0.03, 0.045)
DRIFT = per_filter(0.17, 0.09, 0.0425)  # of the mean, after a second
SWERVE = per_filter(0.5, 0.03, 0.075)  # of the velocity, after a second
TURN_SWERVE = 2.8  # more swerve, in turns: a turn is the velocity's distance from the course
MOST_TURN = 3.0  # sizes a second
COURSE_RATE = 1.0  # per second: how fast the course follows the velocity
BIRTH_SPEED = per_filter(1.7, 0.2, 1.7)  # how fast a new track may be moving
LOST_NOISE = 0.5  # the share of the process variance that a lost track gets
WEAK_NOISE = 2.2  # measurement noise grows by this many times itself at strength 0
MOST_GROWTH = 1.0  # of a log size in one step
EXTENT_RATE = 1.5  # per second: how fast the remembered extent follows a shrinking box
HIDDEN_VARIANCE = 0.2  # a lost track may be off by the part of its extent that was hidden
MOST_DEVIATION = 1.0  # no track counts as vaguer than this
AGILITY_RATE = 0.6  # per hit: a track's process noise follows its recent surprise
USUAL_SURPRISE = 1.5  # the surprise at which that noise is the stream's
AGILITY_RANGE = (0.2, 20.0)  # of the factor

# Reach: how far from a track a detection that does not touch it may lie.
REACH_DEVIATIONS = 5.0
TRACKED_REACH = 3.0  # at least this many sizes, unless it is lost
MOST_REACH = 4.0  # sizes

# The gain of a pair, roughly a log likelihood ratio.
BASE_GAIN = 15.0
CROWD_WEIGHT = 1.2  # of the log of the number of tracks in sight, and 1, over 10
MOST_CROWD = 64
SURE_DEVIATION = 0.05  # a track this exact neither gains nor loses by its variances
PLACE_VAGUENESS = 0.75  # weight of the log deviations of x and y
SIZE_VAGUENESS = 1.1  # and of the sizes
FRESH_SECONDS = 0.15  # freshness is 1 while tracked, and 1/2 when lost for this long
FRESHNESS_WEIGHT = 0.3  # of its log
LOST_PENALTY = 0.5
EVIDENCE_WEIGHT = 2.0  # lost by a track without evidence, against one with the most
TENTATIVE_PENALTY = 4.8
FAMILIAR_HITS = 15  # after which a tentative track's penalties are halved
WEAK_STRENGTH = 0.45  # a tentative track below this takes no detection
WEAK_LEEWAY = 0.3  # that is this much stronger
STRENGTH_WEIGHT = 10.0  # lost by a detection of strength 0
OVERLAP_WEIGHT = 3.3  # of the IoU
TAILS = per_filter(6.0, 1.0, 0.6)  # Student-t: variances at which a residual's factor is 2
CENTRE_WEIGHT = 2.3  # of the log of the factors of x and y
DETAIL_WEIGHT = 0.8  # of the log of the factors of sizes, lower edge and strength
STRENGTH_NOISE = 0.12  # of a detection's strength about its track's average
STRENGTH_RATE = 0.25  # per hit, of that average
CLASS_PENALTY = 30.0  # for another class, less as far as a fresh track overlaps the detection
# Last resort, after a sudden move: a tracked object takes a strong detection of its own size.
RESCUE_STRENGTH = 0.8
RESCUE_RESIZE = 0.15  # distance in log width and log height
RESCUE_OVERLAP = 0.27  # or one of its class that it overlaps this much
RESCUE_GAIN = 25.0  # the gain may be this far below 0
RESCUE_SHARE = 0.01  # scales the rescued gain, so that any ordinary pair outbids it

# Evidence. A hit adds its strength less the strength that a birth needs.
MISS_EVIDENCE = 0.45
MOST_EVIDENCE = 5.4
USUAL_STEP = 0.1  # seconds. Closer frames repeat each other's errors, so an ID takes more evidence:
PACE_RANGE = (0.25, 4.0)  # the root of USUAL_STEP / dt times as much, that ratio kept in this range
MOST_DEBT = 0.53  # a hit forgives the rest, so a strong return is reported at once
PATIENCE = 0.1  # a tentative track ends below that debt, and this much more for each hit
ESTABLISHED_HITS = 100.0  # from here on, any hit above `high_score` is reported
PARKED_SPEED = 0.1  # if the track is slower than this, in sizes a second
SURE_CHANCE = 0.55  # of being seen again, for an ID at once
PRIOR_BIRTHS = 2  # the weight of the score in that chance
BIRTH_RETENTION = 0.95
CLUTTER_CHANCE = 0.3  # below this, an ID takes more evidence:
CLUTTER_CONFIRMATION = 4.0  # this share for each unit below
DOUBLE_OVERLAP, PART_SHARE, PART_SCORE = 0.7, 0.85, 0.8  # see `are_one_object`
REPEAT_SECONDS = 0.55
DOUBLE_EVIDENCE = 0.3  # times a newborn's IoU with another object's detection
SURE_STRENGTH = 0.81  # a newborn above this gets its ID at once
FIRST_SURE_STRENGTH = 0.55  # or above this in the first frame, where all objects are new
NEIGHBOURHOOD = 4.0  # sizes: a newborn starts with the velocity of tracks about this near
REST_WEIGHT = 0.1  # of standing still, where a neighbour in the same place has 1
LEAVE_SECONDS = 0.15  # memory of a track whose centre is outside the frame
STALL_STEPS = 10  # a step this many times the last, and longer than memory, ends all tracks
CLOCK_TOLERANCE = 1.001  # a sum of thirty 1/30 s may land on either side of 1

# What a stream learns. Its steady matches vote each number up or down.
LEAST_BEST_SCORE = 0.55  # so that clutter alone does not look strong
CONFIDENT_SCORE = 0.85  # a detector whose best scores are lower has birth_score scaled down
SCORE_SECONDS = 1.6  # over which the best score is averaged
BEST_OVER_MEAN = 1.23  # it is at most this many times the mean score,
MOVING_SPEED, STILL_WEIGHT = 0.3, 0.1  # in which slower tracks count less, and only with an ID
SATURATION_POWER = 5.0  # of scores, where many are at the top and many middling ones are strays
TOP_SCORE, TOP_SHARE, TOP_RAMP = 0.98, 0.25, 0.2
MIDDLING, STRAY_SHARE, STRAY_RAMP = (0.4, 0.6), 0.06, 0.04
PRIOR_HITS, COUNT_RETENTION = 10, 0.998
STRAY_HITS = 2  # a track with no more hits than this says nothing about the best score
MEDIAN_SURPRISE = 0.16  # the scales settle where half of the squared residuals exceed this
SCALE_RANGE = (-2.0, 4.0)  # of their logs
SAME_SIGN = 0.35  # process noise settles at this agreement of residuals
PROCESS_RATE = 0.3  # relative to the scales'
PROCESS_RANGE = (-1.0, 1.0)  # of its log factor
TURNING_RATE = 0.001  # per vote, once the first have been averaged
SLOW = 0.1  # a squared speed, in sizes a second, below which a track says little about turning
PRIOR_TURNS, PRIOR_SPEEDS = 0.005, 0.01  # outweigh the averages where nothing moves
MOST_TURNING = 2.0
LASTING_RATE = 0.004  # the step of a vote is LASTING_RATE + EARLY_RATE / (votes + PRIOR_VOTES)
EARLY_RATE = 1.8
PRIOR_VOTES = 10
MOST_STEP = 0.7  # of a frame's votes together

# Looks. A pair's unlikeness is its cosine distance, rescaled so that the stream's usual distance
# is 0 for the same object and 1 for different ones. Only rows that could start a track have looks.
LOOKS_WEIGHT = 25.0  # gain for each unit of unlikeness below the neutral
NEUTRAL_UNLIKENESS = 0.35
MOST_UNLIKENESS = 0.8  # more costs no more gain
RECOVERY_UNLIKENESS = 0.2  # below this, a track is found again anywhere
LOOKS_RATE = 0.15  # per embedding, of a track's average
UNSEEN_DISTANCE = 0.3  # taken as usual for different objects until two have been compared
DISTANCE_DOUBT = 0.2  # added to the spread of distances, over the root of the samples
DISTANCE_SAMPLES = 200  # the usual distances are averages over about this many matches
CONTEST_MARGIN = 4.0  # a pair is contested if a rival's gain comes this near
RIVALS = 3  # other tracks with which each match is compared, to learn those distances
REFRESH_HITS = 6  # a track asks for new looks after this many hits without


@dataclasses.dataclass(frozen=True)
class Settings:
    low_score: float = 0.1  # detections below are ignored
    birth_score: float = 0.4  # detections above may start a track, and add to its evidence
    confirmation: float = 0.6  # the evidence that earns an ID, at ten frames a second
    memory: float = 6.0  # seconds for which a lost track is kept
    centre_agility: float = (
        1.0  # factor on the deviations of a place's drift, swerve and birth speed
    )
    caution: float = 0.0  # taken from every gain: fewer wrong matches, and more new IDs
    detection_share: float = 0.7  # a reported box lies this far from the filter to the detection

    @property
    def high_score(self):
        return self.birth_score * LEAST_BEST_SCORE / CONFIDENT_SCORE


class Detection(NamedTuple):
    box: np.ndarray  # cx, cy, width, height
    score: float
    strength: float
    label: int
    confident: bool
    may_start: bool
    is_first: bool = False  # of its track
    looks: np.ndarray | None = None  # a unit vector

    @property
    def measured(self):
        x, y, width, height = self.box
        return np.array([x, y, np.log(width), np.log(height), y + height / 2])


class Expectation(NamedTuple):
    """A track's side of the gain."""

    precision: np.ndarray  # [5], in the units of the means
    reach: float
    freshness: float
    gain: float


class Report(NamedTuple):
    """One row for each detection. Without a track, the ID is NONE and the rest is as given."""

    ids: np.ndarray
    boxes: np.ndarray
    classes: np.ndarray


@dataclasses.dataclass
class Track:
    mean: np.ndarray
    velocity: np.ndarray
    course: np.ndarray  # the velocity's recent average; only places use theirs
    mean_variance: np.ndarray
    covariance: np.ndarray
    velocity_variance: np.ndarray
    residual: np.ndarray  # at the last hit; only its sign is used
    extent: np.ndarray  # width and height: follows a growing box at once, a shrinking one slowly
    strength: float
    evidence: float
    label: int  # the majority's
    last_label: int
    label_lead: int = 1
    id: int = NONE
    hits: int = 1
    lost: bool = False
    seconds_lost: float = 0.0
    log_agility: float = 0.0
    looks: np.ndarray | None = None
    looks_count: int = 0
    hits_since_looks: int = 0

    @property
    def box(self):
        return np.concatenate([self.mean[:2], np.exp(self.mean[2:4])])

    @property
    def units(self):
        """One size, in the units of each mean."""
        width, height = self.extent
        return np.array([width, height, 1, 1, height])

    @property
    def is_shown(self):
        return self.id != NONE and self.evidence > 0

    @property
    def weight(self):
        """In the mean of its class's scores."""
        return 1 if self.moves(MOVING_SPEED) else STILL_WEIGHT * (self.id != NONE)

    def moves(self, speed):
        return (self.course[:2] ** 2).sum() > speed**2 * self.extent.prod()

    def predict(self, dt, stream, agility):
        if self.lost:
            self.seconds_lost += dt
            self.velocity = np.where(IS_PLACE, self.velocity, 0)
        factor = np.exp(stream.log_process) * np.where(
            IS_PLACE, np.exp(self.log_agility) * agility**2, 1
        )
        turn = IS_PLACE * np.minimum(abs(self.velocity - self.course) / self.units, MOST_TURN)
        share = LOST_NOISE if self.lost else 1
        drift = share * factor * DRIFT**2
        swerve = share * (factor * SWERVE**2 + stream.turning * (TURN_SWERVE * turn) ** 2)
        step = dt * self.velocity
        self.mean += np.where(IS_PLACE, step, np.clip(step, -MOST_GROWTH, MOST_GROWTH))
        self.mean_variance += dt * (2 * self.covariance + dt * self.velocity_variance)
        self.mean_variance += drift * dt + swerve * dt**3 / 3
        self.covariance += dt * self.velocity_variance + swerve * dt**2 / 2
        self.velocity_variance += swerve * dt

    def follow_camera(self, warp):
        zoom = np.hypot(warp[:, 0], warp[:, 1])
        for values, shift in ((self.mean, warp[:, 2]), (self.velocity, 0), (self.course, 0)):
            below_centre = values[LOWER_EDGE] - values[Y]
            values[:2] = warp[:, :2] @ values[:2] + shift
            values[LOWER_EDGE] = values[Y] + zoom[1] * below_centre
        self.mean[2:4] += np.log(zoom)
        self.extent *= zoom

    def expect(self, scales):
        variance = scales * (self.mean_variance + MEASUREMENT_NOISE**2)
        if self.lost:
            across, down = np.maximum(1 - self.box[2:] / self.extent, 0)
            variance += HIDDEN_VARIANCE * np.array([across, down, 0, 0, down]) ** 2
        deviation = np.sqrt(np.minimum(variance, MOST_DEVIATION**2))
        least = 0 if self.lost else TRACKED_REACH
        size = self.extent.mean()
        reach = REACH_DEVIATIONS * (deviation[:2] * self.extent).max()
        freshness = 1 / (1 + self.seconds_lost / FRESH_SECONDS)
        vagueness = np.log(deviation / SURE_DEVIATION)
        doubt = EVIDENCE_WEIGHT * (1 - max(self.evidence, 0) / MOST_EVIDENCE)
        if self.id == NONE:
            doubt = (doubt + TENTATIVE_PENALTY) / (1 + (self.hits / FAMILIAR_HITS) ** 2)
        gain = (
            BASE_GAIN
            - PLACE_VAGUENESS * vagueness[:2].sum()
            - SIZE_VAGUENESS * vagueness[2:4].sum()
            + FRESHNESS_WEIGHT * np.log(freshness)
            - LOST_PENALTY * self.lost
            - doubt
        )
        reach = np.clip(reach, least * size, MOST_REACH * size)
        return Expectation((deviation * self.units) ** -2, reach, freshness, gain)

    def correct(self, detection, expected, dt):
        self.residual = detection.measured - self.mean
        surprise = (self.residual**2 * expected.precision)[:2].sum()
        target = np.log(np.clip(surprise / USUAL_SURPRISE, *AGILITY_RANGE))
        self.log_agility += AGILITY_RATE * (target - self.log_agility)
        variance, covariance = self.mean_variance, self.covariance
        noise = (MEASUREMENT_NOISE * (1 + WEAK_NOISE * (1 - detection.strength))) ** 2
        total = variance + noise
        self.mean += variance / total * self.residual
        self.velocity += covariance / total * self.residual
        self.mean_variance, self.covariance = variance * noise / total, covariance * noise / total
        self.velocity_variance = np.maximum(self.velocity_variance - covariance**2 / total, 0)
        rate = min(max(COURSE_RATE * dt, 1 / self.hits), 1)
        self.strength += STRENGTH_RATE * (detection.strength - self.strength)
        self.course += rate * (self.velocity - self.course)
        size = self.box[2:]
        self.extent = np.maximum(
            size, self.extent + min(EXTENT_RATE * dt, 1) * (size - self.extent)
        )

    def count_hit(self, detection):
        self.hits += 1
        if self.label_lead == 0:  # Boyer and Moore's majority vote
            self.label = detection.label
        self.label_lead += 1 if detection.label == self.label else -1
        self.last_label = detection.label

    def remember_looks(self, looks):
        self.hits_since_looks += 1
        if looks is not None:
            self.looks_count, self.hits_since_looks = self.looks_count + 1, 0
            rate = max(1 / self.looks_count, LOOKS_RATE)
            self.looks = (
                looks if self.looks is None else unit(self.looks + rate * (looks - self.looks))
            )


@dataclasses.dataclass
class Stream:
    """What is learnt about the footage and its detector."""

    log_scales: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(5))
    log_process: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(5))
    log_strength_scale: float = 0.0
    turns: float = 0.0
    speeds: float = 0.0
    votes: int = 0

    @property
    def strength_precision(self):
        return 1 / (STRENGTH_NOISE**2 * np.exp(self.log_strength_scale))

    @property
    def turning(self):
        """Near 0 where things keep their course, as walkers do, and near 1 for fish or dancers."""
        return min((self.turns + PRIOR_TURNS) / (self.speeds + PRIOR_SPEEDS), MOST_TURNING)

    def learn_noise(self, steady):
        """From (detection, track, expectation) triples, before the tracks are corrected."""
        if not steady:
            return
        self.votes += len(steady)
        step = min(LASTING_RATE + EARLY_RATE / (self.votes + PRIOR_VOTES), MOST_STEP / len(steady))
        scales = process = strength = turns = speeds = 0
        for detection, track, expected in steady:
            residual, change = detection.measured - track.mean, detection.strength - track.strength
            scales += vote(residual**2 * expected.precision > MEDIAN_SURPRISE)
            strength += vote(change**2 * self.strength_precision > MEDIAN_SURPRISE)
            # A filter that lags errs to the same side twice running.
            process += PROCESS_RATE * (vote(residual * track.residual > 0) - SAME_SIGN)
            turn = ((track.velocity - track.course)[:2] ** 2).sum()
            speed = (track.velocity[:2] ** 2).sum()
            whole = turn + speed + SLOW * track.extent.prod()
            turns, speeds = turns + turn / whole, speeds + speed / whole
        rate = min(len(steady) * max(1 / (self.votes + PRIOR_VOTES), TURNING_RATE), 1)
        self.turns += rate * (turns / len(steady) - self.turns)
        self.speeds += rate * (speeds / len(steady) - self.speeds)
        self.log_scales = np.clip(self.log_scales + step * scales, *SCALE_RANGE)
        self.log_strength_scale = np.clip(self.log_strength_scale + step * strength, *SCALE_RANGE)
        self.log_process = np.clip(self.log_process + step * process, *PROCESS_RANGE)


@dataclasses.dataclass
class Scores:
    """What is learnt about the detector."""

    averages: dict = dataclasses.field(default_factory=dict)  # by class: the best and the mean
    frames: Counter = dataclasses.field(default_factory=Counter)
    counts: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(3))
    born: float = 0.0  # of strong newborns
    seen_again: float = 0.0

    def best(self, label):
        return capped(*self.averages.get(label, (0, 0)))

    @property
    def power(self):
        hits, tops, strays = self.counts
        piled = (tops / (hits + PRIOR_HITS) - TOP_SHARE) / TOP_RAMP
        cluttered = (strays / (hits + PRIOR_HITS) - STRAY_SHARE) / STRAY_RAMP
        return 1 + (SATURATION_POWER - 1) * np.clip(piled, 0, 1) * np.clip(cluttered, 0, 1)

    def learn(self, seen, dt, first_frame):
        """From (track, detection) pairs."""
        lasting = [(track, found) for track, found in seen if track.hits > STRAY_HITS]
        shown = np.array([found.score for track, found in lasting if track.is_shown])
        newborn = np.array([found.score for track, found in seen if found.is_first])
        strays = ((newborn > MIDDLING[0]) & (newborn <= MIDDLING[1])).sum() * (not first_frame)
        self.counts += [len(shown), (shown > TOP_SCORE).sum(), strays]
        self.counts *= COUNT_RETENTION
        for label in {found.label for _, found in lasting}:
            own = [(found.score, track.weight) for track, found in lasting if found.label == label]
            self.frames[label] += 1
            rate = max(1 / self.frames[label], min(dt / SCORE_SECONDS, 1))
            old = self.averages.get(label, 0)
            self.averages[label] = old + rate * (best_and_mean(*np.transpose(own)) - old)


@dataclasses.dataclass
class Picture:
    """Identical detections are one picture, for up to REPEAT_SECONDS."""

    rows: tuple = ()
    age: float = 0.0
    waited: float = 0.0
    last_wait: float = 0.0

    def delay(self, boxes, scores, dt):
        """The seconds more than `dt` by which tracks in sight move on."""
        rows, waited = tuple(sorted(map(tuple, np.c_[boxes, scores].tolist()))), self.waited
        if rows and rows == self.rows:
            self.age += dt
            self.waited = self.age if self.age <= REPEAT_SECONDS else 0
            return -dt if self.waited else 0
        self.rows, self.age, self.waited, self.last_wait = rows, 0, 0, waited
        return waited

    @property
    def is_copy(self):
        return 0 < self.waited < 1.7 * self.last_wait


@dataclasses.dataclass
class UsualDistances:
    """What is learnt about the embedder."""

    same: float = 0.0
    different: float = UNSEEN_DISTANCE
    different_squared: float = UNSEEN_DISTANCE**2
    same_samples: int = 0
    different_samples: int = 0

    @property
    def trust(self):
        """0 until the usual distances lie one deviation apart, and 1 from two deviations on."""
        if not self.same_samples:
            return 0.0
        variance = max(self.different_squared - self.different**2, 0)
        deviation = np.sqrt(variance + DISTANCE_DOUBT**2 / self.same_samples)
        return np.clip((self.different - self.same) / deviation - 1, 0, 1)

    def unlikeness(self, distance):
        return max(distance - self.same, 0) / (self.different - self.same)

    def learn(self, same, different):
        """From some rows' distances to their own tracks, and the same rows' to some others."""
        if same:
            self.same_samples = min(self.same_samples + len(same), DISTANCE_SAMPLES)
            self.same += min(len(same) / self.same_samples, 1) * (np.mean(same) - self.same)
        if different:
            self.different_samples = min(self.different_samples + len(same), DISTANCE_SAMPLES)
            rate = min(len(same) / self.different_samples, 1)
            self.different += rate * (np.mean(different) - self.different)
            self.different_squared += rate * (
                np.mean(np.square(different)) - self.different_squared
            )


class Generalist:
    def __init__(self, frame_size=None, **settings):
        self.settings, self.frame_size = Settings(**settings), frame_size
        self.slots, self.stream = {}, Stream()  # slot number -> Track
        self.usual, self.scores, self.picture = UsualDistances(), Scores(), Picture()
        self.next_id, self.last_dt, self.first_frame = 1, np.inf, True

    def predict(self, dt, warp=None, delay=0):
        """Lets time pass. Without a call to `update`, nobody counts as missed."""
        memory = self.settings.memory * CLOCK_TOLERANCE
        if dt > memory and dt > STALL_STEPS * self.last_dt:
            self.slots = {}
        for slot, track in list(self.slots.items()):
            track.predict(dt + delay * (not track.lost), self.stream, self.settings.centre_agility)
            if warp is not None:
                track.follow_camera(np.asarray(warp, float))
            has_left = track.seconds_lost > LEAVE_SECONDS * CLOCK_TOLERANCE and self._outside(track)
            if track.seconds_lost > memory or has_left:
                del self.slots[slot]

    def update(self, boxes, scores, classes=None, dt=1 / 30, warp=None, embeddings=None):
        """One frame of [N, 4] corners.

        `embeddings` is [N, E], or a function from the rows that need one to [len(rows), E].
        """
        boxes, scores = np.array(boxes, float).reshape(-1, 4), np.array(scores, float)
        classes = np.zeros(len(boxes), int) if classes is None else np.array(classes, int)
        delay = self.picture.delay(boxes, scores, dt)
        self.predict(dt, warp, delay)
        self.last_dt, dt = dt, dt + delay
        detections = self._graded(boxes, scores, classes)
        scales = np.exp(self.stream.log_scales)
        expected = {slot: track.expect(scales) for slot, track in self.slots.items()}
        gains = self._gains(detections, expected)
        if embeddings is None:
            rows, recovered = assign(gains), {}  # slot -> row
        else:
            strong = [row for row, found in detections.items() if found.confident]
            detections |= self._with_looks(detections, strong, gains, embeddings)
            rows, recovered = self._assign_with_looks(detections, gains)
        matched = {slot: detections[row] for slot, row in rows.items()}
        missed = self.slots.keys() - matched.keys()
        news = {} if self.picture.is_copy else matched
        moving = {} if self.picture.waited else matched
        self._observe(news, moving, recovered, expected, dt)
        steady = {slot: found for slot, found in moving.items() if slot not in recovered}
        seen = news | self._give_births(detections, rows, steady)
        self._judge(seen, () if self.picture.is_copy else missed, dt)
        report = Report(np.full(len(boxes), NONE), boxes, classes)
        for slot, track in self.slots.items():
            track.lost = slot in missed
            track.seconds_lost *= track.lost
            if slot in rows and track.is_shown:
                row = rows[slot]
                box = track.box + self.settings.detection_share * (detections[row].box - track.box)
                report.ids[row], report.classes[row] = track.id, track.label
                report.boxes[row] = corners(box)
        self.first_frame = False
        return report

    def _graded(self, boxes, scores, classes):
        used = (scores >= self.settings.low_score) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        detections = {}
        for row in np.flatnonzero(used).tolist():
            label, score = classes[row], scores[row] ** self.scores.power
            own = scores[used & (classes == label)]
            best = max(
                self.scores.best(label) or capped(*best_and_mean(own, own)), LEAST_BEST_SCORE
            )
            detections[row] = Detection(
                centred(boxes[row]),
                scores[row],
                min(score / best, 1),
                label,
                confident=score > self.settings.birth_score * min(best / CONFIDENT_SCORE, 1),
                may_start=scores[row] > self.settings.high_score,
            )
        return detections

    def _judge(self, seen, missed, dt):
        """`seen` has the slots' detections."""
        strengths, doubles, scores = {}, set(), self.scores
        known = [found for slot, found in seen.items() if self.slots[slot].id != NONE]
        for slot, found in seen.items():
            strengths[slot] = found.strength
            if self.slots[slot].id == NONE and found.confident:
                crowding = max((iou(found.box, other.box) for other in known), default=0)
                strengths[slot] -= DOUBLE_EVIDENCE * crowding * found.is_first
                seniors = [b for at, b in seen.items() if (b.score, -at) > (found.score, -slot)]
                if any(are_one_object(found, other) for other in known + seniors):
                    doubles.add(slot)
        for slot, track in list(self.slots.items()):
            if slot in doubles:
                track.evidence = -1
            elif found := seen.get(slot):
                best = scores.best(found.label) or min(found.score / found.strength, 1)
                best = max(best, CONFIDENT_SCORE)
                support = strengths[slot] - self.settings.birth_score / best
                established = track.id != NONE and track.hits >= ESTABLISHED_HITS
                established &= not track.moves(PARKED_SPEED)
                least = (
                    1e-3 if established and found.score > self.settings.high_score else -MOST_DEBT
                )
                track.evidence = np.clip(
                    max(track.evidence, -MOST_DEBT) + support, least, MOST_EVIDENCE
                )
            elif slot in missed:
                track.evidence -= MISS_EVIDENCE
            if track.id == NONE and track.evidence < -MOST_DEBT - PATIENCE * (track.hits - 1):
                del self.slots[slot]

        pairs = {slot: (self.slots[slot], seen[slot]) for slot in sorted(seen.keys() - doubles)}
        strong = [pair for pair in pairs.values() if pair[1].strength > SURE_STRENGTH]
        scores.seen_again += sum(track.hits == 2 and not track.lost for track, _ in strong)
        pace = np.clip(USUAL_STEP / (dt or USUAL_STEP), *PACE_RANGE) ** 0.5
        sure = FIRST_SURE_STRENGTH if self.first_frame else SURE_STRENGTH
        for slot, (track, found) in pairs.items():
            chance = (scores.seen_again + PRIOR_BIRTHS * found.score) / (scores.born + PRIOR_BIRTHS)
            clutter = 1 + CLUTTER_CONFIRMATION * max(CLUTTER_CHANCE - chance, 0)
            ready = track.evidence > self.settings.confirmation * pace * clutter
            if found.is_first:
                ready = found.confident and strengths[slot] > sure and chance > SURE_CHANCE
            if track.id == NONE and ready:
                track.id, self.next_id = self.next_id, self.next_id + 1
        births = sum(found.is_first for _, found in strong)
        scores.born = scores.born * BIRTH_RETENTION**births + births
        scores.seen_again *= BIRTH_RETENTION**births
        scores.learn(list(pairs.values()), dt, self.first_frame)

    def _outside(self, track):
        centre = track.mean[:2]
        return self.frame_size is not None and ((centre < 0) | (centre > self.frame_size)).any()

    def _gains(self, detections, expected):
        in_sight = sum(track.id != NONE and not track.lost for track in self.slots.values())
        caution = self.settings.caution + CROWD_WEIGHT * np.log(min(1 + in_sight, MOST_CROWD) / 10)
        precision = self.stream.strength_precision
        return {
            (slot, row): gain(detection, track, expected[slot], precision, caution)
            for slot, track in self.slots.items()
            for row, detection in detections.items()
        }

    def _needs_looks(self, row, gains):
        """False only for the clear continuation of a track whose looks are recent."""
        own = {slot: gains[slot, row] for slot in sorted(self.slots)}
        slot = max(own, key=own.get, default=None)
        if slot is None or own[slot] <= 0:
            return True
        track = self.slots[slot]
        stale = track.looks is None or track.hits_since_looks >= REFRESH_HITS
        rivals = (value for (s, r), value in gains.items() if (s == slot) != (r == row))
        contested = max(rivals, default=-np.inf) > own[slot] - CONTEST_MARGIN
        return track.id == NONE or track.lost or stale or contested

    def _with_looks(self, detections, rows, gains, embeddings):
        if callable(embeddings):
            rows = [row for row in rows if self._needs_looks(row, gains)]
            found = embeddings(np.array(rows)) if rows else []
        else:
            found = np.asarray(embeddings)[rows]
        return {
            row: detections[row]._replace(looks=unit(embedding))
            for row, embedding in zip(rows, found, strict=True)
        }

    def _assign_with_looks(self, detections, gains):
        """All matches, and those among them that were made by looks alone."""
        distances = {
            (slot, row): 1 - self.slots[slot].looks @ detections[row].looks
            for slot, row in gains
            if self.slots[slot].looks is not None and detections[row].looks is not None
        }
        trust = self.usual.trust
        unlike = {pair: self.usual.unlikeness(d) for pair, d in distances.items() if trust}
        for pair, value in unlike.items():
            gains[pair] += trust * LOOKS_WEIGHT * (NEUTRAL_UNLIKENESS - min(value, MOST_UNLIKENESS))
        rows = assign(gains)

        known = {slot: track for slot, track in self.slots.items() if track.id != NONE}
        taken = {row for slot, row in rows.items() if slot in known}
        recovered = assign(
            {
                (slot, row): trust * RECOVERY_UNLIKENESS - value
                for (slot, row), value in unlike.items()
                if slot in known and slot not in rows and row not in taken
                if detections[row].label in (known[slot].label, known[slot].last_label)
            }
        )
        rows = {
            slot: row for slot, row in rows.items() if row not in recovered.values()
        } | recovered

        steady = [pair for pair in rows.items() if pair in distances and pair[0] in known]
        steady = [(slot, row) for slot, row in steady if not known[slot].lost]
        if not self.picture.is_copy:
            self.usual.learn(
                [distances[pair] for pair in steady],
                [distances[rival, row] for slot, row in steady for rival in rivals(known, slot)],
            )
        return rows, recovered

    def _newborn_motion(self, detection):
        return {
            "mean": detection.measured,
            "velocity": np.zeros(5),
            "course": np.zeros(5),
            "mean_variance": MEASUREMENT_NOISE**2,
            "covariance": np.zeros(5),
            "velocity_variance": (BIRTH_SPEED * np.where(IS_PLACE, self.settings.centre_agility, 1))
            ** 2,
            "residual": np.zeros(5),
            "extent": detection.box[2:].copy(),
        }

    def _observe(self, news, moving, recovered, expected, dt):
        """The matches in `news` count as hits, and those in `moving` correct the filters."""
        steady = [
            (detection, track, expected[slot])
            for slot, detection in moving.items()
            if (track := self.slots[slot]).id != NONE and slot not in recovered
            if track.hits > 1 and not track.lost and detection.confident
        ]
        self.stream.learn_noise(steady)
        for slot, detection in moving.items():
            self.slots[slot].correct(detection, expected[slot], dt)
            if slot in recovered:  # its old motion says nothing about the new place
                anew = {"strength": detection.strength, "log_agility": 0}
                vars(self.slots[slot]).update(self._newborn_motion(detection), **anew)
        for slot, detection in news.items():
            self.slots[slot].count_hit(detection)
            self.slots[slot].remember_looks(detection.looks)

    def _give_births(self, detections, rows, moving):
        """Adds the newborns to `rows`, and returns their detections by slot."""
        taken, born = set(rows.values()), {}
        others = [(self.slots[slot], found.box) for slot, found in moving.items()]
        others = [(track, box) for track, box in others if track.id != NONE]
        for row, detection in detections.items():
            if row in taken or not detection.may_start:
                continue
            slot = min(set(range(len(self.slots) + 1)) - self.slots.keys())
            velocity = neighbours_velocity(detection.box, others if detection.confident else [])
            rows[slot], born[slot] = row, detection._replace(is_first=True)
            self.slots[slot] = Track(
                **self._newborn_motion(detection)
                | {"velocity": velocity, "course": velocity.copy()},
                strength=detection.strength,
                evidence=0,
                label=detection.label,
                last_label=detection.label,
            )
            self.slots[slot].remember_looks(detection.looks)
        return born


def best_and_mean(scores, weights):
    return np.array(
        [max(scores), np.average(scores, weights=weights) if any(weights) else max(scores)]
    )


def capped(best, mean):
    return min(best, BEST_OVER_MEAN * mean)


def are_one_object(a, b):
    """Nearly the same box; or a weaker one of the same class, within the other and spanning it."""
    small, large = sorted([a, b], key=lambda found: found.box[2:].prod())
    overlap, ratios = iou(a.box, b.box), small.box[2:] / large.box[2:]
    spans = (np.minimum(ratios, 1 / ratios) > PART_SHARE).any()
    is_part = spans and overlap > PART_SHARE * ratios.prod() and a.label == b.label
    return overlap > DOUBLE_OVERLAP or (is_part and small.score < PART_SCORE * large.score)


def gain(detection, track, expected, strength_precision, caution):
    """What matching this pair is worth. Only positive gains are taken."""
    residual, overlap = detection.measured - track.mean, iou(detection.box, track.box)
    if overlap == 0 and np.hypot(*residual[:2]) >= expected.reach:
        return -np.inf
    is_weak = track.id == NONE and track.strength < WEAK_STRENGTH
    if is_weak and detection.strength >= track.strength + WEAK_LEEWAY:
        return -np.inf
    factors = 1 + residual**2 * expected.precision / TAILS
    strength_factor = 1 + (detection.strength - track.strength) ** 2 * strength_precision
    value = (
        expected.gain
        - caution
        + OVERLAP_WEIGHT * overlap
        - STRENGTH_WEIGHT * (1 - detection.strength)
        - CENTRE_WEIGHT * np.log(factors[:2].prod())
        - DETAIL_WEIGHT * np.log(factors[2:].prod() * strength_factor)
    )
    same_class = detection.label in (track.label, track.last_label)
    if not same_class:
        value -= CLASS_PENALTY * (1 - overlap * expected.freshness**4)
    alike = np.hypot(*residual[2:4]) < RESCUE_RESIZE or (same_class and overlap > RESCUE_OVERLAP)
    if not track.lost and alike and detection.strength > RESCUE_STRENGTH:
        value = max(value, RESCUE_SHARE * (value + RESCUE_GAIN))
    return value


def rivals(known, slot):
    """Some other tracks that have looks, taken in turn."""
    slots = sorted(other for other, track in known.items() if track.looks is not None)
    others = slots[slots.index(slot) + 1 :] + slots[: slots.index(slot)]
    turns = range(known[slot].hits * RIVALS, (known[slot].hits + 1) * RIVALS)
    return [others[turn % len(others)] for turn in turns if others]


def neighbours_velocity(box, others):
    """The mean velocity of nearby tracks, drawn towards rest where there are few."""
    total, weights = np.zeros(2), REST_WEIGHT
    for track, other in others:
        apart = ((box[:2] - other[:2]) ** 2).sum() / (box[2] * box[3] * NEIGHBOURHOOD**2)
        weight = (1 + apart) ** -2
        total, weights = total + weight * track.velocity[:2], weights + weight
    across, down = total / weights
    return np.array([across, down, 0, 0, down])


def assign(gains):
    """{slot: row} with the largest sum of positive gains, from {(slot, row): gain}."""
    worthwhile = {pair: value for pair, value in gains.items() if value > 0}
    if not worthwhile:
        return {}
    matrix = np.zeros(np.max(list(worthwhile), axis=0) + 1)
    for pair, value in worthwhile.items():
        matrix[pair] = value
    pairs = np.transpose(linear_sum_assignment(matrix, maximize=True)).tolist()
    return {slot: row for slot, row in pairs if matrix[slot, row] > 0}


def unit(embedding):
    """None for an embedding that is zero or not finite."""
    length = np.linalg.norm(embedding := np.asarray(embedding, float))
    return embedding / length if 0 < length < np.inf else None


def vote(condition):
    return np.where(condition, 1.0, -1.0)


def centred(box):
    return np.concatenate([(box[:2] + box[2:]) / 2, box[2:] - box[:2]])


def corners(box):
    return np.concatenate([box[:2] - box[2:] / 2, box[:2] + box[2:] / 2])


def iou(a, b):
    """Of two centred boxes."""
    (ax, ay, aw, ah), (bx, by, bw, bh) = a.tolist(), b.tolist()
    across = min(ax + aw / 2, bx + bw / 2) - max(ax - aw / 2, bx - bw / 2)
    down = min(ay + ah / 2, by + bh / 2) - max(ay - ah / 2, by - bh / 2)
    shared = max(across, 0) * max(down, 0)
    return shared / (aw * ah + bw * bh - shared)
