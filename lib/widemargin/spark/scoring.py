"""Add columns that a model or a layout computes from a DataFrame's rows. Streaming DataFrames work too."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.ml.functions import array_to_vector
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from widemargin.algorithms.model import Model
from widemargin.algorithms.outputs import OUTPUTS, output_schema, score_table
from widemargin.core.errors import InputError
from widemargin.spark.engine.shipping import ship
from widemargin.spark.frames import arrow_columns, column, require_same_vocabulary
from widemargin.spark.memory_frame import Frame, MemoryFrame, on_spark
from widemargin.tables.arrays import whole
from widemargin.tables.layout import Layout, reasons


def score(
    model: Model,
    frame: Any,
    outputs: Mapping[str, str] | None = None,
    on_invalid: str = "error",
    vectors: bool = True,
    unread: str | None = None,
) -> Any:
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
    unread : str, optional
        A column that says why a row could not be read. With "skip", such a row is not scored.
    """
    require_same_vocabulary(frame, model.layout)
    available = output_schema(model)
    wanted = dict(zip(OUTPUTS, OUTPUTS)) if outputs is None else outputs
    fields = [field for field in available if field.name in wanted]
    _require_new(frame, [wanted[field.name] for field in fields])
    names = [field.name for field in fields]
    stored_as_other = (model.layout.label_type or "").startswith(("date", "decimal", "timestamp"))
    if isinstance(frame, MemoryFrame) and frame.can_grow(2 * len(model.labels)) and not (vectors or stored_as_other):
        for field, values in zip(fields, score_table(model, names, on_invalid, frame.table, unread).columns):
            frame = frame.appended(wanted[field.name], values)
        return frame

    def finish(field: pa.Field, value: Column) -> Column:
        if vectors and pa.types.is_list(field.type):
            return F.when(value.isNotNull(), array_to_vector(value))
        return value.cast(model.layout.label_type) if field.name == "predictedLabel" and stored_as_other else value

    compute = partial(
        score_table, replace(model, machine=model.machine.for_scoring()), names, on_invalid, unread=unread
    )
    extended, result = _with_struct(on_spark(frame), [*model.layout.names, *filter(None, [unread])], compute, fields)
    added = {wanted[field.name]: finish(field, column(result)[field.name]) for field in fields}
    return extended.withColumns(added).drop(result)


def mark_unusable(frame: DataFrame, layout: Layout, name: str = "reason") -> DataFrame:
    """The frame with a column that says why a row cannot be learnt from, and is null for the others."""
    _require_new(frame, [name])
    inputs = layout.training_names
    extended, result = _with_struct(frame, inputs, partial(_reasons, layout), [pa.field("reason", pa.string())])
    return extended.withColumn(name, column(result)["reason"]).drop(result)


def _require_new(frame: Frame, names: list[str]) -> None:
    taken = {name.lower() for name in frame.columns}  # Spark would replace a column that differs only in case
    if clashes := [name for name in names if name.lower() in taken]:
        raise InputError(f"the output column {clashes[0]} already exists")


def _reasons(layout: Layout, table: pa.Table) -> pa.Table:
    check = layout.encode if layout.label is None else layout.labelled
    found = [reasons(check(piece)[-1], len(piece)) for piece in layout.pieces(table)]
    return pa.table({"reason": pa.chunked_array(found, pa.string())})


def _with_struct(
    frame: DataFrame, inputs: list[str], compute: Callable[[pa.Table], pa.Table], fields: Sequence[pa.Field]
) -> tuple[DataFrame, str]:
    """The frame with a struct of ``fields`` computed from the ``inputs``, and the struct's name."""
    name, struct = f"widemargin_{uuid.uuid4().hex}", from_arrow_type(pa.struct(fields))
    packed = F.struct(arrow_columns(frame, inputs))
    shipped = ship(frame.sparkSession, compute)  # the frame is lazy, so Spark frees this when nothing refers to it

    def structs(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
        return map(partial(_compute_struct, shipped.get(), inputs), batches)

    def appended(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        function = partial(_compute_struct, shipped.get(), inputs)
        return (batch.set_column(batch.num_columns - 1, name, function(batch.columns[-1])) for batch in batches)

    if hasattr(F, "arrow_udf"):
        if '"udt"' in frame.schema.json():
            # Straight after a Parquet scan, Spark 4.2 runs the UDF by column and fails on any Vector beside it.
            # A filter that cannot be optimised away puts it back on rows.
            frame = frame.where(F.spark_partition_id() >= 0)
        scorer = F.arrow_udf(structs, struct)  # type: ignore[call-overload]
        return frame.withColumn(name, scorer(packed)), name
    # Spark 4.0 has only pandas UDFs, which cannot tell NaN from null. So there, all columns pass through Python.
    wide = frame.withColumn(name, packed).toDF(*(f"c{at}" for at in range(len(frame.columns) + 1)))
    schema = T.StructType(wide.schema.fields[:-1]).add(name, struct)
    return wide.mapInArrow(appended, schema).toDF(*frame.columns, name), name


def _compute_struct(compute: Callable[[pa.Table], pa.Table], inputs: list[str], rows: pa.StructArray) -> pa.Array:
    result = compute(pa.Table.from_arrays(rows.flatten(), inputs))
    return pa.StructArray.from_arrays([whole(values) for values in result.columns], result.column_names)
