"""With the kernel weights fixed, solve the SVMs on more rows than whole kernel matrices allow.

Each round is one pass, which returns the rows near or inside some class's margin, and then one task for each class,
which solves on its own such rows from a warm start. When those rows outgrow the budget, only the ones up to some key
are kept: the result is then the SVM of a random share of the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from widemargin.algorithms.contract import Training
from widemargin.algorithms.mkl.base_kernels import Rows, joined, merged
from widemargin.algorithms.mkl.grams import direct_gram
from widemargin.algorithms.mkl.machine import MKLMachine, problem_classes
from widemargin.algorithms.mkl.params import MKLParams
from widemargin.core.blocks import Block
from widemargin.core.dataset import Dataset, MemoryDataset
from widemargin.core.progress import log
from widemargin.core.solver import solve

#: Rows this far outside a margin join too, since the next solution may reach them.
_BAND = 0.1
#: With many coefficients a pass is dear, so the round whose new violators are at most this share of them is the last.
_SETTLED, _LARGE = 0.03, 20_000
#: Earlier rounds are solved only to this tolerance, since their solutions are about to change.
_ROUGH = 0.04
_MAX_ROUNDS = 30
#: Time grows with the square of the working set, so it is bounded even where memory would allow more.
MAX_WORKING_ROWS = 100_000
#: Up to this many rows are fetched once and scanned on the driver, which is quicker than a job for each round.
_GATHERED_ROWS = 20_000
_TOP_KEY = np.iinfo(np.uint64).max


@dataclass(frozen=True)
class _Limits:
    rows: int  # in the working set
    intake: int  # of new rows in one pass, the worst first: they travel through the driver's JVM


@dataclass(frozen=True)
class _Near:
    """What a pass finds. Of the rows that the machine holds already, only the margins travel."""

    held: np.ndarray  # positions in the machine's rows
    held_margins: np.ndarray
    new: Rows
    new_margins: np.ndarray
    ceiling: np.uint64  # the highest key up to which no row is missing


def solve_on_all(machine: MKLMachine, training: Training, earlier: Rows | None, params: MKLParams) -> MKLMachine:
    """``machine`` holds the sample, whose rows stay whatever their margin. ``earlier`` are rows beside the new ones."""
    sample, ceiling = machine.rows.identity, np.uint64(_TOP_KEY)
    budget = params.memory_mb * 2**20
    room = int(budget / 4 / (machine.rows.row_bytes + 12 * len(machine.bias)))
    limits = _Limits(min(MAX_WORKING_ROWS, room), max(1, room // 4))
    is_small = training.rows <= min(limits.intake, _GATHERED_ROWS)
    data = training.data
    scanned = MemoryDataset.of_block(training.gather()) if is_small else data
    passes, settled, rough = 0, False, replace(params, tol=max(params.tol, _ROUGH))
    while not settled and passes < _MAX_ROUNDS:
        machine, margins, ceiling = _widened(machine, scanned, earlier, sample, ceiling, limits)
        violators, passes = np.count_nonzero((margins < 1 - rough.tol) & (machine.coef == 0)), passes + 1
        log.info("pass %d: %d rows in the working set, %d new violations", passes, len(margins), violators)
        size = np.count_nonzero(machine.coef)
        settled = bool(violators <= _SETTLED * size * (size > _LARGE) and violators < limits.intake)
        machine = _solved(machine, (margins < 1 + _BAND) | (machine.coef != 0), data, params if settled else rough)
        kept = np.flatnonzero(machine.coef.any(axis=1) | np.isin(machine.rows.identity, sample))
        machine = replace(machine, rows=machine.rows.take(kept), coef=machine.coef[kept])
    if (share := float(ceiling) / _TOP_KEY) < 1:
        log.warning("the support vectors outgrew the working set, so a random %.2g%% of the rows was used", 100 * share)
    return replace(
        machine, converged=settled and machine.converged, passes=passes, row_share=min(share, machine.row_share)
    )


def _widened(
    machine: MKLMachine, data: Dataset, earlier: Rows | None, sample: np.ndarray, ceiling: np.uint64, limits: _Limits
) -> tuple[MKLMachine, np.ndarray, np.uint64]:
    """One pass: the machine with the rows near a margin added, all its rows' margins, and the new ceiling."""
    held, stays = machine.rows, np.isin(machine.rows.identity, sample)
    merge = partial(_merge, held.key[~stays], limits)
    near = data.fold(partial(_scan_block, machine, ceiling), merge)
    assert near is not None
    if earlier is not None:
        near = merge([near, _scan(machine, ceiling, earlier)])
    margins = np.full(machine.coef.shape, np.inf, np.float32)
    margins[near.held] = near.held_margins
    kept = slice(None) if near.ceiling == ceiling else np.flatnonzero(stays | (held.key <= near.ceiling))
    rows = joined([held if isinstance(kept, slice) else held.take(kept), near.new])
    coef = np.pad(machine.coef[kept], ((0, len(near.new)), (0, 0)))
    return replace(machine, rows=rows, coef=coef), np.vstack([margins[kept], near.new_margins]), near.ceiling


