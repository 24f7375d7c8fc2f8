"""Images in Arrow tables: the work of one task."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from widemargin.core.matrices import Matrix, is_sparse
from widemargin.core.threads import one_blas_thread, slices
from widemargin.images.limits import Limits
from widemargin.images.reading import Reader
from widemargin.images.vocabulary import DENSE_VIEWS, SPARSE_VIEWS, Vocabulary
from widemargin.tables.arrays import VECTOR

VIEWS = pa.schema([(name, pa.list_(pa.float32())) for name in DENSE_VIEWS] + [(name, VECTOR) for name in SPARSE_VIEWS])
REASON = "reason"
_ROWS = 512


def with_views(
    vocabulary: Vocabulary, limits: Limits, source: str, kept: list[str], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """The ``kept`` columns, the views of the images in ``source``, and why a row has null in their place."""
    reader = Reader(limits)
    with one_blas_thread():
        for rows in (batch[part] for batch in batches for part in slices(len(batch), _ROWS)):
            found = reader.read_all(rows[source].to_pylist())
            reasons = pa.array([item if isinstance(item, str) else None for item in found], pa.string())
            views = [pa.nulls(len(rows), field.type) for field in VIEWS]
            if pictures := [item for item in found if not isinstance(item, str)]:
                features, usable = vocabulary.features(pictures), reasons.is_null().to_numpy(zero_copy_only=False)
                places = pa.array(np.cumsum(usable) - 1, mask=~usable)
                views = [_column(features[name]).take(places) for name in VIEWS.names]
            yield pa.record_batch([*rows.select(kept).columns, *views, reasons], [*kept, *VIEWS.names, REASON])


def _column(X: Matrix) -> pa.Array:
    rows, width = X.shape
    if not is_sparse(X):
        return pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * width, X.ravel())
    offsets = X.indptr.astype(np.int32)
    lists = [pa.ListArray.from_arrays(offsets, part) for part in (X.indices.astype(np.int32), X.data.astype(float))]
    return pa.StructArray.from_arrays([np.zeros(rows, np.int8), np.full(rows, width, np.int32), *lists], VECTOR.names)
