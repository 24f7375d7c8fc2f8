"""The fitted state, and how it is fitted and updated."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from widemargin.algorithms.contract import Machine, Training
from widemargin.algorithms.local import LocalMachine
from widemargin.algorithms.tensor.factors import Factors
from widemargin.algorithms.tensor.heads import Encoder, Head, fit_head, moved
from widemargin.algorithms.tensor.learning import learn, resume
from widemargin.algorithms.tensor.linear import with_ones
from widemargin.algorithms.tensor.objective import label_free_codes
from widemargin.algorithms.tensor.params import TensorParams
from widemargin.algorithms.tensor.reservoir import Reservoir
from widemargin.core.blocks import Block, join
from widemargin.core.encoding import stored
from widemargin.core.matrices import Matrix, look_up
from widemargin.core.progress import phase

#: The model keeps at most this many samples for updates, in about this many bytes.
_KEPT_ROWS, _KEPT_BYTES = 4000, 8e6
#: The factors move once this share of the weight has come since they last did.
_STALE = 0.2


@stored("tensor")
@dataclass(frozen=True)
class TensorMachine(Machine):
    encoder: Encoder
    head: Head
    supervision: float
    trace: list[float]  # F on the driver's sample, when the factors last moved
    pass_trace: list[float]  # F on all rows
    kept: Reservoir
    unlearnt: float = 0.0  # the weight that has come since then

    @property
    def factors(self) -> Factors:
        return self.encoder.factors

    def codes(self, X: Matrix) -> np.ndarray:
        """Label-free codes, of shape (rows, rank)."""
        return label_free_codes(self.factors, X)

    def outputs(self, X: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.head.outputs(self.encoder(X))

    def for_scoring(self) -> "TensorMachine":
        kept = replace(self.kept, rows=self.kept.rows.take(slice(0)))
        return replace(self, head=cast(Head, self.head.for_scoring()), kept=kept)

    def summary(self) -> dict[str, Any]:
        facts = self.head.summary() | {"shape": list(self.factors.shape), "rank": self.factors.rank}
        if margins := getattr(self.head, "margins", None):
            facts["gamma"] = margins.kernel.gamma / self.encoder.spread**2
        return facts | {"supervision": self.supervision, "sweeps": len(self.trace) - 1}


def fit(training: Training, params: TensorParams) -> TensorMachine:
    learnt = learn(training, params)
    with phase("classifying codes"):
        encoder = Encoder.of(learnt.factors, training.sample, params.kernel)
        head = fit_head(encoder.training(training, params), params)
    kept = Reservoir.of(training, _kept_rows(training))
    return TensorMachine(encoder, head, learnt.supervision, learnt.trace, learnt.pass_trace, kept)


def update(machine: TensorMachine, training: Training, params: TensorParams) -> TensorMachine:
    """Moving the factors blurs the codes that the head keeps, so they move only when enough has changed.

    They never move under a local head, whose cells are drawn in the space of the codes.
    """
    assert training.carry is not None
    earlier = machine.kept.carried(training.carry)
    kept = Reservoir.of(training, _kept_rows(training), earlier)
    unlearnt = params.decay * machine.unlearnt + float(training.class_weight.sum())
    share = min(1.0, unlearnt / kept.class_weight.sum())
    is_stale = share >= _STALE or training.n_classes > len(machine.kept.class_weight)
    if is_stale and not isinstance(machine.head, LocalMachine):
        with phase("factorising"):
            rows, old = join([earlier.standing_in(), training.sample]).merged(), machine.encoder
            learnt = resume(old.factors, rows, machine.supervision, params, max(share, _STALE))
            encoder = Encoder.of(learnt.factors, rows, params.kernel, old.spread)
            head = moved(machine.head, partial(_transported, old.block(earlier.rows), encoder(earlier.rows.X)))
            machine, unlearnt = replace(machine, encoder=encoder, head=head, trace=learnt.trace, pass_trace=[]), 0.0
    with phase("classifying codes"):
        head = fit_head(machine.encoder.training(training, params), params, machine.head)
    return replace(machine, head=head, kept=kept, unlearnt=unlearnt)


def _kept_rows(training: Training) -> int:
    return min(_KEPT_ROWS, int(_KEPT_BYTES / training.row_bytes))


def _transported(before: Block, after: np.ndarray, rows: Block) -> np.ndarray:
    """The new features of ``rows``: exact for the kept samples, and otherwise by the affine map that fits those."""
    X = with_ones(rows.X) @ np.linalg.lstsq(with_ones(before.X), after, rcond=1e-6)[0]
    position, is_kept = look_up(before.key, rows.key)
    X[is_kept] = after[position[is_kept]]
    return X.astype(np.float32)
