"""TensorSVC.

The first table gives TensorLy's non-negative HALS float32 data and both of its starts, and times how soon
`supervision=0` reaches the same relative error on all training rows. Our time covers reading, factorising and the
codes of every row; the whole fit adds a linear classifier. The second table compares `supervision=0` with the default,
each figure being the mean test accuracy of three seeds (one above 5,000 rows), beside `KernelSVC(C=10)` on the
flattened rows. The third fits in memory and on a started local Spark session that reads the Parquet file.
"""

from functools import partial

import numpy as np

from benchmarks.harness import Folder, Row, figure, measure, percent
from widemargin import KernelSVC, TensorSVC

ORDER = 60
SHAPES = {
    "fashion_mnist": (28, 28),
    "coil20": (32, 32),
    "orl_faces": (32, 32),
    "covid_serology": (6, 11),
    "gas_drift_partial": (16, 8),
}
AVERAGED = ("fashion_mnist", "coil20", "orl_faces")
RANKS, KERNELS = (8, 16, 64), ("linear", "rbf")


def relative_error(X: np.ndarray, rebuilt: np.ndarray) -> float:
    return float(np.sqrt(np.square(X - rebuilt).sum(dtype=np.float64) / np.square(X).sum(dtype=np.float64)))


def against_tensorly(name: str, rank: int, iterations: int, folder: Folder) -> list[Row]:
    from tensorly import cp_to_tensor
    from tensorly.decomposition import non_negative_parafac_hals

    split = folder.split(name)
    X, rows = split.X.reshape(-1, *SHAPES[name]), []
    ours = partial(TensorSVC, rank=rank, supervision=0, kernel="linear", scaling="none", passes=0)
    ours().fit(X[::20], split.y[::20])  # loads the compiled loops
    for start in ("svd", "random"):
        peer = measure(partial(non_negative_parafac_hals, X, rank, iterations, init=start, random_state=0))
        target = relative_error(X, cp_to_tensor(peer.value))
        for sweeps in (5, 10, 20, 40, 80, 160, 320, 640):
            fit = measure(partial(ours(sweeps=sweeps, tol=1e-3 if sweeps < 40 else 1e-5).fit, X, split.y))
            if (error := relative_error(X, fit.value.reconstruct(X))) <= target:
                break
        after_factors = fit.value.summary_["seconds"]["classifying codes"]
        seconds = fit.seconds - after_factors + measure(partial(fit.value.transform, X)).seconds
        rows.append(
            {
                "set": name,
                "rank": rank,
                "TensorLy's start and sweeps": f"{start}, {iterations}",
                "its error": round(target, 4),
                "its s": figure(peer.seconds),
                "our error": round(error, 4),
                "our s": figure(seconds),
                "times sooner": figure(peer.seconds / seconds) if error <= target else "not reached",
                "our whole fit s": figure(fit.seconds),
            }
        )
    return rows


def supervision(name: str, folder: Folder) -> list[Row]:
    split = folder.split(name)
    flat = percent(KernelSVC(C=10).fit(split.X, split.y).predict(split.X_test), split.y_test)

    def accuracy(**settings: object) -> float:
        models = (TensorSVC(shape=SHAPES[name], random_state=seed, **settings) for seed in seeds)
        return round(np.mean([100 * m.fit(split.X, split.y).score(split.X_test, split.y_test) for m in models]), 2)

    seeds = range(1 if len(split.y) > 5000 else 3)
    return [
        {"set": name, "rank": rank}
        | {
            f"{kernel}, {title} %": accuracy(rank=rank, kernel=kernel, supervision=strength)
            for kernel in KERNELS
            for title, strength in (("unsupervised", 0), ("supervised", "auto"))
        }
        | {"flat SVM %": flat}
        for rank in RANKS
    ]


def engines(folder: Folder) -> list[Row]:
    from widemargin import spark as on_spark
    from widemargin.spark.session import session

    split, settings = folder.split("fashion_mnist"), {"rank": 64, "shape": [28, 28]}
    spark = session("local[*]")
    try:
        frame = spark.read.parquet(str(folder.root / "fashion_mnist" / "train.parquet"))
        on_spark.TensorSVC(**settings).fit(frame.limit(200))  # starts the workers
        distributed = measure(lambda: on_spark.TensorSVC(**settings).fit(frame).toLocal())
    finally:
        spark.stop()
    local = measure(lambda: TensorSVC(**settings).fit(split.X, split.y))
    return [
        {
            "fashion_mnist, rank 64, RBF": engine,
            "accuracy %": percent(fit.value.predict(split.X_test), split.y_test),
            "fit s": figure(fit.seconds),
            "times the in-memory fit": figure(fit.seconds / local.seconds),
        }
        for engine, fit in (("in memory", local), ("Spark", distributed))
    ]


def conclude(rows: list[Row]) -> str:
    def gain(kernel: str, rank: int) -> str:
        own = [row for row in rows if "flat SVM %" in row and row["set"] in AVERAGED and row["rank"] == rank]
        gains = [row[f"{kernel}, supervised %"] - row[f"{kernel}, unsupervised %"] for row in own]
        return f"{np.mean(gains):+.1f}" if len(gains) == len(AVERAGED) else "–"

    lines = [f"- {kernel}: {', '.join(f'{gain(kernel, rank)} at rank {rank}' for rank in RANKS)}" for kernel in KERNELS]
    return "\n".join([f"Points gained by supervision, averaged over {', '.join(AVERAGED)}:\n", *lines])


CASES = {
    "tensorly_fashion_mnist": partial(against_tensorly, "fashion_mnist", 32, 10),
    "tensorly_coil20": partial(against_tensorly, "coil20", 32, 100),
    **{name: partial(supervision, name) for name in SHAPES},
    "engines": engines,
}
