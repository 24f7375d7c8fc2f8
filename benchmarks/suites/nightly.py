"""Nightly updates beside a refit.

In memory, with C=10 and otherwise the defaults. A replay learns the training rows in thirty nights, and the refit
learns them at once. fashion_mnist and covtype are shuffled; in letter six classes first appear between nights 4 and 23;
elec2 and gas_drift_partial are in time order. The exact SVMs get 60,000 of covtype's rows. The cost of a night is that
of the last 1% of the rows, given a model of the other 99%, and the refit beside it is that model's fit.
"""

from functools import partial

import numpy as np

from benchmarks.harness import Folder, Row, Split, figure, measure, percent
from benchmarks.on_spark import tables
from widemargin import KernelSVC, LocalSVC, SupportClusterMachine, TreeSVC
from widemargin import spark as on_spark

ORDER = 40
_EXACT_ROWS = 60_000
_ESTIMATORS = (KernelSVC, TreeSVC, LocalSVC, SupportClusterMachine)


def _arrival_order(name: str, split: Split, folder: Folder) -> np.ndarray:
    if "seq" in (table := folder.table(name, "train")).column_names:
        return np.argsort(table["seq"].to_numpy())
    time = np.random.default_rng(0).random(len(split.y))
    if name == "letter":
        first = np.maximum(np.unique(split.y, return_inverse=True)[1] - 19, 0) / 8
        time = first + (1 - first) * time
    return np.argsort(time)


def replay(name: str, folder: Folder) -> list[Row]:
    rows, whole = [], folder.split(name)
    for cls in _ESTIMATORS:
        split = whole.head(_EXACT_ROWS) if name == "covtype" and cls in (KernelSVC, TreeSVC) else whole
        model = cls(C=10)
        for night in np.array_split(_arrival_order(name, split, folder), 30):
            model.partial_fit(split.X[night], split.y[night])
        nightly, refit = (
            percent(m.predict(split.X_test), split.y_test) for m in (model, cls(C=10).fit(split.X, split.y))
        )
        scores = {"replay %": nightly, "refit %": refit, "difference": round(nightly - refit, 2)}
        rows.append({"set": name, "estimator": cls.__name__} | scores)
    return rows


def cost(folder: Folder) -> list[Row]:
    from sklearnex.svm import SVC

    rows = []
    for name in ("fashion_mnist", "covtype"):
        whole = folder.split(name)
        peer = measure(partial(SVC(C=10, cache_size=4096).fit, whole.X, whole.y)) if name == "fashion_mnist" else None
        for cls in _ESTIMATORS:
            is_exact = cls in (KernelSVC, TreeSVC)
            split = whole.head(_EXACT_ROWS) if is_exact else whole
            order = _arrival_order(name, split, folder)
            old, new = np.split(order, [len(order) - len(order) // 100])
            cls(C=10).fit(split.X[:300], split.y[:300]).partial_fit(split.X[300:400], split.y[300:400])
            refit = measure(partial(cls(C=10).fit, split.X[old], split.y[old]))
            night = measure(partial(refit.value.partial_fit, split.X[new], split.y[new])).seconds
            times = {
                "night": figure(night),
                "refit": figure(refit.seconds),
                "refit / night": figure(refit.seconds / night),
            }
            against = {"oneDAL's refit / night": figure(peer.seconds / night) if peer and is_exact else None}
            rows.append({"in memory": name, "estimator": cls.__name__} | times | against)
    return rows


def spark(folder: Folder) -> list[Row]:
    rows = []
    for name, estimators in (("fashion_mnist", ("KernelSVC",)), ("covtype", ("LocalSVC",))):
        with tables(folder, name) as data:
            old, new = data.train.sample(0.99, seed=0), data.test.limit(data.train.count() // 100).cache()
            on_spark.KernelSVC().fit(new)
            for title in estimators:
                refit = measure(partial(getattr(on_spark, title)(C=10.0).fit, old))
                night = measure(partial(refit.value.update, new)).seconds
                times = {"night": figure(night), "refit": figure(refit.seconds)}
                rows.append(
                    {"on Spark": name, "estimator": title} | times | {"refit / night": figure(refit.seconds / night)}
                )
    return rows


_SETS = ("fashion_mnist", "letter", "covtype", "elec2", "gas_drift_partial")
CASES = {name: partial(replay, name) for name in _SETS} | {"cost": cost, "spark": spark}
