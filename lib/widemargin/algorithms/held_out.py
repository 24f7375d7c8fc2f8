"""Calibrate probabilities on rows that the scoring machine has not seen."""

from functools import partial

import numpy as np

from widemargin.algorithms.contract import Algorithm, Training
from widemargin.algorithms.params import Params
from widemargin.core.blocks import Block
from widemargin.core.calibration import Calibration, calibrate
from widemargin.core.matrices import group_indices
from widemargin.core.progress import phase

_FOLDS = 5
#: Folds are held out in turn until this many rows have been scored, so a large input costs one more fit.
_ENOUGH_ROWS = 900


def held_out_calibration(method: Algorithm, training: Training, params: Params) -> Calibration:
    sample = training.sample
    fold = np.full(len(sample), -1)
    for _, rows in group_indices(sample.y):
        if len(rows) > 2:  # a rarer class stays in every fit
            fold[rows] = np.arange(len(rows)) % _FOLDS
    scores, scored = [np.empty((0, training.n_classes))], [np.empty(0, np.intp)]
    with phase("calibrating"):
        for number in range(fold.max() + 1):
            held = np.flatnonzero(fold == number)
            rest = training.where(partial(_not_among, sample.identity[held]))
            scores.append(method.fit(rest, params).evidence(sample.X[held]))
            scored.append(held)
            if sum(map(len, scored)) >= _ENOUGH_ROWS:
                break
        rows = np.concatenate(scored)
        return calibrate(np.concatenate(scores), sample.y[rows], sample.w[rows])


def _not_among(held: np.ndarray, block: Block) -> np.ndarray:
    return ~np.isin(block.identity, held)
