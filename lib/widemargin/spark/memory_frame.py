"""Rows that are few enough to be worked on in this process, which spares the seconds that Spark takes to start."""

from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from widemargin.spark.locations import Location
from widemargin.spark.session import scratch_folder, session

#: Up to this many values, 800 MB as doubles, are worked on in memory unless the user asks for Spark.
LOADED_VALUES = 100_000_000
#: A row counts as this many more, for its origin, key and weight.
ROW_VALUES = 10


@dataclass(frozen=True)
class MemoryFrame:
    """An Arrow table with the schema that Spark would give it, and those methods of a DataFrame that inputs need."""

    table: pa.Table
    schema: T.StructType
    isStreaming = False

    @property
    def columns(self) -> list[str]:
        return self.table.column_names

    def count(self) -> int:
        return len(self.table)

    def can_grow(self, width: int) -> bool:
        """Whether this many more values for each row may be held too."""
        return self.count() * width <= LOADED_VALUES

    def drop(self, *names: str) -> "MemoryFrame":
        kept = [at for at, name in enumerate(self.columns) if name not in names]
        return MemoryFrame(self.table.select(kept), T.StructType([self.schema[at] for at in kept]))

    def toDF(self, *names: str) -> "MemoryFrame":
        fields = [T.StructField(name, old.dataType, metadata=old.metadata) for name, old in zip(names, self.schema)]
        return MemoryFrame(self.table.rename_columns(names), T.StructType(fields))

    def appended(self, name: str, values: pa.Array | pa.ChunkedArray) -> "MemoryFrame":
        fields = [*self.schema, T.StructField(name, from_arrow_type(values.type))]
        return MemoryFrame(self.table.append_column(name, values), T.StructType(fields))


Frame: TypeAlias = DataFrame | MemoryFrame


def on_spark(frame: Frame) -> DataFrame:
    """The rows as a DataFrame of a session on this machine."""
    if not isinstance(frame, MemoryFrame):
        return frame
    folder = scratch_folder()  # createDataFrame takes no Vectors from Arrow
    pq.write_table(frame.table, f"{folder}/rows.parquet", row_group_size=10_000)
    return session().read.schema(frame.schema).parquet(Location(folder).uri)


def with_constant(frame: Frame, name: str, value: pa.Scalar) -> Frame:
    if isinstance(frame, MemoryFrame):
        return frame.appended(name, pa.repeat(value, frame.count()))
    return frame.withColumn(name, F.lit(value.as_py()).cast(from_arrow_type(value.type)))
