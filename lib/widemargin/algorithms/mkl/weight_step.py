"""The shrinkage of kernel weights d, of shape (clusters, kernels), and the QP that proposes the next ones.

With p the clusters' shares of the rows, s = p'd the shared weights and u = 1/M the average kernel:

    penalty(d) = M/2 · (shared · ‖s − u‖² + cluster · Σ_g p_g ‖d_g − s‖²)
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cvxopt
import numpy as np
from cvxopt import solvers

from widemargin.core.encoding import stored

#: No weight falls below this share of the average, since β = √d has no derivative at zero.
FLOOR = 1e-4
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
    """Minimise ``slope·Δ + ½ Σ curvature Δ² + penalty(d + Δ)`` with each cluster's weights on the simplex."""
    groups, count = d.shape
    hessian = _Hessian(curvature + count * pull.cluster * p[:, None], count * (pull.shared - pull.cluster), p)
    linear, room = slope + pull.gradient(d, p), d - FLOOR / count
    change, _ = hessian.solve(-linear, np.zeros(groups))
    if (change < -room).any():  # in most steps no weight meets the floor, and that was the answer
        change = _with_floor(hessian, linear, room)
    above = np.maximum(change + room, 0)
    return FLOOR / count + (1 - FLOOR) * above / above.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class _Hessian:
    """H x = diagonal ∘ x + tie · p (p'x). Clusters meet only in p'x, so a solve is linear in their number."""

    diagonal: np.ndarray
    tie: float
    p: np.ndarray

    def times(self, x: np.ndarray) -> np.ndarray:
        return self.diagonal * x + self.tie * np.outer(self.p, self.p @ x)

    def solve(self, right: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The x whose rows have the given ``sums``, and the y, for which ``H x + y[:, None] = right``."""
        p, inverse = self.p, 1 / self.diagonal
        total = inverse.sum(axis=1)

        def untied(right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            y = ((right * inverse).sum(axis=1) - sums) / total
            return (right - y[:, None]) * inverse, y

        response = np.diag(p**2 @ inverse) - (p**2 / total * inverse.T) @ inverse
        shared = np.linalg.solve(np.eye(len(response)) + self.tie * response, p @ untied(right)[0])
        return untied(right - self.tie * np.outer(p, shared))


def _with_floor(hessian: _Hessian, linear: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The QP by cvxopt's interior-point method, whose linear systems we solve."""
    size, (groups, count) = room.size, room.shape

    def table(vector: Any) -> np.ndarray:
        """A view, through which the vector can be changed."""
        return np.asarray(vector).reshape(groups, -1)

    def times(x: Any, y: Any, alpha: float = 1.0, beta: float = 0.0) -> None:
        table(y)[:] = alpha * hessian.times(table(x)) + beta * table(y)

    def factor(scaling: dict[str, Any]) -> Callable[[Any, Any, Any], None]:
        inverse = table(scaling["di"]).copy()
        stiffer = replace(hessian, diagonal=hessian.diagonal + inverse**2)

        def solve(x: Any, y: Any, z: Any) -> None:
            table(x)[:], table(y)[:, 0] = stiffer.solve(table(x) - inverse**2 * table(z), table(y)[:, 0])
            table(z)[:] = -inverse * (table(x) + table(z))

        return solve

    cell = np.arange(size)
    G, A = cvxopt.spmatrix(-1.0, cell, cell), cvxopt.spmatrix(1.0, cell // count, cell)
    q, h, b = map(cvxopt.matrix, (linear.ravel(), room.ravel(), np.zeros(groups)))
    return table(solvers.coneqp(times, q, G, h, A=A, b=b, kktsolver=factor, options=_OPTIONS)["x"]).copy()
