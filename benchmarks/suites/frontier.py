"""Accuracy against time.

covtype's 464,809 training rows in memory, with each method at several sizes. The exact SVMs get a sample of the rows.
scikit-learn-intelex's SVC has C=10 and, like `Nystroem` with ridge, standardised columns. XGBoost has `hist`, depth 16
and a learning rate of 0.5. Our estimators have their defaults, but for the size and C=10.
"""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import Folder, Row, figure, measure, percent
from widemargin import KernelSVC, LocalSVC, SupportClusterMachine

ORDER = 5
_PICTURE = Path(__file__).parents[2] / "docs" / "accuracy-against-time.svg"
_OURS = ("LocalSVC", "SupportClusterMachine", "KernelSVC")


def covtype(folder: Folder) -> list[Row]:
    from sklearnex.svm import SVC
    from xgboost import XGBClassifier

    methods: dict[str, tuple[str, list[int], Callable[[int], Any]]] = {
        "LocalSVC": ("rows a cell", [500, 2000, 6000], lambda size: LocalSVC(cell_size=size)),
        "SupportClusterMachine": (
            "components",
            [250, 1000, 2000],
            lambda size: SupportClusterMachine(C=10, n_components=size),
        ),
        "KernelSVC": ("rows", [10_000, 30_000, 60_000], lambda _: KernelSVC(C=10)),
        "XGBoost": (
            "rounds",
            [5, 20, 80],
            lambda size: XGBClassifier(n_estimators=size, max_depth=16, learning_rate=0.5),
        ),
        "SVC (intelex)": (
            "rows",
            [10_000, 30_000],
            lambda _: make_pipeline(StandardScaler(), SVC(C=10, cache_size=2048)),
        ),
        "Nystroem + ridge": (
            "components",
            [250, 1000],
            lambda size: make_pipeline(
                StandardScaler(), Nystroem(n_components=size, random_state=0), RidgeClassifier(0.01)
            ),
        ),
    }
    whole, rows = folder.split("covtype"), []
    for name, (unit, sizes, make) in methods.items():
        small = whole.head(25_000 if name == "LocalSVC" else 5000)
        make(sizes[0]).fit(small.X, small.y - 1)
        for size in sizes:
            split = whole.head(size) if unit == "rows" else whole
            fit = measure(partial(make(size).fit, split.X, split.y - 1))
            accuracy = percent(fit.value.predict(whole.X_test), whole.y_test - 1)
            rows.append(
                {"method": name, "size": f"{size:,} {unit}", "fit s": figure(fit.seconds), "accuracy %": accuracy}
            )
    return rows


def conclude(rows: list[Row]) -> str:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    picture = Figure((7.5, 4.2), layout="constrained")
    axes = picture.subplots()
    for name, group in groupby(rows, lambda row: row["method"]):
        axes.plot(
            *zip(*((row["fit s"], row["accuracy %"]) for row in group)), "o-" if name in _OURS else "s--", label=name
        )
    axes.set(xscale="log", xlabel="seconds to fit", ylabel="test accuracy, %")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    picture.legend(loc="outside right upper", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "widemargin"}):
        picture.savefig(_PICTURE, metadata={"Date": None})
    return f"![Test accuracy against the seconds to fit, on covtype]({_PICTURE.name})"


CASES = {"covtype": covtype}
