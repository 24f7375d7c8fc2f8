"""Cases for a Spark Connect client. ``test_other_sessions`` starts the server and runs them."""

import numpy as np
import pytest
from pyspark.errors import AnalysisException
from pyspark.ml import Pipeline, PipelineModel

import widemargin
from tests.contract.engines import NAMES, InMemory, OnSpark, assert_same_scores, blobs, collected, frame
from widemargin.spark import KernelSVC, KernelSVCModel, LocalSVC
from widemargin.spark.engine.shipping import is_connect
from widemargin.spark.session import session


@pytest.fixture(scope="module")
def spark():
    client = session()
    assert is_connect(client)
    yield client
    client.stop()


@pytest.mark.parametrize("name", NAMES)
def test_fit_save_load_update_and_transform(spark, name, tmp_path):
    engine, (X, y), (new, new_y) = OnSpark(name, spark), blobs(spread=2), blobs(40, 4, seed=1)
    model = engine.fit(X, y)
    model.write().overwrite().save(str(tmp_path))
    updated = engine.update(type(model).load(str(tmp_path)), new, new_y)
    expected = InMemory(name).fit(X, y).partial_fit(new, new_y)
    assert_same_scores(engine.outputs(updated, X)[1], expected.decision_function(X))


def test_a_pipeline_saves_and_loads(spark, tmp_path):
    X, y = blobs()
    Pipeline(stages=[KernelSVC()]).fit(frame(spark, X, y)).save(str(tmp_path / "model"))
    assert collected(PipelineModel.load(str(tmp_path / "model")).transform(frame(spark, X)))[0] == y.tolist()


def test_a_model_above_the_message_limit(spark, tmp_path):
    X = np.random.default_rng(0).random((340, 100_000), np.float32)
    local = widemargin.KernelSVC(scaling="none").fit(X, np.arange(340) % 2)
    assert len(local.model_.to_bytes()) > 128 * 2**20
    KernelSVCModel.fromLocal(local).save(str(tmp_path / "model"))
    scored = KernelSVCModel.load(str(tmp_path / "model")).transform(frame(spark, X[:2].astype(float)))
    assert_same_scores(collected(scored)[1], local.decision_function(X[:2]))


def test_a_session_that_refuses_to_cache(spark, monkeypatch, caplog):
    def refuse(*_):
        raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS] PERSIST TABLE is not supported")

    X, y = blobs(30_000, spread=1.2)  # more than the driver's sample
    rows = frame(spark, X, y).coalesce(1)
    monkeypatch.setattr(type(rows), "persist", refuse)
    fitted = LocalSVC().fit(rows).toLocal()
    assert "refuses to cache" in caplog.text
    assert_same_scores(fitted.decision_function(X[:500]), widemargin.LocalSVC().fit(X, y).decision_function(X[:500]))
