"""AdaptiveMKL as a user meets it: regions, large inputs, updates, named views and Spark."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import adjusted_rand_score

from widemargin import AdaptiveMKL
from widemargin.core.errors import InputError

VIEWS = [{"name": "left", "columns": [0, 1]}, {"name": "right", "columns": [2, 3]}]
FIXED = {"n_clusters": 2, "shrinkage": 0.3, "cluster_shrinkage": 0.03}


def regions(rows, seed=0, noise=0.25):
    """Three classes. In region r, view r shows the row's class and the other view a random one."""
    rng = np.random.default_rng(seed)
    y, decoy, region = rng.integers(3, size=rows), rng.integers(3, size=rows), rng.integers(2, size=rows)
    views = [np.eye(3, 2)[np.where(region == at, y, decoy)] + noise * rng.normal(size=(rows, 2)) for at in range(2)]
    return np.hstack([*views, 5 * np.eye(2)[region] + rng.random((rows, 2))]), y, region


@pytest.mark.parametrize("clustering", ["kmeans", "meanshift", "plsa"])
def test_weights_point_to_the_view_that_informs_each_region(clustering):
    (X, y, _), (new, truth, region) = regions(400), regions(600, 1)
    estimator = AdaptiveMKL(kernels=VIEWS, clustering=clustering, cluster_columns=[4, 5], **FIXED).fit(X, y)
    cluster = estimator.predict_cluster(new)
    assert adjusted_rand_score(region, cluster) == 1
    assert (estimator.kernel_weights_[:, cluster, region] > 0.75).all()
    assert estimator.kernel_names_ == ["left", "right"]
    one_cluster = AdaptiveMKL(kernels=VIEWS, n_clusters=1).fit(X, y)
    assert estimator.score(new, truth) > one_cluster.score(new, truth) + 0.2


def test_defaults_find_the_regions():
    (X, y, _), (new, truth, _) = regions(400), regions(600, 1)
    estimator = AdaptiveMKL(kernels=[*VIEWS, {"columns": [4, 5]}]).fit(X, y)
    assert estimator.summary_["n_clusters"] > 1
    assert estimator.score(new, truth) > 0.9


def test_defaults_keep_the_average_when_no_view_is_better():
    X, y, _ = regions(200)
    estimator = AdaptiveMKL(kernels=[{"columns": [0, 1]}] * 2, n_clusters=1).fit(X, y)
    np.testing.assert_allclose(estimator.kernel_weights_, 0.5, atol=1e-6)
    assert estimator.summary_["shrinkage"] is None


@pytest.mark.parametrize("clustering", ["kmeans", "meanshift", "plsa"])
@pytest.mark.parametrize("clusters", [50, 1000])
def test_clusters_that_a_fold_leaves_empty_do_no_harm(clustering, clusters):
    X, y, _ = regions(60)
    estimator = AdaptiveMKL(kernels=VIEWS, n_clusters=clusters, clustering=clustering, shrinkage=0).fit(X, y)
    np.testing.assert_allclose(estimator.kernel_weights_.sum(axis=2), 1)
    assert estimator.score(X, y) > 0.8


def test_the_working_set_loop_reaches_the_solution_of_whole_matrices():
    (X, y, _), (new, _, _) = regions(900), regions(200, 1)
    kernels = [*VIEWS, {"kernel": "chi2", "columns": [4, 5]}]
    X, y = np.vstack([X, X[:100]]), np.append(y, y[:100])
    whole = AdaptiveMKL(kernels=kernels, max_rounds=0, C=1).fit(X, y)
    tiled = AdaptiveMKL(kernels=kernels, max_rounds=0, C=1, memory_mb=1).fit(X, y)
    assert whole.summary_["passes"] == 0
    assert 1 < tiled.summary_["passes"] < 9
    assert tiled.summary_["row_share"] == 1
    np.testing.assert_allclose(tiled.decision_function(new), whole.decision_function(new), atol=0.02)


def test_support_vectors_beyond_the_budget_give_the_model_of_a_share_of_the_rows(caplog):
    (X, y, _), (new, truth, _) = regions(12_000, noise=0.5), regions(1000, 1, noise=0.5)
    settings = {"kernels": VIEWS, "cluster_columns": [4, 5], "C": 0.3, **FIXED}
    estimator = AdaptiveMKL(memory_mb=1, **settings).fit(X, y)
    assert estimator.summary_["row_share"] < 0.7
    assert estimator.summary_["size"] < 3500
    assert "outgrew the working set" in caplog.text
    assert estimator.score(new, truth) > AdaptiveMKL(**settings).fit(X[:2000], y[:2000]).score(new, truth) - 0.02


