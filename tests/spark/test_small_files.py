"""Small local files are worked on without Spark, and Spark is the oracle for what comes out."""

import json
import os
import subprocess
import sys
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.linalg import Vectors

from tests.commands import night, refused, run, spark_not_asked_for
from widemargin.spark import memory_frame
from widemargin.spark.inputs import file_frames, readers
from widemargin.spark.memory_frame import MemoryFrame
from widemargin.spark.store import Store


def without_java(folder, *commands):
    """The last result of commands in a new process, in which Spark cannot start."""
    code = f"from widemargin.cli.main import main; assert not any(map(main, {commands}))"
    environment = os.environ | {"JAVA_HOME": str(folder)}
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def awkward(rows=60):
    return night(0, rows).assign(
        **{"=note": np.resize(["=1+1", "-5", "-x", 'a,"b"\nc', None, "é"], rows)},
        flag=np.resize([True, False, None], rows),
        day=date(2024, 1, 31),
        at=datetime(2024, 1, 31, 18, 30, tzinfo=UTC),
        pair=[[1.5, float(row % 2)] for row in range(rows)],
    )


def test_the_commands_need_no_java(tmp_path):
    night(0).to_csv(tmp_path / "a.csv", index=False)
    lines = ["train --input a.csv --validation a.csv"] * 2 + ["evaluate --input a.csv", "report --output a.html"]
    lines += [f"predict --input a.csv --output {name}" for name in ("scored", "b.csv", "b.parquet", "b.jsonl.gz")]
    lines += ["predict --input a.csv --output scored --mode append", "rollback --to 1", "prune --keep 0", "history"]
    history = without_java(tmp_path, *(f"{line} --store s --name m".split() for line in lines))
    assert [version["version"] for version in history["versions"]] == [1]


def test_both_engines_learn_and_write_the_same(spark, tmp_path):
    awkward().to_parquet(source := tmp_path / "a.parquet")
    store, outputs = tmp_path / "the store #1 (100%)", ("out.csv", "out.tsv.gz", "out.jsonl", "out.parquet", "out")

    def session_of(name):
        model = {"input": source, "store": store, "name": name}
        trained = run("train", algorithm="svc", set="probability=true", **model)
        for output in outputs:
            run("predict", output=tmp_path / name / output, **(model | {"name": "spark"}))
        return trained | run("evaluate", **model) | {"name": None, "seconds": None}

    expected = session_of("spark")
    with spark_not_asked_for():
        assert isinstance(readers.read(str(source)).frame, MemoryFrame)
        assert session_of("memory") == expected
    first, second = (Store(spark, str(store)).load(name)[1] for name in ("spark", "memory"))
    assert first.layout == second.layout

    def written(name, output):
        path = tmp_path / name / output
        if output in ("out", "out.parquet"):
            frame = spark.read.format("parquet" if "." in output else "delta").load(str(path))
            return frame.toPandas().assign(types=frame.schema.simpleString())
        if output == "out.jsonl":
            return pd.read_json(path, lines=True, convert_dates=False).replace({None: np.nan}).sort_index(axis=1)
        rows = pd.read_csv(path, sep="\t" if ".tsv" in output else ",", dtype=str)
        assert set(rows["'=note"].dropna()) == {"'=1+1", "-5", "'-x", 'a,"b"\nc', "é"}
        numbers = {column: rows[column].map(json.loads) for column in ("x", "y", "rawPrediction", "probability")}
        return rows.assign(**numbers)

    for output in outputs:
        ours, theirs = (written(name, output).sort_values("id", ignore_index=True) for name in ("memory", "spark"))
        pd.testing.assert_frame_equal(ours, theirs)


def test_vectors_odd_names_and_other_types_are_handed_to_spark(spark, tmp_path):
    rows = [
        (Vectors.sparse(3, [n % 2], [1.0]) if n % 3 else Vectors.dense(1 - n % 2, n % 2, 0), date(2024, 1, 1 + n % 2))
        for n in range(20)
    ]
    frame = spark.createDataFrame(rows, ["my vector", "label"]).withMetadata("my vector", {"shape": [1, 3]})
    frame.write.parquet(source := str(tmp_path / "rows.parquet"))
    model = {"input": source, "store": tmp_path / "models", "name": "m"}
    with spark_not_asked_for():
        run("train", algorithm="svc", **model)
        assert run("evaluate", **model)["accuracy"] == 1
        run("predict", output=tmp_path / "scored", **model)
    assert Store(spark, str(model["store"])).load("m")[1].layout.arrays == {"my vector": (1, 3)}
    scored = spark.read.format("delta").load(str(tmp_path / "scored")).collect()
    assert sorted(((row[0], row.predictedLabel) for row in scored), key=str) == sorted(rows, key=str)


