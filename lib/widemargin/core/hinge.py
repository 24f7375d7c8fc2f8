"""One-vs-rest squared hinge over a reduced basis. For each class, with f = Φw + b and t = ±1:

    minimise ½ w'Kw + Σᵢ costᵢ · max(0, 1 − tᵢfᵢ)² + linear'(w, b)

All classes take preconditioned conjugate-gradient steps together, each with an exact line search, so a step costs two
thin products with Φ. They share one preconditioner, which also whitens Φ enough for float32.
"""

import numpy as np
from scipy.linalg import lapack

from widemargin.core.jit import jit
from widemargin.core.thin import thin_adjoint, thin_product
from widemargin.core.threads import parallel_map, parallel_slices, slices

#: The share of its cost with which a row counts in the preconditioner: most rows are outside most margins.
_ACTIVE_SHARE = 0.03
_CURVATURE_ROWS = 3  # for each basis function


def signs(y: np.ndarray, classes: int) -> np.ndarray:
    """The targets, of shape (rows, functions). Two classes need one function."""
    return np.where(y[:, None] == np.arange(classes == 2, classes), 1.0, -1.0)


def slopes(values: np.ndarray, targets: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """The loss's derivative with respect to each decision value."""
    return -2 * cost[:, None] * targets * np.maximum(1 - targets * values, 0)


class Hinge:
    """The problem for features ``phi`` of shape (rows, K), which it centres in place, and basis kernel ``K``.

    Weights have shape (K + 1, functions), with the biases last. ``near``, weights near the solution, tell the
    preconditioner which rows will be inside a margin. ``stiffness`` tells it what :meth:`minimise` will be given.
    """

    def __init__(
        self,
        phi: np.ndarray,
        K: np.ndarray,
        targets: np.ndarray,
        cost: np.ndarray,
        near: np.ndarray | None = None,
        stiffness: float = 0.0,
    ) -> None:
        self._phi, self._K, self._targets, self._cost = phi, K, targets, cost
        share = max(_ACTIVE_SHARE, 0.3 / targets.shape[1])
        if near is not None:
            share = share / 4 + (targets * (thin_product(phi, near[:-1]) + near[-1]) < 1).mean(axis=1)
        self._bend = 2 * cost * share  # each row's curvature, averaged over the functions
        self._mean = thin_adjoint(phi, self._bend[:, None] / self._bend.sum())[:, 0].astype(phi.dtype)
        parallel_slices(lambda rows: np.subtract(phi[rows], self._mean, out=phi[rows]).size, len(phi), 16 * len(K))
        self._root = self._inverse_root(1 + stiffness)

    def values(self, weights: np.ndarray) -> np.ndarray:
        return thin_product(self._phi, weights[:-1]) + (weights[-1] + self._mean @ weights[:-1])

    def pull_back(self, row_slopes: np.ndarray) -> np.ndarray:
        """The gradient with respect to the weights of a loss with these derivatives by decision value."""
        total = row_slopes.sum(axis=0)
        return np.vstack([thin_adjoint(self._phi, row_slopes) + np.outer(self._mean, total), total])

    def minimise(
        self,
        weights: np.ndarray,
        tol: float,
        max_steps: int,
        linear: np.ndarray | None = None,
        stiffness: np.ndarray | float = 0.0,
    ) -> tuple[np.ndarray, int, bool]:
        """Descend until five steps gain less than ``tol`` of the objective. Also returns the steps, and if it did.

        ``stiffness`` adds that multiple of ``½ d'Kd``, where d is the distance from the starting weights.
        """
        weights, linear = weights.copy(), np.zeros_like(weights) if linear is None else linear
        values, pull = self.values(weights), thin_product(self._K, weights[:-1])
        start = pull.copy()
        direction = last_gradient = np.zeros_like(weights)
        last_size, gains = np.ones(weights.shape[1]), []
        for step in range(1, max_steps + 1):
            row_slopes = slopes(values, self._targets, self._cost)
            smooth = linear + np.vstack([pull + stiffness * (pull - start), np.zeros(weights.shape[1])])
            gradient = smooth + self.pull_back(row_slopes)
            steepest = self._precondition(gradient)
            size = (gradient * steepest).sum(axis=0)
            momentum = np.maximum(size - (last_gradient * steepest).sum(axis=0), 0) / np.maximum(last_size, 1e-300)
            direction = momentum * direction - steepest
            last_gradient, last_size = gradient, size
            change, bend = self.values(direction), thin_product(self._K, direction[:-1])
            slope, curvature = (smooth * direction).sum(axis=0), (bend * direction[:-1]).sum(axis=0)
            length, loss = _line_search(
                values, change, self._targets, self._cost, slope, (1 + stiffness) * np.maximum(curvature, 0)
            )
            weights += length * direction
            values += length * change
            pull += length * bend
            gains.append(-(length * (gradient * direction).sum(axis=0)).sum() / 2)
            if step >= 5 and sum(gains[-5:]) <= tol * (loss + np.vdot(pull, weights[:-1]) / 2):
                return weights, step, True
        return weights, max_steps, False

    def _precondition(self, gradient: np.ndarray) -> np.ndarray:
        """Solve with the curvature of the centred problem, in which the bias stands apart."""
        centred = gradient[:-1] - np.outer(self._mean, gradient[-1])
        step = thin_adjoint(self._root, thin_product(self._root, centred))
        return np.vstack([step, gradient[-1] / self._bend.sum() - self._mean @ step])

    def _inverse_root(self, factor_on_K: float) -> np.ndarray:
        count = min(len(self._phi), max(2000, _CURVATURE_ROWS * len(self._K)))
        chosen = np.linspace(0, len(self._phi) - 1, count).astype(np.intp)
        scale = np.sqrt(self._bend[chosen] * self._bend.sum() / self._bend[chosen].sum())

        def gram(part: slice) -> np.ndarray:
            rows = self._phi[chosen[part]] * scale[part, None].astype(self._phi.dtype)
            return rows.T @ rows

        curvature = np.multiply(self._K, factor_on_K, dtype=np.float64)
        for part in parallel_map(gram, slices(count, -(-count // 2))):
            curvature += part
        jitter = 10 * float(np.finfo(self._phi.dtype).eps) * np.maximum(np.diag(curvature), 1e-30)
        while True:
            curvature[np.diag_indices_from(curvature)] += jitter
            factor, failed = lapack.dpotrf(curvature.T, lower=True)
            if not failed:
                return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0].astype(self._phi.dtype, order="C")
            jitter *= 10  # rounding has made a near-singular matrix indefinite


@jit
def losses_along(
    values: np.ndarray, change: np.ndarray, lengths: np.ndarray, y: np.ndarray, cost: np.ndarray, loss: np.ndarray
) -> np.ndarray:
    """Add each function's loss at ``values + length * change`` to ``loss``, of shape (lengths, functions).

    Returns the derivatives by decision value, of shape (rows, lengths × functions).
    """
    functions = values.shape[1]
    row_slopes = np.empty((len(y), len(lengths) * functions))
    for i in range(len(y)):
        own = y[i] - (functions == 1)
        for c in range(functions):
            target = 1.0 if c == own else -1.0
            for t in range(len(lengths)):
                slack = max(1 - target * (values[i, c] + lengths[t] * change[i, c]), 0.0)
                loss[t, c] += cost[i] * slack * slack
                row_slopes[i, t * functions + c] = -2 * cost[i] * target * slack
    return row_slopes


@jit
def _line_search(
    values: np.ndarray, change: np.ndarray, targets: np.ndarray, cost: np.ndarray, slope: np.ndarray, bend: np.ndarray
) -> tuple[np.ndarray, float]:
    """Each function's best step length, by guarded Newton steps on a piecewise quadratic, and the total loss there."""
    lengths, total = np.zeros(len(slope)), 0.0
    slack, speed = np.ascontiguousarray((1 - targets * values).T), np.ascontiguousarray((targets * change).T)
    for c in range(len(slope)):
        length, low, high, loss = 0.0, 0.0, np.inf, 0.0
        for _ in range(30):
            first, second, loss = slope[c] + length * bend[c], bend[c], 0.0
            for i in range(len(cost)):
                gap = slack[c, i] - length * speed[c, i]
                weight = cost[i] if gap > 0 else 0.0
                first -= 2 * weight * gap * speed[c, i]
                second += 2 * weight * speed[c, i] ** 2
                loss += weight * gap * gap
            low, high = (length, high) if first < 0 else (low, length)
            better = length - first / second if second > 0 else length
            if abs(better - length) <= 1e-6 * length or high == 0:
                break
            length = better if low < better < high else (low + high) / 2
        lengths[c], total = length, total + loss
    return lengths, total
