"""AdaptiveMKL's kernels, gradient, weight step and alternation against independent oracles."""

import itertools

import cvxopt
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from sklearn.metrics import pairwise
from sklearn.svm import SVC

from widemargin import AdaptiveMKL
from widemargin.algorithms.mkl import plsa
from widemargin.algorithms.mkl.alternation import Problem
from widemargin.algorithms.mkl.grams import KernelStack
from widemargin.algorithms.mkl.weight_step import FLOOR, Shrinkage, propose

THREE_VIEWS = [{"columns": [0, 1]}, {"columns": [2, 3]}, {"kernel": "linear", "columns": [4, 5]}]


def two_classes(rows=70, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 6))
    return X, (X[:, 0] * X[:, 1] + 0.7 * X[:, 4] + 0.3 * rng.normal(size=rows) > 0).astype(int)


def stack_of(estimator):
    machine = estimator.model_.machine
    return KernelStack(machine.kernels, machine.rows.views, 2**20), machine.rows


def base_kernel(X, Z, **entry):
    """A base kernel before it is normalised, for a model that was fitted to Z."""
    model = AdaptiveMKL(kernels=[entry], scaling="none").fit(Z, np.arange(Z.shape[0]) % 2).model_
    kernels = model.machine.kernels
    return kernels.bases(kernels.split(model.scaler(Z)))[0].matrix(kernels.split(model.scaler(X))[0])


def naive(function, X, Z):
    return np.array([[function(x, z) for z in Z] for x in X])


def counts(rows, width, density, seed):
    rng = np.random.default_rng(seed)
    return (rng.integers(1, 9, (rows, width)) * (rng.random((rows, width)) < density)).astype(float)


