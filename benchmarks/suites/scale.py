"""Scale on Spark.

The rows are covtype's, resampled, with noise of 2% of the standard deviation on the ten measured columns.
`SupportClusterMachine` has 1,000 components on them, and the other settings are the defaults.

Fits of two sizes run on a warm `local[2]` session, and are scored on 20,000 of covtype's own test rows. The driver's
memory is the peak of its whole Python process, and a job is one of Spark's. Scoring reads fashion_mnist's training rows
from two Parquet files, and computes all outputs.

Runs on the cluster submit `train` with `spark-submit.sh` to a standalone cluster on loopback. Its two workers are each
pinned to one core and do not have the package; the heaps are 512 MB for the driver and 2 GB for an executor. Memory
there is the peak resident size of a JVM with its Python processes. The machine's two cores also run the driver.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import widemargin
from benchmarks.harness import Folder, Row, figure, matrix, measure, percent
from benchmarks.standalone import Cluster, cluster
from widemargin import spark as on_spark
from widemargin.algorithms.registry import ESTIMATORS
from widemargin.core.encoding import Encoded
from widemargin.spark import training
from widemargin.spark.session import package_archive, session
from widemargin.spark.store import Store

ORDER = 80
SETTINGS = {"scm": {"n_components": 1000}, "local": {}, "tensor": {}}
_FILE_ROWS = 250_000
_SIZES = (100_000, 1_000_000)


def resampled(folder: Folder, rows: int, path: Path) -> str:
    table, rng = folder.table("covtype", "train"), np.random.default_rng(rows)
    X, files = matrix(table), max(2, rows // _FILE_ROWS)
    path.mkdir()
    for number in range(files):
        chosen = rng.integers(0, len(X), rows // files)
        values = X[chosen]
        values[:, :10] += 0.02 * X[:, :10].std(axis=0) * rng.standard_normal((len(chosen), 10), np.float32)
        features = pa.FixedSizeListArray.from_arrays(values.round().astype(np.int16).ravel(), X.shape[1])
        pq.write_table(
            pa.table({"label": table["label"].take(chosen), "features": features}), path / f"{number}.parquet"
        )
    return str(path)


def growth(method: str, folder: Folder) -> list[Row]:
    spark, test, found = session("local[2]"), folder.table("covtype", "test")[:20_000], []
    with tempfile.TemporaryDirectory() as scratch:
        frames = {rows: spark.read.parquet(resampled(folder, rows, Path(scratch, str(rows)))) for rows in _SIZES}
        training.fit(method, frames[_SIZES[0]].sample(0.9), SETTINGS[method])  # warms the workers
        for rows, frame in frames.items():
            spark.sparkContext.setJobGroup(str(rows), "benchmark")
            before = psutil.Process().memory_info().rss / 2**20
            fit = measure(partial(training.fit, method, frame, SETTINGS[method]))
            found.append(
                {
                    "estimator": ESTIMATORS[method],
                    "rows": f"{rows:,}",
                    "accuracy %": percent(fit.value.labels[fit.value.predict(matrix(test))], test["label"]),
                    "fit s": figure(fit.seconds),
                    "jobs": len(spark.sparkContext.statusTracker().getJobIdsForGroup(str(rows))),
                    "driver MB": round(before + fit.peak_mb),
                    "model MB": figure(Encoded(fit.value).size / 2**20),
                }
            )
            del fit
    return found


def transform(folder: Folder) -> list[Row]:
    spark, table, rows = session("local[2]"), folder.table("fashion_mnist", "train"), []
    X, y = matrix(table).astype(np.uint8), table["label"].to_numpy()
    with tempfile.TemporaryDirectory() as scratch:
        for half in (0, 1):
            pq.write_table(table.slice(half * len(X) // 2, len(X) // 2), Path(scratch, f"{half}.parquet"))
        frame = spark.read.parquet(scratch)
        for name, settings in (("SupportClusterMachine", {}), ("KernelSVC", {"C": 10})):
            local = getattr(widemargin, name)(scaling="none", **settings).fit(X, y)
            model = getattr(on_spark, f"{name}Model").fromLocal(local)

            def scored(rows: object, model: object = model) -> None:
                model.transform(rows).drop("features").write.format("noop").mode("overwrite").save()

            scored(frame.sample(0.1))  # warms the workers
            memory = measure(partial(local.decision_function, X), repeat_under=5)
            distributed = measure(partial(scored, frame), repeat_under=5)
            rows.append(
                {
                    "scoring": name,
                    "rows/s in memory": round(len(X) / memory.seconds),
                    "rows/s on Spark": round(len(X) / distributed.seconds),
                    "share": round(memory.seconds / distributed.seconds, 2),
                }
            )
    spark.stop()
    return rows


def _train(on: Cluster, workers: int, method: str, source: str, store: str) -> Row:
    settings = [f"--set={key}={value}" for key, value in SETTINGS[method].items()]
    run = on.submit(
        workers, "train", "--input", source, "--algorithm", method, *settings, "--store", store, "--name", method
    )
    return {
        "on the cluster": ESTIMATORS[method],
        "rows": f"{run.result['rows']:,}",
        "workers": workers,
        "training accuracy %": round(100 * run.result["training_accuracy"], 2),
        "fit s": figure(run.result["seconds"]),
        "whole command s": figure(run.seconds),
        "driver MB": run.driver_mb,
        "worker MB": run.worker_mb,
        "model MB": figure(Store(None, store).history(method).live.model_bytes / 2**20),
    }


def _compile_shipped(scratch: str, methods: set[str]) -> None:
    """Leave the executors' cache of compiled loops as a cluster's first application leaves it."""
    code = (
        "import sys, pyarrow.parquet as pq; from widemargin.algorithms import fitting; "
        "from widemargin.core.dataset import MemoryDataset; from widemargin.tables.census import table_layout; "
        "table = pq.read_table(sys.argv[1])[:25_000]; blocks = list(table_layout(table, label='label').blocks(table)); "
        "[fitting.fit(method, MemoryDataset(blocks), {}).predict_all(blocks[0].X) for method in sys.argv[2:]]"
    )
    command = [sys.executable, "-c", code, f"{scratch}/rows/0.parquet", *methods]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": package_archive(scratch)}, check=True)


def on_cluster(rows: int, runs: list[tuple[str, int]], folder: Folder) -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch, cluster(Path(scratch)) as started:
        source = resampled(folder, rows, Path(scratch, "rows"))
        _compile_shipped(scratch, {method for method, _ in runs})
        return [_train(started, workers, method, source, f"{scratch}/store") for method, workers in runs]


CASES = {
    **{f"growth_{method}": partial(growth, method) for method in SETTINGS},
    "transform": transform,
    "ten_million_scm": partial(on_cluster, 10_000_000, [("scm", 1), ("scm", 2)]),
    "ten_million_local": partial(on_cluster, 10_000_000, [("local", 1), ("local", 2)]),
}
