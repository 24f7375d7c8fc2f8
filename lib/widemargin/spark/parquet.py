"""Parquet files as a DataFrame, also those that Spark alone would refuse, as pandas often writes them."""

import json
import re
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import dataset
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from widemargin.core.errors import InputError
from widemargin.files.batches import FAULT, FILE, LINE, WRITTEN
from widemargin.files.columns import Wanted
from widemargin.files.listing import File
from widemargin.spark.file_frames import Files
from widemargin.spark.frames import column
from widemargin.spark.session import session

#: The driver reads the footers of this many local files at most.
_INSPECTED = 1_000


def read_parquet(files: Files, wanted: Wanted) -> DataFrame:
    """The rows, with the same columns of origin as those of text files. Folders named key=value give columns."""
    location = files.location
    is_keyed = "=" in files.files[0].path.removeprefix(location.text) and not re.search(r"[*?]", location.text)
    base = location.text if is_keyed else None
    schemas, keys = [], pa.schema([])
    if location.is_plain_path:
        schemas = [_schema(file) for file in files.files[:_INSPECTED]]
        if base:
            found = dataset.dataset([file.path for file in files.files], partitioning="hive", partition_base_dir=base)
            keys = pa.schema([field for field in found.schema if field.name not in schemas[0].names])
        for file, schema in zip(files.files, schemas):
            wanted.check(schema.names + keys.names, file.path)
    types = {(field.name, field.type) for schema in schemas for field in schema}
    if len(types) > len(dict(types)) or any(getattr(kind, "unit", None) == "ns" for _, kind in types):
        try:
            common = pa.unify_schemas(
                [*(pa.schema(map(_plain, s)) for s in schemas), keys], promote_options="permissive"
            )
        except pa.ArrowException as error:
            raise InputError(f"the files of {location} differ in their types: {error}") from error
        rows = pa.schema([*map(_in_microseconds, common), (FILE, pa.string())])
        frame = files.frame(partial(_batches, common, rows, base), from_arrow_schema(rows))
    else:
        options = {"basePath": location.uri} if base else {}
        frame = session().read.options(mergeSchema=len(files.files) > 1, **options).parquet(*files.uris)
        path = F.url_decode(F.replace(F.col("_metadata.file_path"), F.lit("+"), F.lit("%2B")))
        frame = frame.withColumn(FILE, F.regexp_replace(path, "^file:/+", "/") if location.is_plain_path else path)
    for name, shape in _shapes(schemas[0]).items() if schemas else ():
        frame = frame.withColumn(name, column(name).alias(name, metadata={"shape": shape}))
    absent = {LINE: "long", FAULT: "string", WRITTEN: "string"}
    return frame.withColumns({name: F.lit(None).cast(kind) for name, kind in absent.items()})


def _schema(file: File) -> pa.Schema:
    try:
        return pq.ParquetFile(file.path, coerce_int96_timestamp_unit="us").schema_arrow
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.path} cannot be read as Parquet: {error}") from error


def _plain(field: pa.Field) -> pa.Field:
    return field.with_type(_plain_type(field.type))


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """Spark has no unsigned or dictionary types."""
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if hasattr(kind, "value_type"):
        return pa.list_(_plain_type(kind.value_type))
    return pa.int64() if pa.types.is_unsigned_integer(kind) else kind


def _in_microseconds(field: pa.Field) -> pa.Field:
    if pa.types.is_timestamp(field.type):
        return field.with_type(pa.timestamp("us", "UTC"))
    return field.with_type(pa.string()) if pa.types.is_null(field.type) else field


def _batches(common: pa.Schema, rows: pa.Schema, base: str | None, file: File) -> Iterator[pa.RecordBatch]:
    keys = {"partitioning": "hive", "partition_base_dir": base} if base else {}
    for batch in dataset.dataset([file.path], common, **keys).to_batches(batch_size=10_000, batch_readahead=1):
        yield batch.append_column(FILE, pa.repeat(file.path, len(batch))).cast(rows, safe=False)


def _shapes(schema: pa.Schema) -> dict[str, list[int]]:
    """The file's metadata may give each list column the shape of a sample: ``shape`` = {"pixels": [28, 28]}."""
    try:
        given = json.loads((schema.metadata or {})[b"shape"])
        return {name: [int(size) for size in given[name]] for name in schema.names if name in given}
    except (KeyError, TypeError, ValueError):  # the key is absent, or another program's
        return {}
