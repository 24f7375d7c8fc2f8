"""What happened to a Delta table since a model last read it: only additions, or something that needs a refit."""

import re
from dataclasses import dataclass

from pyspark.sql import Row
from pyspark.sql import functions as F

from widemargin.spark.delta.table import DeltaTable
from widemargin.spark.inputs.readers import Source
from widemargin.spark.inputs.snapshot import Snapshot
from widemargin.spark.locations import has_delta_log, locate
from widemargin.spark.memory_frame import Frame
from widemargin.spark.session import session
from widemargin.spark.versions import Version

_HARMLESS = re.compile(r"VACUUM (START|END)|(UN)?SET TBLPROPERTIES|ADD COLUMNS|(ADD|DROP) CONSTRAINT|UPGRADE PROTOCOL")
#: These may turn out to have changed no earlier row, which only the change feed can tell.
_FOR_THE_FEED = {"OPTIMIZE", "MERGE", "UPDATE", "DELETE"}
_DEEDS = {
    "DELETE": "rows were deleted from the source",
    "UPDATE": "rows of the source were updated",
    "MERGE": "a merge changed the source",
    "OPTIMIZE": "the source was compacted",
    "RESTORE": "the source was restored to an earlier version",
    "WRITE": "the source was overwritten",
    "STREAMING UPDATE": "the source was overwritten",
}
_UNREADABLE = re.compile(
    r"FileNotFound|FILE_NOT_(EXIST|FOUND)|DELTA_(MISSING_)?CHANGE_DATA|VersionNotFound|time travel"
)
_FEED_COLUMNS = ("_change_type", "_commit_version", "_commit_timestamp")


@dataclass(frozen=True)
class Changes:
    """Either the ``added`` rows and their count, or why they cannot be told from the others."""

    added: Frame | None = None
    count: int = 0
    refit: str | None = None


def small_appends(record: Version) -> tuple[Source, Changes] | None:
    """The usual night, found without Spark: a table on this disk that got a few rows, and nothing else.

    The source has only those rows. After any other night the result is None.
    """
    location, start = locate(str(record.source)), record.source_version
    snapshot = Snapshot.of(location) if location.local and has_delta_log(location.local) else None
    if snapshot is None or start is None or snapshot.identity != record.source_id or snapshot.version < start:
        return None
    commits = _commits_between(snapshot, start, snapshot.version)
    added = snapshot.rows(since=start) if commits is not None and all(map(_only_adds, commits)) else None
    if added is None or snapshot.count() != (record.source_rows or 0) + added.count():
        return None
    source = Source(added, location, "delta", snapshot.identity, snapshot.version)
    return source, Changes(added if added.count() else None, added.count())


def changes_since(record: Version, source: Source) -> Changes:
    """From the position in ``record`` to the version to which ``source`` is pinned."""
    start, end = record.source_version, source.version
    if start is None or end is None or (source.location.text != record.source and source.table_id != record.source_id):
        return Changes(refit=f"the model now follows {source.location}")
    if source.table_id != record.source_id or end < start:
        return Changes(refit="the source was dropped and made anew")
    if end == start:
        return Changes()
    table = DeltaTable(session(), source.location)
    if (commits := _commits_between(table, start, end)) is None:
        return Changes(refit=f"the source's log no longer reaches back to version {start}")
    others = [commit for commit in reversed(commits) if not _only_adds(commit)]
    if worst := next((commit for commit in others if commit.operation not in _FOR_THE_FEED), None):
        return Changes(refit=_deed(worst))
    try:
        changes = _from_feed(table, start, end, others) if others else _from_files(table, start, end)
    except Exception as error:  # these reach Python in several classes, by the stage at which they arise
        if not (cause := _UNREADABLE.search(f"{type(error).__name__} {error}")):
            raise
        if "CHANGE_DATA" in cause[0]:
            return Changes(refit=f"{_deed(others[0])}, and it has no change feed (delta.enableChangeDataFeed)")
        return Changes(refit=f"the changes since version {start} were vacuumed, or are past the retention")
    expected = (record.source_rows or 0) + changes.count
    if changes.refit is None and (rows := source.frame.count()) != expected:
        return Changes(refit=f"the source has {rows} rows where its history accounts for {expected}")
    return changes


def _commits_between(table: DeltaTable | Snapshot, start: int, end: int) -> list[Row] | None:
    """None if the log has lost some. The margin is for commits that landed after the source was pinned."""
    commits = [commit for commit in table.commits(end - start + 20) if start < commit.version <= end]
    return commits if len(commits) == end - start else None


def _only_adds(commit: Row) -> bool:
    settings = commit.operationParameters or {}
    is_append = commit.operation == "COPY INTO" or "Append" in (settings.get("mode"), settings.get("outputMode"))
    return is_append or bool(_HARMLESS.fullmatch(commit.operation or ""))


def _deed(commit: Row) -> str:
    other = "the source was overwritten" if "REPLACE" in commit.operation else "the source was altered"
    return f"{_DEEDS.get(commit.operation, f'{other} by {commit.operation}')} in version {commit.version}"


def _from_files(table: DeltaTable, start: int, end: int) -> Changes:
    """After nothing but appends, the new rows are those of the new files. This needs no change feed."""
    old, current = set(table.read(versionAsOf=start).inputFiles()), table.read(versionAsOf=end)
    names = sorted({path.rpartition("/")[2] for path in current.inputFiles() if path not in old})
    if not names:
        return Changes()
    added = current.where(F.col("_metadata.file_name").isin(names))
    return Changes(added, added.count())


def _from_feed(table: DeltaTable, start: int, end: int, others: list[Row]) -> Changes:
    feed = table.read(readChangeFeed=True, startingVersion=start + 1, endingVersion=end)
    kinds = feed.groupBy("_change_type").agg(F.count("*").alias("rows"), F.min("_commit_version").alias("first"))
    found = {row["_change_type"]: row for row in kinds.collect()}
    if changed := [row["first"] for kind, row in found.items() if kind != "insert"]:
        return Changes(refit=_deed(next(commit for commit in others if commit.version >= min(changed))))
    return Changes(feed.drop(*_FEED_COLUMNS), found["insert"]["rows"]) if found else Changes()
