"""LocalSVC's cells."""

import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.svm import SVC

from widemargin import LocalSVC
from widemargin.algorithms.local.regions import route


def checkerboard(rows, seed=0):
    X = np.random.default_rng(seed).uniform(0, 8, (rows, 2))
    return X, np.floor(X).astype(int).sum(axis=1) % 3


def test_one_cell_is_the_exact_svm():
    X, y = make_moons(400, noise=0.3, random_state=0)
    scores = LocalSVC(scaling="none", gamma=1.5, tol=1e-6).fit(X, y).decision_function(X)
    expected = SVC(C=10, gamma=1.5, tol=1e-6).fit(X, y).decision_function(X)
    np.testing.assert_allclose(scores, 3 * np.tanh(expected / 3), atol=1e-3)


def test_cells_follow_a_fine_boundary_and_overlap():
    X, y = checkerboard(30_000)
    fitted = LocalSVC(cell_size=500).fit(X, y)
    assert fitted.score(*checkerboard(3000, seed=1)) > 0.96
    root, rows = fitted.model_.machine.root, fitted.model_.scaler(X)
    own, shared = (np.concatenate([part for _, part in route(root, rows, overlap)]) for overlap in (False, True))
    np.testing.assert_array_equal(np.sort(own), np.arange(len(X)))
    assert 1.2 * len(X) < len(shared) < 1.7 * len(X)


@pytest.mark.parametrize("skew", ["copies", "one tight clump", "heavy tail", "equidistant", "below float32"])
def test_no_cell_is_too_large(skew):
    rng = np.random.default_rng(0)
    X = {
        "copies": lambda: np.vstack([np.zeros((25_000, 3)), rng.normal(size=(2000, 3))]),
        "one tight clump": lambda: np.vstack([rng.normal(0, 1e-4, (9000, 3)), rng.normal(0, 10, (300, 3))]),
        "heavy tail": lambda: rng.standard_cauchy((9000, 3)) ** 3,
        "equidistant": lambda: np.eye(900),
        "below float32": lambda: np.vstack([5 + rng.normal(0, 1e-11, (3000, 3)), rng.normal(size=(500, 3))]),
    }[skew]()
    model = LocalSVC(cell_size=200, scaling="none").fit(X, rng.integers(2, size=len(X)))
    assert model.summary_["largest_cell"] <= 200
    assert np.isfinite(model.decision_function(X)).all()


def test_probabilities_are_calibrated_across_cells():
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (24_000, 2))
    truth = 1 / (1 + np.exp(-4 * np.sin(X[:, 0] * 2) * X[:, 1]))
    y = rng.random(len(X)) < truth
    found = LocalSVC(probability=True, cell_size=1000).fit(X[4000:], y[4000:]).predict_proba(X[:4000])[:, 1]
    for side in (X[:4000, 0] < 0, X[:4000, 0] > 0):
        for rows in np.array_split(np.flatnonzero(side)[np.argsort(found[side])], 3):
            assert found[rows].mean() == pytest.approx(truth[rows].mean(), abs=0.05)


def test_an_update_changes_only_the_cells_that_it_touches_and_splits_them():
    X, y = checkerboard(8000)
    model = LocalSVC(cell_size=300).fit(X, y)
    before = model.model_.machine.cells
    corner = np.random.default_rng(1).uniform(0.5, 1.5, (3000, 2))
    after = model.partial_fit(corner, np.floor(corner).astype(int).sum(axis=1) % 3).model_.machine.cells
    assert len({*map(id, before)} & {*map(id, after)}) > 0.8 * len(before)
    assert len(after) > len(before) + 5 and model.summary_["largest_cell"] <= 300


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_cell_drops_its_constant_columns_and_stays_the_exact_svm(kernel):
    X, y = make_moons(400, noise=0.3, random_state=0)
    X = np.column_stack([X, np.full((400, 6), 2.5)])
    X[300:, 4] = y[300:]  # constant until the update
    probe = X[::7] + np.random.default_rng(0).normal(0, 0.2, (58, 8))
    settings = {"kernel": kernel, "gamma": 1.5, "C": 1, "tol": 1e-6}
    model = LocalSVC(scaling="none", **settings)
    for rows, width in ((slice(300), 3), (slice(300, 400), 4)):
        model.partial_fit(X[rows], y[rows])
        assert model.model_.machine.root.margins.rows.X.shape[1] == width
        expected = SVC(**settings).fit(X[: rows.stop], y[: rows.stop]).decision_function(probe)
        np.testing.assert_allclose(model.decision_function(probe), 3 * np.tanh(expected / 3), atol=0.05)
