"""One-vs-one: a problem for each pair of classes, and the scores that their decision values give."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np

from widemargin.algorithms.exact.margins import Margins
from widemargin.algorithms.exact.pool import Plan
from widemargin.core.jit import jit


def pair_plan(classes: Iterable[int], old: Margins | None = None) -> Plan:
    """Pairs in LIBSVM's order, with the later class on the positive side."""
    problems = [((low,), (high,)) for low, high in combinations(classes, 2)]
    earlier = {} if old is None else {problem: index for index, problem in enumerate(old.problems)}
    return Plan(problems, [earlier.get(problem) for problem in problems])


def pair_table(margins: Margins) -> np.ndarray:
    """The two classes of each problem."""
    return np.array(margins.problems, np.int64).reshape(-1, 2)


@jit
def tally(values: np.ndarray, pairs: np.ndarray, classes: int) -> np.ndarray:
    """For each row and class: the pairs won, the sum of margins and the least margin. Shape (3, rows, classes)."""
    table = np.zeros((3, len(values), classes))
    for i in range(len(values)):
        votes, total, least = table[0, i], table[1, i], table[2, i]
        least[:] = np.inf
        for p in range(len(pairs)):
            low, high, value = pairs[p, 0], pairs[p, 1], values[i, p]
            votes[high if value >= 0 else low] += 1
            total[high] += value
            total[low] -= value
            least[high] = min(least[high], value)
            least[low] = min(least[low], -value)
    return table
