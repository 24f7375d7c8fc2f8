"""Gaussian summaries of each label's rows, and the sums from which they are made."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from widemargin.core.encoding import stored
from widemargin.core.matrices import Matrix, group_sums, is_sparse, scale_rows, squared_norms, stack


@stored("clusters")
@dataclass(frozen=True)
class Clusters:
    """``covariance`` has shape (K,) for the variance of every column, (K, d) for diagonals, or (K, d, d)."""

    label: np.ndarray
    weight: np.ndarray
    mean: Matrix
    covariance: np.ndarray

    def __len__(self) -> int:
        return len(self.label)

    @property
    def width(self) -> int:
        return int(self.mean.shape[1])

    def take(self, which: np.ndarray | slice) -> "Clusters":
        return Clusters(self.label[which], self.weight[which], self.mean[which], self.covariance[which])


def points(X: Matrix, label: np.ndarray, weight: np.ndarray, covariance_type: str) -> Clusters:
    """Rows as clusters without spread."""
    shape = {"spherical": (), "diag": (X.shape[1],), "full": (X.shape[1], X.shape[1])}[covariance_type]
    return Clusters(label, weight, X, np.zeros((len(label), *shape)))


def concatenate(parts: Sequence[Clusters]) -> Clusters:
    label, weight, covariance = (
        np.concatenate([getattr(p, n) for p in parts]) for n in ("label", "weight", "covariance")
    )
    return Clusters(label, weight, stack([part.mean for part in parts]), covariance)


def square(X: Matrix, order: int) -> np.ndarray:
    """Each row's second moment, in the form of a covariance array with ``order`` dimensions."""
    if order == 1:
        return squared_norms(X.astype(np.float64)) / X.shape[1]
    return np.square(X, dtype=np.float64) if order == 2 else np.einsum("ki,kj->kij", X, X, dtype=np.float64)


def by_cluster(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """One value for each cluster, shaped to broadcast against ``like``."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def hard_sums(X: Matrix, w: np.ndarray, group: np.ndarray, around: Clusters) -> tuple[np.ndarray, Matrix, np.ndarray]:
    """The weight, first and second moments of each group's rows, about its cluster's mean where rows are dense."""
    count, order = len(around), around.covariance.ndim
    offsets = X if is_sparse(X) else X - around.mean[group]
    if order == 3:
        second = np.zeros(around.covariance.shape)
        for k in np.unique(group):
            rows = offsets[group == k].astype(np.float64)
            second[k] = (rows.T * w[group == k]) @ rows
    elif order == 2:
        second = group_sums(np.square(offsets), group, w, count).astype(np.float64)
    else:
        second = np.bincount(group, w * squared_norms(offsets), count) / X.shape[1]
    return np.bincount(group, w, count), group_sums(offsets, group, w, count).astype(np.float64), second


def from_sums(around: Clusters, weight: np.ndarray, first: Matrix, second: np.ndarray) -> Clusters:
    """The clusters that such sums describe, less those that got next to nothing."""
    kept = np.flatnonzero(weight > 1e-9 * np.bincount(around.label, weight)[around.label])
    shift = scale_rows(first[kept], 1 / weight[kept])
    covariance = second[kept] / by_cluster(weight[kept], second) - square(shift, second.ndim)
    mean = shift if is_sparse(shift) else around.mean[kept] + shift
    covariance = covariance if covariance.ndim == 3 else np.maximum(covariance, 0)
    return Clusters(around.label[kept], weight[kept], mean.astype(np.float32), covariance)


def own_sums(clusters: Clusters) -> tuple[np.ndarray, Matrix, np.ndarray]:
    """The sums that :func:`from_sums` turns back into ``clusters``, so that new rows' sums can be added to them."""
    weight, covariance = clusters.weight, clusters.covariance
    if not is_sparse(clusters.mean):
        return weight, np.zeros(clusters.mean.shape), by_cluster(weight, covariance) * covariance
    return weight, scale_rows(clusters.mean, weight), weight * (covariance + square(clusters.mean, 1))


def pooled(parts: Clusters, group: np.ndarray, around: Clusters) -> Clusters:
    """Merge clusters into the groups that ``group`` names among ``around``."""
    weight, first, second = hard_sums(parts.mean, parts.weight, group, around)
    np.add.at(second, group, by_cluster(parts.weight, parts.covariance) * parts.covariance)
    return from_sums(around, weight, first, second)
