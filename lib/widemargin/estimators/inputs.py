"""A user's arrays, checked for shape and type. Their values are checked row by row in the first pass."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, column_or_1d

from widemargin.core.errors import InputError
from widemargin.core.matrices import Matrix, canonical

#: Other types become the first of these. Few types mean few compilations.
_TYPES = [np.float64, np.float32, np.uint8, np.int16]


def as_matrix(X: Any) -> Matrix:
    if type(X) is np.ndarray and X.ndim == 2 and X.shape[1] and X.dtype in _TYPES:  # spares a single row 50 µs
        return X
    if isinstance(X, list | tuple) and len(widths := {len(row) for row in X if hasattr(row, "__len__")}) > 1:
        raise InputError(f"the rows differ in their number of features: from {min(widths)} to {max(widths)}")
    return canonical(check_array(X, accept_sparse="csr", dtype=_TYPES, ensure_all_finite=False, ensure_min_samples=0))


def as_labels(y: Any, rows: int, estimator: str) -> np.ndarray:
    if y is None:
        raise InputError(f"{estimator} requires y to be passed, but the target y is None")
    if hasattr(y, "isna") and np.any(y.isna()):
        y = y.astype(object).where(y.notna(), None)
    elif isinstance(y, list | tuple) and len({isinstance(label, str) for label in y}) > 1:
        y = np.array(y, object)  # NumPy would turn numbers and NaN into text
    labels = np.asarray(y)
    if labels.ndim != 1 or labels.dtype.kind == "c":
        labels = column_or_1d(labels, warn=True)
    if len(labels) != rows:
        raise InputError(f"X and y have inconsistent numbers of samples: {rows} and {len(labels)}")
    if labels.dtype.kind not in "biufUO":
        raise InputError(f"Unknown label type {labels.dtype}: labels are strings, booleans or whole numbers")
    if labels.dtype == object:
        kinds = {type(label) for label in labels if label is not None and label == label}
        if not any(all(issubclass(k, group) for k in kinds) for group in (str, (int, float, np.number, np.bool_))):
            names = " and ".join(sorted(kind.__name__ for kind in kinds))
            raise InputError(f"Unknown label type {names}: labels are all strings, all booleans or all whole numbers")
    return labels


def as_weights(weight: Any, rows: int) -> np.ndarray | None:
    if weight is None:
        return None
    values = np.asarray(weight, np.float64)
    if values.shape not in ((), (rows,)):
        raise InputError(f"sample_weight has shape {values.shape}, and there are {rows} rows")
    return np.broadcast_to(values, rows).copy()
