"""AdaptiveMKL, with its kernel weights as fitted attributes."""

from typing import Any

import numpy as np

from widemargin.algorithms.mkl.machine import MKLMachine
from widemargin.algorithms.mkl.params import MKLParams
from widemargin.estimators.base import Classifier


class AdaptiveMKL(Classifier, MKLParams):
    """A one-vs-rest SVM over several kernels, which learns a weight for each class, cluster of rows and kernel.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    kernel_weights_ : ndarray of shape (n_classes, n_clusters, n_kernels)
        The weights d = β², which sum to 1 over the kernels.
    kernel_names_ : list of str
    objective_trace_ : ndarray
        The objective, summed over classes, at the start and after each round of the alternation. It never rises.
    """

    _algorithm = "mkl"

    def predict_cluster(self, X: Any) -> np.ndarray:
        """Each row's cluster, of shape (n_samples,): its position on the second axis of ``kernel_weights_``."""
        rows = self._rows(X)
        return self.model_.apply(self._machine.cluster_of, rows)

    @property
    def kernel_weights_(self) -> np.ndarray:
        return self._machine.class_weights

    @property
    def kernel_names_(self) -> list[str]:
        return list(self._machine.kernels.names)

    @property
    def objective_trace_(self) -> np.ndarray:
        return self._machine.objective

    @property
    def _machine(self) -> MKLMachine:
        assert isinstance(self.model_.machine, MKLMachine)
        return self.model_.machine
