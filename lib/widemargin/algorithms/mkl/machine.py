"""The fitted state: f_c(x) = Σ_m β_c[g(x), m] Σ_i a_ci β_c[g(x_i), m] K_m(x_i, x) + b_c."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.algorithms.contract import Machine
from widemargin.algorithms.mkl.base_kernels import BaseKernels, Rows
from widemargin.algorithms.mkl.clusters import Clusters
from widemargin.algorithms.mkl.weight_step import Shrinkage
from widemargin.core.blocks import Block
from widemargin.core.encoding import stored
from widemargin.core.kernels import Basis
from widemargin.core.matrices import Matrix, look_up


def problem_classes(count: int) -> range:
    """The classes that are set against the rest. Two classes need one problem."""
    return range(1, 2) if count == 2 else range(count)


def all_scores(f: np.ndarray) -> np.ndarray:
    """Columns by class from columns by problem."""
    return np.hstack([-f, f]) if f.shape[1] == 1 else f


@stored("mkl")
@dataclass(frozen=True)
class MKLMachine(Machine):
    kernels: BaseKernels
    clusters: Clusters
    pull: Shrinkage | None  # None keeps the average kernel
    weights: np.ndarray  # d = β², of shape (problems, clusters, kernels)
    rows: Rows  # the support vectors, and the sample on which an update learns the weights again
    coef: np.ndarray  # a = α∘y, of shape (rows, problems)
    bias: np.ndarray
    traces: list[list[float]]
    converged: bool
    passes: int = 0
    row_share: float = 1.0  # of the training rows that memory_mb allowed

    def scores(self, X: Matrix) -> np.ndarray:
        views = self.kernels.split(X)
        return all_scores(self.decide(views, self.clusters(views)))

    def decide(self, views: list[Matrix], cluster: np.ndarray) -> np.ndarray:
        """Shape (rows, problems). Each base kernel's values serve all problems."""
        f, beta = np.tile(self.bias, (len(cluster), 1)), np.sqrt(self.weights)
        for m, (basis, coef) in enumerate(self._terms):
            f += beta[:, cluster, m].T * basis.product(views[self.kernels.reads[m]], coef)
        return f

    def cluster_of(self, X: Matrix) -> np.ndarray:
        return self.clusters(self.kernels.split(X))

    def rows_of(self, block: Block) -> Rows:
        views = self.kernels.split(block.X)
        return Rows(views, self.clusters(views), block.y, block.w, block.key)

    def find(self, rows: Rows | Block) -> tuple[np.ndarray, np.ndarray]:
        """Each row's position among those that the machine holds, and whether it is there."""
        order = np.argsort(held := self.rows.identity)
        position, found = look_up(held[order], rows.identity)
        return order[position], found

    def coef_of(self, rows: Rows) -> np.ndarray:
        """The coefficients of ``rows``: zero for those that the machine does not hold."""
        position, found = self.find(rows)
        return self.coef[position] * found[:, None]

    @property
    def class_weights(self) -> np.ndarray:
        """Shape (classes, clusters, kernels). Two classes have the same weights."""
        return np.repeat(self.weights, 2, axis=0) if len(self.weights) == 1 else self.weights

    @property
    def cluster_shares(self) -> np.ndarray:
        """Each cluster's share of the weight of the rows that the machine holds."""
        return np.bincount(self.rows.cluster, self.rows.w, len(self.clusters)) / self.rows.w.sum()

    @property
    def objective(self) -> np.ndarray:
        """The problems' total at the start and after each round. One that has stopped keeps its last value."""
        rounds = max(map(len, self.traces))
        return np.sum([np.pad(trace, (0, rounds - len(trace)), "edge") for trace in self.traces], axis=0)

    def summary(self) -> dict[str, Any]:
        kernels = self.kernels
        return {
            "size": int(self.coef.any(axis=1).sum()),
            "converged": self.converged,
            "scaling": ", ".join(dict.fromkeys(view.scaler.kind for view in kernels.views)),
            "gamma": kernels.kernels[0].gamma,
            "kernels": dict(zip(kernels.names, (self.cluster_shares @ self.weights.mean(axis=0)).tolist())),
            "n_clusters": len(self.clusters),
            "shrinkage": self.pull and self.pull.shared,
            "cluster_shrinkage": self.pull and self.pull.cluster,
            "objective": self.objective.tolist(),
            "passes": self.passes,
            "row_share": self.row_share,
        }

    @cached_property
    def _terms(self) -> list[tuple[Basis, np.ndarray]]:
        used = self.coef.any(axis=1)
        # Picking out the support vectors copies them, which pays only when they are a minority.
        at = slice(None) if used.mean() > 0.95 else np.flatnonzero(used)
        views = self.rows.views if isinstance(at, slice) else self.rows.take(at).views
        coef, cluster = self.coef[at], self.rows.cluster[at]
        is_blurred = len(coef) < 256 or np.square(coef).sum(axis=0).max() > 1e8
        bases = self.kernels.bases(views, np.float64 if is_blurred else np.float32)
        beta = np.sqrt(self.weights) * self.kernels.scales
        return [(basis, coef * beta[:, cluster, m].T) for m, basis in enumerate(bases)]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_terms"}
