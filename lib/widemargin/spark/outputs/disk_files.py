"""Write rows that are in memory as a local Parquet, CSV or JSON Lines file, in the form that Spark would give it."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from widemargin.spark.inputs.parquet import SPARK_SCHEMA
from widemargin.spark.memory_frame import MemoryFrame

#: Text that a spreadsheet would run as a formula. A signed number is not.
FORMULA = r"^([=@\t\r]|[-+][\d.]*[^\d.])"
_TIMES = "TIMESTAMPFORMAT '%Y-%m-%dT%H:%M:%S.%gZ'"


def heading(name: str) -> str:
    """A column's name as a CSV cell that a spreadsheet shows as text."""
    return "'" * name.startswith(("=", "@", "+", "-")) + name


def write_parquet(frame: MemoryFrame, folder: Path) -> None:
    folder.mkdir()
    table = frame.table.replace_schema_metadata({SPARK_SCHEMA: frame.schema.json()})
    pq.write_table(table, folder / "part-00000.snappy.parquet")


def write_text(table: pa.Table, path: Path, form: str, separator: str, packed: bool) -> None:
    import duckdb

    in_utc = [
        field.with_type(pa.timestamp("us")) if pa.types.is_timestamp(field.type) else field for field in table.schema
    ]
    table = table.cast(pa.schema(in_utc))
    with duckdb.connect() as database:

        def cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
            if pa.types.is_string(column.type):
                return pc.replace_substring_regex(column, FORMULA, r"'\1", max_replacements=1)
            if pa.types.is_nested(column.type):
                return pa.table(database.from_arrow(pa.table({"x": column})).select("to_json(x)").arrow())[0]
            return column

        options = "FORMAT json"
        if form == "csv":
            table = pa.table(list(map(cells, table.columns)), list(map(heading, table.column_names)))
            options = f"FORMAT csv, HEADER, DELIMITER '{separator}'"
        database.register("scored", table)
        database.execute(
            f"COPY scored TO ? ({options}, {_TIMES}, COMPRESSION {'gzip' if packed else 'none'})", [str(path)]
        )
