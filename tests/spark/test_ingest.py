import gzip

import numpy as np
import pandas as pd

from tests.commands import night, refused, run
from widemargin.spark.nightly import ingest


def table(spark, path):
    return spark.read.format("delta").load(str(path))


def test_each_file_goes_in_once_and_bad_rows_are_set_aside(spark, tmp_path, monkeypatch):
    (folder := tmp_path / "in").mkdir()
    job = {"input": folder, "table": tmp_path / "rows"}
    night(0).assign(**{"unit price": 3}, late=None).to_csv(folder / "0.csv", index=False)
    assert run("ingest", **job)["rows"] == 30
    (folder / "copy.csv.gz").write_bytes(gzip.compress((folder / "0.csv").read_bytes()))
    (folder / "quiet night.csv").write_text("\n")
    assert run("ingest", **job)["rows"] == 0

    rows = night(1).assign(**{"Unit Price": 2.5}, late=1.5).to_csv(index=False, sep=";")
    (folder / "1.csv").write_text(rows + "7;oops;0;ant;1;\n8;0;0;;1;\n9;inf;0;ant;1;\n10;0\n")
    message = refused("ingest", **job)
    assert "4 of 34 rows" in message and "1.csv, line 32: 'oops' in column 'x' is not a number" in message
    with monkeypatch.context() as patch:  # the rows are committed, and then the run dies
        patch.setattr(ingest, "_write_log", lambda *_: 1 / 0)
        refused("ingest", code=1, max_bad=0.2, **job)
    assert run("ingest", **job)["rows"] == 0
    rows = table(spark, job["table"]).toPandas()
    assert sorted(rows["id"]) == [*range(30), *range(1000, 1030)] and set(rows["unit price"]) == {3, 2.5}
    assert rows["late"].sum() == 45  # a column takes its type from its first values, and later files may lack it
    set_aside = table(spark, tmp_path / "rows_ingest_log").where("reason IS NOT NULL").sort("line").collect()
    assert [row.line for row in set_aside] == [32, 33, 34, 35] and set_aside[3].text == "10;0"
    assert all(cause in row.reason for cause, row in zip(["oops", "null label", "infinity", "2 fields"], set_aside))

    spark.sql(f"DELETE FROM delta.`{job['table']}` WHERE id >= 1000")  # erased rows must not come back
    (folder / "1.csv").rename(folder / "renamed.csv")
    night(2).assign(**{"unit price": 1}).to_csv(folder / "0.csv", index=False)
    assert "0.csv has changed since it was ingested" in refused("ingest", **job)
    assert run("ingest", reused_names=True, **job)["rows"] == 30
    assert table(spark, job["table"]).count() == 60


def test_parquet_rows_must_fit_the_table(spark, tmp_path):
    def write(name, label, features):
        pd.DataFrame({"label": label, "features": features}).to_parquet(tmp_path / name)
        return run("ingest", input=tmp_path / name, table=tmp_path / "rows", max_bad=1)

    assert write("a b+c.parquet", [0, 1, 1], [[1.0, 2], [3, 4], [5]])["rows"] == 2
    result = write("b.parquet", [0.0, 0.5, 1.0, 1.0], [[1.0, 2], [1, 2], [1, np.inf], None])
    assert (result["rows"], result["set_aside"]) == (1, 3)
    assert table(spark, tmp_path / "rows").dtypes[0] == ("label", "bigint")
