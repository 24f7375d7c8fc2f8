"""On Spark, neither the partitioning nor the order of rows shows in a model or its scores."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib import import_module

import numpy as np
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from tests.contract.engines import InMemory, assert_same_scores, blobs, frame
from widemargin.algorithms import fitting
from widemargin.algorithms.registry import ESTIMATORS
from widemargin.core.dataset import Dataset, MemoryDataset
from widemargin.spark.frames import frame_dataset, frame_layout

METHODS = {name: method for method, name in ESTIMATORS.items()}


@pytest.fixture
def small_sample(name, monkeypatch):
    """Makes a few hundred rows too many for the driver's sample, so that the method must pass over them on Spark."""
    module = import_module(f"widemargin.algorithms.{METHODS[name]}")
    monkeypatch.setattr(module, "ALGORITHM", replace(module.ALGORITHM, sample_rows=150))


@pytest.fixture(scope="module")
def partitioned(spark):
    """Sources of the same rows: in 1, 7 and 200 partitions, most of them empty, and with one label in each."""
    rows = frame(spark, *blobs(spread=2))
    layout = frame_layout(rows, "label")
    cuts = [rows.coalesce(1), rows.repartition(7), rows.repartition(200, "label")]
    with ExitStack() as stack:
        yield layout, [stack.enter_context(frame_dataset(cut, layout)) for cut in cuts]


def test_partitioning_does_not_change_the_model(name, partitioned):
    (X, y), (layout, sources) = blobs(spread=2), partitioned
    expected = InMemory(name).fit(X, y).decision_function(X)
    for source in sources:
        assert_same_scores(fitting.fit(METHODS[name], source, {}, layout).scores(X), expected)


def test_spark_equals_memory_when_the_sample_is_not_all_rows(on_spark, name, small_sample):
    (X, y), (new, new_y) = blobs(600, spread=2), blobs(400, 4, seed=1, spread=2)
    expected = InMemory(name).fit(X, y)
    model = on_spark.estimator().fit(frame(on_spark.spark, X, y).repartition(3))
    assert_same_scores(model.toLocal().decision_function(X), expected.decision_function(X))
    updated = on_spark.update(model, new, new_y).toLocal()
    assert_same_scores(updated.decision_function(X), expected.partial_fit(new, new_y).decision_function(X))


def test_passes_do_not_grow_with_rows(name, small_sample):
    passes = []
    for rows in (1_000, 10_000):
        source = Counted(MemoryDataset.of_arrays(*blobs(rows, spread=1.5)), [])
        fitting.fit(METHODS[name], source, {"n_components": 30} if METHODS[name] == "scm" else {})
        passes.append(len(source.passes))
    assert 2 <= passes[1] <= passes[0]


def test_scores_stay_beside_their_rows_in_a_random_input_of_mixed_vectors(on_spark, name):
    X, y = blobs()
    X[np.abs(X) < 0.5], X[0] = 0, 0
    mixed = [
        Vectors.sparse(4, {j: v for j, v in enumerate(x) if v}) if i % 2 else Vectors.dense(x) for i, x in enumerate(X)
    ]
    rows = on_spark.spark.createDataFrame(zip(mixed, y.tolist()), ["features", "label"])
    model = on_spark.estimator().fit(rows)
    coin = F.expr("java_method('java.lang.Math', 'random')")  # unlike rand(), it differs at every evaluation
    scored = model.transform(rows.orderBy(coin).where(coin.cast("double") < 0.7)).collect()
    expected = InMemory(name).fit(X, y).decision_function(np.array([row.features.toArray() for row in scored]))
    assert_same_scores([row.rawPrediction.toArray() for row in scored], expected)

    empty = model.transform(rows.limit(0))
    assert empty.columns == ["features", "label", "prediction", "predictedLabel", "rawPrediction"]
    assert empty.collect() == []


@dataclass
class Counted:
    """A dataset that notes each pass, which on Spark would be a job."""

    inner: Dataset
    passes: list

    def map(self, transform):
        return Counted(self.inner.map(transform), self.passes)

    def run(self, task, items, **options):
        return self.inner.run(task, items, **options)

    def fold(self, *arguments, **options):
        self.passes.append("fold")
        return self.inner.fold(*arguments, **options)

    def solve_groups(self, route, solve):
        self.passes.append("groups")
        return self.inner.solve_groups(route, solve)
