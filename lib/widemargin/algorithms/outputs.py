"""A model's outputs for a table, as Arrow columns: the same on Spark and in a served model."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.algorithms.model import Model
from widemargin.core.matrices import Matrix
from widemargin.tables.arrays import nulls, whole
from widemargin.tables.layout import reasons

#: The outputs that are given unless others are asked for.
OUTPUTS = ("prediction", "predictedLabel", "rawPrediction", "probability")
_ROWS = pa.list_(pa.float64())


def output_schema(model: Model) -> pa.Schema:
    """Every output that the model has."""
    fields = {"prediction": pa.float64(), "predictedLabel": _labels(model).type, "rawPrediction": _ROWS}
    if model.calibration is not None:
        fields["probability"] = _ROWS
    if hasattr(model.machine, "codes"):
        fields["codes"] = _ROWS
    return pa.schema(fields | {"unusable": pa.string()})


def score_table(
    model: Model, outputs: Sequence[str], on_invalid: str, table: pa.Table, unread: str | None = None
) -> pa.Table:
    """The named outputs for each row. With ``on_invalid="skip"``, those of a row that cannot be scored are null.

    The column ``unread`` gives the cause for each row that a reader has already found unusable.
    """
    schema = pa.schema(map(output_schema(model).field, outputs))
    parts = [schema.empty_table()]
    for piece in model.layout.pieces(table):
        X, faults = model.layout.encode(piece) if on_invalid == "skip" else (model.layout.matrix(piece), {})
        causes = reasons(faults, len(piece))
        causes = causes if unread is None else pc.coalesce(whole(piece[unread]), causes)
        kept = nulls(causes)
        columns = _outputs(model, X if kept.all() else X[kept], outputs) if kept.any() else {}
        if not kept.all():
            position = pa.array(np.cumsum(kept) - 1, mask=~kept)
            columns = {name: values.take(position) for name, values in columns.items()} | {"unusable": causes}
        parts.append(pa.table([columns.get(f.name, pa.nulls(len(piece), f.type)) for f in schema], schema=schema))
    return pa.concat_tables(parts)


def _outputs(model: Model, X: Matrix, wanted: Sequence[str]) -> dict[str, pa.Array]:
    columns = {}
    if "rawPrediction" in wanted or "probability" in wanted:
        found = model.predict_all(X)
        index, columns["rawPrediction"] = found.index, _rows(found.scores)
        if found.probability is not None:
            columns["probability"] = _rows(found.probability)
    else:
        index = model.predict(X)
    if "codes" in wanted:
        columns["codes"] = _rows(model.apply(model.machine.codes, X))  # type: ignore[attr-defined]
    as_numbers = np.arange(len(model.labels)) if model.labels.dtype.kind in "UO" else model.labels
    columns["prediction"] = pa.array(as_numbers.astype(np.float64)[index])
    columns["predictedLabel"] = _labels(model).take(index)
    return columns


def _labels(model: Model) -> pa.Array:
    labels = model.labels
    return pa.array(labels.astype(np.int64) if labels.dtype.kind == "u" else labels)  # Spark has no unsigned types


def _rows(values: np.ndarray) -> pa.Array:
    offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return pa.ListArray.from_arrays(offsets, values.astype(np.float64).ravel())
