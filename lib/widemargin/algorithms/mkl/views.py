"""Views: groups of columns, each scaled or normalised for the kernels that read it."""

from dataclasses import dataclass, replace

import numpy as np

from widemargin.algorithms.choose_scaling import choose_scaler, kernel_gamma
from widemargin.algorithms.mkl.histograms import split_signs
from widemargin.algorithms.mkl.specs import HISTOGRAM_KERNELS, Spec
from widemargin.core.blocks import Block
from widemargin.core.encoding import stored
from widemargin.core.errors import InputError
from widemargin.core.matrices import Matrix, dense, is_sparse, scale_rows, suits_sparse, take_columns
from widemargin.core.moments import column_moments
from widemargin.core.scaling import Profile, Scaler


@stored("mkl.view")
@dataclass(frozen=True)
class View:
    columns: np.ndarray | None  # runs of (start, stop)
    form: str
    scaler: Scaler

    def __call__(self, X: Matrix) -> Matrix:
        X = self.scaler(_select(X, self.columns))
        if self.form == "signed":
            return split_signs(X)
        if self.form in ("counts", "shares", "pyramid") and X.data.min(initial=0) < 0:
            raise InputError("a histogram kernel was given negative values")
        if self.form in ("shares", "pyramid"):
            total = X.sum(axis=1)
            return scale_rows(X, 1 / np.where(total > 0, total, 1))
        return X


def fit_view(spec: Spec, sample: Block) -> tuple[View, Profile]:
    """The view that ``spec`` reads, and the statistics of its columns from which gamma follows."""
    X = _select(sample.X, spec.columns)
    rows, width = X.shape
    nonzeros = int(X.nnz if is_sparse(X) else np.count_nonzero(X))
    if is_sparse(X) and not suits_sparse(rows, width, nonzeros):
        X = dense(X)
    profile = Profile(rows, width, nonzeros, column_moments(X, sample.w))
    if spec.kernel in HISTOGRAM_KERNELS:
        factor = _level_weights(width, spec.levels) if spec.form == "pyramid" else None
        scaler = Scaler("none", width, factor=factor, sparse=True)
    else:
        scaler = choose_scaler(profile, spec.params, lambda _: replace(sample, X=X))
    return View(spec.columns, spec.form, scaler), profile


def view_gamma(spec: Spec, view: View, profile: Profile) -> float:
    return spec.sharpness * kernel_gamma(profile, view.scaler, spec.params)


def _select(X: Matrix, columns: np.ndarray | None) -> Matrix:
    if columns is None:
        return X
    if len(columns) == 1:  # a slice needs no search for each sparse entry
        part = X[:, columns[0, 0] : columns[0, 1]]
        return part if is_sparse(X) else np.ascontiguousarray(part)
    return take_columns(X, np.concatenate([np.arange(*run) for run in columns]))


def _level_weights(width: int, levels: int) -> np.ndarray:
    """1/2^L for level 0 and 1/2^(L−l+1) for level l, for each column of the concatenated cells."""
    level = np.arange(levels + 1)
    cells = 4**level
    return np.repeat(0.5 ** (levels + 1 - np.maximum(level, 1)), cells * (width // cells.sum()))
