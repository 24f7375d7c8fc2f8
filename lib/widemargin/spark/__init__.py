"""The pyspark.ml estimators and their models."""

from importlib import import_module
from typing import Any

from widemargin.algorithms.registry import ESTIMATORS

# Names load on first use, so that the launcher can read the settings without pyspark.
__all__ = [name + suffix for name in ESTIMATORS.values() for suffix in ("", "Model")] + ["fit_auto"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'widemargin.spark' has no attribute {name!r}")
    return getattr(import_module("widemargin.spark.ml"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
