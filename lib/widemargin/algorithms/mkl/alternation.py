"""One class against the rest: alternate the SVM and the weight step.

    minimise   T(d) + T(average) · penalty(d)

T is the SVM's optimal value under the kernel weights d = β². With a = α∘y its gradient is

    ∂T/∂d[g, m] = −Σ_{i∈g} a_i (K_m (a ∘ β[g(·), m]))_i / (2 β[g, m])
"""

from dataclasses import dataclass

import numpy as np

from widemargin.algorithms.mkl.grams import KernelStack
from widemargin.algorithms.mkl.params import MKLParams
from widemargin.algorithms.mkl.weight_step import Shrinkage, propose
from widemargin.core.matrices import group_sums
from widemargin.core.solver import Solution, solve

_HALVINGS = 5


@dataclass(frozen=True)
class Learnt:
    weights: np.ndarray
    solution: Solution
    trace: list[float]  # the objective at the start and after each round


@dataclass(frozen=True)
class Problem:
    """Labels ``y`` of ±1. A row whose ``bound`` is zero is held out: it is scored and has no say."""

    stack: KernelStack
    y: np.ndarray
    bound: np.ndarray
    params: MKLParams

    def svm(self, d: np.ndarray, cluster: np.ndarray, start: np.ndarray | None = None) -> Solution:
        gram = self.stack.gram(np.sqrt(d)[cluster])
        return solve(gram, self.y, self.bound, self.params.tol, self.params.max_iter, start)

    def average(self, start: np.ndarray | None = None) -> Learnt:
        d = np.full((1, len(self.stack.kernels)), 1 / len(self.stack.kernels))
        solution = self.svm(d, np.zeros(len(self.y), np.intp), start)
        return Learnt(d, solution, [-solution.objective])

    def gradient(self, d: np.ndarray, cluster: np.ndarray, a: np.ndarray) -> np.ndarray:
        beta, support = np.sqrt(d), np.flatnonzero(a)
        terms = self.stack.products(support, a[:, None] * beta[cluster])
        return -group_sums(terms, cluster[support], a[support], len(d)) / (2 * beta)

    def alternate(self, cluster: np.ndarray, groups: int, pull: Shrinkage, start: Learnt, unit: float) -> Learnt:
        """Descend from ``start``, whose weights may be those of one cluster. ``unit`` is T(average)."""
        d, solution = np.broadcast_to(start.weights, (groups, start.weights.shape[1])).copy(), start.solution
        p = np.bincount(cluster, self.bound, groups) / self.bound.sum()
        trace, stiffness = [-solution.objective + unit * pull.penalty(d, p)], 1.0
        for _ in range(self.params.max_rounds if d.shape[1] > 1 and unit > 0 else 0):
            slope = self.gradient(d, cluster, solution.beta) / unit
            # T behaves like Σ c/d, whose curvature this follows; a cluster without support vectors gets a little.
            load = np.abs(slope * d).sum(axis=1, keepdims=True) + 0.01 * p[:, None] + 1e-9
            step = propose(d, p, slope, stiffness * load / d, pull) - d
            promised = -unit * np.vdot(slope + pull.gradient(d, p), step)
            if promised < self.params.weight_tol * trace[-1]:
                break
            for halvings in range(_HALVINGS):
                trial = d + step / 2**halvings
                found = self.svm(trial, cluster, solution.beta)
                value = -found.objective + unit * pull.penalty(trial, p)
                if (gain := trace[-1] - value) > 0.1 * promised / 2**halvings:
                    break
            else:
                break
            d, solution = trial, found
            trace.append(value)
            if halvings == 0 and gain < self.params.weight_tol * value:
                break
            stiffness *= 2**halvings if halvings else 0.5 if gain > 0.5 * promised else 1
        return Learnt(d, solution, trace)
