"""Solved binary problems, and the rows that are kept for scoring and for later updates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from widemargin.core.blocks import Block
from widemargin.core.encoding import stored
from widemargin.core.kernels import Basis, Kernel
from widemargin.core.matrices import Matrix, group_indices, is_sparse
from widemargin.core.solver import Solution

#: A binary problem: the classes on its negative side, and those on its positive side.
Problem: TypeAlias = tuple[tuple[int, ...], tuple[int, ...]]


class Expansion:
    """The functions ``K(x, Z) @ coef``, ready to evaluate."""

    def __init__(self, kernel: Kernel, Z: Matrix, coef: np.ndarray) -> None:
        if kernel.name == "linear" and not is_sparse(Z):
            self._basis, coef = Basis(kernel, coef.T @ Z, np.float64), np.eye(coef.shape[1])
        else:
            self._basis = Basis.for_scoring(kernel, Z, coef)
        self._coef = np.ascontiguousarray(coef, self._basis.dtype)

    def __call__(self, X: Matrix) -> np.ndarray:
        return self._basis.product(X, self._coef)


@stored("margins")
@dataclass(frozen=True)
class Margins:
    """Problem p owns entries ``starts[p]:starts[p + 1]``: its support vectors and the rows just outside its margin."""

    kernel: Kernel
    rows: Block
    problems: list[Problem]
    starts: np.ndarray
    members: np.ndarray  # each entry's position in ``rows``
    beta: np.ndarray
    residual: np.ndarray
    bias: np.ndarray  # these four are by problem
    objective: np.ndarray
    steps: np.ndarray
    converged: np.ndarray

    @classmethod
    def of(
        cls, kernel: Kernel, rows: Block, problems: Sequence[Problem], solved: Sequence[tuple[np.ndarray, Solution]]
    ) -> "Margins":
        """Collect each problem's members and its solution on them."""
        solutions = [solution for _, solution in solved]
        return cls(
            kernel,
            rows,
            list(problems),
            np.cumsum([0, *(len(members) for members, _ in solved)]),
            np.concatenate([np.empty(0, np.int32), *(members for members, _ in solved)], dtype=np.int32),
            np.concatenate([np.empty(0), *(solution.beta for solution in solutions)]),
            np.concatenate([np.empty(0), *(solution.residual for solution in solutions)]),
            *(np.array([getattr(s, name) for s in solutions]) for name in ("bias", "objective", "steps", "converged")),
        )

    def entries(self, problem: int) -> slice:
        return slice(self.starts[problem], self.starts[problem + 1])

    @cached_property
    def support(self) -> np.ndarray:
        """The rows that are support vectors of any problem."""
        return np.unique(self.members[self.beta != 0])

    def coefficients(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows and the problems that these entries name, and their coefficients of shape (rows, problems)."""
        rows, row = np.unique(self.members[entries], return_inverse=True)
        problems, problem = np.unique(np.searchsorted(self.starts, entries, side="right") - 1, return_inverse=True)
        coef = np.zeros((len(rows), len(problems)))
        coef[row, problem] = self.beta[entries]
        return rows, problems, coef

    def function(self, problems: Sequence[int]) -> Expansion:
        """The decision functions of ``problems``, without their biases, sharing kernel values."""
        ranges = [np.arange(self.starts[p], self.starts[p + 1]) for p in problems]
        entries = np.concatenate(ranges)
        rows, found, coef = self.coefficients(entries[self.beta[entries] != 0])
        table = np.zeros((len(rows), len(problems)))
        table[:, np.searchsorted(problems, found)] = coef
        return Expansion(self.kernel, self.rows.X[rows], table)

    def values(self, X: Matrix) -> np.ndarray:
        """Every problem's decision value, of shape (rows, problems). Each kernel value is computed once."""
        values = np.tile(self.bias, (X.shape[0], 1))
        for problems, function in self._parts:
            values[:, problems] += function(X)
        return values

    @cached_property
    def _parts(self) -> list[tuple[np.ndarray, Expansion]]:
        """A class's rows appear in few of the problems, so large models are evaluated class by class."""
        entries = np.flatnonzero(self.beta)
        is_small = len(self.problems) == 1 or len(self.problems) * len(self.support) < 20_000
        groups = group_indices(self.rows.y[self.members[entries]] * (not is_small))
        tables = [self.coefficients(entries[group]) for _, group in groups]
        return [(problems, Expansion(self.kernel, self.rows.X[rows], coef)) for rows, problems, coef in tables]

    def least_margin(self, block: Block) -> np.ndarray:
        """Each row's smallest ``y f`` over the problems that its class takes part in."""
        least = np.full(len(block), np.inf)
        for label, rows in group_indices(block.y):
            if own := [p for p, (low, high) in enumerate(self.problems) if label in low or label in high]:
                signs = np.array([1 if label in self.problems[p][1] else -1 for p in own])
                least[rows] = (signs * (self.function(own)(block.X[rows]) + self.bias[own])).min(axis=1)
        return least

    def summary(self) -> dict[str, Any]:
        return {
            "size": len(self.support),
            "kept_rows": len(self.rows),
            "problems": len(self.problems),
            "steps": int(self.steps.sum()),
            "converged": bool(self.converged.all()),
        }
