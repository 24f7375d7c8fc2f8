"""TensorSVC's parts against naive formulas, finite differences, SciPy and LIBLINEAR."""

import math
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import approx_fprime, minimize, nnls
from sklearn.svm import LinearSVC

from widemargin.algorithms.tensor.descent import Descent
from widemargin.algorithms.tensor.factors import CODE_RIDGE, Factors, make_core
from widemargin.algorithms.tensor.linear import newton, no_classifier
from widemargin.algorithms.tensor.objective import Objective, Rows, label_free_codes
from widemargin.algorithms.tensor.sweeps import alternate, update_codes, update_modes
from widemargin.core.blocks import Block
from widemargin.core.dataset import MemoryDataset

SHAPE = (4, 3, 2)


def dense_core(core, ranks):
    tensor = np.zeros(ranks)
    np.add.at(tensor, (*core, np.arange(ranks[-1])), 1)
    return tensor


def problem(ranks=(3, 2, 2, 5), views=False, classes=3, rows=30):
    """Rows, the tensors that they stand for, factors and a classifier."""
    rng = np.random.default_rng(0)
    modes = [rng.random((size, rank)) ** 2 for size, rank in zip(SHAPE, ranks)]
    factors = Factors([mode / np.linalg.norm(mode, axis=0) for mode in modes], make_core(ranks), views)
    X = rng.random((rows, sum(SHAPE) if views else math.prod(SHAPE))) ** 2
    tensors = [reduce(np.multiply.outer, np.split(x, np.cumsum(SHAPE)[:-1])) if views else x.reshape(SHAPE) for x in X]
    block = Block(X, np.arange(rows) % classes, rng.uniform(0.5, 2, rows), np.arange(rows, dtype=np.uint64))
    return block, np.array(tensors), factors, rng.normal(size=no_classifier(ranks[-1], classes).shape)


def naive_objective(objective, block, tensors, factors, codes, W):
    core = dense_core(factors.core, [*(mode.shape[1] for mode in factors.modes), factors.rank])
    rebuilt = np.einsum("abcp,ja,kb,lc,ip->ijkl", core, *factors.modes, codes)
    error = np.square(tensors - rebuilt).sum(axis=(1, 2, 3)) + CODE_RIDGE * np.square(codes).sum(axis=1)
    signs = np.where(block.y[:, None] == ([1] if W.shape[1] == 1 else range(W.shape[1])), 1, -1)
    hinge = np.square(np.maximum(0, 1 - signs * (codes @ W[:-1] + W[-1]))).sum(axis=1)
    margin = objective.margin * (block.w @ hinge + objective.ridge * np.square(W[:-1]).sum())
    sparsity = sum(eta * np.abs(mode).sum() for eta, mode in zip(objective.sparsity, factors.modes))
    return (block.w @ error + margin) / objective.energy + sparsity


@st.composite
def valid_ranks(draw):
    own = draw(st.lists(st.integers(1, 6), min_size=1, max_size=4))
    return [*own, draw(st.integers(max(own), min(math.prod(own), 100)))]


@given(valid_ranks())
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
def test_every_unfolding_of_the_core_is_binary_orthogonal_and_of_full_rank(ranks):
    core = dense_core(make_core(ranks), ranks)
    assert set(np.unique(core)) <= {0, 1}
    for mode, rank in enumerate(ranks):
        unfolding = np.moveaxis(core, mode, 0).reshape(rank, -1)
        products = unfolding @ unfolding.T
        assert np.array_equal(products, np.diag(np.diag(products)))
        assert np.linalg.matrix_rank(unfolding) == rank


def test_equal_ranks_give_the_superdiagonal():
    assert np.array_equal(make_core([4, 4, 4, 4]), np.tile(np.arange(4), (3, 1)))


@pytest.mark.parametrize("ranks", [(3, 2, 2, 5), (12, 12, 12, 12), (30, 30, 30, 30)])
def test_codes_are_scipys_non_negative_least_squares(ranks):
    block, _, factors, _ = problem(ranks)
    design = np.vstack([factors.basis(), CODE_RIDGE**0.5 * np.eye(factors.rank)])
    expected = [nnls(design, np.append(x, np.zeros(factors.rank)))[0] for x in block.X]
    np.testing.assert_allclose(label_free_codes(factors, block.X), expected, atol=1e-7)


