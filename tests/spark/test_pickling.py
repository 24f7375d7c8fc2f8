"""Dictionary coding restores every bit."""

import pickle

import numpy as np
import pytest

from widemargin.spark.engine.pickling import dumps


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize(("dense_columns", "most"), [(0, 0.4), (10, 0.45), (150, 1.01)])
def test_matrices_come_back_bit_for_bit(kind, dense_columns, most):
    rng = np.random.default_rng(0)
    X = (rng.integers(0, 256, (4000, 150)) / 255).astype(kind)
    X[:, :dense_columns] = rng.normal(size=(4000, dense_columns))
    X[:, 148] = rng.choice([0.0, -0.0, np.nan, np.inf], 4000)
    X[-1, 149] = 2  # the 257th value comes last
    data = dumps({"rows": X})
    restored = pickle.loads(data)["rows"]
    assert (restored.dtype, restored.shape, restored.tobytes()) == (X.dtype, X.shape, X.tobytes())
    assert len(data) < most * X.nbytes
