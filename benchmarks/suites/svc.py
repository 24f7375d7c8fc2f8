"""KernelSVC beside LIBSVM and oneDAL.

In memory, with C=10, `gamma="scale"`, `tol=1e-3`, `scaling="none"` and a 4 GB cache for all three. magic is
standardised and news20 is tf-idf. The peers are scikit-learn's SVC (LIBSVM) and scikit-learn-intelex's (oneDAL, on all
cores); a speed-up is against the faster of them. Runs under two seconds are the best of three. Memory is the rise in
resident memory during the fit.
"""

from functools import partial

import numpy as np
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.harness import Folder, Row, figure, measure, percent
from widemargin import KernelSVC

ORDER = 20


def compare(name: str, folder: Folder) -> list[Row]:
    from sklearnex.svm import SVC as IntelSVC

    split = folder.split(name, tfidf=name == "news20")
    split = split.scaled(StandardScaler()) if name == "magic" else split
    if name == "a9a":  # dense rows are the peers' faster form at this width
        split = type(split)(split.X.toarray(), split.y, split.X_test.toarray(), split.y_test)
    small, runs = split.head(1500), []
    for model in (
        KernelSVC(C=10, scaling="none", memory_mb=4096),
        IntelSVC(C=10, cache_size=4096),
        SVC(C=10, cache_size=4096),
    ):
        model.fit(small.X, small.y).predict(small.X[:100])
        fitted = measure(partial(model.fit, split.X, split.y), repeat_under=2)
        runs.append((fitted, measure(partial(model.predict, split.X_test), repeat_under=2)))
    fits, predictions = zip(*runs)
    return [
        {
            "set": name,
            "accuracy %": percent(predictions[0].value, split.y_test),
            "same as LIBSVM %": percent(predictions[0].value, predictions[2].value),
            "fit: ours / oneDAL / LIBSVM": " / ".join(str(figure(run.seconds)) for run in fits),
            "fit speed-up": figure(min(run.seconds for run in fits[1:]) / fits[0].seconds),
            "predict": " / ".join(str(figure(run.seconds)) for run in predictions),
            "predict speed-up": figure(min(run.seconds for run in predictions[1:]) / predictions[0].seconds),
            "peak MB": " / ".join(f"{run.peak_mb:.0f}" for run in fits),
        }
    ]


def conclude(rows: list[Row]) -> str:
    fit, predict = (np.exp(np.mean([np.log(row[f"{job} speed-up"]) for row in rows])) for job in ("fit", "predict"))
    return f"Geometric means: fit {fit:.1f}x, predict {predict:.1f}x."


CASES = {
    name: partial(compare, name) for name in ("fashion_mnist", "letter", "ijcnn1", "cod_rna", "magic", "a9a", "news20")
}