def test_an_offset_on_sparse_rows_is_that_of_dense_rows():
    block, _, factors, W = problem()
    signed = replace(block, X=sparse.csr_array(block.X - 0.3))
    lifted, objective = replace(factors, offset=np.full(24, 0.3)), Objective(1.0, np.zeros(3), 0.5)
    found = objective.sums(Rows(signed, lifted, np.float64), lifted, W)
    for part, expected in zip(found, objective.sums(Rows(block, factors, np.float64), factors, W)):
        np.testing.assert_allclose(part, expected, atol=1e-9)


@pytest.mark.parametrize("views", [False, True])
@pytest.mark.parametrize(
    ("margin", "free", "classes"), [(0, False, 2), (0.3, False, 2), (0.3, False, 3), (0.3, True, 3)]
)
def test_the_gradient_matches_finite_differences(views, margin, free, classes):
    block, tensors, factors, W = problem(views=views, classes=classes)
    objective, rows = Objective(50.0, np.array([0.01, 0, 0.02]), margin, 0.7, free), Rows(block, factors, np.float64)
    objective.sums(rows, factors, W)
    descent = Descent(objective, rows, factors, W)
    point = 1.3 * descent.point
    value, gradient = descent.on_sample(point)
    assert value == pytest.approx(naive_objective(objective, block, tensors, factors, rows.coded().X, W))
    np.testing.assert_allclose(gradient, approx_fprime(point, lambda at: descent.on_sample(at)[0], 1e-7), atol=2e-4)


def test_free_codes_minimise_the_whole_objective():
    block, tensors, factors, W = problem(rows=3)
    objective, rows = Objective(1.0, np.zeros(3), 0.3, 0.7, free=True), Rows(block, factors, np.float64)
    value = objective.sums(rows, factors, W)[0] + objective.penalty(factors, W)
    best = minimize(
        lambda codes: naive_objective(objective, block, tensors, factors, codes.reshape(3, 5), W),
        np.ones(15),
        bounds=[(0, None)] * 15,
    )
    assert value == pytest.approx(best.fun, rel=1e-6)


@pytest.mark.parametrize("views", [False, True])
@pytest.mark.parametrize("ranks", [(3, 2, 2, 5), (4, 4, 4, 4)])
@pytest.mark.parametrize("margin", [0, 0.3])
def test_no_update_raises_the_naive_objective(views, ranks, margin):
    block, tensors, factors, W = problem(ranks, views)
    objective, rows = Objective(50.0, np.array([0.01, 0, 0.02]), margin, 0.7, True), Rows(block, factors, np.float64)
    values = []

    def record():
        values.append(naive_objective(objective, block, tensors, factors, rows.coded().X, W))
        return values[-1]

    for _ in range(6):
        assert update_codes(objective, rows, factors, W) == pytest.approx(record())
        factors = update_modes(objective, rows, factors)
        record()
    factors, W, trace = alternate(objective, rows, factors, W, 15, 0.0)
    assert np.diff(values + trace).max() <= 1e-12
    assert trace[-1] == pytest.approx(record())
    for mode in factors.modes:
        assert mode.min() >= 0
        np.testing.assert_allclose(np.linalg.norm(mode, axis=0), 1)


@pytest.mark.parametrize("classes", [2, 4])
def test_newton_finds_liblinears_classifier(classes):
    rng = np.random.default_rng(0)
    y, w = np.arange(200) % classes, rng.uniform(0.5, 2, 200)
    X = rng.normal(size=(200, 5)) + np.eye(5)[y]
    data = MemoryDataset.of_block(Block(X, y, w, np.zeros(200, np.uint64)))
    W, converged = newton([data], no_classifier(5, classes), 0.5 / 2, 1e-12)
    # LIBLINEAR penalises the bias, which a large constant column makes negligible.
    peer = LinearSVC(C=2, dual=False, tol=1e-12, intercept_scaling=1000).fit(X, y, w)
    assert converged
    np.testing.assert_allclose(W, np.vstack([peer.coef_.T, peer.intercept_]), atol=1e-4)
