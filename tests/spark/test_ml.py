"""The estimators as stages of pyspark.ml."""

import datetime
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from pyspark.errors import AnalysisException, PythonException
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.functions import array_to_vector
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder
from pyspark.sql import functions as F

import widemargin
import widemargin.spark
from tests.contract.engines import NAMES, assert_same_scores, blobs, collected, frame
from tests.test_tables import raw_table
from widemargin.core.errors import FormatError, InputError
from widemargin.spark import AdaptiveMKL, KernelSVC, KernelSVCModel, TensorSVC, TreeSVCModel, scoring

X, y = blobs()


@pytest.fixture(scope="module")
def rows(spark):
    return frame(spark, X, y)


@pytest.fixture(scope="module")
def model(rows):
    return KernelSVC(probability=True).fit(rows)


@pytest.mark.parametrize("name", NAMES)
def test_params_are_those_of_the_scikit_learn_estimator(name):
    local, estimator = getattr(widemargin, name)(), getattr(widemargin.spark, name)()
    assert {item.name: estimator.getOrDefault(item.name) for item in fields(local)} == local.get_params()
    assert type(estimator.setC(np.float32(2)).setMemoryMb(9).getC()) is float
    with pytest.raises(InputError, match="did you mean gamma"):
        type(estimator)(gama=1)
    with pytest.raises(InputError, match="C must be a positive number"):
        estimator.setC(-1)


def test_a_cross_validated_pipeline_fits_saves_and_loads(spark, tmp_path):
    table = frame(spark, pd.DataFrame(X, columns=list("abcd")), y)
    svc = KernelSVC(class_weight={np.int64(0): 1.5}, scaling="none")
    pipeline = Pipeline(stages=[VectorAssembler(inputCols=list("abcd"), outputCol="features"), svc])
    grid = ParamGridBuilder().addGrid(svc.gamma, np.array([1e4, 0.1])).build()
    evaluator = MulticlassClassificationEvaluator()
    tuned = CrossValidator(estimator=pipeline, estimatorParamMaps=grid, evaluator=evaluator, numFolds=2, parallelism=2)
    fitted = tuned.fit(table)
    assert fitted.avgMetrics[0] < 0.7 < 0.99 < fitted.avgMetrics[1]
    fitted.save(str(tmp_path / "tuned"))
    loaded = CrossValidatorModel.load(str(tmp_path / "tuned"))
    assert isinstance(loaded.bestModel, PipelineModel)
    assert loaded.bestModel.stages[1].getGamma() == 0.1
    assert loaded.getEstimator().getStages()[1].getScaling() == "none"
    assert collected(loaded.transform(table))[0] == y.tolist()


def test_saving_overwrites_only_on_request_and_loading_checks_the_class(model, tmp_path):
    model.save(path := str(tmp_path / "model"))
    with pytest.raises(AnalysisException, match="already exists"):
        model.save(path)
    model.copy().setPredictionCol("guess").write().overwrite().save(path)
    assert KernelSVCModel.load(path).getPredictionCol() == "guess"
    with pytest.raises(FormatError, match="holds a KernelSVCModel"):
        TreeSVCModel.load(path)


def test_columns_can_be_renamed_and_outputs_left_out(model, rows):
    moved = model.copy().setParams(featuresCol="x", rawPredictionCol="", probabilityCol="", predictedLabelCol="")
    scored = moved.transform(rows.withColumnRenamed("features", "x"))
    assert scored.columns == ["x", "label", "prediction"]
    assert [row.prediction for row in scored.collect()] == y.tolist()
    with pytest.raises(InputError, match="already exists"):
        model.transform(rows.withColumn("Prediction", F.lit(1)))


