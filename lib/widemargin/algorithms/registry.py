"""The methods by name. Importing this module loads none of them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from widemargin.algorithms.contract import Algorithm

#: Each method's name on the command line and in stored models, which is also its module's, and its estimator's name.
ESTIMATORS = {
    "scm": "SupportClusterMachine",
    "svc": "KernelSVC",
    "tree": "TreeSVC",
    "local": "LocalSVC",
    "mkl": "AdaptiveMKL",
    "tensor": "TensorSVC",
}


def algorithm(name: str) -> "Algorithm":
    return import_module(f"widemargin.algorithms.{name}").ALGORITHM
