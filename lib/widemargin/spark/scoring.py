"""Add columns that a model or a layout computes from a DataFrame's rows. Streaming DataFrames work too."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.ml.functions import array_to_vector
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from widemargin.algorithms.model import Model
from widemargin.algorithms.outputs import output_schema, score_table
from widemargin.core.errors import InputError
from widemargin.spark.frames import column
from widemargin.spark.shipping import Shipped, ship
from widemargin.tables.arrays import whole
from widemargin.tables.layout import Layout, reasons, require_columns

OUTPUTS = ("prediction", "predictedLabel", "rawPrediction", "probability")


def score(
    model: Model,
    frame: DataFrame,
    outputs: Mapping[str, str] | None = None,
    on_invalid: str = "error",
    vectors: bool = True,
) -> DataFrame:
    """The frame with the model's outputs added.

    Parameters
    ----------
    outputs : mapping, optional
        The column name for each wanted output. By default those of ``OUTPUTS`` that the model has, under their own
        names. "unusable" is why a row was not scored.
    on_invalid : {"error", "skip"}
        Whether a row that cannot be scored fails the query, or gets null outputs.
    vectors : bool
        Whether scores and probabilities are Vectors or arrays.
    """
    available = output_schema(model)
    wanted = dict(zip(OUTPUTS, OUTPUTS)) if outputs is None else outputs
    fields = [field for field in available if field.name in wanted]
    for name in {wanted[field.name] for field in fields} & set(frame.columns):
        raise InputError(f"the output column {name} already exists")
    compute = partial(score_table, model, [field.name for field in fields], on_invalid)

    def finish(field: pa.Field, value: Column) -> Column:
        if vectors and pa.types.is_list(field.type):
            return F.when(value.isNotNull(), array_to_vector(value))
        stored_as_other = (model.layout.label_type or "").startswith(("date", "decimal", "timestamp"))
        return value.cast(model.layout.label_type) if field.name == "predictedLabel" and stored_as_other else value

    extended, result = _with_struct(frame, model.layout.names, compute, fields)
    added = {wanted[field.name]: finish(field, column(result)[field.name]) for field in fields}
    return extended.withColumns(added).drop(result)


def mark_unusable(frame: DataFrame, layout: Layout, name: str = "reason") -> DataFrame:
    """The frame with a column that says why a row cannot be learnt from, and is null for the others."""
    inputs = [*layout.names, *filter(None, [layout.label, layout.weight])]
    extended, result = _with_struct(frame, inputs, partial(_reasons, layout), [pa.field("reason", pa.string())])
    return extended.withColumn(name, column(result)["reason"]).drop(result)


def _reasons(layout: Layout, table: pa.Table) -> pa.Table:
    check = layout.encode if layout.label is None else layout.labelled
    return pa.table(
        {"reason": pa.chunked_array([reasons(check(p)[-1], len(p)) for p in layout.pieces(table)], pa.string())}
    )


def _with_struct(
    frame: DataFrame, inputs: Sequence[str], compute: Callable[[pa.Table], pa.Table], fields: Sequence[pa.Field]
) -> tuple[DataFrame, str]:
    """The frame with a struct of ``fields`` computed from the ``inputs``, and the struct's name."""
    require_columns(frame.columns, inputs)
    name = f"widemargin_{uuid.uuid4().hex}"
    struct = from_arrow_type(pa.struct(fields))
    shipped = ship(frame.sparkSession, compute)  # the frame is lazy, so Spark frees this when nothing refers to it
    schema = T.StructType([*frame.schema.fields, T.StructField(name, struct)])
    return frame.mapInArrow(partial(_append, shipped, list(dict.fromkeys(inputs)), name), schema), name


def _append(shipped: Shipped, inputs: list[str], name: str, batches: Iterator[pa.RecordBatch]) -> Iterator[Any]:
    compute = shipped.get()
    for batch in filter(len, batches):
        result = compute(pa.Table.from_batches([batch.select(inputs)]))
        yield batch.append_column(name, whole(result.to_struct_array()))
