"""Seeded inputs on which no default was chosen."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.preprocessing import normalize

from benchmarks.harness import Split
from widemargin.tables.arrays import VECTOR


def mixture(rows: int, width: int, classes: int, spread: float) -> Split:
    """Each class is four Gaussians in ten dimensions, bent and lifted into ``width`` noisy columns."""
    rng, total = np.random.default_rng(classes), rows + rows // 4
    clump = rng.integers(4 * classes, size=total)
    hidden = rng.normal(size=(4 * classes, 10))[clump] + spread * rng.normal(size=(total, 10))
    X = np.tanh(hidden @ rng.normal(size=(10, width)) / 4) + 0.05 * rng.normal(size=(total, width))
    return _split(X.astype(np.float32), clump % classes, rows)


def documents(rows: int, width: int, classes: int) -> Split:
    """Eighty words each, by Zipf's law, of which a class draws a seventh from its own order. Rows have unit length."""
    rng, total = np.random.default_rng(0), rows + rows // 4
    y, chances = rng.integers(classes, size=total), 1 / np.arange(30, width + 30)
    ranks = rng.choice(width, (total, 80), p=chances / chances.sum())
    orders = np.array([rng.permutation(width) for _ in range(classes)])
    words = np.where(rng.random(ranks.shape) < 1 / 7, orders[y[:, None], ranks], ranks).astype(np.int32)
    starts = np.arange(0, words.size + 1, 80, dtype=np.int32)
    X = sparse.csr_array((np.ones(words.size, np.float32), words.ravel(), starts), (total, width))
    X.sum_duplicates()
    return _split(normalize(X), y, rows)


def _split(X: Any, y: np.ndarray, rows: int) -> Split:
    return Split(X[:rows], y[:rows], X[rows:], y[rows:])


def as_table(X: Any, y: np.ndarray) -> pa.Table:
    """With the rows as one column: arrays, or the struct in which Spark keeps a sparse Vector."""
    if not sparse.issparse(X):
        features = pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1]).cast(pa.list_(pa.float32()))
        return pa.table({"features": features, "label": y})
    lists = [pa.ListArray.from_arrays(X.indptr, part) for part in (X.indices, X.data.astype(np.float64))]
    parts = [np.zeros(len(y), np.int8), np.full(len(y), X.shape[1], np.int32), *lists]
    return pa.table({"features": pa.StructArray.from_arrays(parts, VECTOR.names), "label": y})


INPUTS: dict[str, Callable[[], Split]] = {
    "small": partial(mixture, 2_000, 20, 3, 0.8),
    "large": partial(mixture, 100_000, 40, 5, 0.6),
    "sparse": partial(documents, 10_000, 30_000, 8),
    "many_classes": partial(mixture, 18_000, 40, 120, 0.45),
}
