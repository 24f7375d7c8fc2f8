"""One way to drive either front, so that each case of the contract is written once."""

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

import widemargin
from widemargin.algorithms.registry import ESTIMATORS

NAMES = list(ESTIMATORS.values())
CENTRES = np.array([[0, 0, 0, 6], [6, 0, 0, 0], [0, 6, 0, 0], [0, 0, 6, 0], [6, 6, 6, 6]], float)


def blobs(rows=90, classes=3, seed=0, spread=0.7):
    """Rows around the first few centres, and their classes."""
    y = np.arange(rows) % classes
    return CENTRES[y] + spread * np.random.default_rng(seed).normal(size=(rows, 4)), y


def assert_same_scores(got, expected):
    """Equal up to the solvers' tolerance."""
    np.testing.assert_allclose(got, expected, atol=5e-3 * max(1, np.abs(expected).max()))


def frame(spark, X, y=None, w=None):
    """A DataFrame of "features", "label" and "weight". A pandas DataFrame keeps its own columns."""
    if isinstance(X, pd.DataFrame):
        columns = {name: pa.array(X[name], from_pandas=True) for name in X}
    elif sparse.issparse(X):
        kind = pa.struct(
            {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
        )
        ends = zip(X.indptr, X.indptr[1:])
        columns = {"features": pa.array([(0, X.shape[1], X.indices[a:b], X.data[a:b]) for a, b in ends], kind)}
    else:
        columns = {"features": pa.array(list(X), pa.list_(pa.float64()))}
    if y is not None:
        columns["label"] = pa.array(y)
    if w is not None:
        columns["weight"] = pa.array(np.asarray(w, float))
    return spark.createDataFrame(pa.table(columns))


class InMemory:
    def __init__(self, name):
        self.name = name

    def fit(self, X, y, w=None, **params):
        return getattr(widemargin, self.name)(**params).fit(X, y, w)

    def update(self, model, X, y):
        return model.partial_fit(X, y)

    def outputs(self, model, X):
        """Labels, scores and probabilities."""
        probability = model.predict_proba(X) if model.probability else None
        return model.predict(X).tolist(), model.decision_function(X), probability

    def local(self, model):
        return model


class OnSpark:
    def __init__(self, name, spark):
        self.name, self.spark = name, spark

    def estimator(self, **params):
        import widemargin.spark

        return getattr(widemargin.spark, self.name)(**params)

    def fit(self, X, y, w=None, **params):
        return self.estimator(weightCol=None if w is None else "weight", **params).fit(frame(self.spark, X, y, w))

    def update(self, model, X, y):
        return model.update(frame(self.spark, X, y))

    def outputs(self, model, X):
        return collected(model.transform(frame(self.spark, X)))

    def local(self, model):
        return model.toLocal()


def collected(scored):
    """Labels, scores and probabilities of a scored DataFrame, as the scikit-learn front shapes them."""
    rows = scored.drop("features").collect()
    scores = np.array([row.rawPrediction.toArray() for row in rows])
    probability = np.array([row.probability.toArray() for row in rows]) if "probability" in scored.columns else None
    return [row.predictedLabel for row in rows], scores[:, 1] if scores.shape[1] == 2 else scores, probability
