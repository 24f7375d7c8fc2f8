"""How well a model predicts the labels of a DataFrame, from one pass."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from widemargin.algorithms.model import Model
from widemargin.core.errors import InputError
from widemargin.core.survey import MAX_CLASSES
from widemargin.spark.frames import column
from widemargin.spark.scoring import score

_PREDICTED = "_wm_predicted"
#: The most pairs of a true and a predicted label that are collected.
_MAX_PAIRS = 200 * MAX_CLASSES


@dataclass(frozen=True)
class Evaluation:
    """``counts[i, j]`` rows of label i were predicted as label j. Labels that the model lacks come last."""

    labels: list[Any]
    known: int  # how many of the labels the model has
    counts: np.ndarray
    skipped: int  # rows without a label, or that could not be scored

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    @property
    def accuracy(self) -> float | None:
        return float(self.counts.trace() / self.rows) if self.rows else None

    def per_class(self) -> list[dict[str, Any]]:
        """The figures of each label that occurs or is predicted."""
        figures = []
        for label, right, true, said in zip(
            self.labels, self.counts.diagonal(), self.counts.sum(1), self.counts.sum(0)
        ):
            if true or said:
                shares = {
                    "precision": right / max(said, 1),
                    "recall": right / max(true, 1),
                    "f1": 2 * right / (true + said),
                }
                figures.append({"label": label, "rows": int(true)} | {key: float(x) for key, x in shares.items()})
        return figures

    @property
    def macro_f1(self) -> float | None:
        return float(np.mean([figures["f1"] for figures in self.per_class()])) if self.rows else None

    def confusion(self) -> dict[str, Any]:
        """As JSON: the labels, and [true, predicted, rows] for each pair of their positions that occurs."""
        cells = [[int(i), int(j), int(self.counts[i, j])] for i, j in np.argwhere(self.counts)]
        return {"labels": self.labels, "cells": cells}


def evaluate(model: Model, frame: DataFrame, on_invalid: str = "error") -> Evaluation:
    """Compare predictions with the model's label column. Every row counts once, whatever its weight."""
    label = model.layout.label
    scored = score(model, frame, {"predictedLabel": _PREDICTED}, on_invalid)
    # Dates and decimals become what the model holds them as.
    pair = [column(label), F.col(_PREDICTED)]
    if model.labels.dtype.kind == "U":
        pair = [item.cast("string") for item in pair]
    found = scored.groupBy(*pair).count().limit(_MAX_PAIRS).collect()
    pairs = [
        (true, said, count) for true, said, count in found if said is not None and true is not None and true == true
    ]
    labels = model.labels.tolist()
    labels += sorted({true for true, _, _ in pairs} - set(labels))
    if len(found) == _MAX_PAIRS or len(labels) > 2 * MAX_CLASSES:
        raise InputError(f"the column {label} has too many distinct values to be a label")
    skipped = sum(row[2] for row in found) - sum(count for _, _, count in pairs)
    if skipped and on_invalid == "error":
        raise InputError(f"the label {label} is null in {skipped} of the rows (--on-invalid skip leaves them out)")
    position, counts = {name: at for at, name in enumerate(labels)}, np.zeros((len(labels), len(labels)), np.int64)
    for true, said, count in pairs:
        counts[position[true], position[said]] += count
    return Evaluation(labels, len(model.labels), counts, skipped)
