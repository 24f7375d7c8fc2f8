"""The scikit-learn front."""

import os

from widemargin.algorithms.model import Model
from widemargin.algorithms.registry import ESTIMATORS
from widemargin.estimators.base import Classifier
from widemargin.estimators.local import LocalSVC
from widemargin.estimators.mkl import AdaptiveMKL
from widemargin.estimators.scm import SupportClusterMachine
from widemargin.estimators.svc import KernelSVC
from widemargin.estimators.tensor import TensorSVC
from widemargin.estimators.tree import TreeSVC

__all__ = ["AdaptiveMKL", "KernelSVC", "LocalSVC", "SupportClusterMachine", "TensorSVC", "TreeSVC", "load"]


def from_model(model: Model) -> Classifier:
    """The fitted estimator that holds ``model``."""
    estimator: Classifier = globals()[ESTIMATORS[model.algorithm]](**model.settings)
    estimator.model_ = model
    return estimator


def load(path: str | os.PathLike[str]) -> Classifier:
    """Read the estimator that ``save`` wrote. Nothing in the file is executed."""
    with open(path, "rb") as file:
        return from_model(Model.from_bytes(file.read()))
