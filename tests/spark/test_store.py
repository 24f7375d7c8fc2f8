from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.commands import night, refused, run
from widemargin.core.errors import ConflictError, FormatError
from widemargin.spark import store as store_module
from widemargin.spark import training
from widemargin.spark.store import Store
from widemargin.spark.versions import History, Version


@pytest.fixture(scope="module")
def model(spark):
    return training.fit("svc", spark.createDataFrame(night(0)), {}, features=["x", "y"])


def save(store, model, number, history=None):
    record = Version("it's", "train", version=number, live_version=number)
    return store.commit(history or store.history("it's"), record, replace(model, notes={"mark": f"mark-{number}"}))


def test_prune_spares_the_live_version_and_erases_the_others_from_the_disk(spark, model, tmp_path):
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


def test_chunks_are_checked_and_a_marker_without_rows_is_passed_over(spark, model, tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "CHUNK_BYTES", 64)
    store, X = Store(spark, str(tmp_path)), np.eye(2)
    record = save(store, model, 1)
    assert np.array_equal(store.model(record).scores(X), model.scores(X))
    with pytest.raises(ConflictError):
        save(store, model, 1, History([]))
    store.table.sql("UPDATE TABLE SET data = X'00' WHERE chunk = 5")
    with pytest.raises(FormatError, match="checksum of chunk 5"):
        store.model(record)
    store.table.sql("DELETE FROM TABLE")
    with pytest.raises(FormatError, match="incomplete"):
        store.model(record)
    assert save(store, model, 1).generation == 2
