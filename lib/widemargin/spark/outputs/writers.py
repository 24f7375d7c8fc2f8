"""Write a result: a Delta table, unless the destination's name says Parquet, CSV or JSON Lines."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, DataFrameWriter
from pyspark.sql import functions as F
from pyspark.sql import types as T

from widemargin.core.errors import InputError
from widemargin.files.listing import COMPRESSIONS, is_data, named_format
from widemargin.spark.delta.commits import locked
from widemargin.spark.delta.disk_table import DiskTable
from widemargin.spark.delta.table import ODD_NAME, DeltaTable
from widemargin.spark.frames import column
from widemargin.spark.locations import Location, check_delta_place, has_delta_log, locate
from widemargin.spark.memory_frame import Frame, MemoryFrame, on_spark
from widemargin.spark.outputs import disk_files


def check_destination(where: str, mode: str, inputs: Iterable[str] = ()) -> None:
    """Refuse what can be known without Spark. ``mode`` is "error", "overwrite" or "append"."""
    location = locate(where)
    form = _format(location)
    for other in map(locate, inputs):
        ours, theirs = (Path(os.path.realpath(place.local or place.text)) for place in (location, other))
        if ours.is_relative_to(theirs) or theirs.is_relative_to(ours):
            raise InputError(f"the output {where} overlaps {other}, which this job reads")
    if form == "libsvm" or Path(where).suffix.lower() in {*COMPRESSIONS, ".xlsx", ".xls"} - {".gz"}:
        raise InputError(
            f"the output {where} cannot be written: name a Delta table, or a .parquet, .csv or .jsonl file"
        )
    if mode == "append" and form != "delta":
        raise InputError("only a Delta table can be appended to")
    if form == "delta":
        check_delta_place(location, "output")
    if (path := location.local) is None or not (has_delta_log(path) if form == "delta" else path.exists()):
        return
    if mode == "error":
        raise InputError(f"the output {where} exists: add --mode overwrite" + " or --mode append" * (form == "delta"))
    others = form != "delta" and path.is_dir() and [name for name in os.listdir(path) if not name.startswith("part-")]
    if others and (any(map(is_data, others)) or has_delta_log(path)):
        raise InputError(f"the output {where} is a folder with other files in it, so it is not overwritten")


def write(frame: Frame, where: str, mode: str = "error") -> Location:
    """A local result appears whole or not at all, and local text is one file."""
    location = locate(where, None if isinstance(frame, MemoryFrame) else frame.sparkSession)
    if (form := _format(location)) == "delta":
        with locked(location):
            _write_delta(frame, location, mode)
        return location
    name = location.text.lower().removesuffix(".gz")
    packed = name != location.text.lower() and form != "parquet"
    separator = "\t" if name.endswith((".tsv", ".tab")) else ","
    if (path := location.local) is None:
        _writer(on_spark(frame), form, separator, packed).mode(mode).save(location.uri)
        return location
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".widemargin-", dir=path.parent) as scratch:
        result = Path(scratch, "whole")
        if isinstance(frame, MemoryFrame) and form == "parquet":
            disk_files.write_parquet(frame, result)
        elif isinstance(frame, MemoryFrame):
            disk_files.write_text(frame.table, result, form, separator, packed)
        elif form == "parquet":
            frame.write.parquet(Location(str(result)).uri)
        else:
            header, body = Path(scratch, "header"), Path(scratch, "body")
            if form == "csv":
                _writer(frame.limit(0), form, separator, packed).save(Location(str(header)).uri)
            _writer(frame, form, separator, packed).option("header", False).save(Location(str(body)).uri)
            _join([*header.glob("part-*"), *sorted(body.glob("part-*"))], result)
        if path.is_dir() or (path.exists() and result.is_dir()):
            path.rename(Path(scratch, "old"))
        result.replace(path)
    return location


def _write_delta(frame: Frame, location: Location, mode: str) -> None:
    is_plain = '"udt"' not in frame.schema.json() and not any(map(ODD_NAME.search, frame.columns))
    table = DiskTable.at(location) if isinstance(frame, MemoryFrame) and is_plain else None
    # Spark refuses other types than the table's, where delta-rs would cast to them.
    if table and (mode != "append" or table.takes(frame.schema)):
        table.write(frame.table, mode)
        return
    rows = on_spark(frame)
    options = {"overwriteSchema": True} if mode == "overwrite" else {"mergeSchema": True}
    DeltaTable(rows.sparkSession, location).write(rows, mode, options)


def _writer(frame: DataFrame, form: str, separator: str, packed: bool) -> DataFrameWriter:
    options = {"compression": "gzip"} if packed else {}
    if form == "csv":
        frame = frame.select([_cell(field) for field in frame.schema])
        options |= {"escape": '"', "sep": separator, "header": "true"}
        options |= {"ignoreLeadingWhiteSpace": "false", "ignoreTrailingWhiteSpace": "false"}
    return frame.write.format({"jsonl": "json"}.get(form, form)).options(**options)


def _format(location: Location) -> str:
    if location.is_table or (location.local and has_delta_log(location.local)):
        return "delta"
    return named_format(location.text) or "delta"


def _cell(field: T.StructField) -> Column:
    value = column(field.name)
    if isinstance(field.dataType, T.StringType):
        value = F.regexp_replace(value, disk_files.FORMULA, "'$1")
    elif isinstance(field.dataType, T.ArrayType | T.MapType | T.StructType):
        value = F.to_json(value)
    elif isinstance(field.dataType, VectorUDT):
        value = F.to_json(F.unwrap_udt(value))  # a sparse one may be too wide to spell out
    elif isinstance(field.dataType, T.BinaryType):
        value = F.base64(value)
    return value.alias(disk_files.heading(field.name))


def _join(parts: list[Path], whole: Path) -> None:
    with whole.open("wb") as output:
        for part in parts:
            with part.open("rb") as source:
                shutil.copyfileobj(source, output)