@pytest.mark.parametrize("has_arrow_udf", [True, False])
def test_unusable_rows_fail_a_transform_or_get_nulls(spark, model, has_arrow_udf, monkeypatch):
    if not has_arrow_udf:
        monkeypatch.delattr(F, "arrow_udf", raising=False)
    spoilt = frame(spark, pd.DataFrame({"features": [None, X[1], X[2, :3]], "a.b": [1, 2, 3]}))
    if has_arrow_udf:  # once only, since a failure costs the workers a restart
        with pytest.raises(PythonException, match="rows cannot be scored: a null vector in column features in 1 row"):
            model.transform(spoilt.coalesce(1)).collect()
    scored = model.transform(spoilt, {model.on_invalid: "skip", model.unusableCol: "why"}).collect()
    assert [(row["a.b"], row.predictedLabel, row.probability is None, row.why) for row in scored] == [
        (1, None, True, "a null vector in column features"),
        (2, 1, False, None),
        (3, None, True, "a width other than 4 in column features"),
    ]


def test_rows_that_cannot_be_learnt_are_marked_with_their_reason(spark, model):
    marked = scoring.mark_unusable(frame(spark, [X[0], X[1] * np.inf, X[2]], [0, 1, None]), model.model_.layout)
    reasons = [None, "NaN or infinity in column features", "a null label in column label"]
    assert [row.reason for row in marked.collect()] == reasons


def test_vectors_straight_from_parquet_can_be_scored(spark, model, rows, tmp_path):
    rows.withColumn("features", array_to_vector("features")).write.parquet(str(tmp_path / "in"))
    assert model.transform(spark.read.parquet(str(tmp_path / "in"))).where("prediction = label").count() == len(y)


def test_a_stream_can_be_scored(spark, model, rows, tmp_path):
    rows = rows.withColumn("features", array_to_vector("features"))
    rows.write.parquet(str(tmp_path / "in"))
    stream = spark.readStream.schema(rows.schema).parquet(str(tmp_path / "in"))
    writer = model.transform(stream).writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
    writer.trigger(availableNow=True).start(str(tmp_path / "out")).awaitTermination()
    assert spark.read.parquet(str(tmp_path / "out")).where("prediction = label").count() == len(y)
    with pytest.raises(InputError, match="streaming"):
        KernelSVC().fit(stream)


def test_a_raw_table_gives_the_same_model_as_in_pandas(spark):
    table, labels = raw_table()
    days = np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)])[labels]
    fitted = KernelSVC().fit(frame(spark, table, days).repartition(3))
    assert fitted.summary["left_out"].keys() == {"row_id", "token"}
    predicted, scores, _ = collected(fitted.transform(frame(spark, table)))
    assert np.mean(predicted == days) > 0.95
    assert_same_scores(scores, widemargin.KernelSVC().fit(table, labels).decision_function(table))


def test_a_local_model_scores_on_spark(rows):
    local = widemargin.KernelSVC().fit(X, y)
    assert_same_scores(collected(KernelSVCModel.fromLocal(local).transform(rows))[1], local.decision_function(X))


def test_features_of_another_vocabulary_are_refused(rows):
    fitted = KernelSVC().fit(rows.withMetadata("features", {"fingerprint": "one"}))
    for use in (fitted.transform, fitted.update):
        with pytest.raises(InputError, match="another vocabulary"):
            use(rows.withMetadata("features", {"fingerprint": "two"}))


def test_kernel_weights_are_a_dataframe(rows):
    weights = AdaptiveMKL().fit(rows).kernelWeights.toPandas()
    np.testing.assert_allclose(weights.groupby(["label", "cluster"]).weight.sum(), 1, rtol=1e-5)
    assert set(weights.label) == {0, 1, 2}


def test_codes_are_an_output_and_metadata_gives_the_shape(rows):
    fitted = TensorSVC(rank=3, codesCol="codes").fit(rows.withMetadata("features", {"shape": [2, 2]}))
    assert [factor.shape for factor in fitted.toLocal().factors_] == [(2, 3), (2, 3)]
    codes = [row.codes.toArray() for row in fitted.transform(rows).collect()]
    assert_same_scores(codes, fitted.toLocal().transform(X))
