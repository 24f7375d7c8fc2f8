"""One-vs-rest linear classifiers on codes: Newton's method on ``ridge‖w‖² + Σ weight·max(0, 1 − y(w'u + b))²``.

W holds one w in each column, above its b. Two classes share one column. A step is one pass, for all classes.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from widemargin.core.blocks import Block
from widemargin.core.dataset import Dataset, add
from widemargin.core.hinge import signs

#: The bias has this share of the ridge, which keeps the Hessian regular when no row is inside the margin.
_BIAS_RIDGE = 1e-9


def no_classifier(rank: int, classes: int) -> np.ndarray:
    return np.zeros((rank + 1, classes if classes > 2 else 1))


def widened(W: np.ndarray, classes: int) -> np.ndarray:
    """``W`` as a start for this many classes."""
    if classes == 2:
        return W
    W = np.hstack([-W, W]) if W.shape[1] == 1 else W
    return np.pad(W, ((0, 0), (0, classes - W.shape[1])))


def decisions(codes: np.ndarray, W: np.ndarray) -> np.ndarray:
    return codes @ W[:-1] + W[-1]


def class_scores(codes: np.ndarray, W: np.ndarray) -> np.ndarray:
    f = decisions(codes, W)
    return f if W.shape[1] > 1 else np.hstack([-f, f])


def shortfalls(codes: np.ndarray, y: np.ndarray, W: np.ndarray) -> np.ndarray:
    """y·max(0, 1 − y·f) for each row and column, with y = ±1."""
    sign = signs(y, max(2, W.shape[1]))
    return sign * np.maximum(0, 1 - sign * decisions(codes, W))


def with_ones(codes: np.ndarray) -> np.ndarray:
    return np.hstack([codes, np.ones((len(codes), 1))])


def _sums(W: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    root = np.sqrt(block.w)[:, None]
    short, rows = root * shortfalls(block.X, block.y, W), root * with_ones(block.X)
    inside = (rows[column != 0] for column in short.T)
    return np.square(short).sum(axis=0), rows.T @ short, np.array([part.T @ part for part in inside])


def newton(
    codes: Sequence[Dataset], W: np.ndarray, ridge: float, tol: float, passes: int = 60
) -> tuple[np.ndarray, bool]:
    """The best classifiers found from the start ``W``, and whether a further step would gain under a share ``tol``."""
    penalty = ridge * np.append(np.ones(len(W) - 1), _BIAS_RIDGE)[:, None]
    best, step, least = W.copy(), np.zeros(W.shape), np.full(W.shape[1], np.inf)
    gain = np.zeros(W.shape[1])
    for _ in range(passes):
        trial = best + step
        sums = add([part.fold(partial(_sums, trial)) for part in codes])
        loss, descent = sums[0] + (penalty * trial**2).sum(axis=0), sums[1] - penalty * trial
        fell = loss <= least
        best[:, fell], least[fell] = trial[:, fell], loss[fell]
        full = np.linalg.solve(sums[2] + np.diag(penalty[:, 0]), descent.T[..., None])[..., 0].T
        step, gain = np.where(fell, full, step / 2), np.where(fell, (full * descent).sum(axis=0), gain / 2)
        if (gain <= tol * least).all():
            return best, True
    return best, False
