"""Choose the clustering and the shrinkage on held-out folds, with the average kernel as the one to beat."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from widemargin.algorithms.mkl.alternation import Problem
from widemargin.algorithms.mkl.base_kernels import BaseKernels, Rows
from widemargin.algorithms.mkl.clusters import ONE_CLUSTER, Clusters, fit_clusters
from widemargin.algorithms.mkl.grams import KernelStack
from widemargin.algorithms.mkl.machine import all_scores, problem_classes
from widemargin.algorithms.mkl.params import MKLParams
from widemargin.algorithms.mkl.weight_step import Shrinkage
from widemargin.core.dataset import Dataset
from widemargin.core.matrices import group_indices, group_sums
from widemargin.core.threads import parallel_map

_COUNTS = (2, 3, 4, 6, 8, 12)
_ROWS_PER_CLUSTER = 30
_SHORTLIST = 2
_SHARED = (2.0, 0.3)
_BY_CLUSTER = ((2.0, 1.0), (2.0, 0.2), (0.3, 0.03))
_FOLDS = 3
#: Fewer rows than this cannot tell the candidates apart.
_LEAST_ROWS = 30
#: A candidate must beat the average kernel by this many standard errors.
_EVIDENCE = 1.5


@dataclass(frozen=True)
class Candidate:
    """With no shrinkage given, the weights stay at the average."""

    clusters: Clusters
    cluster: np.ndarray
    pull: Shrinkage | None


def choose(stack: KernelStack, rows: Rows, spaces: list[list[int]], data: Dataset, params: MKLParams) -> Candidate:
    """``spaces`` lists the sets of views that may be clustered."""
    candidates = _candidates(stack.kernels, rows, spaces, params)
    if len(candidates) == 1 or len(rows) < _LEAST_ROWS:
        return candidates[0]
    loss = held_out_loss(stack, rows, candidates, data, params)
    share = rows.w / rows.w.sum()
    gain = loss[0] - loss
    mean = gain @ share
    error = np.sqrt(np.square(gain - mean[:, None]) @ share**2)
    return candidates[int(np.argmax(np.where(mean > _EVIDENCE * error, mean, 0)))]


def held_out_loss(
    stack: KernelStack, rows: Rows, candidates: list[Candidate], data: Dataset, params: MKLParams
) -> np.ndarray:
    """A smoothed error for each candidate and row, from the fold that holds the row out."""
    fold = np.full(len(rows), -1)
    for _, members in group_indices(rows.y):
        if len(members) > 1:
            fold[members] = np.arange(len(members)) % _FOLDS
    count = int(rows.y.max()) + 1
    tasks = list(product(range(_FOLDS), problem_classes(count)))
    rough = replace(params, tol=max(params.tol, 0.02), weight_tol=max(params.weight_tol, 0.005))
    path = [(candidate.cluster, len(candidate.clusters), candidate.pull) for candidate in candidates]
    scores = np.zeros((len(candidates), len(rows), len(tasks) // _FOLDS), np.float32)
    found = data.run(partial(_fold_scores, stack, rows.y, rows.w, fold, path, rough), tasks, waves=1)
    for at, ((number, _), values) in enumerate(zip(tasks, found)):
        scores[:, fold == number, at % scores.shape[2]] = values
    own = rows.y[:, None] == np.arange(count)
    margins = np.array([table[own] - np.where(own, -np.inf, table).max(axis=1) for table in map(all_scores, scores)])
    return 1 / (1 + np.exp(np.clip(4 * margins, -30, 30)))


def _fold_scores(
    stack: KernelStack,
    y: np.ndarray,
    w: np.ndarray,
    fold: np.ndarray,
    path: list[tuple[np.ndarray, int, Shrinkage | None]],
    params: MKLParams,
    task: tuple[int, int],
) -> np.ndarray:
    held = fold == task[0]
    problem = Problem(stack, np.where(y == task[1], 1.0, -1.0), params.C * w * ~held, params)
    average = learnt = problem.average()
    scores, previous = [], None
    for cluster, groups, pull in path:  # each shrinkage starts from the stronger one before it
        start = learnt if cluster is previous else average
        learnt = average if pull is None else problem.alternate(cluster, groups, pull, start, average.trace[0])
        scores.append((problem.y - learnt.solution.residual + learnt.solution.bias)[held])
        previous = cluster
    return np.array(scores, np.float32)


def _candidates(kernels: BaseKernels, rows: Rows, spaces: list[list[int]], params: MKLParams) -> list[Candidate]:
    """The simplest comes first."""

    def pulls(grid: list[tuple[float, float]]) -> list[Shrinkage | None]:
        given = (params.shrinkage, params.cluster_shrinkage)
        pairs = [[auto if isinstance(own, str) else own for own, auto in zip(given, pair)] for pair in grid]
        return list(dict.fromkeys(Shrinkage(*pair) for pair in pairs))

    one = np.zeros(len(rows), np.int64)
    is_fixed = params.max_rounds == 0 or len(kernels) == 1
    if is_fixed and params.n_clusters == "auto":
        return [Candidate(ONE_CLUSTER, one, None)]
    options = [(ONE_CLUSTER, one)] if params.n_clusters in ("auto", 1) else []
    options += [] if params.n_clusters == 1 else _shortlist(kernels, rows, spaces, params)
    may_average = params.shrinkage == "auto" and (
        params.cluster_shrinkage == "auto" or params.n_clusters in ("auto", 1)
    )
    average = [Candidate(*options[0], None)] if may_average else []
    return average + [
        Candidate(clusters, cluster, pull)
        for clusters, cluster in options
        for pull in pulls(list(_BY_CLUSTER) if len(clusters) > 1 else [(strength, 0.0) for strength in _SHARED])
    ]


def _shortlist(
    kernels: BaseKernels, rows: Rows, spaces: list[list[int]], params: MKLParams
) -> list[tuple[Clusters, np.ndarray]]:
    """The clusterings that best explain which kernel suits which row. Each is made without the labels."""
    if isinstance(params.n_clusters, str):
        counts = [count for count in _COUNTS if count * _ROWS_PER_CLUSTER <= len(rows)]
    else:
        counts, spaces = [params.n_clusters], spaces[:1] if params.n_clusters >= len(rows) else spaces

    def cluster_space(reads: list[int]) -> list[tuple[Clusters, np.ndarray]]:
        fitted = fit_clusters(params.clustering, rows.views, rows.w, reads, counts, params.random_state or 0)
        return [(clusters, clusters(rows.views)) for clusters in fitted]

    options = [option for found in parallel_map(cluster_space, spaces) for option in found]
    if len(options) < 2:
        return options
    share, merit = rows.w / rows.w.sum(), _relative_merit(kernels, rows)
    chance = share**2 @ np.square(merit).sum(axis=1)  # what each cluster would explain by luck alone

    def explained(option: tuple[Clusters, np.ndarray]) -> float:
        clusters, cluster = option
        sums, sizes = group_sums(merit, cluster, share, len(clusters)), np.bincount(cluster, share, len(clusters))
        return float(np.square(sums).sum(axis=1) @ (1 / np.maximum(sizes, 1e-12)) - 3 * len(clusters) * chance)

    return sorted(options, key=explained, reverse=True)[: _SHORTLIST if params.n_clusters == "auto" else 1]


def _relative_merit(kernels: BaseKernels, rows: Rows) -> np.ndarray:
    """For each row and kernel, the share of other classes whose mean is farther than the row's own class's.

    The row's and the class's averages are taken out, since neither calls for weights by cluster.
    """
    own = rows.y[:, None] == np.arange(rows.y.max() + 1)
    weight = np.maximum(rows.w @ own, 1e-300)
    means, part = (own * rows.w[:, None] / weight).astype(np.float32), rows.w / weight[rows.y]
    merit = np.empty((len(rows), len(kernels)))
    # One kernel at a time, since a driver whose executors fit the classes never needs them all at once.
    for m, basis in enumerate(kernels.bases(rows.views)):
        K = basis.matrix(basis)
        closeness = K @ means
        lengths = (means * closeness).sum(axis=0)
        left_out = (closeness[own] - part * np.diag(K)) / np.maximum(1 - part, 1e-6) - lengths[rows.y] / 2
        merit[:, m] = ((left_out[:, None] > closeness - lengths / 2) & ~own).mean(axis=1)
    merit -= merit.mean(axis=1, keepdims=True)
    return merit - (means.T @ merit)[rows.y]
