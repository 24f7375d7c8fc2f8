"""Blocks of labelled, weighted rows: the unit that both engines hand to the methods."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from widemargin.core.encoding import stored
from widemargin.core.hashing import row_keys
from widemargin.core.matrices import Matrix, canonical, is_sparse, stack, suits_sparse


@stored("block")
@dataclass(frozen=True)
class Block:
    """Rows ``X`` with labels ``y``, positive weights ``w`` and a hash ``key`` of each row's values.

    In a source's blocks, ``X`` has any numeric type and ``y`` holds the user's labels. In prepared blocks, ``X`` is
    scaled float32 and ``y`` holds class indices.
    """

    X: Matrix
    y: np.ndarray
    w: np.ndarray
    key: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    @property
    def identity(self) -> np.ndarray:
        """A hash of each prepared row together with its class."""
        return self.key + self.y.astype(np.uint64)

    def take(self, rows: Any) -> "Block":
        return Block(self.X[rows], self.y[rows], self.w[rows], self.key[rows])

    def head(self, count: int) -> "Block":
        """The first ``count`` rows, and the first of each class that they lack."""
        return self.take(np.union1d(np.arange(min(count, len(self))), np.unique(self.y, return_index=True)[1]))

    def weighted(self, factor: Any) -> Self:
        return replace(self, w=self.w * factor)

    def merged(self) -> "Block":
        """The distinct rows in order of key, each with the total weight of its copies."""
        first, merged_into = distinct_rows(self.key, self.y)
        return replace(self.take(first), w=np.bincount(merged_into, self.w, len(first)).astype(np.float64))


@dataclass(frozen=True)
class SourceBlock(Block):
    """A block as a source yields it: the usable rows, their counts of non-zeros, and why others were left out."""

    nonzeros: np.ndarray
    faults: Counter[str] = field(default_factory=Counter)


def join(blocks: Sequence[Block]) -> Block:
    filled = [block for block in blocks if len(block)] or blocks[:1]
    y, w, key = (np.concatenate([getattr(block, name) for block in filled]) for name in ("y", "w", "key"))
    return Block(stack([block.X for block in filled]), y, w, key)


def distinct_rows(key: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One position for each distinct (key, label), in that order, and for every row the rank of its pair."""
    order = np.argsort(key)
    new = np.ones(len(key), bool)
    new[1:] = np.diff(key[order]) != 0
    if not new.all():  # only repeated keys need the slower sort
        tied = np.flatnonzero(~new | np.append(~new[1:], False))
        order[tied] = order[tied][np.lexsort((y[order[tied]], key[order[tied]]))]
        new[1:] |= y[order[1:]] != y[order[:-1]]
    rank = np.empty(len(key), np.intp)
    rank[order] = np.cumsum(new) - 1
    return order[new], rank


def unusable_rows(X: Matrix, names: Sequence[str] | None = None) -> tuple[np.ndarray, Counter[str]]:
    """Which rows hold NaN or infinity, and how many do in each column."""
    bad = np.zeros(X.shape[0], bool)
    values = X.data if is_sparse(X) else X
    with np.errstate(all="ignore"):
        if values.dtype.kind != "f" or np.isfinite(values.sum()):
            return bad, Counter()
    if is_sparse(X):
        entries = np.flatnonzero(~np.isfinite(values))
        rows, columns = np.searchsorted(X.indptr, entries, side="right") - 1, X.indices[entries]
    else:
        rows, columns = np.nonzero(~np.isfinite(X))
    bad[rows] = True
    found = zip(*np.unique(columns, return_counts=True))
    return bad, Counter({f"NaN or infinity in column {names[j] if names else j}": int(count) for j, count in found})


def source_block(
    X: Any,
    y: np.ndarray,
    w: np.ndarray | None = None,
    names: Sequence[str] | None = None,
    faults: Counter[str] | None = None,
) -> SourceBlock:
    """Check and key a source's rows.

    Rows of zero weight vanish. Unusable rows are counted by cause, on top of the ``faults`` for which the caller has
    already left rows out. ``names`` has one entry for each column, for messages.
    """
    X = canonical(X)
    w = np.ones(len(y)) if w is None else np.asarray(w, np.float64)
    bad, found = unusable_rows(X, names)
    no_label = y != y if y.dtype != object else (y != y) | np.equal(y, np.array(None))
    for cause, rows in (("a null label", no_label), ("a negative, null or infinite weight", ~(w >= 0) | np.isinf(w))):
        found[cause] = int(rows.sum())
        bad |= rows
    if not (usable := ~bad & (w > 0)).all():
        X, y, w = X[usable], y[usable], w[usable]
    if y.dtype == object:
        y = np.array(y.tolist())
    key, nonzeros = row_keys(X)
    if not is_sparse(X) and suits_sparse(len(y), X.shape[1], int(nonzeros.sum())):
        X = canonical(sparse.csr_array(X))
    return SourceBlock(X, y, w, key, nonzeros, found + (faults or Counter()))
