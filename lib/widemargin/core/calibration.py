"""Probabilities from class scores: a softmax with one temperature and a bias for each class.

With two classes this is Platt's sigmoid, and it uses his smoothed targets.
"""

from dataclasses import dataclass

import numpy as np
import scipy  # its optimisers load on first use, which scoring never makes
from scipy.special import log_softmax, softmax

from widemargin.core.encoding import stored

_DEFAULT_SLOPE = 2.0
#: A class with fewer held-out rows gets no bias of its own.
_ROWS_FOR_BIAS = 10


@stored("calibration")
@dataclass(frozen=True)
class Calibration:
    slope: float
    bias: np.ndarray

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Classes that arrived after the calibration have no bias."""
        return softmax(self.slope * scores + np.pad(self.bias, (0, scores.shape[1] - len(self.bias))), axis=1)


def calibrate(scores: np.ndarray, y: np.ndarray, w: np.ndarray) -> Calibration:
    """Fit to the scores, of shape (rows, classes), of rows that the scoring model has not seen."""
    rows, classes = scores.shape
    if rows == 0:
        return Calibration(_DEFAULT_SLOPE, np.zeros(classes))
    w = w / w.mean()
    counts = np.bincount(y, minlength=classes)
    doubt = 1 / (counts[y] + 2)
    target = np.repeat(doubt[:, None] / (classes - 1), classes, axis=1) if classes == 2 else np.zeros(scores.shape)
    target[np.arange(rows), y] = 1 - doubt if classes == 2 else 1
    has_bias = counts >= _ROWS_FOR_BIAS

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        slope, bias = np.exp(point[0]), point[1:] * has_bias
        logs = log_softmax(slope * scores + bias, axis=1)
        error = (np.exp(logs) - target) * w[:, None]
        drift = point[0] - np.log(_DEFAULT_SLOPE)  # weak priors keep separable rows from giving certainty
        value = -(w @ (target * logs)).sum() + (drift**2 + bias @ bias) / 2
        gradient = np.append(slope * np.vdot(error, scores) + drift, (error.sum(axis=0) + bias) * has_bias)
        return value / rows, gradient / rows

    start = np.append(np.log(_DEFAULT_SLOPE), np.zeros(classes))
    bounds = [(-10, 10)] + [(None, None)] * classes
    point = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    bias = point[1:] * has_bias
    return Calibration(float(np.exp(point[0])), bias)
