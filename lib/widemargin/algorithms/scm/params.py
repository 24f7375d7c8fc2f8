"""The Support Cluster Machine's parameters."""

from dataclasses import dataclass

from widemargin.algorithms.params import BOOLEAN, POSITIVE, Params, integer, one_of, param, penalty


@dataclass(kw_only=True, eq=False, repr=False)
class SCMParams(Params):
    C: float = penalty(10.0)
    kernel: str = param(
        "rbf",
        one_of("rbf", "probability_product"),
        '"rbf" is the RBF kernel\'s expectation over two clusters. "probability_product" is the patent\'s kernel.',
    )
    n_components: int | None = param(
        None, integer(1) | one_of(None), "Clusters over all labels. None means 8 × √rows, from 200 to 2,500."
    )
    clustering: str = param("em", one_of("em", "kmeans", "threshold"), "How each label's rows are clustered.")
    covariance_type: str = param(
        "spherical", one_of("spherical", "diag", "full"), "The clusters' shape. Wide sparse rows need spherical ones."
    )
    cluster_passes: int = param(1, integer(1), "The most passes of EM or k-means over all rows, after seeding.")
    tol: float = param(
        1e-2, POSITIVE, "The QP's tolerance, and the share of the objective below which refinement's gains stop it."
    )
    refine: bool = param(True, BOOLEAN, "Refit the clusters' weights on all rows, instead of keeping the K × K QP's.")
