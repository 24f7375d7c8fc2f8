"""Work on an input's files where they can be read: on the driver if they are local and few, else on executors."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from widemargin.core.errors import InputError
from widemargin.core.threads import parallel_map
from widemargin.files.listing import File, is_data, list_files
from widemargin.spark.engine.parcels import Job
from widemargin.spark.engine.shipping import is_connect, task_slots
from widemargin.spark.locations import Location
from widemargin.spark.memory_frame import LOADED_VALUES
from widemargin.spark.session import scratch_folder, session
from widemargin.spark.settings import is_local

R = TypeVar("R")

#: Up to this size, reading on the driver is quicker than starting tasks, and finds faults before Spark starts.
_DRIVER_BYTES = 64 << 20
#: Spark hands over a file that is not on a local disk as one value.
_REMOTE_LIMIT = 2**31 - 2**20


def spark_pattern(uri: str) -> str:
    """A path that Spark will not take for a pattern."""
    return "".join("\\" + character if character in "\\*?[]{}" else character for character in uri)


@dataclass(frozen=True)
class Files:
    """Files are read a batch at a time, one task for each. Plain paths must be the same on every executor."""

    location: Location
    files: Sequence[File]
    may_load: bool = False  # whether the rows may be read into this process, if they are few

    @classmethod
    def at(cls, location: Location) -> "Files":
        if location.is_plain_path:
            return cls(location, list_files(location.text))
        try:
            found = session().read.format("binaryFile").option("recursiveFileLookup", True).load(location.uri)
            rows = found.select("path", "length", F.unix_millis("modificationTime")).collect()
        except AnalysisException as error:
            raise InputError(f"{location} cannot be read: {str(error).splitlines()[0]}") from error
        files = [File(unquote(path), size, modified) for path, size, modified in sorted(rows)]
        return cls(location, [file for file in files if is_data(file.path.rpartition("/")[2])])

    @property
    def uris(self) -> list[str]:
        return [spark_pattern(Location(file.path).uri) for file in self.files]

    @property
    def _suits_driver(self) -> bool:
        return self.location.is_plain_path and sum(file.size for file in self.files) <= _DRIVER_BYTES

    def each(self, function: Callable[[File], R]) -> list[R]:
        """A small result for each file, in order."""
        if self._suits_driver or not self.files:
            return parallel_map(function, self.files)
        with Job() as job:
            listed, opened = self._listed()
            found = dict(job.collect(listed, lambda rows: ((0, (f.path, function(f))) for f in opened(rows)), False))
        return [found[file.path] for file in self.files]

    def loaded(self, read: Callable[[File], Iterable[pa.RecordBatch]], schema: pa.Schema) -> pa.Table:
        """The rows that ``read`` makes of each file, in this process."""
        found = parallel_map(lambda file: list(read(file)), self.files)
        return pa.Table.from_batches([batch for batches in found for batch in batches], schema)

    def can_load(self, values: int) -> bool:
        """Whether to read files that hold this many values into this process."""
        return self.may_load and self.location.is_plain_path and values <= LOADED_VALUES

    def frame(self, read: Callable[[File], Iterable[pa.RecordBatch]], schema: T.StructType) -> DataFrame:
        """The rows that ``read`` makes of each file."""
        spark = session()
        if not self.location.is_plain_path or is_connect(spark) or not is_local(str(spark.sparkContext.master)):
            listed, opened = self._listed()
            rows = listed.mapInArrow(lambda batches: (batch for f in opened(batches) for batch in read(f)), schema)
            return rows if len(self.files) >= task_slots(spark) else rows.repartition(task_slots(spark))
        # On one machine the text is parsed once, into scratch Parquet that every core can read a part of.
        folder = scratch_folder()
        parallel_map(lambda at: _spool(read(self.files[at]), f"{folder}/{at:08}.parquet"), range(len(self.files)))
        return spark.read.schema(schema).parquet(Location(folder).uri)

    def _listed(self) -> tuple[DataFrame, Callable[[Iterable[pa.RecordBatch]], Iterator[File]]]:
        """A row for each file, and how a task gets the files from its rows."""
        spark, files = session(), list(self.files)
        if self.location.is_plain_path or not files:
            places = spark.range(len(files), numPartitions=max(1, min(len(files), 8 * task_slots(spark))))
            return places, partial(_by_position, files)
        if (largest := max(files, key=lambda file: file.size)).size > _REMOTE_LIMIT:
            raise InputError(f"{largest.path} is above the limit of 2 GB for a remote file: split or compress it")
        contents = spark.read.format("binaryFile").load(self.uris).select("path", "content")
        return contents, partial(_with_content, {file.path: file for file in files})


def _spool(batches: Iterable[pa.RecordBatch], path: str | os.PathLike[str]) -> None:
    rest = iter(batches)
    if (first := next(rest, None)) is not None:
        with pq.ParquetWriter(path, first.schema, write_statistics=False) as writer:
            writer.write_batch(first)
            for batch in rest:
                writer.write_batch(batch)


def _by_position(files: list[File], batches: Iterable[pa.RecordBatch]) -> Iterator[File]:
    return (files[at] for batch in batches for at in batch.column(0).to_pylist())


def _with_content(files: dict[str, File], batches: Iterable[pa.RecordBatch]) -> Iterator[File]:
    for batch in batches:
        for path, content in zip(*batch.columns):
            yield replace(files[unquote(path.as_py())], content=content.as_py())
