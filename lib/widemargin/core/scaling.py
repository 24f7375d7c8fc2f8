"""The map from a user's columns to the float32 rows that the methods see."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from widemargin.core.encoding import stored
from widemargin.core.jit import jit
from widemargin.core.matrices import Matrix, dense, entry_rows, is_sparse, suits_sparse, take_columns
from widemargin.core.moments import Moments

#: Scaled values are clipped here, so that squares and their sums stay finite in float32.
_LARGEST = 1e15


@stored("scaler")
@dataclass(frozen=True)
class Scaler:
    """``(X[:, columns] - shift) * factor``. None stands for all columns, no shift and no factor.

    The result is sparse or dense as the training data's density decided, whichever way the input is stored. The
    kind "tfidf" is always sparse, and also brings each row to unit length, which ``restore`` cannot undo.
    """

    kind: str
    width: int
    columns: np.ndarray | None = None
    shift: np.ndarray | None = None
    factor: np.ndarray | None = None
    sparse: bool = False

    @property
    def scaled_width(self) -> int:
        return self.width if self.columns is None else len(self.columns)

    def __call__(self, X: Matrix) -> Matrix:
        if self.sparse and not is_sparse(X):
            X = sparse.csr_array(X)
        if self.columns is not None:
            X = take_columns(X, self.columns)
        if self.sparse:
            data = X.data if self.factor is None else X.data * self.factor[X.indices]
            if self.kind == "tfidf":
                rows = entry_rows(X)
                data = data / np.sqrt(np.bincount(rows, np.square(data)))[rows].clip(1e-300)
            data = np.clip(data.astype(np.float64), -_LARGEST, _LARGEST).astype(np.float32)
            return sparse.csr_array((data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), shape=X.shape)
        out = np.empty(X.shape, np.float32)
        shift = np.zeros(X.shape[1]) if self.shift is None else self.shift
        _scale(dense(X), shift, np.ones(X.shape[1]) if self.factor is None else self.factor, out)
        return out

    def restore(self, X: Matrix) -> Matrix:
        """Scaled rows in the user's units, to float32's precision. Columns that were left out are zero."""
        factor = np.ones(self.scaled_width) if self.factor is None else self.factor
        columns = np.arange(self.width) if self.columns is None else self.columns
        if self.sparse:
            return sparse.csr_array(
                (X.data / factor[X.indices], columns[X.indices], X.indptr), (X.shape[0], self.width)
            )
        rows = np.zeros((len(X), self.width))
        rows[:, columns] = X / factor + (0 if self.shift is None else self.shift)
        return rows


@jit
def _scale(X: np.ndarray, shift: np.ndarray, factor: np.ndarray, out: np.ndarray) -> None:
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            value = (X[i, j] - shift[j]) * factor[j]
            value = value if value < _LARGEST else _LARGEST
            out[i, j] = value if value > -_LARGEST else -_LARGEST


@dataclass(frozen=True)
class Profile:
    """The training rows' shape and their weighted column statistics."""

    rows: int
    width: int
    nonzeros: int
    moments: Moments

    def identity(self, centre: bool) -> Scaler:
        """Every column as it is, but for a shift that spares float32 when ``centre`` says that it changes nothing."""
        if suits_sparse(self.rows, self.width, self.nonzeros):
            return Scaler("none", self.width, sparse=True)
        return Scaler("none", self.width, shift=self.moments.on(np.arange(self.width)).mean if centre else None)

    def scaler(self, kind: str, centre: bool = True) -> Scaler:
        """The columns that vary, scaled in the way "none", "standard" or "minmax". Sparse rows are not shifted."""
        m = self.moments
        varying = (m.high > m.low) & (m.variance > 0)
        if not varying.any():
            return Scaler(kind, self.width, np.zeros(1, np.int64), factor=np.zeros(1))
        spread = {"none": np.ones(len(varying)), "standard": np.sqrt(m.variance), "minmax": m.high - m.low}[kind]
        shift = m.mean if centre or kind == "standard" else m.low if kind == "minmax" else np.zeros(len(varying))
        thin = suits_sparse(self.rows, int(varying.sum()), self.nonzeros)
        columns = m.columns[varying].astype(np.int64)
        return Scaler(kind, self.width, columns, None if thin else shift[varying], 1 / spread[varying], thin)

    def spread(self, scaler: Scaler) -> float:
        """The mean squared distance of the scaled rows from their mean."""
        m = (
            self.moments
            if scaler.columns is None
            else self.moments.on(np.union1d(self.moments.columns, scaler.columns))
        )
        variance = m.variance if scaler.columns is None else m.variance[np.searchsorted(m.columns, scaler.columns)]
        if scaler.factor is None:
            return float(variance.sum())
        return float(variance @ (scaler.factor[m.columns] if scaler.columns is None else scaler.factor) ** 2)

    def pooled_spread(self) -> float:
        """``n_features * X.var()``, from which scikit-learn derives ``gamma="scale"``."""
        m = self.moments
        mean = m.mean.sum() / self.width
        return float(m.variance.sum() + np.square(m.mean - mean).sum() + (self.width - len(m.mean)) * mean**2)
