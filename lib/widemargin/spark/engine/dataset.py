"""The Spark engine. It uses the DataFrame API only, so it runs on classic Spark and on Spark Connect.

The table is converted once into blocks, each cached as one binary row. A pass then runs one task for each core, and
costs little more than copying those bytes.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel, TaskContext
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from widemargin.core.blocks import Block, join
from widemargin.core.dataset import BLOCK_ROWS, BLOCK_VALUES, add
from widemargin.core.matrices import group_indices, size_in_bytes
from widemargin.core.progress import log
from widemargin.core.threads import parallel_map
from widemargin.spark.engine.parcels import Job, Step, deliver
from widemargin.spark.engine.shipping import reading_tasks, task_slots

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")

#: No process holds more partial summaries than this, so the driver's memory does not grow with the cluster.
_FAN_IN = 4
#: A partition's first blocks are single Arrow batches, so that a small table has enough blocks for every core.
_SMALL_BLOCKS = 8
#: Blocks are spread anew when the busiest task has this many times its share of the rows.
_SKEW = 1.15
#: ``solve_groups`` gives a task about this many rows to hold.
_GROUP_TASK_ROWS = 250_000
_GROUP_TASK_BYTES = 64 * 2**20
#: Results may be as large as their rows, so those of more such shares are fetched a piece at a time.
_STREAMED_SHARES = 4


class Blocks:
    """A table's cached blocks, shared by the datasets that are mapped from it."""

    def __init__(self, frame: DataFrame, convert: Callable[[pa.Table], Iterable[Block]], job: Job) -> None:
        self.spark = frame.sparkSession
        self.passes = 0
        self.slots = reading_tasks(self.spark)  # the most tasks of the next pass
        self.loads: list[tuple[int, int, int]] = []  # the blocks, rows and bytes that each task of the last fold read
        self._cached: list[DataFrame] = []
        self._parcels = self._persist(job.pack(frame, partial(_pack, convert)))

    def start_pass(self) -> DataFrame:
        """The parcels, in one partition for each core at most."""
        self.passes += 1
        if len(self._cached) == 1 and self._is_skewed():
            self._parcels = self._persist(deliver(self._parcels, self.slots))
        return self._parcels.coalesce(self.slots)

    def release(self) -> None:
        while self._cached:
            self._cached.pop().unpersist()

    def _is_skewed(self) -> bool:
        blocks, rows, _ = max(self.loads, key=lambda load: load[1], default=(0, 0, 0))
        return blocks > 1 and rows * self.slots > _SKEW * sum(load[1] for load in self.loads)

    def _persist(self, parcels: DataFrame) -> DataFrame:
        try:
            self._cached.append(parcels.persist(StorageLevel.MEMORY_AND_DISK_DESER))
        except PySparkException as error:  # serverless platforms have no cache
            log.warning("the session refuses to cache, so every pass reads the table again: %s", error)
        return parcels


