"""Binary problems on which settings are tried: the classes that are most confused, on stratified samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from widemargin.algorithms.class_tree import confusion
from widemargin.core.blocks import Block
from widemargin.core.gram import MatrixGram
from widemargin.core.kernels import Basis, Kernel
from widemargin.core.solver import solve

#: One-vs-one errors come from few pairs, and so the others need not be solved.
_MOST_PAIRS = 16
#: Neighbours can be clean where a kernel is not, so each pair has at least this share of the confusion.
_LEAST_CONFUSION = 0.005
_FOLDS = 4
#: A trial needs only the sign of each decision value.
_TOL = 0.05
#: A setting that needs more steps than this for each row would be too slow on all rows, and is judged as it stands.
_STEPS_PER_ROW = 25


@dataclass(frozen=True)
class Pair:
    """Two classes, by their positions in the sample."""

    members: tuple[np.ndarray, np.ndarray]
    effort: float  # its share of a rung's rows. Their squares, the costs of kernel matrices, add up to about 1.


def confused_pairs(rows: Block, classes: int) -> list[Pair]:
    """The pairs that should account for most errors, the worst first."""
    low, high = np.triu_indices(classes, 1)
    confused = confusion(rows, classes)[low, high] if classes > 2 else np.ones(1)
    order = np.argsort(-confused, kind="stable")[:_MOST_PAIRS]
    efforts = np.sqrt(np.maximum(confused[order] / confused[order].sum(), _LEAST_CONFUSION))
    return [
        Pair((np.flatnonzero(rows.y == low[at]), np.flatnonzero(rows.y == high[at])), float(effort))
        for at, effort in zip(order, efforts)
    ]


@dataclass(frozen=True)
class Split:
    """Positions in the sample, and the share of the sample's weight for which the held-out ones stand."""

    fitted: np.ndarray
    held: np.ndarray
    weight: float


def splits(w: np.ndarray, pair: Pair, fitted: float, held: float) -> list[Split]:
    """At most ``fitted`` rows against the ``held`` last ones, with more folds if that many cannot be spared."""
    fitted, held = math.ceil(fitted * pair.effort), math.ceil(held * pair.effort)
    total, found = sum(map(len, pair.members)), []
    out = min(held, max(total - fitted, total // _FOLDS))
    for fold in range(min(_FOLDS, held // max(out, 1))):
        kept, left = [], []
        for rows in pair.members:
            count = min(math.ceil(len(rows) * out / total), len(rows) - 1)
            rows = np.roll(rows, fold * count)
            left.append(rows[len(rows) - count :])
            kept.append(rows[: min(len(rows) - count, math.ceil(len(rows) * fitted / total))])
        if sum(map(len, left)):
            found.append((np.concatenate(kept), np.concatenate(left)))
    weight = sum(w[rows].sum() for rows in pair.members) / w.sum()
    return [Split(kept, left, weight / len(found)) for kept, left in found]


class Duel:
    """A split under one scaling. Its inner products are computed once, and serve every gamma and C."""

    def __init__(self, rows: Block, split: Split) -> None:
        self._fitted, self._held = rows.take(split.fitted), rows.take(split.held)
        self._weight, positive = split.weight, self._fitted.y[-1]
        self._y, self._held_y = (np.where(part.y == positive, 1.0, -1.0) for part in (self._fitted, self._held))
        linear = Basis(Kernel("linear"), self._fitted.X)
        self._dots = linear.matrix(linear)

    def path(self, kernel: Kernel, penalties: Sequence[float]) -> np.ndarray:
        """For each rising C: the held-out error, smoothed and exact, and the share of support vectors, all weighted."""
        basis = Basis(kernel, self._fitted.X)
        gram, found = MatrixGram(basis.from_dots(self._dots)), []
        beta = residual = None
        for C in penalties:
            solved = solve(gram, self._y, C * self._fitted.w, _TOL, _STEPS_PER_ROW * len(basis), beta, residual)
            beta, residual = solved.beta, solved.residual
            found.append(solved)
        coef = np.column_stack([solved.beta for solved in found])
        support = np.flatnonzero(coef.any(axis=1))
        values = basis.take(support).product(self._held.X, coef[support]) + [solved.bias for solved in found]
        margins, w = np.nan_to_num(self._held_y[:, None] * values, nan=-1.0), self._held.w / self._held.w.sum()
        return self._weight * np.column_stack([w @ expit(-10 * margins), w @ (margins <= 0), (coef != 0).mean(axis=0)])
