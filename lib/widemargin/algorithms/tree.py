"""TreeSVC: a binary tree of exact SVMs (CN101944122A).

Each of the K − 1 nodes solves the dual of :mod:`widemargin.core.solver` between two groups of classes, starting from
pre-extracted support vectors. Passes and driver memory are KernelSVC's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.algorithms import class_tree
from widemargin.algorithms.contract import Algorithm, Machine, Training
from widemargin.algorithms.exact.cyclic import learn
from widemargin.algorithms.exact.margins import Expansion, Margins, Problem
from widemargin.algorithms.exact.pool import Plan
from widemargin.algorithms.exact.thinning import only_support
from widemargin.algorithms.params import NON_NEGATIVE, Params, one_of, param
from widemargin.core.encoding import stored
from widemargin.core.matrices import Matrix


@dataclass(kw_only=True, eq=False, repr=False)
class TreeParams(Params):
    tree: str = param(
        "auto",
        one_of("auto", "balanced", "distance", "size"),
        'The tree\'s shape. "balanced" splits groups where they are least confused. "distance" and "size" are chains '
        'that split off the farthest or the largest class first. "auto" is "balanced" if its first cut is clean, and '
        'otherwise "distance".',
    )
    doubt: float = param(
        0.5, NON_NEGATIVE, "A row follows both branches of a node whose decision value is this close to zero."
    )


@stored("tree")
@dataclass(frozen=True)
class TreeMachine(Machine):
    """The nodes are the margins' problems, each parent before its children."""

    margins: Margins
    doubt: float

    @property
    def splits(self) -> list[Problem]:
        return self.margins.problems

    @cached_property
    def _functions(self) -> list[Expansion]:
        return [self.margins.function([node]) for node in range(len(self.splits))]

    def outputs(self, X: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A class's score is the least margin on its path, as far as the row followed it; the winner's is raised."""
        count, classes = X.shape[0], len(self.splits) + 1
        least, loss = np.full((classes, count), np.inf), np.zeros((classes, count))
        arrived = {frozenset(range(classes)): np.arange(count)}
        for (low, high), function, bias in zip(self.splits, self._functions, self.margins.bias):
            rows = arrived.pop(frozenset(low + high), ())
            if len(rows) == 0:
                continue
            value = function(X if len(rows) == count else X[rows])[:, 0] + bias
            for side, margin in ((low, -value), (high, value)):
                followed, at = margin >= -self.doubt, np.ix_(np.array(side), np.asarray(rows))
                arrived[frozenset(side)] = rows[followed]
                least[at] = np.minimum(least[at], margin)
                loss[at] += np.where(followed, np.maximum(1 - margin, 0) ** 2, np.inf)
        if classes == 2:
            return least.argmax(axis=0), least.T, least.T
        # Of the leaves that a row reaches, the one whose path has the least squared hinge loss wins.
        scores = np.where(np.isfinite(loss), 1 - np.sqrt(loss), np.nan)
        scores = np.where(np.isfinite(loss), scores, np.minimum(least, np.nanmin(scores, axis=0) - 1e-3)).T
        return scores.argmax(axis=1), scores, scores

    def describe(self, labels: Sequence[Any]) -> str:
        """The tree as indented text."""
        support = [int(np.count_nonzero(self.margins.beta[self.margins.entries(p)])) for p in range(len(self.splits))]
        return class_tree.describe(self.splits, labels, support)

    def for_scoring(self) -> "TreeMachine":
        return replace(self, margins=only_support(self.margins))

    def summary(self) -> dict[str, Any]:
        return self.margins.summary()


def fit(training: Training, params: TreeParams) -> TreeMachine:
    splits = class_tree.build(params.tree, training.sample, training.class_weight)
    return TreeMachine(learn(training, Plan(splits, [None] * len(splits), pre_extract=True), params), params.doubt)


def update(machine: TreeMachine, training: Training, params: TreeParams) -> TreeMachine:
    """Only nodes above a class with new rows have anything to solve. A new class gets a new root."""
    added = [(tuple(range(new)), (new,)) for new in range(training.n_classes - 1, len(machine.splits), -1)]
    splits, parents = [*added, *machine.splits], [*[None] * len(added), *range(len(machine.splits))]
    return TreeMachine(learn(training, Plan(splits, parents, pre_extract=True), params, machine.margins), params.doubt)


ALGORITHM = Algorithm(TreeParams, fit, update, sample_rows=5000)
