"""How a row is read as a non-negative tensor: its modes, and its scaling."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from widemargin.algorithms.contract import Layout
from widemargin.algorithms.tensor.params import TensorParams
from widemargin.core.errors import InputError
from widemargin.core.matrices import suits_sparse
from widemargin.core.scaling import Profile, Scaler

#: A tensor's entries share a unit unless the ranges of two slices, or a range and a value, differ by this factor.
_OTHER_UNIT = 100


@dataclass(frozen=True)
class Form:
    shape: tuple[int, ...]
    views: bool = False
    columns: np.ndarray | None = None  # of the source, when named views leave some out

    @property
    def is_flat(self) -> bool:
        return len(self.shape) == 1 and self.columns is None


def form_of(width: int, params: TensorParams, layout: Layout | None) -> Form:
    if params.shape is not None and params.views is not None:
        raise InputError("give shape or views, not both: a sample is a tensor, or the outer product of its views")
    if params.views is not None:
        return _views(width, params.views, layout)
    own = next(iter(layout.arrays.values())) if layout and len(layout.views) == len(layout.arrays) == 1 else (width,)
    shape = tuple(params.shape or own)
    if math.prod(shape) != width or (len(own) > 1 and len(shape) > 1 and shape != tuple(own)):
        raise InputError(f"the samples have the shape {tuple(own)}, which does not fit shape={shape}")
    return Form(shape)


def _views(width: int, views: list, layout: Layout | None) -> Form:
    if not isinstance(views[0], str):
        if sum(views) != width:
            raise InputError(
                f"the samples have the shape ({width},), and the views {tuple(views)} need ({sum(views)},)"
            )
        return Form(tuple(views), views=True)
    known = {} if layout is None else layout.views
    if unknown := [name for name in views if name not in known]:
        listed = f"the feature columns are {', '.join(known)}" if known else "an array's views are given as widths"
        raise InputError(f"views names {unknown[0]!r}, which is not a feature column: {listed}")
    spans = [span for name, span in known.items() if name in views]
    return Form(tuple(map(len, spans)), True, np.concatenate(spans).astype(np.int64))


def non_negative_scaler(
    profile: Profile, params: TensorParams, layout: Layout | None, usual: Callable[[], Scaler]
) -> Scaler:
    """A scaler that keeps each entry in its place, and lifts the least value to zero where it must."""
    form, kind, width = form_of(profile.width, params, layout), params.scaling, profile.width
    is_thin = suits_sparse(profile.rows, width, profile.nonzeros)
    if kind == "tfidf" and not form.is_flat:
        raise InputError('scaling="tfidf" is for flat rows, not for samples with a shape or views')
    if form.is_flat and (is_thin or kind == "tfidf"):  # most of a wide row's columns may never be used
        scaler = profile.scaler(kind) if kind == "none" else usual()
        if scaler.sparse or scaler.columns is None:
            return scaler
        return replace(scaler, shift=profile.moments.low[np.isin(profile.moments.columns, scaler.columns)])
    m = profile.moments.on(np.arange(width))
    if kind == "auto" and not form.is_flat:
        kind = "shared" if not form.views and _shares_unit(m.low, m.high, form.shape) else "minmax"
    if kind in ("none", "shared"):
        # One offset and one factor for all entries leave a low rank low.
        least = min(m.low.min(), 0.0)
        shift, factor = np.full(width, least), np.full(width, 1.0 if kind == "none" else 1 / (m.high.max() - least))
    else:
        chosen = profile.scaler(kind) if kind in ("minmax", "standard") else usual()
        kind, shift, factor = chosen.kind, m.low, np.ones(width)
        factor[chosen.columns] = np.where(chosen.factor, chosen.factor, 1)  # type: ignore[arg-type]
    kept = slice(None) if form.columns is None else form.columns
    is_thin = is_thin and not shift[kept].any()
    return Scaler(kind, width, form.columns, None if is_thin else shift[kept], factor[kept], is_thin)


def _shares_unit(low: np.ndarray, high: np.ndarray, shape: tuple[int, ...]) -> bool:
    ranges = (high - low).reshape(shape)
    if not ranges.any() or max(high.max(), -low.min()) > _OTHER_UNIT * ranges.max():
        return False
    slices = np.concatenate([np.moveaxis(ranges, k, 0).reshape(size, -1).max(axis=1) for k, size in enumerate(shape)])
    return bool(slices.max() <= _OTHER_UNIT * slices[slices > 0].min())
