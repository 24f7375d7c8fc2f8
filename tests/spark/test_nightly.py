"""Exactly once, on real Delta tables. Delta's round trips are slow, so each test follows one table through a story."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pyarrow as pa
import pytest

from tests.commands import night, refused, run, spark_not_asked_for
from widemargin.core.errors import ConflictError
from widemargin.spark.delta.disk_table import DiskTable
from widemargin.spark.delta.table import DeltaTable
from widemargin.spark.locations import locate
from widemargin.spark.nightly import lifecycle
from widemargin.spark.store import Store


class Nightly:
    """A user's table, and a model that follows it."""

    def __init__(self, spark, folder, feed):
        self.spark, self.path = spark, str(folder / "the rows (1)")
        self.model = {"store": folder / "models", "name": "m"}
        self.store = Store(spark, str(folder / "models"))
        self.append(night(0), **{"delta.enableChangeDataFeed": feed})
        run("train", input=self.path, features="x,y", algorithm="svc", **self.model)

    def append(self, rows, mode="append", **options):
        frame = self.spark.createDataFrame(rows).coalesce(1)
        frame.write.format("delta").mode(mode).options(**options).save(self.path)

    def sql(self, statement):
        self.spark.sql(statement.replace("TABLE_", f"delta.`{self.path}`"))

    def update(self, action, rows=None, reason="", **options):
        """Update, and check that the model then counts exactly the table's rows."""
        result = run("update", **self.model, **options)
        assert result["action"] == action and reason in result.get("reason", "")
        assert result["total_rows"] == self.spark.read.format("delta").load(self.path).count()
        assert result["rows"] == (result["total_rows"] if rows is None else rows)
        return result


@pytest.fixture(params=["Spark", "memory"])
def engine(request):
    """Without Spark being asked for, it still looks into every night that is more than appends."""
    with spark_not_asked_for() if request.param == "memory" else nullcontext():
        yield


def test_reruns_missed_nights_rollback_and_rescan(spark, tmp_path, engine):
    job = Nightly(spark, tmp_path, feed=False)
    assert job.update("none", 0)["version"] == 1
    for rows in (night(1), night(2, labels=("ant",)), night(3, labels=("cat",))):
        job.append(rows)
    result = job.update("update", 90)
    assert (result["version"], result["classes"]) == (2, 3)
    assert result["drift_accuracy"] == pytest.approx(2 / 3)  # the new class was scored before it was learnt
    assert job.update("none", 0)["version"] == 2

    assert run("rollback", to=1, **job.model)["version"] == 1
    assert job.update("update", 90)["version"] == 3
    assert job.update("rescan", rescan=True)["version"] == 4
    assert job.store.load("m")[1].kernel == job.store.load("m", 1)[1].kernel
    history = run("history", **job.model)
    assert history["live"] == 4 and [version["rows"] for version in history["versions"]] == [30, 120, 120, 120]

    job.sql("DELETE FROM TABLE_ WHERE label = 'bee'")
    job.update("refit", reason="no change feed")
    assert job.store.load("m")[1].labels.tolist() == ["ant", "bee", "cat"]  # indices never change


def test_each_source_event(spark, tmp_path, engine):
    job = Nightly(spark, tmp_path, feed=True)
    spark.createDataFrame(night(1)).createOrReplaceTempView("tonight")
    job.sql("MERGE INTO TABLE_ t USING tonight n ON t.id = n.id WHEN NOT MATCHED THEN INSERT *")
    job.sql("OPTIMIZE TABLE_")
    spark.catalog.dropTempView("tonight")
    job.update("update", 30)

    job.sql("UPDATE TABLE_ SET y = 0 WHERE id = 3")
    job.update("refit", reason="were updated")
    job.sql("DELETE FROM TABLE_ WHERE id < 10")
    job.update("refit", reason="were deleted")
    job.append(night(2, 50), "overwrite")  # as many rows as before
    job.update("refit", reason="overwritten")

    job.append(night(3))
    job.sql("OPTIMIZE TABLE_")
    DeltaTable(spark, locate(job.path)).vacuum(erase=True)
    job.update("refit", reason="vacuumed")

    shutil.rmtree(job.path)
    job.append(night(4))
    job.update("refit", reason="made anew")


def test_of_two_racing_runs_one_commits_and_failures_lose_nothing(spark, tmp_path, monkeypatch):
    job = Nightly(spark, tmp_path, feed=False)
    job.append(night(1))
    both_ready, commit, write = threading.Barrier(2, timeout=120), Store.commit, DiskTable.append
    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(Store, "commit", lambda *arguments: (both_ready.wait(), commit(*arguments))[1])
        runs = [pool.submit(lifecycle.update, job.store, "m") for _ in range(2)]
        assert {type(future.exception()) for future in runs} == {type(None), ConflictError}
    assert job.update("none", 0)["version"] == 2

    def before(*_, **__):
        raise OSError("power cut")

    def during(table, rows, *arguments, **options):
        def failing():
            yield from rows
            before()

        write(table, pa.RecordBatchReader.from_batches(rows.schema, failing()), *arguments, **options)

    def after(*arguments, **options):
        write(*arguments, **options)
        before()

    job.append(night(2))
    for failure, versions in [(before, [1, 2]), (during, [1, 2]), (after, [1, 2, 3])]:
        with monkeypatch.context() as patch:
            patch.setattr(DiskTable, "append", failure)
            assert "power cut" in refused("update", code=1, **job.model)
        assert list(job.store.history("m").versions) == versions
        assert len(list(job.model["store"].glob("*.parquet"))) == len(versions)
    job.update("none", 0)


def test_a_worse_model_is_stored_but_does_not_go_live(spark, tmp_path):
    job = Nightly(spark, tmp_path, feed=False)
    night(9).to_csv(validation := tmp_path / "validation.csv", index=False)
    job.append(night(1, 200).replace({"ant": "bee", "bee": "ant"}))
    for _ in range(2):  # the rerun stores nothing more
        result = run("update", code=3, validation=validation, **job.model)
        assert (result["version"], result["live"]) == (2, False) and "version 1 is 1.0000" in result["rejected"]
    assert run("predict", input=validation, output=tmp_path / "out.jsonl", **job.model)["version"] == 1
    assert (tmp_path / "out.jsonl").read_text().count('"model_version":1') == 30
    assert job.update("update", 200, validation=validation, tolerance=1)["version"] == 3
