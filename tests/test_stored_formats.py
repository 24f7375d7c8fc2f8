"""Models that each released format wrote must open, score and learn. Never write these files again.

Each was fitted to ``table()`` with ``probability=True``, and scores.json holds its probabilities for the first rows.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import widemargin

MODELS = sorted((Path(__file__).parent / "stored").glob("format-*/*.wm"))


def table():
    row = np.arange(90)
    label = row % 3
    columns = {
        "size": label + np.sin(row * 1.7),
        "colour": np.array(["red", "green", "blue"])[(label + (row % 7 == 0)) % 3],
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(row * 37 % 50, "D"),
        "pair": list(np.column_stack([np.cos(row), label % 2 + np.sin(row)])),
    }
    return pd.DataFrame(columns), np.array(["ash", "elm", "oak"])[label]


def test_every_method_is_covered():
    assert {path.stem for path in MODELS} >= {"scm", "svc", "tree", "local", "mkl", "tensor"}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_model_scores_the_same_and_updates(path):
    (X, y), model = table(), widemargin.load(path)
    expected = json.loads((path.parent / "scores.json").read_text())[path.stem]
    np.testing.assert_allclose(model.predict_proba(X[:4]), expected, atol=1e-3)
    assert model.partial_fit(X[:30], y[:30]).summary_["rows"] == 120
    assert model.score(X, y) > 0.8
