"""Quasi-Newton descent of F over the factors and the classifier at once, on a sample and then on all rows."""

from functools import partial
from typing import Any

import numpy as np
import scipy  # its optimisers load on first use, which scoring never makes

from widemargin.algorithms.tensor.factors import Factors
from widemargin.algorithms.tensor.linear import shortfalls, with_ones
from widemargin.algorithms.tensor.objective import Objective, Rows
from widemargin.core.blocks import Block
from widemargin.core.dataset import Dataset

#: Steps on the sample between two passes over all rows.
_STEPS_PER_PASS = 10
#: With more entries of the factors than this, the optimiser's own work would outweigh that of F.
_MOST_MOVING = 60_000


class Descent:
    """F as a function of one vector: the modes before their columns are normalised, then the whitened classifier."""

    def __init__(self, objective: Objective, rows: Rows, factors: Factors, W: np.ndarray) -> None:
        """``rows`` must hold their codes for these factors."""
        self._objective, self._rows, self._factors, self._W = objective, rows, factors, W
        self._edges = np.cumsum([mode.size for mode in factors.modes])
        coded = rows.coded()
        inside = coded.w * (shortfalls(coded.X, coded.y, W) != 0).mean(axis=1)
        design = with_ones(coded.X)
        curvature = (design.T * inside) @ design + np.diag([*[objective.ridge] * factors.rank, 1.0])
        self._whitener = np.linalg.inv(np.linalg.cholesky(curvature)).T * np.sqrt(coded.w.sum())
        self.point = np.concatenate([*(mode.ravel() for mode in factors.modes), np.zeros(W.size)])

    def state(self, point: np.ndarray) -> tuple[Factors, np.ndarray]:
        modes, _, W = self._unpacked(point)
        return self._factors.with_modes(modes), W

    def on_sample(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        return self._gradient(point, self._objective.sums(self._rows, *self.state(point)))

    def run(self, steps: int, tilt: Any = 0.0) -> list[float]:
        """Move ``point`` down F on the sample plus ``tilt @ point``, and return the values on the way."""
        start, trace, unit, moving = self.point, [], 0.0, self._moving(tilt)

        def placed(values: np.ndarray) -> np.ndarray:
            point = start.copy()
            point[moving] = values
            return point

        def value_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal unit
            value, gradient = self.on_sample(point := placed(values))
            unit = unit or max(value, 1e-12)  # the optimiser's tolerances are absolute
            return (value + np.sum(tilt * (point - start))) / unit, (gradient + tilt)[moving] / unit

        lower = np.where(moving < self._edges[-1], 0, -np.inf)
        found = scipy.optimize.minimize(
            value_and_gradient,
            start[moving],
            jac=True,
            method="L-BFGS-B",
            bounds=scipy.optimize.Bounds(lower, np.inf),
            callback=lambda intermediate_result: trace.append(float(intermediate_result.fun * unit)),
            options={"maxiter": steps, "maxfun": 2 * steps + 10, "ftol": 1e-7},
        )
        self.point = placed(found.x)
        return trace

    def _moving(self, tilt: Any) -> np.ndarray:
        """The variables to move: all, or else the classifier and the factors' entries with the steepest open slopes."""
        if self._edges[-1] <= _MOST_MOVING:
            return np.arange(len(self.point))
        slope = (self.on_sample(self.point)[1] + tilt)[: self._edges[-1]]
        steepness = np.where(self.point[: len(slope)] > 0, np.abs(slope), -slope)
        chosen = np.sort(np.argpartition(-steepness, _MOST_MOVING)[:_MOST_MOVING])
        return np.append(chosen, np.arange(len(slope), len(self.point)))

    def correct(self, data: Dataset, passes: int) -> list[float]:
        """Descend F on all rows, and return its value after each pass.

        A pass gives the true gradient. The sample's F, tilted to have that gradient, then stands in for many steps.
        The next pass keeps the move if F fell, and halves it otherwise.
        """
        trace: list[float] = []
        best = self.point
        for remaining in reversed(range(passes)):
            sums = data.fold(partial(_block_sums, self._objective, *self.state(self.point)))
            value, gradient = self._gradient(self.point, sums)
            if trace and value > trace[-1]:
                self.point, value = (best + self.point) / 2, trace[-1]
            else:
                best = self.point
                if remaining:
                    self.run(_STEPS_PER_PASS, gradient - self.on_sample(best)[1])
            trace.append(value)
        self.point = best
        return trace

    def _unpacked(self, point: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
        *parts, classifier = np.split(point, self._edges)
        # A step can end with a whole column at its bound. The trace of a constant gives that column a direction.
        raw = [part.reshape(mode.shape) for part, mode in zip(parts, self._factors.modes)]
        raw = [mode + 1e-3 * ~mode.any(axis=0) for mode in raw]
        norms = [np.linalg.norm(mode, axis=0) for mode in raw]
        W = self._W + self._whitener @ classifier.reshape(self._W.shape)
        return [mode / norm for mode, norm in zip(raw, norms)], norms, W

    def _gradient(self, point: np.ndarray, sums: Any) -> tuple[float, np.ndarray]:
        modes, norms, W = self._unpacked(point)
        value, by_mode, by_classifier = self._objective.gradient(sums, self._factors.with_modes(modes), W)
        along_sphere = [(g - mode * (g * mode).sum(axis=0)) / norm for g, mode, norm in zip(by_mode, modes, norms)]
        return value, np.concatenate([part.ravel() for part in (*along_sphere, self._whitener.T @ by_classifier)])


def _block_sums(objective: Objective, factors: Factors, W: np.ndarray, block: Block) -> tuple[Any, ...]:
    # In float64, since the steps that follow would magnify float32's dependence on how rows fall into blocks.
    return objective.sums(Rows(block, factors, np.float64), factors, W)
