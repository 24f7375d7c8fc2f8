"""The Support Cluster Machine against GaussianMixture, LIBSVM, sampling and a general optimiser."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.mixture import GaussianMixture
from sklearn.svm import SVC

from widemargin import SupportClusterMachine
from widemargin.algorithms.scm.clustering import iterate, share_out
from widemargin.algorithms.scm.clusters import Clusters, points
from widemargin.algorithms.scm.kernel import Gaussians
from widemargin.core.blocks import Block
from widemargin.core.dataset import MemoryDataset
from widemargin.core.errors import BudgetError
from widemargin.core.hinge import Hinge, signs

COVARIANCES = ["spherical", "diag", "full"]


def gaussians(kind, count=3, width=2):
    """Random clusters, and their covariances as full matrices."""
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(count, width, width))
    full = roots @ roots.transpose(0, 2, 1) / 3
    own = {"full": full, "diag": full.diagonal(axis1=1, axis2=2).copy(), "spherical": full[:, 0, 0].copy()}[kind]
    full = full if kind == "full" else own.reshape(count, 1, -1) * np.eye(width)
    return Clusters(np.zeros(count, int), np.ones(count), rng.normal(size=(count, width)).astype("f"), own), full


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", COVARIANCES)
def test_em_follows_gaussian_mixture_for_every_label_in_the_same_passes(kind):
    X, blob = make_blobs(6000, 3, centers=6, cluster_std=2.5, random_state=0)
    X, y = X.astype(np.float32), blob % 2
    first = np.concatenate([np.flatnonzero(y == label)[:3] for label in (0, 1)])
    unit = {"spherical": np.ones(6), "diag": np.ones((6, 3)), "full": np.tile(np.eye(3), (6, 1, 1))}[kind]
    data = MemoryDataset.of_block(Block(X, y, np.ones(6000), np.arange(6000, dtype=np.uint64)))
    found = iterate(data, Clusters(y[first], np.ones(6), X[first], unit * 9), "em", floor=0, passes=5, tol=0)
    for label in (0, 1):
        start = {"means_init": X[first][y[first] == label], "precisions_init": unit[:3] / 9}
        theirs = GaussianMixture(
            3, covariance_type=kind, max_iter=5, tol=0, reg_covar=0, weights_init=[1 / 3] * 3, **start
        )
        theirs.fit(X[y == label].astype(float))
        ours = found.take(found.label == label)
        np.testing.assert_allclose(ours.weight / ours.weight.sum(), theirs.weights_, atol=1e-4)
        np.testing.assert_allclose(ours.mean, theirs.means_, atol=1e-3)
        np.testing.assert_allclose(ours.covariance, theirs.covariances_, atol=2e-3)


@pytest.mark.parametrize("kind", COVARIANCES)
def test_the_expected_kernel_is_the_mean_rbf_of_draws(kind):
    clusters, full = gaussians(kind)
    rng, basis = np.random.default_rng(1), Gaussians(clusters, 0.4, False)
    left, right = ([rng.multivariate_normal(m, c, 100_000) for m, c in zip(clusters.mean, full)] for _ in range(2))
    sampled = [[np.exp(-0.4 * np.square(a - b).sum(axis=1)).mean() for b in right] for a in left]
    np.testing.assert_allclose(basis.between(basis), sampled, atol=4e-3)
    X = rng.normal(size=(5, 2)).astype(np.float32)
    as_clusters = replace(basis, clusters=points(X, np.zeros(5, int), np.ones(5), kind))
    np.testing.assert_allclose(basis.features(X), as_clusters.between(basis), rtol=1e-6)


@pytest.mark.parametrize("kind", COVARIANCES)
def test_the_probability_product_is_the_normalised_gaussian_density(kind):
    (clusters, full), floor = gaussians(kind), 0.3
    parts = list(zip(clusters.mean, full + floor * np.eye(2)))
    density = np.array([[multivariate_normal(n, c + d).pdf(m) for n, d in parts] for m, c in parts])
    basis, scale = Gaussians(clusters, 1 / (4 * floor), True), np.sqrt(np.diag(density))
    np.testing.assert_allclose(basis.between(basis), density / np.outer(scale, scale), rtol=1e-5)


@pytest.mark.parametrize("kind", COVARIANCES)
def test_singleton_clusters_are_the_rbf_svm(kind):
    X, y = make_moons(150, noise=0.3, random_state=0)
    shared = {"C": 3, "gamma": 0.8, "tol": 1e-6}
    ours = SupportClusterMachine(n_components=150, refine=False, scaling="none", covariance_type=kind, **shared)
    expected = SVC(**shared).fit(X, y).decision_function(X)
    np.testing.assert_allclose(ours.fit(X, y).decision_function(X), expected, atol=1e-3)


@pytest.mark.parametrize("clustering", ["em", "kmeans", "threshold"])
@pytest.mark.parametrize("kernel", ["rbf", "probability_product"])
def test_every_clusterer_and_kernel_learns_digits_and_keeps_all_weight(clustering, kernel):
    X, y = load_digits(return_X_y=True)
    model = SupportClusterMachine(n_components=120, clustering=clustering, kernel=kernel).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.96
    assert 80 <= len(model.cluster_centers_) <= 160
    np.testing.assert_allclose(np.bincount(model.cluster_labels_, model.cluster_weights_), np.bincount(y[::2]), 1e-4)


def test_refinement_through_a_subset_reaches_the_optimum_of_all_rows():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (80_000, 2))
    y = np.digitize(np.sin(5 * X[:, 0]) * X[:, 1] + rng.normal(0, 0.1, len(X)), [-0.2, 0.2])
    model = SupportClusterMachine(n_components=60, gamma=3, scaling="standard", tol=1e-4).fit(X, y).model_
    basis, targets = model.machine.basis, signs(y, 3)
    K, phi = basis.between(basis), basis.features(model.scaler(X))

    def objective(w):
        slack = np.maximum(1 - targets * (phi @ w[:-1] + w[-1]), 0)
        return np.vdot(w[:-1], K @ w[:-1]) / 2 + 10 * np.square(slack).sum()

    best = Hinge(phi.copy(), K, targets, np.full(len(X), 10.0)).minimise(np.zeros((61, 3)), 1e-9, 300)[0]
    assert objective(model.machine.weights) < 1.001 * objective(best)


def test_components_are_shared_by_the_root_of_class_size():
    assert share_out(60, np.array([100.0, 400, 900]), np.full(3, 99)).tolist() == [11, 20, 29]
    assert share_out(10, np.array([1.0, 1e6]), np.array([1, 50])).tolist() == [1, 9]
    assert share_out(2, np.ones(4), np.full(4, 9)).tolist() == [1, 1, 1, 1]


def test_full_covariances_that_cannot_fit_are_refused_with_an_estimate():
    X = np.random.default_rng(0).normal(size=(300, 700))
    with pytest.raises(BudgetError, match=r"about [\d,]+ MB for full covariances"):
        SupportClusterMachine(covariance_type="full", scaling="none").fit(X, X[:, 0] > 0)


@pytest.mark.parametrize("gamma", [1e-6, 2e-4, 0.03, 0.3])
@pytest.mark.parametrize("C", [0.1, 1e4])
def test_a_nearly_singular_kernel_matrix_stays_stable_through_updates(gamma, C):
    y = np.arange(9000) % 2
    X = np.random.default_rng(0).normal(size=(9000, 4)) + 0.5 * y[:, None]  # the best rule scores 0.69
    model = SupportClusterMachine(gamma=gamma, C=C, scaling="none").fit(X[:3000], y[:3000])
    assert model.score(X[6000:], y[6000:]) > 0.6
    for night in np.split(np.arange(3000, 6000), 5):
        model.partial_fit(X[night], y[night])
    assert model.score(X[6000:], y[6000:]) > 0.6
