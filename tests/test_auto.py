"""Auto mode: what it chooses, what it leaves alone, and that it matches a grid search."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import widemargin
from tests.commands import refused, run
from widemargin import AdaptiveMKL, KernelSVC, LocalSVC, SupportClusterMachine, TensorSVC, TreeSVC, fit_auto
from widemargin.algorithms import auto
from widemargin.algorithms.auto import methods
from widemargin.algorithms.auto.duels import Duel, confused_pairs, splits
from widemargin.core.blocks import Block
from widemargin.core.dataset import MemoryDataset
from widemargin.core.errors import InputError
from widemargin.core.kernels import Kernel


def checkerboard(rows, seed=0, squares=6):
    """Far too fine for gamma="scale" and C=1."""
    X = np.random.default_rng(seed).random((rows, 2))
    return X, (squares * X).astype(int).sum(axis=1) % 2


def blobs(rows, classes=2, gap=3.0):
    y = np.arange(rows) % classes
    return np.random.default_rng(0).normal(size=(rows, 4)) + gap * y[:, None], y


def test_it_matches_a_grid_search_where_the_defaults_fail():
    (X, y), test = checkerboard(1000), checkerboard(4000, 1)
    grid = GridSearchCV(SVC(), {"C": [1, 30, 1000], "gamma": [10, 30, 100, 300]}, cv=3).fit(X, y)
    assert KernelSVC().fit(X, y).score(*test) < 0.7
    assert fit_auto(X, y).score(*test) > grid.score(*test) - 0.01


def test_it_finds_the_scaling_that_mutes_noise():
    def rows(count, seed):
        X, y = checkerboard(count, seed, 3)
        return np.hstack([X * [1, 1e-4], 100 * np.random.default_rng(seed + 9).random((count, 4))]), y

    model = fit_auto(*rows(3200, 0))
    assert model.summary_["scaling"] == "relevance"
    assert model.score(*rows(1000, 1)) > 0.9


def test_word_counts_get_tfidf():
    rng = np.random.default_rng(0)
    y, common = np.arange(500) % 2, 1 / np.arange(1, 3001)
    topics = [common * np.where((np.arange(3000) > 20) & (np.arange(3000) % 2 == topic), 3, 1) for topic in (0, 1)]
    X = sparse.csr_array([rng.poisson(np.exp(rng.uniform(1, 3.5)) * topics[label]) for label in y])
    model = fit_auto(X, y)
    assert model.summary_["scaling"] == "tfidf"
    scaler = model.model_.scaler
    expected = TfidfTransformer().fit_transform(X).toarray()[:, scaler.columns]
    np.testing.assert_allclose(scaler(X).toarray(), expected, atol=1e-6)


def test_the_choice_is_stored_and_gives_the_same_model_by_hand(tmp_path):
    X, y = checkerboard(3200)
    model = fit_auto(X, y)
    model.save(tmp_path / "model")
    choice = widemargin.load(tmp_path / "model").partial_fit(X[:5], y[:5]).summary_["auto"]
    assert set(choice["chosen"]) == {"scaling", "gamma", "C"}
    assert choice["reasons"][0].startswith("svc: the exact SVM")
    tried = [rung["tried"] for rung in choice["rungs"]]
    assert tried == sorted(tried, reverse=True)
    by_hand = KernelSVC(**choice["chosen"]).fit(X, y)
    np.testing.assert_allclose(by_hand.decision_function(X), model.decision_function(X), atol=1e-6)
    assert fit_auto(X[::-1], y[::-1]).summary_["auto"]["chosen"] == choice["chosen"]


@pytest.mark.parametrize(
    ("given", "searched"),
    [
        ({"C": 0.37}, {"scaling", "gamma"}),
        ({"gamma": "scale", "scaling": "none"}, {"C"}),
        ({"gamma": 0.3, "C": 2.0, "scaling": "minmax"}, set()),
        ({"kernel": "linear"}, {"scaling", "C"}),
        ({"kernel": "poly", "degree": 2, "probability": True}, {"scaling", "gamma", "C"}),
    ],
)
def test_what_the_user_set_is_left_alone(given, searched):
    X, y = blobs(200, 3)
    model = fit_auto(X, y, **given)
    assert model.get_params().items() >= given.items()
    assert set(model.summary_["auto"]["chosen"]) == searched
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"n_components": 6}, SupportClusterMachine),
        ({"kernel": "probability_product"}, SupportClusterMachine),
        ({"tree": "size"}, TreeSVC),
        ({"cell_size": 50}, LocalSVC),
        ({"n_clusters": 1}, AdaptiveMKL),
        ({"rank": 2}, TensorSVC),
    ],
)
def test_a_methods_own_parameter_chooses_it(given, expected):
    assert type(fit_auto(*blobs(120), **given)) is expected


def test_the_form_of_the_data_chooses_a_method():
    X, y = blobs(120)
    assert fit_auto(X.reshape(-1, 2, 2), y).summary_["shape"] == [2, 2]
    assert type(fit_auto(pd.DataFrame({"a": list(X[:, :2]), "b": list(X[:, 2:])}), y)) is AdaptiveMKL
    assert methods.by_form(methods.accepting({}), 5000, 501, None)[0] == "tree"


def test_when_the_exact_svm_is_too_slow_the_boundary_decides(monkeypatch):
    monkeypatch.setattr(methods, "PATIENCE", 1e-6)
    assert type(fit_auto(*checkerboard(3000, squares=10), scaling="none")) is LocalSVC
    assert type(fit_auto(*blobs(3000, gap=0.5), scaling="none")) is SupportClusterMachine


def test_a_spent_budget_shortens_the_search_and_shrinks_the_model():
    X, y = blobs(3000, gap=0.5)
    plan = auto.plan(MemoryDataset.of_arrays(X, y), {}, time_budget=1e-9)
    assert (plan.algorithm, len(plan.rungs)) == ("scm", 1)
    assert plan.chosen["n_components"] < 200


def test_little_memory_rules_out_the_exact_svm():
    plan = auto.plan(MemoryDataset.of_arrays(*blobs(20_000, gap=0.3)), {"memory_mb": 4})
    assert "more than memory_mb" in plan.reasons[0]


def test_the_unit_of_the_weights_does_not_matter():
    X, y = checkerboard(300, squares=3)
    plain, tiny = (fit_auto(X, y, np.full(300, weight), scaling="minmax") for weight in (1.0, 1e-6))
    assert (tiny.gamma, tiny.C) == (plain.gamma, pytest.approx(1e6 * plain.C))


def test_rare_classes_that_a_plain_sample_would_miss_are_searched(monkeypatch):
    monkeypatch.setattr(auto, "_SAMPLE_ROWS", 100)
    X, y = blobs(2000)
    X[:3], y[:3] = 20 * np.eye(4)[:3], [2, 3, 4]
    plan = auto.plan(MemoryDataset.of_arrays(X, y), {"scaling": "none"})
    assert "the 10 most confused pairs" in plan.reasons[1]


def test_a_plan_counts_bad_rows_that_a_fit_refuses():
    X, y = blobs(300)
    X[:7, 2] = np.nan
    plan = auto.plan(MemoryDataset.of_arrays(X, y), {})
    assert (plan.rows, plan.bad_rows) == (293, {"NaN or infinity in column 2": 7})
    with pytest.raises(InputError, match="column 2 in 7 rows"):
        fit_auto(X, y)


def test_the_expected_model_size_is_about_right():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2500, 400)), rng.integers(2, size=2500)
    settings = {"C": 1.0, "gamma": "scale", "scaling": "none"}
    expected = auto.plan(MemoryDataset.of_arrays(X, y), settings, name="svc").expected_mb["model"]
    assert 0.5 < expected / (len(KernelSVC(**settings).fit(X, y).model_.to_bytes()) / 2**20) < 2


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0.0], [1.0]], ["a", "b"]),
        ([[0.0], [0.1], [0.2], [5.0], [9.0]], [0, 0, 0, 1, 2]),
        (sparse.csr_array((np.ones(40), np.arange(40) % 2 * 9, np.arange(41)), (40, 2**24)), np.arange(40) % 2),
    ],
)
def test_tiny_and_very_wide_inputs_fit(X, y):
    assert fit_auto(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"gama": 1}, "did you mean gamma"),
        ({"rank": -1}, "rank must be"),
        ({"rank": 2, "cell_size": 100}, "no method takes"),
        ({"kernel": "precomputed"}, "use KernelSVC"),
        ({"time_budget": -1}, "positive number"),
    ],
)
def test_bad_settings_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        fit_auto(*blobs(20), **given)


def test_splits_are_stratified_and_trials_agree_with_libsvm():
    X, _ = blobs(800, gap=0)
    y = (X[:, 0] + X[:, 1] ** 2 > 2.5).astype(int)
    rows = Block(X.astype(np.float32), y, np.ones(800), np.arange(800, dtype=np.uint64))
    folds = splits(rows.w, confused_pairs(rows, 2)[0], 600, 1500)
    assert len(np.unique(np.concatenate([fold.held for fold in folds]))) == 800
    for fold in folds:
        assert not np.intersect1d(fold.fitted, fold.held).size
        assert y[fold.held].mean() == pytest.approx(y.mean(), abs=0.01)
    fold, penalties = folds[0], [0.1, 1, 30]
    errors = Duel(rows, fold).path(Kernel("rbf", 0.5), penalties)[:, 1] / fold.weight
    peers = [SVC(C=C, gamma=0.5).fit(X[fold.fitted], y[fold.fitted]) for C in penalties]
    np.testing.assert_allclose(errors, [1 - peer.score(X[fold.held], y[fold.held]) for peer in peers], atol=0.006)


def test_spark_chooses_as_memory_does(spark):
    from widemargin.spark import KernelSVCModel
    from widemargin.spark import fit_auto as fit_auto_on_spark

    X, y = checkerboard(600)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1]})
    model = fit_auto_on_spark(spark.createDataFrame(table.assign(kind=y)).repartition(3), labelCol="kind")
    assert isinstance(model, KernelSVCModel)
    assert model.summary["auto"]["chosen"] == fit_auto(table, y).summary_["auto"]["chosen"]


def test_train_chooses_by_default_and_a_dry_run_stores_nothing(spark, tmp_path):
    X, y = checkerboard(400, squares=3)
    table = pd.DataFrame({"row_id": range(400), "a": X[:, 0], "b": X[:, 1], "label": pd.array(y, "Int64")})
    table.loc[:2, "label"] = None
    table.to_csv(tmp_path / "rows.csv", index=False)
    command = ["train", "--input", tmp_path / "rows.csv", "--store", tmp_path / "store", "--name", "board"]
    plan = run(*command, "--dry-run")
    assert (plan["rows"], sum(plan["bad_rows"].values()), list(plan["left_out"])) == (397, 3, ["row_id"])
    assert plan["expected_mb"]["driver"] >= 1
    assert not (tmp_path / "store").exists()
    trained = run(*command, "--set", "on_invalid=skip")
    assert (trained["algorithm"], trained["auto"]["chosen"]) == ("svc", plan["chosen"])
    assert "leaves none" in refused(*command, "--algorithm", "svc", "--time-budget", "5")