@pytest.mark.parametrize("stored_as", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("density", [0.03, 0.7])
def test_histogram_kernels_match_their_formulas(stored_as, density):
    X, Z = counts(9, 300, density, 0), counts(40, 300, density, 1)
    signed_X, signed_Z = X * np.resize([1, -1, 1], X.shape), Z * np.resize([1, -1, -1, 1, 1, 1, -1], Z.shape)
    cases = [
        ("intersection", X, Z, lambda x, z: np.minimum(x, z).sum()),
        ("proximity", X, Z, lambda x, z: np.minimum(x / x.sum(), z / z.sum()).sum()),
        ("chi2", X, Z, lambda x, z: pairwise.chi2_kernel([x], [z], gamma=0.002)[0, 0]),
        ("multiresolution", signed_X, signed_Z, lambda x, z: np.exp(-0.002 * np.abs(x - z).sum())),
    ]
    for name, rows, points, formula in cases:
        found = base_kernel(stored_as(rows), stored_as(points), kernel=name, gamma=0.002)
        np.testing.assert_allclose(found, naive(formula, rows, points), rtol=1e-4, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("levels", [0, 1, 2])
def test_the_spatial_pyramid_matches_its_definition(levels):
    rng = np.random.default_rng(0)
    pictures = [(rng.integers(4, size=size), rng.random((size, 2))) for size in rng.integers(20, 50, 8)]

    def level_counts(picture, level):
        table = np.zeros((2**level, 2**level, 4))
        for word, (down, right) in zip(*picture):
            table[int(down * 2**level), int(right * 2**level), word] += 1
        return table.ravel()

    def definition(a, b):
        matches = [
            np.minimum(level_counts(a, level) / len(a[0]), level_counts(b, level) / len(b[0])).sum()
            for level in range(levels + 1)
        ]
        return matches[0] / 2**levels + sum(matches[at] / 2 ** (levels - at + 1) for at in range(1, levels + 1))

    X = np.array([np.concatenate([level_counts(p, level) for level in range(levels + 1)]) for p in pictures])
    found = base_kernel(X, X, kernel="spatial_pyramid", levels=levels)
    np.testing.assert_allclose(found, naive(definition, pictures, pictures), atol=1e-6)


@pytest.mark.parametrize("name", ["rbf", "poly", "sigmoid"])
def test_general_kernels_read_only_their_own_columns(name):
    X, _ = two_classes(20)
    settings = {"gamma": 0.3, "degree": 2, "coef0": 0.5}
    expected = pairwise.pairwise_kernels(X[:, [1, 4]], metric=name, filter_params=True, **settings)
    np.testing.assert_allclose(base_kernel(X, X, kernel=name, columns=[4, 1], **settings), expected, atol=1e-5)


def test_the_gradient_matches_finite_differences():
    estimator = AdaptiveMKL(kernels=THREE_VIEWS, n_clusters=3, tol=1e-8, C=2).fit(*two_classes())
    stack, rows = stack_of(estimator)
    y, K = 2.0 * rows.y - 1, stack.matrices.astype(float)
    problem, d = Problem(stack, y, 2 * rows.w, estimator.model_.params), np.random.default_rng(0).dirichlet([4] * 3, 3)

    def value(d):
        beta = np.sqrt(d)[rows.cluster]
        combined = np.einsum("im,jm,mij->ij", beta, beta, K)
        svm = SVC(kernel="precomputed", C=2, tol=1e-9).fit(combined, y)
        a, at = svm.dual_coef_[0], svm.support_
        return np.abs(a).sum() - a @ combined[np.ix_(at, at)] @ a / 2

    expected = [(value(d + step) - value(d - step)) / 2e-4 for step in 1e-4 * np.eye(9).reshape(9, 3, 3)]
    found = problem.gradient(d, rows.cluster, problem.svm(d, rows.cluster).beta)
    np.testing.assert_allclose(found.ravel(), expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("steepness", [0.1, 3])  # only steep slopes reach the floor
@pytest.mark.parametrize("groups", [1, 4, 12])
def test_the_weight_step_solves_its_qp(groups, steepness):
    rng = np.random.default_rng(groups)
    d, p, pull = rng.dirichlet([2] * 3, groups), rng.dirichlet([5] * groups), Shrinkage(0.2, 0.1)
    slope, curvature = p[:, None] * rng.normal(0, steepness, d.shape), p[:, None] * rng.uniform(0.5, 2, d.shape)

    def cost(flat):
        step = flat.reshape(d.shape) - d
        return np.sum(slope * step + curvature * step**2 / 2) + pull.penalty(d + step, p)

    simplexes = {"type": "eq", "fun": lambda flat: flat.reshape(d.shape).sum(axis=1) - 1}
    best = minimize(cost, d.ravel(), bounds=[(FLOOR / 3, 1)] * d.size, constraints=simplexes, tol=1e-9)
    found = propose(d, p, slope, curvature, pull)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert found.min() >= FLOOR / 3
    assert cost(found) == pytest.approx(best.fun, rel=1e-3, abs=1e-6)


def test_one_cluster_is_ordinary_mkl():
    """The oracle is Lanckriet's QCQP: maximise Σα − t with ½ a'K_m a ≤ t, whose multipliers are the weights."""
    settings = {"n_clusters": 1, "shrinkage": 0, "weight_tol": 1e-8, "tol": 1e-7, "max_rounds": 200, "C": 2}
    estimator = AdaptiveMKL(kernels=THREE_VIEWS, **settings).fit(*two_classes())
    stack, rows = stack_of(estimator)
    y, n = 2.0 * rows.y - 1, len(rows)
    Q = stack.matrices.astype(float) * np.outer(y, y) + 1e-5 * np.eye(n)

    def constraints(x=None, z=None):
        if x is None:
            return len(Q), cvxopt.matrix(np.append(np.zeros(n), 1.0))
        alpha = np.array(x)[:n, 0]
        parts = [Q @ alpha @ alpha / 2 - x[n], np.column_stack([Q @ alpha, -np.ones(len(Q))])]
        hessian = [] if z is None else [np.pad(np.tensordot(np.array(z)[:, 0], Q, 1), (0, 1))]
        return tuple(map(cvxopt.matrix, parts + hessian))

    box = np.pad(np.vstack([-np.eye(n), np.eye(n)]), ((0, 0), (0, 1)))
    c, G, h, A = map(cvxopt.matrix, (np.append(-np.ones(n), 1), box, np.repeat([0.0, 2.0], n), np.append(y, 0)[None]))
    exact = cvxopt.solvers.cpl(c, constraints, G, h, A=A, b=cvxopt.matrix(0.0), options={"show_progress": False})
    assert exact["status"] == "optimal"
    assert estimator.objective_trace_[-1] == pytest.approx(-exact["primal objective"], rel=2e-4)
    np.testing.assert_allclose(estimator.kernel_weights_[0, 0], np.array(exact["znl"])[:, 0], atol=0.01)


@pytest.mark.parametrize(("clusters", "strength"), list(itertools.product([1, 4, 70], [0, 0.5])))
def test_the_objective_never_rises_and_is_that_of_the_model(clusters, strength):
    X, y = two_classes(seed=clusters)
    settings = {"n_clusters": clusters, "shrinkage": strength, "cluster_shrinkage": strength, "tol": 1e-6}
    estimator = AdaptiveMKL(kernels=THREE_VIEWS, **settings).fit(X, y)
    trace, (stack, rows) = estimator.objective_trace_, stack_of(estimator)
    assert estimator.kernel_weights_.shape == (2, clusters, 3)
    assert len(trace) > 1
    assert (np.diff(trace) <= 0).all()

    d = estimator.kernel_weights_[1]
    beta = np.sqrt(d)[rows.cluster]
    combined = np.einsum("im,jm,mij->ij", beta, beta, stack.matrices)
    svm = SVC(kernel="precomputed", C=10, tol=1e-8).fit(combined, rows.y)
    a, at = svm.dual_coef_[0], svm.support_
    penalty = trace[0] * Shrinkage(strength, strength).penalty(d, np.bincount(rows.cluster) / len(rows))
    assert trace[-1] == pytest.approx(np.abs(a).sum() - a @ combined[np.ix_(at, at)] @ a / 2 + penalty, rel=1e-4)
    np.testing.assert_allclose(
        np.sort(estimator.decision_function(X)), np.sort(svm.decision_function(combined)), atol=5e-3
    )


def test_plsa_recovers_topics_and_folds_in_as_plain_em_does():
    rng = np.random.default_rng(0)
    truth, topic = rng.dirichlet([0.2] * 30, 3), np.arange(90) % 3
    X = np.array([rng.multinomial(60, truth[z]) for z in topic], np.float32)
    start = np.where(rng.random(90) < 0.6, topic, rng.integers(3, size=90))
    topics = plsa.fit_topics(X, np.ones(90), start)
    assert (topics.top(X) == topic).all()

    seen, mixture = X[:, X.any(axis=0)], np.full((90, 3), 1 / 3)
    for _ in range(10):
        joint = topics.probability[-seen.shape[1] :] * mixture[:, None]
        mixture = (seen[..., None] * joint / joint.sum(axis=2, keepdims=True)).sum(axis=1) / 60
    np.testing.assert_allclose(topics.fold_in(X), mixture, atol=1e-6)
