"""Kernels that compare histograms bin by bin: intersection, chi-squared and the exponential of the L1 distance.

Each follows from the rows' L1 norms and a sum over the bins that both rows fill, so sparse rows stay cheap:

    intersection = Σ min(x, z)       ‖x − z‖₁ = ‖x‖₁ + ‖z‖₁ − 2 Σ min(x, z)
    χ² = Σ (x − z)² / (x + z) = ‖x‖₁ + ‖z‖₁ − 2 Σ 2xz / (x + z)
"""

from typing import Any

import numpy as np
from scipy import sparse

from widemargin.core import tiles
from widemargin.core.jit import jit
from widemargin.core.kernels import Basis, Kernel
from widemargin.core.matrices import Matrix, entry_rows, look_up

COMPARISONS = ("intersection", "chi2", "laplacian")
#: Dense bins are swept this many points at a time, so that they stay in the processor's cache from row to row.
_STRIP = 512


@jit
def _least(x: Any, z: Any) -> Any:
    return x if x < z else z


@jit
def _mean(x: Any, z: Any) -> Any:
    return (x + x) * z / (x + z)


@jit
def _sweep(frequent: np.ndarray, slots: np.ndarray, x: np.ndarray, first: int, harmonic: bool, row: np.ndarray) -> None:
    """Add the overlaps in dense bins, four at a time so that ``row`` is loaded and stored less often."""
    last, whole = first + len(row), len(slots) - len(slots) % 4
    for s in range(0, whole, 4):
        a, b = frequent[slots[s], first:last], frequent[slots[s + 1], first:last]
        c, d = frequent[slots[s + 2], first:last], frequent[slots[s + 3], first:last]
        xa, xb, xc, xd = x[s], x[s + 1], x[s + 2], x[s + 3]
        if harmonic:
            for j in range(len(row)):
                row[j] += _mean(xa, a[j]) + _mean(xb, b[j]) + _mean(xc, c[j]) + _mean(xd, d[j])
        else:
            for j in range(len(row)):
                row[j] += _least(xa, a[j]) + _least(xb, b[j]) + _least(xc, c[j]) + _least(xd, d[j])
    for s in range(whole, len(slots)):
        a, xa = frequent[slots[s], first:last], x[s]
        for j in range(len(row)):
            row[j] += _mean(xa, a[j]) if harmonic else _least(xa, a[j])


@jit
def _overlaps(
    indptr: np.ndarray,
    bins: np.ndarray,
    data: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    values: np.ndarray,
    slot: np.ndarray,
    frequent: np.ndarray,
    harmonic: bool,
    out: np.ndarray,
) -> None:
    """The points are indexed as for :func:`~widemargin.core.tiles.sparse_dots`. A bin that none fills is -1."""
    out[:] = 0
    ends, slots, heights = np.zeros(len(out) + 1, np.int64), np.empty(len(data), np.int64), np.empty_like(data)
    for i in range(len(out)):
        end = ends[i]
        for entry in range(indptr[i], indptr[i + 1]):
            if bins[entry] >= 0 and slot[bins[entry]] >= 0:
                slots[end], heights[end] = slot[bins[entry]], data[entry]
                end += 1
        ends[i + 1] = end
    for first in range(0, out.shape[1], _STRIP):
        for i in range(len(out)):
            own = slice(ends[i], ends[i + 1])
            _sweep(frequent, slots[own], heights[own], first, harmonic, out[i, first : first + _STRIP])
    for i in range(len(out)):
        row = out[i]
        for entry in range(indptr[i], indptr[i + 1]):
            c, x = bins[entry], data[entry]
            if c >= 0 and slot[c] < 0:
                for at in range(np.uint64(starts[c]), np.uint64(starts[c + 1])):
                    row[members[at]] += _mean(x, values[at]) if harmonic else _least(x, values[at])


@jit
def _exponentiate(tile: np.ndarray, constants: np.ndarray, row_norms: np.ndarray, norms: np.ndarray) -> None:
    gamma = constants[0]
    for i in range(len(tile)):
        row, own = tile[i], row_norms[i]
        for j in range(len(row)):
            row[j] = tiles.exp(-gamma * abs(own + norms[j] - row[j] - row[j]))


class HistogramBasis(Basis):
    """A basis for one of :data:`COMPARISONS`, over non-negative CSR rows."""

    def take(self, rows: Any) -> "HistogramBasis":
        return HistogramBasis(self.kernel, self.Z[rows], self.dtype, self.norms[rows])

    def _fill(self, X: Matrix, norms: np.ndarray, out: np.ndarray) -> None:
        columns, *index = self._by_column
        position, filled = look_up(columns, X.indices)
        _overlaps(X.indptr, np.where(filled, position, -1), X.data, *index, self.kernel.name == "chi2", out)
        if self.kernel.name != "intersection":
            _exponentiate(out, self._constants, norms, self.norms)

    def _norms(self, X: Matrix) -> np.ndarray:
        return np.bincount(entry_rows(X), X.data, X.shape[0]).astype(self.dtype)


def basis_for(kernel: Kernel, Z: Matrix, dtype: Any = np.float32) -> Basis:
    return (HistogramBasis if kernel.name in COMPARISONS else Basis)(kernel, Z, dtype)


def split_signs(X: Matrix) -> Matrix:
    """Non-negative CSR rows of twice the width that are the same L1 distances apart."""
    bins = 2 * X.indices + (X.data < 0)
    return sparse.csr_array((np.abs(X.data), bins, X.indptr), shape=(X.shape[0], 2 * X.shape[1]))
