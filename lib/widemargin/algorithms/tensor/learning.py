"""Learn the factors: without labels first, and then shaped by the margin."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from widemargin.algorithms.contract import Training
from widemargin.algorithms.tensor.descent import Descent
from widemargin.algorithms.tensor.factors import Factors, make_core
from widemargin.algorithms.tensor.form import form_of
from widemargin.algorithms.tensor.heads import Encoder, fit_head
from widemargin.algorithms.tensor.linear import newton, no_classifier
from widemargin.algorithms.tensor.objective import Objective, Rows
from widemargin.algorithms.tensor.params import TensorParams
from widemargin.algorithms.tensor.sweeps import alternate
from widemargin.core.blocks import Block
from widemargin.core.dataset import MemoryDataset
from widemargin.core.errors import BudgetError, InputError
from widemargin.core.matrices import Matrix, dense, group_indices
from widemargin.core.progress import phase
from widemargin.core.threads import parallel_map

_AUTO_RANK = 32
MAX_RANK = 1024
#: The first sweeps, which only find their way, run on this many rows.
_ROUGH_ROWS = 2048
#: The strength of supervision is chosen among these, on this many rows, of which one in ``_HELD_OUT`` is held out.
_STRENGTHS, _TRIAL_ROWS, _HELD_OUT = (0.0, 0.3, 3.0), 4000, 4
_FEWEST_HELD_OUT = 10


@dataclass(frozen=True)
class Learnt:
    factors: Factors
    supervision: float
    trace: list[float]  # F on the sample, step by step
    pass_trace: list[float]  # F on all rows, pass by pass


def learn(training: Training, params: TensorParams) -> Learnt:
    sample = training.sample
    factors, is_exact = _start(training, params)
    if is_exact and params.supervision in ("auto", 0) and not np.any(params.sparsity):
        return Learnt(factors, 0.0, [0.0], [])
    with phase("factorising"):
        if len(sample) > 2 * _ROUGH_ROWS:
            factors = Problem(sample.take(slice(_ROUGH_ROWS)), factors, params, training.n_classes).factorise().factors
        problem = Problem(sample, factors, params, training.n_classes).factorise()
    with phase("supervising"):
        strength = (
            _best_strength(training, problem.factors, params) if params.supervision == "auto" else params.supervision
        )
        problem.supervise(float(strength))
    pass_trace = []
    if not training.complete and params.passes > 1:
        with phase("correcting on all rows"):
            descent = Descent(problem.objective, problem.rows, problem.factors, problem.W)
            pass_trace = descent.correct(training.data, params.passes)
            problem.factors = descent.state(descent.point)[0]
    return Learnt(problem.factors, float(strength), problem.trace, pass_trace)


def resume(factors: Factors, rows: Block, supervision: float, params: TensorParams, share: float) -> Learnt:
    """Go on from learnt factors, with an effort in proportion to the ``share`` of the rows' weight that is new."""
    factors = replace(factors, offset=_offset(rows.X))
    if _is_exact(factors, rows.X) and not supervision:
        return Learnt(factors, supervision, [0.0], [])
    effort = replace(params, sweeps=int(np.ceil(share * params.sweeps)), steps=int(np.ceil(share * params.steps)))
    problem = Problem(rows, factors, effort, int(rows.y.max()) + 1)
    problem = problem.supervise(supervision) if supervision else problem.factorise()
    return Learnt(problem.factors, supervision, problem.trace, [])


class Problem:
    """F on rows in memory, and how far its minimisation has come."""

    def __init__(self, block: Block, factors: Factors, params: TensorParams, classes: int) -> None:
        modes = len(factors.modes)
        if np.ndim(params.sparsity) and np.size(params.sparsity) != modes:
            raise InputError(f"sparsity lists {np.size(params.sparsity)} values, and a sample has {modes} modes")
        # Products of several views' norms can pass float32's range.
        self.rows = Rows(block, factors, np.float64 if factors.views else np.float32)
        energy = sum(shard.energy for shard in self.rows.shards) or 1.0
        self.objective = Objective(energy, np.broadcast_to(params.sparsity, modes).astype(np.float64))
        self.factors, self.W, self.trace = factors, no_classifier(factors.rank, classes), list[float]()
        self._params = params

    def factorise(self) -> "Problem":
        params = self._params
        self.factors, self.W, trace = alternate(
            self.objective, self.rows, self.factors, self.W, params.sweeps, params.tol
        )
        self.trace += trace
        return self

    def supervise(self, strength: float) -> "Problem":
        if not strength:
            return self
        self.objective.sums(self.rows, self.factors, self.W)
        coded = self.rows.coded()
        covariance = np.atleast_2d(np.cov(coded.X.T, aweights=coded.w, ddof=0))
        if not np.trace(covariance) > 0:
            return self
        # Both weights follow the data's variance, so that strength and C mean the same in any unit.
        self.objective = replace(
            self.objective,
            margin=strength * float(np.vdot(covariance, self.factors.gram())),
            ridge=float(np.trace(covariance)) / (2 * self._params.C),
            free=self._params.training_codes == "free",
        )
        # Until now W was zero, and so every hinge was 1.
        untrained = self.objective.margin * self.W.shape[1] * float(coded.w.sum()) / self.objective.energy
        self.trace = [value + untrained for value in self.trace]
        self.W = newton([MemoryDataset.of_block(coded)], self.W, self.objective.ridge, self._params.tol)[0]
        if self.objective.free:
            return self.factorise()
        descent = Descent(self.objective, self.rows, self.factors, self.W)
        self.trace += descent.run(self._params.steps)
        self.factors, self.W = descent.state(descent.point)
        return self


