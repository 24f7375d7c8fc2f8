"""Multiple kernel learning.

AdaptiveMKL runs with its defaults and one RBF kernel for each view. Accuracies are means over five stratified 80/20
splits of all rows. "Plain average" is scikit-learn's SVC on the mean of the views' RBF kernels (standardised columns,
gamma = 1 / columns), with the best C of 1, 10 and 100 on the test rows; "best single" is the best view and C chosen
in the same way. "Our average" is `max_rounds=0`, so the step from it to AdaptiveMKL is what learning weights gains.

In the regional tasks each row falls at random in one of three regions, which a further view of three noisy columns
tells apart. In region r, view r is either shuffled among the region's rows, so that it shows another row's class, or
replaced by Gaussian noise. The weights are means over rows, classes and splits.

The speed table runs the same alternation, with the same four clusters, shrinkage and stopping rule, written plainly
on scikit-learn's precomputed SVC (`benchmarks/plain_mkl.py`). Both times include the kernel matrices and clustering.
MKLpy's EasyMKL, where installed, is another method, with one weight for each class and kernel; its time leaves out
the kernel matrices.
"""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.harness import Folder, Row, figure, matrix, measure, percent
from benchmarks.plain_mkl import PlainMKL
from widemargin import AdaptiveMKL

ORDER = 50
_SETS = ("mfeat", "scene15", "msrc_v1")
_REGIONAL_VIEWS = {"mfeat": ["fou", "kar", "zer"], "scene15": ["view1", "view2", "view3"]}


def _views(folder: Folder, name: str, chosen: list[str] | None = None) -> tuple[list[np.ndarray], np.ndarray]:
    table = pa.concat_tables([folder.table(name, part) for part in ("train", "test")])
    names = chosen or [column for column in table.column_names if column != "label"]
    return [matrix(table.select([column])) for column in names], table["label"].to_numpy()


def _splits(y: np.ndarray) -> Any:
    return StratifiedShuffleSplit(5, test_size=0.2, random_state=0).split(y, y)


def _ours(views: list[np.ndarray], y: np.ndarray, train: np.ndarray, **settings: Any) -> AdaptiveMKL:
    edges = np.cumsum([0, *(view.shape[1] for view in views)])
    kernels = [{"columns": range(start, stop)} for start, stop in pairwise(edges)]
    return AdaptiveMKL(kernels=kernels, **settings).fit(np.hstack(views)[train], y[train])


def _plain_kernels(views: list[np.ndarray], train: np.ndarray) -> list[np.ndarray]:
    """Each view's kernel between all rows and the training rows."""
    scaled = [StandardScaler().fit(view[train]).transform(view) for view in views]
    return [rbf_kernel(view, view[train]) for view in scaled]


