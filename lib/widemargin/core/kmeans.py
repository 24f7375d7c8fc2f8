"""Weighted k-means on rows that are in memory, dense or sparse."""

import numpy as np

from widemargin.core.jit import jit
from widemargin.core.kernels import TILE_VALUES, Basis, Kernel
from widemargin.core.matrices import Matrix, group_sums, scale_rows, squared_norms
from widemargin.core.threads import parallel_slices


@jit
def _two_nearest(dots: np.ndarray, norms: np.ndarray, index: np.ndarray, distance: np.ndarray) -> None:
    for i in range(len(dots)):
        best = second = np.inf
        at = then = 0
        for j in range(len(norms)):
            value = norms[j] - 2.0 * dots[i, j]
            if value < second:
                if value < best:
                    second, then, best, at = best, at, value, j
                else:
                    second, then = value, j
        index[i, 0], index[i, 1], distance[i, 0], distance[i, 1] = at, then, best, second


class Centres(Basis):
    """Points to find the nearest of."""

    def __init__(self, centres: Matrix, dtype: type = np.float32) -> None:
        super().__init__(Kernel("linear"), centres, dtype)

    def two_nearest(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest two centres, and its squared distances from them less its own squared norm."""
        index, distance = np.empty((X.shape[0], 2), np.int64), np.empty((X.shape[0], 2))

        def search(rows: slice) -> None:
            _two_nearest(self.matrix(X[rows]), self.norms, index[rows], distance[rows])

        parallel_slices(search, X.shape[0], len(self) * (self.cost + 32), max(256, TILE_VALUES // 4 // len(self)))
        return index, distance

    def nearest(self, X: Matrix) -> np.ndarray:
        return self.two_nearest(X)[0][:, 0]

    def squared_distances(self, X: Matrix) -> np.ndarray:
        """Shape (rows, centres)."""
        return np.maximum(squared_norms(X).astype(self.dtype)[:, None] - 2 * self.matrix(X) + self.norms, 0)


def group_means(X: Matrix, group: np.ndarray, w: np.ndarray) -> Matrix:
    """The weighted means of the groups that have rows, in order of group."""
    weight = np.bincount(group, w)
    filled = np.flatnonzero(weight)
    return scale_rows(group_sums(X, group, w, len(weight))[filled], 1 / weight[filled]).astype(np.float32)


def kmeans(X: Matrix, w: np.ndarray, count: int, rng: np.random.Generator, rounds: int = 5) -> Matrix:
    """At most ``count`` centres, by Lloyd's rounds from rows drawn in proportion to their weight and distance."""
    if count >= len(w):
        return X
    centres = X[_seeds(X, w, count, rng)]
    for _ in range(rounds):
        centres = group_means(X, Centres(centres).nearest(X), w)
    return centres


def _seeds(X: Matrix, w: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """k-means++ in doubling batches, so that a thousand seeds cost ten matrix products."""
    norms, distance = squared_norms(X), np.full(len(w), np.inf)
    seeds = batch = np.array([np.argmax(w / rng.exponential(size=len(w)))])
    while len(seeds) < count:
        distance = np.minimum(distance, np.maximum(Centres(X[batch]).two_nearest(X)[1][:, 0] + norms, 0))
        distance[seeds] = -1
        batch = np.argsort(-w * distance / rng.exponential(size=len(w)))[: min(len(seeds), count - len(seeds))]
        seeds = np.concatenate([seeds, batch])
    return seeds
