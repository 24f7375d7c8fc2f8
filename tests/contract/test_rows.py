"""Rows in any storage give one answer, and rows that cannot be used never get a silent class."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from tests.contract.engines import CENTRES, InMemory, assert_same_scores, blobs
from widemargin.core.errors import InputError


def test_dense_and_sparse_rows_give_the_same_scores(engine, name):
    X, y = blobs()
    X[np.abs(X) < 0.5], X[0] = 0, 0
    expected = InMemory(name).fit(X, y).decision_function(X)
    model = engine.fit(sparse.csr_array(X), y)
    assert_same_scores(engine.outputs(model, sparse.csr_array(X))[1], expected)
    assert_same_scores(engine.local(model).decision_function(X), expected)


def test_very_wide_sparse_rows_stay_small(engine):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    noise = rng.integers([4, 2**23], [2**23, 2**24 - 2], (200, 2))
    columns = np.column_stack([y, y + 2, noise, y + 2**24 - 2])
    X = sparse.csr_array((np.ones(1000), columns.ravel(), np.arange(0, 1001, 5)), shape=(200, 2**24))
    engine.local(engine.fit(X[:20], y[:20])).predict(X[:2])  # compiling takes memory of its own
    tracemalloc.start()
    try:
        model = engine.fit(X, y)
        predicted = engine.outputs(model, X)[0]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert predicted == y.tolist()
    assert peak < 2**24 * 4  # less than one dense row
    assert len(engine.local(model).model_.to_bytes()) < 2**21


def test_unusable_rows_are_refused_or_set_aside_and_counted(engine, name):
    X, y = blobs()
    arrays, labels, w = list(X.copy()), list(np.array(["a", "b", "c"])[y].tolist()), np.ones(90)
    arrays[40][1], arrays[41][2], arrays[42], arrays[43], labels[44], w[45] = np.nan, np.inf, None, X[43, :3], None, -1
    table = pd.DataFrame({"features": arrays})
    with pytest.raises(InputError, match="NaN or infinity in column features in 2 rows"):
        engine.fit(table, labels, w)
    model = engine.local(engine.fit(table, labels, w, on_invalid="skip"))
    skipped = {cause.split(" in column")[0]: count for cause, count in model.summary_["skipped"].items()}
    assert skipped == {
        "NaN or infinity": 2,
        "a null vector": 1,
        "a width other than 4": 1,
        "a null label": 1,
        "a negative, null or infinite weight": 1,
    }
    good = np.r_[:40, 46:90]
    assert_same_scores(model.decision_function(X), InMemory(name).fit(X[good], y[good]).decision_function(X))


def test_unusable_arrays_are_refused_in_memory(name):
    engine, (X, y) = InMemory(name), blobs()
    model, spoilt = engine.fit(X, y), X.copy()
    spoilt[:3, 2] = np.nan
    for call in (lambda: engine.fit(spoilt, y), lambda: model.predict(spoilt)):
        with pytest.raises(InputError, match="column 2 in 3 rows"):
            call()
    with pytest.raises(InputError, match="3 features"):
        model.predict(X[:, :3])
    with pytest.raises(InputError, match="differ"):
        engine.fit([[1, 2], [3]], [0, 1])


def test_constant_tiny_and_offset_columns_change_nothing(engine, name):
    X, y = blobs()
    odd = np.column_stack([X[:, 0] * 1e-12, X[:, 1] + 1e9, X[:, 2:], np.full(90, 7.0)])
    got = engine.local(engine.fit(odd, y)).decision_function(odd)
    assert_same_scores(got, InMemory(name).fit(X, y).decision_function(X))


def test_a_column_of_tiny_values_can_decide_alone(engine):
    rng, y = np.random.default_rng(0), np.arange(160) % 2
    X = np.column_stack([rng.normal(size=160), (y + rng.normal(size=160) / 10) * 1e-12])
    assert engine.local(engine.fit(X[:100], y[:100])).score(X[100:], y[100:]) > 0.95


def test_weights_act_as_copies_and_zero_drops_a_row(engine, name):
    X, y = blobs(120, spread=2.5)
    copies = np.random.default_rng(1).integers(0, 4, 120)
    X[copies == 0] *= 1000
    weighted = engine.local(engine.fit(X, y, copies, probability=True, class_weight={0: 2}))
    rows = np.repeat(np.arange(120), copies * np.where(y == 0, 2, 1))
    repeated, probe = InMemory(name).fit(X[rows], y[rows], probability=True), blobs(seed=2)[0]
    assert_same_scores(weighted.decision_function(probe), repeated.decision_function(probe))
    np.testing.assert_allclose(weighted.predict_proba(probe), repeated.predict_proba(probe), atol=0.01)


def test_opposite_labels_at_a_huge_penalty_end_and_report(engine):
    X, y = blobs(40, 2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = engine.local(engine.fit(np.vstack([X, X[:10]]), np.concatenate([y, 1 - y[:10]]), C=1e10))
    assert model.summary_["converged"] != any(issubclass(item.category, ConvergenceWarning) for item in caught)
    assert np.isfinite(model.decision_function(X)).all()


def test_far_points_get_finite_scores_and_rows_score_the_same_alone(engine):
    X, y = blobs()
    model = engine.fit(X, y, probability=True)
    probe = np.vstack([CENTRES[:3], np.full(4, 1e6), np.full(4, -1e300), [1e30, -1e30, 0, 0]])
    labels, scores, probability = engine.outputs(model, probe)
    assert np.isfinite(scores).all()
    assert (probability >= 0).all()
    np.testing.assert_allclose(probability.sum(axis=1), 1)
    assert labels == probability.argmax(axis=1).tolist()
    alone = [engine.local(model).decision_function(row[None])[0] for row in probe]
    np.testing.assert_allclose(alone, scores, rtol=1e-4, atol=1e-4)


def test_columns_are_matched_by_name(engine):
    X, y = blobs()
    table = pd.DataFrame(X, columns=["a", "b.c", "d e", "f`"])
    model = engine.fit(table, y)
    moved = table[table.columns[::-1]].assign(extra="text")
    assert_same_scores(engine.outputs(model, moved)[1], engine.local(model).decision_function(X))
    with pytest.raises(InputError, match="column d e is missing"):
        engine.outputs(model, table.drop(columns="d e"))
