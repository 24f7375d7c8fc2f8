"""TensorSVC as a user meets it. The contract suite covers what it shares with the other estimators."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import widemargin
from widemargin import TensorSVC
from widemargin.algorithms import tensor
from widemargin.core.errors import BudgetError, InputError


@pytest.fixture(scope="module")
def digits():
    data = load_digits()
    order = np.random.default_rng(0).permutation(len(data.target))
    X, y = data.images[order], data.target[order]
    return X[:1200], y[:1200], X[1200:], y[1200:]


@pytest.fixture
def small_sample(monkeypatch):
    """Makes the driver's sample smaller than the data, as it is on a large input."""
    monkeypatch.setattr(tensor, "ALGORITHM", replace(tensor.ALGORITHM, sample_rows=200))


def planted(shape=(9, 8, 7), rank=3, rows=150):
    rng = np.random.default_rng(1)
    modes = [rng.random((size, rank)) ** 3 for size in shape]
    codes = rng.random((rows, rank)) ** 2
    X = sum(reduce(np.multiply.outer, [codes[:, p], *(mode[:, p] for mode in modes)]) for p in range(rank))
    return X, codes.argmax(axis=1), [mode / np.linalg.norm(mode, axis=0) for mode in modes]


def test_planted_factors_are_recovered():
    X, y, modes = planted()
    model = TensorSVC(rank=3, supervision=0).fit(X, y)
    match = (modes[0].T @ model.factors_[0]).argmax(axis=1)
    for found, expected in zip(model.factors_, modes):
        np.testing.assert_allclose(found[:, match], expected, atol=0.01)
    np.testing.assert_allclose(model.reconstruct(X), X, atol=0.005 * X.max())


def test_signed_samples_are_lifted_and_rebuilt():
    X, y, _ = planted()
    model = TensorSVC(rank=4, supervision=0).fit(X - 0.5, y)
    assert model.transform(X - 0.5).min() >= 0
    np.testing.assert_allclose(model.reconstruct(X - 0.5), X - 0.5, atol=0.02 * X.max())


@pytest.mark.parametrize("codes", ["projected", "free"])
@pytest.mark.parametrize("rank", [6, [4, 3, 9]])
def test_the_objective_never_rises(digits, codes, rank):
    model = TensorSVC(rank=rank, supervision=1.0, training_codes=codes, sparsity=[1e-4, 0], sweeps=25, steps=25)
    trace = model.fit(*digits[:2]).objective_
    assert len(trace) > 20
    assert np.diff(trace).max() <= 0
    assert [mode.shape for mode in model.factors_] == ([(8, 6)] * 2 if rank == 6 else [(8, 4), (8, 3)])


