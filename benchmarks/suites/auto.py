"""Auto mode.

`train` gets only `--input`, `--label`, `--store` and `--name`, and is timed as a whole process: imports, the search,
the fit to all rows and the Delta commit. These files are small enough for it to [do without
Spark](commands.md#when-spark-starts). `fit_auto` is the same search and fit in memory. The peer is `GridSearchCV` over
scikit-learn's SVC with three folds on both cores: six values of C from 0.5 to 512, five of gamma from 1/16 to 16 times
`"scale"`, and both standard and min-max scaling for columns in different units (tf-idf for text). It searches a
subsample, once a small one and once a larger, and its best cell is refitted to all rows by scikit-learn-intelex; both
shorten its time greatly. On nycflights13, xgboost.spark has its defaults, indexed text columns and day numbers for
dates, and its time excludes Spark's start.
"""

import contextlib
import io
import json
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from benchmarks.harness import WIDEMARGIN, Folder, Row, Split, figure, measure, percent
from widemargin import fit_auto
from widemargin.cli.main import main
from widemargin.core.matrices import dense
from widemargin.spark.session import session
from widemargin.spark.store import Store

ORDER = 70
_UNITS = (StandardScaler, MinMaxScaler)
#: The rows of the peer's quick search and of its thorough one, and its scalings.
GRIDS = {
    "letter": (4000, 10_000, _UNITS),
    "magic": (4000, 10_000, _UNITS),
    "ijcnn1": (7000, 14_000, _UNITS),
    "cod_rna": (5000, 10_000, _UNITS),
    "a9a": (4000, 10_000, (partial(FunctionTransformer, dense),)),
    "reuters_r8": (2000, None, (TfidfTransformer,)),
    "fashion_mnist": (2500, 5000, (MinMaxScaler,)),
}


def grid_search(name: str, rows: int, folder: Folder) -> list[Row]:
    from sklearnex.svm import SVC as IntelSVC

    def search(split: Split) -> tuple[GridSearchCV, Split]:
        part = split.head(rows)
        scale = 1 / dense(part.X).var(axis=0).sum()
        cells = {"C": 2.0 ** np.arange(-1, 10, 2), "gamma": scale * 2.0 ** np.arange(-4, 5, 2)}
        return GridSearchCV(SVC(), cells, cv=3, n_jobs=-1, refit=False).fit(part.X, part.y), split

    whole, scalers = folder.split(name), GRIDS[name][2]
    searched = measure(lambda: [search(whole.scaled(scaler())) for scaler in scalers])
    best, split = max(searched.value, key=lambda found: found[0].best_score_)
    refit = measure(lambda: IntelSVC(**best.best_params_, cache_size=2000).fit(split.X, split.y))
    return [
        {
            "Grid search": name,
            "Rows searched": f"{rows:,} of {len(whole.y):,}",
            "Accuracy %": percent(refit.value.predict(split.X_test), split.y_test),
            "Search s": figure(searched.seconds),
            "Refit s": figure(refit.seconds),
        }
    ]


def _file(folder: Folder, name: str, part: str) -> str:
    return str(next((folder.root / name).glob(f"{part}.*")).resolve())


@contextlib.contextmanager
def _trained(folder: Folder, name: str) -> Iterator[tuple[str, dict[str, Any], float]]:
    """A store, the result of ``train``, and its seconds."""
    with tempfile.TemporaryDirectory() as place:
        store = str(Path(place, "store"))
        command = [*WIDEMARGIN, "train", "--input", _file(folder, name, "train"), "--label", "label"]
        command += ["--store", store, "--name", name]
        done = measure(lambda: subprocess.run(command, cwd=place, check=True, capture_output=True, text=True))
        yield store, json.loads(done.value.stdout.splitlines()[-1]), done.seconds


