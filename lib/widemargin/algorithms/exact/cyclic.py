"""Exact SVMs on a Dataset: in one round if its rows fit in memory, and otherwise by cyclic training.

Cyclic training solves on a working set, scans all rows for those inside a margin, adds them and repeats from a warm
start. One pass serves every problem. It ends when no row outside the working set has ``y f < 1 - tol``, so the result
is the exact SVM. The driver holds the working set alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from widemargin.algorithms.contract import Training
from widemargin.algorithms.exact.margins import Margins
from widemargin.algorithms.exact.pool import BAND, Plan, solve_pool
from widemargin.algorithms.exact.thinning import only_needed, thinned, without_band
from widemargin.algorithms.params import Params
from widemargin.core.blocks import Block, join
from widemargin.core.errors import BudgetError
from widemargin.core.progress import log, phase

_COVER = 128
_MAX_ROUNDS = 100
#: The rows may take this share of the memory. The rest is for kernel rows.
_ROW_SHARE = 0.7


def carried(old: Margins, carry: np.ndarray) -> Margins:
    """``old`` with its rows' weights multiplied by their class's factor."""
    return replace(old, rows=old.rows.weighted(carry[old.rows.y]))


def learn(training: Training, plan: Plan, params: Params, old: Margins | None = None) -> Margins:
    """Solve the plan's problems on the training rows and on the rows that ``old`` kept."""
    if old is not None and training.carry is not None:
        old = carried(old, training.carry)
    budget = _Budget(params.memory_mb * 2**20, 2.5 * training.row_bytes + 40 * min(len(plan.problems), 8) + 160)
    rows = training.rows + (0 if old is None else len(old.rows))
    if rows > budget.capacity:
        with phase("cyclic training"):
            return _cycle(training, plan, params, budget, old)
    with phase("solving"):
        new = training.gather(by_class=True)
        solved = solve_pool(training.kernel, new, plan, params, budget.left(rows), old, training.data.run)
        return thinned(solved, _COVER)


@dataclass(frozen=True)
class _Budget:
    total: float
    per_row: float  # a row, its copies in the problems being solved, and the solver's state

    @property
    def capacity(self) -> int:
        return int(_ROW_SHARE * self.total / self.per_row)

    def left(self, rows: int) -> float:
        return 0.9 * self.total - rows * self.per_row

    def refusal(self, support: float) -> BudgetError:
        needed = 1.5 * support * self.per_row / _ROW_SHARE / 2**20
        return BudgetError(
            f"the exact SVM needs about {support:,.0f} support vectors, for which memory_mb should be {needed:,.0f} or "
            f"more and is {self.total / 2**20:.0f}: raise it, or use LocalSVC or SupportClusterMachine"
        )


def _cycle(training: Training, plan: Plan, params: Params, budget: _Budget, margins: Margins | None) -> Margins:
    capacity, cover = budget.capacity, max(8, min(_COVER, budget.capacity // (20 * training.n_classes)))
    new = training.drawn().head(capacity // 4)
    counted = np.empty(0, np.uint64)  # rows of this input whose weight the working set already has
    earlier = counted if margins is None else margins.rows.identity  # no scan would bring these back
    for _ in range(_MAX_ROUNDS):
        left = budget.left(capacity)
        margins = solve_pool(training.kernel, new, plan, params, left, margins, training.data.run, recheck=True)
        if len(margins.rows) > 0.7 * capacity:
            margins = without_band(margins)
        margins = only_needed(margins, earlier)
        plan = Plan(plan.problems, range(len(plan.problems)))
        counted = np.intersect1d(np.concatenate([counted, new.identity]), margins.rows.identity)
        room = max(1, capacity - len(margins.rows))
        found = training.data.fold(partial(_scan, margins, counted, params.tol), partial(_merge, room))
        assert found is not None
        violators, near, wrong = found
        if len(violators) == 0:
            return _with_cover(
                training, margins, near if len(near) < room else near.take(slice(0)), counted, params, cover
            )
        log.info("%d support vectors; %d more rows are inside a margin", len(margins.support), len(violators))
        # Keys are uniform, so the last one taken tells how many distinct violators there are in all.
        outside = len(violators) * (2.0**64 / float(violators.key[-1]) if len(violators) >= room else 1)
        if len(margins.support) + 0.3 * outside > 2 * capacity or (room < 0.05 * capacity and outside > room):
            raise budget.refusal(len(margins.support) + 0.7 * outside)
        # While many rows are misclassified, the next model will differ so much that most violators would be wasted.
        is_rough = wrong > 0.1 * training.rows
        new = violators.take(slice(max(1000, 2 * len(margins.rows)))) if is_rough else violators
        if len(new) + len(near) < room:
            new = join([new, near])
    assert margins is not None
    raise budget.refusal(len(margins.support) * 1.5)


def _with_cover(
    training: Training, margins: Margins, near: Block, counted: np.ndarray, params: Params, cover: int
) -> Margins:
    """Add what changes nothing now and is kept for updates: the band, and the sample standing for all other rows."""
    sample = training.sample
    others = sample.take(~np.isin(sample.identity, np.concatenate([counted, near.identity])))
    if len(near):
        plan = Plan(margins.problems, range(len(margins.problems)))
        margins = solve_pool(training.kernel, near, plan, params, 0, margins, training.data.run)
    others = others.take(~np.isin(others.identity, margins.rows.identity))
    return thinned(replace(margins, rows=join([margins.rows, others])), cover)


def _scan(margins: Margins, counted: np.ndarray, tol: float, block: Block) -> tuple[Block, Block, int]:
    """The rows outside the working set that are inside a margin, those just outside one, and how many are wrong."""
    least = margins.least_margin(block)
    outside = ~np.isin(block.identity, counted)
    inside_margin = least < 1 - tol
    near = outside & ~inside_margin & (least < 1 + BAND)
    return block.take(outside & inside_margin), block.take(near), int((least < 0).sum())


def _merge(room: int, parts: Sequence[tuple[Block, Block, int]]) -> tuple[Block, Block, int]:
    """Keep the lowest keys. Copies of a row share a key, so a row that is taken has its whole weight."""
    violators, near, wrong = zip(*parts)
    return _lowest(violators, room), _lowest(near, room), sum(wrong)


def _lowest(blocks: Sequence[Block], count: int) -> Block:
    keys = np.unique(np.concatenate([block.key for block in blocks]))
    if len(keys) > count:
        blocks = [block.take(block.key <= keys[count - 1]) for block in blocks]
    return join(blocks).merged()
