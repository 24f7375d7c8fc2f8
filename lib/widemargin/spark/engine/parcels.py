"""DataFrames whose rows are pickled Python values, which the JVM moves and caches as plain bytes.

A step is a function from the values of a partition to (address, value) pairs. The address chooses the partition in a
later shuffle. Parcels never outlive a job: stored models are not pickles.
"""

import ctypes
import gc
import pickle
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import accumulate, count, groupby
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from widemargin.core.errors import WidemarginError
from widemargin.core.threads import one_blas_thread
from widemargin.spark.engine.pickling import dumps
from widemargin.spark.engine.shipping import Shipped, ship

Step = Callable[[Iterator[Any]], Iterable[tuple[int, Any]]]

_SCHEMA = "address int, data binary"
#: A collected value is cut into rows of this size, which fit a Connect message.
_CHUNK = 16 * 2**20
#: Large results come to the driver about this many bytes at a time.
_WAVE = 64 * 2**20
#: The address of every chunk but a value's last.
_CONTINUED = -1
#: After a task of this many seconds, the cost of getting its memory back from the system hardly counts.
_LONG_TASK = 3


class Job:
    """Builds the steps of one Spark job, and frees what it shipped for them on leaving the ``with`` block."""

    def __init__(self) -> None:
        self._shipped: list[Shipped] = []

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        while self._shipped:
            self._shipped.pop().release()

    def pack(self, frame: DataFrame, step: Step) -> DataFrame:
        """Parcels from a table. The step is given Arrow record batches."""
        return self._apply(frame, step, iter, None)

    def then(self, parcels: DataFrame, step: Step) -> DataFrame:
        return self._apply(parcels, step, _unpack, None)

    def collect(self, frame: DataFrame, step: Step, packed: bool = True) -> list[Any]:
        """Run the job, with a last step whose values come to the driver. Our errors are raised as themselves."""
        table = self._apply(frame, step, _unpack if packed else iter, _CHUNK).toArrow()
        return list(_unpack(table.to_batches()))

    def stream(self, parcels: DataFrame, step: Step) -> Iterator[Any]:
        """As ``collect``, for values that may not fit in the driver's JVM or under its limit on results."""
        results = self._apply(parcels, step, _unpack, _CHUNK).withColumn("task", F.spark_partition_id())
        try:
            results.persist(StorageLevel.DISK_ONLY)
        except PySparkException:  # serverless platforms have no cache
            yield from _unpack(results.toArrow().to_batches())
            return
        try:
            sizes = results.groupBy("task").agg(F.sum(F.length("data"))).orderBy("task").collect()
            ends = accumulate(size for _, size in sizes)
            for _, wave in groupby(zip(sizes, ends), lambda entry: entry[1] // _WAVE):
                tasks = [task for (task, _), _ in wave]
                yield from _unpack(results.where(F.col("task").isin(tasks)).toArrow().to_batches())
        finally:
            results.unpersist()

    def _apply(self, frame: DataFrame, step: Step, read: Callable[[Any], Any], chunk: int | None) -> DataFrame:
        self._shipped.append(ship(frame.sparkSession, step))
        return frame.mapInArrow(partial(_run_step, self._shipped[-1], read, chunk), _SCHEMA)


def deliver(parcels: DataFrame, partitions: int) -> DataFrame:
    """Shuffle each parcel to the partition ``address % partitions``."""
    keys = F.expr(f"array({', '.join(map(str, _partition_keys(partitions)))})[address % {partitions}]")
    return parcels.repartition(partitions, keys)


@cache
def _partition_keys(partitions: int) -> list[int]:
    """For each partition, an integer that Spark hashes to it. Plain addresses would collide and leave cores idle."""
    keys: dict[int, int] = {}
    for key in count():
        keys.setdefault(_murmur3(key) % partitions, key)
        if len(keys) == partitions:
            break
    return [keys[partition] for partition in range(partitions)]


def _murmur3(value: int) -> int:
    """Spark's ``hash`` of a 32-bit integer."""
    mask = 0xFFFFFFFF
    k = value * 0xCC9E2D51 & mask
    h = 42 ^ ((k << 15 | k >> 17) * 0x1B873593 & mask)
    h = (((h << 13 | h >> 19) * 5 + 0xE6546B64) & mask) ^ 4
    h = (h ^ h >> 16) * 0x85EBCA6B & mask
    h = (h ^ h >> 13) * 0xC2B2AE35 & mask
    h ^= h >> 16
    return h - (h >> 31 << 32)


def _run_step(
    step: Shipped, read: Callable[[Any], Any], chunk: int | None, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    started = time.perf_counter()
    try:
        with one_blas_thread():
            for address, value in step.get()(read(batches)):
                yield from _rows(address, value, chunk)
    except WidemarginError as error:  # as a value it keeps its type, and Spark does not retry what cannot succeed
        yield from _rows(0, error, chunk)
    deque(batches, maxlen=0)  # Spark reuses a worker only if it has read all of its input
    _spare_libraries_from_collection(len(sys.modules))
    if time.perf_counter() - started > _LONG_TASK:
        _return_freed_memory()


def _return_freed_memory() -> None:
    """Spark keeps idle workers, each of which would hold on to the memory of its largest task."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


@cache
def _spare_libraries_from_collection(_modules: int) -> None:
    """Spark's worker collects garbage after every task, and walking numba's objects would double a short task."""
    gc.collect()
    gc.freeze()


def _rows(address: int, value: Any, chunk: int | None) -> Iterator[pa.RecordBatch]:
    data = pa.py_buffer(dumps(value))
    size = chunk or len(data)
    for start in range(0, len(data), size):
        end = min(start + size, len(data))
        offsets = pa.py_buffer(np.array([0, end - start], np.int32))
        column = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, data[start:end]])
        addresses = pa.array([address if end == len(data) else _CONTINUED], pa.int32())
        yield pa.record_batch([addresses, column], ["address", "data"])


def _unpack(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    chunks = []
    for address, data in (row for batch in batches for row in zip(batch["address"].to_pylist(), batch["data"])):
        chunks.append(data.as_buffer())
        if address != _CONTINUED:
            value = pickle.loads(chunks[0] if len(chunks) == 1 else b"".join(chunks))
            chunks.clear()
            if isinstance(value, WidemarginError):
                raise value
            yield value
