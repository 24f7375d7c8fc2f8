"""The rows of new files in the types of the table that they will join, each with the reason why it cannot, if any."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from widemargin.core.errors import InputError
from widemargin.files.batches import FAULT, FILE, ORIGIN, WRITTEN
from widemargin.files.columns import Wanted
from widemargin.files.delimited import UNNAMED
from widemargin.files.libsvm import FEATURES, LABEL
from widemargin.files.options import ReadOptions
from widemargin.spark.frames import column, frame_layout
from widemargin.spark.inputs.file_frames import Files
from widemargin.spark.inputs.readers import BASE, kind_of_type, matched, read_files
from widemargin.spark.scoring import mark_unusable
from widemargin.tables.census import ID_NAME
from widemargin.tables.columns import ArrayColumn
from widemargin.tables.layout import Layout

#: In the metadata of a column that the table's first files lacked, and later ones may lack too.
_OPTIONAL = "widemargin_optional"


def checked_rows(
    files: Files, options: ReadOptions, schema: T.StructType | None, label: str | None, features: Sequence[str] | None
) -> DataFrame:
    """``schema`` is the table's, if it exists. Other columns are added to it."""
    fields = {field.name: field for field in schema or []}
    kinds = {name: [kind_of_type(field.dataType.simpleString())] for name, field in fields.items()}
    vectors = fields[FEATURES].metadata if FEATURES in fields else {}
    width = math.prod(vectors.get("shape", [0]))
    wanted = Wanted(kinds=kinds, tolerant=True, keep_empty=False, base=vectors.get(BASE), width=width)
    named = list(wanted.spelling([*filter(None, [label]), *(features or [])]).values())
    # JSON leaves out the keys that have no value.
    usual = [name for name in fields if _OPTIONAL not in fields[name].metadata and options.format != "jsonl"]
    wanted = replace(wanted, required=list(dict.fromkeys([*usual, *named, *({LABEL} & set(fields))])))
    source = read_files(files, wanted, options)
    frame: DataFrame = matched(source.frame, wanted, files.location)
    label, features = (named[0], named[1:]) if label else (LABEL if LABEL in frame.columns else None, named)

    own = [field for field in frame.schema if field.name not in ORIGIN.names]
    targets = [fields.get(field.name) or _new_field(field, source.format, label, bool(fields)) for field in own]
    values, lost = zip(*map(_converted, own, targets))
    used = [target for target in targets if not features or target.name in features]
    faults = [
        *(fault for fault in lost if fault is not None),
        *_value_faults(used, {field.name: value for field, value in zip(own, values)}, label),
    ]
    fault = F.coalesce(F.col(FAULT), *faults)
    recast = [column(field.name) for field, target in zip(own, targets) if field.dataType != target.dataType]
    written = F.when(fault.isNotNull(), F.to_json(F.struct(*(column(field.name) for field in own))))
    origin = {name: F.col(name) for name in ORIGIN.names} | {FAULT: fault}
    origin[WRITTEN] = F.coalesce(F.col(WRITTEN), written) if recast else origin[WRITTEN]
    frame = frame.select(*values, *(value.alias(name) for name, value in origin.items()))
    return _with_array_faults(frame, [target.name for target in used if _is_numeric_array(target.dataType)])


def _new_field(field: T.StructField, form: str, label: str | None, is_late: bool) -> T.StructField:
    """A column of text files that has held only whole numbers so far may hold a fraction tomorrow."""
    is_key = field.name in (label, f"{UNNAMED}1") or ID_NAME.search(field.name)
    widens = form != "parquet" and isinstance(field.dataType, T.LongType) and not is_key
    metadata = field.metadata | ({_OPTIONAL: True} if is_late else {})
    return T.StructField(field.name, T.DoubleType() if widens else field.dataType, metadata=metadata)


def _converted(field: T.StructField, target: T.StructField) -> tuple[Column, Column | None]:
    """A column in the table's type, and the fault of a row whose value does not survive that."""
    value, name, kind = column(field.name), field.name, target.dataType.simpleString()
    if field.dataType.simpleString() == kind:
        return value.alias(name, metadata=target.metadata), None
    if isinstance(field.dataType, VectorUDT) or isinstance(target.dataType, VectorUDT):
        raise InputError(f"the column {name} holds {field.dataType.simpleString()}, and the table's holds {kind}")
    is_clock_time = (field.dataType, target.dataType) == (T.TimestampType(), T.TimestampNTZType())
    # A cast would give the time in the session's zone, and text was read as UTC.
    converted = (F.to_utc_timestamp(value, F.current_timezone()) if is_clock_time else value).try_cast(target.dataType)
    lost = value.isNotNull() & converted.isNull()
    if isinstance(target.dataType, T.IntegralType) and isinstance(field.dataType, T.FractionalType):
        lost |= converted != value
    return converted.alias(name, metadata=target.metadata), F.when(lost, f"the value in column {name!r} is no {kind}")


def _value_faults(used: list[T.StructField], values: dict[str, Column], label: str | None) -> list[Column]:
    faults = [F.when(values[label].isNull(), f"a null label in column {label}")] if label else []
    for field in used:
        if isinstance(field.dataType, T.FloatType | T.DoubleType):
            # Spark sorts NaN above infinity.
            faults.append(F.when(F.abs(values[field.name]) >= math.inf, f"NaN or infinity in column {field.name}"))
    return faults


def _is_numeric_array(kind: T.DataType) -> bool:
    return isinstance(kind, VectorUDT) or isinstance(getattr(kind, "elementType", None), T.NumericType)


def _with_array_faults(frame: DataFrame, names: list[str]) -> DataFrame:
    """An array must have the table's size for it. That is the first batch's usual size, kept in the metadata."""
    if not names:
        return frame
    shapes = {name: frame.schema[name].metadata.get("shape", ()) for name in names}
    if (unknown := [name for name in names if not shapes[name]]) and not frame.isEmpty():
        shapes |= frame_layout(frame, FILE, unknown, glance=False).arrays
        for name in unknown:
            frame = frame.withColumn(
                name, column(name).alias(name, metadata=frame.schema[name].metadata | {"shape": list(shapes[name])})
            )
    layout = Layout([ArrayColumn(name, tuple(shape or [1])) for name, shape in shapes.items()])
    marked = mark_unusable(frame, layout, "_wm_unusable")
    return marked.withColumn(FAULT, F.coalesce(FAULT, "_wm_unusable")).drop("_wm_unusable")
