"""The SVM dual, solved by block SMO. With β = y∘α:

    minimise ½ β'Kβ − y'β    subject to    Σβ = 0,   0 ≤ yᵢβᵢ ≤ boundᵢ

The residual r = y − Kβ is the negative gradient. The solution is optimal to ``tol`` when the gap, the highest residual
of a variable that may rise less the lowest of one that may fall, is at most ``tol``: LIBSVM's rule.

Each round optimises a block of violators and updates all residuals. Once few variables can still move, they are
solved as a problem of their own (shrinking), after which the others' residuals are brought up to date.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from widemargin.core import smo
from widemargin.core.gram import Gram
from widemargin.core.kernels import Basis

_BLOCK = 256
_BLOCK_SHARE = 0.1  # a block is solved to this share of its starting gap
_SUBSET_SHARE = 0.03  # and a shrunk problem to this share
_SMALL_STEPS = 50_000


@dataclass(frozen=True)
class Solution:
    """The decision function is ``K @ beta + bias``, which on the training rows is ``y - residual + bias``."""

    beta: np.ndarray
    bias: float
    residual: np.ndarray
    objective: float
    gap: float
    steps: int
    converged: bool


def solve(
    gram: Gram,
    y: np.ndarray,
    bound: np.ndarray,
    tol: float = 1e-3,
    max_steps: int = -1,
    beta: np.ndarray | None = None,
    residual: np.ndarray | None = None,
    first: np.ndarray | None = None,
) -> Solution:
    """Solve the dual for labels ``y`` of ±1.

    ``beta`` is a warm start, which is made feasible if it is not, and ``residual`` its residual if known. ``first``
    names variables that are likely support vectors, to be solved for before the others are scanned. A negative
    ``max_steps`` means a bound that only degenerate problems reach.
    """
    state = _state(np.zeros(len(y)) if beta is None else beta, y, bound)
    allowed = max_steps if max_steps >= 0 else max(10_000_000, 200 * len(y))
    if beta is not None:
        smo.make_feasible(state[0], state[2], state[3])
        if residual is None:
            _apply(gram, state[0], state[1])
        else:
            state[1] = residual
            _apply(gram, state[0] - beta, state[1])
    steps = 0 if first is None else _solve_subset(gram, state, first, max(tol, 0.1), allowed)
    for stage_tol in (max(tol, 0.1), tol):  # by the first, beta's size shows whether float32 will do
        steps += _descend(gram, state, stage_tol, allowed - steps)
        if (sharper := gram.sharper(state[0], tol)) is not None:
            gram, state[1] = sharper, y
            _apply(gram, state[0], state[1])
            if stage_tol == tol:
                steps += _descend(gram, state, tol, allowed - steps)
    bias, objective, gap = smo.assess(state, np.asarray(y, np.float64))
    return Solution(state[0].copy(), bias, state[1].copy(), objective, gap, steps, gap <= tol)


def solve_small(
    basis: Basis,
    edges: np.ndarray,
    members: np.ndarray,
    y: np.ndarray,
    bound: np.ndarray,
    beta: np.ndarray,
    tol: float,
    max_steps: int,
) -> list[Solution | None]:
    """Solve many small duals on the points of one basis, in one compiled loop.

    Problem p has the entries ``edges[p]:edges[p + 1]`` of the other arrays. One that needs :func:`solve` gets None.
    """
    state = _state(beta, y, bound)
    allowed = min(max_steps, _SMALL_STEPS) if max_steps >= 0 else _SMALL_STEPS
    facts = smo.solve_each(basis.matrix(basis), edges, members, state, tol, allowed)
    return [
        Solution(state[0, start:stop], bias, state[1, start:stop], objective, gap, int(steps), True)
        if gap <= tol and basis.rounding * norm**0.5 < tol
        else None
        for (start, stop), (bias, objective, gap, steps, norm) in zip(pairwise(edges.tolist()), facts.tolist())
    ]


def _state(beta: np.ndarray, y: np.ndarray, bound: np.ndarray) -> np.ndarray:
    return np.array([beta, y, np.where(y > 0, 0, -bound), np.where(y > 0, bound, 0)], np.float64)


def _apply(gram: Gram, change: np.ndarray, residual: np.ndarray) -> None:
    if (moved := np.flatnonzero(change)).size:
        gram.subtract(moved, change[moved], residual)


def _descend(gram: Gram, state: np.ndarray, tol: float, allowed: int) -> int:
    """Improve ``state`` (beta, residual, lower, upper) in place. Returns the steps."""
    n, steps = state.shape[1], 0
    block = np.empty(0, np.int64)
    while True:
        block, high, low, violators = smo.choose_block(state, block, _BLOCK)
        if not high - low > tol or steps >= allowed:
            return steps
        taken = 0
        if n > 4 * _BLOCK and violators < n // 3:
            beta, residual, lower, upper = state
            active = np.flatnonzero(((beta < upper) & (residual >= low)) | ((beta > lower) & (residual <= high)))
            taken = _solve_subset(gram, state, active, max(tol, _SUBSET_SHARE * (high - low)), allowed - steps)
        if taken == 0:
            share, limit = (0.0 if len(block) == n else _BLOCK_SHARE), min(allowed - steps, 1000 * _BLOCK)
            moved, change, taken = smo.optimise_block(gram.block(block), block, state, 0.9 * tol, share, limit)
            if len(moved) == 0:  # the steps are below rounding
                return steps + taken
            gram.subtract(moved, change, state[1])
        steps += taken


def _solve_subset(gram: Gram, state: np.ndarray, members: np.ndarray, tol: float, allowed: int) -> int:
    part = state.take(members, axis=1)
    steps = _descend(gram.subset(members), part, tol, allowed)
    change = np.zeros(state.shape[1])
    change[members] = part[0] - state[0, members]
    state[0, members] = part[0]
    _apply(gram, change, state[1])
    return steps