def _by_penalty(K: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> list[float]:
    inner, outer = K[train].astype(np.float64), K[test]
    return [100 * SVC(kernel="precomputed", C=C).fit(inner, y[train]).score(outer, y[test]) for C in (1, 10, 100)]


def _mean(values: Any) -> float:
    return round(float(np.mean(values)), 2)


def real_views(name: str, folder: Folder) -> list[Row]:
    views, y = _views(folder, name)
    X, plain, fixed, learnt = np.hstack(views), [], [], []
    for train, test in _splits(y):
        kernels = _plain_kernels(views, train)
        plain.append([_by_penalty(K, y, train, test) for K in [np.mean(kernels, axis=0), *kernels]])
        fixed.append(100 * _ours(views, y, train, max_rounds=0).score(X[test], y[test]))
        learnt.append(100 * _ours(views, y, train).score(X[test], y[test]))
    best = np.mean(plain, axis=0).max(axis=1)
    row = {"set": name, "best single %": _mean(best[1:].max()), "plain average %": _mean(best[0])}
    return [row | {"our average %": _mean(fixed), "AdaptiveMKL %": _mean(learnt)}]


def regional(name: str, corruption: str, folder: Folder) -> list[Row]:
    views, y = _views(folder, name, _REGIONAL_VIEWS[name])
    rng = np.random.default_rng(0)
    region = rng.integers(3, size=len(y))
    for at, view in enumerate(views):
        spoilt = view[region == at]
        noise = rng.normal(view.mean(axis=0), view.std(axis=0), spoilt.shape)
        view[region == at] = rng.permutation(spoilt) if corruption == "shuffled" else noise
    views.append(3 * np.eye(3)[region] + rng.normal(0, 0.5, (len(y), 3)))
    X, plain, single, adaptive, weights = np.hstack(views), [], [], [], []
    for train, test in _splits(y):
        plain.append(_by_penalty(np.mean(_plain_kernels(views, train), axis=0), y, train, test))
        single.append(100 * _ours(views, y, train, n_clusters=1).score(X[test], y[test]))
        model = _ours(views, y, train)
        adaptive.append(100 * model.score(X[test], y[test]))
        used = model.kernel_weights_.mean(axis=0)[model.predict_cluster(X[test]), :3]
        is_spoilt = region[test, None] == np.arange(3)
        weights.append([used[is_spoilt].mean(), used[~is_spoilt].mean()])
    spoilt_weight, sound_weight = np.mean(weights, axis=0).round(2).tolist()
    row = {"set": name, "corruption": corruption, "plain average %": _mean(np.mean(plain, axis=0).max())}
    row |= {"one cluster %": _mean(single), "AdaptiveMKL %": _mean(adaptive)}
    return [row | {"weight of the corrupted view": spoilt_weight, "of a sound view": sound_weight}]


def speed(name: str, folder: Folder) -> list[Row]:
    views, y = _views(folder, name)
    train, test = next(_splits(y))
    settings = {"n_clusters": 4, "shrinkage": 0.3, "cluster_shrinkage": 1.0}
    everything = range(sum(view.shape[1] for view in views))
    ours = measure(partial(_ours, views, y, train, scaling="standard", cluster_columns=everything, **settings), 5)
    plain = measure(lambda: PlainMKL(**settings).fit([view[train] for view in views], y[train]), 2)
    chosen = measure(partial(_ours, views, y, train))
    runs = {
        "AdaptiveMKL": (ours, ours.value.predict(np.hstack(views)[test]), ours.value.objective_trace_[-1]),
        "plain alternation": (plain, plain.value.predict([view[test] for view in views]), plain.value.objective),
        "AdaptiveMKL, choosing its settings": (chosen, chosen.value.predict(np.hstack(views)[test]), None),
    }
    if name == "mfeat":
        runs |= _easy_mkl(views, y, train, test)
    return [
        {"set": name, "method": method, "fit s": figure(run.seconds), "times ours": figure(run.seconds / ours.seconds)}
        | {"accuracy %": percent(predicted, y[test]), "objective": objective and figure(objective)}
        for method, (run, predicted, objective) in runs.items()
    ]


def _easy_mkl(views: list[np.ndarray], y: np.ndarray, train: np.ndarray, test: np.ndarray) -> dict[str, Any]:
    try:
        import torch
        from MKLpy.algorithms import EasyMKL
    except ImportError:  # it needs PyTorch, so the benchmarks extra leaves it out
        return {}
    kernels = [torch.tensor(K, dtype=torch.float64) for K in _plain_kernels(views, train)]
    model = EasyMKL(lam=0.1, learner=SVC(C=10), multiclass_strategy="ova")
    run = measure(lambda: model.fit([K[train] for K in kernels], y[train]))
    return {"MKLpy EasyMKL": (run, model.predict([K[test] for K in kernels]), None)}


CASES = {
    **{name: partial(real_views, name) for name in _SETS},
    **{f"{kind}_{name}": partial(regional, name, kind) for kind in ("shuffled", "noise") for name in _REGIONAL_VIEWS},
    **{f"speed_{name}": partial(speed, name) for name in _SETS},
}
