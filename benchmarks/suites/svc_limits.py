"""KernelSVC's memory, prediction rate and cost on Spark.

With C=10 and `scaling="none"` on fashion_mnist (188 MB as float32). Memory is the rise in resident memory during the
fit, in a new process. The prediction rate counts only the products of rows with support vectors, against NumPy's
float32 product of two 4,000 × 4,000 matrices. The fits on `local[2]` use standardised rows of covtype where
fashion_mnist is too quick, and exclude Spark's start.
"""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from benchmarks.harness import Folder, Row, figure, measure, percent
from benchmarks.on_spark import tables
from widemargin import KernelSVC
from widemargin import spark as on_spark

ORDER = 22


def _bounded(folder: Folder, memory_mb: int) -> Row:
    split, model = folder.split("fashion_mnist"), KernelSVC(C=10, scaling="none", memory_mb=memory_mb)
    small = split.head(1500)
    model.fit(small.X, small.y)
    fitted = measure(lambda: model.fit(split.X, split.y))
    return {
        "memory_mb": memory_mb,
        "route": "cyclic" if "cyclic training" in model.summary_["seconds"] else "one round",
        "peak MB": round(fitted.peak_mb),
        "fit": figure(fitted.seconds),
        "accuracy %": percent(model.predict(split.X_test), split.y_test),
    }


def memory(folder: Folder) -> list[Row]:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        return list(pool.map(_bounded, [folder] * 2, [800, 450]))


def rate(folder: Folder) -> list[Row]:
    split, square = folder.split("fashion_mnist"), np.ones((4000, 4000), np.float32)
    model = KernelSVC(C=10, scaling="none").fit(split.X, split.y)
    ours = 2e-9 * split.X_test.size * model.summary_["size"] / measure(lambda: model.predict(split.X_test), 5).seconds
    machine = 2e-9 * 4000**3 / measure(lambda: square @ square, 5).seconds
    return [
        {"prediction GFLOP/s": round(ours), "matrix product GFLOP/s": round(machine), "share": figure(ours / machine)}
    ]


def spark(folder: Folder) -> list[Row]:
    rows = []
    for name, count, cls, scaling in (
        ("fashion_mnist", 60_000, KernelSVC, "none"),
        ("covtype", 100_000, KernelSVC, "standard"),
    ):
        with tables(folder, name) as data:
            train = data.train.limit(count).repartition(2).cache()
            table = train.toPandas()
            X, y = np.array([row.toArray() for row in table["features"]], np.float32), table["label"]
            estimator = getattr(on_spark, cls.__name__)(C=10.0, scaling=scaling)
            estimator.fit(train.limit(6000))
            here = measure(lambda: cls(C=10, scaling=scaling).fit(X, y)).seconds  # noqa: B023
            there = measure(lambda: estimator.fit(train)).seconds  # noqa: B023
            train.unpersist()
        times = {"in memory": figure(here), "on Spark": figure(there), "ratio": figure(there / here)}
        rows.append({"set": name, "rows": count, "estimator": cls.__name__} | times)
    return rows


CASES = {"memory": memory, "rate": rate, "spark": spark}
