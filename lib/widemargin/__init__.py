"""Kernel classifiers for data that lives in Spark.

``from widemargin import X`` gives a scikit-learn estimator, and ``from widemargin.spark import X`` the pyspark.ml one.
"""

from importlib import import_module
from typing import Any

from widemargin.algorithms.registry import ESTIMATORS

# Names load on first use, so that the commands start without NumPy, numba or Spark.
_HOMES = dict.fromkeys([*ESTIMATORS.values(), "fit_auto", "load"], "widemargin.estimators")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'widemargin' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
