"""Weighted statistics of columns that merge exactly and keep their precision beside a huge offset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from widemargin.core.jit import jit
from widemargin.core.matrices import Matrix, entry_rows, is_sparse


@dataclass(frozen=True)
class Moments:
    """Statistics of ``columns``, a sorted list. Every other column is zero in every row."""

    weight: float
    columns: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def weighted(self, factor: float) -> "Moments":
        return replace(self, weight=self.weight * factor)

    def on(self, columns: np.ndarray) -> "Moments":
        """The same statistics, listed for a sorted superset of the columns."""
        if len(columns) == len(self.columns):
            return self
        table = np.zeros((4, len(columns)))
        table[:, np.searchsorted(columns, self.columns)] = self.mean, self.variance, self.low, self.high
        return Moments(self.weight, columns, *table)


@jit
def _dense_moments(X: np.ndarray, rows: np.ndarray, w: np.ndarray) -> np.ndarray:
    table = np.zeros((4, X.shape[1]))
    first, second, low, high = table[0], table[1], table[2], table[3]
    origin = X[rows[0]].astype(np.float64)
    for j in range(len(origin)):
        low[j] = high[j] = origin[j]
    total = 0.0
    for i in rows:
        total += w[i]
        for j in range(len(origin)):
            value = np.float64(X[i, j])
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]
            step = value - origin[j]
            first[j] += w[i] * step
            second[j] += w[i] * step * step
    for j in range(len(origin)):
        second[j] = max(second[j] / total - (first[j] / total) ** 2, 0.0)
        first[j] = origin[j] + first[j] / total
    return table


def column_moments(X: Matrix, w: np.ndarray, rows: np.ndarray | None = None) -> Moments:
    """Statistics of the given rows, by default all. There must be at least one."""
    rows = np.arange(len(w)) if rows is None else rows
    weight = float(w[rows].sum())
    if not is_sparse(X):
        return Moments(weight, np.arange(X.shape[1]), *_dense_moments(X, rows, w))
    X = X[rows]
    columns, column, count = np.unique(X.indices, return_inverse=True, return_counts=True)
    width, share, values = len(columns), w[rows][entry_rows(X)] / weight, X.data.astype(np.float64)
    has_zero = count < len(rows)
    mean = np.bincount(column, share * values, width)
    zero_share = has_zero * np.maximum(1 - np.bincount(column, share, width), 0)
    variance = np.bincount(column, share * (values - mean[column]) ** 2, width) + zero_share * mean**2
    low, high = np.where(has_zero, 0, np.inf), np.where(has_zero, 0, -np.inf)
    np.minimum.at(low, column, values)
    np.maximum.at(high, column, values)
    return Moments(weight, columns, mean, variance, low, high)


def merge_moments(parts: Sequence[Moments]) -> Moments:
    columns = parts[0].columns
    if not all(np.array_equal(columns, part.columns) for part in parts):
        columns = np.sort(np.concatenate([part.columns for part in parts]))
        columns = columns[np.diff(columns, prepend=-1) != 0]  # several times as quick as np.unique
    total = parts[0].on(columns)
    for part in parts[1:]:
        a, b = total, part.on(columns)
        share, gap = b.weight / (a.weight + b.weight), b.mean - a.mean
        variance = (1 - share) * a.variance + share * b.variance + share * (1 - share) * gap**2
        low, high = np.minimum(a.low, b.low), np.maximum(a.high, b.high)
        total = Moments(a.weight + b.weight, columns, a.mean + share * gap, variance, low, high)
    return total
