"""One block's sums for a round of EM or k-means, for every label at once."""

import numpy as np
from scipy.linalg import solve_triangular

from widemargin.algorithms.scm.clusters import Clusters, hard_sums
from widemargin.core import tiles
from widemargin.core.blocks import Block
from widemargin.core.jit import jit
from widemargin.core.kernels import TILE_VALUES
from widemargin.core.kmeans import Centres
from widemargin.core.matrices import Matrix, group_indices, squared_norms
from widemargin.core.threads import slices

Sums = tuple[np.ndarray, Matrix, np.ndarray, float]


def nearest_cluster(clusters: Clusters, X: Matrix, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest cluster of its own label and the squared distance, which is infinite if there is none."""
    group, distance = np.zeros(len(y), np.intp), np.full(len(y), np.inf)
    for label, rows in group_indices(y):
        if (own := np.flatnonzero(clusters.label == label)).size:
            part = X[rows]
            index, found = Centres(clusters.mean[own]).two_nearest(part)
            group[rows], distance[rows] = own[index[:, 0]], np.maximum(found[:, 0] + squared_norms(part), 0)
    return group, distance


def kmeans_sums(clusters: Clusters, block: Block) -> Sums:
    """The sums of the rows nearest to each cluster, and a score that rises as their distances fall."""
    group, distance = nearest_cluster(clusters, block.X, block.y)
    return *hard_sums(block.X, block.w, group, clusters), -float(block.w @ distance)


def em_sums(clusters: Clusters, floor: float, block: Block) -> Sums:
    """The sums of the rows' responsibilities, about the clusters' means, and the rows' log-likelihood.

    ``floor`` is added to every variance.
    """
    weight, first = np.zeros(len(clusters)), np.zeros(clusters.mean.shape)
    second, likelihood = np.zeros(clusters.covariance.shape), 0.0
    for label, members in group_indices(block.y):
        own = np.flatnonzero(clusters.label == label)
        mixture = clusters.take(own)
        centre = (mixture.weight @ mixture.mean / mixture.weight.sum()).astype(np.float32)  # spares float32
        means = (mixture.mean - centre).astype(np.float64)
        for part in slices(len(members), TILE_VALUES // len(own)):
            X, w = block.X[members[part]] - centre, block.w[members[part]]
            share = _log_densities(X, means, mixture, floor)
            likelihood += _responsibilities(share, w)
            total, linear = share.sum(axis=0, dtype=np.float64), (share.T @ X).astype(np.float64)
            weight[own] += total
            first[own] += linear - total[:, None] * means
            second[own] += _second_moments(X, share, means, total, linear, second.ndim)
    return weight, first, second, likelihood


def _log_densities(X: np.ndarray, means: np.ndarray, mixture: Clusters, floor: float) -> np.ndarray:
    """log(prior × density), of shape (rows, clusters), without the constant in 2π."""
    covariance, width = mixture.covariance, X.shape[1]
    prior = np.log(mixture.weight / mixture.weight.sum())
    if covariance.ndim == 3:
        logs = np.empty((len(X), len(means)), np.float32)
        for k, root in enumerate(np.linalg.cholesky(covariance + floor * np.eye(width))):
            whitened = solve_triangular(root, (X - means[k]).T, lower=True)
            logs[:, k] = prior[k] - np.log(np.diag(root)).sum() - np.square(whitened).sum(axis=0) / 2
        return logs
    precision = 1 / (covariance + floor).reshape(len(means), -1)
    constant = prior + (np.log(precision) - means**2 * precision).sum(axis=1) / 2
    logs = X @ (means * precision).astype(np.float32).T
    squares = np.square(X) if covariance.ndim == 2 else squared_norms(X)[:, None]
    logs -= squares @ (precision / 2).astype(np.float32).T
    logs += constant.astype(np.float32)
    return logs


@jit
def _responsibilities(logs: np.ndarray, w: np.ndarray) -> float:
    """Turn each row into shares of its weight, in place. Returns the weighted log-likelihood."""
    likelihood = 0.0
    for i in range(len(logs)):
        row = logs[i]
        top, total = row[0], np.float32(0)
        for k in range(len(row)):
            top = row[k] if row[k] > top else top
        for k in range(len(row)):
            row[k] = tiles.exp(row[k] - top)
            total += row[k]
        factor = np.float32(w[i] / total)
        for k in range(len(row)):
            row[k] *= factor
        likelihood += w[i] * (top + np.log(total))
    return likelihood


def _second_moments(
    X: np.ndarray, share: np.ndarray, means: np.ndarray, total: np.ndarray, linear: np.ndarray, order: int
) -> np.ndarray:
    if order == 3:
        return np.array([((X - mean).T * share[:, k]) @ (X - mean) for k, mean in enumerate(means)])
    about_zero = means * (total[:, None] * means - 2 * linear)
    if order == 2:
        return share.T @ np.square(X) + about_zero
    return (squared_norms(X) @ share + about_zero.sum(axis=1)) / X.shape[1]
