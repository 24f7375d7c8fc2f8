"""Where each binary problem starts from, and in what order and batches the problems are solved."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from widemargin.algorithms.exact.margins import Problem

#: Problems of up to this many rows may share a kernel matrix, with those whose classes lie in the same spans of rows.
_SMALL = 512
#: Setting up a problem by itself takes as long as this many multiply-adds.
_OVERHEAD = 1.5e7


@dataclass(frozen=True)
class Start:
    """A problem, its earlier solution on some of the pool, and the pool's rows that this solution may not have seen."""

    problem: Problem
    unseen: np.ndarray
    members: np.ndarray
    beta: np.ndarray
    residual: np.ndarray

    @property
    def size(self) -> int:
        return len(self.unseen) + len(self.members)

    @cached_property
    def rows(self) -> np.ndarray:
        """The members, and then the others."""
        if not len(self.members) or not len(self.unseen):
            return self.members if len(self.members) else self.unseen
        is_new = np.ones(1 + max(self.unseen.max(), self.members.max()), bool)
        is_new[self.members] = False
        return np.concatenate([self.members, self.unseen[is_new[self.unseen]]])


def schedule(starts: Sequence[Start], class_rows: np.ndarray, cost: float, budget: float) -> list[list[int]]:
    """Batches of problems: large ones first and alone, in an order in which neighbours share no class.

    Many small pairs of classes go together where one kernel matrix, at ``cost`` multiply-adds a value and within
    ``budget`` bytes, is quicker than setting up each.
    """
    span = (np.cumsum(class_rows) // _SMALL).tolist()
    groups: dict[tuple[int, int], list[int]] = {}
    alone: list[int] = []
    for number, start in enumerate(starts):
        low, high = start.problem
        is_small_pair = len(low) == len(high) == 1 and start.size <= _SMALL
        (groups.setdefault((span[low[0]], span[high[0]]), []) if is_small_pair else alone).append(number)
    batches = []
    for group in groups.values():
        classes = list({side[0] for number in group for side in starts[number].problem})
        values = min(int(class_rows[classes].sum()), sum(starts[number].size for number in group)) ** 2
        if values * cost < _OVERHEAD * len(group) and 4 * values < budget:
            batches.append(group)
        else:
            alone += group
    sizes = np.array([starts[number].size for number in alone])
    rounds = [starts[number].problem[0][0] + starts[number].problem[1][0] for number in alone]
    return [[alone[at]] for at in np.lexsort((alone, rounds, -np.floor(2 * np.log2(sizes + 1))))] + batches
