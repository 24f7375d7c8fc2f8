"""The rule that puts a row in a cluster: the nearest centre, the nearest mode, or the top topic."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from widemargin.algorithms.mkl import plsa
from widemargin.algorithms.mkl.views import side_by_side
from widemargin.core.encoding import stored
from widemargin.core.kmeans import Centres, group_means, kmeans
from widemargin.core.matrices import Matrix, is_sparse
from widemargin.core.moments import column_moments

_ROUNDS = 10
_RESTARTS = 3


@stored("mkl.clusters")
@dataclass(frozen=True)
class Clusters:
    """Clusters of the views ``reads``, each multiplied by its factor. With no views there is one cluster."""

    reads: list[int]
    factors: list[float]
    centres: Matrix | None = None
    topics: plsa.Topics | None = None

    def __len__(self) -> int:
        if self.topics is not None:
            return len(self.topics)
        return 1 if self.centres is None else int(self.centres.shape[0])

    def __call__(self, views: list[Matrix]) -> np.ndarray:
        if len(self) == 1:
            return np.zeros(views[0].shape[0], np.int64)
        X = self.space(views)
        return self._centres.nearest(X) if self.topics is None else self.topics.top(X)

    def space(self, views: list[Matrix]) -> Matrix:
        return side_by_side([views[read] * np.float32(factor) for read, factor in zip(self.reads, self.factors)])

    @cached_property
    def _centres(self) -> Centres:
        return Centres(self.centres)


ONE_CLUSTER = Clusters([], [])


def fit_clusters(
    method: str, views: list[Matrix], w: np.ndarray, reads: list[int], counts: list[int], seed: int
) -> list[Clusters]:
    """One clustering for each of ``counts``, of at most so many clusters. Every view has the same total variance."""
    spreads = [float(column_moments(views[read], w).variance.sum()) for read in reads]
    factors = [spread**-0.5 if spread > 0 else 0.0 for spread in spreads]
    X = Clusters(reads, factors).space(views)

    def fit(count: int) -> Clusters:
        rng = np.random.default_rng(seed)
        if count >= len(w):
            return Clusters(reads, factors, X)
        if method == "plsa":
            return Clusters(reads, factors, topics=plsa.fit_topics(X, w, Centres(_means(X, w, count, rng)).nearest(X)))
        return Clusters(reads, factors, (_modes if method == "meanshift" else _means)(X, w, count, rng))

    return [fit(count) for count in counts]


def _means(X: Matrix, w: np.ndarray, count: int, rng: np.random.Generator) -> Matrix:
    tries = [kmeans(X, w, count, rng, _ROUNDS) for _ in range(1 if is_sparse(X) or X.size > 2e5 else _RESTARTS)]
    return min(tries, key=lambda centres: w @ Centres(centres).two_nearest(X)[1][:, 0])


def _modes(X: Matrix, w: np.ndarray, count: int, rng: np.random.Generator) -> Matrix:
    """Mean shift whose flat window holds the nearest rows. In many dimensions no fixed radius suits all places."""
    points, reach, rows = kmeans(X, w, 3 * count, rng, 2), max(1, len(w) // (2 * count)), Centres(X)
    window = np.empty((0, 0), np.intp)
    for _ in range(3 * _ROUNDS):
        distance = rows.squared_distances(points)
        nearest = np.sort(np.argpartition(distance, reach - 1, axis=1)[:, :reach], axis=1)
        if np.array_equal(nearest, window):
            break
        window, members = nearest, nearest.ravel()
        points = group_means(X[members], np.repeat(np.arange(len(window)), reach), w[members])
    density_order = np.argsort(np.take_along_axis(distance, window, axis=1).mean(axis=1), kind="stable")
    covered, modes = np.zeros(len(w), bool), []
    for point in density_order:  # a window that mostly repeats denser ones has found the same mode
        if len(modes) < count and covered[window[point]].mean() < 0.5:
            modes.append(point)
            covered[window[point]] = True
    return points[np.array(modes)]