def test_without_labels_the_objective_is_the_relative_squared_error(digits):
    X, y = digits[:2]
    model = TensorSVC(rank=6, supervision=0).fit(X, y)
    assert model.objective_[-1] == pytest.approx(np.square(X - model.reconstruct(X)).sum() / np.square(X).sum(), 1e-3)
    shuffled = TensorSVC(rank=6, supervision=0).fit(X, y[::-1])
    np.testing.assert_allclose(shuffled.transform(X), model.transform(X), atol=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_supervision_pays_at_a_low_rank(digits, kernel):
    plain, shaped = (TensorSVC(rank=4, kernel=kernel, supervision=s).fit(*digits[:2]) for s in (0, "auto"))
    assert shaped.summary_["supervision"] > 0
    assert shaped.score(*digits[2:]) > plain.score(*digits[2:]) + 0.02


def test_free_codes_let_labels_shape_the_factors(digits):
    X, y = (part[np.isin(digits[1], [3, 8, 9])] for part in digits[:2])
    plain, shaped = (TensorSVC(rank=3, kernel="linear", training_codes="free", supervision=s) for s in (0, 3.0))
    assert shaped.fit(X, y).score(X, y) > plain.fit(X, y).score(X, y) + 0.02


def test_sparsity_acts_on_its_own_mode(digits):
    plain, thin = (TensorSVC(rank=6, supervision=0, sparsity=s).fit(*digits[:2]).factors_ for s in (0, [0.02, 0]))
    assert np.count_nonzero(thin[0]) < 0.7 * np.count_nonzero(plain[0])
    assert np.count_nonzero(thin[1]) > np.count_nonzero(thin[0])


def test_views_stand_for_their_outer_product():
    rng = np.random.default_rng(0)
    y = np.arange(120) % 3
    a, b = rng.random((120, 5)) + np.eye(5)[y], rng.random((120, 4))
    settings = {"rank": 3, "supervision": 0, "scaling": "none", "tol": 1e-7, "sweeps": 400}
    implicit = TensorSVC(views=[5, 4], **settings).fit(np.hstack([a, b]), y)
    formed = TensorSVC(**settings).fit(a[:, :, None] * b[:, None, :], y)
    assert implicit.objective_[-1] == pytest.approx(formed.objective_[-1], rel=1e-4)
    np.testing.assert_allclose(implicit.factors_[0], formed.factors_[0], atol=0.02)


def test_views_whose_product_could_never_be_formed():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    X = rng.random((60, 3000)) + (np.arange(3000) % 2 == y[:, None])
    model = TensorSVC(views=[600] * 5, rank=2, steps=5).fit(X[:40], y[:40])
    assert model.score(X[40:], y[40:]) == 1
    with pytest.raises(InputError, match="never formed"):
        model.reconstruct(X)


def test_flat_rows_with_a_shape_are_the_same_samples(digits):
    X, y = digits[0][:300], digits[1][:300]
    flat, settings = X.reshape(300, 64), {"rank": 5, "steps": 10}
    whole, shaped = TensorSVC(**settings).fit(X, y), TensorSVC(shape=(8, 8), **settings).fit(sparse.csr_array(flat), y)
    assert np.array_equal(whole.decision_function(flat), shaped.decision_function(X))
    assert [mode.shape for mode in TensorSVC(**settings).fit(flat, y).factors_] == [(64, 5)]


def test_a_slice_in_other_units_still_counts():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    X = 1000 * rng.random((200, 3, 4))
    X[:, 0] = 1e-3 * (rng.random((200, 4)) + y[:, None])
    assert TensorSVC(rank=4).fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.95


@pytest.mark.parametrize(
    ("settings", "shape", "message"),
    [
        ({"shape": (4, 4)}, (12,), r"\(12,\).*\(4, 4\)"),
        ({"shape": (4, 3)}, (3, 4), r"\(3, 4\).*\(4, 3\)"),
        ({"views": [5, 5]}, (12,), r"\(12,\).*\(5, 5\)"),
        ({"views": ["colour"]}, (12,), "colour"),
        ({"views": [6, 6], "shape": (3, 4)}, (12,), "not both"),
        ({"rank": [2, 2]}, (3, 4), r"rank=\[2, 2\].*\(3, 4\)"),
        ({"rank": [2, 2, 5]}, (3, 4), "their product, 4"),
        ({"rank": 5000}, (3, 4), "limit is 1024"),
        ({"sparsity": [0.1]}, (3, 4), "2 modes"),
    ],
)
def test_what_does_not_fit_is_refused(settings, shape, message):
    with pytest.raises(InputError, match=message):
        TensorSVC(**settings).fit(np.random.default_rng(0).random((20, *shape)), np.arange(20) % 2)


def test_a_basis_beyond_the_memory_is_refused():
    with pytest.raises(BudgetError, match="memory_mb"):
        TensorSVC(rank=500, memory_mb=8).fit(np.random.default_rng(0).random((6, 60, 60)), np.arange(6) % 2)


@pytest.mark.parametrize("shape", [(4, 3), (2, 2), (7,)])
def test_scoring_another_shape_names_both(shape):
    model = TensorSVC(rank=2).fit(np.random.default_rng(0).random((20, 3, 4)), np.arange(20) % 2)
    with pytest.raises(InputError) as refusal:
        model.predict(np.zeros((1, *shape)))
    assert str(shape) in str(refusal.value)
    assert "(3, 4)" in str(refusal.value)


def test_codes_feed_a_pipeline(digits):
    pipeline = make_pipeline(TensorSVC(rank=10, kernel="linear", steps=20), LogisticRegression(C=100, max_iter=500))
    assert pipeline.fit(*digits[:2]).score(*digits[2:]) > 0.88
    assert len(pipeline[0].get_feature_names_out()) == 10


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_updates_move_the_factors_and_keep_old_classes(digits, kernel, tmp_path, monkeypatch):
    monkeypatch.setattr(tensor.machine, "_KEPT_ROWS", 300)  # so that most kept codes have no kept sample
    X, y, X_test, y_test = digits
    settings = {"rank": 10, "kernel": kernel, "supervision": 1.0, "steps": 30}
    model = TensorSVC(**settings).fit(X[y < 7], y[y < 7])
    before = model.factors_[0]
    model.save(tmp_path / "model")
    model = widemargin.load(tmp_path / "model").partial_fit(X[y >= 7], y[y >= 7])
    assert 0.01 < np.abs(model.factors_[0] - before).mean() < 0.15
    assert model.score(X_test, y_test) > TensorSVC(**settings).fit(X, y).score(X_test, y_test) - 0.035
    settled = model.factors_[0]
    assert np.array_equal(model.partial_fit(X_test[:20], y_test[:20]).factors_[0], settled)


def test_a_new_class_below_the_first_rows_is_not_clipped():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 4
    X = 0.1 * rng.normal(size=(200, 2)) - 2.0 * y[:, None]
    assert TensorSVC().fit(X[y < 2], y[y < 2]).partial_fit(X[y > 1], y[y > 1]).score(X, y) == 1


@pytest.mark.parametrize("settings", [{"supervision": 0}, {"supervision": 1.0, "training_codes": "free"}, {}])
def test_passes_lower_the_objective_on_all_rows(digits, small_sample, settings):
    trace = TensorSVC(rank=6, passes=4, **settings).fit(*digits[:2]).pass_objective_
    assert len(trace) == 4
    assert np.diff(trace).max() <= 0
    assert trace[-1] < 0.995 * trace[0]


@pytest.mark.parametrize(("kernel", "most_passes"), [("rbf", 4), ("linear", 9)])
def test_spark_equals_memory(spark, digits, small_sample, kernel, most_passes):
    from widemargin.algorithms import fitting
    from widemargin.spark.frames import frame_dataset, frame_layout

    X, y, X_test, _ = digits
    frame = spark.createDataFrame(zip(X.tolist(), y.tolist()), "image array<array<double>>, label int").repartition(3)
    settings, layout = {"rank": 6, "kernel": kernel}, frame_layout(frame, "label")
    with frame_dataset(frame, layout) as source:
        distributed = fitting.fit("tensor", source, settings, layout)
        assert source.passes <= most_passes
    local = TensorSVC(**settings).fit(X, y)
    np.testing.assert_allclose(distributed.machine.factors.modes, local.factors_, atol=1e-5)
    np.testing.assert_allclose(distributed.scores(X_test.reshape(-1, 64)), local.decision_function(X_test), atol=1e-2)


def test_many_codes_get_a_local_svm_that_learns_a_new_class(digits):
    X, y, X_test, y_test = digits
    settings = {"rank": 16, "supervision": 0}
    model = TensorSVC(exact_rows=500, **settings).fit(X[y < 9], y[y < 9])
    assert "cells" in model.summary_ and "cells" not in TensorSVC(**settings).fit(X[:400], y[:400]).summary_
    codes = model.transform(X_test)
    assert model.partial_fit(X[y == 9], y[y == 9]).score(X_test, y_test) > 0.93
    np.testing.assert_array_equal(model.transform(X_test), codes)
