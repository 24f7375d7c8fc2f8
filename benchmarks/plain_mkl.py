"""The alternation as one would first write it: whole matrices and scikit-learn's SVC. It shares our weight QP."""

from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from widemargin.algorithms.mkl.weight_step import Shrinkage, propose


@dataclass
class PlainMKL:
    n_clusters: int
    shrinkage: float
    cluster_shrinkage: float

    def fit(self, views: list[np.ndarray], y: np.ndarray) -> "PlainMKL":
        self.scalers = [StandardScaler().fit(view) for view in views]
        self.views = self._scaled(views)
        self.clusters = KMeans(self.n_clusters, random_state=0).fit(np.hstack(self.views))
        kernels = [rbf_kernel(view) for view in self.views]
        self.variances = [1 - K.mean() for K in kernels]
        kernels = [K / variance for K, variance in zip(kernels, self.variances)]
        self.classes = np.unique(y)
        self.learnt = [self._alternate(kernels, y == label) for label in self.classes]
        self.objective = sum(value for _, _, value in self.learnt)
        return self

    def predict(self, views: list[np.ndarray]) -> np.ndarray:
        views = self._scaled(views)
        kernels = [rbf_kernel(new, old) / variance for new, old, variance in zip(views, self.views, self.variances)]
        cluster = self.clusters.predict(np.hstack(views))
        scores = [svm.decision_function(self._combined(kernels, d, cluster)) for d, svm, _ in self.learnt]
        return self.classes[np.argmax(scores, axis=0)]

    def _scaled(self, views: list[np.ndarray]) -> list[np.ndarray]:
        return [scaler.transform(view.astype(np.float64)) for scaler, view in zip(self.scalers, views)]

    def _combined(self, kernels: list[np.ndarray], d: np.ndarray, cluster: np.ndarray) -> np.ndarray:
        left, right = np.sqrt(d)[cluster].T, np.sqrt(d)[self.clusters.labels_].T
        return sum(np.outer(a, b) * K for a, b, K in zip(left, right, kernels))

    def _alternate(self, kernels: list[np.ndarray], y: np.ndarray) -> tuple[np.ndarray, SVC, float]:
        cluster, pull = self.clusters.labels_, Shrinkage(self.shrinkage, self.cluster_shrinkage)
        p = np.bincount(cluster) / len(y)

        def solve(d: np.ndarray) -> tuple[SVC, np.ndarray, float]:
            K, a = self._combined(kernels, d, cluster), np.zeros(len(y))
            svm = SVC(kernel="precomputed", C=10).fit(K, y)
            a[svm.support_] = svm.dual_coef_[0]
            return svm, a, np.abs(a).sum() - a @ K @ a / 2

        d, stiffness = np.full((self.n_clusters, len(kernels)), 1 / len(kernels)), 1.0
        svm, a, unit = solve(d)
        value = unit
        for _ in range(20):
            beta = np.sqrt(d)
            sums = [np.bincount(cluster, a * (K @ (a * b))) for K, b in zip(kernels, beta[cluster].T)]
            slope = -np.column_stack(sums) / (2 * beta * unit)
            load = np.abs(slope * d).sum(axis=1, keepdims=True) + 0.01 * p[:, None]
            step = propose(d, p, slope, stiffness * load / d, pull) - d
            if (promised := -unit * np.vdot(slope + pull.gradient(d, p), step)) < 1e-3 * value:
                break
            for halvings in range(5):
                trial = d + step / 2**halvings
                found = solve(trial)
                if (gain := value - found[2] - unit * pull.penalty(trial, p)) > 0.1 * promised / 2**halvings:
                    break
            else:
                break
            d, svm, a, value = trial, found[0], found[1], value - gain
            if halvings == 0 and gain < 1e-3 * value:
                break
            stiffness *= 2**halvings if halvings else 0.5 if gain > 0.5 * promised else 1
        return d, svm, value
