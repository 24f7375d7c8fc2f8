"""Refit the clusters' weights on all rows: ``min ½ w'Kw + C Σ squared hinge``, one-vs-rest.

The driver solves on a bounded, weighted subset of the rows. When that is not all of them, each pass brings back the
exact gradient, and a linear term corrects the subset's problem to agree with it, so the rounds head for the optimum of
all rows while the subset only supplies curvature. The first pass also redraws the subset from near the margins.

An update uses the same idea without passes over history. The old function was optimal for the old rows, so their loss
is replaced by the kept subset's, corrected to have no gradient there. Nothing pulls away from it but the new rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from widemargin.algorithms.contract import Training
from widemargin.algorithms.scm.kernel import Gaussians
from widemargin.algorithms.scm.params import SCMParams
from widemargin.core.blocks import Block, join
from widemargin.core.dataset import add
from widemargin.core.hashing import uniform
from widemargin.core.hinge import Hinge, signs, slopes
from widemargin.core.thin import thin_adjoint, thin_product
from widemargin.core.threads import slices

_PASSES = 3
_STEPS = 300
_LENGTHS = np.array([1.0, 0.6, 0.3, 0.1])  # the steps towards the subset's solution that a pass tries
_SUBSET_ROWS = 12  # for each cluster
_KEPT_ROWS = 4
_FAR_SHARE = 0.08  # how likely a row outside every margin is to be drawn, relative to one inside


@dataclass(frozen=True)
class Refined:
    weights: np.ndarray
    kept: Block
    steps: int
    converged: bool


@dataclass(frozen=True)
class Past:
    """What stands for the rows of earlier fits: the function that they gave, in the new basis's terms, and a subset."""

    pull: np.ndarray  # K(new clusters, old clusters) @ old weights, and a row of zeros for the biases
    rows: Block
    row_slopes: np.ndarray  # the subset's loss derivatives under the old function


