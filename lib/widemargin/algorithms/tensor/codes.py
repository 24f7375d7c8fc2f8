"""Each sample's code: small non-negative problems that share the Gram matrix G = B'B. Row i of P is B'xᵢ.

``U`` holds the starting codes and receives the new ones. ``W`` is the linear classifier, with the biases in its last
row; it has a column for each class, or one column for two classes.
"""

import math

import numpy as np

from widemargin.core.jit import jit


@jit
def _residual(G: np.ndarray, p: np.ndarray, u: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(u)):
        out[k] = p[k]
    for j in range(len(u)):
        value = u[j]
        if value != 0:
            for k in range(len(u)):
                out[k] -= value * G[j, k]


@jit
def _sweep(G: np.ndarray, u: np.ndarray, residual: np.ndarray) -> None:
    # Components have unit norm, so dividing by the diagonal would change a step only by the ridge.
    for j in range(len(u)):
        step = max(-u[j], residual[j])
        if step != 0:
            u[j] += step
            for k in range(len(u)):
                residual[k] -= step * G[j, k]


@jit
def improve(G: np.ndarray, P: np.ndarray, U: np.ndarray, sweeps: int) -> None:
    """Lower u'Gu − 2p'u by coordinate descent."""
    residual = np.empty(len(G))
    for i in range(len(U)):
        u = U[i]
        _residual(G, P[i], u, residual)
        for _ in range(sweeps):
            _sweep(G, u, residual)


@jit
def _factorise(G: np.ndarray, members: np.ndarray, size: int, root: np.ndarray) -> None:
    """The upper Cholesky factor of G on ``members``, with its diagonal inverted."""
    for a in range(size):
        row, source = root[a, a:size], G[members[a]]
        for b in range(size - a):
            row[b] = source[members[a + b]]
        for c in range(0, a - 1, 2):
            first, second = root[c, a:size], root[c + 1, a:size]
            s, t = first[0], second[0]
            for b in range(len(row)):
                row[b] -= s * first[b] + t * second[b]
        if a % 2:
            first = root[a - 1, a:size]
            s = first[0]
            for b in range(len(row)):
                row[b] -= s * first[b]
        inverse = 1 / math.sqrt(row[0])
        for b in range(len(row)):
            row[b] *= inverse
        row[0] = inverse


@jit
def _solve(root: np.ndarray, members: np.ndarray, size: int, right: np.ndarray, z: np.ndarray, out: np.ndarray) -> None:
    for a in range(size):
        z[a] = right[members[a]]
    for a in range(size):
        z[a] *= root[a, a]
        for b in range(np.uint64(a + 1), np.uint64(size)):
            z[b] -= z[a] * root[a, b]
    out[:] = 0
    for a in range(size - 1, -1, -1):
        total = z[a]
        for b in range(np.uint64(a + 1), np.uint64(size)):
            total -= z[b] * root[a, b]
        z[a] = out[members[a]] = total * root[a, a]


@jit
def _shortfall(u: np.ndarray, W: np.ndarray, label: int, out: np.ndarray) -> None:
    """For each of W's columns, y·max(0, 1 − y·f)."""
    for c in range(len(out)):
        out[c] = W[len(u), c]
    for j in range(len(u)):
        for c in range(len(out)):
            out[c] += u[j] * W[j, c]
    own = label if len(out) > 1 else label - 1
    for c in range(len(out)):
        out[c] = max(0.0, 1 - out[c]) if c == own else min(0.0, -1 - out[c])


@jit
def project(
    G: np.ndarray, P: np.ndarray, U: np.ndarray, sweeps: int, W: np.ndarray, y: np.ndarray, pull: np.ndarray
) -> None:
    """Minimise u'Gu − 2p'u exactly, by block principal pivoting from the support that ``sweeps`` sweeps find.

    If ``pull`` has rows, each receives the derivative by p of −½ its squared hinge, which needs the same factor.
    """
    rank = len(G)
    residual, z, root = np.empty(rank), np.empty(rank), np.empty((rank, rank))
    members, free, short = np.empty(rank, np.uint64), np.empty(rank, np.bool_), np.empty(W.shape[1])
    for i in range(len(U)):
        u, p = U[i], P[i]
        _residual(G, p, u, residual)
        for _ in range(sweeps):
            _sweep(G, u, residual)
        slack = 0.0
        for j in range(rank):
            free[j], slack = u[j] > 0, max(slack, 1e-13 * abs(p[j]))
        fewest, chances, size = rank + 1, 3, 0
        for _ in range(50 * rank):
            size = 0
            for j in range(rank):
                members[size] = j
                size += free[j]
            _factorise(G, members, size, root)
            _solve(root, members, size, p, z, u)
            _residual(G, p, u, residual)
            wrong = 0
            for j in range(rank):
                wrong += u[j] < 0 if free[j] else residual[j] > slack
            if wrong == 0:
                break
            fewest, chances = (wrong, 3) if wrong < fewest else (fewest, chances - 1)
            for j in range(rank):
                if u[j] < 0 if free[j] else residual[j] > slack:
                    free[j] = not free[j]
                    if chances < 0:  # exchanging one variable at a time cannot cycle
                        break
        for j in range(rank):
            u[j] = max(u[j], 0.0)
        if len(pull):
            _shortfall(u, W, y[i], short)
            for j in range(rank):
                total = 0.0
                for c in range(len(short)):
                    total += W[j, c] * short[c]
                residual[j] = total
            _solve(root, members, size, residual, z, pull[i])


@jit
def nudge(
    G: np.ndarray, P: np.ndarray, U: np.ndarray, sweeps: int, W: np.ndarray, y: np.ndarray, margin: float
) -> None:
    """Lower u'Gu − 2p'u + margin·(squared hinge) by coordinate descent, with the hinge's largest curvature."""
    rank, count = len(G), W.shape[1]
    residual, f, sign, curvature = np.empty(rank), np.empty(count), np.empty(count), np.empty(rank)
    for j in range(rank):
        curvature[j] = G[j, j]
        for c in range(count):
            curvature[j] += margin * W[j, c] ** 2
    for i in range(len(U)):
        u = U[i]
        _residual(G, P[i], u, residual)
        for c in range(count):
            f[c], sign[c] = W[rank, c], 1.0 if c == y[i] - (count == 1) else -1.0
            for j in range(rank):
                f[c] += u[j] * W[j, c]
        for _ in range(sweeps):
            moved, size = 0.0, 0.0
            for j in range(rank):
                slope = residual[j]
                for c in range(count):
                    slope += margin * sign[c] * max(0.0, 1 - sign[c] * f[c]) * W[j, c]
                step = max(-u[j], slope / curvature[j])
                if step != 0:
                    u[j] += step
                    for k in range(rank):
                        residual[k] -= step * G[j, k]
                    for c in range(count):
                        f[c] += step * W[j, c]
                moved, size = moved + abs(step), size + u[j]
            if moved <= 1e-9 * size:
                break
