"""Kernel matrices as the solver sees them: a small block at a time, and products with a few rows."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from widemargin.core import smo
from widemargin.core.kernels import Basis
from widemargin.core.threads import parallel_slices, slices

#: Up to this cost, computing a kernel value in a cached tile is as quick as reading it from memory.
_CHEAP = 16 + 32
#: Rows this short are computed whole as soon as they enter a block.
_SHORT_ROWS = 1500


class Gram(Protocol):
    """A symmetric kernel matrix K."""

    def block(self, members: np.ndarray) -> np.ndarray:
        """``K[members][:, members]``, contiguous."""

    def subtract(self, rows: np.ndarray, change: np.ndarray, out: np.ndarray) -> None:
        """``out -= change @ K[rows]``."""

    def subset(self, members: np.ndarray) -> "Gram":
        """The matrix of ``members`` alone."""

    def sharper(self, beta: np.ndarray, tol: float) -> "Gram | None":
        """The same matrix in float64, if rounding in this one could move ``K @ beta`` by ``tol``."""


def _subtract(store: np.ndarray, slots: np.ndarray, change: np.ndarray, out: np.ndarray) -> None:
    if len(out) * len(slots) < 1e6:
        smo.subtract_rows(store, slots, change, out, 0)
    else:
        parallel_slices(
            lambda at: smo.subtract_rows(store, slots, change, out[at], at.start), len(out), 16 * len(slots)
        )


class MatrixGram:
    """A matrix that is held whole."""

    def __init__(self, K: np.ndarray) -> None:
        self._K = np.ascontiguousarray(K)

    def block(self, members: np.ndarray) -> np.ndarray:
        block = np.empty((len(members), len(members)), self._K.dtype)
        smo.gather(self._K, members, members, block)
        return block

    def subtract(self, rows: np.ndarray, change: np.ndarray, out: np.ndarray) -> None:
        _subtract(self._K, rows, change, out)

    def subset(self, members: np.ndarray) -> Gram:
        return MatrixGram(self.block(members))

    def sharper(self, beta: np.ndarray, tol: float) -> None:
        return None


class RowCache:
    """The most recently used rows of an n × n matrix, within a number of bytes. Untouched slots cost no memory."""

    def __init__(self, n: int, dtype: np.dtype, size: float) -> None:
        self.capacity = int(min(n, max(8, size // max(1, n * dtype.itemsize))))
        self.store = np.empty((self.capacity, n), dtype)
        self.slot = np.full(n, -1)
        self._owner = np.empty(self.capacity, np.int64)
        self._last_use = np.zeros(self.capacity, np.int64)
        self._used = self._clock = 0

    def fetch(self, rows: np.ndarray, fill: Callable[[np.ndarray, np.ndarray], object]) -> np.ndarray:
        """The slots of at most ``capacity`` rows. ``fill(missing, out)`` computes those that are not held."""
        self._clock += 1
        slots = self.slot[rows]
        missing = rows[slots < 0]
        self._last_use[slots[slots >= 0]] = self._clock
        if len(missing) == 0:
            return slots
        if self._used + len(missing) <= self.capacity:
            free = np.arange(self._used, self._used + len(missing))
            fill(missing, self.store[self._used : self._used + len(missing)])
            self._used += len(missing)
        else:
            self._owner[self._used :], self._used = -1, self.capacity
            free = np.argpartition(self._last_use, len(missing) - 1)[: len(missing)]
            evicted = self._owner[free]
            self.slot[evicted[evicted >= 0]] = -1
            values = np.empty((len(missing), self.store.shape[1]), self.store.dtype)
            fill(missing, values)
            self.store[free] = values
        self.slot[missing], self._owner[free], self._last_use[free] = free, missing, self._clock
        return self.slot[rows]


class KernelGram:
    """The matrix of a basis with itself, computed on demand within ``budget`` bytes.

    ``fill(rows, out)`` may supply rows more cheaply than the basis would, from a cache that problems share.
    """

    def __init__(
        self, basis: Basis, budget: float, fill: Callable[[np.ndarray, np.ndarray], object] | None = None
    ) -> None:
        self._basis, self._budget = basis, budget
        self._fill = fill or (lambda rows, out: basis.matrix(basis.take(rows), out))
        # The rest of the budget is for the subsets, and for rows on their way into a full cache.
        self._cache = RowCache(len(basis), basis.dtype, 0.6 * budget) if basis.cost > _CHEAP else None

    def block(self, members: np.ndarray) -> np.ndarray:
        if self._cache is None:
            points = self._basis.take(members)
            return points.matrix(points)
        if len(self._basis) <= min(self._cache.capacity, _SHORT_ROWS):
            self._cache.fetch(members, self._fill)
        block, slots = np.empty((len(members), len(members)), self._basis.dtype), self._cache.slot[members]
        smo.gather(self._cache.store, slots, members, block)
        if (missing := np.flatnonzero(slots < 0)).size:  # whole rows wait until their variables move
            points = self._basis.take(members[missing])
            smo.complete_block(block, slots, missing, points.matrix(points))
        return block

    def subtract(self, rows: np.ndarray, change: np.ndarray, out: np.ndarray) -> None:
        cache = self._cache
        if cache is None:
            self._basis.take(rows).product(self._basis, -change[:, None], out[:, None])
            return
        if len(rows) > cache.capacity // 4:  # use the rows that are held before any is evicted
            order = np.argsort(cache.slot[rows] < 0, kind="stable")
            rows, change = rows[order], change[order]
        for part in slices(len(rows), len(rows) if cache.capacity == len(out) else cache.capacity // 4):
            _subtract(cache.store, cache.fetch(rows[part], self._fill), change[part], out)

    def subset(self, members: np.ndarray) -> Gram:
        basis, cache = self._basis.take(members), self._cache

        def fill(rows: np.ndarray, out: np.ndarray) -> None:
            assert cache is not None
            slots = cache.slot[members[rows]]
            smo.gather(cache.store, slots, members, out)
            if (missing := np.flatnonzero(slots < 0)).size:
                out[missing] = basis.matrix(basis.take(rows[missing]))

        return KernelGram(basis, 0.25 * self._budget, fill if cache else None)

    def sharper(self, beta: np.ndarray, tol: float) -> Gram | None:
        basis = self._basis
        if basis.dtype == np.float64 or basis.rounding * np.linalg.norm(beta) < tol:
            return None
        self._cache = None  # hands the budget over
        return KernelGram(Basis(basis.kernel, basis.Z, np.float64), self._budget)
