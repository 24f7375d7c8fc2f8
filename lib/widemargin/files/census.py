"""The first reading of a text file: what its cells look like, and which of its lines are no records."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from widemargin.core.errors import InputError
from widemargin.files import delimited, json_lines, libsvm
from widemargin.files.cells import Look, read_cells
from widemargin.files.listing import File
from widemargin.files.options import ReadOptions
from widemargin.files.records import Broken, Records


@dataclass
class Looks:
    """How many cells of a column have each look, and the first of each as (line, cell)."""

    counts: Counter[Look] = field(default_factory=Counter)
    first: dict[Look, tuple[int, str]] = field(default_factory=dict)


@dataclass
class FileCensus:
    path: str
    dialect: delimited.Dialect | None = None
    rows: int = 0
    values: int = 0  # about how many doubles would take the space of its rows
    columns: dict[str, Looks] = field(default_factory=dict)
    broken: int = 0
    first_broken: Broken | None = None
    zero_line: int | None = None  # the first line that has the LIBSVM index 0
    highest: tuple[int, int] = (0, 0)  # the highest LIBSVM index, and its line


def records(file: File, form: str, options: ReadOptions, dialect: delimited.Dialect | None) -> Iterator[Records]:
    if dialect is not None:
        return delimited.records(file, options, dialect)
    return {"jsonl": json_lines.records, "libsvm": libsvm.records}[form](file, options)


def file_census(file: File, form: str, options: ReadOptions) -> FileCensus:
    """Read a whole file, a batch at a time."""
    try:
        census = FileCensus(file.path, delimited.sniff(file, options) if form == "csv" else None)
        for batch in records(file, form, options, census.dialect):
            _count(census, batch, options)
    except (UnicodeError, pa.ArrowInvalid, OSError) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            remedy = "name its encoding, as in --read encoding=cp1252 or --read encoding=utf-16"
            raise InputError(f"{file.path} is not {options.encoding} text: {remedy}") from error
        raise InputError(f"{file.path} cannot be read as {form}: {error}") from error
    return census


def _count(census: FileCensus, batch: Records, options: ReadOptions) -> None:
    census.rows += len(batch.lines)
    census.values += sum(column.nbytes // 4 for column in batch.cells.values()) + 2 * len((batch.pairs or ((), ()))[1])
    census.broken += len(batch.broken)
    census.first_broken = census.first_broken or next(iter(batch.broken), None)
    for name, column in batch.cells.items():
        tally = census.columns.setdefault(name, Looks())
        looks = read_cells(column, options).looks if len(column) else np.zeros(0, np.uint8)
        counts = np.bincount(looks)
        for look in map(Look, np.flatnonzero(counts).tolist()):
            tally.counts[look] += int(counts[look])
            if look not in tally.first:
                at = int(np.argmax(looks == look))
                tally.first[look] = int(batch.lines[at]), (column[at].as_py() or "")[:100]
    if batch.pairs is not None and len(batch.pairs[1]):
        offsets, indices, _ = batch.pairs
        lowest, highest = batch.lines[np.searchsorted(offsets, [indices.argmin(), indices.argmax()], "right") - 1]
        census.highest = max(census.highest, (int(indices.max()), int(highest)))
        if indices.min() == 0:
            census.zero_line = census.zero_line or int(lowest)
