"""MOT rows as users hold them: `frame, id, left, top, width, height, score, class, -1, -1`."""

import numpy as np

FRAME, ID, SCORE, CLASS = 0, 1, 6, 7
VISIBILITY = 8  # in MOT16, MOT17 and MOT20 ground truth
BOX = slice(2, 6)
COLUMNS = 10  # any further columns are an appearance embedding, as in DeepSORT's files


def corners(rows):
    return np.c_[rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]


def make_rows(frames, ids, boxes, scores, labels=-1):
    rows = np.full((len(boxes), COLUMNS), -1.0)
    rows[:, FRAME], rows[:, ID], rows[:, SCORE], rows[:, CLASS] = frames, ids, scores, labels
    rows[:, BOX] = np.c_[boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]
    return rows


def by_frame(rows, frames):
    return [rows[rows[:, FRAME] == frame] for frame in frames]
