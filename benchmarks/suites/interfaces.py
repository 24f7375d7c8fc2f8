"""Every estimator through every interface.

The inputs are generated (`benchmarks/generated.py`), and no default was chosen on them: `small` is 2,000 × 20 with 3
classes, `large` 100,000 × 40 with 5, `sparse` 10,000 × 30,000 with 8, and `many_classes` 18,000 × 40 with 120. All have
C=10 and otherwise their defaults, so a fit includes the choice of scaling, and for `AdaptiveMKL` and `TensorSVC` a
search. A cell gives the seconds to fit, to predict a quarter as many rows, and to update with 1% more.

pyspark.ml runs on a warm `local[2]` session with cached rows. A command is a whole process: `train` and `predict` on
Parquet files, and `update` on a Delta table, all of which [do without Spark](commands.md#when-spark-starts) if they
can. The peer is the faster to fit of scikit-learn's SVC and scikit-learn-intelex's. Its update is a refit, and its
commands are scripts that read the same files.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql import types as T
from scipy import sparse
from sklearn.svm import SVC

import widemargin
from benchmarks.generated import INPUTS, as_table
from benchmarks.harness import WIDEMARGIN, Folder, Row, Split, figure, measure, percent
from widemargin import spark as on_spark
from widemargin.algorithms.registry import ESTIMATORS
from widemargin.spark import memory_frame
from widemargin.spark.inputs.readers import read
from widemargin.spark.nightly import lifecycle
from widemargin.spark.session import session
from widemargin.spark.store import Store

ORDER = 75
_PEER_SCRIPT = """
import sys, joblib, numpy as np, pyarrow as pa, pyarrow.parquet as pq
from scipy import sparse
from {module}.svm import SVC
table = pq.read_table(sys.argv[1] + ".parquet")
column = table["features"].combine_chunks()
if pa.types.is_struct(column.type):
    _, size, indices, values = column.flatten()
    parts = values.values.to_numpy(), indices.values.to_numpy(), indices.offsets.to_numpy()
    X = sparse.csr_matrix(parts, (len(table), size[0].as_py()), np.float32, copy=True)
else:
    X = column.values.to_numpy().reshape(len(table), -1)
if sys.argv[1] == "train":
    joblib.dump(SVC(C=10, cache_size=2048).fit(X, table["label"].to_numpy()), "peer")
else:
    pq.write_table(table.append_column("prediction", [joblib.load("peer").predict(X)]), "peer.parquet")
"""


def _cell(*seconds: float) -> str:
    return " / ".join(str(figure(value)) for value in seconds)


def _process(folder: Path, *command: str) -> float:
    return measure(lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True)).seconds


def _in_memory(model: Any, split: Split, night: Split) -> tuple[float, list[float]]:
    model.fit(split.X[:600], split.y[:600]).predict(split.X[:10])
    fit = measure(partial(model.fit, split.X, split.y), repeat_under=0.5)
    predict = measure(partial(model.predict, split.X_test), repeat_under=0.5)
    update = measure(partial(model.partial_fit, night.X, night.y)) if hasattr(model, "partial_fit") else fit
    return percent(predict.value, split.y_test), [fit.seconds, predict.seconds, update.seconds]


def _peer(split: Split, night: Split, folder: Path) -> Row:
    from sklearnex.svm import SVC as IntelSVC

    runs = {"sklearnex": _in_memory(IntelSVC(C=10, cache_size=2048), split, night)}
    if len(split.y) <= 20_000 and not sparse.issparse(split.X):  # on the others it takes minutes
        runs["sklearn"] = _in_memory(SVC(C=10, cache_size=2048), split, night)
    module = min(runs, key=lambda name: runs[name][1][0])
    script = [sys.executable, "-c", _PEER_SCRIPT.format(module=module)]
    train, predict = (_process(folder, *script, part) for part in ("train", "test"))
    found = {"accuracy %": runs[module][0], "in memory": _cell(*runs[module][1]), "pyspark.ml": None}
    return {"estimator": f"SVC ({module})"} | found | {"commands": _cell(train, predict, train)}


def _frame(X: Any, y: Any) -> DataFrame:
    features = VectorUDT() if sparse.issparse(X) else T.ArrayType(T.FloatType())
    schema = T.StructType().add("features", features).add("label", T.LongType())
    session("local[2]")
    frame = memory_frame.on_spark(memory_frame.MemoryFrame(as_table(X, y), schema)).repartition(2).cache()
    frame.count()
    return frame


def every_way(name: str, _: Folder) -> list[Row]:
    split = INPUTS[name]()
    night = Split(split.X_test[: len(split.y) // 100], split.y_test[: len(split.y) // 100], None, split.y_test)
    with tempfile.TemporaryDirectory() as scratch:
        folder, store = Path(scratch), ["--store", f"{scratch}/models"]
        pq.write_table(as_table(split.X, split.y), folder / "train.parquet")
        pq.write_table(as_table(split.X_test, split.y_test), folder / "test.parquet")
        rows, commands, models = {"peer": _peer(split, night, folder)}, {}, {}
        for method, estimator in ESTIMATORS.items():
            accuracy, seconds = _in_memory(getattr(widemargin, estimator)(C=10), split, night)
            rows[method] = {"estimator": estimator, "accuracy %": accuracy, "in memory": _cell(*seconds)}
            run = partial(_process, folder, *WIDEMARGIN)
            commands[method] = [
                run("train", "--input=train.parquet", f"--algorithm={method}", "--set=C=10", *store, "--name", method),
                run("predict", "--input=test.parquet", f"--output={method}.parquet", *store, "--name", method),
            ]
        train, test, new = _frame(split.X, split.y), _frame(split.X_test, split.y_test), _frame(night.X, night.y)
        for method, estimator in ESTIMATORS.items():
            getattr(on_spark, estimator)().fit(train.limit(600)).transform(new).collect()  # warms the workers
            fit = measure(partial(getattr(on_spark, estimator)(C=10).fit, train))
            predict = measure(partial(_score, fit.value, test))
            update = measure(partial(fit.value.update, new))
            rows[method]["pyspark.ml"], models[method] = _cell(fit.seconds, predict.seconds, update.seconds), fit.value
        train.write.format("delta").save(table := f"{scratch}/rows")
        for method, model in models.items():
            lifecycle.train(Store(None, store[1]), method, read(table), lambda model=model: model.model_)
        new.write.format("delta").mode("append").save(table)
        session().stop()
        for method in ESTIMATORS:
            rows[method]["commands"] = _cell(*commands[method], run("update", *store, "--name", method))
    return [{"input": name} | row for row in rows.values()]


def _score(model: Any, frame: DataFrame) -> None:
    model.transform(frame).write.format("noop").mode("overwrite").save()


CASES = {name: partial(every_way, name) for name in INPUTS}
