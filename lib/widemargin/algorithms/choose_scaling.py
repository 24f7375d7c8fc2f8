"""Choose how columns are scaled, by validation on a small sample."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from widemargin.algorithms.params import Params
from widemargin.core.blocks import Block
from widemargin.core.kernels import Basis, Kernel
from widemargin.core.matrices import take_columns
from widemargin.core.scaling import Profile, Scaler
from widemargin.core.threads import parallel_map

#: :func:`choose_scaler` can use this many rows of any input, and a twentieth of a large one.
SCALING_ROWS = 4800
_RIDGE_ROWS = 800
#: Importances are tried to these powers. The larger suits rows that are dense enough to follow fine boundaries.
_POWERS = (0.5, 1.0)
#: Fewer rows than this cannot tell the candidates apart.
_LEAST_ROWS = 30
#: A later candidate must lower the loss by this share.
_CLEAR_GAIN = 0.01


def choose_scaler(profile: Profile, params: Params, sample: Callable[[int], Block]) -> Scaler:
    """``sample(n)`` gives at most n unscaled rows in a random order, with class indices and class weights."""
    if params.kernel == "precomputed":
        return Scaler("none", profile.width)
    centre = params.kernel not in ("poly", "sigmoid")  # the other kernels' models do not change with a shift
    if params.scaling == "none":
        return profile.identity(centre)
    if params.scaling in ("standard", "minmax"):
        return profile.scaler(params.scaling, centre)
    if params.scaling == "tfidf":
        return _tfidf(profile, sample(SCALING_ROWS))
    standard, seed = profile.scaler("standard"), params.random_state or 0
    rows = sample(max(SCALING_ROWS, profile.rows // 20))
    if len(rows) < _LEAST_ROWS:
        return _relevance(standard, rows, seed)[0] if params.scaling == "relevance" else standard
    if params.scaling == "relevance":  # a gamma and a C that were tuned for this scaling must not change it
        params = replace(params, gamma="scale", C=1.0)
    # The forest does not see the rows on which its weights are judged.
    judged = len(rows) // 2
    validation, others = rows.take(slice(max(judged, _RIDGE_ROWS))), rows.take(slice(judged, None))

    def loss(scaler: Scaler) -> tuple[Scaler, float]:
        gamma = kernel_gamma(profile, scaler, params)
        return scaler, _left_out_loss(replace(validation, X=scaler(validation.X)), gamma, params.C, judged)

    def trial(kind: str) -> list[tuple[Scaler, float]]:
        is_plain = kind != "relevance"
        return parallel_map(loss, [profile.scaler(kind, centre)] if is_plain else _relevance(standard, others, seed))

    kinds = ["none", "minmax"] if standard.sparse else ["standard", "minmax", "none", "relevance"]
    gain = _CLEAR_GAIN
    if not standard.sparse and _share_a_range(profile):
        # As pixels do. Standardising would magnify columns that are rarely set, more than a sample can show.
        kinds, gain = ["minmax", "standard", "none", "relevance"], _CLEAR_GAIN if len(rows) >= SCALING_ROWS else 0.1
    kinds = kinds if params.scaling == "auto" else ["relevance"]
    (best, least), *rivals = (found for group in parallel_map(trial, kinds[::-1])[::-1] for found in group)
    for scaler, value in rivals:
        if value < least * (1 - gain) - 1e-3:
            best, least = scaler, value
    return best


def _share_a_range(profile: Profile) -> bool:
    ranges = profile.moments.high - profile.moments.low
    ranges = ranges[ranges > 0]
    return len(ranges) >= 64 and bool(np.quantile(ranges, 0.25) > 0.9 * ranges.max())


def kernel_gamma(profile: Profile, scaler: Scaler, params: Params) -> float:
    if params.gamma == "auto":
        return 1 / scaler.scaled_width
    if params.gamma != "scale":
        return float(params.gamma)
    if scaler.kind == "tfidf":  # rows of unit length, whose mean is short
        return 1.0
    spread = profile.pooled_spread() if params.scaling == "none" else profile.spread(scaler)
    return 1 / spread if spread > 0 else 1.0


def _tfidf(profile: Profile, rows: Block) -> Scaler:
    """scikit-learn's smoothed inverse document frequency, from a sample."""
    columns = profile.scaler("none").columns
    assert columns is not None
    documents = rows.w @ (take_columns(rows.X, columns) != 0)
    return Scaler("tfidf", profile.width, columns, None, 1 + np.log((1 + rows.w.sum()) / (1 + documents)), True)


def _relevance(standard: Scaler, rows: Block, seed: int) -> list[Scaler]:
    from sklearn.ensemble import ExtraTreesClassifier  # slow to import, and many fits never need it

    assert standard.factor is not None
    width = standard.scaled_width
    tried = min(width, max(int(width**0.5), min(width // 2, 24)))
    forest = ExtraTreesClassifier(8, max_features=tried, min_samples_leaf=3, random_state=seed % 2**32)
    importance = forest.fit(standard(rows.X), rows.y, rows.w).feature_importances_
    importance = importance + 0.01 / width  # a column that the sample did not show to matter still may
    weights = [importance**power / np.sqrt(np.mean(importance ** (2 * power))) for power in _POWERS]
    return [replace(standard, kind="relevance", factor=standard.factor * weight) for weight in weights]


def _left_out_loss(rows: Block, gamma: float, C: float, judged: int) -> float:
    """The loss on the first ``judged`` rows' margins under an RBF ridge classifier that has not seen them.

    The classifier is fitted to the first few hundred, whose leave-one-out scores have a closed form.
    """
    count = max(_RIDGE_ROWS, len(rows) // 6)
    basis, weight = Basis(Kernel("rbf", gamma), rows.X[:count]), rows.w / rows.w.mean()
    K = basis.matrix(basis).astype(np.float64) + 1
    K[np.diag_indices_from(K)] += np.maximum(0.5 / (C * weight[:count]), 0.05)
    factor, failed = lapack.dpotrf(K.T, lower=True, overwrite_a=True)
    if failed:
        return np.inf
    root = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    own = rows.y[:, None] == np.unique(rows.y)
    target = np.where(own[:count], 1.0, -1.0)
    coef = root.T @ (root @ target)
    left_out = target - coef / np.square(root).sum(axis=0)[:, None]
    scores = np.vstack([left_out, basis.product(rows.X[count:], coef) + coef.sum(axis=0)])
    margin = scores[own] - np.where(own, -np.inf, scores).max(axis=1, initial=-1)
    return float(np.average(1 / (1 + np.exp(np.clip(8 * margin[:judged], -30, 30))), weights=weight[:judged]))


def steady_order(rows: Block, profile: Profile, seed: int) -> Block:
    """Shuffle a small data set in a way that offsets, units and constant columns do not affect, as keys would."""
    scaler = profile.scaler("standard")
    assert scaler.columns is not None
    assert scaler.factor is not None
    rng = np.random.default_rng(seed)
    projection = take_columns(rows.X, scaler.columns) @ (scaler.factor * rng.standard_normal(scaler.scaled_width))
    return rows.take(np.lexsort((rows.y, projection))[rng.permutation(len(rows))])
