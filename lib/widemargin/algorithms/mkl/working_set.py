"""With the kernel weights fixed, solve the SVMs on more rows than whole kernel matrices allow.

Each round is one pass, which returns the rows near or inside some class's margin, and then one task for each class,
which solves on its own such rows from a warm start. When those rows outgrow the budget, only the ones up to some key
are kept: the result is then the SVM of a random share of the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from widemargin.algorithms.mkl.base_kernels import BaseKernels, Rows, joined
from widemargin.algorithms.mkl.grams import direct_gram
from widemargin.algorithms.mkl.machine import MKLMachine, problem_classes
from widemargin.algorithms.mkl.params import MKLParams
from widemargin.core.blocks import Block, distinct_rows
from widemargin.core.dataset import Dataset
from widemargin.core.progress import log
from widemargin.core.solver import solve

#: Rows this far outside a margin join too, since the next solution may reach them.
_BAND = 0.2
#: The round whose new violators are at most this share of the coefficients is the last.
_SETTLED = 0.01
_MAX_ROUNDS = 30
#: Time grows with the square of the working set, so it is bounded even where memory would allow more.
MAX_WORKING_ROWS = 100_000
_TOP_KEY = np.iinfo(np.uint64).max


@dataclass(frozen=True)
class _Near:
    """Rows near a margin, their margins, and the highest key up to which none is missing."""

    rows: Rows
    margins: np.ndarray
    ceiling: np.uint64


def solve_on_all(machine: MKLMachine, data: Dataset, earlier: Rows | None, params: MKLParams) -> MKLMachine:
    """``machine`` holds the sample, whose rows stay whatever their margin. ``earlier`` are rows beside ``data``."""
    sample, ceiling = machine.rows.identity, np.uint64(_TOP_KEY)
    budget = params.memory_mb * 2**20
    limit = int(min(MAX_WORKING_ROWS, budget / 4 / (machine.rows.row_bytes + 12 * len(machine.bias))))
    for passes in range(1, _MAX_ROUNDS + 1):
        scan, merge = partial(_scan, machine, sample, ceiling), partial(_merge, sample, limit)
        near = data.fold(partial(_scan_block, machine, sample, ceiling), merge)
        assert near is not None
        if earlier is not None:
            near = merge([near, scan(earlier)])
        rows, start, ceiling = near.rows, machine.coef_of(near.rows), near.ceiling
        violators = np.count_nonzero((near.margins < 1 - params.tol) & (start == 0))
        log.info("pass %d: %d rows near a margin, %d new violations", passes, len(rows), violators)
        active = (near.margins < 1 + _BAND) | (start != 0)
        task = partial(_solve, machine.kernels, machine.weights, rows, active, start, params)
        order = np.argsort(-active.sum(axis=0), kind="stable")
        found = dict(zip(order.tolist(), data.run(task, order.tolist())))
        columns, bias, solved = zip(*(found[problem] for problem in range(len(order))))
        coef = np.column_stack(columns)
        kept = np.flatnonzero(coef.any(axis=1) | np.isin(rows.identity, sample))
        settled = violators <= _SETTLED * np.count_nonzero(coef)
        machine = replace(machine, rows=rows.take(kept), coef=coef[kept], bias=np.array(bias))
        del near, rows, task, scan
        if settled:
            break
    if (share := float(ceiling) / _TOP_KEY) < 1:
        log.warning("the support vectors outgrew the working set, so a random %.2g%% of the rows was used", 100 * share)
    return replace(machine, converged=bool(settled and all(solved)), passes=passes, row_share=share)


def _scan_block(machine: MKLMachine, sample: np.ndarray, ceiling: np.uint64, block: Block) -> _Near:
    if ceiling < _TOP_KEY:
        block = block.take((block.key <= ceiling) | np.isin(block.key + block.y.astype(np.uint64), sample))
    return _scan(machine, sample, ceiling, machine.rows_of(block))


def _scan(machine: MKLMachine, sample: np.ndarray, ceiling: np.uint64, rows: Rows) -> _Near:
    f = machine.decide(rows.views, rows.cluster)
    margins = np.where(rows.y[:, None] == problem_classes(max(2, f.shape[1])), f, -f).astype(np.float32)
    near = np.flatnonzero((margins < 1 + _BAND).any(axis=1) | np.isin(rows.identity, sample))
    return _Near(rows.take(near), margins[near], ceiling)


def _merge(sample: np.ndarray, limit: int, parts: Sequence[_Near]) -> _Near:
    rows, ceiling = joined([part.rows for part in parts]), min(part.ceiling for part in parts)
    first, rank = distinct_rows(rows.key, rows.y)
    key, stays = rows.key[first], np.isin(rows.identity[first], sample)
    if len(others := key[~stays]) > limit:
        ceiling = min(ceiling, others[limit] - np.uint64(1))
    kept = stays | (key <= ceiling)
    w = np.bincount(rank, rows.w, len(first)).astype(np.float64)[kept]
    margins = np.concatenate([part.margins for part in parts])[first[kept]]
    return _Near(replace(rows.take(first[kept]), w=w), margins, ceiling)


def _solve(
    kernels: BaseKernels,
    weights: np.ndarray,
    rows: Rows,
    active: np.ndarray,
    start: np.ndarray,
    params: MKLParams,
    problem: int,
) -> tuple[np.ndarray, float, bool]:
    members = np.flatnonzero(active[:, problem])
    own, label = rows.take(members), problem_classes(max(2, len(weights)))[problem]
    gram = direct_gram(kernels, own.views, np.sqrt(weights[problem])[own.cluster], params.memory_mb * 2**20 / 4)
    y = np.where(own.y == label, 1.0, -1.0)
    solution = solve(gram, y, params.C * own.w, params.tol, params.max_iter, start[members, problem])
    coef = np.zeros(len(rows))
    coef[members] = solution.beta
    return coef, solution.bias, solution.converged