@pytest.mark.parametrize("memory_mb", [2048, 1])
def test_updates_learn_new_rows_and_a_new_class(memory_mb):
    (X, y, _), (new, truth, region) = regions(900), regions(600, 1)
    settings = {"kernels": VIEWS, "cluster_columns": [4, 5], "memory_mb": memory_mb, "C": 1, **FIXED}
    first = (y < 2) & (np.arange(900) < 500)
    estimator = AdaptiveMKL(**settings).fit(X[first], y[first])
    for rows in (~first & (y == 2), ~first & (y < 2)):
        estimator.partial_fit(X[rows], y[rows])
    assert (estimator.kernel_weights_[:, estimator.predict_cluster(new), region] > 0.75).all()
    assert estimator.score(new, truth) > AdaptiveMKL(**settings).fit(X, y).score(new, truth) - 0.015


def test_an_update_starts_from_the_learnt_weights():
    X, y, _ = regions(420)
    estimator = AdaptiveMKL(kernels=VIEWS, cluster_columns=[4, 5], **FIXED).fit(X[:400], y[:400])
    cold = estimator.objective_trace_
    assert estimator.partial_fit(X[400:], y[400:]).objective_trace_[0] < (cold[0] + cold[-1]) / 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernels": []}, "list of dicts"),
        ({"kernels": [{"kernel": "gauss"}]}, r"kernel of kernels\[0\] must be"),
        ({"kernels": [{"cols": [0]}]}, "unknown key 'cols'"),
        ({"kernels": [{"columns": []}]}, r"columns of kernels\[0\]"),
        ({"kernels": [{"columns": [6]}]}, "no column 6"),
        ({"kernels": [{"columns": "hog"}]}, "no feature column 'hog'"),
        ({"kernels": [{"gamma": -1}]}, "gamma must be"),
        ({"kernels": [{"kernel": "chi2"}]}, "column 0 has negative values"),
        ({"kernels": [{"kernel": "spatial_pyramid", "columns": [4, 5]}]}, "21 cells"),
        ({"kernels": [{"kernel": "poly", "degree": 200, "gamma": 10}]}, "overflows"),
        ({"cluster_columns": [9]}, "no column 9"),
    ],
)
def test_bad_kernels_are_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        AdaptiveMKL(**settings).fit(*regions(20)[:2])


def as_table(X, y):
    return pd.DataFrame({"left": list(X[:, :2]), "right": list(X[:, 2:4]), "a": X[:, 4], "b": X[:, 5], "label": y})


def test_each_array_column_gets_a_kernel_and_the_others_share_one():
    table = as_table(*regions(60)[:2])
    assert AdaptiveMKL().fit(table.iloc[:, :4], table.label).kernel_names_ == ["left", "right", "other columns"]
    assert AdaptiveMKL().fit(*regions(60)[:2]).kernel_names_ == ["rbf wide", "rbf medium", "rbf narrow"]


@pytest.mark.parametrize(("clustering", "rows"), [("kmeans", 5200), ("meanshift", 300), ("plsa", 300)])
def test_spark_gives_the_model_of_memory(spark, clustering, rows):
    """More rows than the sample holds put the classes and the working-set loop on the executors."""
    from widemargin.spark import AdaptiveMKL as SparkMKL

    table, new = as_table(*regions(rows, noise=0.15)[:2]), as_table(*regions(100, 1)[:2]).iloc[:, :4]
    kernels = [{"columns": "left"}, {"columns": "right"}]
    settings = {"kernels": kernels, "cluster_columns": ["a", "b"], "clustering": clustering, "memory_mb": 6, **FIXED}
    model = SparkMKL(featuresCol=list(new), **settings).fit(
        spark.createDataFrame(pa.table(dict(table.items()))).repartition(3)
    )
    local = AdaptiveMKL(**settings).fit(table.iloc[:, :4], table.label)
    assert (0 < model.summary["passes"] < 9) == (rows > 5000)
    np.testing.assert_allclose(model.toLocal().decision_function(new), local.decision_function(new), atol=0.05)
    weights = model.kernelWeights.toPandas().sort_values(["label", "cluster", "kernel"])
    np.testing.assert_allclose(weights.weight, local.kernel_weights_.ravel(), atol=0.01)
