"""From the ``kernels`` parameter and a table's layout to a checked list of base kernels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from widemargin.algorithms.contract import Layout
from widemargin.algorithms.mkl.params import COLUMNS, MKLParams
from widemargin.algorithms.params import Rule, integer, make_params, one_of
from widemargin.core.errors import InputError
from widemargin.core.kernels import KERNELS
from widemargin.core.scaling import Profile, Scaler

#: How each histogram kernel prepares its rows, and how it then compares them.
HISTOGRAM_KERNELS = {
    "chi2": ("counts", "chi2"),
    "intersection": ("counts", "intersection"),
    "spatial_pyramid": ("pyramid", "intersection"),
    "proximity": ("shares", "intersection"),
    "multiresolution": ("signed", "laplacian"),
}
#: The default kernels of the columns that ``extract`` writes, where the model's own would not suit them.
_BY_NAME = {"words": "chi2", **{name: name for name in ("spatial_pyramid", "proximity", "multiresolution")}}
_WIDTHS = {"wide": 0.25, "medium": 1.0, "narrow": 4.0}
_OWN_KEYS = {
    "kernel": one_of(*KERNELS, *HISTOGRAM_KERNELS),
    "columns": COLUMNS,
    "name": Rule("text", lambda value: isinstance(value, str)),
    "levels": integer(0),
}
_SHARED_KEYS = ("gamma", "degree", "coef0", "scaling")
MAX_KERNELS = 256


@dataclass(frozen=True)
class Spec:
    """One base kernel as the user asked for it."""

    name: str
    kernel: str
    columns: np.ndarray | None  # runs of (start, stop); None is every column
    params: MKLParams  # the model's, with this kernel's own gamma, degree, coef0 and scaling
    levels: int = 2
    sharpness: float = 1.0  # a factor on gamma

    @property
    def form(self) -> str:
        """What must be done to the columns. Kernels that agree on it share their rows."""
        if self.kernel in HISTOGRAM_KERNELS:
            return HISTOGRAM_KERNELS[self.kernel][0]
        return "centred" if self.kernel in ("rbf", "linear") else "uncentred"


def kernel_specs(params: MKLParams, layout: Layout | None, width: int) -> list[Spec]:
    entries = params.kernels or _default_entries(params, layout)
    if len(entries) > MAX_KERNELS:
        raise InputError(f"there are {len(entries)} base kernels, and the limit is {MAX_KERNELS}")
    specs = [_spec(entry, at, params, layout, width) for at, entry in enumerate(entries)]
    if params.kernels is None and len(specs) == 1 and specs[0].kernel in ("rbf", "chi2", "multiresolution"):
        return [replace(specs[0], name=f"{specs[0].name} {word}", sharpness=by) for word, by in _WIDTHS.items()]
    names = [spec.name for spec in specs]
    return [replace(s, name=f"{s.name} {at}") if names.count(s.name) > 1 else s for at, s in enumerate(specs)]


def positions(columns: Any, layout: Layout | None, width: int) -> np.ndarray:
    """Columns given by name or position, as sorted runs of (start, stop): a Vector may be too wide to list."""
    views, found = {} if layout is None else layout.views, []
    for column in [columns] if isinstance(columns, str) else columns:
        if isinstance(column, str) and column not in views:
            known = f"the features are {', '.join(views)}" if views else "these rows have no names, so give positions"
            raise InputError(f"there is no feature column {column!r}: {known}")
        if not isinstance(column, str) and column >= width:
            raise InputError(f"there is no column {column}: the rows have {width} features")
        found.append((views[column].start, views[column].stop) if isinstance(column, str) else (column, column + 1))
    starts, stops = np.array(sorted(found), np.int64).T
    stops = np.maximum.accumulate(stops)
    gaps = starts[1:] > stops[:-1]
    return np.column_stack([starts[np.append(True, gaps)], stops[np.append(gaps, True)]])


def _within(runs: np.ndarray | None, columns: np.ndarray) -> np.ndarray:
    return columns if runs is None else columns[np.searchsorted(runs.ravel(), columns, side="right") % 2 == 1]


def shift_only(profile: Profile, params: MKLParams, layout: Layout | None, _: Callable[[], Scaler]) -> Scaler:
    """Keep every column in place, as each view scales its own. Centre those that a shift cannot affect."""
    specs = kernel_specs(params, layout, profile.width)
    negative = profile.moments.columns[profile.moments.low < 0]
    for spec in specs:
        found = _within(spec.columns, negative)
        if spec.form in ("counts", "shares", "pyramid") and found.size:
            raise InputError(f"the kernel {spec.name!r} compares histograms, and column {found[0]} has negative values")
    if any(spec.kernel in HISTOGRAM_KERNELS for spec in specs) and profile.nonzeros < profile.rows * profile.width / 4:
        return Scaler("none", profile.width, sparse=True)
    scaler = profile.identity(centre=True)
    if scaler.shift is None:
        return scaler
    shift = scaler.shift.copy()
    for spec in specs:
        if spec.form != "centred":
            shift[_within(spec.columns, np.arange(len(shift)))] = 0
    return replace(scaler, shift=shift)


def _default_entries(params: MKLParams, layout: Layout | None) -> list[dict[str, Any]]:
    if layout is None or not layout.arrays:
        return [{}]
    entries: list[dict[str, Any]] = [
        {"kernel": _BY_NAME.get(name, params.kernel), "columns": name} for name in layout.arrays
    ]
    others = [name for name in layout.views if name not in layout.arrays]
    return [*entries, {"columns": others, "name": "other columns"}] if others else entries


def _spec(entry: Mapping[str, Any], at: int, params: MKLParams, layout: Layout | None, width: int) -> Spec:
    for key, value in entry.items():
        if key not in _OWN_KEYS and key not in _SHARED_KEYS:
            keys = ", ".join([*_OWN_KEYS, *_SHARED_KEYS])
            raise InputError(f"kernels[{at}] has the unknown key {key!r}: the keys are {keys}")
        if key in _OWN_KEYS and not _OWN_KEYS[key].accepts(value):
            raise InputError(f"the {key} of kernels[{at}] must be {_OWN_KEYS[key].text}, not {value!r}")
    kernel, given = entry.get("kernel", params.kernel), entry.get("columns")
    own = {key: entry[key] for key in _SHARED_KEYS if key in entry} | ({"kernel": kernel} if kernel in KERNELS else {})
    checked = make_params(MKLParams, own)
    own = {key: getattr(checked, key) for key in own}
    is_only_column = layout is not None and list(layout.views) == [given]  # which may be too wide to list
    columns = None if given is None or is_only_column else positions(given, layout, width)
    named = (
        [given]
        if isinstance(given, str)
        else [item for item in (() if given is None else given) if isinstance(item, str)]
    )
    name = entry.get("name", "+".join(named) or kernel)
    spec = Spec(name, kernel, columns, replace(params, **own), entry.get("levels", 2))
    count, cells = width if columns is None else int(np.diff(columns).sum()), (4 ** (min(spec.levels, 16) + 1) - 1) // 3
    if spec.form == "pyramid" and count % cells:
        raise InputError(
            f"the kernel {name!r} needs word counts for the {cells} cells of levels 0 to {spec.levels}, "
            f"and {count} columns do not divide among them"
        )
    return spec
