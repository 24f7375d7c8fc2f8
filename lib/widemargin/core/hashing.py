"""Row keys. Randomness comes from a row's values, so it is the same for any order, partitioning or storage."""

import numpy as np

from widemargin.core.jit import jit, reinterpret
from widemargin.core.matrices import Matrix, is_sparse


@jit
def _mix(z: np.uint64) -> np.uint64:
    z = (z ^ (z >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return z ^ (z >> np.uint64(32))


@jit
def _entry_key(column: int, value: float) -> np.uint64:
    salt = np.uint64(column + 1) * np.uint64(0xD6E8FEB86659FD93)
    return _mix(np.uint64(reinterpret(np.float64(value))) + salt) if value != 0 else np.uint64(0)


@jit
def _dense_keys(X: np.ndarray, keys: np.ndarray, nonzeros: np.ndarray) -> None:
    for i in range(X.shape[0]):
        key, count = np.uint64(0), 0
        for j in range(X.shape[1]):
            key += _entry_key(j, X[i, j])
            count += X[i, j] != 0
        keys[i], nonzeros[i] = key, count


@jit
def _sparse_keys(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, keys: np.ndarray) -> None:
    for i in range(len(keys)):
        for entry in range(indptr[i], indptr[i + 1]):
            keys[i] += _entry_key(indices[entry], data[entry])


@jit
def _salted(keys: np.ndarray, salt: np.uint64) -> np.ndarray:
    out = np.empty(len(keys), np.uint64)
    for i in range(len(keys)):
        out[i] = _mix(keys[i] + _mix(salt + np.uint64(1)))
    return out


def row_keys(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """A 64-bit hash of each row, and its count of non-zero values."""
    keys, nonzeros = np.zeros(X.shape[0], np.uint64), np.zeros(X.shape[0], np.int64)
    if is_sparse(X):
        _sparse_keys(X.indptr, X.indices, X.data, keys)
        return keys, np.diff(X.indptr).astype(np.int64)
    _dense_keys(X, keys, nonzeros)
    return keys, nonzeros


def salted(keys: np.ndarray, salt: int) -> np.ndarray:
    """New keys, independent of the old ones and of those for any other salt."""
    return _salted(np.array(keys, np.uint64), np.uint64(salt % 2**64))


def uniform(keys: np.ndarray, salt: int) -> np.ndarray:
    """A draw from [0, 1) for each key."""
    return (salted(keys, salt) >> np.uint64(11)) * 2.0**-53
