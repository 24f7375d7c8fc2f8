"""The few operations that differ between a dense array and a CSR array, so that the methods need not."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

#: A two-dimensional ``numpy.ndarray`` or a ``scipy.sparse.csr_array``.
Matrix: TypeAlias = Any


def is_sparse(X: Matrix) -> bool:
    return not isinstance(X, np.ndarray)


def suits_sparse(rows: int, width: int, nonzeros: int) -> bool:
    """Whether sparse loops beat dense matrix products at this shape."""
    return width > 256 and nonzeros < 0.04 * rows * width


def dense(X: Matrix) -> np.ndarray:
    return X.toarray() if is_sparse(X) else X


def canonical(X: Any) -> Matrix:
    """``X`` as an array, or as CSR with sorted, distinct, non-zero entries. The argument is never changed."""
    if not sparse.issparse(X):
        X = np.asarray(X)
        return X.view(np.uint8) if X.dtype == bool else X.astype(np.float32) if X.dtype == np.float16 else X
    X = sparse.csr_array(X, dtype=np.float32 if X.dtype == np.float32 else np.float64)
    if not (X.has_canonical_format and X.data.all()):
        X = X.copy()
        X.sum_duplicates()
        X.eliminate_zeros()
    return X


def stack(parts: Sequence[Matrix]) -> Matrix:
    """Rows of all parts; sparse if any part is."""
    if len(parts) == 1:
        return parts[0]
    if any(map(is_sparse, parts)):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)


def squared_norms(X: Matrix) -> np.ndarray:
    if is_sparse(X):
        return np.bincount(entry_rows(X), np.square(X.data, dtype=np.float64), X.shape[0]).astype(np.float64)
    return np.einsum("ij,ij->i", X, X)


def entry_rows(X: Matrix) -> np.ndarray:
    """The row of each stored entry of a CSR array."""
    return np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))


def size_in_bytes(X: Matrix) -> int:
    return int(X.data.nbytes + X.indices.nbytes if is_sparse(X) else X.nbytes)


def look_up(table: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's position in a sorted table, and whether it is there."""
    if len(table) == 0:
        return np.zeros(len(values), np.intp), np.zeros(len(values), bool)
    position = np.minimum(np.searchsorted(table, values), len(table) - 1)
    return position, table[position] == values


def take_columns(X: Matrix, columns: np.ndarray) -> Matrix:
    """The given sorted columns, at a cost that does not depend on a sparse matrix's width."""
    if len(columns) == X.shape[1]:
        return X
    if not is_sparse(X):
        return X.take(columns, axis=1)
    position, kept = look_up(columns, X.indices)
    indptr = np.concatenate([[0], np.cumsum(kept)])[X.indptr]
    indices = position[kept].astype(X.indices.dtype)
    return sparse.csr_array((X.data[kept], indices, indptr.astype(X.indptr.dtype)), shape=(X.shape[0], len(columns)))


def group_sums(X: Matrix, group: np.ndarray, weight: np.ndarray, groups: int) -> Matrix:
    """Weighted sums of the rows of each group, dense or sparse like ``X``."""
    rows = len(group)
    member = sparse.csc_array((weight.astype(X.dtype), group, np.arange(rows + 1)), shape=(groups, rows))
    if not is_sparse(X):
        return member @ X
    used = np.unique(X.indices)  # SciPy's product takes memory in proportion to the width
    sums = member.tocsr() @ take_columns(X, used)
    sums.sort_indices()
    indices = used[sums.indices].astype(sums.indptr.dtype)
    return sparse.csr_array((sums.data, indices, sums.indptr), shape=(groups, X.shape[1]))


def scale_rows(X: Matrix, factor: np.ndarray) -> Matrix:
    if is_sparse(X):
        return sparse.csr_array((X.data * factor[entry_rows(X)], X.indices, X.indptr), shape=X.shape)
    return X * factor[:, None]


def group_indices(group: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each value that occurs, with its positions in order."""
    order = np.argsort(group, kind="stable")
    ordered = group[order]
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]])) if len(group) else order
    return list(zip(ordered[starts].tolist(), np.split(order, starts[1:])))