def _start(training: Training, params: TensorParams) -> tuple[Factors, bool]:
    """Random factors, or for flat rows that are no longer than their codes, the exact ones. Says which."""
    X, form = training.sample.X, form_of(training.scaler.width, params, training.layout)
    offset, used = _offset(X), _used_columns(X)
    shape = (X.shape[1],) if form.is_flat else form.shape
    rank = params.rank
    if isinstance(rank, str):
        rank = min(_AUTO_RANK, len(used) if form.is_flat else int(np.prod(shape, dtype=float)))
    ranks = [rank] * (len(shape) + 1) if isinstance(rank, int) else rank
    if len(ranks) != len(shape) + 1:
        raise InputError(f"rank={ranks} does not fit samples of shape {shape}: give one for each mode, then the code's")
    if ranks[-1] > MAX_RANK:
        raise InputError(f"the code length is {ranks[-1]}, and the limit is {MAX_RANK}")
    # The optimiser holds about 30 vectors as long as the factors, and the threads a few arrays as large as the basis.
    if (needed := 8 * ranks[-1] * (30 * sum(shape) + 8 * X.shape[1]) / 2**20) > params.memory_mb + 16:
        raise BudgetError(
            f"rank {ranks[-1]} on samples of shape {shape} needs about {needed:,.0f} MB and memory_mb is "
            f"{params.memory_mb}: raise it, or lower the rank"
        )
    core, rng = make_core(ranks), np.random.default_rng(params.random_state or 0)
    if form.is_flat:  # constant columns take no part
        modes = [np.zeros((shape[0], ranks[0]))]
        modes[0][used] = np.eye(len(used)) if len(used) == ranks[0] else rng.random((len(used), ranks[0]))
    else:
        modes = [rng.random((size, own)) for size, own in zip(shape, ranks)]
    factors = Factors([mode / np.linalg.norm(mode, axis=0) for mode in modes], core, form.views, offset)
    return factors, _is_exact(factors, X)


def _used_columns(X: Matrix) -> np.ndarray:
    used = np.flatnonzero(abs(X).sum(axis=0))
    return used if len(used) else np.zeros(1, np.intp)


def _is_exact(factors: Factors, X: Matrix) -> bool:
    """Whether the codes are the row's own values."""
    first = factors.modes[0]
    return len(factors.modes) == 1 and np.count_nonzero(first) == factors.rank and first[_used_columns(X)].any(1).all()


def _offset(X: Matrix) -> np.ndarray | None:
    """What lifts the values that scaling left negative: in sparse rows, or in an update's."""
    return np.maximum(-dense(X.min(axis=0)).ravel(), 0).astype(np.float64) if X.min() < 0 else None


def _best_strength(training: Training, factors: Factors, params: TensorParams) -> float:
    """The strength whose factors let the final classifier do best on rows whose labels neither has seen."""
    sample = training.sample
    role = np.zeros(len(sample), np.int8)  # unused, fitted or held out
    for _, members in group_indices(sample.y):
        members = members[: max(_HELD_OUT, np.searchsorted(members, _TRIAL_ROWS))]
        role[members] = 1
        role[members[_HELD_OUT - 1 :: _HELD_OUT]] = 2
    fitted, held = sample.take(role == 1), sample.take(role == 2)
    if len(held) < _FEWEST_HELD_OUT:
        return _STRENGTHS[1]
    part = replace(training, drawn=lambda: fitted, complete=True, class_rows=np.bincount(fitted.y))

    def loss(strength: float) -> float:
        shaped = Problem(fitted, factors, params, training.n_classes).supervise(strength).factors
        encoder = Encoder.of(shaped, fitted, params.kernel)
        evidence = fit_head(encoder.training(part, params), params).evidence(encoder(held.X))
        own = held.y[:, None] == np.arange(training.n_classes)
        lead = evidence[own] - np.where(own, -np.inf, evidence).max(axis=1)
        return float(held.w @ expit(-4 * lead))  # the errors, smoothed

    return _STRENGTHS[int(np.argmin(parallel_map(loss, _STRENGTHS[::-1])[::-1]))]
