"""Cases for executors in JVMs of their own. ``test_other_sessions`` runs them."""

import os
import sys

import pytest
from pyspark.find_spark_home import _find_spark_home
from pyspark.sql import SparkSession

import widemargin
from tests.contract.engines import assert_same_scores, blobs, frame
from widemargin.spark import TreeSVC
from widemargin.spark.engine.dataset import SparkDataset
from widemargin.spark.settings import session_settings


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    # Workers write under Spark's home, so they get one that links to the installed files.
    home = tmp_path_factory.mktemp("home")
    for folder in ("bin", "jars", "python"):
        (home / folder).symlink_to(os.path.join(_find_spark_home(), folder))
    os.environ.update(SPARK_HOME=str(home), SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = session_settings("local") | {
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.cores.max": "2",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    started = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
    yield started
    started.stop()


def test_tree_nodes_are_solved_by_different_executors(spark, monkeypatch):
    executors, run = [], SparkDataset.run

    def watched(self, task, items, *options, **named):
        # Each executor has its own working folder.
        results = run(self, lambda item: (task(item), os.getcwd()), items, *options, **named)
        executors.append({folder for _, folder in results} - {os.getcwd()})
        return [result for result, _ in results]

    monkeypatch.setattr(SparkDataset, "run", watched)
    X, y = blobs(12_000, 5, spread=2)
    fitted = TreeSVC().fit(frame(spark, X, y)).toLocal()
    assert max(map(len, executors)) == 2
    assert_same_scores(fitted.decision_function(X[:500]), widemargin.TreeSVC().fit(X, y).decision_function(X[:500]))
