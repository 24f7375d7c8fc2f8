"""KernelSVC: the exact one-vs-one SVM, with LIBSVM's answer.

Each pair of classes solves the dual of :mod:`widemargin.core.solver`. When the rows fit in ``memory_mb`` this takes
two passes and one round of tasks, and the driver holds the rows. Otherwise it takes a pass and a round of tasks for
each cycle, and the driver holds the support vectors.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.algorithms.contract import Algorithm, Machine, Training
from widemargin.algorithms.exact.cyclic import learn
from widemargin.algorithms.exact.margins import Margins
from widemargin.algorithms.exact.pairs import pair_plan, pair_table, tally
from widemargin.algorithms.exact.thinning import only_support
from widemargin.algorithms.params import Params, one_of, param
from widemargin.core.encoding import stored
from widemargin.core.errors import InputError
from widemargin.core.kernels import KERNELS
from widemargin.core.matrices import Matrix

MAX_CLASSES = 500


@dataclass(kw_only=True, eq=False, repr=False)
class SVCParams(Params):
    kernel: str = param(
        "rbf", one_of(*KERNELS, "precomputed"), 'The kernel, as in scikit-learn. "precomputed" is for memory only.'
    )
    decision_function_shape: str = param(
        "ovr", one_of("ovr", "ovo"), "Whether decision_function has a column for each class or for each pair."
    )


@stored("svc")
@dataclass(frozen=True)
class PairwiseMachine(Machine):
    margins: Margins
    n_classes: int

    @cached_property
    def pairs(self) -> np.ndarray:
        return pair_table(self.margins)

    def outputs(self, X: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The scores are scikit-learn's: votes, with ties ordered by margin. The prediction breaks ties as LIBSVM."""
        votes, total, least = tally(self.margins.values(X), self.pairs, self.n_classes)
        scores = total if self.n_classes == 2 else votes + total / (3 * (np.abs(total) + 1))
        return votes.argmax(axis=1), scores, least

    def for_scoring(self) -> "PairwiseMachine":
        return replace(self, margins=only_support(self.margins))

    def summary(self) -> dict[str, Any]:
        return self.margins.summary()


def fit(training: Training, params: Params, old: Margins | None = None) -> PairwiseMachine:
    if (classes := training.n_classes) > MAX_CLASSES:
        raise InputError(
            f"{classes} classes need {classes * (classes - 1) // 2:,} pairwise SVMs, and KernelSVC's limit is "
            f"{MAX_CLASSES} classes: use TreeSVC or SupportClusterMachine"
        )
    return PairwiseMachine(learn(training, pair_plan(range(classes), old), params, old), classes)


def update(machine: PairwiseMachine, training: Training, params: Params) -> PairwiseMachine:
    return fit(training, params, machine.margins)


ALGORITHM = Algorithm(SVCParams, fit, update, sample_rows=5000, unweighted_gamma=True)
