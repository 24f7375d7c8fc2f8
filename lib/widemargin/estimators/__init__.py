"""The scikit-learn front."""

import os

from widemargin.algorithms.model import Model
from widemargin.algorithms.registry import ESTIMATORS
from widemargin.estimators.base import Classifier
from widemargin.estimators.mkl import AdaptiveMKL
from widemargin.estimators.svc import KernelSVC

__all__ = ["AdaptiveMKL", "KernelSVC", "load"]


def from_model(model: Model) -> Classifier:
    """The fitted estimator that holds ``model``."""
    estimator: Classifier = globals()[ESTIMATORS[model.algorithm]](**model.settings)
    estimator.model_ = model
    return estimator


def load(path: str | os.PathLike[str]) -> Classifier:
    """Read the estimator that ``save`` wrote. Nothing in the file is executed."""
    with open(path, "rb") as file:
        return from_model(Model.from_bytes(file.read()))
