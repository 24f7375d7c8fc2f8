"""The scikit-learn front."""

import os
from typing import Any

from widemargin.algorithms import auto
from widemargin.algorithms.model import Model
from widemargin.algorithms.registry import ESTIMATORS
from widemargin.estimators.base import Classifier
from widemargin.estimators.local import LocalSVC
from widemargin.estimators.mkl import AdaptiveMKL
from widemargin.estimators.scm import SupportClusterMachine
from widemargin.estimators.svc import KernelSVC
from widemargin.estimators.tensor import TensorSVC
from widemargin.estimators.tree import TreeSVC

__all__ = ["AdaptiveMKL", "KernelSVC", "LocalSVC", "SupportClusterMachine", "TensorSVC", "TreeSVC", "fit_auto", "load"]


def from_model(model: Model) -> Classifier:
    """The fitted estimator that holds ``model``."""
    estimator: Classifier = globals()[ESTIMATORS[model.algorithm]](**model.settings)
    estimator.model_ = model
    return estimator


def fit_auto(
    X: Any, y: Any, sample_weight: Any = None, *, time_budget: float | None = None, **params: Any
) -> Classifier:
    """Choose a method, its scaling, gamma and C, and fit it.

    Parameters
    ----------
    X, y, sample_weight
        As for any estimator's ``fit``. Samples with more than one dimension get a TensorSVC.
    time_budget : float, optional
        Seconds to aim for. It steers the choice, and does not interrupt the fit.
    **params
        Parameters to leave as given. One that only some methods have narrows the choice to those.

    Returns
    -------
    estimator
        Fitted. ``summary_["auto"]`` says what was chosen and why.
    """
    reader = TensorSVC(shape=params.get("shape"))  # it takes every form of X
    source, layout = reader._source(X, y, sample_weight, None)
    if (shape := reader._settings(X)["shape"]) is not None:
        params["shape"] = shape
    return from_model(auto.fit(source, params, layout, time_budget))


def load(path: str | os.PathLike[str]) -> Classifier:
    """Read the estimator that ``save`` wrote. Nothing in the file is executed."""
    with open(path, "rb") as file:
        return from_model(Model.from_bytes(file.read()))
