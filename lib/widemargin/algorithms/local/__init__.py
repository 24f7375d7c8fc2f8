"""LocalSVC: overlapping cells of a few thousand rows, each with its own exact one-vs-one SVM.

The driver divides its sample into regions. One pass chooses gamma, and one more sends each region's rows to a task,
which divides them into cells and solves them.
Time is linear in the rows, and the driver holds the sample and the model.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from widemargin.algorithms.contract import Algorithm, Machine, Training
from widemargin.algorithms.exact.thinning import only_support
from widemargin.algorithms.local.cells import Cell, Grower, LocalParams
from widemargin.algorithms.local.probes import choose_sharpness
from widemargin.algorithms.local.regions import Node, divide, leaves, replace_leaves, route
from widemargin.core.blocks import Block
from widemargin.core.encoding import stored
from widemargin.core.matrices import Matrix
from widemargin.core.progress import phase

#: A task gets about this many cells' worth of rows.
_CELLS_PER_REGION = 24


@stored("local")
@dataclass(frozen=True)
class LocalMachine(Machine):
    root: Node
    n_classes: int
    sharpness: float | None

    @cached_property
    def cells(self) -> list[Cell]:
        return leaves(self.root)

    def scores(self, X: Matrix) -> np.ndarray:
        """A class's least margin against the other classes of the row's cell."""
        scores = np.empty((X.shape[0], self.n_classes))
        for index, rows in route(self.root, X, overlap=False):
            scores[rows] = self.cells[index].scores(X[rows], self.n_classes)
        return scores

    def for_scoring(self) -> "LocalMachine":
        cells = [replace(cell, margins=only_support(cell.margins), waiting=None) for cell in self.cells]
        return replace(self, root=replace_leaves(self.root, dict(enumerate(cells))))

    def summary(self) -> dict[str, Any]:
        parts = [cell.margins.summary() for cell in self.cells]
        totals = {name: sum(part[name] for part in parts) for name in ("size", "kept_rows", "problems", "steps")}
        shape = {
            "cells": len(parts),
            "sharpness": self.sharpness,
            "largest_cell": max(cell.load for cell in self.cells),
        }
        return totals | shape | {"converged": all(part["converged"] for part in parts)}


def fit(training: Training, params: LocalParams) -> LocalMachine:
    with phase("dividing"):
        sample = training.sample
        most = min(_CELLS_PER_REGION * params.cell_size, params.memory_mb * 2**20 / (16 * training.row_bytes))
        drawn = max(most, params.cell_size) * (1 if training.complete else len(sample) / training.rows)
        regions = divide(sample, max(drawn, 8), params.overlap / 2, params.random_state or 0, lambda _: None)
    grower = Grower(training.kernel, params, is_lean=_is_crowded(training.rows, training, params))
    if params.gamma == "scale" and params.kernel == "rbf":
        with phase("choosing gamma"):
            grower = replace(grower, sharpness=choose_sharpness(training, grower))
    with phase("solving cells"):
        solved = training.data.solve_groups(partial(_route_block, regions), lambda _, rows: grower.grow(rows))
    return LocalMachine(replace_leaves(regions, solved), training.n_classes, grower.sharpness)


def update(machine: LocalMachine, training: Training, params: LocalParams) -> LocalMachine:
    """Solve the cells that get new rows again, and split those that have outgrown their size."""
    assert training.carry is not None
    cells = [cell.carried(training.carry) for cell in machine.cells]
    is_lean = _is_crowded(sum(cell.load for cell in cells), training, params)
    grower, classes = Grower(training.kernel, params, machine.sharpness, is_lean), training.n_classes

    def extend(index: int, rows: Block) -> Node:
        return grower.extend(cells[index], rows, classes)

    with phase("solving cells"):
        to_cells = partial(_route_block, replace_leaves(machine.root, dict.fromkeys(range(len(cells)))))
        solved = training.data.solve_groups(to_cells, extend)
    return LocalMachine(
        replace_leaves(machine.root, dict(enumerate(cells)) | solved), training.n_classes, grower.sharpness
    )


def _is_crowded(rows: int, training: Training, params: LocalParams) -> bool:
    """Whether the rows near the margins, which may be most rows, could take more than half of the memory."""
    return rows * training.row_bytes > params.memory_mb * 2**19


def _route_block(regions: Node, block: Block) -> list[tuple[int, np.ndarray]]:
    return route(regions, block.X, overlap=True)


ALGORITHM = Algorithm(LocalParams, fit, update, sample_rows=20_000)
