"""How each kind of column becomes numbers. These classes are stored with a model."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.core.encoding import stored
from widemargin.core.matrices import Matrix
from widemargin.tables.arrays import Faults, array_rows, is_array, is_list, nulls, numbers

_DAY = 86_400e6  # microseconds


@stored("array_column")
@dataclass(frozen=True)
class ArrayColumn:
    """An array or a Vector, whose values are used as they are."""

    name: str
    shape: tuple[int, ...]
    fingerprint: str | None = None  # of the vocabulary with which the column was extracted from images

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def encode(self, column: pa.Array) -> tuple[Matrix, Faults]:
        if not (is_array(column.type) or is_list(column.type) or pa.types.is_null(column.type)):
            raise pa.ArrowTypeError("the model was fitted to arrays or vectors")
        return array_rows(
            column if is_array(column.type) else column.cast(pa.list_(pa.float64())), self.name, self.shape
        )


@stored("number_column")
@dataclass(frozen=True)
class NumberColumn:
    """A number or a boolean. A null becomes ``fill``, and is flagged in a column of its own if training saw any."""

    name: str
    holds: str  # "boolean", "integer" or "float" in training, for a served model's signature
    fill: float
    flags_nulls: bool

    @property
    def width(self) -> int:
        return 1 + self.flags_nulls

    def encode(self, column: pa.Array) -> tuple[Matrix, Faults]:
        values, missing = self.values(column), nulls(column)
        parts = self._expand(np.where(missing, self.fill, values) if column.null_count else values)
        parts += [missing] * self.flags_nulls
        return np.column_stack(parts) if len(parts) > 1 else parts[0][:, None], {}

    @staticmethod
    def values(column: pa.Array) -> np.ndarray:
        return numbers(column)

    def _expand(self, values: np.ndarray) -> list[np.ndarray]:
        return [values]


@stored("time_column")
@dataclass(frozen=True)
class TimeColumn(NumberColumn):
    """A date or a timestamp: days since 1970 in UTC, and a point on a circle for each of the ``periods``, in days."""

    periods: tuple[float, ...]

    @property
    def width(self) -> int:
        return super().width + 2 * len(self.periods)

    @staticmethod
    def values(column: pa.Array) -> np.ndarray:
        if not pa.types.is_timestamp(column.type) and not pa.types.is_date(column.type):
            column = column.cast(pa.string()).cast(pa.timestamp("us"))  # a plain number is not a time
        return numbers(column.cast(pa.timestamp("us"), safe=False).cast(pa.int64())) / _DAY

    def _expand(self, values: np.ndarray) -> list[np.ndarray]:
        angles = [values % period * (2 * np.pi / period) for period in self.periods]
        # Rounded, so that a row's key does not depend on the machine's sine.
        return [values, *(np.round(wave(angle) * 4096) / 4096 for angle in angles for wave in (np.sin, np.cos))]


@stored("category_column")
@dataclass(frozen=True)
class CategoryColumn:
    """One 0/1 column for each of ``values``, among which None stands for null. Any other value is all zeros."""

    name: str
    values: list[str | None]

    @property
    def width(self) -> int:
        return len(self.values)

    def encode(self, column: pa.Array) -> tuple[Matrix, Faults]:
        index = pc.index_in(column.cast(pa.string()), pa.array(self.values, pa.string())).fill_null(self.width)
        return np.eye(self.width + 1, self.width, dtype=np.uint8)[index.to_numpy()], {}


Column = ArrayColumn | NumberColumn | CategoryColumn
