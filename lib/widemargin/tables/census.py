"""Choose a table's layout from mergeable counts of its columns, so that the order of its rows does not matter."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.core.errors import InputError
from widemargin.core.progress import log
from widemargin.tables.arrays import is_array, is_number, number_kind, shapes, whole
from widemargin.tables.columns import ArrayColumn, CategoryColumn, Column, NumberColumn, TimeColumn
from widemargin.tables.layout import Layout, require_columns, weights

#: A column becomes at most this many 0/1 columns.
MAX_CATEGORIES = 256
#: Only this many of a column's most frequent values are counted.
_COUNTED_VALUES = 50_000
#: In fewer rows than this, distinct values are no sign of an id.
_ID_ROWS = 50
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|uuid))$|[a-z](Id|ID)$")


@dataclass(frozen=True)
class Tally:
    """What is known of one column."""

    rows: int
    nulls: int
    finite: int = 0
    total: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    frequent: pa.Table | None = None  # "values" and "counts", the most frequent first
    shapes: Counter[tuple[int, ...]] = field(default_factory=Counter)

    @property
    def mean(self) -> float:
        """Rounded to a step of the range, so that the order of the sum leaves no trace."""
        if not self.low < self.high:
            return self.low if self.finite else 0.0
        share = (self.total / self.finite - self.low) / (self.high - self.low)
        return self.low + round(min(1, max(0, share)) * 4096) / 4096 * (self.high - self.low)

    @property
    def repeats(self) -> int:
        return 0 if self.frequent is None else int((self.frequent["counts"].to_numpy() - 1).sum())


Census = dict[str, Tally]


def kind_of(kind: pa.DataType) -> str | None:
    """Which encoding suits a type, if any does."""
    types = pa.types
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind) or types.is_dictionary(kind):
        return "category"
    if types.is_date(kind) or types.is_timestamp(kind):
        return "time"
    return "number" if is_number(kind) or types.is_null(kind) else "array" if is_array(kind) else None


def take_census(table: pa.Table, names: Sequence[str], weight: str | None = None) -> Census:
    if weight is not None:
        table = table.filter(pa.array(weights(table, weight) > 0))
    return {name: _tally(whole(table[name]), kind_of(table[name].type)) for name in names}


def merge_censuses(parts: Sequence[Census]) -> Census:
    return {name: _merge([part[name] for part in parts]) for name in parts[0]}


def choose_layout(
    schema: pa.Schema,
    census_of: Callable[[list[str]], Census | None],
    features: Sequence[str] | None = None,
    label: str | None = None,
    weight: str | None = None,
    metadata: Mapping[str, Mapping[str, Any]] | None = None,
) -> Layout:
    """The layout of the named ``features``, or else of every other column that can serve as one.

    ``census_of`` counts the given columns over the rows, and returns None if there are no rows. An array
    column's ``metadata`` may give its ``shape`` and ``fingerprint``.
    """
    names = [name for name in schema.names if name not in (label, weight)] if features is None else list(features)
    require_columns(schema.names, [*filter(None, [label, weight]), *names])
    if label in names:
        raise InputError(f"the label {label} cannot also be a feature")
    if label is not None and kind_of(schema.field(label).type) in (None, "array"):
        raise InputError(f"the label {label} holds {schema.field(label).type}, not numbers, strings or booleans")
    types = {name: schema.field(name).type for name in names}
    left_out = {name: f"its type {kind} is not supported" for name, kind in types.items() if not kind_of(kind)}
    columns = []
    if counted := [name for name in types if name not in left_out]:
        census = census_of(counted)
        if census is None or not census[counted[0]].rows:
            raise InputError("there are no rows to learn from (rows of zero weight do not count)")
        for name in counted:
            choice = _choose(name, types[name], census[name], features is not None, (metadata or {}).get(name, {}))
            if isinstance(choice, str):
                left_out[name] = choice
            else:
                columns.append(choice)
    causes = [f"the column {name} cannot be a feature: {reason}" for name, reason in left_out.items()]
    if not columns or (causes and features is not None):
        raise InputError("; ".join(causes[:4]) or "the table has no feature columns")
    for name, reason in left_out.items():
        log.warning("the column %s is left out: %s", name, reason)
    return Layout(columns, label, weight, left_out=left_out)


def table_layout(
    table: pa.Table, features: Sequence[str] | None = None, label: str | None = None, weight: str | None = None
) -> Layout:
    """The layout of a table that is in memory."""
    return choose_layout(table.schema, lambda names: take_census(table, names, weight), features, label, weight)


def _tally(column: pa.Array, kind: str | None) -> Tally:
    rows, missing = len(column), column.null_count
    if kind == "array":
        found, counts = np.unique(shapes(column), axis=0, return_counts=True)
        return Tally(rows, missing, shapes=Counter(dict(zip(map(tuple, found.tolist()), counts.tolist()))))
    if kind == "category":
        return Tally(rows, missing, frequent=_value_counts(column.cast(pa.string())))
    values = (TimeColumn if kind == "time" else NumberColumn).values(column).astype(np.float64)
    values = values[np.isfinite(values)]
    low, high = float(values.min(initial=math.inf)), float(values.max(initial=-math.inf))
    frequent = _value_counts(column) if pa.types.is_integer(column.type) else None
    return Tally(rows, missing, len(values), float(values.sum()), low, high, frequent)


def _value_counts(column: pa.Array) -> pa.Table:
    return _most_frequent(pa.Table.from_struct_array(pc.value_counts(column.drop_null())))


def _most_frequent(counts: pa.Table) -> pa.Table:
    return counts.take(pc.sort_indices(counts, [("counts", "descending"), ("values", "ascending")])[:_COUNTED_VALUES])


def _merge(parts: Sequence[Tally]) -> Tally:
    frequent = None
    if tables := [part.frequent for part in parts if part.frequent is not None]:
        joined = pa.concat_tables(tables)
        coded = whole(joined["values"]).dictionary_encode()
        counts = np.bincount(coded.indices.to_numpy(), joined["counts"].to_numpy()).astype(np.int64)
        frequent = _most_frequent(pa.table({"values": coded.dictionary, "counts": counts}))
    return Tally(
        rows=sum(part.rows for part in parts),
        nulls=sum(part.nulls for part in parts),
        finite=sum(part.finite for part in parts),
        total=sum(part.total for part in parts),
        low=min(part.low for part in parts),
        high=max(part.high for part in parts),
        frequent=frequent,
        shapes=sum((part.shapes for part in parts), Counter[tuple[int, ...]]()),
    )


def _choose(name: str, kind: pa.DataType, tally: Tally, named: bool, metadata: Mapping[str, Any]) -> Column | str:
    """The column's encoding, or why it has none."""
    if tally.nulls == tally.rows and not (named and kind_of(kind) != "array"):
        return "it holds only nulls"
    if not named and _is_id(name, kind, tally):
        return "it looks like a row id"
    match kind_of(kind):
        case "array":
            usual = max(tally.shapes, key=lambda size: (math.prod(size) > 0, tally.shapes[size], size))
            if not math.prod(usual):
                return "its arrays are empty"
            shape = tuple(metadata.get("shape", usual))
            return ArrayColumn(
                name, shape if math.prod(shape) == math.prod(usual) else usual, metadata.get("fingerprint")
            )
        case "category":
            values = _categories(tally, named)
            return CategoryColumn(name, values) if values else "it holds a great many values, none of them frequent"
        case "time":
            periods = (365.2425, 7.0) if pa.types.is_date(kind) else (365.2425, 7.0, 1.0)
            return TimeColumn(name, "float", tally.mean, tally.nulls > 0, periods)
    return NumberColumn(name, number_kind(kind), tally.mean, tally.nulls > 0)


def _is_id(name: str, kind: pa.DataType, tally: Tally) -> bool:
    """Whether values hardly repeat. Integers may be measurements, so they must also count up or be named like an id."""
    if tally.frequent is None or tally.rows < _ID_ROWS or tally.repeats + tally.nulls > 0.02 * tally.rows:
        return False
    return not pa.types.is_integer(kind) or tally.high - tally.low < 3 * tally.rows or bool(ID_NAME.search(name))


def _categories(tally: Tally, named: bool) -> list[str | None]:
    assert tally.frequent is not None
    top = tally.frequent.slice(0, MAX_CATEGORIES - (tally.nulls > 0))
    counts = top["counts"].to_numpy()
    if not named and counts.sum() < (tally.rows - tally.nulls) / 2:  # the head of a long tail is mostly noise
        top = top.filter(pa.array(counts >= tally.rows / MAX_CATEGORIES))
    return [*sorted(top["values"].to_pylist()), *[None] * (tally.nulls > 0)]
