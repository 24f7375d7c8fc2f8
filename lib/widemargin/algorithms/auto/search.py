"""Choose the scaling, gamma and C by successive halving.

A coarse grid is tried on small samples. The best settings go on to larger ones, where the leader's neighbours are tried
too, since more rows tend to favour a narrower kernel.
"""

import math
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np

from widemargin.algorithms.auto.duels import Duel, Pair, confused_pairs, splits
from widemargin.algorithms.choose_scaling import choose_scaler, kernel_gamma
from widemargin.algorithms.params import Params
from widemargin.core.blocks import Block
from widemargin.core.kernels import Kernel
from widemargin.core.scaling import Profile
from widemargin.core.threads import parallel_map

#: For each rung: the rows fitted by a binary problem, the rows held out, how many settings come from the last rung, and
#: how far each scaling's leader may move.
_RUNGS = ((600, 1500, None, 0), (2000, 4000, 8, 1), (6500, 8000, 2, 0))
#: Powers of two. That of gamma multiplies gamma="scale".
_GAMMAS, _PENALTIES = (-4, -2, 0, 2, 4), (-1, 2, 5, 8)
_GAMMA_RANGE, _PENALTY_RANGE = range(-9, 10), range(-4, 13)
_MOST_MOVES = 4
#: Each doubling of C must lower the loss by this share, since it slows the final fit.
_PRICE_OF_C = 0.002
#: Each doubling or halving from the usual settings must save this many held-out errors, so that noise moves nothing.
_PRICE_OF_DOUBLING, _USUAL_C = 0.25, 2
#: On fewer rows, the relevance forest sees many of those that judge it, and so it must pass a fair test first.
_ROWS_FOR_RELEVANCE = 3000
#: A rung takes about this many times as long as the one before.
_GROWTH = 3
#: The boundary counts as intricate if the last rung's rows lowered the error by this share.
_STILL_LEARNING = 0.1


class Setting(NamedTuple):
    scaling: str
    gamma: int
    C: int


@dataclass(frozen=True)
class Rung:
    """The best setting's figures, over the pairs of classes that were tried."""

    rows: int  # fitted by the largest binary problem
    tried: int
    error: float
    support: float  # the share of the fitted rows


@dataclass(frozen=True)
class Found:
    settings: dict[str, Any]  # only those that were searched
    rungs: list[Rung]
    pairs: int
    intricate: bool  # whether the error was still falling with the rows
    sparse: bool


def best_settings(
    profile: Profile, sample: Block, params: Params, fixed: Collection[str], seconds: float = math.inf
) -> Found:
    """Search what is not ``fixed``. ``sample`` is unscaled. No rung starts that would end after ``seconds``."""
    deadline, space = time.perf_counter() + seconds, _Space(profile, sample, params, fixed)
    pairs = confused_pairs(next(iter(space.rows.values())), int(sample.y.max()) + 1)
    largest = math.sqrt(params.memory_mb * 2**20 / 48)  # a dozen float32 matrices
    alive, rungs = space.grid(), list[Rung]()
    for fitted, held, survivors, moves in _RUNGS:
        started, trials = time.perf_counter(), _Trials(space, sample, pairs, min(fitted, largest), held)
        if rungs and trials.rows < 1.2 * rungs[-1].rows:
            break
        # Scalings change places as the rows grow, so each one's leader goes on.
        leaders = {setting.scaling: setting for setting in reversed(alive)}
        for scaling, leader in leaders.items():
            trials.ranked([leader, *(setting for setting in alive[:survivors] if setting.scaling == scaling)])
            trials.climb(scaling, moves)
        trials.climb(trials.ranked([])[0].scaling, _MOST_MOVES)
        alive = trials.ranked([])
        rungs.append(trials.rung(alive[0]))
        if time.perf_counter() + _GROWTH * (time.perf_counter() - started) > deadline:
            break
    best, intricate = alive[0], len(rungs) > 1 and rungs[-1].error < (1 - _STILL_LEARNING) * rungs[-2].error
    if intricate:  # the rows that the search has not used will bear a larger C
        in_pair = sum(map(len, pairs[0].members)) / len(sample) * profile.rows
        best = best._replace(C=best.C + int(np.clip(round(math.log(in_pair / rungs[-1].rows, 4)), 0, 2)))
    return Found(space.values(best), rungs, len(pairs), intricate, space.scalers[best.scaling].sparse)


