"""Cluster each label's rows: seed on the sample, then pass over all rows with every label in the same pass."""

from dataclasses import replace
from functools import partial

import numpy as np

from widemargin.algorithms.contract import Training
from widemargin.algorithms.scm import em
from widemargin.algorithms.scm.clusters import Clusters, concatenate, from_sums, own_sums, points
from widemargin.algorithms.scm.params import SCMParams
from widemargin.algorithms.scm.threshold import threshold_clusters
from widemargin.core.blocks import Block
from widemargin.core.dataset import Dataset, add
from widemargin.core.kmeans import kmeans
from widemargin.core.matrices import group_indices, is_sparse, squared_norms
from widemargin.core.threads import parallel_map

_SEED_ROWS = 12  # for each cluster
_SEED_ROUNDS = 3
#: Each variance is raised by this share of the clusters' mean variance during EM, so that none can collapse.
_FLOOR_SHARE = 0.1


def component_count(params: SCMParams, rows: int) -> int:
    return params.n_components or int(np.clip(8 * rows**0.5, 200, 2500))


def share_out(total: int, class_weight: np.ndarray, available: np.ndarray) -> np.ndarray:
    """Clusters for each class, by the square root of its weight: at least one, and at most ``available``."""
    counts = np.minimum(available, 1)
    while (spare := total - counts.sum()) > 0 and (room := available - counts).any():
        claim = np.sqrt(class_weight) * (room > 0)
        ideal = spare * claim / claim.sum()
        extra = np.floor(ideal).astype(np.int64)
        extra[np.argsort(np.round(extra - ideal, 9), kind="stable")[: spare - extra.sum()]] += 1
        counts += np.minimum(extra, room)
    return counts


def cluster(training: Training, params: SCMParams) -> Clusters:
    sample = training.sample
    available = np.bincount(sample.y, minlength=training.n_classes)
    counts = share_out(component_count(params, _size(training)), training.class_weight, available)
    if training.complete and (counts == available).all():
        return points(sample.X, sample.y, sample.w, params.covariance_type)
    if params.clustering == "threshold":
        return threshold_clusters(training, counts, params)
    seeds = seeded(sample, counts, params)
    floor = variance_floor(seeds)
    if params.clustering == "em":  # a seed of a few rows says little about its own spread
        seeds = replace(seeds, covariance=(seeds.covariance + _typical(seeds)) / 2)
    return iterate(training.data, seeds, params.clustering, floor, params.cluster_passes, params.tol)


def absorb(old: Clusters, training: Training, params: SCMParams) -> Clusters:
    """Add new rows' moments to their label's clusters, after founding clusters where the model has grown."""
    assert training.carry is not None
    old, sample = replace(old, weight=old.weight * training.carry[old.label]), training.sample
    have = np.bincount(old.label, minlength=training.n_classes)
    weight = np.bincount(old.label, old.weight, training.n_classes) + training.class_weight
    available = have + np.bincount(sample.y, minlength=training.n_classes)
    total = component_count(params, int(weight.sum() * training.rows / training.class_weight.sum()))
    wanted = np.maximum(share_out(total, weight, available) - have, 0)
    if wanted.sum() > (spare := max(total - len(old), 0)):  # a class that is far behind may take K past its target
        wanted = np.where(wanted > have, wanted, wanted * spare // wanted.sum())
    both = old
    if wanted.any():
        founded = seeded(sample, wanted, params)
        both = concatenate([old, replace(founded, weight=np.zeros(len(founded)))])
    sums = training.data.fold(partial(em.kmeans_sums, both))
    assert sums is not None
    return from_sums(both, *add([own_sums(both), sums[:3]]))


def seeded(sample: Block, counts: np.ndarray, params: SCMParams) -> Clusters:
    """k-means within each class of the sample."""

    def seed(item: tuple[int, np.ndarray]) -> Clusters:
        label, members = item
        rows = sample.take(members[: max(200, _SEED_ROWS * counts[label])])
        rng = np.random.default_rng(params.random_state or 0)
        centres = kmeans(rows.X, rows.w, int(counts[label]), rng, _SEED_ROUNDS)
        count = centres.shape[0]
        around = points(centres, np.full(count, label), np.ones(count), params.covariance_type)
        return from_sums(around, *em.kmeans_sums(around, rows)[:3])

    return concatenate(parallel_map(seed, [item for item in group_indices(sample.y) if counts[item[0]]]))


def iterate(data: Dataset, clusters: Clusters, method: str, floor: float, passes: int, tol: float) -> Clusters:
    """Rounds of "em" or "kmeans", until the score per unit of weight gains less than ``tol``.

    Sparse rows are always assigned whole, since shared ones would make every mean dense.
    """
    is_soft, last = method == "em" and not is_sparse(clusters.mean), -np.inf
    for _ in range(passes):
        sums = data.fold(partial(em.em_sums, clusters, floor) if is_soft else partial(em.kmeans_sums, clusters))
        assert sums is not None
        clusters, score = from_sums(clusters, *sums[:3]), sums[3] / sums[0].sum()
        if abs(score - last) < tol * (1 if is_soft else abs(score)):
            break
        last = score
    return clusters


def variance_floor(clusters: Clusters) -> float:
    typical = _typical(clusters)
    within = float(np.mean(np.diag(typical) if typical.ndim == 2 else typical))
    return _FLOOR_SHARE * within + 1e-4 * float(squared_norms(clusters.mean).mean()) / clusters.width + 1e-30


def _typical(clusters: Clusters) -> np.ndarray:
    return np.average(clusters.covariance, axis=0, weights=clusters.weight)


def _size(training: Training) -> int:
    """Rows, counted so that a row of weight 2 is like two copies where that can be known."""
    return len(training.sample) if training.complete else training.rows
