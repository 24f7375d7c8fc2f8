"""Named, versioned models in one Delta table.

A commit appends a record and the chunks of its model. Records have a ``name`` and chunks have none, so that a query by
name sees only the history. The last record of a name says which version is live.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from widemargin.algorithms.model import Model
from widemargin.core.encoding import Encoded
from widemargin.core.errors import FormatError, InputError
from widemargin.core.progress import phase
from widemargin.spark.delta.commits import append_once, locked
from widemargin.spark.delta.disk_table import DiskTable
from widemargin.spark.delta.table import DeltaTable
from widemargin.spark.engine.shipping import is_connect
from widemargin.spark.locations import check_delta_place, locate
from widemargin.spark.session import session
from widemargin.spark.versions import COLUMNS, History, Version

CHUNK_BYTES = 1 << 20
#: A batch holds this many rows at most, which bounds a task's message and a writer's memory.
_BATCH_ROWS = 16
_CHUNK = pa.schema({"chunk": pa.int32(), "crc32": pa.int64(), "data": pa.binary()})
_SCHEMA = pa.schema([*COLUMNS, *_CHUNK])
# A deletion vector would leave a pruned model's bytes in a live file.
_PROPERTIES = {"delta.enableDeletionVectors": "false"}


class Store:
    """The models in the Delta table at a path or of a name.

    A store on this machine's disk needs no Spark. With ``spark=None``, a session starts only if the store needs one.

    Examples
    --------
    >>> store = Store(spark, "/data/models")  # doctest: +SKIP
    >>> version, model = store.load("churn")  # doctest: +SKIP
    """

    def __init__(self, spark: SparkSession | None, where: str) -> None:
        self.location = location = locate(where, spark)
        on_disk = None if spark is not None and is_connect(spark) else DiskTable.at(location)
        self.table = on_disk or DeltaTable(spark or session(), location)

    def history(self, name: str) -> History:
        """What is stored under a name, which may be nothing."""
        rows = self._records(COLUMNS.names, name) if self._exists() else []
        return History([Version.from_row(row) for row in sorted(rows, key=lambda row: row["generation"])])

    def known_history(self, name: str) -> History:
        """The history of a name that must exist."""
        if (history := self.history(name)).events:
            return history
        if not self._exists():
            raise InputError(f"there is no model store at {self.location}")
        names = sorted({row["name"] for row in self._records(["name"], None)})[:20]
        raise InputError(f"{self.location} has no model named {name!r}: it has {', '.join(names) or 'none'}")

    def load(self, name: str, version: int | None = None) -> tuple[Version, Model]:
        """A version, by default the live one."""
        record = find_version(self.known_history(name), version)
        return record, self.model(record)

    def model(self, record: Version) -> Model:
        with phase("loading the model"):
            subject, data, sizes = f"version {record.version} of {record.name}", bytearray(record.model_bytes or 0), {}
            for batch in self.table.select(_CHUNK.names, "run_id", record.run_id):
                for number, checksum, chunk in zip(*batch.filter(batch["chunk"].is_valid()).to_pydict().values()):
                    if chunk is None or zlib.crc32(chunk) != checksum:
                        raise FormatError(f"{subject} was altered: the checksum of chunk {number} does not match")
                    data[number * CHUNK_BYTES : number * CHUNK_BYTES + len(chunk)], sizes[number] = chunk, len(chunk)
            if (size := sum(sizes.values())) != record.model_bytes:
                raise FormatError(f"{subject} is incomplete: the store has {size} of {record.model_bytes} bytes")
            return Model.from_bytes(data)

    def commit(self, history: History, record: Version, model: Model | None = None) -> Version:
        """Append a record, with its model, unless another run has since ``history`` was read.

        Raises
        ------
        ConflictError
            If another run has. Then nothing is stored.
        """
        check_delta_place(self.location, "store")
        encoded = None if model is None else Encoded(model)
        record = replace(record, model_bytes=encoded.size if encoded else None)

        def runs_since(generation: int) -> list[str]:
            found = self._records(["run_id", "generation"], record.name)
            return [row["run_id"] for row in found if row["generation"] > generation]

        def append(generation: int) -> None:
            rows = pa.RecordBatchReader.from_batches(
                _SCHEMA, _batches(replace(record, generation=generation), encoded or ())
            )
            self.table.append(rows, f"widemargin model {record.name}", generation, _PROPERTIES)

        with phase("storing"), locked(self.location):
            generation = append_once(self.location, append, history.generation, record.run_id, runs_since)
        return replace(record, generation=generation)

    def rollback(self, name: str, to: int) -> Version:
        """Make a version the live one. The next update starts from its place in the source."""
        history = self.known_history(name)
        target = find_version(history, to)
        if target is not history.live:
            self.commit(history, Version(name, "rollback", live_version=to))
        return target

    def prune(self, name: str, keep: int, erase: bool = False) -> list[int]:
        """Delete all but the newest ``keep`` versions and the live one, and return the numbers of those deleted.

        Their bytes stay on the disk until Delta's retention has passed, unless ``erase`` is set.
        """
        history = self.known_history(name)
        live = find_version(history, None).version
        newest = sorted(history.versions, reverse=True)[: max(keep, 0)]
        dropped = sorted(set(history.versions) - {*newest, live})
        if dropped:  # announced first, so that a rollback cannot make one of them live meanwhile
            self.commit(history, Version(name, "prune", live_version=live, pruned=dropped))
        # With those of a prune that was interrupted.
        gone = [event for event in history.events if event.version and event.version not in {*newest, live}]
        with phase("deleting"), locked(self.location):
            if gone:
                self.table.delete(f"run_id IN ({', '.join(_quoted(event.run_id) for event in gone)})")
            self.table.vacuum(erase)
        return dropped

    def _exists(self) -> bool:
        if (columns := self.table.columns()) and not set(_SCHEMA.names) <= set(columns):
            raise InputError(f"{self.location} is a Delta table, but not a model store")
        return bool(columns)

    def _records(self, columns: Sequence[str], name: str | None) -> list[dict[str, Any]]:
        return [row for batch in self.table.select(columns, "name", name) for row in batch.to_pylist()]


def find_version(history: History, version: int | None) -> Version:
    """A version that must exist, by default the live one."""
    record = history.live if version is None else history.versions.get(version)
    if record is None:
        wanted = "live version" if version is None else f"version {version}"
        listed = ", ".join(map(str, list(history.versions)[-20:])) or "none"
        raise InputError(f"{history.events[0].name} has no {wanted}: its versions are {listed}")
    return record


def _batches(record: Version, parts: Iterable[memoryview]) -> Iterator[pa.RecordBatch]:
    chunks = (
        {"run_id": record.run_id, "chunk": number, "crc32": zlib.crc32(chunk), "data": chunk}
        for number, chunk in enumerate(_chunks(parts))
    )
    rows = chain([record.to_row()], chunks)
    while batch := list(islice(rows, _BATCH_ROWS)):
        yield pa.RecordBatch.from_pylist(batch, _SCHEMA)


def _chunks(parts: Iterable[memoryview]) -> Iterator[bytearray]:
    chunk = bytearray()
    for part in parts:
        while len(part) > (room := CHUNK_BYTES - len(chunk)):
            yield chunk + part[:room]
            chunk, part = bytearray(), part[room:]
        chunk += part
    if chunk:
        yield chunk


def _quoted(run_id: str) -> str:
    if not run_id.isalnum():
        raise FormatError(f"the store was altered: {run_id!r} is not a run id")
    return f"'{run_id}'"
