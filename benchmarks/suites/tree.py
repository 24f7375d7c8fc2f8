"""TreeSVC beside one-vs-one.

In memory, with C=10 and otherwise the defaults, against our own KernelSVC.
"""

from functools import partial

from benchmarks.harness import Folder, Row, figure, measure, percent
from widemargin import KernelSVC, TreeSVC

ORDER = 24


def compare(name: str, folder: Folder) -> list[Row]:
    split, rows = folder.split(name), []
    small, models = split.head(1500), {"one-vs-one": KernelSVC(C=10)}
    for title, model in (
        models | {tree: TreeSVC(C=10, tree=tree) for tree in ("auto", "balanced", "distance")}
    ).items():
        model.fit(small.X, small.y)
        fitted = measure(partial(model.fit, split.X, split.y), repeat_under=2)
        predicted = measure(partial(model.predict, split.X_test), repeat_under=2)
        row = {"set": name, "model": title, "accuracy %": percent(predicted.value, split.y_test)}
        rows.append(row | {"fit": figure(fitted.seconds), "predict": figure(predicted.seconds)})
    return [row | {"predict speed-up": figure(rows[0]["predict"] / row["predict"])} for row in rows]


CASES = {name: partial(compare, name) for name in ("fashion_mnist", "letter")}
