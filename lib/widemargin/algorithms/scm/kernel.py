"""The kernel between Gaussians, and between a Gaussian and a row, which is a Gaussian without spread.

With Δ = μₖ − μₗ and S = Σₖ + Σₗ, the expected RBF kernel is

    K(k, l) = |I + 2γS|^(−1/2) · exp(−γ Δ'(I + 2γS)⁻¹ Δ)

The probability product kernel N(μₖ; μₗ, S + 2εI), with a floor ε on each covariance, is a constant times the same
expression with γ = 1/(4ε). Its diagonal spans hundreds of orders of magnitude, so each cluster's kernel is divided by
the root of its own diagonal entry. All of it is computed in logarithms.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from widemargin.algorithms.scm.clusters import Clusters
from widemargin.core import tiles
from widemargin.core.encoding import stored
from widemargin.core.jit import jit
from widemargin.core.kernels import TILE_VALUES
from widemargin.core.kmeans import Centres
from widemargin.core.matrices import Matrix, squared_norms
from widemargin.core.threads import parallel_slices


@stored("gaussians")
@dataclass(frozen=True)
class Gaussians:
    """Clusters as basis functions φₖ(x) = K(k, x)."""

    clusters: Clusters
    gamma: float
    normalised: bool

    def __len__(self) -> int:
        return len(self.clusters)

    @cached_property
    def dtype(self) -> type:
        """Tiny models are evaluated in float64, as are those whose exponents are too large or small for float32."""
        is_tiny = len(self) * (16 + self.clusters.width) <= 8192
        return np.float32 if not is_tiny and 0.01 < self._exponent < 1e3 else np.float64

    @property
    def rounding(self) -> float:
        """A bound, relative to its diagonal, on how far rounding moves the kernel matrix's eigenvalues."""
        return float(np.finfo(self.dtype).eps * (1 + self._exponent) * len(self) ** 0.5)

    @cached_property
    def _exponent(self) -> float:
        return self.gamma * float(squared_norms(self.clusters.mean).mean())

    def between(self, other: "Gaussians", rows: slice = slice(None)) -> np.ndarray:
        """The kernel of some of these clusters with all of ``other``'s."""
        own, theirs, gamma = self.clusters.take(rows), other.clusters, self.gamma
        if own.covariance.ndim == 1:
            logs = other._means.squared_distances(own.mean.astype(other.dtype))
            _spherical_logs(logs, own.covariance, theirs.covariance, gamma, own.width)
        elif own.covariance.ndim == 2:
            logs = _diagonal_logs(own.mean, own.covariance, theirs.mean, theirs.covariance, gamma)
        else:
            logs = np.empty((len(own), len(theirs)))
            for k in range(len(own)):
                widths = np.eye(own.width) + 2 * gamma * (own.covariance[k] + theirs.covariance)
                gaps = (theirs.mean - own.mean[k]).astype(np.float64)
                distance = (gaps * np.linalg.solve(widths, gaps[..., None])[..., 0]).sum(axis=1)
                logs[k] = -np.linalg.slogdet(widths)[1] / 2 - gamma * distance
        if self.normalised:
            logs += self._log_scale[rows, None] + other._log_scale
        return np.exp(np.maximum(logs, -60, out=logs), out=logs).astype(self.dtype, copy=False)

    def features(self, X: Matrix) -> np.ndarray:
        """φ, of shape (rows, clusters)."""
        out = np.empty((X.shape[0], len(self)), self.dtype)
        parallel_slices(lambda rows: self._fill(X[rows], out[rows]), X.shape[0], self._cost, self.tile_rows)
        return out

    def values(self, X: Matrix, weights: np.ndarray) -> np.ndarray:
        """``φ @ weights[:-1] + weights[-1]``, a tile at a time."""
        coef: np.ndarray = weights[:-1].astype(self.dtype)
        parts = parallel_slices(lambda rows: self.features(X[rows]) @ coef, X.shape[0], self._cost, self.tile_rows)
        return np.concatenate([np.empty((0, coef.shape[1])), *parts]) + weights[-1]

    @property
    def tile_rows(self) -> int:
        return max(64, TILE_VALUES // 8 // len(self)) if self.clusters.width <= 128 else 1024

    @property
    def _cost(self) -> int:
        return len(self) * (16 + min(self.clusters.width, 1000))

    @cached_property
    def _means(self) -> Centres:
        return Centres(self.clusters.mean, self.dtype)

    def _log_volume(self, factor: float) -> np.ndarray:
        """log |I + factor·γΣ| of each cluster."""
        spread, width = factor * self.gamma * self.clusters.covariance, self.clusters.width
        if spread.ndim == 3:
            return np.linalg.slogdet(np.eye(width) + spread)[1]
        return np.log1p(spread).sum(axis=1) if spread.ndim == 2 else width * np.log1p(spread)

    @cached_property
    def _log_scale(self) -> np.ndarray:
        return self._log_volume(4) / 4 * self.normalised

    @cached_property
    def _terms(self) -> tuple[np.ndarray, ...]:
        """What log φ needs: a constant for each cluster, and the factors of its quadratic form."""
        clusters, constant = self.clusters, self._log_scale - self._log_volume(2) / 2
        spread = 2 * self.gamma * clusters.covariance
        if spread.ndim == 3:
            root = np.linalg.cholesky(self.gamma * np.linalg.inv(np.eye(clusters.width) + spread))
            terms = constant, root
        elif spread.ndim == 2:
            rate = self.gamma / (1 + spread)
            terms = constant - (rate * clusters.mean**2).sum(axis=1), np.hstack([2 * rate * clusters.mean, -rate])
        else:
            terms = constant, self.gamma / (1 + spread)
        return tuple(term.astype(self.dtype) for term in terms)

    def _fill(self, X: Matrix, out: np.ndarray) -> None:
        (constant, factors), X = self._terms, X.astype(self.dtype, copy=False)
        if factors.ndim == 1:
            self._means.matrix(X, out)
            _finish_spherical(out, squared_norms(X).astype(self.dtype), self._means.norms, factors, constant)
            return
        if factors.ndim == 2:
            np.matmul(np.hstack([X, np.square(X)]), factors.T, out=out)
        else:
            for k, root in enumerate(factors):
                out[:, k] = -squared_norms((X - self.clusters.mean[k]) @ root)
        out += constant
        np.exp(np.clip(out, -60, 0, out=out), out=out)


@jit
def _finish_spherical(
    dots: np.ndarray, row_norms: np.ndarray, norms: np.ndarray, rate: np.ndarray, constant: np.ndarray
) -> None:
    zero = np.zeros(1, dots.dtype)[0]
    for i in range(len(dots)):
        row, own = dots[i], row_norms[i]
        for k in range(len(row)):
            exponent = rate[k] * (row[k] + row[k] - own - norms[k])
            row[k] = tiles.exp(constant[k] + (exponent if exponent < zero else zero))


def _spherical_logs(distances: np.ndarray, own: np.ndarray, theirs: np.ndarray, gamma: float, width: int) -> None:
    spread = (2 * gamma * own[:, None]).astype(distances.dtype) + (2 * gamma * theirs).astype(distances.dtype)
    distances *= -gamma
    distances /= 1 + spread
    distances -= width / 2 * np.log1p(spread, out=spread)


@jit
def _diagonal_logs(
    mean: np.ndarray, own: np.ndarray, other: np.ndarray, theirs: np.ndarray, gamma: float
) -> np.ndarray:
    logs = np.zeros((len(mean), len(other)))
    for k in range(len(mean)):
        for m in range(len(other)):
            for start in range(0, mean.shape[1], 32):  # one logarithm for many factors, too few to overflow
                volume, distance = 1.0, 0.0
                a, b = own[k, start : start + 32], theirs[m, start : start + 32]
                u, v = mean[k, start : start + 32], other[m, start : start + 32]
                for j in range(len(a)):
                    spread = 1 + 2 * gamma * (a[j] + b[j])
                    volume *= spread
                    distance += (np.float64(u[j]) - v[j]) ** 2 / spread
                logs[k, m] -= np.log(volume) / 2 + gamma * distance
    return logs
