"""A bounded sample of all the rows that a model has learnt, class by class."""

from dataclasses import dataclass

import numpy as np

from widemargin.algorithms.contract import Training
from widemargin.core.blocks import Block, join
from widemargin.core.encoding import stored
from widemargin.core.matrices import group_indices

_CLASS_FLOOR = 4


@stored("tensor.reservoir")
@dataclass(frozen=True)
class Reservoir:
    rows: Block
    class_weight: np.ndarray  # of all the rows for which these stand

    @classmethod
    def of(cls, training: Training, limit: int, earlier: "Reservoir | None" = None) -> "Reservoir":
        """About ``limit`` rows, from the training rows and from ``earlier``, which is already carried."""
        rows, weight = training.drawn(), training.class_weight
        if earlier is not None:
            rows, weight = join([earlier.rows, rows]), weight + earlier.class_weight
        rows = rows.merged()
        place = np.empty(len(rows), np.intp)
        for _, members in group_indices(rows.y):
            place[members] = np.arange(len(members))
        # Classes take turns, each giving its lowest keys, so that a rare one is not crowded out.
        kept = np.argsort(place, kind="stable")[: max(limit, int((place < _CLASS_FLOOR).sum()))]
        return cls(rows.take(np.sort(kept)), weight)

    def carried(self, carry: np.ndarray) -> "Reservoir":
        weight = np.pad(self.class_weight, (0, len(carry) - len(self.class_weight)))
        return Reservoir(self.rows.weighted(carry[self.rows.y]), weight * carry)

    def standing_in(self) -> Block:
        """The rows, weighted so that each class has its full weight."""
        rows = self.rows
        return rows.weighted(self.class_weight[rows.y] / np.bincount(rows.y, rows.w)[rows.y])