def _scan_block(machine: MKLMachine, ceiling: np.uint64, block: Block) -> _Near:
    if ceiling < _TOP_KEY:
        block = block.take((block.key <= ceiling) | machine.find(block)[1])
    return _scan(machine, ceiling, machine.rows_of(block))


def _scan(machine: MKLMachine, ceiling: np.uint64, rows: Rows) -> _Near:
    f = machine.decide(rows.views, rows.cluster)
    margins = np.where(rows.y[:, None] == problem_classes(max(2, f.shape[1])), f, -f).astype(np.float32)
    position, is_held = machine.find(rows)
    new = np.flatnonzero((margins < 1 + _BAND).any(axis=1) & ~is_held)
    return _Near(position[is_held], margins[is_held], rows.take(new), margins[new], ceiling)


def _merge(held_keys: np.ndarray, limits: _Limits, parts: Sequence[_Near]) -> _Near:
    new, first = merged(joined([part.new for part in parts]))
    margins, ceiling = np.vstack([part.new_margins for part in parts])[first], min(part.ceiling for part in parts)
    kept = np.flatnonzero(new.key <= ceiling)
    kept = np.sort(kept[np.argsort(margins[kept].min(axis=1), kind="stable")[: limits.intake]])
    if len(keys := np.append(held_keys, new.key[kept])) > limits.rows:
        ceiling = min(ceiling, np.partition(keys, limits.rows)[limits.rows] - np.uint64(1))
        kept = kept[new.key[kept] <= ceiling]
    if len(kept) < len(new):
        new, margins = new.take(kept), margins[kept]
    held, once = np.unique(np.concatenate([part.held for part in parts]), return_index=True)
    return _Near(held, np.vstack([part.held_margins for part in parts])[once], new, margins, ceiling)


def _solved(machine: MKLMachine, active: np.ndarray, data: Dataset, params: MKLParams) -> MKLMachine:
    order = np.argsort(-active.sum(axis=0), kind="stable").tolist()
    found = dict(zip(order, data.run(partial(_solve, machine, active, params), order)))
    columns, bias, converged = zip(*(found[problem] for problem in range(len(order))))
    return replace(machine, coef=np.column_stack(columns), bias=np.array(bias), converged=all(converged))


def _solve(machine: MKLMachine, active: np.ndarray, params: MKLParams, problem: int) -> tuple[np.ndarray, float, bool]:
    members = np.flatnonzero(active[:, problem])
    own, label = machine.rows.take(members), problem_classes(max(2, len(machine.bias)))[problem]
    beta = np.sqrt(machine.weights[problem])[own.cluster]
    gram = direct_gram(machine.kernels, own.views, beta, 0.3 * params.memory_mb * 2**20)
    y = np.where(own.y == label, 1.0, -1.0)
    solution = solve(gram, y, params.C * own.w, params.tol, params.max_iter, machine.coef[members, problem])
    coef = np.zeros(len(active))
    coef[members] = solution.beta
    return coef, solution.bias, solution.converged
