"""The combined kernel K(i, j) = Σ_m β[i, m] β[j, m] K_m(i, j), computed only for the rows that the solver asks for."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from widemargin.algorithms.mkl.base_kernels import BaseKernels
from widemargin.core import smo
from widemargin.core.gram import Gram, RowCache
from widemargin.core.jit import jit
from widemargin.core.matrices import Matrix
from widemargin.core.threads import slices

_FLOAT = np.dtype(np.float32)


class LazyGram:
    """A matrix of ``size`` rows, which ``fill(rows, out)`` computes, cached within ``budget`` bytes."""

    def __init__(self, size: int, fill: Callable[[np.ndarray, np.ndarray], object], budget: float) -> None:
        self._fill, self._budget = fill, budget
        self._cache = RowCache(size, _FLOAT, 0.7 * budget)
        self._step = size if self._cache.capacity == size else self._cache.capacity // 4

    def _read(self, columns: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        for part in slices(len(rows), self._step):
            smo.gather(self._cache.store, self._cache.fetch(rows[part], self._fill), columns, out[part])

    def block(self, members: np.ndarray) -> np.ndarray:
        block = np.empty((len(members), len(members)), _FLOAT)
        self._read(members, members, block)
        return block

    def subtract(self, rows: np.ndarray, change: np.ndarray, out: np.ndarray) -> None:
        for part in slices(len(rows), self._step):
            smo.subtract_rows(self._cache.store, self._cache.fetch(rows[part], self._fill), change[part], out, 0)

    def subset(self, members: np.ndarray) -> Gram:
        return LazyGram(len(members), lambda rows, out: self._read(members, members[rows], out), 0.2 * self._budget)

    def sharper(self, beta: np.ndarray, tol: float) -> None:
        return None


@jit
def _add_weighted(values: np.ndarray, at: np.ndarray, rows: np.ndarray, beta: np.ndarray, out: np.ndarray) -> None:
    """``out[s] += beta[rows[s]] * beta * values[at[s]]``."""
    for s in range(len(rows)):
        source, target, own = values[at[s]], out[s], beta[rows[s]]
        for j in range(len(target)):
            target[j] += own * beta[j] * source[j]


@jit
def _combine(K: np.ndarray, beta: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for s in range(len(rows)):
        out[s] = 0
        for m in range(len(K)):
            _add_weighted(K[m], rows[s : s + 1], rows[s : s + 1], beta[m], out[s : s + 1])


@jit
def _row_products(K: np.ndarray, rows: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    for m in range(len(K)):
        vector = vectors[m]
        for s in range(len(rows)):
            source, total = K[m, rows[s]], np.float32(0)
            for j in range(len(vector)):
                total += source[j] * vector[j]
            out[s, m] = total


class KernelStack:
    """All base kernel matrices of some rows. A process computes them once, for all classes; they are never shipped."""

    def __init__(self, kernels: BaseKernels, views: list[Matrix], budget: float) -> None:
        self.kernels, self.views, self.budget = kernels, views, budget
        self._lock = threading.Lock()
        self._matrices: np.ndarray | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return KernelStack, (self.kernels, self.views, self.budget)

    @property
    def matrices(self) -> np.ndarray:
        """Shape (kernels, rows, rows), normalised."""
        with self._lock:
            if self._matrices is None:
                size = self.views[0].shape[0]
                K = np.empty((len(self.kernels), size, size), _FLOAT)
                for basis, scale, out in zip(self.kernels.bases(self.views), self.kernels.scales, K):
                    basis.matrix(basis, out)
                    out *= _FLOAT.type(scale)
                self._matrices = K
            return self._matrices

    def gram(self, beta: np.ndarray) -> Gram:
        """``beta`` has shape (rows, kernels)."""
        return LazyGram(len(beta), partial(_combine, self.matrices, np.ascontiguousarray(beta.T, _FLOAT)), self.budget)

    def products(self, rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """``K_m[rows] @ vectors[:, m]`` for each kernel m, of shape (rows, kernels)."""
        out = np.empty((len(rows), len(self.kernels)))
        _row_products(self.matrices, rows, np.ascontiguousarray(vectors.T, _FLOAT), out)
        return out


def direct_gram(kernels: BaseKernels, views: list[Matrix], beta: np.ndarray, budget: float) -> Gram:
    """The combined kernel of rows that are too many for a :class:`KernelStack`."""
    bases, scaled = kernels.bases(views), np.ascontiguousarray((beta * np.sqrt(kernels.scales)).T, _FLOAT)

    def fill(rows: np.ndarray, out: np.ndarray) -> None:
        out[:] = 0
        for part in slices(len(rows), 512):
            at = rows[part]
            for basis, weights in zip(bases, scaled):
                _add_weighted(basis.matrix(basis.take(at)), np.arange(len(at)), at, weights, out[part])

    return LazyGram(len(beta), fill, budget)
