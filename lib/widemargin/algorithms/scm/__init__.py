"""The Support Cluster Machine (CN101127029A): an SVM whose training points are Gaussian clusters of each label's rows.

The K × K dual of :mod:`widemargin.core.solver` with the box ``0 ≤ αₖ ≤ C·nₖ`` gives the patent's model, and
:mod:`~widemargin.algorithms.scm.refine` gives ours. A fit takes at most six passes, however many rows there are. The
driver holds K × K matrices and the features of about 12 K rows, or of its sample.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from widemargin.algorithms.contract import Algorithm, Machine, Training
from widemargin.algorithms.scm.clustering import absorb, cluster, component_count
from widemargin.algorithms.scm.clusters import Clusters
from widemargin.algorithms.scm.kernel import Gaussians
from widemargin.algorithms.scm.params import SCMParams
from widemargin.algorithms.scm.refine import Past, refine
from widemargin.core.blocks import Block
from widemargin.core.encoding import stored
from widemargin.core.errors import BudgetError, InputError
from widemargin.core.gram import MatrixGram
from widemargin.core.hinge import signs, slopes
from widemargin.core.matrices import Matrix
from widemargin.core.progress import phase
from widemargin.core.solver import solve
from widemargin.core.threads import parallel_map, slices

#: A kernel matrix that takes fewer multiply-adds than this is done before a Spark job could start.
_WORTH_A_JOB = 2e10


@stored("scm")
@dataclass(frozen=True)
class ClusterMachine(Machine):
    basis: Gaussians
    weights: np.ndarray  # (clusters + 1, functions), with the biases last
    kept: Block | None  # a weighted subset of the rows, for refining after an update
    steps: int
    converged: bool

    def scores(self, X: Matrix) -> np.ndarray:
        return _by_class(self.basis.values(X, self.weights))

    def for_scoring(self) -> "ClusterMachine":
        return replace(self, kept=None)

    def summary(self) -> dict[str, Any]:
        kept = 0 if self.kept is None else len(self.kept)
        return {"size": len(self.basis), "kept_rows": kept, "steps": self.steps, "converged": self.converged}


def fit(training: Training, params: SCMParams) -> ClusterMachine:
    _check_size(training, params)
    with phase("clustering"):
        clusters = cluster(training, params)
    is_product = params.kernel == "probability_product"
    gamma = _product_gamma(clusters, training, params) if is_product else training.kernel.gamma
    return _solved(Gaussians(clusters, gamma, is_product), training, params, None)


def update(machine: ClusterMachine, training: Training, params: SCMParams) -> ClusterMachine:
    with phase("clustering"):
        basis = replace(machine.basis, clusters=absorb(machine.basis.clusters, training, params))
    return _solved(basis, training, params, machine)


def _solved(basis: Gaussians, training: Training, params: SCMParams, old: ClusterMachine | None) -> ClusterMachine:
    with phase("kernel matrix"):
        K = _kernel_matrix(basis, basis, training)
    targets = signs(basis.clusters.label, training.n_classes)
    if not params.refine:
        with phase("solving"):
            gram, bound = MatrixGram(K), params.C * basis.clusters.weight
            solved = parallel_map(lambda y: solve(gram, y, bound, params.tol, params.max_iter), targets.T)
        weights = np.column_stack([np.append(s.beta, s.bias) for s in solved])
        return ClusterMachine(basis, weights, None, sum(s.steps for s in solved), all(s.converged for s in solved))
    with phase("refining"):
        ridge = max(basis.rounding, 1e-10) * np.diag(K)  # a negative eigenvalue would leave no minimum
        K[np.diag_indices_from(K)] += ridge
        start, past = np.zeros((len(basis) + 1, targets.shape[1])), None
        if old is not None:
            start, past = _past(old, basis, ridge, training, params)
        found = refine(basis, K, training, params, start, past)
    return ClusterMachine(basis, found.weights, found.kept, found.steps, found.converged)


def _past(
    old: ClusterMachine, basis: Gaussians, ridge: np.ndarray, training: Training, params: SCMParams
) -> tuple[np.ndarray, Past]:
    """Starting weights and the stand-in for earlier rows. A new class's old function is the constant −1."""
    assert old.kept is not None
    assert training.carry is not None
    classes, weights = training.n_classes, old.weights
    if classes > 2:
        weights = _by_class(weights)
        added = np.zeros((len(weights), classes - weights.shape[1]))
        added[-1] = -1
        weights = np.hstack([weights, added])
    rows = old.kept.weighted(training.carry[old.kept.y])
    # Lighter old rows support only that share of the old function.
    share = rows.w.sum() / old.kept.w.sum()
    row_slopes = slopes(old.basis.values(rows.X, weights), signs(rows.y, classes), params.C * old.kept.w)
    start = np.zeros((len(basis) + 1, weights.shape[1]))
    if np.array_equal(basis.clusters.label[: len(old.basis)], old.basis.clusters.label):
        start[: len(old.basis)], start[-1] = weights[:-1], weights[-1]
    pull = _kernel_matrix(basis, old.basis, training) @ weights[:-1] + ridge[:, None] * start[:-1]
    # The correction also keeps the old function's shortcomings, so it fades as the subset nears all rows that count.
    inside, row_weight = row_slopes != 0, training.class_weight.sum() / training.rows
    counting = old.kept.w[inside.any(axis=1)]
    trust = share * (1 - min(1.0, len(counting) * row_weight / counting.sum()) ** 2) if len(counting) else 0.0
    unseen = np.maximum(rows.w - row_weight, 0) @ inside / np.maximum(inside.sum(axis=0), 1)
    return start, Past(np.pad(pull, ((0, 1), (0, 0))), rows, row_slopes, trust, unseen)


