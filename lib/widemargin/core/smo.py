"""The solver's compiled loops, in the notation of :mod:`widemargin.core.solver`."""

import numpy as np

from widemargin.core.jit import jit, reinterpret

_INDEX_BITS = 0x7FF  # so a block has at most 2,048 variables
_FAR = 1e300


@jit
def _ranked(value: float, index: int) -> int:
    """An integer that sorts like ``value`` and ends in ``index``: its maximum vectorises, and an argmax does not."""
    bits = reinterpret(value)
    return ((bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)) & ~_INDEX_BITS) | index


@jit
def optimise_block(
    K: np.ndarray, members: np.ndarray, state: np.ndarray, tol: float, share: float, max_steps: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Second-order SMO on ``members``, whose kernel matrix is ``K``, until their gap is ``share`` of what it was.

    Changes beta but not the residual. Returns the variables that moved, their changes and the steps taken.
    """
    size = len(members)
    beta, residual, lower, upper = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    no_rise, no_fall, diagonal = np.empty(size), np.empty(size), np.empty(size)
    for t in range(size):
        m = members[t]
        beta[t], residual[t], lower[t], upper[t] = state[0, m], state[1, m], state[2, m], state[3, m]
        no_rise[t], no_fall[t] = _FAR * (beta[t] >= upper[t]), _FAR * (beta[t] <= lower[t])
        diagonal[t] = K[t, t]
    i = j = steps = 0
    step, target = 0.0, -1.0
    while True:
        row_i, row_j = K[i], K[j]
        top = bottom = np.iinfo(np.int64).min
        for t in range(size):
            r = residual[t] - step * (np.float64(row_i[t]) - np.float64(row_j[t]))
            residual[t] = r
            top = max(top, _ranked(r - no_rise[t], t))
            bottom = max(bottom, _ranked(-r - no_fall[t], t))
        i, j = top & _INDEX_BITS, bottom & _INDEX_BITS
        gap = residual[i] - residual[j]
        if target < 0:
            target = max(tol, share * gap)
        if no_rise[i] or no_fall[j] or not gap > target or steps == max_steps:
            break
        row_i, highest, own = K[i], residual[i], diagonal[i]
        best = np.iinfo(np.int64).min
        for t in range(size):
            slope = highest - residual[t]
            curvature = own + diagonal[t] - 2.0 * row_i[t]
            gain = slope * abs(slope) / (curvature if curvature > 1e-12 else 1e-12)
            best = max(best, _ranked(gain - no_fall[t], t))
        j = best & _INDEX_BITS
        room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
        step = min((highest - residual[j]) / max(own + diagonal[j] - 2.0 * row_i[j], 1e-12), room_i, room_j)
        beta[i] = upper[i] if step == room_i else beta[i] + step
        beta[j] = lower[j] if step == room_j else beta[j] - step
        for t in (i, j):
            no_rise[t], no_fall[t] = _FAR * (beta[t] >= upper[t]), _FAR * (beta[t] <= lower[t])
        steps += 1
    moved, change, count = np.empty(size, np.int64), np.empty(size), 0
    for t in range(size):
        if beta[t] != state[0, members[t]]:
            moved[count], change[count] = members[t], beta[t] - state[0, members[t]]
            state[0, members[t]] = beta[t]
            count += 1
    return moved[:count], change[:count], steps


@jit
def _keep_if_higher(values: np.ndarray, indices: np.ndarray, value: float, index: int) -> None:
    """Replace the root of a min-heap."""
    at = 0
    while 2 * at + 1 < len(values):
        child = 2 * at + 1
        if child + 1 < len(values) and values[child + 1] < values[child]:
            child += 1
        if values[child] >= value:
            break
        values[at], indices[at] = values[child], indices[child]
        at = child
    values[at], indices[at] = value, index


@jit
def choose_block(state: np.ndarray, previous: np.ndarray, size: int) -> tuple[np.ndarray, float, float, int]:
    """The next block: the worst violators of both sides, filled up with the free variables of the last block.

    Also returns the highest residual that may rise, the lowest that may fall, and how many variables violate.
    """
    beta, residual, lower, upper = state[0], state[1], state[2], state[3]
    n, side = len(beta), max(1, size // 4)
    rising, falling = np.full(side, -np.inf), np.full(side, -np.inf)
    risers, fallers = np.full(side, -1), np.full(side, -1)
    high, low = -np.inf, np.inf
    for t in range(n):
        up = residual[t] if beta[t] < upper[t] else -np.inf
        down = residual[t] if beta[t] > lower[t] else np.inf
        if up > rising[0]:
            high = max(high, up)
            _keep_if_higher(rising, risers, up, t)
        if -down > falling[0]:
            low = min(low, down)
            _keep_if_higher(falling, fallers, -down, t)
    violators = 0
    for t in range(n):
        violators += ((beta[t] < upper[t]) & (residual[t] >= low)) | ((beta[t] > lower[t]) & (residual[t] <= high))
    if n <= size:
        return np.arange(n), high, low, violators
    block, taken, count = np.empty(size, np.int64), np.zeros(n, np.bool_), 0
    for source in range(3):
        for t in risers if source == 0 else fallers if source == 1 else previous:
            if t >= 0 and count < size and not taken[t] and (source < 2 or lower[t] < beta[t] < upper[t]):
                block[count], taken[t] = t, True
                count += 1
    return block[:count], high, low, violators


@jit
def subtract_rows(rows: np.ndarray, slots: np.ndarray, change: np.ndarray, out: np.ndarray, start: int) -> None:
    """``out -= change @ rows[slots, start : start + len(out)]``."""
    stop, last = start + len(out), len(slots) - len(slots) % 4
    for s in range(0, last, 4):
        a, b = rows[slots[s], start:stop], rows[slots[s + 1], start:stop]
        c, d = rows[slots[s + 2], start:stop], rows[slots[s + 3], start:stop]
        ca, cb, cc, cd = change[s], change[s + 1], change[s + 2], change[s + 3]
        for t in range(len(out)):
            out[t] -= ca * a[t] + cb * b[t] + cc * c[t] + cd * d[t]
    for s in range(last, len(slots)):
        a, ca = rows[slots[s], start:stop], change[s]
        for t in range(len(out)):
            out[t] -= ca * a[t]


@jit
def gather(rows: np.ndarray, slots: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """``out[s] = rows[slots[s], columns]`` wherever ``slots[s]`` is not negative."""
    for s in range(len(slots)):
        if slots[s] >= 0:
            row, target = rows[slots[s]], out[s]
            for t in range(len(columns)):
                target[t] = row[np.uint64(columns[t])]


@jit
def complete_block(block: np.ndarray, slots: np.ndarray, missing: np.ndarray, among_missing: np.ndarray) -> None:
    """Fill the ``missing`` rows of a symmetric block from its other rows and from their values with each other."""
    for a in range(len(missing)):
        row = block[missing[a]]
        for t in range(len(slots)):
            if slots[t] >= 0:
                row[t] = block[t, missing[a]]
        for b in range(len(missing)):
            row[missing[b]] = among_missing[a, b]


@jit
def make_feasible(beta: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
    """Clip to the box, then shrink the heavier side until the sum is zero."""
    positive = negative = 0.0
    for t in range(len(beta)):
        beta[t] = min(max(beta[t], lower[t]), upper[t])
        positive, negative = positive + max(beta[t], 0.0), negative + max(-beta[t], 0.0)
    if abs(positive - negative) > 1e-10 * (positive + negative):
        for t in range(len(beta)):
            if (beta[t] > 0) == (positive > negative):
                beta[t] *= min(positive, negative) / max(positive, negative)


@jit
def assess(state: np.ndarray, y: np.ndarray) -> tuple[float, float, float]:
    """The bias, the objective and the gap."""
    high, low, total, free, objective = -np.inf, np.inf, 0.0, 0, 0.0
    for t in range(len(y)):
        beta, residual = state[0, t], state[1, t]
        may_rise, may_fall = beta < state[3, t], beta > state[2, t]
        high, low = max(high, residual) if may_rise else high, min(low, residual) if may_fall else low
        if may_rise and may_fall:
            total, free = total + residual, free + 1
        objective -= beta * (y[t] + residual) / 2
    if free == 0:  # the middle of the interval, or its one finite end
        total = (high if high > -np.inf else 0.0) + (low if low < np.inf else 0.0)
        free = max(1, int(high > -np.inf) + int(low < np.inf))
    return total / free, objective, max(0.0, high - low)


@jit
def solve_each(
    K: np.ndarray, edges: np.ndarray, members: np.ndarray, states: np.ndarray, tol: float, max_steps: int
) -> np.ndarray:
    """Solve problems on rows of K, each as one block. The residuals in ``states`` start as the labels.

    Returns each problem's bias, objective, gap, steps and squared norm of beta.
    """
    facts = np.empty((len(edges) - 1, 5))
    for p in range(len(facts)):
        first, size = edges[p], edges[p + 1] - edges[p]
        own, block, state = members[first : first + size], np.empty((size, size), K.dtype), np.empty((4, size))
        y, each = np.empty(size), np.empty(size, np.int64)
        for t in range(size):
            y[t], each[t] = states[1, first + t], t
            for part in range(4):
                state[part, t] = states[part, first + t]
        gather(K, own, own, block)
        make_feasible(state[0], state[2], state[3])
        subtract_rows(block, each, state[0], state[1], 0)
        moved, change, steps = optimise_block(block, each, state, 0.9 * tol, 0.0, max_steps)
        subtract_rows(block, moved, change, state[1], 0)
        facts[p, 0], facts[p, 1], facts[p, 2] = assess(state, y)
        facts[p, 3], facts[p, 4] = steps, 0.0
        for t in range(size):
            states[0, first + t], states[1, first + t] = state[0, t], state[1, t]
            facts[p, 4] += state[0, t] ** 2
    return facts
