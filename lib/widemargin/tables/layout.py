"""How a table's rows become a model's numeric rows. The layout is stored with the model."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from widemargin.core.blocks import SourceBlock, source_block, unusable_rows
from widemargin.core.dataset import BLOCK_ROWS, BLOCK_VALUES, MemoryDataset
from widemargin.core.encoding import stored
from widemargin.core.errors import InputError
from widemargin.core.matrices import Matrix, is_sparse
from widemargin.core.survey import MAX_CLASSES, TOO_MANY_CLASSES, describe_faults
from widemargin.core.threads import parallel_map, slices
from widemargin.tables.arrays import NARROW_TYPES, Faults, is_number, narrowest, nulls, numbers, whole
from widemargin.tables.columns import ArrayColumn, Column


@stored("layout")
@dataclass(frozen=True)
class Layout:
    """The feature columns in order, and the names of the label and weight columns. Columns are matched by name."""

    columns: list[Column]
    label: str | None = None
    weight: str | None = None
    label_type: str | None = None  # in Spark SQL, for a model that was fitted on Spark
    left_out: dict[str, str] = field(default_factory=dict)  # the reason for each column that is not a feature
    origin: dict[str, Any] = field(default_factory=dict)  # what a reader fixed in training: LIBSVM's base and width

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def training_names(self) -> list[str]:
        """The columns that training reads."""
        return list(dict.fromkeys([*self.names, *filter(None, [self.label, self.weight])]))

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def plain_width(self) -> int:
        """Without the arrays and Vectors."""
        return sum(column.width for column in self.columns if not isinstance(column, ArrayColumn))

    @property
    def views(self) -> dict[str, range]:
        ends = accumulate(column.width for column in self.columns)
        return {column.name: range(end - column.width, end) for column, end in zip(self.columns, ends)}

    @property
    def arrays(self) -> dict[str, tuple[int, ...]]:
        return {column.name: column.shape for column in self.columns if isinstance(column, ArrayColumn)}

    def encode(self, table: pa.Table) -> tuple[Matrix, Faults]:
        """A numeric row for every row of the table, and the causes for which some cannot be used."""
        require_columns(table.column_names, self.names)
        parts = []
        faults: Faults = {}
        for column in self.columns:
            values = whole(table[column.name])
            try:
                part, found = column.encode(values)
            except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
                raise InputError(f"the column {column.name} cannot be read from {values.type}: {error}") from None
            parts.append(part)
            faults |= found | {f"NaN or infinity in column {column.name}": unusable_rows(part)[0]}
        return _side_by_side(parts), _occurring(faults)

    def matrix(self, table: pa.Table) -> Matrix:
        """The numeric rows, all of which must be usable."""
        X, faults = self.encode(table)
        if faults:
            raise InputError(f"rows cannot be scored: {describe_faults(count_faults(faults))}")
        return X

    def labelled(self, table: pa.Table) -> tuple[Matrix, np.ndarray, np.ndarray, Faults]:
        """The numeric rows, labels, weights and faults."""
        require_columns(table.column_names, self.training_names)
        X, faults = self.encode(table)
        y, no_label = _labels(whole(table[self.label]))
        w = np.ones(len(table)) if self.weight is None else weights(table, self.weight)
        faults = {cause: rows & (w != 0) for cause, rows in faults.items()}  # a row of zero weight is not there
        faults[f"a null label in column {self.label}"] = no_label & (w != 0)
        faults[f"a negative, null or infinite weight in column {self.weight}"] = ~(w >= 0) | np.isinf(w)
        return X, y, w, _occurring(faults)

    def blocks(self, table: pa.Table) -> Iterator[SourceBlock]:
        """The table's rows for training, in blocks of bounded size."""
        for piece in self.pieces(table):
            X, y, w, faults = self.labelled(piece)
            if faults:
                kept = usable(faults, len(piece))
                X, y, w = X[kept], y[kept], w[kept]
            yield source_block(narrowest(X), y, w, faults=count_faults(faults))

    def source(self, table: pa.Table) -> MemoryDataset:
        """A table that is in memory, as a source for fitting."""
        pieces = parallel_map(lambda piece: list(self.blocks(piece)), self.pieces(table))
        return MemoryDataset([block for blocks in pieces for block in blocks])

    def pieces(self, table: pa.Table) -> list[pa.Table]:
        """The table in slices whose numeric rows are of bounded size."""
        # A sparse Vector holds far fewer values than its width, and no more than its bytes.
        values = min(self.width, self.plain_width + table.nbytes // max(1, len(table)))
        most = min(BLOCK_ROWS, BLOCK_VALUES // max(1, values))
        return [table.slice(rows.start, rows.stop - rows.start) for rows in slices(len(table), most)]


def array_layout(width: int) -> Layout:
    """The layout through which a model that was fitted to a matrix reads a table."""
    return Layout([ArrayColumn("features", (width,))])


def require_columns(present: list[str], wanted: Iterable[str]) -> None:
    counts = Counter(present)
    for name in wanted:
        if counts[name] != 1:
            listed = ", ".join(present[:20]) + ", ..." * (len(present) > 20)
            problem = "is missing" if not counts[name] else "occurs more than once"
            raise InputError(f"the column {name} {problem}: the table has {listed}")


def weights(table: pa.Table, name: str) -> np.ndarray:
    column = whole(table[name])
    if not (is_number(column.type) or pa.types.is_null(column.type)):
        raise InputError(f"the weight column {name} holds {column.type}, not numbers")
    return numbers(column).astype(np.float64)


def count_faults(faults: Faults) -> Counter[str]:
    return Counter({cause: int(rows.sum()) for cause, rows in faults.items()})


def usable(faults: Faults, count: int) -> np.ndarray:
    return ~np.any([np.zeros(count, bool), *faults.values()], axis=0)


def reasons(faults: Faults, count: int) -> pa.Array:
    """For each row, the first cause for which it cannot be used, or null."""
    cause = np.argmax([*faults.values(), np.ones(count, bool)], axis=0)
    return pa.array([*faults, None], pa.string()).take(cause)


def _occurring(faults: Faults) -> Faults:
    return {cause: rows for cause, rows in faults.items() if rows.any()}


def _side_by_side(parts: list[Matrix]) -> Matrix:
    if len(parts) > 1 and any(map(is_sparse, parts)):
        return sparse.hstack([sparse.csr_array(part, dtype=np.float64) for part in parts], format="csr")
    X = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
    return X if X.dtype in NARROW_TYPES else X.astype(np.float64, copy=False)


def _labels(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The labels, with any value where there is none, and where that is."""
    missing = nulls(column)
    if pa.types.is_boolean(column.type):
        return column.fill_null(False).to_numpy(zero_copy_only=False), missing
    if is_number(column.type):
        y = numbers(column.fill_null(0))
        return y, missing | (y != y)
    coded = column.cast(pa.string()).fill_null("").dictionary_encode()
    if len(coded.dictionary) > MAX_CLASSES + 1:  # refused here, since NumPy pads every text to the longest
        raise InputError(TOO_MANY_CLASSES)
    return np.array(coded.dictionary.to_pylist(), str)[coded.indices.to_numpy()], missing
