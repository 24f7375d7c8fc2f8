import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.commands import night, refused, run
from widemargin.core.errors import ConflictError, FormatError
from widemargin.spark import store as store_module
from widemargin.spark import training
from widemargin.spark.delta.disk_table import DiskTable
from widemargin.spark.store import Store
from widemargin.spark.versions import History, Version


@pytest.fixture(scope="module")
def model(spark):
    return training.fit("svc", spark.createDataFrame(night(0)), {}, features=["x", "y"])


@pytest.fixture(params=["delta-rs", "Spark"])
def writer(request, monkeypatch):
    """Spark serves the stores that are not on a local disk."""
    if request.param == "Spark":
        monkeypatch.setattr(DiskTable, "at", lambda _: None)


def save(store, model, number, history=None):
    record = Version("it's", "train", version=number, live_version=number)
    return store.commit(history or store.history("it's"), record, replace(model, notes={"mark": f"mark-{number}"}))


def test_prune_spares_the_live_version_and_erases_the_others_from_the_disk(spark, model, tmp_path, writer):
    store, options = Store(spark, str(tmp_path)), {"store": tmp_path, "name": "it's"}
    for number in (1, 2, 3):
        save(store, model, number)
    store.rollback("it's", 1)
    assert run("prune", keep=1, erase=True, **options)["pruned"] == [2]
    files = [pq.read_table(file)["data"].drop_null().to_pylist() for file in tmp_path.glob("*.parquet")]
    on_disk = b"".join(chunk for chunks in files for chunk in chunks)
    assert [f"mark-{number}".encode() in on_disk for number in (1, 2, 3)] == [True, False, True]
    assert store.load("it's")[1].notes["mark"] == "mark-1"
    assert "has no version 2: its versions are 1, 3" in refused("rollback", to=2, **options)
    assert "no model named 'other': it has it's" in refused("history", store=tmp_path, name="other")
    assert spark.conf.get("spark.databricks.delta.retentionDurationCheck.enabled") == "true"


def test_chunks_are_checked_and_a_marker_without_rows_is_passed_over(spark, model, tmp_path, monkeypatch, writer):
    monkeypatch.setattr(store_module, "CHUNK_BYTES", 64)
    store, X = Store(spark, str(tmp_path)), np.eye(2)
    record = save(store, model, 1)
    assert np.array_equal(store.model(record).scores(X), model.scores(X))
    with pytest.raises(ConflictError):
        save(store, model, 1, History([]))
    spark.sql(f"UPDATE delta.`{tmp_path}` SET data = X'00' WHERE chunk = 5")
    with pytest.raises(FormatError, match="checksum of chunk 5"):
        store.model(record)
    spark.sql(f"DELETE FROM delta.`{tmp_path}`")
    with pytest.raises(FormatError, match="incomplete"):
        store.model(record)
    assert save(store, model, 1).generation == 2


def test_spark_and_delta_rs_take_turns_on_one_store(spark, model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(DiskTable, "at", lambda _: None)
        stores = [Store(spark, str(tmp_path))]
    save(stores[0], model, 1)
    spark.sql(f"ALTER TABLE delta.`{tmp_path}` SET TBLPROPERTIES (delta.checkpointInterval = 1)")
    stores.append(Store(None, str(tmp_path)))
    assert isinstance(stores[1].table, DiskTable)
    for number in (2, 3, 4):
        stale = stores[0].history("it's")
        save(stores[(number - 1) % 2], model, number)
        with pytest.raises(ConflictError):
            save(stores[number % 2], model, number, stale)
    assert stores[0].history("it's") == stores[1].history("it's")
    assert [store.load("it's", number)[1].notes["mark"] for store, number in zip(stores, (4, 1))] == [
        "mark-4",
        "mark-1",
    ]

    spark.sql(f"ALTER TABLE delta.`{tmp_path}` SET TBLPROPERTIES (delta.enableDeletionVectors = true)")
    spark.sql(f"DELETE FROM delta.`{tmp_path}` WHERE version = 4")
    assert Store(None, str(tmp_path)).load("it's")[0].version == 3  # a feature that only Spark has


RACER = """
import json, sys
from widemargin.core.errors import ConflictError
from widemargin.spark.store import Store
from widemargin.spark.versions import Version
store, won, lost = Store(None, sys.argv[1]), [], 0
print(flush=True), input()
while len(won) < 15:
    history = store.history("m")
    try:
        won.append(store.commit(history, Version("m", "train", version=history.next_version)).run_id)
    except ConflictError:
        lost += 1
print(json.dumps([won, lost]))
"""


def test_processes_that_race_never_share_a_version(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen([sys.executable, "-c", RACER, tmp_path / "models"], **pipes) for _ in range(2)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    won, lost = zip(*(json.loads(racer.communicate()[0]) for racer in racers))
    events = Store(None, str(tmp_path / "models")).history("m").events
    assert [event.version for event in events] == list(range(1, 31)) and sum(lost) > 0
    assert {event.run_id for event in events} == {*won[0], *won[1]}
