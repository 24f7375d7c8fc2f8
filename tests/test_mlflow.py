"""A model that was trained on Spark is served through MLflow without it."""

import subprocess
import sys

import mlflow
import numpy as np
import pandas as pd

import widemargin
from tests.contract.engines import blobs, collected, frame
from tests.test_tables import raw_table
from widemargin.mlflow import log_model, save_model

_SERVE = """
import sys
sys.modules["pyspark"] = None  # any import of it fails
import mlflow.pyfunc, pandas as pd
folder = sys.argv[1]
mlflow.pyfunc.load_model(f"{folder}/model").predict(pd.read_pickle(f"{folder}/rows")).to_pickle(f"{folder}/scores")
"""


def test_a_spark_model_gives_the_same_scores_without_pyspark(spark, tmp_path):
    from widemargin.spark import SupportClusterMachine

    table, y = raw_table()
    model = SupportClusterMachine(probability=True).fit(frame(spark, table, np.array(["no", "yes"])[y]))
    save_model(model, tmp_path / "model")
    table.to_pickle(tmp_path / "rows")
    subprocess.run([sys.executable, "-c", _SERVE, tmp_path], check=True)
    served, (labels, scores, probability) = (
        pd.read_pickle(tmp_path / "scores"),
        collected(model.transform(frame(spark, table))),
    )
    assert served.predictedLabel.tolist() == labels
    np.testing.assert_allclose(np.stack(served.rawPrediction)[:, 1], scores, atol=1e-5)
    np.testing.assert_allclose(np.stack(served.probability), probability, atol=1e-5)
    assert "spark" not in (tmp_path / "model" / "requirements.txt").read_text()


def test_a_logged_model_has_a_signature_and_serves_arrays(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    X, y = blobs()
    with mlflow.start_run():
        info = log_model(widemargin.KernelSVC().fit(X, y))
    assert info.signature.inputs.input_names() == ["features"]
    assert info.signature.outputs.input_names() == ["prediction", "predictedLabel", "rawPrediction"]
    served = mlflow.pyfunc.load_model(info.model_uri).predict(pd.DataFrame({"features": X.tolist()}))
    assert served.predictedLabel.tolist() == y.tolist()