class SparkDataset:
    """A :class:`~widemargin.core.dataset.Dataset` whose blocks are on the executors."""

    def __init__(self, blocks: Blocks, transforms: Sequence[Callable[[Any], Block]] = ()) -> None:
        self._blocks = blocks
        self._transforms = transforms

    @property
    def passes(self) -> int:
        """How often the rows have been read, through this dataset and those mapped from the same source."""
        return self._blocks.passes

    def map(self, transform: Callable[[Any], Block]) -> "SparkDataset":
        return SparkDataset(self._blocks, [*self._transforms, transform])

    def fold(self, summarise: Callable[[Any], S], merge: Callable[[Sequence[S]], S] = add) -> S | None:
        step = partial(_summarise, _chain(*self._transforms, summarise), merge)
        found = reduce(self._blocks.start_pass(), self._blocks.slots, step, partial(_merge_with_loads, merge))
        summary, self._blocks.loads = found or (None, [])
        self._blocks.slots = task_slots(self._blocks.spark)
        return summary

    def run(self, task: Callable[[T], R], items: Sequence[T], waves: int = 4) -> list[R]:
        slots = self._blocks.slots
        if len(items) < 2 or slots < 2:
            return parallel_map(task, items)
        # A few tasks for each core even out their lengths, and each item more would pay for a task's start.
        tasks = min(len(items), waves * slots)
        with Job() as job:
            step = partial(_run_share, task, list(items), tasks)
            results = dict(job.collect(self._blocks.spark.range(tasks, numPartitions=tasks), step, packed=False))
        return [results[position] for position in range(len(items))]

    def solve_groups(
        self, route: Callable[[Block], Iterable[tuple[int, np.ndarray]]], solve: Callable[[int, Block], R]
    ) -> dict[int, R]:
        blocks = self._blocks
        rows, size = (sum(load[at] for load in blocks.loads) for at in (1, 2))
        shares = max(rows // _GROUP_TASK_ROWS, size // _GROUP_TASK_BYTES)
        tasks = max(4, -(-shares // blocks.slots)) * blocks.slots
        with Job() as job:
            pieces = job.then(blocks.start_pass(), partial(_scatter, _chain(*self._transforms), route, tasks))
            fetch = job.collect if shares <= _STREAMED_SHARES else job.stream
            return dict(fetch(deliver(pieces, tasks), partial(_solve, solve)))


@contextmanager
def cached_dataset(frame: DataFrame, convert: Callable[[pa.Table], Iterable[Block]]) -> Iterator[SparkDataset]:
    """The blocks that ``convert`` makes of a table, cached for the length of the ``with`` block."""
    with Job() as job:
        blocks = Blocks(frame, convert, job)
        try:
            yield SparkDataset(blocks)
        finally:
            blocks.release()


def reduce(
    frame: DataFrame,
    tasks: int,
    summaries: Callable[[Iterator[Any]], Iterable[S]],
    merge: Callable[[Sequence[S]], S],
    packed: bool = True,
) -> S | None:
    """Merge the summaries of a frame of at most ``tasks`` partitions: in each task, and then in a tree."""
    step: Step = partial(_merge_task, summaries, merge)
    with Job() as job:
        while tasks > _FAN_IN:
            tasks = -(-tasks // _FAN_IN**2)
            frame = deliver(job.then(frame, step) if packed else job.pack(frame, step), tasks)
            step, packed = partial(_merge_task, iter, merge), True
        parts = job.collect(frame, step, packed)
    return merge(parts) if parts else None


def _chain(*functions: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def chained(value: Any) -> Any:
        for function in functions:
            value = function(value)
        return value

    return chained


def _partition() -> int:
    context = TaskContext.get()
    return context.partitionId() if context else 0


def _pack(convert: Callable[[pa.Table], Iterable[Block]], batches: Iterator[pa.RecordBatch]) -> Iterator[Any]:
    blocks = (block for table in gathered(batches) for block in convert(table))
    return enumerate(blocks, _partition())


def gathered(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Consecutive batches, joined for as long as one more would still fit a block."""
    held, rows, size = [], 0, 0
    for number, batch in enumerate(batches):
        held.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if number < _SMALL_BLOCKS or rows + len(batch) > BLOCK_ROWS or size + batch.nbytes > 8 * BLOCK_VALUES:
            yield pa.Table.from_batches(held)
            held, rows, size = [], 0, 0
    if held:
        yield pa.Table.from_batches(held)


def _merged(summaries: Iterable[S], merge: Callable[[Sequence[S]], S]) -> list[S]:
    """One summary, or none if there were none."""
    held: list[S] = []
    for summary in summaries:
        held.append(summary)
        if len(held) == _FAN_IN:
            held = [merge(held)]
    return [merge(held)] if held else []


def _merge_task(
    summaries: Callable[[Iterator[Any]], Iterable[S]], merge: Callable[[Sequence[S]], S], values: Iterator[Any]
) -> list[tuple[int, S]]:
    return [(_partition(), summary) for summary in _merged(summaries(values), merge)]


def _summarise(summarise: Callable[[Any], S], merge: Callable[[Sequence[S]], S], blocks: Iterator[Block]) -> list[Any]:
    """A task's summary, beside the load that it took."""
    load = np.zeros(3, np.int64)

    def summaries() -> Iterator[S]:
        for block in blocks:
            load[:] += 1, len(block), size_in_bytes(block.X)
            yield summarise(block)

    return [(summary, [tuple(load.tolist())]) for summary in _merged(summaries(), merge)]


def _merge_with_loads(merge: Callable[[Sequence[S]], S], parts: Sequence[Any]) -> tuple[S, list[Any]]:
    summaries = [summary for summary, _ in parts]
    return merge(summaries) if len(parts) > 1 else summaries[0], [load for _, loads in parts for load in loads]


def _run_share(task: Callable[[T], R], items: list[T], tasks: int, batches: Iterator[pa.RecordBatch]) -> Iterator[Any]:
    for batch in batches:
        for share in batch["id"].to_pylist():
            positions = range(share, len(items), tasks)
            for result in zip(positions, parallel_map(task, items[share::tasks])):
                yield 0, result


def _scatter(
    transform: Callable[[Any], Block],
    route: Callable[[Block], Iterable[tuple[int, np.ndarray]]],
    tasks: int,
    blocks: Iterator[Block],
) -> Iterator[tuple[int, tuple[np.ndarray, Block]]]:
    """One piece of each block for each task, whatever the number of groups."""
    for block in map(transform, blocks):
        positions = np.arange(len(block))
        if routed := [(group, positions[rows]) for group, rows in route(block)]:
            rows = np.concatenate([rows for _, rows in routed])
            group = np.repeat([group for group, _ in routed], [len(rows) for _, rows in routed])
            for task, entries in group_indices(group % tasks):
                yield task, (group[entries], block.take(rows[entries]))


def _solve(solve: Callable[[int, Block], R], pieces: Iterator[tuple[np.ndarray, Block]]) -> list[Any]:
    if not (held := list(pieces)):
        return []
    groups = group_indices(np.concatenate([group for group, _ in held]))
    rows = join([block for _, block in held])
    held.clear()

    def solved(entry: tuple[int, np.ndarray]) -> tuple[int, tuple[int, R]]:
        group, members = entry
        return group, (group, solve(group, rows.take(members).merged()))

    return parallel_map(solved, groups)
