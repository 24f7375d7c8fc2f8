"""A DataFrame's layout, and its rows as a dataset."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from widemargin.core.errors import InputError
from widemargin.core.progress import phase
from widemargin.spark.dataset import SparkDataset, cached_dataset, gathered, reduce
from widemargin.spark.shipping import task_slots
from widemargin.tables.census import Census, choose_layout, kind_of, merge_censuses, take_census
from widemargin.tables.layout import Layout, require_columns

#: The width of an array column is read from this many rows.
_GLANCE_ROWS = 32
_VECTOR = "struct<type: tinyint, size: int, indices: array<int>, values: array<double>>"


def column(name: str) -> Column:
    """The column of exactly this name, dots and backticks included."""
    return F.col("`" + name.replace("`", "``") + "`")


def select(frame: DataFrame, names: Iterable[str | None]) -> DataFrame:
    """The named columns, with Vectors as plain structs. A missing one is refused by name."""
    wanted = list(dict.fromkeys(name for name in names if name is not None))
    require_columns(frame.columns, wanted)
    vectors = {field.name for field in frame.schema if isinstance(field.dataType, T.UserDefinedType)}
    if wanted == frame.columns and not vectors:
        return frame
    return frame.select(*(_as_struct(name) if name in vectors else column(name) for name in wanted))


def frame_layout(
    frame: DataFrame,
    label: str,
    features: Sequence[str] | None = None,
    weight: str | None = None,
    glance: bool = True,
) -> Layout:
    """The layout of the named ``features``, or else of every other column that can serve as one.

    Plain columns cost one pass. With ``glance``, a table of arrays and Vectors costs a look at its first rows instead.
    An array column's metadata may give a sample's ``shape``.
    """
    if frame.isStreaming:
        raise InputError("a streaming DataFrame cannot be fitted: call update from foreachBatch")
    fields = frame.schema.fields
    schema = pa.schema([(field.name, _arrow_type(field.dataType)) for field in fields])

    def census_of(names: list[str]) -> Census | None:
        chosen = select(frame, [*names, weight])
        if glance and all(kind_of(schema.field(name).type) == "array" for name in names):
            first = take_census(chosen.limit(_GLANCE_ROWS).toArrow(), names, weight)
            if all(len(tally.shapes) == 1 and not tally.nulls for tally in first.values()):
                return first
        slots = task_slots(frame.sparkSession)
        return reduce(chosen.coalesce(slots), slots, partial(_censuses, names, weight), merge_censuses, packed=False)

    shapes = {field.name: field.metadata["shape"] for field in fields if "shape" in (field.metadata or {})}
    with phase("inspecting"):
        layout = choose_layout(schema, census_of, features, label, weight, shapes)
    return replace(layout, label_type=frame.schema[label].dataType.simpleString())


def frame_dataset(frame: DataFrame, layout: Layout) -> AbstractContextManager[SparkDataset]:
    """The rows as a source for fitting, cached for the length of a ``with`` block."""
    if layout.label is None:
        raise InputError("the model does not know its label column")
    return cached_dataset(select(frame, [*layout.names, layout.label, layout.weight]), layout.blocks)


def _as_struct(name: str) -> Column:
    # A Vector's own fields are declared never null, which Arrow rejects when the Vector is.
    return F.unwrap_udt(column(name)).cast(_VECTOR).alias(name)


def _arrow_type(kind: T.DataType) -> pa.DataType:
    try:
        return to_arrow_type(kind)
    except TypeError:  # such a column cannot be a feature, like a binary one
        return pa.binary()


def _censuses(names: list[str], weight: str | None, batches: Iterator[pa.RecordBatch]) -> Iterator[Census]:
    return (take_census(table, names, weight) for table in gathered(batches))
