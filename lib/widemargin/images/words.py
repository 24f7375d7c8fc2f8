"""Histograms of visual words. ``words`` has shape (pictures, places), and ``places`` holds positions in [0, 1)."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

PYRAMID_LEVELS = 2
NEIGHBOURS = (2, 4)


def word_counts(words: np.ndarray, size: int) -> sparse.csr_array:
    """How often each number below ``size`` occurs in each row."""
    rows, length = words.shape
    indptr = np.arange(rows + 1, dtype=np.int32) * length
    indices = np.sort(words, axis=1).ravel().astype(np.int32)
    counts = sparse.csr_array((np.ones(words.size, np.float32), indices, indptr), shape=(rows, size))
    counts.sum_duplicates()
    return counts


def spatial_pyramid(words: np.ndarray, places: np.ndarray, size: int) -> sparse.csr_array:
    """Word counts in the 1, 4 and 16 cells of levels 0 to 2: level by level, then cell by cell in rows."""
    bins, cells = [], 0
    for level in range(PYRAMID_LEVELS + 1):
        down, right = (places * 2**level).astype(np.int64).T
        bins.append((cells + down * 2**level + right) * size + words)
        cells += 4**level
    return word_counts(np.hstack(bins), cells * size)


def proximity(words: np.ndarray, places: np.ndarray, size: int) -> sparse.csr_array:
    """H_r(u, v) for each r of :data:`NEIGHBOURS`: the pairs with words u and v, the second among the first's r nearest.

    Of places that are equally near, the earlier comes first.
    """
    nearest = np.argsort(cdist(places, places).round(9), axis=1, kind="stable")[:, 1:]
    bins = [
        ((at * size + words[:, :, None]) * size + words[:, nearest[:, :r]]).reshape(len(words), -1)
        for at, r in enumerate(NEIGHBOURS)
    ]
    return word_counts(np.hstack(bins), len(NEIGHBOURS) * size * size)
