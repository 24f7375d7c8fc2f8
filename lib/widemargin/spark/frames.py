"""A DataFrame's layout, and its rows as a dataset."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from widemargin.core.dataset import Dataset
from widemargin.core.errors import InputError
from widemargin.core.progress import phase
from widemargin.spark.engine.dataset import cached_dataset, gathered, reduce
from widemargin.spark.engine.shipping import reading_tasks
from widemargin.spark.memory_frame import Frame, MemoryFrame, on_spark
from widemargin.tables.arrays import VECTOR
from widemargin.tables.census import Census, choose_layout, kind_of, merge_censuses, take_census
from widemargin.tables.layout import Layout, require_columns

#: The width of an array column is read from this many rows.
_GLANCE_ROWS = 32


def column(name: str) -> Column:
    """The column of exactly this name, dots and backticks included."""
    return F.col("`" + name.replace("`", "``") + "`")


def arrow_columns(frame: DataFrame, names: Sequence[str]) -> list[Column]:
    """The named columns, fit to be sent to Python. A missing one is refused by name.

    They are named by position, since ``mapInArrow`` parses the names that it is given. A Vector becomes a plain
    struct, since its own fields are declared never null, which Arrow rejects when the Vector is.
    """
    require_columns(frame.columns, names)
    vectors = {field.name for field in frame.schema if isinstance(field.dataType, VectorUDT)}
    columns = [_as_struct(column(name)) if name in vectors else column(name) for name in names]
    return [values.alias(f"c{at}") for at, values in enumerate(columns)]


def collected(frame: DataFrame, names: Sequence[str]) -> MemoryFrame:
    """The named columns, on the driver."""
    table = frame.select(arrow_columns(frame, names)).toArrow().rename_columns(names)
    return MemoryFrame(table, T.StructType([frame.schema[name] for name in names]))


def frame_layout(
    frame: Frame,
    label: str,
    features: Sequence[str] | None = None,
    weight: str | None = None,
    glance: bool = True,
) -> Layout:
    """The layout of the named ``features``, or else of every other column that can serve as one.

    Plain columns cost one pass. With ``glance``, arrays and Vectors cost a look at their first rows instead.
    An array column's metadata may give a sample's ``shape``.
    """
    if frame.isStreaming:
        raise InputError("a streaming DataFrame cannot be fitted: call update from foreachBatch")
    fields = frame.schema.fields
    schema = pa.schema([(field.name, _arrow_type(field.dataType)) for field in fields])

    def census_of(names: list[str]) -> Census | None:
        if isinstance(frame, MemoryFrame):
            return take_census(frame.table, names, weight)
        read = names if weight is None or weight in names else [*names, weight]
        chosen = frame.select(arrow_columns(frame, read))
        count = partial(_census, read, names, weight)
        arrays = [name for name in names if glance and kind_of(schema.field(name).type) == "array"]
        if 0 < len(arrays) < len(names):  # a plain column beside wide arrays must not cost a pass over those
            parts = census_of(arrays), census_of([name for name in names if name not in arrays])
            return parts[0] and parts[1] and parts[0] | parts[1]
        if arrays:
            first = count(chosen.limit(_GLANCE_ROWS).toArrow())
            if all(len(tally.shapes) == 1 and not tally.nulls for tally in first.values()):
                return first
        slots = reading_tasks(frame.sparkSession)
        return reduce(chosen.coalesce(slots), slots, lambda rows: map(count, gathered(rows)), merge_censuses, False)

    with phase("inspecting"):
        layout = choose_layout(
            schema, census_of, features, label, weight, {field.name: field.metadata for field in fields}
        )
    return replace(layout, label_type=frame.schema[label].dataType.simpleString())


def frame_dataset(frame: Frame, layout: Layout) -> AbstractContextManager[Dataset]:
    """The rows as a source for fitting, cached for the length of a ``with`` block."""
    if layout.label is None:
        raise InputError("the model does not know its label column")
    require_same_vocabulary(frame, layout)
    if isinstance(frame, MemoryFrame) and frame.can_grow(layout.plain_width):  # a category becomes many columns
        return nullcontext(layout.source(frame.table))
    frame, names = on_spark(frame), layout.training_names
    return cached_dataset(
        frame.select(arrow_columns(frame, names)), lambda rows: layout.blocks(rows.rename_columns(names))
    )


def require_same_vocabulary(frame: Frame, layout: Layout) -> None:
    """Image features from another vocabulary have the right widths, and would be scored wrongly in silence."""
    given = {field.name: field.metadata.get("fingerprint") for field in frame.schema}
    for own in layout.columns:
        if len({getattr(own, "fingerprint", None), given.get(own.name)} - {None}) > 1:
            raise InputError(
                f"the column {own.name} was extracted with another vocabulary than the model's: "
                "pass the model's to extract --vocabulary"
            )


def _as_struct(vector: Column) -> Column:
    fields = F.unwrap_udt(vector)  # taken one by one, since a cast would box every value
    return F.when(vector.isNotNull(), F.struct(*(fields[name].alias(name) for name in VECTOR.names)))


def _arrow_type(kind: T.DataType) -> pa.DataType:
    if isinstance(kind, T.TimestampType):  # Spark's conversion wants a time zone, under a name that varies by release
        return pa.timestamp("us", "UTC")
    try:
        return to_arrow_type(kind)
    except (TypeError, AssertionError):  # such a column cannot be a feature, like a binary one
        return pa.binary()


def _census(read: list[str], names: list[str], weight: str | None, table: pa.Table) -> Census:
    return take_census(table.rename_columns(read), names, weight)
