"""Products of a large matrix with a few columns. BLAS spends most of such a product on packing the large one."""

import numpy as np

from widemargin.core.jit import jit
from widemargin.core.threads import parallel_slices

_FEW = 32


def thin_product(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """``A @ B``, computed in A's precision on all cores."""
    if B.shape[1] > _FEW or len(A) < 4 or B.shape[1] == 1:
        B = np.ascontiguousarray(B, A.dtype)
        parts = parallel_slices(lambda rows: A[rows] @ B, len(A), A.shape[1] * (B.shape[1] + 8))
        return np.concatenate([np.empty((0, B.shape[1])), *parts])
    columns = np.zeros((B.shape[1] + -B.shape[1] % 4, len(B)), A.dtype)
    columns[: B.shape[1]] = B.T
    out = np.empty((len(A), len(columns)))
    parallel_slices(lambda rows: _dots(A[rows], columns, out[rows]), len(A), A.shape[1] * (len(columns) + 8))
    return out[:, : B.shape[1]]


def thin_adjoint(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """``A.T @ B``, computed in A's precision on all cores. Zeros in B cost nothing."""
    B = np.ascontiguousarray(B, A.dtype)
    is_sparse = np.count_nonzero(B) < 0.4 * B.size

    def part(rows: slice) -> np.ndarray:
        return _sparse_sums(A[rows], B[rows]) if is_sparse else B[rows].T @ A[rows]

    return np.array(parallel_slices(part, len(A), A.shape[1] * (B.shape[1] + 8)), np.float64).sum(axis=0).T


@jit
def _dots(A: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Three rows by four columns at a time, so that twelve sums stay in registers."""
    zero, last = np.zeros(1, A.dtype)[0], len(A) - 1
    for i in range(0, len(A), 3):
        i1, i2 = min(i + 1, last), min(i + 2, last)
        a, b, c = A[i], A[i1], A[i2]
        for j in range(0, len(columns), 4):
            p, q, r, s = columns[j], columns[j + 1], columns[j + 2], columns[j + 3]
            ap = aq = ar = as_ = bp = bq = br = bs = cp = cq = cr = cs = zero
            for k in range(len(a)):
                ap, aq, ar, as_ = ap + a[k] * p[k], aq + a[k] * q[k], ar + a[k] * r[k], as_ + a[k] * s[k]
                bp, bq, br, bs = bp + b[k] * p[k], bq + b[k] * q[k], br + b[k] * r[k], bs + b[k] * s[k]
                cp, cq, cr, cs = cp + c[k] * p[k], cq + c[k] * q[k], cr + c[k] * r[k], cs + c[k] * s[k]
            out[i, j], out[i, j + 1], out[i, j + 2], out[i, j + 3] = ap, aq, ar, as_
            out[i1, j], out[i1, j + 1], out[i1, j + 2], out[i1, j + 3] = bp, bq, br, bs
            out[i2, j], out[i2, j + 1], out[i2, j + 2], out[i2, j + 3] = cp, cq, cr, cs


@jit
def _sparse_sums(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    sums = np.zeros((B.shape[1], A.shape[1]), A.dtype)
    for i in range(len(A)):
        row = A[i]
        for j in range(B.shape[1]):
            if B[i, j] != 0:
                total, factor = sums[j], B[i, j]
                for k in range(len(row)):
                    total[k] += factor * row[k]
    return sums
