"""SupportClusterMachine beside Nyström features and MLlib.

In memory, the peer is scikit-learn's `Nystroem` on float32 rows followed by
`RidgeClassifier` or `LinearSVC`. Both sides get the same scaled rows and gamma, and we get ridge's penalty, C=50. For
each of the peer's sizes we raise `n_components` from 125 in steps of √2 until we are at least as accurate.

On Spark (`local[2]`, start excluded) all read the same cached Vector column of fashion_mnist's pixels over 255. MLlib
has OpenBLAS through netlib; its `OneVsRest(LinearSVC)` and 784-128-10 perceptron have the default 100 iterations.
"""

from functools import partial

from pyspark.ml.classification import LinearSVC as SparkLinearSVC
from pyspark.ml.classification import MultilayerPerceptronClassifier, OneVsRest
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import LinearSVC

from benchmarks.harness import Folder, Measured, Row, Split, figure, measure, percent
from benchmarks.on_spark import tables
from widemargin import SupportClusterMachine
from widemargin import spark as on_spark

ORDER = 10
#: The peer's linear models and sizes. LinearSVC needs minutes on the two large sets, where ridge at a larger size wins.
_PEERS = {
    "fashion_mnist": [("ridge", 1000), ("ridge", 3000)],
    "letter": [("ridge", 1000), ("ridge", 3000), ("LinearSVC", 250)],
    "covtype": [("ridge", 500), ("ridge", 2000)],
}


def _run(model: object, split: Split) -> tuple[Measured, float, float]:
    fitted = measure(partial(model.fit, split.X, split.y), repeat_under=1)
    predicted = measure(partial(model.predict, split.X_test), repeat_under=1)
    return fitted, percent(predicted.value, split.y_test), predicted.seconds


def in_memory(name: str, folder: Folder) -> list[Row]:
    split = folder.split(name).scaled(MinMaxScaler() if name == "fashion_mnist" else StandardScaler())
    gamma, rows, size, ours = float(1 / split.X.var(axis=0).sum()), [], 125 / 2**0.5, (None, 0.0, 0.0)
    small = split.head(25_000)
    SupportClusterMachine(n_components=100, scaling="none").fit(small.X, small.y).predict(small.X)
    peers = []
    for linear, count in _PEERS[name]:
        last = RidgeClassifier(alpha=0.01, copy_X=False) if linear == "ridge" else LinearSVC(C=10, tol=0.01, dual=False)
        pipeline = make_pipeline(Nystroem(gamma=gamma, n_components=count, random_state=0), last)
        peers.append((f"{linear}, {count}", *_run(pipeline, split)))
    for title, theirs, reached, predict in sorted(peers, key=lambda peer: peer[2]):
        while ours[1] < reached and size < 4000:
            size *= 2**0.5
            ours = _run(SupportClusterMachine(n_components=round(size), C=50, gamma=gamma, scaling="none"), split)
        rows.append(
            {
                "set": name,
                "peer": title,
                "our components": round(size),
                "accuracy %: ours / peer": f"{ours[1]} / {reached}",
                "fit": f"{figure(ours[0].seconds)} / {figure(theirs.seconds)}",
                "fit speed-up": figure(theirs.seconds / ours[0].seconds),
                "predict": f"{figure(ours[2])} / {figure(predict)}",
                "peak MB": f"{ours[0].peak_mb:.0f} / {theirs.peak_mb:.0f}",
            }
        )
    return rows


def mllib(folder: Folder) -> list[Row]:
    rows = []
    with tables(folder, "fashion_mnist", 255) as data:
        pairs = {
            "OneVsRest(LinearSVC)": (None, OneVsRest(classifier=SparkLinearSVC(), parallelism=2)),
            "perceptron": (500, MultilayerPerceptronClassifier(layers=[784, 128, 10], seed=0)),
        }
        blas = data.train.sparkSession._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName()
        on_spark.SupportClusterMachine(n_components=100).fit(data.train.sample(0.4, seed=0))
        for title, (count, peer) in pairs.items():
            ours, accuracy = data.run(on_spark.SupportClusterMachine(n_components=count))
            theirs, reached = data.run(peer)
            rows.append(
                {
                    "MLlib": title,
                    "its BLAS": blas,
                    "our components": count or "default",
                    "accuracy %: ours / peer": f"{accuracy} / {reached}",
                    "fit": f"{figure(ours.seconds)} / {figure(theirs.seconds)}",
                    "fit speed-up": figure(theirs.seconds / ours.seconds),
                }
            )
    return rows


CASES = {name: partial(in_memory, name) for name in _PEERS} | {"mllib": mllib}
