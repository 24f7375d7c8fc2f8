"""The shrinkage of kernel weights d, of shape (clusters, kernels), and the QP that proposes the next ones.

With p the clusters' shares of the rows, s = p'd the shared weights and u = 1/M the average kernel:

    penalty(d) = M/2 · (shared · ‖s − u‖² + cluster · Σ_g p_g ‖d_g − s‖²)
"""

from dataclasses import dataclass

import cvxopt
import numpy as np
from cvxopt import solvers

from widemargin.core.encoding import stored

#: No weight falls below this share of the average, since β = √d has no derivative at zero.
FLOOR = 1e-4
#: Up to this many variables, cvxopt's dense factorisation is the quicker one.
_DENSE = 120
_OPTIONS = {"show_progress": False, "abstol": 1e-7, "reltol": 1e-4, "feastol": 1e-7, "maxiters": 40}


@stored("mkl.shrinkage")
@dataclass(frozen=True)
class Shrinkage:
    shared: float
    cluster: float

    def penalty(self, d: np.ndarray, p: np.ndarray) -> float:
        s, count = p @ d, d.shape[1]
        return float(
            count / 2 * (self.shared * np.square(s - 1 / count).sum() + self.cluster * (p @ (d - s) ** 2).sum())
        )

    def gradient(self, d: np.ndarray, p: np.ndarray) -> np.ndarray:
        s, count = p @ d, d.shape[1]
        return count * p[:, None] * (self.shared * (s - 1 / count) + self.cluster * (d - s))


def propose(d: np.ndarray, p: np.ndarray, slope: np.ndarray, curvature: np.ndarray, pull: Shrinkage) -> np.ndarray:
    """Minimise ``slope·Δ + ½ Σ curvature Δ² + penalty(d + Δ)`` with each cluster's weights on the simplex.

    The changes of the shared weights are variables too, which keeps the QP sparse however many clusters there are.
    """
    groups, count = d.shape
    size = d.size
    cell, shared = np.arange(size), size + np.arange(count)
    kernel_of, share = np.tile(np.arange(count), groups), np.repeat(p, count)
    tie = count * pull.cluster * share
    width = size + count
    P = _matrix(  # cvxopt reads the lower triangle
        (width, width),
        (cell, cell, curvature.ravel() + tie),
        (size + kernel_of, cell, -tie),
        (shared, shared, np.full(count, count * (pull.shared + pull.cluster) + 1e-9)),
    )
    A = _matrix(
        (groups + count, width),
        (cell // count, cell, np.ones(size)),
        (groups + kernel_of, cell, share),
        (groups + np.arange(count), shared, -np.ones(count)),
    )
    G = _matrix((size, width), (cell, cell, -np.ones(size)))
    q = np.append(slope + pull.gradient(d, p), np.zeros(count))
    room, zero = (d - FLOOR / count).ravel(), np.zeros(groups + count)
    change = _without_floor(P, q, A) if width <= _DENSE else None
    if change is None or (change[:size] < -room).any():
        found = solvers.qp(P, cvxopt.matrix(q), G, cvxopt.matrix(room), A, cvxopt.matrix(zero), options=_OPTIONS)
        change = np.array(found["x"])[:, 0]
    above = np.maximum(change[:size] + room, 0).reshape(d.shape)
    return FLOOR / count + (1 - FLOOR) * above / above.sum(axis=1, keepdims=True)


def _without_floor(P: object, q: np.ndarray, A: object) -> np.ndarray:
    """The QP's solution if no weight meets the floor, as in most steps: one linear solve, and far quicker."""
    lower, rows = np.array(P), np.array(A)
    system = np.zeros((len(q) + len(rows),) * 2)
    system[: len(q), : len(q)], system[len(q) :, : len(q)] = lower, rows
    return np.linalg.solve(system + np.tril(system, -1).T, np.append(-q, np.zeros(len(rows))))[: len(q)]


def _matrix(shape: tuple[int, int], *entries: tuple[np.ndarray, np.ndarray, np.ndarray]) -> object:
    rows, columns, values = (np.concatenate(part) for part in zip(*entries))
    matrix = cvxopt.spmatrix(cvxopt.matrix(values), cvxopt.matrix(rows), cvxopt.matrix(columns), shape)
    return cvxopt.matrix(matrix) if shape[1] <= _DENSE else matrix
