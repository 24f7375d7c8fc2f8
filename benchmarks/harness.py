"""What suites share: the data folder, and timing with peak memory.

A suite is a module in ``benchmarks/suites`` whose docstring is its title and method, with:

- ``ORDER``: its place on the page;
- ``CASES``: a dict from a case's name to a function that takes a :class:`Folder` and returns table rows.

A row is a dict from column heading to value. Neighbouring rows with the same headings form one table.
"""

import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.datasets import load_svmlight_files
from sklearn.feature_extraction.text import TfidfTransformer

Row = dict[str, Any]
#: The command, in a process of its own.
WIDEMARGIN = [sys.executable, "-m", "widemargin.cli"]
_BOOKKEEPING = ("label", "seq", "batch")


@dataclass(frozen=True)
class Split:
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray

    def scaled(self, scaler: Any) -> "Split":
        """With a scikit-learn transformer that is fitted to the training rows."""
        return Split(scaler.fit_transform(self.X), self.y, scaler.transform(self.X_test), self.y_test)

    def head(self, rows: int) -> "Split":
        """A seeded sample of the training rows."""
        chosen = np.sort(np.random.default_rng(0).permutation(len(self.y))[:rows])
        return Split(self.X[chosen], self.y[chosen], self.X_test, self.y_test)


@dataclass(frozen=True)
class Folder:
    """One subfolder for each set, with train and test files as Parquet or gzipped LIBSVM text."""

    root: Path

    def table(self, name: str, part: str) -> pa.Table:
        return pq.read_table(self.root / name / f"{part}.parquet")

    def split(self, name: str, tfidf: bool = False) -> Split:
        """All feature columns side by side, as float32."""
        if (self.root / name / "train.parquet").exists():
            train, test = self.table(name, "train"), self.table(name, "test")
            return Split(matrix(train), train["label"].to_numpy(), matrix(test), test["label"].to_numpy())
        paths = [self.root / name / f"{part}.libsvm.gz" for part in ("train", "test")]
        X, y, X_test, y_test = load_svmlight_files(paths, dtype=np.float32)
        for part in (X, X_test):  # the peers take only 32-bit indices
            part.indices, part.indptr = part.indices.astype(np.int32), part.indptr.astype(np.int32)
        split = Split(X, y, X_test, y_test)
        return split.scaled(TfidfTransformer()) if tfidf else split


def matrix(table: pa.Table) -> np.ndarray:
    parts = []
    for name in table.column_names:
        if name not in _BOOKKEEPING:
            column = table[name].combine_chunks()
            values = column.flatten() if hasattr(column.type, "value_type") else column
            parts.append(values.to_numpy(zero_copy_only=False).reshape(len(table), -1))
    return np.hstack(parts, dtype=np.float32)


@dataclass(frozen=True)
class Measured:
    value: Any
    seconds: float
    peak_mb: float  # the rise in this process's resident memory


def measure(function: Callable[[], Any], repeat_under: float = 0.0) -> Measured:
    """Time a call. One that takes less than ``repeat_under`` seconds is run three times, and the best counts."""
    process, done = psutil.Process(), threading.Event()
    before = peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.02):
            peak = max(peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    times: list[float] = []
    try:
        while not times or (times[0] < repeat_under and len(times) < 3):
            start = time.perf_counter()
            value = function()
            times.append(time.perf_counter() - start)
    finally:
        done.set()
        watcher.join()
    return Measured(value, min(times), (max(peak, process.memory_info().rss) - before) / 2**20)


def percent(predicted: Any, truth: Any) -> float:
    return round(100 * float(np.mean(np.asarray(predicted) == np.asarray(truth))), 2)


def figure(value: float) -> float:
    """Three significant digits."""
    return float(f"{value:.3g}")
