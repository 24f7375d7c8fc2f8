"""Kernels as tiled operators over dense or sparse float32 rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.core import tiles
from widemargin.core.encoding import stored
from widemargin.core.matrices import Matrix, entry_rows, is_sparse, squared_norms
from widemargin.core.threads import parallel_slices, slices

_KINDS = {"rbf": tiles.RBF, "linear": tiles.LINEAR, "poly": tiles.POLYNOMIAL, "sigmoid": tiles.SIGMOID}
KERNELS = tuple(_KINDS)
#: Kernel values held at once by one thread, where a tile cannot be consumed as it is made.
TILE_VALUES = 1 << 20


@stored("kernel")
@dataclass(frozen=True)
class Kernel:
    """One of scikit-learn's kernels.

    With "precomputed", a row holds its kernel values with all training rows, then its own position among them.
    """

    name: str = "rbf"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    def rounding(self, largest_norm: float) -> float:
        """About how far a float32 value of this kernel is off, for rows up to the given squared norm."""
        if self.name == "poly":
            with np.errstate(over="ignore"):
                return float(1e-7 * np.float64(self.gamma * largest_norm + abs(self.coef0)) ** self.degree)
        sizes = {"linear": largest_norm, "precomputed": 0.0}
        return 1e-7 * sizes.get(self.name, 1 + self.gamma * largest_norm)


class Basis:
    """Points ``Z``, ready for many kernel evaluations against other rows, which are stored the same way."""

    def __init__(self, kernel: Kernel, Z: Matrix, dtype: Any = np.float32, norms: np.ndarray | None = None) -> None:
        self.kernel, self.dtype = kernel, np.dtype(dtype)
        self.Z = self._cast(Z)
        self.norms = self._norms(self.Z) if norms is None else norms
        self._kind = _KINDS.get(kernel.name, tiles.LINEAR)
        self._constants = np.array([kernel.gamma, kernel.coef0, kernel.degree, 0], dtype)
        #: Rough multiply-adds for one kernel value.
        self.cost = 16 + (4 * Z.nnz / max(1, Z.shape[0]) if is_sparse(Z) else Z.shape[1])

    @classmethod
    def for_scoring(cls, kernel: Kernel, Z: Matrix, coef: np.ndarray) -> "Basis":
        """A basis in float32, unless that would blur the scores that ``coef`` gives or the model is tiny."""
        basis = cls(kernel, Z)
        error = basis.rounding * np.sqrt(np.square(coef, dtype=np.float64).sum(axis=0).max(initial=0))
        return basis if error < 5e-3 and len(basis) * basis.cost > 4096 else cls(kernel, Z, np.float64)

    def __len__(self) -> int:
        return int(self.Z.shape[0])

    @cached_property
    def rounding(self) -> float:
        """About how far a float32 value is off among typical points. Outliers' values are near zero anyway."""
        norms = (
            self.norms.mean(dtype=np.float64) if self.kernel.name == "rbf" and len(self) else self.norms.max(initial=0)
        )
        return self.kernel.rounding(float(norms))

    def take(self, rows: Any) -> "Basis":
        return Basis(self.kernel, self.Z[rows], self.dtype, self.norms[rows])

    def matrix(self, X: "Matrix | Basis", out: np.ndarray | None = None) -> np.ndarray:
        """``K(X, Z)``, of shape (rows, points), written to the contiguous ``out`` if given."""
        X, norms = self._rows(X)
        result = np.empty((len(norms), len(self)), self.dtype) if out is None else out
        if len(norms) * len(self) * self.cost < 2e7:
            self._fill(X, norms, result)
        else:
            most = max(TILE_VALUES // len(self), 512)
            work = len(self) * self.cost
            parallel_slices(lambda rows: self._fill(X[rows], norms[rows], result[rows]), len(norms), work, most)
        return result

    def from_dots(self, dots: np.ndarray) -> np.ndarray:
        """``K(Z, Z)`` from ``Z @ Z.T``, which several kernels can share."""
        values = dots.copy()
        tiles.finish(values, self._kind, self._constants, self.norms, self.norms)
        return values

    def product(self, X: "Matrix | Basis", coef: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """``K(X, Z) @ coef`` in float64, added to ``out`` if given. ``coef`` has shape (points, outputs)."""
        X, norms = self._rows(X)
        coef = np.ascontiguousarray(coef, self.dtype)
        result = np.zeros((len(norms), coef.shape[1])) if out is None else out

        def add(rows: slice) -> None:
            part, part_norms, sums = X[rows], norms[rows], result[rows]
            if is_sparse(X) or self.kernel.name == "precomputed":
                for tile in slices(len(sums), TILE_VALUES // len(self)):
                    values = np.empty((tile.stop - tile.start, len(self)), self.dtype)
                    self._fill(part[tile], part_norms[tile], values)
                    sums[tile] += values @ coef
            else:
                tiles.dense_product(part, part_norms, self.Z, self.norms, self._kind, self._constants, coef, sums)

        if coef.size:
            parallel_slices(add, len(norms), len(self) * self.cost)
        return result

    def _fill(self, X: Matrix, norms: np.ndarray, out: np.ndarray) -> None:
        if self.kernel.name == "precomputed":
            out[:] = X[:, self.Z[:, -1].astype(np.intp)]
            return
        if is_sparse(X):
            tiles.sparse_dots(X.indptr, X.indices, X.data, *self._buckets, *self._by_column, out)
        else:
            np.matmul(X, self.Z.T, out=out)
        tiles.finish(out, self._kind, self._constants, norms, self.norms)

    @cached_property
    def _by_column(self) -> tuple[np.ndarray, ...]:
        Z = self.Z
        order = np.argsort(Z.indices.astype(np.int64) << 32 | np.arange(Z.nnz))
        ordered, members, values = Z.indices[order], entry_rows(Z)[order].astype(np.uint32), Z.data[order]
        starts = np.append(np.flatnonzero(np.diff(ordered, prepend=-1)), Z.nnz)
        counts = np.diff(starts)
        is_frequent = counts * 12 > len(self)
        slot = np.where(is_frequent, np.cumsum(is_frequent) - 1, -1)
        frequent = np.zeros((int(is_frequent.sum()), len(self)), self.dtype)
        entries = np.repeat(is_frequent, counts)
        frequent[np.repeat(slot, counts)[entries], members[entries]] = values[entries]
        return ordered[starts[:-1]], starts, members, values, slot, frequent

    @cached_property
    def _buckets(self) -> tuple[np.ndarray, int]:
        columns, width = self._by_column[0], self.Z.shape[1]
        shift = max(0, width.bit_length() - len(columns).bit_length() - 1)
        counts = np.bincount((columns.astype(np.int64) >> shift) + 1, minlength=(width >> shift) + 2)
        return np.cumsum(counts, dtype=np.int32), shift

    def _rows(self, X: "Matrix | Basis") -> tuple[Matrix, np.ndarray]:
        if isinstance(X, Basis):
            return X.Z, X.norms
        X = self._cast(X)
        return X, self._norms(X)

    def _cast(self, X: Matrix) -> Matrix:
        return X.astype(self.dtype, copy=False) if is_sparse(X) else np.ascontiguousarray(X, self.dtype)

    def _norms(self, X: Matrix) -> np.ndarray:
        return squared_norms(X).astype(self.dtype, copy=False)
