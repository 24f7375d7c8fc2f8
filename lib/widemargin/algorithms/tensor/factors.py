"""The fixed 0/1 core, the factors of the feature modes, and their products with samples.

Indices: i is a sample, k a feature mode and p a component. Component p is the outer product over k of column
``core[k, p]`` of ``modes[k]``. The components, flattened in C order, are the columns of B.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy.linalg import khatri_rao

from widemargin.core.encoding import stored
from widemargin.core.errors import InputError
from widemargin.core.matrices import Matrix, squared_norms

#: A ridge on the codes, which makes them unique when components coincide.
CODE_RIDGE = 1e-6


def make_core(ranks: Sequence[int]) -> np.ndarray:
    """The core's ones, of shape (feature modes, code length). ``ranks`` ends with the code length."""
    *own, length = ranks
    if not max(own) <= length <= math.prod(own):
        raise InputError(
            f"the last rank, the code length {length}, must lie between the largest of the others, {max(own)}, "
            f"and their product, {math.prod(own)}"
        )
    # Shifted diagonals list each tuple once and use every column about equally. The first is the superdiagonal.
    longest = own.index(max(own))
    shifts = itertools.product(*(range(1 if k == longest else rank) for k, rank in enumerate(own)))
    tuples = ([(p + s) % rank for s, rank in zip(shift, own)] for shift in shifts for p in range(max(own)))
    return np.array(list(itertools.islice(tuples, length))).T.copy()


def product(arrays: Sequence[np.ndarray], without: int = -1) -> Any:
    """The elementwise product of all arrays but one."""
    kept = [array for k, array in enumerate(arrays) if k != without]
    return reduce(np.multiply, kept) if kept else 1.0


@stored("tensor.factors")
@dataclass(frozen=True)
class Factors:
    modes: list[np.ndarray]  # non-negative with unit columns, each of shape (the mode's size, its rank)
    core: np.ndarray
    views: bool  # whether a row holds one vector for each mode, and stands for their outer product
    offset: np.ndarray | None = None  # added to signed sparse rows, which a scaler could not shift

    @property
    def rank(self) -> int:
        return int(self.core.shape[1])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(mode) for mode in self.modes)

    def with_modes(self, modes: Sequence[np.ndarray]) -> "Factors":
        return replace(self, modes=list(modes))

    def columns(self) -> list[np.ndarray]:
        """For each mode, every component's column."""
        return [mode[:, index] for mode, index in zip(self.modes, self.core)]

    def basis(self) -> np.ndarray:
        return reduce(khatri_rao, self.columns())

    def bases(self) -> list[np.ndarray]:
        """What each part of :class:`Samples` is multiplied by."""
        return self.columns() if self.views else [self.basis()]

    def overlaps(self) -> list[np.ndarray]:
        """For each mode, the inner products of the components' columns. Their elementwise product is B'B."""
        return [columns.T @ columns for columns in self.columns()]

    def gram(self) -> np.ndarray:
        return product(self.overlaps()) + CODE_RIDGE * np.eye(self.rank)

    def pooled(self, k: int, by_component: np.ndarray) -> np.ndarray:
        """Add up the columns of the components that share a column of mode k."""
        if self.modes[k].shape[1] == self.rank:
            return by_component
        return by_component @ np.eye(self.modes[k].shape[1])[self.core[k]]

    def contracted(self, k: int, sums: np.ndarray) -> np.ndarray:
        """Each column of ``sums``, as a tensor, multiplied along all modes but k by its component's columns."""
        columns = self.columns()
        if after := columns[k + 1 :]:
            tail = reduce(khatri_rao, after)
            sums = np.einsum("abp,bp->ap", sums.reshape(-1, *tail.shape), tail)
        if before := columns[:k]:
            head = reduce(khatri_rao, before)
            sums = np.einsum("abp,ap->bp", sums.reshape(len(head), -1, self.rank), head)
        return sums


class Samples:
    """Rows, cut into parts whose outer product is the sample: one part for a true tensor, or one for each view."""

    def __init__(self, X: Matrix, factors: Factors, dtype: Any = np.float64) -> None:
        X = X.astype(dtype, copy=False)
        edges = np.cumsum([0, *factors.shape]) if factors.views else [0, X.shape[1]]
        self._spans = [slice(start, stop) for start, stop in itertools.pairwise(edges)]
        self._parts = [X[:, span] for span in self._spans] if factors.views else [X]
        self._offset, self._dtype = factors.offset, dtype

    def energies(self) -> np.ndarray:
        """Each sample's squared norm."""
        norms = [squared_norms(part).astype(np.float64) for part in self._parts]
        if self._offset is not None:
            for norm, part, span in zip(norms, self._parts, self._spans):
                norm += 2 * (part @ self._offset[span]) + self._offset[span] @ self._offset[span]
        return product(norms)

    def project(self, k: int, basis: np.ndarray) -> np.ndarray:
        """Part k of each sample times ``basis``."""
        inner = np.ascontiguousarray(self._parts[k] @ basis.astype(self._dtype, copy=False), np.float64)
        return inner if self._offset is None else inner + self._offset[self._spans[k]] @ basis

    def projections(self, bases: Sequence[np.ndarray]) -> list[np.ndarray]:
        """One array for each part. Their elementwise product holds B'x for each sample."""
        return [self.project(k, basis) for k, basis in enumerate(bases)]

    def sums(self, k: int, weights: np.ndarray, projections: Sequence[np.ndarray]) -> np.ndarray:
        """The derivative of Σ weights∘(XB) by the basis of part k."""
        weights = weights * product(projections, without=k)
        sums = np.asarray(self._parts[k].T @ weights.astype(self._dtype, copy=False), np.float64)
        return sums if self._offset is None else sums + np.outer(self._offset[self._spans[k]], weights.sum(axis=0))
