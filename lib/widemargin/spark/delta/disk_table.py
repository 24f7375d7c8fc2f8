"""A Delta table on this machine's disk, read and written by delta-rs: no JVM, and milliseconds for a round trip."""

import json
import os
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import dataset, fs
from pyspark.sql.types import StructType

from widemargin.spark.locations import Location, has_delta_log


@dataclass(frozen=True)
class DiskTable:
    """Has the methods of :class:`~widemargin.spark.delta.table.DeltaTable` that a store uses. Writers hold the lock."""

    location: Location
    folder: Path

    @classmethod
    def at(cls, location: Location, to_write: bool = True) -> "DiskTable | None":
        """None for a table that only Spark can serve: one that is elsewhere, or has features beyond the plainest."""
        if location.local is None or "DATABRICKS_RUNTIME_VERSION" in os.environ or not _is_installed():
            return None
        from deltalake.exceptions import DeltaError

        table = cls(location, location.local)
        try:
            protocol = table.open().protocol() if has_delta_log(table.folder) else None
        except (DeltaError, OSError):
            return None
        if to_write:
            is_plain = (protocol is None or protocol.min_writer_version <= 2) and _has_hard_links(table.folder)
        else:
            is_plain = protocol is None or protocol.min_reader_version == 1
        return table if is_plain else None

    def columns(self) -> list[str] | None:
        return [field.name for field in self.open().schema().fields] if has_delta_log(self.folder) else None

    def takes(self, schema: StructType) -> bool:
        """Whether the table has just these columns and types, or has yet to be made."""
        if not has_delta_log(self.folder):
            return True
        return StructType.fromJson(json.loads(self.open().schema().to_json())).simpleString() == schema.simpleString()

    def select(self, columns: Sequence[str], key: str, value: str | None) -> Iterator[pa.RecordBatch]:
        chosen = pc.field(key).is_valid() if value is None else pc.field(key) == value
        return self.files(self.open()).to_batches(list(columns), chosen, batch_readahead=1, fragment_readahead=1)

    def append(self, rows: pa.RecordBatchReader, writer: str, generation: int, properties: Mapping[str, str]) -> None:
        """One file for each batch. We write them ourselves, since delta-rs would hold several copies of all."""
        from deltalake import CommitProperties, DeltaTable, Transaction
        from deltalake.transaction import AddAction

        self._prepare()
        if not has_delta_log(self.folder):
            DeltaTable.create(self.folder.as_uri(), rows.schema, configuration=properties)
        if ((table := self.open()).transaction_version(writer) or 0) >= generation:
            return
        added = []
        with ExitStack() as undo:
            for batch in rows:
                path = self.folder / f"part-{uuid.uuid4()}.snappy.parquet"
                undo.callback(path.unlink, missing_ok=True)
                with path.open("wb") as file:
                    pq.write_table(pa.table(batch), file, use_dictionary=False, store_schema=False)
                    file.flush()
                    os.fsync(file.fileno())
                size, stats = path.stat().st_size, json.dumps({"numRecords": len(batch)})
                added.append(AddAction(path.name, size, {}, time.time_ns() // 10**6, True, stats))
            undo.pop_all()  # a commit that reports a failure may still have been made
        marker = CommitProperties(app_transactions=[Transaction(writer, generation)])
        table.create_write_transaction(added, "append", table.schema(), commit_properties=marker)

    def write(self, rows: pa.Table, mode: Any) -> None:
        from deltalake import write_deltalake

        self._prepare()
        write_deltalake(self.folder.as_uri(), rows, mode=mode, schema_mode="overwrite" if mode == "overwrite" else None)

    def delete(self, condition: str) -> None:
        self._prepare()
        self.open().delete(condition)

    def vacuum(self, erase: bool) -> None:
        self._prepare()
        self.open().vacuum(0 if erase else None, dry_run=False, enforce_retention_duration=not erase, full=True)

    def open(self, version: int | None = None) -> Any:
        import deltalake

        return deltalake.DeltaTable(self.folder.as_uri(), version)

    def files(self, opened: Any) -> dataset.FileSystemDataset:
        disk = fs.SubTreeFileSystem(str(self.folder), fs.LocalFileSystem())
        options = dataset.ParquetReadOptions(coerce_int96_timestamp_unit="us")
        return opened.to_pyarrow_dataset(filesystem=disk, parquet_read_options=options)

    def _prepare(self) -> None:
        log = self.folder / "_delta_log"
        log.mkdir(parents=True, exist_ok=True)  # the folder is a table's, even if the first write dies
        # Spark's checksum of a file that delta-rs rewrites, and the drafts of a killed writer, which no vacuum sees.
        for stale in [log / "._last_checkpoint.crc", *self.folder.glob("part-*.parquet#*")]:
            stale.unlink(missing_ok=True)


def _is_installed() -> bool:
    """A platform may bring an older release, and 1.2 drops a commit's transaction, so that two runs could both win."""
    return any(tuple(map(int, found.version.split(".")[:2])) >= (1, 8) for found in distributions(name="deltalake"))


def _has_hard_links(folder: Path) -> bool:
    """delta-rs commits by making one, which many network and FUSE mounts refuse."""
    parent = next(place for place in (folder / "_delta_log", *folder.parents) if place.exists())
    with suppress(OSError), tempfile.TemporaryDirectory(prefix=".widemargin-", dir=parent) as scratch:
        Path(scratch, "a").touch()
        try:
            os.link(f"{scratch}/a", f"{scratch}/b")
        except OSError:
            return False
    return True  # also where nothing can be written, which leaves reading
