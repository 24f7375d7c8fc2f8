"""The final classifier, which sees label-free codes: linear by Newton's method, or else the exact or the local SVM."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias

import numpy as np

from widemargin.algorithms import local, svc
from widemargin.algorithms.contract import Machine, Training
from widemargin.algorithms.local.cells import LocalParams
from widemargin.algorithms.params import Params
from widemargin.algorithms.tensor.factors import Factors
from widemargin.algorithms.tensor.linear import class_scores, newton, no_classifier, widened
from widemargin.algorithms.tensor.objective import label_free_codes
from widemargin.algorithms.tensor.params import TensorParams
from widemargin.algorithms.tensor.reservoir import Reservoir
from widemargin.core.blocks import Block
from widemargin.core.dataset import MemoryDataset
from widemargin.core.encoding import stored
from widemargin.core.kernels import Kernel
from widemargin.core.matrices import Matrix

_KEPT_CODES = 20_000
#: Features are clipped here, so that a polynomial of a far point's stays finite.
_LARGEST = 1e6


@stored("tensor.encoder")
@dataclass(frozen=True)
class Encoder:
    """From rows to the head's features: ``(codes - centre) @ metric / spread``, whose total variance is 1.

    For a kernel, the metric makes distances between codes those between the samples' reconstructions.
    """

    factors: Factors
    centre: np.ndarray
    metric: np.ndarray
    spread: float

    @classmethod
    def of(cls, factors: Factors, rows: Block, kernel: str, spread: float | None = None) -> "Encoder":
        codes = label_free_codes(factors, rows.X)
        metric = np.eye(factors.rank) if kernel == "linear" else np.linalg.cholesky(factors.gram())
        mean = np.average(codes, 0, rows.w)
        spread = spread or float(np.sqrt(np.average(np.square((codes - mean) @ metric).sum(axis=1), 0, rows.w))) or 1.0
        return cls(factors, mean * (kernel in ("linear", "rbf")), metric, spread)

    def __call__(self, X: Matrix) -> np.ndarray:
        features = (label_free_codes(self.factors, X) - self.centre) @ self.metric / self.spread
        return np.clip(features, -_LARGEST, _LARGEST).astype(np.float32)

    def block(self, block: Block) -> Block:
        return Block(self(block.X), block.y, block.w, block.key)

    def training(self, training: Training, params: TensorParams) -> Training:
        """The same rows as features, which are computed where the rows are."""
        drawn, rank = self.block(training.drawn()), self.factors.rank
        gamma = {"scale": self.spread**-2, "auto": 1 / rank}.get(params.gamma, params.gamma)  # type: ignore[arg-type]
        return replace(
            training,
            source=training.data.map(self.block),
            prepare=lambda block: block,
            drawn=lambda: drawn,
            row_bytes=4.0 * rank + 24,
            kernel=Kernel(params.kernel, float(gamma) * self.spread**2, params.degree, params.coef0),
        )


@stored("tensor.linear")
@dataclass(frozen=True)
class LinearHead(Machine):
    W: np.ndarray
    kept: Reservoir
    converged: bool

    def scores(self, X: Matrix) -> np.ndarray:
        return class_scores(X, self.W)

    def summary(self) -> dict[str, Any]:
        return {"size": self.W.size, "converged": self.converged}


Head: TypeAlias = LinearHead | svc.PairwiseMachine | local.LocalMachine


def fit_head(training: Training, params: TensorParams, old: Head | None = None) -> Head:
    """``training`` holds features. ``old`` is the head that an update continues."""
    if isinstance(old, svc.PairwiseMachine):
        return svc.update(old, training, params)
    in_cells = LocalParams(**{item.name: getattr(params, item.name) for item in fields(Params)})
    if isinstance(old, local.LocalMachine):
        return local.update(old, training, in_cells)
    if params.kernel != "linear":
        return svc.fit(training, params) if training.rows <= params.exact_rows else local.fit(training, in_cells)
    W, kept, earlier = no_classifier(training.sample.X.shape[1], training.n_classes), None, []
    if old is not None and training.carry is not None:
        W, kept = widened(old.W, training.n_classes), old.kept.carried(training.carry)
        earlier = [MemoryDataset.of_block(kept.standing_in())]
    ridge, most = 0.5 / params.C, params.max_iter if params.max_iter > 0 else 100
    W, converged = newton([*earlier, MemoryDataset.of_block(training.sample)], W, ridge, params.tol**2, most)
    if not training.complete:
        W, converged = newton([*earlier, training.data], W, ridge, params.tol, most)
    return LinearHead(W, Reservoir.of(training, _KEPT_CODES, kept), converged)


def moved(head: LinearHead | svc.PairwiseMachine, move: Callable[[Block], np.ndarray]) -> Head:
    """The head as a warm start for other factors. ``move`` gives the new features of the rows that it keeps."""
    if isinstance(head, LinearHead):
        return replace(head, kept=replace(head.kept, rows=replace(head.kept.rows, X=move(head.kept.rows))))
    margins = replace(head.margins, rows=replace(head.margins.rows, X=move(head.margins.rows)))
    residual = np.empty(len(margins.members))
    for p, (_, high) in enumerate(margins.problems):
        rows = margins.rows.take(margins.members[margins.entries(p)])
        residual[margins.entries(p)] = np.where(np.isin(rows.y, high), 1, -1) - margins.function([p])(rows.X)[:, 0]
    return replace(head, margins=replace(margins, residual=residual))
