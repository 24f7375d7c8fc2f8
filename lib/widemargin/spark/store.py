"""Named, versioned models in one Delta table.

A commit appends a record and the chunks of its model. Records have a ``name`` and chunks have none, so that a query by
name sees only the history. The last record of a name says which version is live.
"""

import zlib
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from widemargin.algorithms.model import Model
from widemargin.core.errors import FormatError, InputError
from widemargin.core.progress import phase
from widemargin.spark.delta_table import DeltaTable
from widemargin.spark.locations import check_delta_place, locate
from widemargin.spark.versions import COLUMNS, History, Version

CHUNK_BYTES = 1 << 20
#: A file holds this many chunks at most, which bounds a task's message and a reader's memory.
_FILE_CHUNKS = 32
_CHUNK = pa.schema({"chunk": pa.int32(), "crc32": pa.int64(), "data": pa.binary()})
_SCHEMA = pa.schema([*COLUMNS, *_CHUNK])
# A deletion vector would leave a pruned model's bytes in a live file.
_PROPERTIES = {"delta.enableDeletionVectors": "false"}


class Store:
    """The models in the Delta table at a path or of a name.

    Examples
    --------
    >>> store = Store(spark, "/data/models")  # doctest: +SKIP
    >>> version, model = store.load("churn")  # doctest: +SKIP
    """

    def __init__(self, spark: SparkSession, where: str) -> None:
        self.table = DeltaTable(spark, locate(where, spark))

    def history(self, name: str) -> History:
        """What is stored under a name, which may be nothing."""
        if (frame := self._frame()) is None:
            return History([])
        rows = frame.where(F.col("name") == name).select(*COLUMNS.names).toArrow().sort_by("generation")
        return History([Version.from_row(row) for row in rows.to_pylist()])

    def known_history(self, name: str) -> History:
        """The history of a name that must exist."""
        if (history := self.history(name)).events:
            return history
        if (frame := self._frame()) is None:
            raise InputError(f"there is no model store at {self.table.location}")
        names = sorted(row.name for row in frame.select("name").dropna().distinct().limit(20).collect())
        raise InputError(f"{self.table.location} has no model named {name!r}: it has {', '.join(names) or 'none'}")

    def load(self, name: str, version: int | None = None) -> tuple[Version, Model]:
        """A version, by default the live one."""
        record = find_version(self.known_history(name), version)
        return record, self.model(record)

    def model(self, record: Version) -> Model:
        with phase("loading the model"):
            found = self.table.read().where((F.col("run_id") == record.run_id) & F.col("chunk").isNotNull())
            chunks = found.select(*_CHUNK.names).toArrow().sort_by("chunk").to_pydict()
            subject = f"version {record.version} of {record.name}"
            for number, checksum, data in zip(*chunks.values()):
                if zlib.crc32(data or b"") != checksum:
                    raise FormatError(f"{subject} was altered: the checksum of chunk {number} does not match")
            if len(data := b"".join(chunks["data"])) != record.model_bytes:
                raise FormatError(f"{subject} is incomplete: the store has {len(data)} of {record.model_bytes} bytes")
            return Model.from_bytes(data)

    def commit(self, history: History, record: Version, model: Model | None = None) -> Version:
        """Append a record, with its model, unless another run has since ``history`` was read.

        Raises
        ------
        ConflictError
            If another run has. Then nothing is stored.
        """
        check_delta_place(self.table.location, "store")
        data = b"" if model is None else model.to_bytes()
        record = replace(record, model_bytes=len(data) or None)

        def runs_since(generation: int) -> list[str]:
            later = self.table.read().where((F.col("name") == record.name) & (F.col("generation") > generation))
            return [row.run_id for row in later.select("run_id").collect()]

        def rows(generation: int) -> DataFrame:
            return self._rows(replace(record, generation=generation), data)

        with phase("storing"), self.table.locked():
            writer = f"widemargin model {record.name}"
            generation = self.table.append_once(
                rows, writer, history.generation, record.run_id, runs_since, _PROPERTIES
            )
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
        with phase("deleting"), self.table.locked():
            if gone:
                self.table.sql(f"DELETE FROM TABLE WHERE run_id IN ({', '.join(_quoted(e.run_id) for e in gone)})")
            self.table.vacuum(erase)
        return dropped

    def _frame(self) -> DataFrame | None:
        frame = self.table.read_if_present()
        if frame is not None and not set(_SCHEMA.names) <= set(frame.columns):
            raise InputError(f"{self.table.location} is a Delta table, but not a model store")
        return frame

    def _rows(self, record: Version, data: bytes) -> DataFrame:
        pieces = [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]
        chunks = [{"chunk": at, "crc32": zlib.crc32(piece), "data": piece} for at, piece in enumerate(pieces)]
        rows = [record.to_row(), *({"run_id": record.run_id} | chunk for chunk in chunks)]
        table = pa.Table.from_batches(pa.Table.from_pylist(rows, _SCHEMA).to_batches(_FILE_CHUNKS))
        frame = self.table.spark.createDataFrame(table)
        return frame.coalesce(1) if len(rows) <= _FILE_CHUNKS else frame


def find_version(history: History, version: int | None) -> Version:
    """A version that must exist, by default the live one."""
    record = history.live if version is None else history.versions.get(version)
    if record is None:
        wanted = "live version" if version is None else f"version {version}"
        listed = ", ".join(map(str, list(history.versions)[-20:])) or "none"
        raise InputError(f"{history.events[0].name} has no {wanted}: its versions are {listed}")
    return record


def _quoted(run_id: str) -> str:
    if not run_id.isalnum():
        raise FormatError(f"the store was altered: {run_id!r} is not a run id")
    return f"'{run_id}'"
