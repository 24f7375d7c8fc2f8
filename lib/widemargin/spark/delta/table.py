"""A Delta table at a path or in the catalog, read and written by Spark."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from widemargin.core.progress import log
from widemargin.spark.locations import Location, has_delta_log

_ABSENT = re.compile(r"PATH_NOT_FOUND|NOT_FOUND|DOES_NOT_EXIST|DELTA_MISSING_DELTA_TABLE|DELTA_SCHEMA_NOT_SET")
_ERASING = {"spark.databricks.delta.retentionDurationCheck.enabled": "false"}
# A vacuum would list one folder with 10,000 tasks.
_FEW_TASKS = {"spark.sql.sources.parallelPartitionDiscovery.parallelism": "2"}
CHANGE_FEED = "delta.enableChangeDataFeed"
#: A table needs column mapping for a name with one of these.
ODD_NAME = re.compile(r"[ ,;{}()\n\t=]")


@dataclass(frozen=True)
class DeltaTable:
    """Each call that reaches the table costs about a second, however small the table is."""

    spark: SparkSession
    location: Location

    def read(self, **options: Any) -> DataFrame:
        reader = self.spark.read.format("delta").options(**options)
        return reader.table(self.location.text) if self.location.is_table else reader.load(self.location.uri)

    def read_if_present(self) -> DataFrame | None:
        if self.location.local and not has_delta_log(self.location.local):
            return None
        try:
            frame = self.read()
            return frame if frame.columns else None  # Spark Connect looks only when it is asked for the columns
        except AnalysisException as error:
            if _ABSENT.search(str(error)):
                return None
            raise

    def columns(self) -> list[str] | None:
        """None if there is no table."""
        return None if (frame := self.read_if_present()) is None else frame.columns

    def select(self, columns: Sequence[str], key: str, value: str | None) -> Iterator[pa.RecordBatch]:
        """The rows whose column ``key`` holds the value, or with None any value."""
        chosen = F.col(key).isNotNull() if value is None else F.col(key) == value
        return iter(self.read().where(chosen).select(*columns).toArrow().to_batches())

    def sql(self, statement: str) -> DataFrame:
        """Run a statement in which TABLE stands for this table."""
        return self.spark.sql(statement.replace("TABLE", self.location.sql, 1))

    def identity(self) -> str:
        """Differs for a table that was dropped and made again."""
        return self.sql("DESCRIBE DETAIL TABLE").select("id").collect()[0].id

    def commits(self, limit: int) -> list[Row]:
        """The last commits that the log still holds, the newest first."""
        history = self.sql(f"DESCRIBE HISTORY TABLE LIMIT {limit}")
        return history.select("version", "operation", "operationParameters").collect()

    def write(self, frame: DataFrame, mode: str = "append", options: Mapping[str, Any] | None = None) -> None:
        """One commit, which makes the table if need be. Options named ``delta.*`` count only then."""
        options = dict(options or {})
        if any(map(ODD_NAME.search, frame.columns)):
            options.pop(CHANGE_FEED, None)  # Delta will not make a table with both in a commit that has rows
            options["delta.columnMapping.mode"] = "name"
        writer = frame.write.format("delta").mode(mode).options(**options)
        if not self.location.is_table:
            writer.save(self.location.uri)
            return
        if self.spark.conf.get("spark.sql.catalogImplementation", None) == "in-memory":
            log.warning("this session has no metastore, so the name %s is lost when it ends: use a path", self.location)
        writer.saveAsTable(self.location.text)

    def append(self, rows: pa.RecordBatchReader, writer: str, generation: int, properties: Mapping[str, str]) -> None:
        """A commit that is skipped if ``writer`` has made one of this generation or a later one."""
        batches = list(rows)
        frame = self.spark.createDataFrame(pa.Table.from_batches(batches))
        options = {**properties, **transaction(writer, generation)}
        self.write(frame.coalesce(1) if len(batches) == 1 else frame, options=options)

    def delete(self, condition: str) -> None:
        self.sql(f"DELETE FROM TABLE WHERE {condition}")

    def vacuum(self, erase: bool) -> None:
        """Remove the files of old versions: those past the retention, or all if ``erase`` is set."""
        with _settings(self.spark, (_ERASING if erase else {}) | (_FEW_TASKS if self.location.local else {})):
            self.sql("VACUUM TABLE" + " RETAIN 0 HOURS" * erase)


def transaction(writer: str, generation: int) -> dict[str, Any]:
    """The options of a write that :func:`~widemargin.spark.delta.commits.append_once` can make."""
    return {"txnAppId": writer, "txnVersion": generation}


@contextmanager
def _settings(spark: SparkSession, settings: dict[str, str]) -> Iterator[None]:
    before = {key: spark.conf.get(key, None) for key in settings}
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        yield
    finally:
        for key, old in before.items():
            spark.conf.unset(key) if old is None else spark.conf.set(key, old)
