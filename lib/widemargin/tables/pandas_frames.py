"""A pandas DataFrame as an Arrow table. As in pandas, NaN in a plain column stands for a missing value."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from widemargin.core.dataset import MemoryDataset
from widemargin.core.errors import InputError
from widemargin.tables.arrays import VECTOR
from widemargin.tables.census import table_layout
from widemargin.tables.layout import Layout

_LABEL, _WEIGHT = "<y>", "<sample_weight>"


def is_frame(X: Any) -> bool:
    return hasattr(X, "iloc") and hasattr(X, "columns")


def is_table(X: Any) -> bool:
    """Whether this is a DataFrame whose columns mean something, and not merely a matrix of numbers."""
    if not is_frame(X) or any(hasattr(kind, "fill_value") for kind in X.dtypes):  # sparse columns
        return False
    return any(isinstance(name, str) for name in X.columns) or any(kind.kind not in "biufc" for kind in X.dtypes)


def arrow_table(frame: Any, names: list[str] | None = None) -> pa.Table:
    """The frame without its index. Given ``names``, other columns are not converted."""
    items = [(str(name), series) for name, series in frame.items()]
    present = [name for name, _ in items]
    if names is not None and set(names) <= set(present):
        wanted = set(names)
        items = [item for item in items if item[0] in wanted]
    return pa.Table.from_arrays([_column(*item) for item in items], [name for name, _ in items])


def frame_source(
    frame: Any, y: np.ndarray, w: np.ndarray | None, layout: Layout | None = None
) -> tuple[MemoryDataset, Layout]:
    """The rows as a source for fitting, and their layout: the given one, or one that is chosen for them."""
    table = arrow_table(frame, layout.names if layout else None)
    table = table.append_column(_LABEL, pa.array(y, from_pandas=True))
    table = table.append_column(_WEIGHT, pa.array(np.ones(len(y)) if w is None else w))
    layout = layout or replace(table_layout(table, None, _LABEL, _WEIGHT), label=None, weight=None)
    return replace(layout, label=_LABEL, weight=_WEIGHT).source(table), layout


def _column(name: str, series: Any) -> pa.Array:
    first = next(iter(series.dropna()), None) if series.dtype == object else None
    try:
        if hasattr(first, "toArray"):  # Spark's Vectors, as toPandas leaves them
            return pa.array([_vector(cell) if hasattr(cell, "toArray") else None for cell in series], VECTOR)
        if getattr(first, "ndim", 1) > 1:
            series = series.map(lambda cell: cell.tolist(), na_action="ignore")
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"the column {name} does not hold values of one type: {error}") from None


def _vector(cell: Any) -> tuple[Any, ...]:
    return (0, cell.size, cell.indices, cell.values) if hasattr(cell, "indices") else (1, None, None, cell.values)
