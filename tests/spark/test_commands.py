"""Each format through train, predict and evaluate."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import accuracy_score, f1_score

from tests.commands import night, refused, run
from widemargin.spark.inputs.readers import read
from widemargin.spark.versions import COLUMNS

ROOT = Path(__file__).parents[2]


def test_the_demo_and_the_manuals_query(spark, tmp_path):
    result = run("demo", output=tmp_path, nights=1)
    assert result["accuracy"] > 0.96 and (result["version"], result["rows"]) == (2, 1437)
    scored = pd.read_csv(tmp_path / "predictions.csv")
    assert np.mean(scored["predictedLabel"] == scored["digit"]) == result["accuracy"]
    assert "digits" in (tmp_path / "report.html").read_text()

    manual = (ROOT / "docs" / "store.md").read_text()
    assert not [name for name in COLUMNS.names if f"`{name}`" not in manual]
    query = re.search(r"```sql\n(.*?)```", manual, re.S)[1].replace("/data/models", result["store"])
    assert [row.rows for row in spark.sql(query).collect()] == [900, 1437]


def test_text_files_and_named_tables(spark, tmp_path):
    rows, model = night(0, 60).assign(zip="01234", note="=1+1"), {"store": "default.models", "name": "m"}
    rows.loc[0, "label"] = "ANT"
    rows.to_csv(tmp_path / "a.csv", index=False, sep=";", decimal=",")
    result = run("train", input=tmp_path / "a.csv", read="decimal=,", algorithm="svc", **model)
    assert result["rows"] == 60 and list(result["left_out"]) == ["id"] and "'ANT' and 'ant'" in str(result["warnings"])
    assert "only a Delta table" in refused("update", **model)

    test = night(1).assign(zip="01234", note="=1+1")
    test.loc[:4, "label"] = ["bee", "ant", "ant", "cow", "cow"]
    test.rename(columns=str.upper).iloc[:, ::-1].to_json(tmp_path / "b c.jsonl.gz", orient="records", lines=True)
    source = (tmp_path / "b c.jsonl.gz").as_uri().replace("%20", " ")  # a URI is read on the executors
    run("predict", input=source, output=tmp_path / "out.csv", **model)
    with (tmp_path / "out.csv").open() as file:
        scored = pd.DataFrame(csv.DictReader(file))
    assert len(scored) == 30 and set(zip(scored["zip"], scored["note"], scored["model_version"])) == {
        ("01234", "'=1+1", "1")
    }

    spark.createDataFrame(test).write.saveAsTable("held_out")
    measured = run("evaluate", input="held_out", **model)
    assert measured["accuracy"] == accuracy_score(scored["label"], scored["predictedLabel"]) < 0.9
    assert np.isclose(measured["macro_f1"], f1_score(scored["label"], scored["predictedLabel"], average="macro"))
    assert "'cow'" in measured["warnings"][0]

    (tmp_path / "c.csv").write_text("x,y,zip,note\n0,0,1,a\nzero,0,1,a\ninf,0,1,a\n")
    job = {"input": tmp_path / "c.csv", "output": tmp_path / "out.parquet"} | model
    assert "line 3: 'zero' in column 'x' is not a" in refused("predict", **job)
    run("predict", on_invalid="skip", **job)
    scored = pd.read_parquet(job["output"])
    assert scored["predictedLabel"].tolist() == ["ant", None, None] and scored["unusable"].notna().tolist() == [
        False,
        True,
        True,
    ]
    (tmp_path / "c.csv").write_text("x,y,zip,note\ninf,0,1,a\n")
    assert "infinity in column x" in refused("predict", mode="overwrite", **job)
    assert len(pd.read_parquet(job["output"])) == 3
    for name in ("held_out", "default.models"):
        spark.sql(f"DROP TABLE {name}")


def test_libsvm_base_and_width_pass_through_the_table_to_the_model(spark, tmp_path):
    (tmp_path / "train").write_text("-1 0:1\n-1 0:2 4:1\n+1 1:1\n+1 1:2 4:1\n")
    (tmp_path / "test").write_text("+1 1:1.5\n")  # by itself, this would be taken to start at 1
    model = {"store": tmp_path / "models", "name": "m"}
    run("ingest", input=tmp_path / "train", table=tmp_path / "rows")
    run("train", input=tmp_path / "rows", algorithm="svc", set="scaling=none", **model)
    run("predict", input=tmp_path / "test", output=tmp_path / "scored", **model)
    (row,) = spark.read.format("delta").load(str(tmp_path / "scored")).collect()
    assert row.predictedLabel == 1 and row.features.toArray().tolist() == [0, 1.5, 0, 0, 0]


def test_parquet_keeps_its_shapes_partitions_and_nanoseconds(spark, tmp_path):
    table = pa.table(
        {"label": [0, 1], "pixels": [[1] * 6, [2] * 6]}, metadata={"shape": json.dumps({"pixels": [2, 3]})}
    )
    pq.write_to_dataset(table, tmp_path / "set [1]", ["label"])
    frame = read(str(tmp_path / "set [1]")).frame
    assert frame.schema["pixels"].metadata == {"shape": [2, 3]} and sorted(row.label for row in frame.collect()) == [
        0,
        1,
    ]
    for day, x in enumerate([1, 2.5]):  # whole numbers on one day, and fractions on the next
        rows = pd.DataFrame({"at": pd.to_datetime(["2024-01-31 08:00"]), "x": x, "day": day})
        rows.to_parquet(tmp_path / "pandas", partition_cols=["day"])
    rows = read(str(tmp_path / "pandas")).frame.selectExpr("day", "x", "string(at)").collect()
    assert sorted(map(tuple, rows)) == [(0, 1, "2024-01-31 08:00:00"), (1, 2.5, "2024-01-31 08:00:00")]
