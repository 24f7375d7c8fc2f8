"""A cell's own coordinates. Rows relative to its mean spare float32, and its constant columns cost nothing."""

from dataclasses import dataclass

import numpy as np

from widemargin.core.jit import jit
from widemargin.core.matrices import Matrix
from widemargin.core.moments import Moments

#: Columns are dropped only if no more than this share of them is left.
_WORTHWHILE = 0.8


@dataclass(frozen=True)
class Chart:
    """``X - origin``, narrowed to ``columns`` and then one more: the row's distance from the origin in all others.

    That is zero for the cell's own rows, so their distances and inner products with any row are unchanged.
    """

    origin: np.ndarray | None = None
    columns: np.ndarray | None = None

    @classmethod
    def around(cls, moments: Moments) -> "Chart":
        varying = np.flatnonzero(moments.high > moments.low).astype(np.int32)
        return cls(moments.mean.astype(np.float32), varying if len(varying) < _WORTHWHILE * len(moments.mean) else None)

    def __call__(self, X: Matrix) -> Matrix:
        if self.columns is None:
            return X if self.origin is None else X - self.origin
        return _narrowed(X, self.origin, self.columns)

    def restore(self, own: Matrix) -> Matrix:
        """The cell's own rows as they were given."""
        return own if self.origin is None else Chart(self.origin).moved(own, self) + self.origin

    def widened(self, X: Matrix) -> "Chart":
        """A chart that holds these rows exactly too."""
        if self.columns is None:
            return self
        differs = np.any(self.origin != X, axis=0)
        differs[self.columns] = True
        return (
            self if differs.sum() == len(self.columns) else Chart(self.origin, np.flatnonzero(differs).astype(np.int32))
        )

    def moved(self, own: np.ndarray, narrower: "Chart") -> np.ndarray:
        """A cell's own rows, from a chart that has the same origin and some of these columns."""
        if narrower.columns is None:
            return own
        assert self.origin is not None
        rows = np.zeros((len(own), len(self.origin) if self.columns is None else len(self.columns) + 1), np.float32)
        places = narrower.columns if self.columns is None else np.searchsorted(self.columns, narrower.columns)
        rows[:, places] = own[:, :-1]
        return rows


@jit
def _narrowed(X: np.ndarray, origin: np.ndarray, columns: np.ndarray) -> np.ndarray:
    out, is_dropped = np.empty((len(X), len(columns) + 1), np.float32), np.ones(X.shape[1], np.float32)
    for j in columns:
        is_dropped[j] = 0
    for i in range(len(X)):
        rest = np.float32(0)
        for j in range(X.shape[1]):
            rest += is_dropped[j] * (X[i, j] - origin[j]) ** 2
        for at in range(len(columns)):
            out[i, at] = X[i, columns[at]] - origin[columns[at]]
        out[i, -1] = np.sqrt(rest)
    return out
