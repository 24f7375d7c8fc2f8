"""Compiled loops over tiles of a kernel matrix, small enough to stay in the processor's cache."""

import math
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from widemargin.core.jit import jit, reinterpret

RBF, LINEAR, POLYNOMIAL, SIGMOID = range(4)
_f32 = np.float32


def exp(x: Any) -> Any:
    """The exponential, for compiled loops and ``x`` below 88. In float32 it vectorises, which libm's does not."""
    return math.exp(x)


@overload(exp, jit_options={"fastmath": {"contract"}})
def _compiled_exp(x: Any) -> Any:
    def single(x: Any) -> Any:
        x = x if x > _f32(-60) else _f32(-60)  # smaller results would lead to slow subnormal products
        power = np.floor(x * _f32(1.4426950409) + _f32(0.5))
        r = x - power * _f32(0.6931471806)
        tail = _f32(1 / 24) + r * (_f32(1 / 120) + r * _f32(1 / 720))
        series = _f32(1) + r * (_f32(1) + r * (_f32(1 / 2) + r * (_f32(1 / 6) + r * tail)))
        return series * reinterpret(np.int32((np.int32(power) + 127) << 23))

    def double(x: Any) -> Any:
        return math.exp(x)

    return single if x == numba.float32 else double


@jit
def finish(tile: np.ndarray, kind: int, constants: np.ndarray, row_norms: np.ndarray, norms: np.ndarray) -> None:
    """Turn dot products into kernel values in place. ``constants`` is (gamma, coef0, degree, 0) in the tile's type."""
    gamma, coef0, degree, zero = constants[0], constants[1], int(constants[2]), constants[3]
    for i in range(tile.shape[0]):
        row, own = tile[i], row_norms[i]
        if kind == RBF:
            for j in range(len(row)):
                exponent = gamma * (row[j] + row[j] - own - norms[j])
                row[j] = exp(exponent if exponent < zero else zero)
        elif kind == POLYNOMIAL:
            for j in range(len(row)):
                row[j] = (gamma * row[j] + coef0) ** degree
        elif kind == SIGMOID:
            for j in range(len(row)):
                row[j] = math.tanh(gamma * row[j] + coef0)


@jit
def dense_product(
    X: np.ndarray,
    x_norms: np.ndarray,
    Z: np.ndarray,
    z_norms: np.ndarray,
    kind: int,
    constants: np.ndarray,
    coef: np.ndarray,
    out: np.ndarray,
) -> None:
    """``out += K(X, Z) @ coef``, without forming K."""
    side = 256 if X.shape[1] <= 64 else 1024  # long rows need large tiles to repay BLAS's packing
    x_step, outputs = max(1, min(side, len(X))), coef.shape[1]
    z_step = max(1, min(side * side // x_step, len(Z)))
    tiles, sums = np.empty(x_step * z_step, X.dtype), np.empty(x_step * outputs, X.dtype)
    for x0 in range(0, len(X), x_step):
        x1 = min(x0 + x_step, len(X))
        part = sums[: outputs * (x1 - x0)].reshape(outputs, x1 - x0)
        for z0 in range(0, len(Z), z_step):
            z1 = min(z0 + z_step, len(Z))
            tile = tiles[: (z1 - z0) * (x1 - x0)].reshape(z1 - z0, x1 - x0)
            np.dot(Z[z0:z1], X[x0:x1].T, tile)
            finish(tile, kind, constants, z_norms[z0:z1], x_norms[x0:x1])
            if outputs == 1:
                np.dot(coef[z0:z1].reshape(z1 - z0), tile, part[0])
            else:
                np.dot(coef[z0:z1].T, tile, part)
            for i in range(x1 - x0):
                for output in range(outputs):
                    out[x0 + i, output] += part[output, i]


@jit
def sparse_dots(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    buckets: np.ndarray,
    shift: int,
    columns: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    values: np.ndarray,
    slot: np.ndarray,
    frequent: np.ndarray,
    out: np.ndarray,
) -> None:
    """Dot products of CSR rows with points that are indexed by column.

    ``members`` and ``values``, from ``starts[c]`` on, list the points that use ``columns[c]``. A column that many
    use is also the dense row ``frequent[slot[c]]``, which vector units add faster than entries can be scattered.
    The search for a column starts at ``buckets[column >> shift]``.
    """
    for i in range(len(out)):
        row = out[i]
        row[:] = 0
        for entry in range(indptr[i], indptr[i + 1]):
            wanted, value = indices[entry], data[entry]
            c, end = buckets[wanted >> shift], buckets[(wanted >> shift) + 1]
            while end - c > 1:
                middle = (c + end) // 2
                c, end = (middle, end) if columns[middle] <= wanted else (c, middle)
            if c == end or columns[c] != wanted:
                continue
            if slot[c] >= 0:
                column = frequent[slot[c]]
                for j in range(len(row)):
                    row[j] += value * column[j]
            else:
                for position in range(np.uint64(starts[c]), np.uint64(starts[c + 1])):
                    row[members[position]] += value * values[position]
