"""Parquet files as a DataFrame, also those that Spark alone would refuse, as pandas often writes them."""

import json
import re
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import dataset
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from widemargin.core.errors import InputError
from widemargin.files.batches import FAULT, FILE, LINE, WRITTEN
from widemargin.files.columns import Wanted
from widemargin.files.listing import File
from widemargin.spark.frames import column
from widemargin.spark.inputs.file_frames import Files
from widemargin.spark.memory_frame import ROW_VALUES, Frame, MemoryFrame
from widemargin.spark.session import session
from widemargin.tables.arrays import is_vector
from widemargin.tables.census import kind_of

#: The key under which Spark keeps its own schema in a file, with Vectors and the columns' metadata.
SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
#: The driver reads the footers of this many local files at most.
MOST_FOOTERS = 1_000
_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.int64(),
    pa.float16(): pa.float32(),
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.date64(): pa.date32(),
}


def read_parquet(files: Files, wanted: Wanted) -> Frame:
    """The rows, on Spark with the same columns of origin as text files have. Folders named key=value give columns."""
    location = files.location
    is_keyed = "=" in files.files[0].path.removeprefix(location.text) and not re.search(r"[*?]", location.text)
    base = location.text if is_keyed else None
    footers = [_footer(file) for file in files.files[:MOST_FOOTERS]] if location.is_plain_path else []
    schemas, keys = [schema for schema, _ in footers], pa.schema([])
    if schemas and base:
        found = dataset.dataset([file.path for file in files.files], partitioning="hive", partition_base_dir=base)
        keys = pa.schema([field for field in found.schema if field.name not in schemas[0].names])
    for file, schema in zip(files.files, schemas):
        wanted.check(schema.names + keys.names, file.path)
    types = {(field.name, field.type) for schema in schemas for field in schema}
    is_odd = len(types) > len(dict(types)) or any(getattr(kind, "unit", None) == "ns" for _, kind in types)
    is_small = len(footers) == len(files.files) and files.can_load(sum(values for _, values in footers))
    is_small = is_small and all(kind_of(kind) for _, kind in types)
    shapes = _shapes(schemas[0]) if schemas else {}
    if is_odd or is_small:
        common = _common([*(pa.schema(map(_plain, schema)) for schema in schemas), keys], location.text)
        rows = pa.schema([*map(_in_microseconds, common), (FILE, pa.string())])
        read, spark_schema = partial(_batches, common, rows, base), _spark_schema(rows, schemas[0], shapes)
        if is_small:
            return MemoryFrame(files.loaded(read, rows), spark_schema)
        frame = files.frame(read, spark_schema)
    else:
        options = {"basePath": location.uri} if base else {}
        frame = session().read.options(mergeSchema=len(files.files) > 1, **options).parquet(*files.uris)
        path = F.url_decode(F.replace(F.col("_metadata.file_path"), F.lit("+"), F.lit("%2B")))
        frame = frame.withColumn(FILE, F.regexp_replace(path, "^file:/+", "/") if location.is_plain_path else path)
        for name, shape in shapes.items():
            frame = frame.withColumn(name, column(name).alias(name, metadata={"shape": shape}))
    absent = {LINE: "long", FAULT: "string", WRITTEN: "string"}
    return frame.withColumns({name: F.lit(None).cast(kind) for name, kind in absent.items()})


def values_in(footer: pq.FileMetaData) -> int:
    """About how many doubles would take the space of a file's rows."""
    chunks = [footer.row_group(at).column(j) for at in range(footer.num_row_groups) for j in range(footer.num_columns)]
    values = sum(max(chunk.num_values, chunk.total_uncompressed_size // 8) for chunk in chunks)
    return values + ROW_VALUES * footer.num_rows


def _footer(file: File) -> tuple[pa.Schema, int]:
    try:
        opened = pq.ParquetFile(file.path, coerce_int96_timestamp_unit="us")
        return opened.schema_arrow, values_in(opened.metadata)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.path} cannot be read as Parquet: {error}") from error


def _common(schemas: list[pa.Schema], where: str) -> pa.Schema:
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"the files of {where} differ in their types: {error}") from error


def _spark_schema(rows: pa.Schema, written: pa.Schema, shapes: dict[str, list[int]]) -> T.StructType:
    notes = {
        field["name"]: field["metadata"]
        for field in json.loads((written.metadata or {}).get(SPARK_SCHEMA, "{}")).get("fields", [])
    }
    notes |= {name: {"shape": shape} for name, shape in shapes.items()}
    kinds = [VectorUDT() if is_vector(field.type) else from_arrow_type(field.type) for field in rows]
    return T.StructType([T.StructField(name, kind, metadata=notes.get(name)) for name, kind in zip(rows.names, kinds)])


def _plain(field: pa.Field) -> pa.Field:
    return field.with_type(_plain_type(field.type))


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """The type as Spark has it."""
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if hasattr(kind, "value_type"):
        return pa.list_(_plain_type(kind.value_type))
    return _WIDER.get(kind, kind)


def _in_microseconds(field: pa.Field) -> pa.Field:
    if pa.types.is_timestamp(field.type):
        return field.with_type(pa.timestamp("us", "UTC"))
    return field.with_type(pa.string()) if pa.types.is_null(field.type) else field


def _batches(common: pa.Schema, rows: pa.Schema, base: str | None, file: File) -> Iterator[pa.RecordBatch]:
    keys = {"partitioning": "hive", "partition_base_dir": base} if base else {}
    try:
        for batch in dataset.dataset([file.path], common, **keys).to_batches(batch_size=10_000, batch_readahead=1):
            yield batch.append_column(FILE, pa.repeat(file.path, len(batch))).cast(rows, safe=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.path} cannot be read as Parquet: {error}") from error


def _shapes(schema: pa.Schema) -> dict[str, list[int]]:
    """The file's metadata may give each list column the shape of a sample: ``shape`` = {"pixels": [28, 28]}."""
    try:
        given = json.loads((schema.metadata or {})[b"shape"])
        return {name: [int(size) for size in given[name]] for name in schema.names if name in given}
    except (KeyError, TypeError, ValueError):  # the key is absent, or another program's
        return {}
