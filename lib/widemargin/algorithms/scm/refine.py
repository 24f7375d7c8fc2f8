"""Refit the clusters' weights on all rows: ``min ½ w'Kw + C Σ squared hinge``, one-vs-rest.

The driver solves on a bounded, weighted subset of the rows. When that is not all of them, each pass brings back the
exact gradient, and a linear term corrects the subset's problem to agree with it, so the rounds head for the optimum of
all rows while the subset only supplies curvature. A proximal term makes up for the curvature that it lacks. The
first pass also redraws the subset from near the margins.

An update uses the same idea without passes over history. The old function was optimal for the old rows, so their loss
is replaced by the kept subset's, corrected to have no gradient there. Nothing pulls away from it but the new rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from widemargin.algorithms.contract import Training
from widemargin.algorithms.scm.kernel import Gaussians
from widemargin.algorithms.scm.params import SCMParams
from widemargin.core.blocks import Block, join
from widemargin.core.dataset import add
from widemargin.core.hashing import uniform
from widemargin.core.hinge import Hinge, losses_along, signs, slopes
from widemargin.core.thin import thin_adjoint, thin_product
from widemargin.core.threads import slices

_ROUNDS = 3  # always all of them, so that the number of passes depends on neither the rows nor rounding
_STEPS = 300
_LENGTHS = np.array([1.6, 1.0, 0.4])  # the steps towards the subset's solution that a pass tries
_SUBSET_ROWS = 12  # for each cluster
_STIFFNESS = 0.25
_LEAST_SUBSET = 10_000
_KEPT_ROWS = 4
_KEPT_BYTES = 3e6  # narrow rows are cheap, so up to three times as many are kept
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
    trust: float  # the share of the correction that is applied
    unseen: np.ndarray  # for each function, the weight of dropped rows that a row inside its margin stands for


def refine(
    basis: Gaussians, K: np.ndarray, training: Training, params: SCMParams, start: np.ndarray, past: Past | None = None
) -> Refined:
    classes, sample = training.n_classes, training.sample
    affordable = max(2 * len(basis), params.memory_mb * 2**19 // (4 * len(basis)))  # features take half of the memory
    size = min(max(_SUBSET_ROWS * len(basis), _LEAST_SUBSET), affordable)
    is_whole = training.complete and len(sample) <= affordable
    subset = sample if is_whole else _head(sample, size // 2)
    if not (is_whole or past):  # at its own weight, a subset is regularised as its size needs
        subset = subset.weighted(len(subset) / training.rows)
    # The past's subset lacks the curvature of the rows that it dropped, and without that new rows would be overfitted.
    stiffness = _STIFFNESS * params.C * past.unseen if past else 0.0
    problem = _Problem(basis, K, subset, past, params, classes, start if start.any() else None, stiffness)
    moved = stiffness * (np.pad(K @ start[:-1], ((0, 1), (0, 0))) - past.pull) if past else 0.0  # as the clusters have
    weights, steps, converged = problem.minimise(start, 1 if is_whole else 3, moved)
    if not is_whole:
        # φ·rarity is the number of clusters for each unit of weight around a row. Rows are drawn in proportion to a
        # blend of that and its mean, so that every basis function has rows to hold it.
        rarity = np.append(1 / (K @ basis.clusters.weight), len(basis) / basis.clusters.weight.sum())[:, None]
        chances = _chances(problem.hinge.values(weights), problem.rows, classes) * problem.hinge.values(rarity)[:, 0]
        rate = rarity * size / (training.rows * np.average(chances[: len(subset)], weights=subset.w))
        del problem  # its features are the largest thing on the driver
        probe = _Probe(basis, classes, params.C, weights)
        (loss,), (gradient,), subset = _pass(training, replace(probe, rate=rate))
        # Rows outside the subset bend the loss in directions that it cannot see, the more so the sparser it is.
        unseen = max(float(np.median(subset.w)) - training.class_weight.sum() / training.rows, 0)
        problem = _Problem(basis, K, subset, past, params, classes, weights, _STIFFNESS * params.C * unseen)
        weights, taken, converged = _corrected(problem, training, probe, loss, gradient)
        steps += taken
    kept = max(_KEPT_ROWS * len(basis), min(int(_KEPT_BYTES / training.row_bytes), 12 * len(basis)), 2000)
    return Refined(weights, _kept(problem, weights, min(kept, affordable // 2)), steps, converged)


def _corrected(
    problem: "_Problem", training: Training, probe: "_Probe", loss: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, int, bool]:
    """Rounds from the probe's weights, at which all rows have this loss and gradient. Each takes one pass."""
    weights, steps, lengths, each = probe.weights, 0, np.append(_LENGTHS, 0), np.arange(len(loss))
    for number in range(1, _ROUNDS + 1):
        target, taken, converged = problem.minimise(weights, 0.5, gradient - problem.subset_gradient(weights))
        step, steps = target - weights, steps + taken
        probe = replace(probe, weights=weights, step=step, wants_gradient=number < _ROUNDS)
        losses, gradients, _ = _pass(training, probe)
        losses, gradients = np.vstack([losses, loss]), np.concatenate([gradients, gradient[None]])
        objectives = losses + problem.rest_along(weights, step, lengths)
        best = objectives.argmin(axis=0)
        weights, gradient, loss = weights + lengths[best] * step, gradients[best, :, each].T, losses[best, each]
        problem.stiffness /= max(float(np.median(lengths[best])), 0.2) ** 2
    return weights, steps, converged


