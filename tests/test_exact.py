"""KernelSVC and TreeSVC against LIBSVM."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs, make_classification
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from widemargin import KernelSVC, TreeSVC
from widemargin.core.errors import BudgetError

SHAPES = ["balanced", "distance", "size"]


def classes(rows, count, width=8, **options):
    return make_classification(
        rows, width, n_informative=6, n_classes=count, n_clusters_per_class=1, random_state=0, **options
    )


def objective(svc, gamma):
    beta = svc.dual_coef_[0]
    return beta @ rbf_kernel(svc.support_vectors_, gamma=gamma) @ beta / 2 - np.abs(beta).sum()


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
def test_stands_in_for_svc(kernel, count):
    X, y = classes(300, count)
    options = {"kernel": kernel, "C": 2, "tol": 1e-7, "coef0": 0.1, "class_weight": {0: 2.0}}
    if kernel == "sigmoid":  # these make the problem convex, so that its solution is unique
        options |= {"gamma": 0.005, "coef0": -1.0}
    weight = np.random.default_rng(0).uniform(0.5, 2, 300)
    ours, theirs = KernelSVC(scaling="none", **options).fit(X, y, weight), SVC(**options).fit(X, y, weight)
    for shape in ("ovr", "ovo"):
        scores = [model.set_params(decision_function_shape=shape).decision_function(X) for model in (ours, theirs)]
        np.testing.assert_allclose(*scores, atol=2e-3)
    for name in ("support_", "support_vectors_", "n_support_", "class_weight_", "classes_", "fit_status_"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    for name in ("dual_coef_", "intercept_") + ("coef_",) * (kernel == "linear"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=2e-2)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_a_precomputed_kernel():
    X, y = classes(400, 3)
    train, test = rbf_kernel(X[:300]), rbf_kernel(X[300:], X[:300])
    ours, theirs = (cls(kernel="precomputed", tol=1e-6).fit(train, y[:300]) for cls in (KernelSVC, SVC))
    np.testing.assert_allclose(ours.decision_function(test), theirs.decision_function(test), atol=1e-3)
    np.testing.assert_array_equal(ours.support_, theirs.support_)
    with pytest.raises(ValueError, match="square"):
        ours.fit(test, y[300:])


@pytest.mark.parametrize("wide", ["dense", "sparse"])
def test_pairs_that_share_kernel_rows_give_libsvms_answer(wide):
    X, y = classes(2600, 4, 120)
    if wide == "sparse":
        X = sparse.csr_matrix(np.hstack([X[:, :40], np.random.default_rng(0).random((2600, 3000)) < 0.002]))
    options = {"C": 3, "decision_function_shape": "ovo", "tol": 1e-4}
    ours, theirs = KernelSVC(scaling="none", **options), SVC(**options)
    scores = [model.fit(X[:2400], y[:2400]).decision_function(X[2400:]) for model in (ours, theirs)]
    np.testing.assert_allclose(*scores, atol=2e-3)


@pytest.mark.parametrize("cls", [KernelSVC, TreeSVC])
def test_cyclic_training_is_exact_and_counts_repeated_rows(cls):
    X, y = make_blobs(14_000, 4, centers=3, cluster_std=2.2, random_state=3)
    X, y = np.vstack([X, X[:6000]]), np.append(y, y[:6000])
    whole, cyclic = (cls(scaling="standard", tol=1e-4, memory_mb=mb).fit(X, y) for mb in (2048, 2))
    assert "cyclic training" in cyclic.summary_["seconds"] and "solving" in whole.summary_["seconds"]
    margins = [model.model_.machine.margins for model in (cyclic, whole)]
    np.testing.assert_allclose(margins[0].objective, margins[1].objective, rtol=1e-5)
    np.testing.assert_allclose(*(m.values(whole.model_.scaler(X[:500])) for m in margins), atol=1e-2)


def test_support_vectors_beyond_the_budget_are_refused_with_an_estimate():
    rng = np.random.default_rng(0)
    with pytest.raises(BudgetError, match=r"about [\d,]+ support vectors.*LocalSVC"):
        KernelSVC(memory_mb=1).fit(rng.normal(size=(30_000, 5)), rng.integers(2, size=30_000))


def test_memory_stays_in_its_budget_when_the_cache_is_far_too_small():
    X, y = classes(9000, 2, 60, flip_y=0.3)
    KernelSVC(scaling="none").fit(X[:2000], y[:2000])  # compiles
    tracemalloc.start()
    model = KernelSVC(scaling="none", memory_mb=24).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.summary_["size"] * len(X) * 4 > 5 * 24 * 2**20
    assert peak < 24 * 2**20


@pytest.mark.parametrize("shape", SHAPES)
def test_every_node_is_the_full_svm_of_its_two_sides(shape):
    X, y = load_digits(return_X_y=True)
    machine = TreeSVC(tree=shape, scaling="none", gamma=1e-3, C=5).fit(X, y).model_.machine
    assert len(machine.splits) == 9
    for (low, high), found in zip(machine.splits, machine.margins.objective):
        rows = np.isin(y, low + high)
        theirs = SVC(gamma=1e-3, C=5, tol=1e-5).fit(X[rows], np.isin(y[rows], high))
        assert found == pytest.approx(objective(theirs, 1e-3), rel=1e-4)


def test_the_shapes_order_their_classes():
    X, y = make_blobs([50, 200, 100, 20], centers=[[0, 0], [3, 0], [30, 0], [100, 0]], random_state=0)
    splits = {shape: TreeSVC(tree=shape, scaling="none").fit(X, y).model_.machine.splits for shape in SHAPES}
    assert [high for _, high in splits["size"]] == [(1,), (2,), (0,)]
    assert [high for _, high in splits["distance"]][:2] == [(3,), (2,)]
    assert ((0,), (1,)) in splits["balanced"]


def test_prediction_walks_the_tree_and_evaluates_only_its_path():
    X, y = load_digits(return_X_y=True)
    model = TreeSVC(doubt=0).fit(X[:900], y[:900])
    machine, rows = model.model_.machine, model.model_.scaler(X[900:])
    node_of = {frozenset(low + high): node for node, (low, high) in enumerate(machine.splits)}
    expected, visits = [], 0
    for values in machine.margins.values(rows):
        side = range(10)
        while len(side) > 1:
            node = node_of[frozenset(side)]
            side, visits = machine.splits[node][int(values[node] > 0)], visits + 1
        expected.append(side[0])
    evaluated = []
    machine._functions[:] = [lambda X, f=f: evaluated.append(len(X)) or f(X) for f in machine._functions]
    np.testing.assert_array_equal(machine.predict(rows), expected)
    assert sum(evaluated) == visits


def test_the_tree_prints_every_label_once():
    X, y = make_blobs(90, centers=3, random_state=0)
    lines = TreeSVC().fit(X, np.array(["ash", "elm", "oak"])[y]).describe().splitlines()
    assert lines[0].startswith("[3 classes, ")
    assert sorted(line.split()[-1] for line in lines if "[" not in line) == ["ash", "elm", "oak"]


@pytest.mark.parametrize("C", [1, 1e5])
def test_many_small_pairs_solved_in_batches_are_libsvms(C):
    """At the large C, float32 will not do and the pairs go on one by one."""
    X, y = make_blobs(1500, 5, centers=40, cluster_std=2.5, random_state=0)
    settings = {"C": C, "gamma": 0.02, "tol": 1e-4, "decision_function_shape": "ovo"}
    model = KernelSVC(scaling="none", **settings)
    for rows in (slice(1200), slice(1200, 1500)):  # so few of each class that an update drops none
        expected = SVC(**settings).fit(X[: rows.stop], y[: rows.stop]).decision_function(X[:200])
        np.testing.assert_allclose(
            model.partial_fit(X[rows], y[rows]).decision_function(X[:200]), expected, atol=0.02, rtol=0.01
        )
