"""JSON Lines: one object a line. Values go on as text, so that they are typed as a CSV file's are."""

import json
import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from widemargin.core.errors import InputError
from widemargin.files.delimited import MAX_COLUMNS
from widemargin.files.listing import File
from widemargin.files.options import ReadOptions
from widemargin.files.records import Broken, Records, line_batches

_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
#: A batch may hold this many cells, counting the keys that a record lacks.
_MAX_CELLS = 200_000_000


def records(file: File, options: ReadOptions) -> Iterator[Records]:
    for batch in line_batches(file, options.encoding):
        rows, lines, broken = [], [], []
        for line, text in batch:
            try:
                rows.append(_flat(_object(text)))
                lines.append(line)
            except (ValueError, RecursionError) as error:
                if line == 1 and text.lstrip().startswith("["):
                    raise InputError(f"{file.path} is one JSON array: write one object a line (JSON Lines)") from error
                broken.append(Broken(line, f"not a JSON object ({getattr(error, 'msg', error)})", text.strip()))
        keys = {key: None for row in rows for key in row}
        if len(keys) > MAX_COLUMNS or len(keys) * len(rows) > _MAX_CELLS:
            raise InputError(f"{file.path} has {len(keys)} different keys, too many for a table's columns")
        cells = {key: pa.array([row.get(key) for row in rows], pa.string()) for key in keys}
        named = {unicodedata.normalize("NFC", key): column for key, column in cells.items()}
        yield Records(named, np.array(lines, np.int64), broken)


def _object(text: str) -> dict[str, Any]:
    if not isinstance(value := _decode(text), dict):
        raise ValueError("it is another kind of value")
    return value


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, str | None]:
    """The keys of a nested object become columns named outer_inner."""
    row: dict[str, str | None] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            row |= _flat(value, f"{prefix}{key}_")
        else:
            row[prefix + key] = value if value is None or isinstance(value, str) else _text(value)
    return row


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(item if isinstance(item, str) else _text(item) for item in value)}]"
    return json.dumps(value, ensure_ascii=False)
