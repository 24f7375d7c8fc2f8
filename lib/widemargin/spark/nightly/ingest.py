"""Append files to a Delta table, each once however often the job runs.

A file is known by the digest of its content. Two commits follow each other: the rows, each stamped with its file and
batch, and then the log beside the table, which lists the files and the rows that were set aside. The log remembers a
file whose rows were later deleted. A batch that the log lacks, after a crash between the two, is found by its stamps.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from widemargin.core.errors import InputError
from widemargin.core.progress import log, phase
from widemargin.files.batches import FAULT, FILE, LINE, ORIGIN, WRITTEN
from widemargin.files.listing import File
from widemargin.files.options import ReadOptions
from widemargin.spark.delta.commits import append_once, locked
from widemargin.spark.delta.table import CHANGE_FEED, DeltaTable, transaction
from widemargin.spark.frames import column
from widemargin.spark.inputs.file_frames import Files
from widemargin.spark.inputs.readers import PROVENANCE, EmptyInput, data_files
from widemargin.spark.locations import check_delta_place, locate
from widemargin.spark.nightly.increments import checked_rows
from widemargin.spark.session import session

LOG_SUFFIX = "_ingest_log"
_ENTRY = pa.schema(
    {"file": pa.string(), "digest": pa.string(), "size": pa.int64(), "modified": pa.int64(), "rows": pa.int64()}
)
_OPTIONS = {CHANGE_FEED: "true", "mergeSchema": "true"}


@dataclass(frozen=True)
class Ingested:
    rows: int = 0
    set_aside: int = 0
    files: int = 0
    known_files: int = 0  # ingested before, under this name or another


@dataclass(frozen=True)
class _Known:
    """What earlier runs did."""

    table_id: str | None = None
    logged: Sequence[tuple[File, str]] = ()
    unlogged: Sequence[tuple[str, str]] = ()  # the path and digest of files whose rows are in, but not their entries
    batch: int = 0


def ingest(
    files: str,
    table: str,
    options: ReadOptions | None = None,
    *,
    label: str | None = None,
    features: Sequence[str] | None = None,
    max_bad: float = 0.1,
    reused_names: bool = False,
) -> Ingested:
    """Append the rows of the files that the table has not had yet.

    Parameters
    ----------
    label, features : optional
        Rows without a label are set aside, and so are those with unusable values in ``features`` (default: any column).
    max_bad : float
        If more than this share of the new rows would be set aside, nothing is written.
    reused_names : bool
        Take a known name with other content as a new file. Otherwise it is refused, since it may repeat rows.
    """
    options, source = options or ReadOptions(), locate(files)
    if source.is_table:
        raise InputError(f"{files} does not exist (ingest reads files, not tables)")
    found, form = data_files(Files.at(source), options)
    check_delta_place(locate(table), "table")
    spark = session()
    target = DeltaTable(spark, locate(table, spark))
    journal = DeltaTable(spark, target.location.sibling(LOG_SUFFIX))
    check_delta_place(journal.location, "log")
    if source.local and target.location.local and target.location.local.is_relative_to(source.local):
        raise InputError(f"the table {table} lies inside the input {files}: put it elsewhere")
    with locked(target.location):
        current = target.read_if_present()
        with phase("looking for new files"):
            known = _Known() if current is None else _known(target, current, journal)
            seen = {file for file, _ in known.logged}
            found, listed = replace(found, files=[file for file in found.files if file not in seen]), len(found.files)
            digests = dict(zip((file.path for file in found.files), found.each(File.digest)))
        new, again = _sorted_out(found.files, digests, known, reused_names)
        if not digests and not known.unlogged:
            return Ingested(known_files=listed)
        schema = None if current is None else current.drop(PROVENANCE).schema
        to_read = replace(found, files=new + again)
        try:
            rows = checked_rows(to_read, replace(options, format=form), schema, label, features).persist()
        except EmptyInput:
            _write_log(journal, known, found.files, digests, {}, None)
            return Ingested(files=len(new), known_files=listed - len(new))
        try:
            added, bad = _count(rows, [file.path for file in new], max_bad, current is None)
            if added:
                usable = rows.where(F.col(FAULT).isNull() & F.col(FILE).isin(list(added)))
                known = replace(known, batch=_append(target, usable, digests, known.batch))
            if added or known.table_id:
                known = replace(known, table_id=known.table_id or target.identity())
                _write_log(journal, known, found.files, digests, added, rows.where(F.col(FAULT).isNotNull()))
        finally:
            rows.unpersist()
    if bad:
        log.warning("%d rows were set aside in %s", bad, journal.location)
    return Ingested(sum(added.values()), bad, len(new), listed - len(new))


def _known(target: DeltaTable, current: DataFrame, journal: DeltaTable) -> _Known:
    table_id, entries, unlogged = target.identity(), [], []
    if (written := journal.read_if_present()) is not None:
        ours = written.where((F.col("table_id") == table_id) & F.col("digest").isNotNull())
        entries = ours.select("file", "size", "modified", "digest", "batch").collect()
    batch = max((entry.batch for entry in entries), default=0)
    if PROVENANCE in current.columns:
        unlogged = _stamps(current, batch).select("file", "digest", "batch").distinct().collect()
    logged = [(File(*entry[:3]), entry.digest) for entry in entries]
    return _Known(table_id, logged, [(s.file, s.digest) for s in unlogged], max([batch, *(s.batch for s in unlogged)]))


def _stamps(frame: DataFrame, after: int) -> DataFrame:
    return frame.where(F.col(f"{PROVENANCE}.batch") > after).select(f"{PROVENANCE}.*")


def _sorted_out(
    files: Sequence[File], digests: dict[str, str], known: _Known, reused_names: bool
) -> tuple[list[File], list[File]]:
    """The new files, and those whose rows are in the table while their faults have yet to be logged."""
    earlier = [*((file.path, digest) for file, digest in known.logged if file.size), *known.unlogged]
    names, contents, new = {path for path, _ in earlier}, {digest for _, digest in earlier}, []
    for file in files:
        if not file.size:  # perhaps still to be written
            log.warning("%s is empty", file.path)
        elif digests[file.path] not in contents:
            if file.path in names and not reused_names:
                raise InputError(
                    f"{file.path} has changed since it was ingested, and may repeat rows: move it away, or add "
                    "--reused-names if all its rows are new"
                )
            contents.add(digests[file.path])
            new.append(file)
        elif file.path not in names:
            log.warning("%s is left out: a file with the same content was ingested", file.path)
    return new, [file for file in files if (file.path, digests[file.path]) in known.unlogged]


def _count(rows: DataFrame, paths: list[str], max_bad: float, is_first: bool) -> tuple[dict[str, int], int]:
    """The usable rows of each file that has any, and the number of the others."""
    first = F.min(F.when(F.col(FAULT).isNotNull(), F.struct(FILE, LINE, FAULT))).alias("first")
    with phase("reading"):
        counts = rows.groupBy(FILE).agg(F.count("*").alias("rows"), F.count(FAULT).alias("bad"), first).collect()
    counts = [count for count in counts if count[FILE] in set(paths)]
    total, bad = sum(count.rows for count in counts), sum(count.bad for count in counts)
    if bad > max_bad * total or (is_first and 0 < bad == total):
        path, line, cause = min(count["first"] for count in counts if count.bad)
        raise InputError(
            f"{bad} of {total} rows cannot be used (--max-bad is {max_bad:g}), so nothing was written; "
            f"the first is in {path}{f', line {line}' if line else ''}: {cause}"
        )
    return {count[FILE]: count.rows - count.bad for count in counts if count.rows > count.bad}, bad


def _append(target: DeltaTable, rows: DataFrame, digests: dict[str, str], parent: int) -> int:
    run_id, spark = uuid.uuid4().hex, target.spark
    by_file = spark.createDataFrame(pa.table({FILE: list(digests), "_wm_digest": list(digests.values())}))
    own = [column(name) for name in rows.columns if name not in ORIGIN.names]

    def append(batch: int) -> None:
        parts = {"file": F.col(FILE), "digest": F.col("_wm_digest"), "batch": F.lit(batch).cast("long")}
        stamp = F.struct(*(part.alias(name) for name, part in (parts | {"run_id": F.lit(run_id)}).items()))
        stamped = rows.join(F.broadcast(by_file), FILE).select(*own, stamp.alias(PROVENANCE))
        target.write(stamped, options=_OPTIONS | transaction("widemargin ingest", batch))

    def runs_since(batch: int) -> list[str]:
        return [row.run_id for row in _stamps(target.read(), batch).select("run_id").distinct().collect()]

    with phase("appending"):
        return append_once(target.location, append, parent, run_id, runs_since)


def _write_log(
    journal: DeltaTable,
    known: _Known,
    files: Sequence[File],
    digests: dict[str, str],
    added: dict[str, int],
    faulty: DataFrame | None,
) -> None:
    if known.table_id is None:
        return
    entries = [(file.path, digests[file.path], file.size, file.modified, added.get(file.path, 0)) for file in files]
    entries += [(path, digest, -1, -1, 0) for path, digest in known.unlogged if digests.get(path) != digest]
    frame = journal.spark.createDataFrame(pa.Table.from_pylist([dict(zip(_ENTRY.names, e)) for e in entries], _ENTRY))
    frame = frame.withColumns({name: F.lit(None).cast(kind) for name, kind in _SET_ASIDE.items()})
    if faulty is not None:
        set_aside = faulty.select(F.col(FILE).alias("file"), *_details(faulty))
        frame = frame.unionByName(set_aside, allowMissingColumns=True)
    shared = {
        "table_id": F.lit(known.table_id),
        "batch": F.lit(known.batch).cast("long"),
        "time": F.current_timestamp(),
    }
    with phase("logging"):
        journal.write(frame.withColumns(shared).repartition(1))


_SET_ASIDE = {"line": T.LongType(), "reason": T.StringType(), "text": T.StringType()}


def _details(faulty: DataFrame) -> list[Column]:
    own = F.struct(*(column(name) for name in faulty.columns if name not in ORIGIN.names))
    values = [F.col(LINE), F.col(FAULT), F.coalesce(F.col(WRITTEN), F.to_json(own))]
    return [value.alias(name) for value, name in zip(values, _SET_ASIDE)]
