"""Probabilistic latent semantic analysis: P(w|d) = Σ_z P(w|z) P(z|d), by EM."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from widemargin.algorithms.mkl.histograms import split_signs
from widemargin.core.encoding import stored
from widemargin.core.jit import jit
from widemargin.core.matrices import Matrix, take_columns

_ROUNDS = 20
_FOLD_IN_ROUNDS = 10


@jit
def _step(
    indptr: np.ndarray,
    words: np.ndarray,
    counts: np.ndarray,
    w: np.ndarray,
    topics: np.ndarray,
    mixtures: np.ndarray,
    expected: np.ndarray,
) -> None:
    """One EM step on ``mixtures``. Unless it is empty, ``expected`` gains each word's count under each topic."""
    size = topics.shape[1]
    total = np.empty(size)
    for i in range(len(mixtures)):
        mixture = mixtures[i]
        total[:] = 1e-30
        for entry in range(indptr[i], indptr[i + 1]):
            topic, likelihood = topics[words[entry]], 1e-300
            for z in range(size):
                likelihood += topic[z] * mixture[z]
            ratio = counts[entry] / likelihood
            for z in range(size):
                total[z] += ratio * topic[z] * mixture[z]
            for z in range(size if len(expected) else 0):
                expected[words[entry], z] += w[i] * ratio * topic[z] * mixture[z]
        whole = total.sum()
        for z in range(size):
            mixture[z] = total[z] / whole


@stored("mkl.topics")
@dataclass(frozen=True)
class Topics:
    """P(w|z), of shape (words, topics). A column is two words: its positive and its negative part."""

    words: np.ndarray
    probability: np.ndarray

    def __len__(self) -> int:
        return self.probability.shape[1]

    def fold_in(self, X: Matrix) -> np.ndarray:
        """P(z|d) with the topics frozen, of shape (rows, topics)."""
        X = take_columns(split_signs(sparse.csr_array(X)), self.words)
        mixtures = np.full((X.shape[0], len(self)), 1 / len(self))
        for _ in range(_FOLD_IN_ROUNDS):
            _step(X.indptr, X.indices, X.data, np.empty(0), self.probability, mixtures, np.empty((0, 0)))
        return mixtures

    def top(self, X: Matrix) -> np.ndarray:
        return self.fold_in(X).argmax(axis=1)


def fit_topics(X: Matrix, w: np.ndarray, start: np.ndarray) -> Topics:
    """``start`` is a hard clustering, which spares EM its slow escape from equal topics."""
    X = split_signs(sparse.csr_array(X))
    words = np.unique(np.append(X.indices, 0))
    X, count = take_columns(X, words), start.max() + 1
    mixtures = 0.8 * (start[:, None] == np.arange(count)) + 0.2 / count
    topics = np.ones((len(words), count))
    for _ in range(_ROUNDS):
        expected = np.full(topics.shape, 1e-12)
        _step(X.indptr, X.indices, X.data, w, topics, mixtures, expected)
        topics = expected / expected.sum(axis=0)
    return Topics(words, topics)