def test_bad_rows_are_refused_counted_or_marked(tmp_path):
    text = night(0).drop(columns="id").to_csv(index=False)
    (tmp_path / "a.csv").write_text(text + "zero,0,ant\n1,2\ninf,0,ant\n")
    job = {"input": tmp_path / "a.csv", "store": tmp_path / "models", "name": "m"}
    with spark_not_asked_for():
        assert "line 33: 2 fields" in refused("train", **job)
        assert sorted(run("train", dry_run=True, **job)["bad_rows"].values()) == [1, 1, 1]
        trained = run("train", set="on_invalid=skip", **job)
        assert trained["rows"] == 30 and "2 rows that cannot be read" in trained["warnings"][0]
        assert run("evaluate", on_invalid="skip", **job)["rows"] == 30
        run("predict", on_invalid="skip", output=tmp_path / "out.csv", **job)
    scored = pd.read_csv(tmp_path / "out.csv")
    assert scored["unusable"].notna().tolist() == scored["predictedLabel"].isna().tolist() == [False] * 30 + [True] * 3


def test_the_limit_counts_values_and_not_compressed_bytes(spark, tmp_path, monkeypatch):
    pq.write_table(pa.table({"pixels": [[0] * 1000] * 100}), source := tmp_path / "a.parquet")
    monkeypatch.setattr(file_frames, "LOADED_VALUES", 50_000)
    with spark_not_asked_for():
        assert source.stat().st_size < 2000 and not isinstance(readers.read(str(source)).frame, MemoryFrame)


def test_a_small_night_needs_no_java_and_gives_the_model_of_spark(spark, tmp_path):
    def append(rows):
        frame = spark.createDataFrame(pa.table(dict(rows.rename(columns={"=note": "note"}).items())))
        frame.write.format("delta").partitionBy("note").mode("append").save(table)

    table, store, rows = str(tmp_path / "the rows (1)"), ["--store", str(tmp_path / "models")], awkward(90)
    append(rows[:60])
    run("train", *store, name="spark", input=table, algorithm="svc")
    without_java(tmp_path, ["train", *store, "--name=memory", "--input", table, "--algorithm=svc"])
    append(rows[60:80])
    append(rows[80:])
    run("update", *store, name="spark")
    assert without_java(tmp_path, *[["update", *store, "--name=memory"]] * 2)["action"] == "none"
    (first, expected), (second, model) = (Store(spark, store[1]).load(name) for name in ("spark", "memory"))
    for fact in ("source_id", "source_version", "source_rows", "new_rows", "drift_accuracy"):
        assert getattr(first, fact) == getattr(second, fact)
    X = np.random.default_rng(0).normal(size=(9, model.layout.width))
    assert model.layout == expected.layout and np.allclose(model.scores(X), expected.scores(X), atol=1e-3)


def test_rows_that_would_grow_past_the_limit_go_to_spark(spark, tmp_path, monkeypatch):
    night(0).to_csv(tmp_path / "a.csv", index=False)
    night(0)[:0].to_csv(tmp_path / "empty.csv", index=False)
    model, jobs = {"store": tmp_path / "models", "name": "m"}, spark.sparkContext.statusTracker().getJobIdsForGroup
    monkeypatch.setattr(memory_frame, "LOADED_VALUES", 10)
    with spark_not_asked_for():
        for command, options, is_on_spark in [
            ("train", {"input": tmp_path / "a.csv", "algorithm": "svc"}, True),
            ("predict", {"input": tmp_path / "a.csv", "output": tmp_path / "b.csv"}, True),
            ("predict", {"input": tmp_path / "empty.csv", "output": tmp_path / "c.csv"}, False),
        ]:
            before = set(jobs())
            run(command, **options, **model)
            assert bool(set(jobs()) - before) == is_on_spark
    scored, empty = (pd.read_csv(tmp_path / name) for name in ("b.csv", "c.csv"))
    assert scored["predictedLabel"].equals(scored["label"]) and empty.empty and list(empty) == list(scored)
