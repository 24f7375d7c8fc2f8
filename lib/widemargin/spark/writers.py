"""Write a result: a Delta table, unless the destination's name says Parquet, CSV or JSON Lines."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from widemargin.core.errors import InputError
from widemargin.files.listing import COMPRESSIONS, is_data, named_format
from widemargin.spark.delta_table import DeltaTable
from widemargin.spark.frames import column
from widemargin.spark.locations import Location, check_delta_place, has_delta_log, locate

#: Text that a spreadsheet would run as a formula. A signed number is not.
_FORMULA = r"^(?=[=@\t\r]|[-+](?![\d.]*$))"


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


def write(frame: DataFrame, where: str, mode: str = "error") -> Location:
    """A local result appears whole or not at all, and local text is one file."""
    location = locate(where, frame.sparkSession)
    if (form := _format(location)) == "delta":
        table = DeltaTable(frame.sparkSession, location)
        with table.locked():
            table.write(frame, mode, {"overwriteSchema": True} if mode == "overwrite" else {"mergeSchema": True})
        return location
    name = location.text.lower().removesuffix(".gz")
    options = {"compression": "gzip"} if name != location.text.lower() and form != "parquet" else {}
    if form == "csv":
        frame = frame.select([_cell(field) for field in frame.schema])
        options |= {"escape": '"', "sep": "\t" if name.endswith((".tsv", ".tab")) else ",", "header": "true"}
        options |= {"ignoreLeadingWhiteSpace": "false", "ignoreTrailingWhiteSpace": "false"}
    writer = frame.write.format({"jsonl": "json"}.get(form, form)).options(**options)
    if (path := location.local) is None:
        writer.mode(mode).save(location.uri)
        return location
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".widemargin-", dir=path.parent) as scratch:
        result = parts = Path(scratch, "parts")
        if form == "parquet":
            writer.save(Location(str(parts)).uri)
        else:
            if form == "csv":  # the header goes first, as a part of its own
                frame.limit(0).write.csv(Location(f"{parts}-header").uri, **options)  # type: ignore[arg-type]
            writer.option("header", False).save(Location(str(parts)).uri)
            result = _joined(
                [*Path(f"{parts}-header").glob("part-*"), *sorted(parts.glob("part-*"))], Path(scratch, "whole")
            )
        if path.is_dir() or (path.exists() and result.is_dir()):
            path.rename(Path(scratch, "old"))
        result.replace(path)
    return location


def _format(location: Location) -> str:
    if location.is_table or (location.local and has_delta_log(location.local)):
        return "delta"
    return named_format(location.text) or "delta"


def _cell(field: T.StructField) -> Column:
    value = column(field.name)
    if isinstance(field.dataType, T.StringType):
        value = F.regexp_replace(value, _FORMULA, "'")
    elif isinstance(field.dataType, T.ArrayType | T.MapType | T.StructType):
        value = F.to_json(value)
    elif isinstance(field.dataType, VectorUDT):
        value = F.to_json(F.unwrap_udt(value))  # a sparse one may be too wide to spell out
    elif isinstance(field.dataType, T.BinaryType):
        value = F.base64(value)
    return value.alias("'" * field.name.startswith(("=", "@", "+", "-")) + field.name)


def _joined(parts: list[Path], whole: Path) -> Path:
    with whole.open("wb") as output:
        for part in parts:
            with part.open("rb") as source:
                shutil.copyfileobj(source, output)
    return whole