def refine(
    basis: Gaussians, K: np.ndarray, training: Training, params: SCMParams, start: np.ndarray, past: Past | None = None
) -> Refined:
    classes, size = training.n_classes, subset_size(len(basis), params)
    max_steps = _STEPS if params.max_iter < 0 else params.max_iter
    sample = training.sample
    is_whole = training.complete and len(sample) <= size
    subset = sample if is_whole else _head(sample, size // 2)
    problem = _Problem(basis, K, subset, past, params.C, classes)
    weights, steps, converged = problem.hinge.minimise(
        start, params.tol * (1 if is_whole else 3), max_steps, problem.linear
    )
    if not is_whole:
        chances = _chances(problem.hinge.values(weights)[: len(subset)], subset, classes)
        rate = size / (training.rows * np.average(chances, weights=subset.w))
        del problem  # its features are the largest thing on the driver
        loss, gradient, subset = _pass(training, basis, weights[None], params.C, rate)
        loss, gradient = loss[0], gradient[0]
        problem = _Problem(basis, K, subset, past, params.C, classes)
        for remaining in range(_PASSES - 1, -1, -1):
            linear = problem.linear + gradient - problem.subset_gradient(weights)
            target, taken, converged = problem.hinge.minimise(weights, 0.5 * params.tol, max_steps, linear)
            steps += taken
            trials = weights + _LENGTHS[:, None, None] * (target - weights)
            losses, gradients, _ = _pass(training, basis, trials, params.C, 0)
            trials = np.concatenate([trials, weights[None]])
            losses, gradients = np.vstack([losses, loss]), np.concatenate([gradients, gradient[None]])
            objectives = losses + np.array([problem.rest(trial) for trial in trials])
            best, each = objectives.argmin(axis=0), np.arange(weights.shape[1])
            weights, gradient, loss = trials[best, :, each].T, gradients[best, :, each].T, losses[best, each]
            if not remaining or (objectives[-1] - objectives[best, each]).sum() < 2 * params.tol * loss.sum():
                break
    return Refined(weights, _kept(problem, weights, _KEPT_ROWS * len(basis)), steps, converged)


def subset_size(clusters: int, params: SCMParams) -> int:
    return int(max(2 * clusters, min(max(_SUBSET_ROWS * clusters, 20_000), params.memory_mb * 2**19 / (4 * clusters))))


class _Problem:
    """The driver's problem: a subset of the rows, followed by the past's."""

    def __init__(
        self, basis: Gaussians, K: np.ndarray, subset: Block, past: Past | None, C: float, classes: int
    ) -> None:
        self.rows, self.classes = subset if past is None else join([subset, past.rows]), classes
        self._K, self._count = K, len(subset)
        self._targets, self._cost = signs(self.rows.y, classes), C * self.rows.w
        self.hinge = Hinge(basis.features(self.rows.X), K, self._targets, self._cost)
        self.linear = np.zeros((len(basis) + 1, self._targets.shape[1]))
        if past is not None:
            self.linear = -past.pull - self.hinge.pull_back(np.pad(past.row_slopes, ((len(subset), 0), (0, 0))))

    def subset_gradient(self, weights: np.ndarray) -> np.ndarray:
        row_slopes = slopes(self.hinge.values(weights), self._targets, self._cost)
        row_slopes[self._count :] = 0
        return self.hinge.pull_back(row_slopes)

    def rest(self, weights: np.ndarray) -> np.ndarray:
        """Each function's objective, less the loss on the rows that the subset stands for."""
        value = (weights[:-1] * (self._K @ weights[:-1].astype(self._K.dtype))).sum(axis=0) / 2
        if self._count < len(self.rows):
            slack = np.maximum(1 - self._targets * self.hinge.values(weights), 0)[self._count :]
            value += self._cost[self._count :] @ slack**2
        return value + (self.linear * weights).sum(axis=0)


def _head(sample: Block, count: int) -> Block:
    """About ``count`` rows of the sample, with every class at its full weight."""
    head = sample.take(np.union1d(np.arange(min(count, len(sample))), np.unique(sample.y, return_index=True)[1]))
    return head.weighted(np.bincount(sample.y, sample.w)[head.y] / np.bincount(head.y, head.w)[head.y])


def _chances(values: np.ndarray, rows: Block, classes: int) -> np.ndarray:
    """How much each row matters to the curvature: fully inside a margin, and less the farther outside all of them."""
    least = (signs(rows.y, classes) * values).min(axis=1)
    return np.clip(1 - 3 * (least - 1), _FAR_SHARE, 1)


def _drawn(rows: Block, chances: np.ndarray, salt: int) -> Block:
    """Each row with its chance, weighted so that the draw stands for all."""
    chances = np.minimum(chances, 1)
    kept = uniform(rows.key, salt) < chances
    return rows.take(kept).weighted(1 / chances[kept])


def _kept(problem: _Problem, weights: np.ndarray, count: int) -> Block:
    """About ``count`` rows that stand for all in later updates. Heavy rows are likelier, which evens out weights."""
    rows, count = problem.rows, max(count, 2000)
    if len(rows) <= count:
        return rows.merged()
    chances = _chances(problem.hinge.values(weights), rows, problem.classes) * rows.w
    chances /= np.sqrt(np.bincount(rows.y, chances))[rows.y]  # rare classes keep more than their share
    for _ in range(4):
        chances *= count / np.minimum(chances, 1).sum()
    return _drawn(rows, chances, salt=2 + int(np.round(rows.w.sum()))).merged()


def _pass(
    training: Training, basis: Gaussians, trials: np.ndarray, C: float, rate: float
) -> tuple[np.ndarray, np.ndarray, Block]:
    """For each trial's weights, every function's loss and its gradient; and rows drawn at ``rate`` by the first."""
    found = training.data.fold(partial(_summarise, basis, trials, C, rate, training.n_classes), _merge)
    assert found is not None
    return found


def _summarise(
    basis: Gaussians, trials: np.ndarray, C: float, rate: float, classes: int, block: Block
) -> tuple[np.ndarray, np.ndarray, Block]:
    count, _, functions = trials.shape
    weights = np.hstack(list(trials))
    loss, gradient, chances = np.zeros(count * functions), np.zeros(weights.shape), np.zeros(len(block))
    for part in slices(len(block), max(512, basis.tile_rows)):
        rows = block.take(part)
        phi = basis.features(rows.X)
        values = thin_product(phi, weights[:-1]) + weights[-1]
        row_slopes = slopes(values, np.tile(signs(rows.y, classes), count), C * rows.w)
        loss += (1 / (4 * C * rows.w)) @ np.square(row_slopes)
        gradient[:-1] += thin_adjoint(phi, row_slopes)
        gradient[-1] += row_slopes.sum(axis=0)
        chances[part] = rate * _chances(values[:, :functions], rows, classes) if rate else 0
    return loss.reshape(count, -1), np.array(np.hsplit(gradient, count)), _drawn(block, chances, salt=1)


def _merge(parts: Sequence[tuple[np.ndarray, np.ndarray, Block]]) -> tuple[np.ndarray, np.ndarray, Block]:
    return *add([part[:2] for part in parts]), join([part[2] for part in parts]).merged()
