"""The second reading of a text file: typed rows, each with its origin and its fault, if it has one."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from widemargin.files.cells import KINDS, allowed, read_cells
from widemargin.files.census import records
from widemargin.files.libsvm import FEATURES
from widemargin.files.listing import File
from widemargin.files.plan import NOUNS, ReadPlan
from widemargin.files.records import Records, shown
from widemargin.tables.arrays import VECTOR

#: Columns beside the input's own: the file, the line, why the row cannot be used, and such a row as it was written.
FILE, LINE, FAULT, WRITTEN = "_wm_file", "_wm_line", "_wm_fault", "_wm_written"
ORIGIN = pa.schema({FILE: pa.string(), LINE: pa.int64(), FAULT: pa.string(), WRITTEN: pa.string()})


def schema(plan: ReadPlan) -> pa.Schema:
    own = [(name, KINDS[kind][0]) for name, kind in plan.kinds.items()]
    return pa.schema([*own, *[(FEATURES, VECTOR)] * (plan.form == "libsvm"), *ORIGIN])


def batches(file: File, plan: ReadPlan) -> Iterator[pa.RecordBatch]:
    fields = schema(plan)

    def batch(columns: dict[str, pa.Array], lines: object, faults: object, written: object) -> pa.RecordBatch:
        line = pa.array(lines, pa.int64())
        columns |= {FILE: pa.repeat(file.path, len(line)), LINE: line}
        columns |= {FAULT: pa.array(faults, pa.string()), WRITTEN: pa.array(written, pa.string())}
        arrays = [columns[item.name] if item.name in columns else pa.nulls(len(line), item.type) for item in fields]
        return pa.RecordBatch.from_arrays(arrays, schema=fields)

    for found in records(file, plan.form, plan.options, plan.dialects[file.path]):
        if len(found.lines):
            faults, written = np.full((2, len(found.lines)), None, object)
            columns = _typed(found, plan, faults)
            for at in np.flatnonzero(faults).tolist():
                written[at] = _as_written(found, at)
            yield batch(columns, found.lines, faults, written)
        if found.broken:
            yield batch({}, *zip(*found.broken))


def _typed(found: Records, plan: ReadPlan, faults: np.ndarray) -> dict[str, pa.Array]:
    columns = {}
    for name, column in found.cells.items():
        if kind := plan.kinds.get(plan.spelling[name]):
            cells = read_cells(column, plan.options)
            columns[plan.spelling[name]] = cells.values(kind)
            if not np.isin(cells.look, list(allowed(kind))).all():
                for at in np.flatnonzero(~np.isin(cells.looks, list(allowed(kind)))):
                    faults[at] = faults[at] or f"{shown(column[at].as_py())} in column {name!r} is not {NOUNS[kind]}"
    if found.pairs is not None:
        columns[FEATURES] = _vectors(*found.pairs, plan, faults)
    return columns


def _vectors(
    offsets: np.ndarray, indices: np.ndarray, values: np.ndarray, plan: ReadPlan, faults: np.ndarray
) -> pa.Array:
    below, beyond = indices < plan.base, indices >= plan.base + plan.width
    for at in np.flatnonzero(below if plan.trim else below | beyond):
        cause = f"index {indices[at]} is not between {plan.base} and {plan.base + plan.width - 1}"
        faults[np.searchsorted(offsets, at, "right") - 1] = cause
    kept, rows = ~(below | beyond), len(offsets) - 1
    ends = np.append(0, np.cumsum(kept))[offsets].astype(np.int32)
    parts = [
        pa.array(np.zeros(rows, np.int8)),
        pa.array(np.full(rows, plan.width, np.int32)),
        pa.ListArray.from_arrays(ends, (indices[kept] - plan.base).astype(np.int32), VECTOR.field("indices").type),
        pa.ListArray.from_arrays(ends, values[kept], VECTOR.field("values").type),
    ]
    return pa.StructArray.from_arrays(parts, fields=list(VECTOR))


def _as_written(found: Records, at: int) -> str:
    cells = {name: column[at].as_py() for name, column in found.cells.items()}
    if found.pairs is None:
        return json.dumps(cells, ensure_ascii=False)
    offsets, indices, values = found.pairs
    entries = slice(offsets[at], offsets[at + 1])
    return " ".join([*cells.values(), *(f"{index}:{value}" for index, value in zip(indices[entries], values[entries]))])
