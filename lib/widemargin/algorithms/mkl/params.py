"""AdaptiveMKL's parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from widemargin.algorithms.params import NON_NEGATIVE, POSITIVE, Params, Rule, integer, one_of, param, penalty

_KERNEL_LIST = Rule(
    "a list of dicts, one for each base kernel",
    lambda value: isinstance(value, list | tuple) and len(value) > 0 and all(isinstance(v, Mapping) for v in value),
)
COLUMNS = Rule(
    "a column's name, or a list of names or positions",
    lambda value: (
        isinstance(value, str)
        or (
            hasattr(value, "__len__")
            and len(value) > 0
            and all(isinstance(item, str) or integer(0).accepts(item) for item in value)
        )
    ),
)


@dataclass(kw_only=True, eq=False, repr=False)
class MKLParams(Params):
    C: float = penalty(10.0)
    kernels: list[dict[str, Any]] | None = param(
        None,
        one_of(None) | _KERNEL_LIST,
        'The base kernels, such as {"kernel": "rbf", "columns": [0, 1]}. By default each array column has one and '
        "the other columns share one; a single view gets three widths of the same kernel.",
    )
    n_clusters: int | str = param(
        "auto",
        integer(1) | one_of("auto"),
        'The most clusters, each with its own kernel weights. 1 is ordinary MKL; "auto" picks on held-out rows.',
    )
    clustering: str = param("kmeans", one_of("kmeans", "meanshift", "plsa"), "How rows are put into clusters.")
    cluster_columns: Any = param(
        None, one_of(None) | COLUMNS, "The columns to cluster on. By default all views, or the one that serves best."
    )
    shrinkage: float | str = param(
        "auto",
        NON_NEGATIVE | one_of("auto"),
        'The pull of the shared weights toward the average kernel. "auto" picks on held-out rows.',
    )
    cluster_shrinkage: float | str = param(
        "auto",
        NON_NEGATIVE | one_of("auto"),
        'The pull of each cluster\'s weights toward the shared ones. "auto" picks on held-out rows.',
    )
    max_rounds: int = param(20, integer(0), "The most weight steps for each class. 0 keeps the average kernel.")
    weight_tol: float = param(
        1e-3, POSITIVE, "The alternation stops when a round lowers the objective by less than this share."
    )
