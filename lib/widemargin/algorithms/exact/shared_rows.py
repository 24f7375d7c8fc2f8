"""Kernel rows that one-vs-one problems share: a row's values with its own class serve every pair of that class."""

import threading
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from widemargin.core.gram import RowCache
from widemargin.core.kernels import Basis


class SharedRows:
    """For a pool whose class c is the rows ``edges[c]:edges[c + 1]``, within ``budget`` bytes."""

    def __init__(self, pool: Basis, edges: np.ndarray, budget: float) -> None:
        sizes = np.diff(edges).astype(np.float64)
        self._bases = [pool.take(slice(start, stop)) for start, stop in pairwise(edges)]
        shares = sizes**2 / np.square(sizes).sum()
        self._caches = [RowCache(len(basis), pool.dtype, budget * share) for basis, share in zip(self._bases, shares)]
        self._locks = [threading.Lock() for _ in sizes]

    def filler(self, first: int, second: int) -> Callable[[np.ndarray, np.ndarray], None]:
        """The ``fill`` of a kernel matrix whose rows are class ``first`` followed by class ``second``."""
        split = len(self._bases[first])
        left, right = slice(split), slice(split, None)

        def fill(rows: np.ndarray, out: np.ndarray) -> None:
            for own, other, chosen, offset, own_columns, other_columns in (
                (first, second, np.flatnonzero(rows < split), 0, left, right),
                (second, first, np.flatnonzero(rows >= split), split, right, left),
            ):
                if len(chosen):
                    local = rows[chosen] - offset
                    out[chosen, other_columns] = self._bases[other].matrix(self._bases[own].take(local))
                    out[chosen, own_columns] = self._own_values(own, local)

        return fill

    def _own_values(self, label: int, rows: np.ndarray) -> np.ndarray:
        basis, cache = self._bases[label], self._caches[label]
        if len(rows) > cache.capacity:
            return basis.matrix(basis.take(rows))
        with self._locks[label]:
            return cache.store[cache.fetch(rows, lambda missing, out: basis.matrix(basis.take(missing), out))]
