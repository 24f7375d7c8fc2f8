"""A Delta table at a path or in the catalog, and appends of which exactly one can win."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, Row, SparkSession

from widemargin.core.errors import ConflictError, WidemarginError
from widemargin.core.progress import log
from widemargin.spark.locations import Location, has_delta_log

_ABSENT = re.compile(r"PATH_NOT_FOUND|NOT_FOUND|DOES_NOT_EXIST|DELTA_MISSING_DELTA_TABLE|DELTA_SCHEMA_NOT_SET")
_LOST = re.compile(r"ConcurrentTransactionException|DELTA_CONCURRENT_TRANSACTION")
#: Two runs made or altered the table at once, whatever they wrote.
_RETRY = re.compile(r"(Protocol|Metadata)ChangedException|DELTA_(PROTOCOL|METADATA)_CHANGED|ALREADY_EXISTS")
_ATTEMPTS = 32
_ERASING = {"spark.databricks.delta.retentionDurationCheck.enabled": "false"}
# A vacuum would list one folder with 10,000 tasks.
_FEW_TASKS = {"spark.sql.sources.parallelPartitionDiscovery.parallelism": "2"}
CHANGE_FEED = "delta.enableChangeDataFeed"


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
        if any(re.search(r"[ ,;{}()\n\t=]", name) for name in frame.columns):
            options.pop(CHANGE_FEED, None)  # Delta will not make a table with both in a commit that has rows
            options["delta.columnMapping.mode"] = "name"
        writer = frame.write.format("delta").mode(mode).options(**options)
        if not self.location.is_table:
            writer.save(self.location.uri)
            return
        if self.spark.conf.get("spark.sql.catalogImplementation", None) == "in-memory":
            log.warning("this session has no metastore, so the name %s is lost when it ends: use a path", self.location)
        writer.saveAsTable(self.location.text)

    def vacuum(self, erase: bool) -> None:
        """Remove the files of old versions: those past the retention, or all if ``erase`` is set."""
        with _settings(self.spark, (_ERASING if erase else {}) | (_FEW_TASKS if self.location.local else {})):
            self.sql("VACUUM TABLE" + " RETAIN 0 HOURS" * erase)

    def append_once(
        self,
        rows: Callable[[int], DataFrame],
        writer: str,
        parent: int,
        run_id: str,
        runs_since: Callable[[int], list[str]],
        options: Mapping[str, Any],
    ) -> int:
        """Append the generation after ``parent`` unless another run has, and return its number.

        Delta lets one commit have a given ``writer`` and generation, and skips later ones in silence. So
        ``runs_since`` reads back the ids of the runs whose rows have a generation above ``parent``.
        """
        step = 1
        for _ in range(_ATTEMPTS):
            generation = parent + step
            try:
                self.write(rows(generation), options={**options, "txnAppId": writer, "txnVersion": generation})
            except Exception as error:  # Delta's conflicts have no common class in Python
                if _RETRY.search(text := f"{type(error).__name__} {error}"):
                    continue
                if not _LOST.search(text):
                    raise
            if run_id in (runs := runs_since(parent)):
                return generation
            if runs:
                raise ConflictError(f"another run committed to {self.location} first, so this one stored nothing")
            step *= 2  # the marker of a generation outlives its rows, if someone deleted them or restored the table
        raise WidemarginError(f"{self.location} did not accept the commit in {_ATTEMPTS} attempts")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep out other processes: on a local disk, Delta's commit is not atomic between them."""
        if (folder := self.location.local) is None or "DATABRICKS_RUNTIME_VERSION" in os.environ:
            yield
            return
        handle = _lock(folder)
        try:
            yield
        finally:
            with suppress(OSError):
                folder.rmdir()  # only if it is still empty: a run that fails leaves nothing
            os.close(handle)


def _lock(folder: Path) -> int:
    import fcntl

    while True:
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack, suppress(FileNotFoundError):  # the last holder may have removed the folder
            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(handle), folder.stat()):
                stack.pop_all()
                return handle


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