class _Problem:
    """The driver's problem: a subset of the rows, followed by the past's."""

    def __init__(
        self,
        basis: Gaussians,
        K: np.ndarray,
        subset: Block,
        past: Past | None,
        params: SCMParams,
        classes: int,
        near: np.ndarray | None,
        stiffness: np.ndarray | float = 0.0,
    ) -> None:
        self.rows, self.classes = subset if past is None else join([subset, past.rows]), classes
        self.params, self.stiffness, self._K, self._count = params, stiffness, K, len(subset)
        self._targets, self._cost = signs(self.rows.y, classes), params.C * self.rows.w
        phi = basis.features(self.rows.X)
        self.hinge = Hinge(phi, K, self._targets, self._cost, near, float(np.mean(stiffness)))
        self.linear = np.zeros((len(basis) + 1, self._targets.shape[1]))
        if past is not None:
            old_slopes = np.pad(past.row_slopes, ((len(subset), 0), (0, 0)))
            self.linear = -past.trust * (past.pull + self.hinge.pull_back(old_slopes))

    def minimise(
        self, start: np.ndarray, slack: float, correction: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, int, bool]:
        """To ``slack`` times the tolerance."""
        max_steps = _STEPS if self.params.max_iter < 0 else self.params.max_iter
        return self.hinge.minimise(start, slack * self.params.tol, max_steps, self.linear + correction, self.stiffness)

    def subset_gradient(self, weights: np.ndarray) -> np.ndarray:
        row_slopes = slopes(self.hinge.values(weights), self._targets, self._cost)
        row_slopes[self._count :] = 0
        return self.hinge.pull_back(row_slopes)

    def rest_along(self, weights: np.ndarray, step: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Each function's objective at each length, less a constant and the loss that the subset stands for."""
        pull, bend = thin_product(self._K, weights[:-1]), thin_product(self._K, step[:-1])
        slope = (pull * step[:-1]).sum(axis=0) + (self.linear * step).sum(axis=0)
        rest = np.outer(lengths, slope) + np.outer(lengths**2 / 2, (bend * step[:-1]).sum(axis=0))
        if self._count < len(self.rows):
            past = slice(self._count, None)
            values, change = self.hinge.values(weights)[past], self.hinge.values(step)[past]
            losses_along(values, change, lengths, self.rows.y[past], self._cost[past], rest)
        return rest


def _head(sample: Block, count: int) -> Block:
    """About ``count`` rows of the sample, with every class at its full weight."""
    head = sample.head(count)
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
    rows = problem.rows
    if len(rows) <= count:
        return rows.merged()
    chances = _chances(problem.hinge.values(weights), rows, problem.classes) * rows.w
    chances /= np.sqrt(np.bincount(rows.y, chances))[rows.y]  # rare classes keep more than their share
    for _ in range(4):
        chances *= count / np.minimum(chances, 1).sum()
    return _drawn(rows, chances, salt=2 + int(np.round(rows.w.sum()))).merged()


@dataclass(frozen=True)
class _Probe:
    """What a pass measures: at ``weights``, or at each of ``_LENGTHS`` along ``step`` from them."""

    basis: Gaussians
    classes: int
    C: float
    weights: np.ndarray
    step: np.ndarray | None = None
    wants_gradient: bool = True
    rate: np.ndarray | None = None  # the weights of a function that gives the rate at which rows are drawn

    def __call__(self, block: Block) -> tuple[np.ndarray, np.ndarray, Block]:
        """For each length, every function's loss and its gradient; and the rows drawn."""
        functions, lengths = self.weights.shape[1], np.zeros(1) if self.step is None else _LENGTHS
        columns = np.hstack([part for part in (self.weights, self.step, self.rate) if part is not None])
        moving = slice(0 if self.step is None else functions, functions * (1 if self.step is None else 2))
        loss, gradient = np.zeros((len(lengths), functions)), np.zeros((len(columns), len(lengths) * functions))
        start, last, cost = np.empty((len(block), functions)), np.empty(len(block)), self.C * block.w
        for part in slices(len(block), max(1024, self.basis.tile_rows)):
            phi = self.basis.features(block.X[part])
            values = thin_product(phi, columns[:-1]) + columns[-1]
            start[part], last[part], change = values[:, :functions], values[:, -1], values[:, moving].copy()
            row_slopes = losses_along(start[part], change, lengths, block.y[part], cost[part], loss)
            if self.wants_gradient:
                gradient[:-1] += thin_adjoint(phi, row_slopes)
                gradient[-1] += row_slopes.sum(axis=0)
        drawn = block.take(np.arange(0))
        if self.rate is not None:
            drawn = _drawn(block, last * _chances(start, block, self.classes), salt=1)
        return loss, np.array(np.hsplit(gradient, len(lengths))), drawn


def _pass(training: Training, probe: _Probe) -> tuple[np.ndarray, np.ndarray, Block]:
    found = training.data.fold(probe, _merge)
    assert found is not None
    return found


def _merge(parts: Sequence[tuple[np.ndarray, np.ndarray, Block]]) -> tuple[np.ndarray, np.ndarray, Block]:
    loss, gradient = add([part[:2] for part in parts])
    return loss, gradient, join([part[2] for part in parts]).merged()