def ours(name: str, folder: Folder) -> list[Row]:
    split = folder.split(name)
    fit_auto(split.head(300).X, split.head(300).y)  # loads the compiled loops
    in_memory = measure(lambda: fit_auto(split.X, split.y))
    with _trained(folder, name) as (store, result, seconds), contextlib.redirect_stdout(io.StringIO()) as out:
        assert main(["evaluate", "--input", _file(folder, name, "test"), "--store", store, "--name", name]) == 0
    chosen = (f"{key}={value}" for key, value in result["auto"]["chosen"].items())
    return [
        {
            "Auto": name,
            "Choice": ", ".join([result["algorithm"], *chosen]),
            "`train` accuracy %": round(100 * json.loads(out.getvalue().splitlines()[-1])["accuracy"], 2),
            "`train` s": figure(seconds),
            "`fit_auto` accuracy %": percent(in_memory.value.predict(split.X_test), split.y_test),
            "`fit_auto` s": figure(in_memory.seconds),
        }
    ]


def flights(folder: Folder) -> list[Row]:
    from pyspark.ml import Pipeline
    from pyspark.ml.feature import StringIndexer, VectorAssembler
    from pyspark.sql import functions as F
    from xgboost.spark import SparkXGBClassifier

    from widemargin.estimators import from_model

    name, spark = "nycflights13", session()
    table = folder.table(name, "test").to_pandas()
    with _trained(folder, name) as (store, result, seconds):
        record, model = Store(spark, store).load(name)
    auc = roc_auc_score(table["label"], from_model(model).decision_function(table))
    train, test = (spark.read.parquet(_file(folder, name, part)).drop("seq") for part in ("train", "test"))
    for column, kind in train.dtypes:
        if kind == "date":
            train, test = (frame.withColumn(column, F.unix_date(column)) for frame in (train, test))
    text = [column for column, kind in train.dtypes if kind == "string"]
    indexer = StringIndexer(inputCols=text, outputCols=[f"{column}_index" for column in text], handleInvalid="keep")
    numbers = [column for column in train.columns if column not in (*text, "label")] + indexer.getOutputCols()
    assembler = VectorAssembler(inputCols=numbers, outputCol="features", handleInvalid="keep")
    peer = measure(lambda: Pipeline(stages=[indexer, assembler, SparkXGBClassifier()]).fit(train))
    labels, shares = zip(*peer.value.transform(test).select("label", "probability").collect())
    found = {
        f"`train` ({result['algorithm']})": (auc, record.seconds, figure(seconds)),
        "xgboost.spark": (roc_auc_score(labels, [share[1] for share in shares]), peer.seconds, None),
    }
    return [
        {name: method, "AUC": round(float(area), 4), "Fit s": figure(fit), "Whole process s": whole}
        for method, (area, fit, whole) in found.items()
    ]


def conclude(rows: list[Row]) -> str:
    headings = [
        "Against the grid search",
        "Rows searched",
        "Points",
        "`fit_auto`, times sooner",
        "`train`, times sooner",
    ]
    lines, ours = [f"| {' | '.join(headings)} |", "| --- " * 5 + "|"], {row.get("Auto"): row for row in rows}
    for peer in (row for row in rows if "Grid search" in row and row["Grid search"] in ours):
        row, seconds = ours[peer["Grid search"]], peer["Search s"] + peer["Refit s"]
        points = row["`train` accuracy %"] - peer["Accuracy %"]
        ratios = " | ".join(f"{seconds / row[key]:.1f}" for key in ("`fit_auto` s", "`train` s"))
        lines.append(f"| {row['Auto']} | {peer['Rows searched']} | {points:+.2f} | {ratios} |")
    return "\n".join(lines)


CASES = {
    **{
        f"{kind}_{name}": partial(grid_search, name, rows)
        for name, grid in GRIDS.items()
        for kind, rows in zip(("grid", "thorough"), grid[:2])
        if rows
    },
    **{name: partial(ours, name) for name in (*GRIDS, "covtype")},
    "nycflights13": flights,
}
