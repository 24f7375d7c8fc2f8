"""Read a plain Delta table on this machine's disk into memory, without Spark."""

import json
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow import dataset
from pyspark.sql import Row
from pyspark.sql.types import StructType

from widemargin.spark.delta.disk_table import DiskTable
from widemargin.spark.inputs.parquet import MOST_FOOTERS, values_in
from widemargin.spark.locations import Location
from widemargin.spark.memory_frame import LOADED_VALUES, MemoryFrame
from widemargin.spark.session import is_asked_for


@dataclass(frozen=True)
class Snapshot:
    """The table's latest version. Wherever a method returns None, Spark must do the work."""

    table: DiskTable
    opened: Any

    @classmethod
    def of(cls, location: Location) -> "Snapshot | None":
        table = None if is_asked_for() else DiskTable.at(location, to_write=False)
        return None if table is None else cls(table, table.open())

    @property
    def identity(self) -> str:
        return self.opened.metadata().id

    @property
    def version(self) -> int:
        return self.opened.version()

    def commits(self, limit: int) -> list[Row]:
        """As :meth:`~widemargin.spark.delta.table.DeltaTable.commits`."""
        fields = ("version", "operation", "operationParameters")
        return [Row(**{name: commit.get(name) for name in fields}) for commit in self.opened.history(limit)]

    def count(self) -> int | None:
        """The rows, if the log states them."""
        counts = pa.table(self.opened.get_add_actions(flatten=True))["num_records"].to_pylist()
        return None if None in counts else sum(counts)

    def rows(self, since: int | None = None) -> MemoryFrame | None:
        """The rows of all files, or of those added after a version, if they are few."""
        from deltalake.exceptions import DeltaError

        try:
            files = self.table.files(self.opened)
            old = set() if since is None else set(self.table.files(self.table.open(since)).files)
            new = [part for part in files.get_fragments() if part.path not in old]
            if len(new) > MOST_FOOTERS or sum(values_in(part.metadata) for part in new) > LOADED_VALUES:
                return None
            rows = dataset.FileSystemDataset(new, files.schema, files.format, files.filesystem).to_table()
        except (DeltaError, OSError, pa.ArrowException):  # Spark will say what is wrong
            return None
        return MemoryFrame(rows, StructType.fromJson(json.loads(self.opened.schema().to_json())))
