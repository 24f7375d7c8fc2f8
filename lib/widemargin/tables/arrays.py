"""Arrow columns as NumPy and SciPy arrays, with the rows that cannot be used."""

import math
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from widemargin.core.matrices import Matrix, canonical, is_sparse

#: For each cause, which rows it makes unusable.
Faults: TypeAlias = dict[str, np.ndarray]

#: With float64, the only types of rows, since loops are compiled once for each type.
NARROW_TYPES = (np.uint8, np.int16, np.float32)
#: How Spark keeps a Vector. Type 0 is sparse, and type 1 is dense and has only values.
VECTOR = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


def is_number(kind: pa.DataType) -> bool:
    types = pa.types
    return types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind) or types.is_decimal(kind)


def number_kind(kind: pa.DataType) -> str:
    return "boolean" if pa.types.is_boolean(kind) else "integer" if pa.types.is_integer(kind) else "float"


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def is_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and kind.names == VECTOR.names


def is_array(kind: pa.DataType) -> bool:
    """Whether this is a Vector, or a list of numbers nested to any depth."""
    if not is_list(kind):
        return is_vector(kind)
    return is_number(kind.value_type) or (is_list(kind.value_type) and is_array(kind.value_type))


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array of plain values."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def nulls(column: pa.Array) -> np.ndarray:
    return column.is_null().to_numpy(zero_copy_only=False) if column.null_count else np.zeros(len(column), bool)


def numbers(column: pa.Array) -> np.ndarray:
    """The values in their own type if NumPy has it. A null becomes NaN."""
    if pa.types.is_boolean(column.type):
        column = column.cast(pa.uint8())
    if column.null_count or not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        column = column.cast(pa.float64(), safe=False)
    return canonical(column.to_numpy(zero_copy_only=False))


def shapes(column: pa.Array) -> np.ndarray:
    """The shape of each array that is not null, as rows. A nested list is measured by its first items."""
    column = column.drop_null()
    if is_vector(column.type):
        return _vector_sizes(column)[1][:, None]
    sizes = [_lengths(column)]
    while is_list(column.type.value_type):
        column = pc.list_slice(column, 0, 1, return_fixed_size_list=True).values
        sizes.append(_lengths(column))
    return np.column_stack(sizes)


def array_rows(column: pa.Array, name: str, shape: tuple[int, ...]) -> tuple[Matrix, Faults]:
    """One flat row for each array or Vector. A row that is null or of another size is all zeros."""
    width, missing = math.prod(shape), nulls(column)
    X, fits, faults = _vector_rows(column, name, width) if is_vector(column.type) else (*_list_rows(column, shape), {})
    wrong_size = f"a width other than {' x '.join(map(str, shape))} in column {name}"
    return X, {f"a null vector in column {name}": missing, wrong_size: ~fits & ~missing} | faults


def narrowest(X: Matrix) -> Matrix:
    """The same values in the smallest type that holds them."""
    if is_sparse(X):
        data = _narrowed(X.data, (np.float32,))
        return sparse.csr_array((data, X.indices, X.indptr), shape=X.shape)
    return _narrowed(X, NARROW_TYPES)


def _narrowed(values: np.ndarray, kinds: tuple[type, ...]) -> np.ndarray:
    with np.errstate(all="ignore"):
        for kind in kinds:
            if values.dtype == kind:
                return values
            if (values[:16].astype(kind) == values[:16]).all():  # most types fail at once
                narrow: np.ndarray = values.astype(kind)
                if (narrow == values).all():
                    return narrow
    return values.astype(np.float64, copy=False)


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _list_rows(column: pa.Array, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    count, width, depth = len(column), math.prod(shape), 0
    fits, rows, sizes = ~nulls(column), np.arange(count), _lengths(column)
    while is_list(column.type.value_type):  # the inner lists must follow the shape, when it has as many dimensions
        column, rows, depth = column.flatten(), np.repeat(rows, sizes), depth + 1
        sizes = _lengths(column)
        fits[rows[nulls(column) | (sizes != shape[depth] if depth < len(shape) else False)]] = False
    fits &= (np.bincount(rows, sizes, count) if depth else sizes) == width
    values = numbers(column.flatten())
    if fits.all():
        return values.reshape(count, width), fits
    X = np.zeros((count, width), values.dtype)
    X[fits] = values[np.repeat(fits[rows], sizes)].reshape(int(fits.sum()), width)
    return X, fits


def _vector_sizes(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Which Vectors are dense, and the size of each."""
    kind, size, _, values = column.flatten()
    is_dense = kind.fill_null(1).to_numpy() == 1
    return is_dense, np.where(is_dense, _lengths(values), size.fill_null(-1).to_numpy())


def _vector_rows(column: pa.Array, name: str, width: int) -> tuple[Matrix, np.ndarray, Faults]:
    _, _, indices, values = column.flatten()
    is_dense, sizes = _vector_sizes(column)
    if is_dense.all():
        return *_list_rows(values, (width,)), {}
    fits, counts = sizes == width, _lengths(values)
    broken = ~is_dense & (_lengths(indices) != counts)
    row = np.repeat(np.arange(len(column)), counts)
    position = np.arange(len(row)) - (np.cumsum(counts) - counts)[row]
    listed = ~is_dense & ~broken
    position[listed[row]] = indices.filter(pa.array(listed)).flatten().fill_null(-1).to_numpy()
    broken[row[((position < 0) | (position >= width)) & fits[row]]] = True
    kept = fits & ~broken
    indptr = np.concatenate([[0], np.cumsum(counts * kept)]).astype(np.int32)
    entries = numbers(values.flatten())[kept[row]], position[kept[row]].astype(np.int32), indptr
    X = canonical(sparse.csr_array(entries, shape=(len(column), width)))
    return X, fits, {f"indices that do not fit the vector in column {name}": broken}
