"""Threshold clustering: a row joins the nearest centre within a distance, or else founds a cluster."""

from collections.abc import Sequence

import numpy as np

from widemargin.algorithms.contract import Training
from widemargin.algorithms.scm import em
from widemargin.algorithms.scm.clusters import Clusters, concatenate, from_sums, points, pooled
from widemargin.algorithms.scm.params import SCMParams
from widemargin.core.blocks import Block
from widemargin.core.dataset import add
from widemargin.core.jit import jit
from widemargin.core.kmeans import Centres
from widemargin.core.matrices import Matrix, group_indices
from widemargin.core.threads import parallel_map, slices


def threshold_clusters(training: Training, counts: np.ndarray, params: SCMParams) -> Clusters:
    """One pass of threshold clustering: within each block, and then over the blocks' weighted centres.

    Every block starts from the leaders that the sample gives, so only rows far from all of them depend on the blocks.
    """

    def lead(item: tuple[int, np.ndarray]) -> tuple[Clusters, float]:
        label, members = item
        X = training.sample.X[members[: max(2000, 12 * counts[label])]]
        chosen, threshold = _leaders_for(X, int(counts[label]))
        return points(X[chosen], np.full(len(chosen), label), np.zeros(len(chosen)), params.covariance_type), threshold

    found = parallel_map(lead, group_indices(training.sample.y))
    leaders, thresholds = concatenate([part for part, _ in found]), np.array([threshold for _, threshold in found])

    def merge(parts: Sequence[tuple[tuple, Clusters]]) -> tuple[tuple, Clusters]:
        return add([sums for sums, _ in parts]), _follow(concatenate([far for _, far in parts]), thresholds, counts)

    def summarise(block: Block) -> tuple[tuple, Clusters]:
        is_far = em.nearest_cluster(leaders, block.X, block.y)[1] > thresholds[block.y]
        far = block.take(is_far).merged()
        founders = _follow(points(far.X, far.y, far.w, "spherical"), thresholds, counts)
        founders = points(founders.mean, founders.label, founders.weight, params.covariance_type)
        founded = from_sums(founders, *em.kmeans_sums(founders, far)[:3]) if len(far) else founders
        return em.kmeans_sums(leaders, block.take(~is_far))[:3], founded

    result = training.data.fold(summarise, merge)
    assert result is not None
    return concatenate([from_sums(leaders, *result[0]), result[1]])


def _follow(parts: Clusters, thresholds: np.ndarray, counts: np.ndarray) -> Clusters:
    """Threshold clustering of weighted centres. Outliers may add a quarter to each class's count, and no more."""
    merged = []
    for label, members in group_indices(parts.label):
        own = parts.take(members)
        around = own.take(_leaders(own.mean, thresholds[label], 1 + counts[label] // 4))
        merged.append(pooled(own, Centres(around.mean).nearest(own.mean), around))
    return concatenate(merged) if merged else parts


def _leaders_for(X: Matrix, count: int) -> tuple[np.ndarray, float]:
    """The smallest squared threshold, by bisection, that gives at most ``count`` leaders, and those leaders."""
    high = 4 * float(Centres(X[:1]).squared_distances(X).max()) + 1e-30
    low, best = high * 1e-7, np.zeros(1, np.intp)
    for _ in range(10):
        middle = (low * high) ** 0.5
        if len(chosen := _leaders(X, middle, count + 1)) > count:
            low = middle
        else:
            high, best = middle, chosen
    return best, high


def _leaders(X: Matrix, threshold: float, most: int) -> np.ndarray:
    """The first ``most`` rows, in order, that are farther than the threshold from every earlier leader."""
    leaders = np.empty(0, np.intp)
    for part in slices(X.shape[0], 256):
        rows = np.arange(part.start, part.stop)
        if len(leaders):
            rows = rows[Centres(X[leaders]).squared_distances(X[part]).min(axis=1) > threshold]
        if len(rows):
            leaders = np.append(leaders, rows[_unclaimed(Centres(X[rows]).squared_distances(X[rows]) <= threshold)])
        if len(leaders) >= most:
            break
    return leaders[:most]


@jit
def _unclaimed(close: np.ndarray) -> np.ndarray:
    leads = np.ones(len(close), np.bool_)
    for i in range(len(close)):
        if leads[i]:
            for j in range(i + 1, len(close)):
                leads[j] &= not close[i, j]
    return leads
