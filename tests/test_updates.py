"""Nights of ``partial_fit`` against a refit."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.svm import SVC

from widemargin import KernelSVC, LocalSVC, SupportClusterMachine, TreeSVC

ESTIMATORS = [KernelSVC, TreeSVC, LocalSVC, SupportClusterMachine]


@pytest.mark.parametrize("cls", [KernelSVC, TreeSVC])
def test_small_nights_give_libsvms_function(cls):
    X, y = make_moons(3000, noise=0.3, random_state=0)
    model = cls(scaling="none", gamma=1.0, tol=1e-5).fit(X[:2400], y[:2400])
    for night in np.split(np.arange(2400, 3000), 10):
        model.partial_fit(X[night], y[night])
    assert model.summary_["rows"] == 3000 and model.summary_["kept_rows"] < 1300
    expected = SVC(gamma=1.0, tol=1e-5).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=2e-2)


def test_a_repeated_row_adds_to_its_weight():
    X, y = make_moons(200, noise=0.3, random_state=0)
    shared = {"gamma": 1.0, "tol": 1e-6}
    model = KernelSVC(scaling="none", **shared).fit(X, y).partial_fit(X[:80], y[:80])
    expected = SVC(**shared).fit(X, y, 1.0 + (np.arange(200) < 80)).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-3)


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_classes_that_arrive_late_and_alone_match_a_refit(cls):
    X, y = load_digits(return_X_y=True)
    (X, test), (y, truth) = (X[::2], X[1::2]), (y[::2], y[1::2])
    model = cls(C=10, scaling="none")
    for night in [*np.array_split(np.flatnonzero(y < 8), 6), np.flatnonzero(y == 9), np.flatnonzero(y == 8)]:
        model.partial_fit(X[night], y[night])
    assert model.classes_.tolist() == [*range(8), 9, 8]
    assert model.score(test, truth) > cls(C=10, scaling="none").fit(X, y).score(test, truth) - 0.01


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_a_long_run_of_one_class_forgets_nothing(cls):
    X, y = make_blobs(24_000, 4, centers=4, cluster_std=2.5, random_state=1)
    model = cls(scaling="standard").fit(X[4000:12_000], y[4000:12_000])
    later = 12_000 + np.flatnonzero(y[12_000:] == 0)
    for night in np.array_split(later, 12):
        model.partial_fit(X[night], y[night])
    seen = np.append(np.arange(4000, 12_000), later)
    refit = cls(scaling="standard").fit(X[seen], y[seen])
    assert np.mean(model.predict(X[:4000]) == refit.predict(X[:4000])) > 0.985


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_only_decay_follows_a_reversed_rule(cls):
    X, y = make_moons(3000, noise=0.15, random_state=0)
    scores = []
    for decay in (1.0, 0.2):
        model = cls(decay=decay).fit(X[:2000], y[:2000])
        for night in np.split(np.arange(2000, 2800), 4):
            model.partial_fit(X[night], 1 - y[night])
        scores.append(model.score(X[2800:], 1 - y[2800:]))
    assert scores[0] < 0.15 and scores[1] > 0.85


def test_a_night_larger_than_the_budget_goes_through_the_working_set():
    X, y = make_blobs(21_000, 4, centers=3, cluster_std=2.2, random_state=3)
    shared = {"scaling": "none", "gamma": 0.01, "tol": 1e-4, "decision_function_shape": "ovo"}
    model = KernelSVC(memory_mb=2, **shared).fit(X[:300], y[:300]).partial_fit(X[300:], y[300:])
    assert "cyclic training" in model.summary_["seconds"]
    expected = KernelSVC(**shared).fit(X, y).decision_function(X[:500])
    np.testing.assert_allclose(model.decision_function(X[:500]), expected, atol=1e-2)
