"""The rule that puts a row in a cluster: the nearest centre, the nearest mode, or the top topic."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from widemargin.algorithms.mkl import plsa
from widemargin.core.encoding import stored
from widemargin.core.kmeans import Centres, group_means, kmeans
from widemargin.core.matrices import Matrix, dense, is_sparse, take_columns
from widemargin.core.moments import column_moments

_ROUNDS = 10
_RESTARTS = 3
#: A sparse view is clustered on this many of its columns, the most varied. Its centres would be dense anyway.
_SPARSE_COLUMNS = 512


@stored("mkl.clusters")
@dataclass(frozen=True)
class Clusters:
    """Clusters of some ``columns`` of the views ``reads``, each times its factor. With no views there is one."""

    reads: list[int]
    columns: list[np.ndarray]
    factors: list[float]
    centres: np.ndarray | None = None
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

    def space(self, views: list[Matrix]) -> np.ndarray:
        parts = zip(self.reads, self.columns, self.factors)
        return np.hstack([dense(take_columns(views[read], at)) * np.float32(factor) for read, at, factor in parts])

    @cached_property
    def _centres(self) -> Centres:
        return Centres(self.centres)


ONE_CLUSTER = Clusters([], [], [])


def fit_clusters(
    method: str, views: list[Matrix], w: np.ndarray, reads: list[int], counts: list[int], seed: int
) -> list[Clusters]:
    """One clustering for each of ``counts``, of at most so many clusters. Every view has the same total variance."""
    columns, factors = [], []
    for read in reads:
        moments = column_moments(views[read], w)
        varied = np.sort(np.argsort(-moments.variance)[: _SPARSE_COLUMNS if is_sparse(views[read]) else None])
        spread = float(moments.variance[varied].sum())
        columns.append(moments.columns[varied] if len(varied) else np.zeros(1, np.int64))
        factors.append(spread**-0.5 if spread > 0 else 0.0)
    unfitted = Clusters(reads, columns, factors)
    X = unfitted.space(views)

    def fit(count: int) -> Clusters:
        rng = np.random.default_rng(seed)
        if count >= len(w):
            return replace(unfitted, centres=X)
        if method == "plsa":
            return replace(unfitted, topics=plsa.fit_topics(X, w, Centres(_means(X, w, count, rng)).nearest(X)))
        return replace(unfitted, centres=(_modes if method == "meanshift" else _means)(X, w, count, rng))

    return [fit(count) for count in counts]


def _means(X: np.ndarray, w: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    tries = [kmeans(X, w, count, rng, _ROUNDS) for _ in range(1 if X.size > 2e5 else _RESTARTS)]
    return min(tries, key=lambda centres: w @ Centres(centres).two_nearest(X)[1][:, 0])


def _modes(X: np.ndarray, w: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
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
    covered = np.zeros(len(w), bool)
    modes: list[int] = []
    for point in density_order:  # a window that mostly repeats denser ones has found the same mode
        if len(modes) < count and covered[window[point]].mean() < 0.5:
            modes.append(point)
            covered[window[point]] = True
    return points[np.array(modes)]
