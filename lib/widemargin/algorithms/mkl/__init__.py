"""Cluster-adaptive multiple kernel learning: one SVM for each class, with kernel weights for each cluster of rows.

    K(x, x') = Σ_m β[g(x), m] β[g(x'), m] K_m(x, x')        minimise over d = β²:  T(d) + shrinkage

T is the SVM's optimal value. Views, clusters and weights are learnt on a sample whose M kernel matrices fit in
``memory_mb``. A larger input then costs one pass for each round of the working-set loop, usually three to five, and
the driver holds the rows near a margin.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from widemargin.algorithms.contract import Algorithm, Training
from widemargin.algorithms.mkl.alternation import Learnt, Problem
from widemargin.algorithms.mkl.base_kernels import Rows, fit_base_kernels, joined, merged
from widemargin.algorithms.mkl.grams import KernelStack
from widemargin.algorithms.mkl.machine import MKLMachine, all_scores, problem_classes
from widemargin.algorithms.mkl.params import MKLParams
from widemargin.algorithms.mkl.selection import choose
from widemargin.algorithms.mkl.specs import Spec, kernel_specs, positions, shift_only
from widemargin.algorithms.mkl.views import fit_view
from widemargin.algorithms.mkl.working_set import solve_on_all
from widemargin.core.matrices import group_indices
from widemargin.core.progress import phase
from widemargin.core.threads import core_count

SAMPLE_ROWS = 5000
#: However small the sample, it holds this many rows of each class that has them.
_CLASS_FLOOR = 4
#: With more views than this, they are not tried one by one for clustering.
_MOST_SPACES = 12


def fit(training: Training, params: MKLParams) -> MKLMachine:
    width, drawn = training.scaler.width, training.sample if training.complete else training.drawn()
    specs = kernel_specs(params, training.layout, width)
    with phase("kernels"):
        kernels = fit_base_kernels(specs, training.sample)
        count = len(kernels.views)
        spaces = [list(range(count))] + [[view] for view in range(count) if 1 < count <= _MOST_SPACES]
        if params.cluster_columns is not None:
            spec = Spec("clusters", "rbf", positions(params.cluster_columns, training.layout, width), params)
            scaling = "standard" if params.scaling == "auto" else params.scaling
            view, _ = fit_view(replace(spec, params=replace(params, kernel="rbf", scaling=scaling)), training.sample)
            kernels, spaces = replace(kernels, views=[*kernels.views, view]), [[count]]
        sample = drawn.take(_sample(drawn.y, len(kernels), params))
        rows = Rows(kernels.split(sample.X), np.zeros(len(sample), np.int64), sample.y, sample.w, sample.key)
        stack = KernelStack(kernels, rows.views, _cache_bytes(params))
    with phase("choosing"):
        chosen = choose(stack, rows, spaces, training.data, params)
    problems = len(problem_classes(training.n_classes))
    start = MKLMachine(
        kernels=kernels,
        clusters=chosen.clusters,
        pull=chosen.pull,
        weights=np.full((problems, len(chosen.clusters), len(kernels)), 1 / len(kernels)),
        rows=replace(rows, cluster=chosen.cluster),
        coef=np.zeros((len(rows), problems)),
        bias=np.zeros(problems),
        traces=[],
        converged=False,
    )
    machine = _learn_weights(start, stack, training, params)
    del stack
    if training.complete and len(sample) == len(drawn):
        return machine
    with phase("solving"):
        return solve_on_all(machine, training, None, params)


def update(old: MKLMachine, training: Training, params: MKLParams) -> MKLMachine:
    """Views, clusters and shrinkage stay. The weights and the coefficients start from the old ones."""
    assert training.carry is not None
    earlier = replace(old.rows, w=old.rows.w * training.carry[old.rows.y])
    known, _ = merged(joined([earlier, old.rows_of(training.drawn())]))
    rows = known.take(_sample(known.y, len(old.kernels), params))
    weights, coef = old.weights, old.coef_of(rows)
    if training.n_classes > 2:
        weights, coef = old.class_weights, all_scores(coef)
        new = training.n_classes - len(weights)
        weights = np.pad(weights, ((0, new), (0, 0), (0, 0)), constant_values=1 / len(old.kernels))
        coef = np.pad(coef, ((0, 0), (0, new)))
    start = replace(old, weights=weights, rows=rows, coef=coef, passes=0)
    machine = _learn_weights(start, KernelStack(old.kernels, rows.views, _cache_bytes(params)), training, params)
    if training.complete and len(rows) == len(known):
        return machine
    with phase("solving"):
        return solve_on_all(machine, training, earlier, params)


def _sample(y: np.ndarray, kernels: int, params: MKLParams) -> np.ndarray:
    """The first rows, as many as leave their kernel matrices within two fifths of the budget."""
    taken = np.arange(len(y)) < min(SAMPLE_ROWS, (0.4 * params.memory_mb * 2**20 / (4 * kernels)) ** 0.5)
    for _, members in group_indices(y):
        taken[members[:_CLASS_FLOOR]] = True
    return np.flatnonzero(taken)


def _cache_bytes(params: MKLParams) -> float:
    return 0.4 * params.memory_mb * 2**20 / core_count()


def _learn_weights(start: MKLMachine, stack: KernelStack, training: Training, params: MKLParams) -> MKLMachine:
    with phase("learning weights"):
        found = training.data.run(partial(_learn_problem, start, stack, params), range(len(start.weights)), waves=1)
    return replace(
        start,
        weights=np.array([learnt.weights for learnt in found]),
        coef=np.column_stack([learnt.solution.beta for learnt in found]),
        bias=np.array([learnt.solution.bias for learnt in found]),
        traces=[learnt.trace for learnt in found],
        converged=all(learnt.solution.converged for learnt in found),
    )


def _learn_problem(start: MKLMachine, stack: KernelStack, params: MKLParams, at: int) -> Learnt:
    rows, d, a = start.rows, start.weights[at], start.coef[:, at]
    label = problem_classes(max(2, len(start.weights)))[at]
    problem = Problem(stack, np.where(rows.y == label, 1.0, -1.0), params.C * rows.w, params)
    average = problem.average(a)
    if start.pull is None:
        return replace(average, weights=d)
    first = Learnt(d, problem.svm(d, rows.cluster, a), []) if a.any() else average
    return problem.alternate(rows.cluster, len(d), start.pull, first, average.trace[0])


ALGORITHM = Algorithm(MKLParams, fit, update, sample_rows=SAMPLE_ROWS, scaler=shift_only)
