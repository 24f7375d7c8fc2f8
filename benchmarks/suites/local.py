"""LocalSVC beside XGBoost.

All of covtype, with LocalSVC's defaults. XGBoost uses `hist` on all cores with a learning rate of 0.5 and the better of
depths 12 and 16; its time is that of the fewest rounds that reach our test accuracy, which favours it. xgboost.spark
runs that setting with two workers on `local[2]`. Spark's start is excluded.
"""

import time
from typing import Any

import xgboost
from xgboost.spark import SparkXGBClassifier

from benchmarks.harness import Folder, Row, Split, figure, measure, percent
from benchmarks.on_spark import tables
from widemargin import LocalSVC
from widemargin import spark as on_spark

ORDER = 26
_MOST_ROUNDS = 150


def _boost_until(split: Split, depth: int, accuracy: float, patience: float) -> tuple[float, int, float]:
    """The seconds and rounds until the test accuracy is reached, not counting its evaluation, and that accuracy."""
    test, start = xgboost.DMatrix(split.X_test), time.perf_counter()
    train = xgboost.QuantileDMatrix(split.X, split.y - 1)
    settings = {"objective": "multi:softmax", "num_class": 7, "max_depth": depth, "eta": 0.5, "tree_method": "hist"}
    booster, seconds = xgboost.Booster(settings, [train, test]), time.perf_counter() - start
    for number in range(_MOST_ROUNDS):
        start = time.perf_counter()
        booster.update(train, number)
        seconds += time.perf_counter() - start
        if (reached := percent(booster.predict(test), split.y_test - 1)) >= accuracy or seconds > patience:
            break
    return seconds, number + 1, reached


def _row(where: str, ours: Any, accuracy: float, peer: str, seconds: float, reached: float) -> Row:
    mine = {"where": where, "accuracy %": accuracy, "fit": figure(ours.seconds), "peak MB": round(ours.peak_mb)}
    return mine | {
        "peer": peer,
        "its accuracy %": reached,
        "its fit": figure(seconds),
        "speed-up": figure(seconds / ours.seconds),
    }


def covtype(folder: Folder) -> list[Row]:
    split = folder.split("covtype")
    small = split.head(30_000)
    LocalSVC().fit(small.X, small.y)
    ours = measure(lambda: LocalSVC().fit(split.X, split.y))
    accuracy = percent(ours.value.predict(split.X_test), split.y_test)
    trials = {16: _boost_until(split, 16, accuracy, 600)}
    trials[12] = _boost_until(split, 12, accuracy, trials[16][0] if trials[16][2] >= accuracy else 600)
    depth = min(trials, key=lambda depth: (trials[depth][2] < accuracy, trials[depth][0]))
    seconds, rounds, reached = trials[depth]
    rows = [_row("in memory", ours, accuracy, f"XGBoost, depth {depth}, {rounds} rounds", seconds, reached)]
    with tables(folder, "covtype") as data:
        peer = SparkXGBClassifier(num_workers=2, max_depth=depth, learning_rate=0.5, n_estimators=rounds)
        on_spark.LocalSVC().fit(data.train.limit(30_000))
        SparkXGBClassifier(num_workers=2, n_estimators=1).fit(data.train.sample(0.05, seed=0))
        (ours, accuracy), (theirs, reached) = data.run(on_spark.LocalSVC()), data.run(peer)
    return [*rows, _row("on Spark", ours, accuracy, "xgboost.spark", theirs.seconds, reached)]


CASES = {"covtype": covtype}