def _by_class(values: np.ndarray) -> np.ndarray:
    return np.hstack([-values, values]) if values.shape[1] == 1 else values


def _kernel_matrix(basis: Gaussians, other: Gaussians, training: Training) -> np.ndarray:
    """In blocks of rows, on the executors when there is enough to do."""
    width, order = basis.clusters.width, basis.clusters.covariance.ndim
    work = len(basis) * len(other) * {1: min(width, 1000), 2: 60 * width, 3: 10 * width**3}[order]
    run = training.data.run if work > _WORTH_A_JOB else parallel_map
    return np.vstack(run(lambda rows: basis.between(other, rows), slices(len(basis), 256)))


def _product_gamma(clusters: Clusters, training: Training, params: SCMParams) -> float:
    """1/(4ε) for the covariance floor ε: ``gamma`` if given, and otherwise half the clusters' total variance.

    A row has no spread of its own, so under a much lower floor it would be far from every cluster.
    """
    if not isinstance(params.gamma, str):
        return training.kernel.gamma
    spread = np.average(clusters.covariance, axis=0, weights=clusters.weight)
    total = float(np.trace(spread) if spread.ndim == 2 else spread.sum() if spread.ndim else spread * clusters.width)
    return 1 / max(2 * total, 0.1 / training.kernel.gamma)


def _check_size(training: Training, params: SCMParams) -> None:
    count, width = min(component_count(params, training.rows), training.rows), training.scaler.scaled_width
    if training.scaler.sparse and params.covariance_type != "spherical":
        raise InputError(f'sparse rows of {width:,} columns need covariance_type="spherical"')
    each = {"spherical": 1, "diag": width, "full": width * width}[params.covariance_type]
    for what, size, remedy in (
        (
            f"{params.covariance_type} covariances of {width:,} columns",
            48 * count * each,
            'use "diag" or "spherical", ',
        ),
        ("kernel matrices", 40 * count * count, ""),
    ):
        if size > params.memory_mb * 2**20:
            raise BudgetError(
                f"{count:,} components need about {size / 2**20:,.0f} MB for {what}, and memory_mb is "
                f"{params.memory_mb}: {remedy}lower n_components or raise memory_mb"
            )


ALGORITHM = Algorithm(SCMParams, fit, update, sample_rows=20_000)