class _Space:
    """The settings that may be tried, and the sample under each scaling."""

    def __init__(self, profile: Profile, sample: Block, params: Params, fixed: Collection[str]) -> None:
        self._params = params
        self._free = {"scaling", "gamma", "C"} - {*fixed} - ({"gamma"} if params.kernel == "linear" else set())

        def first(count: int) -> Block:
            return sample.take(slice(count))

        kinds = [params.scaling]
        if "scaling" in self._free:
            kinds = ["none", "minmax", "tfidf" if profile.scaler("none").sparse else "standard"]
            is_large = len(sample) >= _ROWS_FOR_RELEVANCE
            if "standard" in kinds and (is_large or choose_scaler(profile, params, first).kind == "relevance"):
                kinds.append("relevance")
        own = {kind: replace(params, scaling=kind) for kind in kinds}
        self.scalers = {kind: choose_scaler(profile, own[kind], first) for kind in kinds}
        self._gammas = {kind: kernel_gamma(profile, self.scalers[kind], own[kind]) for kind in kinds}
        self.rows = {kind: replace(sample, X=scaler(sample.X)) for kind, scaler in self.scalers.items()}
        # C absorbs the scale of the weights, and that of the rows if the kernel has no gamma to do so.
        unit, is_linear = profile.rows / profile.moments.weight, params.kernel == "linear" and "gamma" not in fixed
        self._unit = {kind: unit * (self._gammas[kind] if is_linear else 1) for kind in kinds}

    def grid(self) -> list[Setting]:
        gammas, penalties = _GAMMAS if "gamma" in self._free else [0], _PENALTIES if "C" in self._free else [0]
        return [Setting(*values) for values in product(self.scalers, gammas, penalties)]

    def neighbours(self, centre: Setting) -> list[Setting]:
        """Along each axis, and along the valley in which a larger C makes up for a smaller gamma."""
        moves = [(g * ("gamma" in self._free), c * ("C" in self._free)) for g, c in ((1, 0), (0, 2), (1, -2))]
        near = [Setting(centre.scaling, centre.gamma + s * g, centre.C + s * c) for g, c in moves for s in (1, -1)]
        return [setting for setting in near if setting.gamma in _GAMMA_RANGE and setting.C in _PENALTY_RANGE]

    def kernel(self, setting: Setting) -> Kernel:
        params, gamma = self._params, self._gammas[setting.scaling] * 2.0**setting.gamma
        return Kernel(params.kernel, _rounded(gamma) if "gamma" in self._free else gamma, params.degree, params.coef0)

    def penalty(self, setting: Setting) -> float:
        return _rounded(self._unit[setting.scaling] * 2.0**setting.C) if "C" in self._free else self._params.C

    def values(self, setting: Setting) -> dict[str, Any]:
        values = {"scaling": setting.scaling, "gamma": self.kernel(setting).gamma, "C": self.penalty(setting)}
        return {name: value for name, value in values.items() if name in self._free}


def _rounded(value: float) -> float:
    """A value that a user can type again, and that the order of sums over rows does not change."""
    return float(f"{value:.4g}")


class _Trials:
    """One rung: its splits, and the figures of each setting tried on them."""

    def __init__(self, space: _Space, sample: Block, pairs: list[Pair], fitted: float, held: float) -> None:
        self._space = space
        self._splits = [split for pair in pairs for split in splits(sample.w, pair, fitted, held)]
        self._weight = sum(split.weight for split in self._splits) or 1.0
        self._held = max(1, sum(len(split.held) for split in self._splits))
        self.rows = max((len(split.fitted) for split in self._splits), default=0)
        self._duels: dict[str, list[Duel]] = {}
        self._figures: dict[Setting, np.ndarray] = {}

    def ranked(self, settings: Iterable[Setting]) -> list[Setting]:
        """Try these too. Returns all that were tried, the best first."""
        for scaling, group in groupby(sorted({*settings} - {*self._figures}), lambda setting: setting.scaling):
            if scaling not in self._duels:
                rows = self._space.rows[scaling]
                self._duels = {}  # one scaling's inner products at a time
                self._duels[scaling] = parallel_map(lambda split, rows=rows: Duel(rows, split), self._splits)  # type: ignore[misc]
            paths = [list(path) for _, path in groupby(group, lambda setting: setting.gamma)]
            for figures in parallel_map(self._path, paths):
                self._figures.update(figures)
        return sorted(self._figures, key=self._loss)

    def climb(self, scaling: str, moves: int) -> None:
        """Try the neighbours of this scaling's leader, for as long as the lead changes."""
        for _ in range(moves):
            self.ranked(self._space.neighbours(next(s for s in self.ranked([]) if s.scaling == scaling)))

    def rung(self, best: Setting) -> Rung:
        _, wrong, support = self._figures[best]
        return Rung(self.rows, len(self._figures), float(wrong), float(support))

    def _loss(self, setting: Setting) -> float:
        unusual = _PRICE_OF_DOUBLING * (abs(setting.gamma) + abs(setting.C - _USUAL_C)) / self._held
        return float(self._figures[setting][0] * (1 + _PRICE_OF_C * setting.C) + unusual)

    def _path(self, path: list[Setting]) -> Mapping[Setting, np.ndarray]:
        kernel, penalties = self._space.kernel(path[0]), [self._space.penalty(setting) for setting in path]
        parts = parallel_map(lambda duel: duel.path(kernel, penalties), self._duels[path[0].scaling])
        return dict(zip(path, sum(parts, np.zeros((len(path), 3))) / self._weight))
