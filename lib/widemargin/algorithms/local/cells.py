"""One cell's SVM: fitting it, scoring with it, and extending it with new rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from widemargin.algorithms.exact.cyclic import carried
from widemargin.algorithms.exact.margins import Margins
from widemargin.algorithms.exact.pairs import pair_plan, pair_table, tally
from widemargin.algorithms.exact.pool import solve_pool
from widemargin.algorithms.exact.thinning import thinned, without_band
from widemargin.algorithms.local.charts import Chart
from widemargin.algorithms.local.regions import Node, divide
from widemargin.algorithms.params import Params, integer, number, param, penalty
from widemargin.core.blocks import Block, join
from widemargin.core.encoding import stored
from widemargin.core.kernels import Kernel
from widemargin.core.matrices import Matrix, is_sparse
from widemargin.core.moments import column_moments
from widemargin.core.threads import core_count

_COVER = 24
#: New rows that score above this would barely move a cell's SVM. They wait for its next solve, until they are
#: ``_WAITING_SHARE`` of its size.
_EASY_SCORE = -0.5
_WAITING_SHARE = 0.03
#: Overlap compounds with every level that splits add to the hierarchy, so they get this share of it.
_SPLIT_OVERLAP = 0.25
#: Scores stop here. A class that a cell has never seen gets the lowest, so that scores mean the same in every cell.
_SUREST = 3.0


@dataclass(kw_only=True, eq=False, repr=False)
class LocalParams(Params):
    C: float = penalty(10.0)
    cell_size: int = param(2000, integer(16), "The most distinct rows that one cell's SVM is solved on.")
    overlap: float = param(
        0.3,
        number("a number from 0 to 0.5", lambda value: 0 <= value <= 0.5),
        "The share of rows, nearest to a border, that join the cells on both sides.",
    )


@stored("cell")
@dataclass(frozen=True)
class Cell:
    margins: Margins
    origin: np.ndarray | None  # this and ``columns`` are the chart in which ``margins`` holds its rows
    classes: list[int]
    load: int  # the rows that it was last solved on
    waiting: Block | None = None  # new rows that it has yet to be solved on
    columns: np.ndarray | None = None

    @cached_property
    def _pairs(self) -> np.ndarray:
        return pair_table(self.margins)

    @property
    def chart(self) -> Chart:
        return Chart(self.origin, self.columns)

    def scores(self, X: Matrix, n_classes: int) -> np.ndarray:
        least = tally(self.margins.values(self.chart(X)), self._pairs, n_classes)[2]
        scores = np.full((X.shape[0], n_classes), -_SUREST)
        scores[:, self.classes] = _SUREST * np.tanh(least[:, self.classes] / _SUREST)
        return scores

    def carried(self, carry: np.ndarray) -> "Cell":
        if (carry == 1).all():
            return self
        waiting = None if self.waiting is None else self.waiting.weighted(carry[self.waiting.y])
        return replace(self, margins=carried(self.margins, carry), waiting=waiting)


@dataclass(frozen=True)
class Grower:
    """Turns rows into cells."""

    kernel: Kernel
    params: LocalParams
    sharpness: float | None = None  # if set, a cell's gamma is this over the total variance of its rows
    is_lean: bool = False  # whether cells drop the rows just outside their margins, which only updates use

    def grow(self, rows: Block, overlap_share: float = 1.0) -> Node:
        params = self.params
        return divide(rows, params.cell_size, overlap_share * params.overlap, params.random_state or 0, self.cell)

    def extend(self, cell: Cell, new: Block, n_classes: int) -> Node:
        is_easy = len(new) <= _WAITING_SHARE * self.params.cell_size - len(cell.waiting or ())
        is_easy = is_easy and bool((cell.scores(new.X, n_classes)[np.arange(len(new)), new.y] > _EASY_SCORE).all())
        new = new if cell.waiting is None else join([cell.waiting, new]).merged()
        if is_easy:
            return replace(cell, waiting=new)
        kept = cell.margins.rows
        if len(kept) + len(new) <= self.params.cell_size:
            chart, old = cell.chart.widened(new.X), cell.margins
            if chart.columns is not cell.columns:
                old = replace(old, rows=replace(kept, X=chart.moved(kept.X, cell.chart)))
            return self._solved(old.kernel, chart, new, old, cell.classes)
        return self.grow(join([replace(kept, X=cell.chart.restore(kept.X)), new]).merged(), _SPLIT_OVERLAP)

    def cell(self, rows: Block) -> Cell:
        kernel, moments = self.kernel, column_moments(rows.X, rows.w)
        if self.sharpness is not None:
            # Outliers or drift may spread a cell wider than the first fit's rows were, and must not blunt its kernel.
            share = np.clip(moments.variance.sum() * kernel.gamma, 1e-6, 1)
            kernel = replace(kernel, gamma=float(self.sharpness * kernel.gamma / share))
        can_shift = kernel.name in ("rbf", "linear") and not is_sparse(rows.X)
        return self._solved(kernel, Chart.around(moments) if can_shift else Chart(), rows, None, [])

    def _solved(self, kernel: Kernel, chart: Chart, new: Block, old: Margins | None, known: list[int]) -> Cell:
        classes, budget = sorted({*np.unique(new.y).tolist(), *known}), self.params.memory_mb * 2**19 / core_count()
        margins = solve_pool(kernel, replace(new, X=chart(new.X)), pair_plan(classes, old), self.params, budget, old)
        kept = thinned(without_band(margins) if self.is_lean else margins, _COVER)
        return Cell(kept, chart.origin, classes, len(margins.rows), columns=chart.columns)
