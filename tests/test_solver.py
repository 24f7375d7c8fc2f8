"""The dual solver and the kernels against cvxopt, LIBSVM and naive formulas."""

import cvxopt
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

from widemargin.core.gram import KernelGram, MatrixGram
from widemargin.core.hinge import Hinge, signs
from widemargin.core.kernels import KERNELS, Basis, Kernel
from widemargin.core.solver import solve
from widemargin.core.thin import thin_adjoint, thin_product


def problem(rows, width=6, seed=0):
    X, y = make_classification(rows, width, n_informative=4, flip_y=0.1, random_state=seed)
    return X.astype(np.float32), 2.0 * y - 1


def naive(kernel, X, Z):
    options = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
    return pairwise_kernels(X.astype(float), Z.astype(float), kernel.name, filter_params=True, **options)


def cvxopt_optimum(K, y, bound):
    n = len(y)
    parts = K * np.outer(y, y), -np.ones(n), np.vstack([-np.eye(n), np.eye(n)]), np.append(np.zeros(n), bound), y[None]
    found = cvxopt.solvers.qp(*map(cvxopt.matrix, parts), cvxopt.matrix(0.0), options={"show_progress": False})
    return found["primal objective"]


def true_gap(K, y, bound, beta):
    residual, lower, upper = y - K @ beta, np.where(y > 0, 0, -bound), np.where(y > 0, bound, 0)
    assert (lower <= beta).all() and (beta <= upper).all() and abs(beta.sum()) < 1e-7 * bound.max()
    return residual[beta < upper].max() - residual[beta > lower].min()


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kernels_match_their_formulas(name, store, dtype):
    rng = np.random.default_rng(0)
    density = np.linspace(0.01, 0.6, 40)  # both rare and frequent columns
    X, Z = ((rng.normal(size=(n, 40)) * (rng.random((n, 40)) < density)).astype(np.float32) for n in (700, 300))
    kernel, coef = Kernel(name, 0.05, 3, 0.5), rng.normal(size=(300, 3))
    basis, tolerance = Basis(kernel, store(Z), dtype), 1e-5 if dtype is np.float32 else 1e-12
    np.testing.assert_allclose(basis.matrix(store(X)), naive(kernel, X, Z), atol=tolerance, rtol=tolerance)
    np.testing.assert_allclose(basis.product(store(X), coef), naive(kernel, X, Z) @ coef, atol=50 * tolerance)


@pytest.mark.parametrize("name", ["rbf", "linear", "poly"])
def test_objective_matches_cvxopt_with_a_bound_for_each_variable(name):
    X, y = problem(300)
    kernel, bound = Kernel(name, 0.2, 2, 1.0), np.random.default_rng(0).uniform(0.1, 5, 300)
    found = solve(KernelGram(Basis(kernel, X), 1e8), y, bound, tol=1e-6)
    assert found.converged
    assert found.objective == pytest.approx(cvxopt_optimum(naive(kernel, X, X), y, bound), rel=1e-6)


@pytest.mark.parametrize(("width", "budget"), [(6, 1e9), (60, 1e9), (60, 3e6)], ids=["no cache", "cache", "tiny cache"])
def test_shrinking_and_caching_give_libsvms_function(width, budget):
    X, y = problem(3000, width)
    kernel, bound = Kernel("rbf", 0.5 / width), np.full(3000, 5.0)
    found, K = solve(KernelGram(Basis(kernel, X), budget), y, bound, tol=1e-4), naive(kernel, X, X)
    expected = SVC(C=5, gamma=kernel.gamma, tol=1e-5).fit(X, y).decision_function(X)
    np.testing.assert_allclose(K @ found.beta + found.bias, expected, atol=2e-3)
    assert true_gap(K, y, bound, found.beta) < 3e-4


def test_a_huge_c_reaches_tol_in_true_arithmetic():
    X, y = problem(400)
    kernel, bound = Kernel("rbf", 0.05), np.full(400, 1e5)
    found = solve(KernelGram(Basis(kernel, X), 1e8), y, bound)
    assert found.converged
    assert true_gap(naive(kernel, X, X), y, bound, found.beta) < 1.01e-3


def test_a_warm_start_is_short_and_an_infeasible_one_is_mended():
    X, y = problem(600)
    gram, bound = MatrixGram(naive(Kernel("rbf", 0.2), X, X)), np.full(600, 3.0)
    cold = solve(gram, y, bound)
    assert solve(gram, y, bound, beta=cold.beta).steps == 0
    tighter = np.where(y > 0, 0.5, 3.0)
    warm = solve(gram, y, tighter, beta=cold.beta, residual=cold.residual)
    assert warm.objective == pytest.approx(solve(gram, y, tighter).objective, rel=1e-5)


def test_the_bias_is_the_middle_of_its_interval_without_free_vectors():
    X, y = np.array([[0.0], [1], [3], [7]], np.float32), np.array([-1.0, -1, 1, 1])
    found = solve(KernelGram(Basis(Kernel("linear"), X), 1e6), y, np.full(4, 1e-3))
    assert found.bias == pytest.approx(SVC(C=1e-3, kernel="linear").fit(X, y).intercept_[0])


def test_an_indefinite_kernel_ends_and_a_step_limit_is_reported():
    X, y = problem(500)
    gram = KernelGram(Basis(Kernel("sigmoid", 2.0, coef0=-1), X), 1e8)
    assert solve(gram, y, np.ones(500)).converged
    stopped = solve(gram, y, np.ones(500), max_steps=7)
    assert (stopped.steps, stopped.converged) == (7, False) and stopped.gap > 1e-3


@pytest.mark.parametrize("columns", [1, 5, 40])
def test_thin_products(columns):
    rng = np.random.default_rng(0)
    A, B, R = rng.normal(size=(101, 37)), rng.normal(size=(37, columns)), rng.normal(size=(101, columns))
    np.testing.assert_allclose(thin_product(A, B), A @ B, atol=1e-12)
    for rows in (R, R * (R > 1)):
        np.testing.assert_allclose(thin_adjoint(A, rows), A.T @ rows, atol=1e-12)


def test_the_squared_hinge_solution_has_no_gradient():
    rng = np.random.default_rng(0)
    X, kernel = rng.normal(size=(400, 3)), Kernel("rbf", 0.5)
    targets, cost = signs(np.digitize(X[:, 0] * X[:, 1], [-0.3, 0.3]), 3), rng.uniform(0.5, 3, 400)
    phi, K = naive(kernel, X, X[:40]), naive(kernel, X[:40], X[:40])
    weights, _, converged = Hinge(phi.copy(), K, targets, cost).minimise(np.zeros((41, 3)), 1e-13, 1000)
    slope = -2 * cost[:, None] * targets * np.maximum(1 - targets * (phi @ weights[:-1] + weights[-1]), 0)
    assert converged
    np.testing.assert_allclose(np.vstack([K @ weights[:-1] + phi.T @ slope, slope.sum(axis=0)]), 0, atol=1e-3)
