"""An input as a DataFrame: a table, Parquet, or text files. Small local files are checked before Spark starts."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_schema

from widemargin.core.errors import InputError
from widemargin.core.progress import phase
from widemargin.files import batches
from widemargin.files.batches import FAULT, FILE, LINE, WRITTEN
from widemargin.files.census import file_census
from widemargin.files.columns import Wanted
from widemargin.files.libsvm import FEATURES
from widemargin.files.listing import one_format, sniffed_format
from widemargin.files.options import ReadOptions
from widemargin.files.plan import make_plan
from widemargin.spark.delta.table import DeltaTable
from widemargin.spark.inputs.file_frames import Files
from widemargin.spark.inputs.parquet import read_parquet
from widemargin.spark.inputs.snapshot import Snapshot
from widemargin.spark.locations import Location, has_delta_log, locate
from widemargin.spark.memory_frame import ROW_VALUES, Frame, MemoryFrame, with_constant
from widemargin.spark.session import is_asked_for, session
from widemargin.tables.columns import ArrayColumn, CategoryColumn, NumberColumn, TimeColumn
from widemargin.tables.layout import Layout

#: The column in which ``ingest`` notes where a row came from.
PROVENANCE = "_ingest"
#: The key of a LIBSVM column's index base, in its metadata and in a layout's ``origin``.
BASE = "libsvm_base"

_COLUMN_KINDS = {
    ArrayColumn: ["list"],
    CategoryColumn: ["text"],
    NumberColumn: ["whole", "boolean", "number"],
    TimeColumn: ["date", "timestamp"],
}
_TYPE_KINDS = {
    r"(tiny|small|big)?int": "whole",
    r"float|double|decimal.*": "number",
    "boolean": "boolean",
    "date": "date",
    "timestamp.*": "timestamp",
    "array.*": "list",
}


class EmptyInput(InputError):
    """The files hold neither rows nor a header."""


@dataclass(frozen=True)
class Source:
    """An input's rows. Those of a Delta table are pinned to one version."""

    frame: Frame
    location: Location
    format: str
    table_id: str | None = None
    version: int | None = None

    @property
    def origin(self) -> dict[str, int]:
        """What a model must keep to read later LIBSVM files in the same way."""
        bases = [field.metadata[BASE] for field in self.frame.schema if BASE in field.metadata]
        return {BASE: bases[0]} if bases else {}


def kind_of_type(sql_type: str) -> str:
    """The kind of text cells that a column of a Spark type takes."""
    return next((kind for pattern, kind in _TYPE_KINDS.items() if re.fullmatch(pattern, sql_type)), "text")


def wanted_by(layout: Layout, labelled: bool, tolerant: bool = False) -> Wanted:
    """The columns that a model reads, as it saw them in training."""
    kinds = {item.name: _COLUMN_KINDS[type(item)] for item in layout.columns}
    required = list(kinds)
    if layout.label:
        kind = kind_of_type(layout.label_type or "string")
        kinds[layout.label] = ["whole", "number"] if kind in ("whole", "number") else [kind]
        required += [layout.label] * labelled
    width = layout.views[FEATURES] if FEATURES in layout.arrays else ()
    libsvm: dict[str, Any] = {"base": layout.origin.get(BASE), "width": len(width) or None, "trim": True}
    return Wanted(required, kinds, all_columns=False, tolerant=tolerant, **libsvm)


def read(where: str, wanted: Wanted | None = None, options: ReadOptions | None = None) -> Source:
    """Read a path or a table name. Small local files come into memory, unless the user has asked for Spark.

    With ``wanted.tolerant``, the frame has a column ``FAULT`` that says why a row could not be read.
    """
    wanted, options = wanted or Wanted(), options or ReadOptions()
    location = locate(where)
    if location.local and not location.local.exists() and re.fullmatch(r"\w+", where):
        location = locate(where, session())
    if location.is_table and not session().catalog.tableExists(location.text):
        raise InputError(f"{where} is neither a file nor a table")
    if _is_delta(location, options):
        source = read_delta(location)
    elif location.is_table:
        source = Source(session().table(location.text), location, "table")
    else:
        source = read_files(replace(Files.at(location), may_load=not is_asked_for()), wanted, options)
    frame = matched(source.frame.drop(FILE, LINE, WRITTEN), wanted, location)
    if wanted.tolerant and FAULT not in frame.columns:
        frame = with_constant(frame, FAULT, pa.scalar(None, pa.string()))
    return replace(source, frame=frame if wanted.tolerant else frame.drop(FAULT))


def read_delta(location: Location) -> Source:
    if (snapshot := Snapshot.of(location)) and (rows := snapshot.rows()):
        return Source(rows, location, "delta", snapshot.identity, snapshot.version)
    table = DeltaTable(session(), location)
    identity, version = table.identity(), table.commits(1)[0].version
    return Source(table.read(versionAsOf=version), location, "delta", identity, version)


def matched(frame: Any, wanted: Wanted, location: Location) -> Any:
    """The frame with the wanted columns under the caller's names, and without ``ingest``'s own."""
    frame = frame.drop(PROVENANCE)
    wanted.check([name for name in frame.columns if name not in batches.ORIGIN.names], location.text)
    names = list(wanted.spelling(frame.columns).values())
    return frame if names == frame.columns else frame.toDF(*names)


def data_files(found: Files, options: ReadOptions) -> tuple[Files, str | None]:
    """The files of one format, and that format if it was given or their names state it."""
    form, files = one_format(found.files, options.format)
    return replace(found, files=files), form


def read_files(found: Files, wanted: Wanted, options: ReadOptions) -> Source:
    """The rows of files, with the columns ``FILE``, ``LINE``, ``FAULT`` and ``WRITTEN`` beside their own."""
    files, form = data_files(found, options)
    if not any(file.size for file in files.files):
        raise EmptyInput(f"{files.location} is empty" if files.files else f"{files.location} holds no files to read")
    form = form or replace(files, files=[max(files.files, key=lambda file: file.size)]).each(sniffed_format)[0]
    if form == "parquet":
        return Source(read_parquet(files, wanted), files.location, form)
    with phase("checking the files"):
        censuses = files.each(partial(file_census, form=form, options=options))
        plan = make_plan(censuses, form, options, wanted)
    if not plan.kinds:
        raise EmptyInput(f"{files.location} holds no rows")
    schema = from_arrow_schema(batches.schema(plan))
    if form == "libsvm":
        vectors = T.StructField(FEATURES, VectorUDT(), metadata={BASE: plan.base, "shape": [plan.width]})
        schema = T.StructType([vectors if field.name == FEATURES else field for field in schema])
    rows = partial(batches.batches, plan=plan)
    if files.can_load(sum(census.values + ROW_VALUES * census.rows for census in censuses)):
        return Source(MemoryFrame(files.loaded(rows, batches.schema(plan)), schema), files.location, form)
    return Source(files.frame(rows, schema), files.location, form)


def _is_delta(location: Location, options: ReadOptions) -> bool:
    if options.format not in (None, "delta") and not location.is_table:
        return False
    if location.local:
        found = has_delta_log(location.local)
    elif location.is_table:
        described = session().sql(f"DESCRIBE EXTENDED {location.sql}").collect()
        found = any(row[0] == "Provider" and row[1].lower() == "delta" for row in described)
    else:
        found = DeltaTable(session(), location).read_if_present() is not None
    if options.format == "delta" and not found:
        raise InputError(f"{location} is not a Delta table")
    return found
