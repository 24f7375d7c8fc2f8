"""Cold starts and single rows.

Each estimator fits and scores the generated `small` input in a new process: once with numba's cache empty, which
happens once for an installation, and once with it filled. Both times include the imports. A single row is the mean of
1,000 calls to `predict`. On Spark, the first fit of a session starts the Python workers.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks.generated import INPUTS, as_table
from benchmarks.harness import Folder, Row, figure, measure
from widemargin.algorithms.registry import ESTIMATORS

ORDER = 76
_SCRIPT = "import pickle; from {} import {} as E; X, y = pickle.load(open('rows', 'rb')); E(C=10).fit(X, y).predict(X)"


def processes(_: Folder) -> list[Row]:
    split, rows = INPUTS["small"](), []
    for module, name in [
        ("sklearn.svm", "SVC"),
        ("sklearnex.svm", "SVC"),
        *(("widemargin", n) for n in ESTIMATORS.values()),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "rows").write_bytes(pickle.dumps((split.X, split.y)))
            command, environment = (
                [sys.executable, "-c", _SCRIPT.format(module, name)],
                os.environ | {"NUMBA_CACHE_DIR": folder},
            )
            first, later = (
                measure(partial(subprocess.run, command, cwd=folder, env=environment, check=True)) for _ in range(2)
            )
        predict = partial(getattr(import_module(module), name)(C=10).fit(split.X, split.y).predict, split.X_test[:1])
        predict()
        rows.append(
            {
                "estimator": name if module == "widemargin" else f"SVC ({module.partition('.')[0]})",
                "first process s": figure(first.seconds),
                "later process s": figure(later.seconds),
                "single row µs": round(1000 * timeit.timeit(predict, number=1000)),
            }
        )
    return rows


def executors(_: Folder) -> list[Row]:
    from widemargin.spark import KernelSVC
    from widemargin.spark.session import session

    split, started = INPUTS["small"](), measure(partial(session, "local[2]"))
    frame = started.value.createDataFrame(as_table(split.X, split.y))
    first, second = (measure(partial(KernelSVC(C=10).fit, frame)) for _ in range(2))
    seconds = {"Spark's start s": started, "first KernelSVC fit s": first, "second fit s": second}
    return [{heading: figure(run.seconds) for heading, run in seconds.items()}]


CASES = {"processes": processes, "executors": executors}
