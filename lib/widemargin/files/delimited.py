"""CSV and its kin. DuckDB works out the dialect from the first lines, and Arrow splits the fields."""

import csv
import statistics
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from widemargin.core.errors import InputError
from widemargin.files.listing import MAX_LINE, File
from widemargin.files.options import ReadOptions
from widemargin.files.records import BATCH_BYTES, Broken, Records

MAX_COLUMNS = 100_000
#: What a column without a name is called, before its position.
UNNAMED = "column_"
_HEAD_LINES = 100


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    escape: str | None  # Spark writes a quote inside a field as \"
    skip: int  # lines above the first record
    names: list[str]


def sniff(file: File, options: ReadOptions) -> Dialect:
    """The dialect of a file. One without any line has no names."""
    skip = options.skip or 0
    head = list(islice(file.lines(options.encoding), skip, skip + _HEAD_LINES))
    if not "".join(head).strip():
        return Dialect(",", None, 0, [])
    delimiter, escape = _separators(head)
    delimiter = options.delimiter or delimiter
    csv.field_size_limit(MAX_LINE)
    reader = csv.reader(head, delimiter=delimiter, escapechar=escape)
    rows = [(row, reader.line_num) for row in reader]
    filled = [sum(1 for cell in row if cell.strip()) for row, _ in rows]
    if not any(filled):
        return Dialect(",", None, 0, [])
    # Titles and export details above the table fill few cells.
    least = statistics.median(filter(None, filled)) / 2 if options.skip is None else 0
    first = next(at for at, count in enumerate(filled) if count > least)
    header, end = rows[first]
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{file.path} has {len(header)} columns, and the limit is {MAX_COLUMNS}")
    if not options.header:
        header, end = [""] * len(header), rows[first - 1][1] if first else 0
    names = [
        unicodedata.normalize("NFC", " ".join(name.split())) or f"{UNNAMED}{at + 1}" for at, name in enumerate(header)
    ]
    name, count = Counter(name.lower() for name in names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{file.path} has {count} columns named {name!r} (without a header, add --read header=false)")
    return Dialect(delimiter, escape, skip + end, names)


def _separators(head: list[str]) -> tuple[str, str | None]:
    import duckdb

    query = f"""SELECT Delimiter, Escape FROM sniff_csv(?, header = false, all_varchar = true, comment = '',
        quote = '"', null_padding = true, ignore_errors = true, max_line_size = {MAX_LINE})"""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".csv") as sample, duckdb.connect() as database:
        sample.writelines(head)
        sample.flush()
        try:
            ((delimiter, escape),) = database.execute(query, [sample.name]).fetchall()
        except duckdb.Error:  # reading it as plain CSV will name the line at fault
            return ",", None
    if not any(delimiter in line for line in head):  # its way of giving up
        return ",", None
    return delimiter, escape if escape == "\\" else None


def records(file: File, options: ReadOptions, dialect: Dialect) -> Iterator[Records]:
    """Lines are counted as a spreadsheet counts rows: a line break inside quotes does not add one."""
    if not dialect.names:
        return
    width, line = len(dialect.names), dialect.skip
    yield Records(dict.fromkeys(dialect.names, pa.array([], pa.string())), np.zeros(0, np.int64))
    if not any(islice(file.lines(options.encoding), line, line + 1)):
        return
    ragged: list[Broken] = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged.append(Broken(row.number, f"{row.actual_columns} fields where the header has {width}", row.text))
        return "skip"

    def report(count: int) -> list[Broken]:
        return [row for row in (ragged.pop(0) for _ in range(count)) if row.text.replace(dialect.delimiter, "").strip()]

    with file.open() as stream:
        batches = arrow_csv.open_csv(
            stream,
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=BATCH_BYTES,
                skip_rows=line,
                column_names=dialect.names,
                encoding=options.encoding,
            ),
            arrow_csv.ParseOptions(
                delimiter=dialect.delimiter,
                escape_char=dialect.escape or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(dialect.names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
        for batch in batches:
            if not len(batch):
                continue
            gaps = [row.line for row in ragged]
            lines = np.setdiff1d(np.arange(line + 1, line + 1 + len(batch) + len(gaps)), gaps)[: len(batch)]
            line = int(lines[-1])
            last = batch.column(width - 1)[-1].as_py() or ""
            if "\n" in last and last.split("\n")[1].count(dialect.delimiter) == width - 1 > 0:
                raise InputError(f"{file.path}, line {line}: a quote is never closed")
            kept = ~_blank_rows(batch)
            batch = batch if kept.all() else batch.filter(kept)
            yield Records(dict(zip(dialect.names, batch.columns)), lines[kept], report(sum(at < line for at in gaps)))
    yield Records({}, np.zeros(0, np.int64), report(len(ragged)))


def _blank_rows(batch: pa.RecordBatch) -> np.ndarray:
    blank = np.ones(len(batch), bool)
    for column in batch.columns:
        blank &= pc.utf8_is_space(column).fill_null(True).to_numpy(zero_copy_only=False)
        if not blank.any():
            break
    return blank
