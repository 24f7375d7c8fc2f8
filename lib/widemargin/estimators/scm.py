"""SupportClusterMachine."""

import numpy as np

from widemargin.algorithms.scm import ClusterMachine
from widemargin.algorithms.scm.params import SCMParams
from widemargin.core.matrices import Matrix
from widemargin.estimators.base import Classifier


class SupportClusterMachine(Classifier, SCMParams):
    """An SVM over Gaussian clusters of each label's rows. Its size and scoring cost do not grow with the rows.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    cluster_centers_ : array of shape (n_components, n_features)
        In the units of the input.
    cluster_labels_, cluster_weights_ : ndarray of shape (n_components,)
    """

    _algorithm = "scm"

    @property
    def cluster_centers_(self) -> Matrix:
        return self.model_.scaler.restore(self._machine.basis.clusters.mean)

    @property
    def cluster_labels_(self) -> np.ndarray:
        return self.classes_[self.model_.classes.learnt[self._machine.basis.clusters.label]]

    @property
    def cluster_weights_(self) -> np.ndarray:
        return self._machine.basis.clusters.weight

    @property
    def _machine(self) -> ClusterMachine:
        assert isinstance(self.model_.machine, ClusterMachine)
        return self.model_.machine
