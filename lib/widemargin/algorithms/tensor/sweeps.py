"""Alternating minimisation of F on rows in memory: codes, then the classifier, then each feature mode by column."""

from collections.abc import Iterator

import numpy as np

from widemargin.algorithms.tensor import codes
from widemargin.algorithms.tensor.factors import Factors, product
from widemargin.algorithms.tensor.linear import newton
from widemargin.algorithms.tensor.objective import Objective, Rows, Shard
from widemargin.core.dataset import MemoryDataset
from widemargin.core.jit import jit

_CODE_SWEEPS = 4
#: The sums of a true tensor serve every mode, so the modes are updated this often for each product with the rows.
_MODE_ROUNDS = 3
#: Progress is judged over this many sweeps.
_PATIENCE = 5


@jit
def _update_columns(columns: np.ndarray, G: np.ndarray, H: np.ndarray) -> None:
    """Minimise tr(U G U') − 2 tr(U'H) over each non-negative unit column in turn. Columns are stored as rows."""
    for j in range(len(columns)):
        target = H[j].copy()
        for other in range(len(columns)):
            if other != j:
                for i in range(len(target)):
                    target[i] -= G[j, other] * columns[other, i]
        norm, top = 0.0, 0
        for i in range(len(target)):
            norm += max(target[i], 0.0) ** 2
            top = i if target[i] > target[top] else top
        if norm > 0:
            for i in range(len(target)):
                columns[j, i] = max(target[i], 0.0) / np.sqrt(norm)
        elif G[j, j] > 0:  # a column that no code uses stays as it is, and may be taken up again
            for i in range(len(target)):
                columns[j, i] = i == top


def update_codes(objective: Objective, rows: Rows, factors: Factors, W: np.ndarray) -> float:
    """Improve the rows' codes, and return F."""
    G, bases = factors.gram(), factors.bases()

    def improve(shard: Shard) -> float:
        shard.projections = shard.samples.projections(bases)
        if objective.margin:
            codes.nudge(G, product(shard.projections), shard.codes, 2 * _CODE_SWEEPS, W, shard.y, objective.margin)
        else:
            codes.improve(G, product(shard.projections), shard.codes, _CODE_SWEEPS)
        return objective.loss(shard, G, W)

    return rows.total(improve) + objective.penalty(factors, W)


def update_modes(objective: Objective, rows: Rows, factors: Factors) -> Factors:
    """Improve every feature mode for the codes that :func:`update_codes` left."""

    def improved(k: int, H: np.ndarray) -> Factors:
        G = factors.pooled(k, factors.pooled(k, second * product(factors.overlaps(), without=k)).T)
        H = factors.pooled(k, H) - objective.sparsity[k] * objective.energy / 2
        columns = factors.modes[k].T.copy()
        _update_columns(columns, G, H.T.copy())
        return factors.with_modes([*factors.modes[:k], columns.T, *factors.modes[k + 1 :]])

    def correlate(shard: Shard, k: int = 0) -> tuple[np.ndarray, np.ndarray]:
        if k:
            shard.projections[k - 1] = shard.samples.project(k - 1, factors.columns()[k - 1])
        weighted = shard.w[:, None] * shard.codes
        return shard.samples.sums(k, weighted, shard.projections), weighted.T @ shard.codes

    modes = range(len(factors.modes))
    if factors.views:
        for k in modes:
            sums, second = rows.total(lambda shard, k=k: correlate(shard, k))  # type: ignore[misc]
            factors = improved(k, sums)
        return factors
    sums, second = rows.total(correlate)
    for k in [*modes] * _MODE_ROUNDS:
        factors = improved(k, factors.contracted(k, sums))
    return factors


def _extrapolated(new: Factors, old: Factors, reach: float) -> Factors:
    # With a reach below 1 and unit columns, some entry of every column stays positive.
    modes = [np.maximum(a + reach * (a - b), 0) for a, b in zip(new.modes, old.modes)]
    return new.with_modes([mode / np.linalg.norm(mode, axis=0) for mode in modes])


def _descending(
    objective: Objective, rows: Rows, factors: Factors, W: np.ndarray
) -> Iterator[tuple[Factors, np.ndarray, float]]:
    """Sweeps that overshoot along their last move, and fall back to the plain update when F would rise."""
    value, plain, reach = update_codes(objective, rows, factors, W), factors, 0.4
    while True:
        yield factors, W, value
        if objective.margin:
            W = newton([MemoryDataset.of_block(rows.coded())], W, objective.ridge, 0.0, passes=2)[0]
        last, plain = plain, update_modes(objective, rows, factors)
        before = [shard.codes.copy() for shard in rows.shards]
        factors = _extrapolated(plain, last, reach)
        if (reached := update_codes(objective, rows, factors, W)) <= value:
            reach = min(0.95, 1.1 * reach)
        else:
            for shard, saved in zip(rows.shards, before):
                shard.codes = saved
            factors, reach, reached = plain, reach / 1.5, update_codes(objective, rows, plain, W)
            if reached > value:  # by rounding
                return
        value = reached


def alternate(
    objective: Objective, rows: Rows, factors: Factors, W: np.ndarray, sweeps: int, tol: float
) -> tuple[Factors, np.ndarray, list[float]]:
    """Sweep until F falls by less than a share ``tol``. Returns F at the start and after each sweep too."""
    trace: list[float] = []
    for state in _descending(objective, rows, factors, W):
        factors, W, value = state
        trace.append(value)
        if len(trace) > sweeps or (len(trace) > _PATIENCE and trace[-1 - _PATIENCE] - value <= tol * value):
            break
    return factors, W, trace
