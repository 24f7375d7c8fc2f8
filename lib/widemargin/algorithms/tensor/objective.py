"""The objective F, and its gradient once the codes are solved for. Both are sums over rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from widemargin.algorithms.tensor import codes
from widemargin.algorithms.tensor.factors import Factors, Samples, product
from widemargin.algorithms.tensor.linear import shortfalls, with_ones
from widemargin.core.blocks import Block
from widemargin.core.dataset import add
from widemargin.core.matrices import Matrix
from widemargin.core.threads import parallel_map, slices

R = TypeVar("R")
#: Rows are cut by their count alone, so that the order of sums does not depend on the number of cores.
_SHARD_ROWS = 1024
_COLD_SWEEPS, _WARM_SWEEPS, _FREE_SWEEPS = 12, 2, 2000
_NO_PULL = np.empty((0, 0)), np.empty(0, np.int64), np.empty((0, 0))


def label_free_codes(factors: Factors, X: Matrix) -> np.ndarray:
    """Each row's non-negative least-squares projection."""
    G, basis = factors.gram(), factors.bases()
    U = np.zeros((X.shape[0], factors.rank))
    for rows in slices(len(U), _SHARD_ROWS):
        P = product(Samples(X[rows], factors).projections(basis))
        codes.project(G, P, U[rows], _COLD_SWEEPS, *_NO_PULL)
    return U


class Shard:
    """A few rows with their latest codes, from which the next are solved."""

    def __init__(self, block: Block, factors: Factors, dtype: Any) -> None:
        self.samples, self.y, self.w = Samples(block.X, factors, dtype), block.y.astype(np.int64), block.w
        self.energy = float(block.w @ self.samples.energies())
        self.codes = np.zeros((len(block), factors.rank))
        self.projections: list[np.ndarray] = []


class Rows:
    """A block that is worked on many times, by all cores."""

    def __init__(self, block: Block, factors: Factors, dtype: Any = np.float32) -> None:
        self.block = block
        size = _SHARD_ROWS if len(block) > 4 * _SHARD_ROWS else max(256, -(-len(block) // 4))
        self.shards = [Shard(block.take(rows), factors, dtype) for rows in slices(len(block), size)]

    def total(self, summarise: Callable[[Shard], R]) -> R:
        return add(parallel_map(summarise, self.shards))

    def coded(self) -> Block:
        block = self.block
        return Block(np.concatenate([shard.codes for shard in self.shards]), block.y, block.w, block.key)


@dataclass(frozen=True)
class Objective:
    """F = [Σ w‖x − Bu‖² + margin·(Σ w·hinge² + ridge‖W‖²)] / energy + Σ sparsityₖ‖Uₖ‖₁."""

    energy: float  # Σ w‖x‖² over all rows
    sparsity: np.ndarray
    margin: float = 0.0
    ridge: float = 1.0
    free: bool = False  # whether codes minimise all of F, and not its first term alone

    def penalty(self, factors: Factors, W: np.ndarray) -> float:
        size = self.margin * self.ridge * np.square(W[:-1]).sum() / self.energy
        return float(size + self.sparsity @ [mode.sum() for mode in factors.modes])

    def loss(self, shard: Shard, G: np.ndarray, W: np.ndarray) -> float:
        """A shard's terms of F at its present codes."""
        U = shard.codes
        terms = np.einsum("ip,ip->i", U, U @ G - 2 * product(shard.projections))
        if self.margin:
            terms += self.margin * np.square(shortfalls(U, shard.y, W)).sum(axis=1)
        return float(shard.energy + shard.w @ terms) / self.energy

    def sums(self, rows: Rows, factors: Factors, W: np.ndarray) -> tuple[Any, ...]:
        """Solve for the rows' codes. Returns their terms of F, and its derivatives by G, W and each part's basis."""
        G, bases = factors.gram(), factors.bases()

        def summarise(shard: Shard) -> tuple[Any, ...]:
            U, w, sweeps = shard.codes, shard.w[:, None], _WARM_SWEEPS if shard.projections else _COLD_SWEEPS
            shard.projections = shard.samples.projections(bases)
            P, pull = product(shard.projections), np.zeros(U.shape)
            codes.project(G, P, U, sweeps, W, shard.y, pull if self.margin and not self.free else pull[:0])
            if self.margin and self.free:  # at their minimum, codes pass nothing on to the gradient
                codes.nudge(G, P, U, _FREE_SWEEPS, W, shard.y, self.margin)
            pull *= self.margin
            by_classifier = -2 * self.margin * with_ones(U).T @ (w * shortfalls(U, shard.y, W))
            by_basis = (shard.samples.sums(k, -2 * w * (U + pull), shard.projections) for k in range(len(bases)))
            return self.loss(shard, G, W), (w * (U + 2 * pull)).T @ U, by_classifier, *by_basis

        return rows.total(summarise)

    def gradient(
        self, sums: tuple[Any, ...], factors: Factors, W: np.ndarray
    ) -> tuple[float, list[np.ndarray], np.ndarray]:
        """From the total of :meth:`sums`: F, and its derivatives by each mode and by W."""
        loss, by_gram, by_classifier, *by_basis = sums
        overlaps, by_mode = factors.overlaps(), []
        for k, columns in enumerate(factors.columns()):
            linear = by_basis[k] if factors.views else factors.contracted(k, by_basis[0])
            quadratic = columns @ ((by_gram + by_gram.T) * product(overlaps, without=k))
            by_mode.append(factors.pooled(k, linear + quadratic) / self.energy + self.sparsity[k])
        shrink = 2 * self.margin * self.ridge * np.vstack([W[:-1], np.zeros(W.shape[1])])
        return loss + self.penalty(factors, W), by_mode, (by_classifier + shrink) / self.energy
