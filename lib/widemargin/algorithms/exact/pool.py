"""Solve binary problems on rows that are in memory, from scratch or from earlier solutions."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np

from widemargin.algorithms.exact.margins import Margins, Problem
from widemargin.algorithms.exact.shared_rows import SharedRows
from widemargin.algorithms.exact.starts import Start, schedule
from widemargin.algorithms.params import Params
from widemargin.core.blocks import Block, distinct_rows, join
from widemargin.core.gram import KernelGram
from widemargin.core.kernels import Basis, Kernel
from widemargin.core.kmeans import Centres
from widemargin.core.matrices import size_in_bytes
from widemargin.core.solver import Solution, solve, solve_small
from widemargin.core.threads import core_count, parallel_map

#: A problem keeps the rows with ``y f`` below 1 + BAND, since new rows may push them inside the margin.
BAND = 0.2
_SEARCHED_ROWS = 1000  # of each side, in pre-extraction
_WATCHED_BYTES = 200_000  # of each class
_NONE = np.empty(0, np.intp)
_sharing = threading.Lock()


@dataclass(frozen=True)
class Plan:
    """The problems to solve. ``parents`` gives each the index of the earlier problem that it continues, or None."""

    problems: Sequence[Problem]
    parents: Sequence[int | None]
    pre_extract: bool = False


def solve_pool(
    kernel: Kernel,
    new: Block,
    plan: Plan,
    params: Params,
    budget: float,
    old: Margins | None = None,
    run: Callable[..., list[Any]] = parallel_map,
    recheck: bool = False,
) -> Margins:
    """Solve on the ``new`` distinct rows and those that ``old`` kept, with ``budget`` bytes for kernel rows.

    A continued problem sees its earlier members, the new rows and some other kept rows; with ``recheck``, all.
    """
    pool, is_new = _pool(new, old)
    order = np.argsort(pool.y, kind="stable")
    sides = [side for problem in plan.problems for side in problem]
    edges = np.searchsorted(pool.y[order], np.arange(2 + max(map(max, sides), default=0)))
    by_class = [order[start:stop] for start, stop in pairwise(edges)]
    has_new = set(np.unique(new.y).tolist())
    watched = by_class if old is None or recheck else _watched(pool, by_class, is_new, old)
    starts = []
    for problem, parent in zip(plan.problems, plan.parents):
        classes = problem[0] + problem[1]
        if old is None or parent is None:
            starts.append(Start(problem, np.concatenate([by_class[c] for c in classes]), _NONE, _NONE, _NONE))
            continue
        entries, is_touched = old.entries(parent), not has_new.isdisjoint(classes)
        unseen = np.concatenate([watched[c] for c in classes]) if is_touched else _NONE
        starts.append(Start(problem, unseen, old.members[entries], old.beta[entries], old.residual[entries]))
    shares = old is None and len(starts) > 2 and all(len(side) == 1 for side in sides)
    task = _Solver(kernel, pool, params, budget, min(len(starts), core_count()), plan.pre_extract, shares)
    cost = 16 + size_in_bytes(pool.X) / max(1, 4 * len(pool))
    batches = schedule(starts, np.diff(edges), cost, budget / core_count())
    found = run(task, [[starts[p] for p in batch] for batch in batches])
    solved = dict(zip(chain(*batches), chain(*found)))
    return Margins.of(kernel, pool, plan.problems, [solved[p] for p in range(len(starts))])


def _pool(new: Block, old: Margins | None) -> tuple[Block, np.ndarray]:
    """The kept rows followed by the new ones, and which of them are new."""
    if old is None:
        return new, np.ones(len(new), bool)
    kept = old.rows
    rank = distinct_rows(np.concatenate([kept.key, new.key]), np.concatenate([kept.y, new.y]))[1]
    total, copies = np.bincount(rank, np.concatenate([kept.w, new.w])), np.bincount(rank)
    fresh = new.take(copies[rank[len(kept) :]] == 1)  # a new copy of a kept row only adds to its weight
    pool = join([replace(kept, w=total[rank[: len(kept)]]), fresh])
    return pool, np.append(copies[rank[: len(kept)]] > 1, np.ones(len(fresh), bool))


def _watched(pool: Block, by_class: list[np.ndarray], is_new: np.ndarray, old: Margins) -> list[np.ndarray]:
    """For each class: its new rows, its cover, and as many of the rows that other problems keep as are cheap."""
    is_watched = np.ones(len(pool), bool)
    is_watched[old.members] = is_new[old.members]
    count = int(_WATCHED_BYTES * len(pool) / max(1, size_in_bytes(pool.X)))
    for rows in by_class:
        is_watched[rows if len(rows) <= count else rows[np.argpartition(pool.key[rows], count)[:count]]] = True
    return [rows[is_watched[rows]] for rows in by_class]


@dataclass
class _Solver:
    """The task that solves a batch of problems. What it builds on first use is shared by a process's threads."""

    kernel: Kernel
    pool: Block
    params: Params
    budget: float
    workers: int
    pre_extract: bool
    shares_rows: bool
    _shared: tuple[Basis, SharedRows | None] | None = None

    def __call__(self, batch: list[Start]) -> list[tuple[np.ndarray, Solution]]:
        if len(batch) == 1:
            return [self._alone(batch[0])]
        members, sizes = np.concatenate([start.rows for start in batch]), [len(start.rows) for start in batch]
        used, at = np.unique(members, return_inverse=True)
        y = np.where(self.pool.y[members] == np.repeat([start.problem[1][0] for start in batch], sizes), 1.0, -1.0)
        beta, edges = np.zeros(len(members)), np.cumsum([0, *sizes])
        for start, edge in zip(batch, edges.tolist()):
            beta[edge : edge + len(start.beta)] = start.beta
        basis, bound = self._share()[0].take(used), self.params.C * self.pool.w[members]
        found = solve_small(basis, edges, at, y, bound, beta, self.params.tol, self.params.max_iter)
        return [
            self._alone(start) if solution is None else _near_margin(start.rows, y[first:last], solution)
            for start, solution, (first, last) in zip(batch, found, pairwise(edges.tolist()))
        ]

    def _alone(self, start: Start) -> tuple[np.ndarray, Solution]:
        (pool, shared), known, members = self._share(), len(start.members), start.rows
        if len(members) == len(pool) and not known:  # spares a copy of the rows
            members, basis = np.arange(len(pool)), pool
        else:
            basis = pool.take(members)
        low, high = start.problem
        labels = self.pool.y[members]
        y = np.where(labels == high[0] if len(high) == 1 else np.isin(labels, high), 1.0, -1.0)
        budget = self.budget / self.workers / (2 if shared else 1)
        gram = KernelGram(basis, budget, shared.filler(low[0], high[0]) if shared else None)
        beta = residual = first = None
        if known:
            beta, residual = np.append(start.beta, np.zeros(len(members) - known)), np.append(start.residual, y[known:])
            support = np.flatnonzero(beta)
            basis.take(support).product(basis.take(slice(known, None)), -beta[support, None], residual[known:, None])
        elif self.pre_extract:
            first = pre_extracted(basis, y)
        bound = self.params.C * self.pool.w[members]
        solution = solve(gram, y, bound, self.params.tol, self.params.max_iter, beta, residual, first)
        return _near_margin(members, y, solution)

    def _share(self) -> tuple[Basis, SharedRows | None]:
        with _sharing:
            if self._shared is None:
                basis, shared = Basis(self.kernel, self.pool.X), None
                if self.shares_rows and basis.cost > 100 and (np.diff(self.pool.y) >= 0).all():
                    edges = np.searchsorted(self.pool.y, np.arange(self.pool.y[-1] + 2))
                    shared = SharedRows(basis, edges, self.budget / 2)
                self._shared = basis, shared
            return self._shared


def _near_margin(members: np.ndarray, y: np.ndarray, solution: Solution) -> tuple[np.ndarray, Solution]:
    kept = (solution.beta != 0) | (y * (solution.bias - solution.residual) < BAND)
    return members[kept], replace(solution, beta=solution.beta[kept], residual=solution.residual[kept])


def pre_extracted(basis: Basis, y: np.ndarray) -> np.ndarray | None:
    """The rows that are nearest to some row of the other side, within a subsample: likely support vectors."""
    if basis.kernel.name == "precomputed":
        return None
    sides = [np.flatnonzero(y < 0), np.flatnonzero(y > 0)]
    low, high = (rows[:: -(-len(rows) // _SEARCHED_ROWS)] for rows in sides)
    nearest = [own[Centres(basis.Z[own]).nearest(basis.Z[other])] for own, other in ((low, high), (high, low))]
    return np.unique(np.concatenate(nearest))
